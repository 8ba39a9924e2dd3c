package rpc

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/purser/purser/adapters/signing"
	"github.com/purser/purser/fsm/class"
	"github.com/purser/purser/fsm/trust"
	pb "github.com/purser/purser/proto/purser/v1"
	"github.com/purser/purser/server/internal/command/apierr"
	"github.com/purser/purser/server/internal/controller/clusters"
)

const maxIdentified = 2000

// signers is the CA certificates of one class, as the log and the cluster have them.
type signers struct {
	class *pb.Class
	// links has the class's cross-certificates, and the intermediates that came with the request.
	certs, links trust.Certs
	// snapshot is nil if the cluster was not read, and answers if its replicas were not probed. failure says why.
	snapshot *signing.Snapshot
	answers  *trust.Answers
	failure  error
	// issued has the class's credentials by fingerprint and by id, once its history has been read.
	issued map[string]*pb.Credential
}

// parsePaths returns each certificate, followed by the intermediates above it.
func parsePaths(req *pb.IdentifyCertificatesRequest) (paths []trust.Certs, err error) {
	switch n := len(req.GetCertificates()); {
	case n > maxIdentified:
		return nil, invalidf("there are %d certificates, and the limit is %d: split the file", n, maxIdentified)
	case len(req.GetChains()) != 0 && len(req.GetChains()) != n:
		return nil, invalidf("there are %d chains for %d certificates: give one for each, or none", len(req.GetChains()), n)
	}
	for i, der := range req.GetCertificates() {
		ders := [][]byte{der}
		if len(req.GetChains()) > 0 {
			ders = append(ders, req.GetChains()[i].GetIntermediates()...)
		}
		if len(ders)-1 > trust.MaxIntermediates {
			return nil, invalidf("certificate %d has more than %d intermediates: give only those above it",
				i+1, trust.MaxIntermediates)
		}
		certs := make(trust.Certs, len(ders))
		for j := range ders {
			if certs[j], err = trust.ParseCert(ders[j]); err != nil {
				return nil, invalidf("certificate %d, or one of its chain, is not one in DER", i+1)
			}
		}
		paths = append(paths, certs[0].Path(func(*trust.Cert) trust.Certs { return certs[1:] }))
	}
	return paths, nil
}

func (s credentialService) IdentifyCertificates(ctx context.Context,
	req *pb.IdentifyCertificatesRequest) (*pb.IdentifyCertificatesResponse, error) {
	paths, err := parsePaths(req)
	if err != nil || len(paths) == 0 {
		return &pb.IdentifyCertificatesResponse{}, err
	}
	all := s.loggedSigners(ctx)
	response := &pb.IdentifyCertificatesResponse{Notes: s.readClusters(ctx, all, paths)}
	for _, path := range paths {
		found, err := s.identify(ctx, all, path)
		if err != nil {
			return nil, apierr.OfLog(err)
		}
		response.Identifications = append(response.Identifications, found)
	}
	return response, nil
}

func (s credentialService) identify(ctx context.Context, all []*signers, path trust.Certs) (*pb.Identification, error) {
	cert := path[0]
	found := &pb.Identification{Subject: cert.Name(), Issuer: cert.IssuerName(), Certificate: cert.Proto()}
	// A cluster's classes share its total bundle and replicas, so each is named once.
	named := map[string]bool{}
	for _, each := range all {
		issuing, err := s.issuingClass(ctx, each, path)
		if err != nil {
			return nil, err
		}
		if issuing != nil {
			found.Classes, named[issuing.GetCluster()] = append(found.Classes, issuing), true
		}
	}
	for _, each := range all {
		if how := each.trusts(path); how != "" && !named[each.class.GetCluster()] {
			found.TrustedBy, named[each.class.GetCluster()] = append(found.TrustedBy, how), true
		}
		if len(found.GetClasses()) == 0 && each.namedBy(path) {
			found.NamedClasses = append(found.NamedClasses, each.class.GetId())
		}
	}
	for _, c := range found.GetClasses() {
		if c.GetStanding() == class.StandingRevoked && len(found.GetTrustedBy()) > 0 {
			c.Standing = class.StandingTrustedElsewhere
		}
	}
	return found, nil
}

// loggedSigners returns the signers of each class that the caller may see, even if the class has left the config.
func (s credentialService) loggedSigners(ctx context.Context) (all []*signers) {
	may := s.Rights(ctx).May
	for _, stream := range s.Projection.WithPrefix(class.Machine.Stream("")) {
		c, _ := s.Projection.Peek(stream).Snapshot.(*pb.Class)
		if !s.Covers(may, c) {
			continue
		}
		each := &signers{class: c}
		for _, signer := range slices.Backward(c.GetSigners()) {
			each.certs = append(each.certs, trust.ParseLogged(signer.GetCertificate())...)
		}
		all = append(all, each)
	}
	return all
}

// readClusters reads every class, since any cluster may trust a CA that belonged to another cluster's class.
func (s credentialService) readClusters(ctx context.Context, all []*signers, paths []trust.Certs) (notes []string) {
	s.Fleet.Each(ctx, len(all), func(ctx context.Context, i int) {
		each := all[i]
		cluster := s.Fleet.Cluster(each.class.GetCluster())
		adapter := cluster.Class(each.class.GetName())
		if adapter == nil {
			return
		}
		var issuers, links trust.Certs
		var needs trust.Needs
		for _, path := range paths {
			if issuer := each.certs.IssuerOf(path); issuer != nil {
				issuers, needs.Probes = append(issuers, issuer), append(needs.Probes, issuer.Fingerprint)
				links = append(links, path[1:]...)
			}
		}
		if each.snapshot, each.failure = clusters.Observe(ctx, s.Projection, cluster, adapter, needs); each.failure != nil {
			return
		}
		each.links = append(class.Links(each.class), links...).Distinct()
		if len(issuers) > 0 || adapter == cluster.Classes[0] {
			each.answers, each.failure = each.askReplicas(ctx, issuers, s.Now())
		}
	})
	for _, each := range all {
		if each.failure != nil {
			notes = append(notes, each.unreadNote())
		}
	}
	if incomplete := s.incomplete(ctx); incomplete != "" {
		notes = append(notes, incomplete)
	}
	if selectors := s.Rights(ctx).May.Selectors(); len(selectors) > 0 {
		covered := strings.Join(selectors, " or ")
		notes = append(notes, "your grants cover only the clusters that match "+covered+", so no other was asked")
	}
	return notes
}

func (each *signers) unreadNote() string {
	return fmt.Sprintf("class %s could not be read in full, and may trust more than is shown: %v", each.class.GetId(),
		each.failure)
}

// issuingClass returns nil unless a revocation of the class would end the certificate, or has.
func (s credentialService) issuingClass(ctx context.Context, each *signers,
	path trust.Certs) (*pb.IssuingClass, error) {
	cert, signer := path[0], each.certs.IssuerOf(path)
	if signer == nil && each.snapshot != nil {
		signer = each.snapshot.Held().IssuerOf(path) // planted
	}
	if signer == nil {
		return nil, nil
	}
	c := each.class
	found := &pb.IssuingClass{
		Cluster: c.GetCluster(), SignerClass: c.GetName(), Signer: signer.Proto(),
		Unchecked: each.snapshot == nil, IsSigner: signer.KeyID == cert.KeyID,
	}
	s.setStanding(found, each, signer, path)
	found.Command, found.Advice = s.advise(found, each, signer)
	if err := s.readIssued(ctx, each); err != nil {
		return nil, err
	}
	// A copy that was encoded again has another fingerprint, and the same signed fields.
	issued := cmp.Or(each.issued[cert.Fingerprint], each.issued[cert.CredentialID()])
	if issued.GetUser() == cert.Subject.CommonName && issued.GetNotAfter().AsTime().Equal(cert.NotAfter) &&
		issued.GetSignerKeyId() == signer.KeyID && cert.IssuedBy(signer) {
		found.Credential = issued
	}
	return found, nil
}

func (s credentialService) readIssued(ctx context.Context, each *signers) error {
	if each.issued != nil {
		return nil
	}
	credentials := map[string]*pb.Credential{}
	for r, err := range s.Projection.History(ctx, class.Machine.Stream(each.class.GetId()), 0, false) {
		if err != nil {
			return err
		}
		if issued := class.Issued(r.Record); issued != nil {
			credentials[issued.GetFingerprint()] = issued
			credentials[cmp.Or(issued.GetId(), issued.GetFingerprint())] = issued
		}
	}
	each.issued = credentials
	return nil
}

// namedBy reports whether a certificate of the path names a signer as its issuer, whatever its signature is.
func (each *signers) namedBy(path trust.Certs) bool {
	return slices.ContainsFunc(path, func(cert *trust.Cert) bool {
		return slices.ContainsFunc(each.certs, func(signer *trust.Cert) bool {
			sameKey := len(cert.AuthorityKeyId) == 0 || bytes.Equal(cert.AuthorityKeyId, signer.SubjectKeyId)
			return sameKey && bytes.Equal(cert.RawIssuer, signer.RawSubject)
		})
	})
}

// trusts says how the cluster trusts a CA that is not the class's, or returns "".
func (each *signers) trusts(path trust.Certs) string {
	snapshot, cluster := each.snapshot, each.class.GetCluster()
	switch {
	case snapshot == nil:
		return ""
	case snapshot.Total.Certs.IssuerOf(path) != nil:
		return fmt.Sprintf("%s: its CA is in ConfigMap %s/%s", cluster, snapshot.Spec.Namespace, snapshot.Total.ConfigMap)
	case snapshot.APIServers.ServerCAs.IssuerOf(path) != nil:
		return cluster + ": its CA is the cluster's own"
	case slices.ContainsFunc(path, func(c *trust.Cert) bool { return each.naming(c.RawIssuer) != nil }):
		return cluster + ": an API server names a client CA of its issuer's name, as from its base CA file"
	}
	return ""
}

// naming returns a replica that names a client CA which the total bundle does not account for, or nil.
func (each *signers) naming(subject []byte) *pb.Replica {
	if each.answers == nil {
		return nil
	}
	bundled := each.snapshot.Total.Certs.WithSubject(subject)
	for _, h := range each.answers.Handshakes {
		if h.Names(subject) > bundled {
			return h.Replica
		}
	}
	return nil
}
