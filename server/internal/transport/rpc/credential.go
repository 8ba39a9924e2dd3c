package rpc

import (
	"cmp"
	"context"
	"crypto"
	"crypto/rsa"
	"crypto/x509"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/purser/purser/adapters/pki"
	"github.com/purser/purser/adapters/signing"
	"github.com/purser/purser/fsm/campaign"
	"github.com/purser/purser/fsm/class"
	"github.com/purser/purser/fsm/trust"
	pb "github.com/purser/purser/proto/purser/v1"
	"github.com/purser/purser/server/internal/auth"
	"github.com/purser/purser/server/internal/command/apierr"
	"github.com/purser/purser/server/internal/controller/clusters"
	"github.com/purser/purser/server/internal/projection"
)

const (
	defaultTTL    = time.Hour
	maxTTL        = 24 * time.Hour
	maxGroups     = 32
	maxUserLength = 256
)

type credentialService struct {
	pb.UnimplementedCredentialServiceServer
	*API
}

func newCredentialService(a *API) Service {
	return Service{Desc: &pb.CredentialService_ServiceDesc, Server: a.Credentials(), Rules: auth.Rules{
		pb.CredentialService_IdentifyCertificates_FullMethodName: {Roles: auth.Operators},
		pb.CredentialService_IssueCredential_FullMethodName:      {Roles: auth.Admins, Writes: true, Targets: classTargets},
	}}
}

// Credentials returns the credential service.
func (a *API) Credentials() pb.CredentialServiceServer { return credentialService{API: a} }

func checkCredentialRequest(req *pb.IssueCredentialRequest) (crypto.PublicKey, error) {
	unfit := func(name string) bool { return !loggable(name, maxUserLength) }
	switch ttl := req.GetTtl(); {
	case unfit(req.GetUser()) || slices.ContainsFunc(req.GetGroups(), unfit) || len(req.GetGroups()) > maxGroups:
		return nil, invalidf("the user, and each of up to %d groups, must have 1 to %d bytes and no control character",
			maxGroups, maxUserLength)
	case strings.HasPrefix(req.GetUser(), "purser:"):
		return nil, invalidf("users that start with purser: are Purser's probes: choose another")
	case ttl != nil && ttl.AsDuration() < time.Second:
		return nil, invalidf("the ttl must be a second at least")
	}
	csr, err := x509.ParseCertificateRequest(req.GetCertificateRequest())
	if err != nil || csr.CheckSignature() != nil {
		return nil, invalidf("certificate_request must be a PKCS #10 request in DER, signed by its own key")
	}
	if key, ok := csr.PublicKey.(*rsa.PublicKey); ok && key.N.BitLen() < 2048 {
		return nil, invalidf("an RSA key must have 2048 bits at least")
	}
	return csr.PublicKey, nil
}

func (s credentialService) IssueCredential(ctx context.Context,
	req *pb.IssueCredentialRequest) (*pb.IssueCredentialResponse, error) {
	key, err := checkCredentialRequest(req)
	cluster, classErr := s.findClass(ctx, req.GetCluster(), req.GetSignerClass())
	if err := cmp.Or(err, classErr); err != nil {
		return nil, err
	}
	id := trust.ClassID(req.GetCluster(), req.GetSignerClass())
	var response *pb.IssueCredentialResponse
	var record *pb.Record
	// A certificate is handed out only after its record is appended.
	err = s.Run(ctx, func(view *projection.View) (events, error) {
		c, err := projection.State[*pb.Class](ctx, view, class.Machine.Stream(id))
		if err != nil {
			return nil, err
		}
		var snapshot *signing.Snapshot
		snapshot, response, err = s.snapshotToIssue(ctx, cluster, req.GetSignerClass(), c)
		var cert *trust.Cert
		if err == nil {
			cert, err = snapshot.Sign(pki.Leaf{
				CommonName: req.GetUser(), Groups: req.GetGroups(), PublicKey: key, Now: s.Now(),
				Lifetime: min(cmp.Or(req.GetTtl().AsDuration(), defaultTTL), maxTTL),
			})
		}
		if err != nil {
			return nil, apierr.NotIssuable.Errorf("cannot issue a credential of class %s: %v", id, err)
		}
		response.Certificate, record = cert.Raw, class.Events(id).Issue(&pb.Credential{
			Fingerprint: cert.Fingerprint, User: req.GetUser(), Groups: req.GetGroups(),
			NotAfter: timestamppb.New(cert.NotAfter), SignerKeyId: snapshot.Signer.Cert.KeyID,
		})
		return events{record}, nil
	})
	if err != nil {
		return nil, err
	}
	response.Credential = class.Issued(record)
	return response, nil
}

// snapshotToIssue returns a snapshot whose signer the replicas accept and that is not about to be revoked.
// It also returns the response, without the credential.
func (s credentialService) snapshotToIssue(ctx context.Context, cluster *clusters.Cluster, name string,
	c *pb.Class) (*signing.Snapshot, *pb.IssueCredentialResponse, error) {
	adapter := cluster.Class(name)
	if adapter.Spec().Server == "" {
		return nil, nil, errors.New("a kubeconfig needs the cluster's URL: set apiServers.publicURL in the server's config")
	}
	snapshot, err := clusters.Observe(ctx, s.Projection, cluster, adapter, trust.Needs{Probes: class.Needs(c).Probes})
	if err != nil {
		return nil, nil, err
	}
	probe, err := class.MayIssue(c, s.revocation(c.GetHolder()), snapshot.Observation, s.Now())
	if err != nil {
		return nil, nil, err
	}
	result, err := snapshot.Run(ctx, probe)
	answers, ok := result.(*trust.Answers)
	if !ok {
		return nil, nil, err
	}
	notes, err := class.Accepted(c, answers.Round)
	if err = cmp.Or(s.campaignAhead(ctx, cluster.Name, name), err); err != nil {
		return nil, nil, err
	}
	response := &pb.IssueCredentialResponse{Server: liveServer(snapshot.Spec.Server, answers.Round), Notes: notes}
	return snapshot, response, connect(ctx, snapshot, response)
}

func (s credentialService) campaignAhead(ctx context.Context, cluster, name string) error {
	isCluster := func(m *pb.CampaignCluster) bool { return m.GetCluster() == cluster }
	for _, stream := range s.Projection.Names(campaign.Machine.Name()) {
		c, _ := s.Projection.Peek(stream).Snapshot.(*pb.Campaign)
		if c.GetState() == string(campaign.Running) && c.GetRequest().GetSignerClass() == name &&
			slices.ContainsFunc(campaign.In(c, campaign.ClusterPending), isCluster) {
			if !s.Covers(s.Rights(ctx).Sees, c) {
				return errors.New("a campaign is about to end its signer: try again once the campaign has finished this cluster")
			}
			return fmt.Errorf("campaign %s is about to end its signer: wait until it has done this cluster, or pause it",
				c.GetId())
		}
	}
	return nil
}
