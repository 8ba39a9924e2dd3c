package rpc

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/purser/purser/adapters/pki"
	"github.com/purser/purser/adapters/signing"
	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/block"
	"github.com/purser/purser/fsm/campaign"
	"github.com/purser/purser/fsm/class"
	"github.com/purser/purser/fsm/trust"
	pb "github.com/purser/purser/proto/purser/v1"
	"github.com/purser/purser/server/internal/auth"
	"github.com/purser/purser/server/internal/command"
	"github.com/purser/purser/server/internal/command/apierr"
	"github.com/purser/purser/server/internal/controller/clusters"
	"github.com/purser/purser/server/internal/projection"
)

type credentialService struct {
	pb.UnimplementedCredentialServiceServer
	*API
}

func newCredentialService(a *API) Service {
	return Service{Desc: &pb.CredentialService_ServiceDesc, Server: a.Credentials(), Rules: auth.Rules{
		pb.CredentialService_IdentifyCertificates_FullMethodName: {Roles: auth.Operators},
		pb.CredentialService_IssueCredential_FullMethodName:      {Roles: auth.Members, Writes: true, Targets: classTargets},
		pb.CredentialService_ListCredentials_FullMethodName:      {Roles: auth.ViewersAndMembers},
	}}
}

// Credentials returns the credential service.
func (a *API) Credentials() pb.CredentialServiceServer { return credentialService{API: a} }

func (s credentialService) IssueCredential(ctx context.Context,
	req *pb.IssueCredentialRequest) (*pb.IssueCredentialResponse, error) {
	key, err := checkCredentialRequest(req)
	cluster, classErr := s.findClass(ctx, req.GetCluster(), req.GetSignerClass())
	if err := cmp.Or(err, classErr); err != nil {
		return nil, err
	}
	t, err := termsFor(s.Rights(ctx), cluster.Labels, req)
	if err != nil {
		return nil, err
	}
	id := trust.ClassID(req.GetCluster(), req.GetSignerClass())
	notIssuable := func(err error) error {
		return apierr.NotIssuable.Errorf("cannot issue a credential of class %s: %v", id, err)
	}
	ctx = command.Asking(ctx, &pb.HeldRequest{Kind: &pb.HeldRequest_Issue{Issue: &pb.HeldCredential{
		Cluster: cluster.Name, SignerClass: req.GetSignerClass(), User: t.user, Groups: t.groups,
		Ttl: durationpb.New(t.ttl), Member: t.member,
	}}})
	var response *pb.IssueCredentialResponse
	var record *pb.Record
	var snapshot *signing.Snapshot
	var probed *pb.Class
	// A certificate is handed out only after its record is appended.
	err = s.Run(ctx, func(view *projection.View) (events, error) {
		c, err := projection.State[*pb.Class](ctx, view, class.Machine.Stream(id))
		if err != nil {
			return nil, err
		}
		issued := &pb.Credential{User: t.user, Groups: t.groups, Member: t.member}
		if err := class.Room(c, issued, s.Now()); err != nil && !req.GetValidateOnly() {
			return nil, notIssuable(err)
		}
		// Callers who ask at once conflict with each other, and would otherwise probe the replicas again each time.
		if !class.SameButCredentials(probed, c) {
			if snapshot, response, err = s.snapshotToIssue(ctx, cluster, req.GetSignerClass(), c); err != nil {
				return nil, notIssuable(err)
			}
			probed = c
		}
		if err := s.checkNotBlocked(ctx, cluster.Name, issued); err != nil {
			return nil, err
		}
		issued.SignerKeyId = snapshot.Signer.Cert.KeyID
		if response.Credential = issued; req.GetValidateOnly() {
			return nil, nil
		}
		leaf := pki.Leaf{CommonName: t.user, Groups: t.groups, PublicKey: key, Now: s.Now(), Lifetime: t.ttl}
		cert, err := snapshot.Sign(leaf)
		if err != nil {
			return nil, notIssuable(err)
		}
		issued.Id, issued.Fingerprint, issued.NotAfter = cert.CredentialID(), cert.Fingerprint, timestamppb.New(cert.NotAfter)
		response.Certificate, record = cert.Raw, class.Events(id).Issue(issued)
		return events{record}, nil
	})
	if err != nil {
		return nil, err
	}
	if record != nil {
		response.Credential = class.Issued(record)
	}
	return response, nil
}

// checkNotBlocked looks at every cluster's blocks, since a stolen login is good for all of a member's clusters.
func (s credentialService) checkNotBlocked(ctx context.Context, cluster string, wanted *pb.Credential) error {
	for _, stream := range s.Projection.Names(block.ListMachine.Name()) {
		_, name := fsm.SplitStream(stream)
		for _, b := range clusters.Blocks(s.Projection, name) {
			if !block.Bars(b, cluster, wanted) {
				continue
			}
			if !s.Covers(s.Rights(ctx).Sees.BesidesMember(), b) {
				return apierr.NotIssuable.Errorf("user %q is blocked: ask an admin to lift the block", wanted.GetUser())
			}
			return apierr.NotIssuable.Errorf("user %q is blocked: an admin can run purser block lift %s",
				wanted.GetUser(), b.GetId())
		}
	}
	return nil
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
	if ok && trust.AcceptedProbe(answers.Round, c.GetSigner().GetFingerprint()) == "" {
		probe.Patient = true // replicas that are only slow, as in an outage, must not deny everyone a credential
		result, err = snapshot.Run(ctx, probe)
		answers, ok = result.(*trust.Answers)
	}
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
	for _, stream := range s.Projection.Unfinished(campaign.Machine.Name()) {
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
