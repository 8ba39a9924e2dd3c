package class

import (
	"slices"
	"time"

	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/trust"
	pb "github.com/purser/purser/proto/purser/v1"
)

// A class remembers the links of its keys, since a holder keeps a cross-certificate that has left the cluster.

// maxLinksAtOnce bounds a record.
const maxLinksAtOnce = 50

// Links returns the links that the class has recorded.
func Links(c *pb.Class) trust.Certs { return trust.ParseLogged(c.GetLinks()...) }

// Lineage returns the keys that the class has had or holds, with their links.
func Lineage(c *pb.Class, o trust.Observation) trust.Lineage {
	own := func(cert *trust.Cert) bool { return !IsWitness(c, cert.KeyID) && !Borrowed(c, o, cert.KeyID) }
	l := trust.Lineage{Certs: append(o.Held().Where(own), Links(c)...)}
	for _, s := range c.GetSigners() {
		if cert := s.GetCertificate(); Revoked(s) { // they may be hundreds, and need not be parsed
			l.Keys, l.Fingerprints = append(l.Keys, cert.GetKeyId()), append(l.Fingerprints, cert.GetFingerprint())
		} else {
			l.Certs = append(l.Certs, trust.ParseLogged(cert)...)
		}
	}
	return l
}

// SeeLinks decides to record the new links among the certificates, or returns nil.
func SeeLinks(c *pb.Class, o trust.Observation, among trust.Certs, now time.Time) *fsm.Decision {
	links := Lineage(c, o).Extend(among, now)
	if len(links) == 0 {
		return nil
	}
	links = links[:min(len(links), maxLinksAtOnce)]
	return fsm.Emit(Events(c.GetId()).event(eventSeeLinks, &pb.ClassEvent{Certificates: links.Protos()}))
}

// Resurfaced returns the revoked signers that a replica names as a CA, or that have a chain to one that it trusts.
func Resurfaced(c *pb.Class, cas trust.Authorities, now time.Time) (back trust.Certs) {
	links := Links(c)
	for _, s := range c.GetSigners() {
		logged := s.GetCertificate()
		if !Revoked(s) || !cas.Mentions(logged.GetDer()) && !links.HasKey(logged.GetKeyId()) {
			continue
		}
		if signer := trust.ParseLogged(logged); cas.Remains(signer, links, now) != "" {
			back = append(back, signer...)
		}
	}
	return back
}

// lapsed returns the keys whose certificates expired long ago, and that no replica names as a CA. Forgetting
// those keeps a class that renews every few days from growing for ever.
func (d decider) lapsed(answers *trust.Answers) (keyIDs []string) {
	const keepFor = 30 * 24 * time.Hour
	recent := func(c *pb.Certificate) bool { return d.now.Sub(c.GetNotAfter().AsTime()) <= keepFor }
	for _, s := range d.class.GetSigners() {
		cert := s.GetCertificate()
		if Pruned(s) || recent(cert) {
			continue
		}
		key, links := cert.GetKeyId(), Links(d.class)
		inUse := hasKey(d.class, key, func(s *pb.ClassSigner) bool { return recent(s.GetCertificate()) }) ||
			d.Total.Certs.HasKey(key) ||
			slices.ContainsFunc(links, func(c *trust.Cert) bool { return c.KeyID == key && !d.expired(c) })
		cas := d.Authorities(answers, func(c *trust.Cert) bool { return c.KeyID == key })
		if !inUse && cas.Remains(trust.ParseLogged(cert), links, d.now) == "" {
			keyIDs = append(keyIDs, key)
		}
	}
	return keyIDs
}
