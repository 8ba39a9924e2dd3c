package api

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/purser/purser/adapters/signing"
	"github.com/purser/purser/fsm/class"
	"github.com/purser/purser/fsm/revocation"
	"github.com/purser/purser/fsm/trust"
	pb "github.com/purser/purser/proto/purser/v1"
	"github.com/purser/purser/server/internal/apierr"
	"github.com/purser/purser/server/internal/fleet"
)

const maxIdentified = 2000

// signers is the CA certificates of one class, as the log and the cluster have them.
type signers struct {
	class *pb.Class
	certs trust.Certs
	// look is nil where the cluster was not read. heard has its replicas' handshakes.
	look  *signing.Look
	heard []trust.Handshake
}

// issuerOf goes by signature. The name only spares the work, and no API server takes a certificate without it.
func issuerOf(cas trust.Certs, cert *trust.Cert) *trust.Cert {
	if i := slices.IndexFunc(cas, func(ca *trust.Cert) bool { return ca.KeyID == cert.KeyID || cert.IssuedBy(ca) }); i >= 0 {
		return cas[i]
	}
	return nil
}

func (s credentialService) IdentifyCertificates(ctx context.Context, req *pb.IdentifyCertificatesRequest) (*pb.IdentifyCertificatesResponse, error) {
	if len(req.GetCertificates()) > maxIdentified {
		return nil, apierr.InvalidField.Errorf("there are %d certificates, and the limit is %d: split the file", len(req.GetCertificates()), maxIdentified)
	}
	var certs trust.Certs
	for i, der := range req.GetCertificates() {
		cert, err := trust.ParseCert(der)
		if err != nil {
			return nil, apierr.InvalidField.Errorf("certificate %d is not one in DER", i+1)
		}
		certs = append(certs, cert)
	}
	all := s.loggedSigners(ctx)
	response := &pb.IdentifyCertificatesResponse{Notes: s.readClusters(ctx, all, certs)}
	for _, cert := range certs {
		found := &pb.Identification{Subject: cert.Name(), Issuer: strings.ToValidUTF8(cert.Issuer.String(), "\uFFFD"), Certificate: cert.Proto()}
		for _, each := range all {
			issuing, err := s.issuingClass(ctx, each, cert)
			if err != nil {
				return nil, asStatus(err)
			}
			if issuing != nil {
				found.Classes = append(found.Classes, issuing)
			} else if how := each.trusts(cert); how != "" && !slices.Contains(found.GetTrustedBy(), how) {
				found.TrustedBy = append(found.TrustedBy, how)
			}
		}
		if len(found.GetClasses()) > 0 { // its siblings share its total bundle
			found.TrustedBy = slices.DeleteFunc(found.TrustedBy, func(how string) bool {
				return slices.ContainsFunc(found.GetClasses(), func(c *pb.IssuingClass) bool { return strings.HasPrefix(how, c.GetCluster()+": ") })
			})
		}
		response.Identifications = append(response.Identifications, found)
	}
	return response, nil
}

// loggedSigners also has the classes that have left the config.
func (s credentialService) loggedSigners(ctx context.Context) (all []*signers) {
	may := s.Rights(ctx).May
	for _, stream := range slices.Sorted(slices.Values(s.Ledger.Names(class.Machine.Name()))) {
		c, _ := s.Ledger.Peek(stream).Snapshot.(*pb.Class)
		if !s.covers(may, c) {
			continue
		}
		each := &signers{class: c}
		for _, signer := range slices.Backward(c.GetSigners()) {
			if cert, err := trust.ParseCert(signer.GetCertificate().GetDer()); err == nil {
				each.certs = append(each.certs, cert)
			}
		}
		all = append(all, each)
	}
	return all
}

// readClusters reads the classes that issued a certificate or, if the log does not know one's CA, all.
func (s credentialService) readClusters(ctx context.Context, all []*signers, certs trust.Certs) (notes []string) {
	issuing, foreign := map[*signers]bool{}, false
	for _, cert := range certs {
		known := false
		for _, each := range all {
			if issuerOf(each.certs, cert) != nil {
				issuing[each], known = true, true
			}
		}
		foreign = foreign || !known
	}
	failures := make([]error, len(all))
	s.Fleet.Each(ctx, len(all), func(ctx context.Context, i int) {
		each := all[i]
		cluster := s.Fleet.Cluster(each.class.GetCluster())
		if adapter := cluster.Class(each.class.GetName()); adapter != nil && (foreign || issuing[each]) {
			if each.look, failures[i] = fleet.Look(ctx, s.Ledger, cluster, adapter); failures[i] == nil && foreign && adapter == cluster.Classes[0] {
				each.heard = handshakes(ctx, each.look)
			}
		}
	})
	for i, err := range failures {
		if err != nil {
			notes = append(notes, fmt.Sprintf("class %s could not be read, and may trust more than is shown: %v", all[i].class.GetId(), err))
		}
	}
	if incomplete := s.incomplete(ctx); incomplete != "" {
		notes = append(notes, incomplete)
	}
	if selectors := s.Rights(ctx).May.Selectors(); len(selectors) > 0 {
		notes = append(notes, "your grants cover only the clusters that match "+strings.Join(selectors, " or ")+", so no other was asked")
	}
	return notes
}

func handshakes(ctx context.Context, look *signing.Look) []trust.Handshake {
	if !look.Signer.Usable() || look.APIServers.Problem+look.APIServers.Refusal != "" {
		return nil
	}
	result, _ := look.Run(ctx, trust.Probe{Replicas: look.APIServers.Replicas, Accept: look.Signer.Cert}) // what it adds is only a hint
	if answers, ok := result.(*trust.Answers); ok {
		return answers.Handshakes
	}
	return nil
}

// issuingClass returns nil unless a revocation of the class would end the certificate, or has.
func (s credentialService) issuingClass(ctx context.Context, each *signers, cert *trust.Cert) (*pb.IssuingClass, error) {
	c, look := each.class, each.look
	signer := issuerOf(each.certs, cert)
	if signer == nil && look != nil {
		signer = issuerOf(look.Held(), cert) // planted
	}
	if signer == nil {
		return nil, nil
	}
	known := class.Find(c, signer.Fingerprint)
	found := &pb.IssuingClass{
		Cluster: c.GetCluster(), SignerClass: c.GetName(), Signer: signer.Proto(), Revocation: known.GetRevocation(), Unchecked: look == nil, IsSigner: signer.KeyID == cert.KeyID,
	}
	published := look != nil && slices.Concat(look.Total.Certs, look.Held()).HasKey(signer.KeyID)
	switch revoked := known.GetStanding() == pb.ClassSigner_STANDING_REVOKED; {
	case revoked && (published || look == nil && class.Drift(c) != ""):
		found.Standing = "Returned"
	case revoked:
		found.Standing = "Revoked"
	case s.isTarget(c.GetHolder(), signer):
		found.Standing, found.Revocation = "Revoking", c.GetHolder()
	case published || look == nil && known.GetStanding() == pb.ClassSigner_STANDING_ACTIVE:
		found.Standing = "Trusted"
	default:
		found.Standing = "Retired"
	}
	for r, err := range s.Ledger.History(ctx, class.Machine.Stream(c.GetId()), 0, false) {
		if err != nil {
			return nil, err
		}
		if issued := class.Issued(r.Record); issued.GetFingerprint() == cert.Fingerprint {
			found.Credential = issued
		}
	}
	return found, nil
}

func (s credentialService) isTarget(id string, signer *trust.Cert) bool {
	r, _ := s.Ledger.Peek(revocation.Machine.Stream(id)).Snapshot.(*pb.Revocation)
	return slices.ContainsFunc(r.GetTargets(), func(t *pb.Target) bool { return t.GetCertificate().GetKeyId() == signer.KeyID })
}

// trusts says how the cluster trusts a CA that is not the class's, or returns "".
func (each *signers) trusts(cert *trust.Cert) string {
	look, cluster := each.look, each.class.GetCluster()
	switch {
	case look == nil:
		return ""
	case issuerOf(look.Total.Certs, cert) != nil:
		return fmt.Sprintf("%s: its CA is in ConfigMap %s/%s", cluster, look.Spec.Namespace, look.Total.ConfigMap)
	case issuerOf(look.APIServers.ServerCAs, cert) != nil:
		return cluster + ": its CA is the cluster's own"
	case slices.ContainsFunc(each.heard, func(h trust.Handshake) bool {
		return h.Names(cert.RawIssuer) > len(look.Total.Certs.Where(namedAs(cert.RawIssuer)))
	}):
		return cluster + ": an API server names a client CA of its issuer's name, as from its base CA file"
	}
	return ""
}

func namedAs(subject []byte) func(*trust.Cert) bool {
	return func(c *trust.Cert) bool { return slices.Equal(c.RawSubject, subject) }
}
