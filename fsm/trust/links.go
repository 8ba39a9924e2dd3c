package trust

import (
	"bytes"
	"fmt"
	"slices"
	"time"

	pb "github.com/purser/purser/proto/purser/v1"
)

// This file is about the ways in which a key can stay trusted once its certificate has left the bundles.

// Lineage is a set of keys, with the certificates that are known to lead from them towards a root.
type Lineage struct {
	Certs Certs
	// Keys are further keys, whose certificates are known by these fingerprints alone.
	Keys, Fingerprints []string
}

// Extend returns the CA certificates of pool that are new links: another certificate of a key
// of the lineage, or an intermediate above one. A root ends a chain, and is no link.
func (l Lineage) Extend(pool Certs, now time.Time) (links Certs) {
	known := slices.Clone(l.Certs)
	isLink := func(c *Cert) bool {
		if !c.CanSign() || !c.ForClients() || now.After(c.NotAfter) ||
			known.Has(c.Fingerprint) || slices.Contains(l.Fingerprints, c.Fingerprint) {
			return false
		}
		above := func(below *Cert) bool { return below.IssuedBy(c) }
		return known.HasKey(c.KeyID) || slices.Contains(l.Keys, c.KeyID) ||
			slices.ContainsFunc(known, above) && !c.SelfSigned()
	}
	for i := slices.IndexFunc(pool, isLink); i >= 0; i = slices.IndexFunc(pool, isLink) {
		known, links = append(known, pool[i]), append(links, pool[i])
	}
	return links
}

// Chain returns what a holder could send along with a leaf of c: each certificate, of c and
// of links, that leads from the key of c to another CA.
func (c *Cert) Chain(links Certs, now time.Time) Certs {
	all := append(Certs{c}, Lineage{Certs: Certs{c}}.Extend(links, now)...)
	return all.Where(func(link *Cert) bool { return !now.After(link.NotAfter) && !link.SelfSigned() })
}

// WithSubject counts the certificates with this subject.
func (cs Certs) WithSubject(subject []byte) int {
	return len(cs.Where(func(c *Cert) bool { return bytes.Equal(c.RawSubject, subject) }))
}

// Authorities is what is known of the CAs that the replicas trust. A replica names each CA in its handshake, those of
// front proxies too. A name that no known CA accounts for is assumed to be the CA being revoked.
type Authorities struct {
	total      Bundle
	siblings   []*pb.Class
	handshakes []Handshake
	// others has the known CAs, apart from those that are to lose trust.
	others                Certs
	serverCAs, frontProxy Certs
	uninspected           bool
}

// Authorities joins what was observed with what the replicas have answered. answers may be nil.
// ending selects the keys that are to lose trust.
func (o Observation) Authorities(answers *Answers, ending func(*Cert) bool) Authorities {
	a := Authorities{total: o.Total, siblings: o.Siblings, serverCAs: o.APIServers.ServerCAs, uninspected: true}
	known := slices.Concat(o.Total.Certs, o.APIServers.ServerCAs)
	if answers != nil {
		a.handshakes = answers.Handshakes
		if found := answers.Inspection; found != nil {
			a.frontProxy, a.uninspected = found.DelegatedAuth.FrontProxyCAs, found.DelegatedAuth.Denied != ""
			known = slices.Concat(known, found.DelegatedAuth.CAs())
		}
	}
	a.others = slices.DeleteFunc(known, ending)
	return a
}

// Route is a chain from a signer to a CA that stays trusted.
type Route struct {
	Signer *Cert
	// Link is the certificate that the CA has issued. Root is the CA, if it is known by more than its name.
	Link, Root *Cert
	// Class names the other class of the cluster whose signer the CA is, if there is one.
	Class string
	// place says where the CA is trusted.
	place string
	// clusters says that it is the cluster's own, which kubelets and controllers depend on.
	clusters bool
}

// String gives the cause and the way out.
func (r Route) String() string {
	how := "is cross-signed by"
	switch {
	case r.Link.Fingerprint == r.Signer.Fingerprint:
		how = "was issued by"
	case r.Link.KeyID != r.Signer.KeyID:
		how = "has a chain to"
	}
	wayOut := "Take that CA out of " + r.place
	switch {
	case r.clusters:
		wayOut = "That is the cluster's own CA, so only replacing it helps"
	case r.Class != "":
		wayOut = fmt.Sprintf("That CA is a signer of class %s: revoke that class too", r.Class)
	}
	return fmt.Sprintf("%s %s %s, so its certificates would still work when sent with it, until %s. %s",
		r.Signer, how, r.Link.IssuerName(), stamp(r.Link.NotAfter), wayOut)
}

// RouteFrom returns a chain from the signer to a CA that stays trusted, or nil.
// ending has the certificates of the keys that are to lose trust.
func (a Authorities) RouteFrom(signer *Cert, ending, links Certs, now time.Time) *Route {
	for _, link := range signer.Chain(slices.Concat(links, ending), now) {
		issuers := a.others.Where(link.IssuedBy)
		route := &Route{Signer: signer, Link: link}
		if len(issuers) > 0 {
			route.Root = issuers[0]
		}
		if bundled := issuers.Where(func(ca *Cert) bool { return a.total.Certs.Has(ca.Fingerprint) }); len(bundled) > 0 {
			route.Root, route.place = bundled[0], "ConfigMap "+a.total.ConfigMap
			route.Class = a.classOf(route.Root)
			return route
		}
		accounted := a.others.WithSubject(link.RawIssuer) + ending.WithSubject(link.RawIssuer)
		if len(issuers) > 0 { // the cluster has had that very CA, so only a bundled namesake explains the name away
			accounted = a.total.Certs.WithSubject(link.RawIssuer)
		}
		if h := a.naming(link.RawIssuer, accounted); h != nil {
			route.place = fmt.Sprintf("the %s of replica %s, and then out of ConfigMap %s",
				a.flagOf(route.Root), ReplicaName(h.Replica), DelegatedAuthName)
			route.clusters = slices.ContainsFunc(issuers, func(ca *Cert) bool { return a.serverCAs.HasKey(ca.KeyID) })
			return route
		}
	}
	return nil
}

// Named says which replica names the signer's key as a CA, under any of its certificates, or returns "".
// No probe can tell: the certificate there may be a renewed one, or count only for certain front proxies.
func (a Authorities) Named(signer *Cert, links Certs) string {
	for _, c := range append(Certs{signer}, links.Where(func(c *Cert) bool { return c.KeyID == signer.KeyID })...) {
		h := a.naming(c.RawSubject, a.others.WithSubject(c.RawSubject))
		if h == nil {
			continue
		}
		text := fmt.Sprintf("replica %s still names the old signer %s among its client CAs: "+
			"take each certificate of that key out of its %s", ReplicaName(h.Replica), signer, a.flagOf(signer))
		if a.uninspected {
			text += ". If that is another CA of the same name, let Purser read ConfigMap " + DelegatedAuthName
		}
		return text
	}
	return ""
}

func (a Authorities) classOf(ca *Cert) string {
	isCA := func(s *pb.ClassSigner) bool { return s.GetCertificate().GetKeyId() == ca.KeyID }
	for _, sibling := range a.siblings {
		if slices.ContainsFunc(sibling.GetSigners(), isCA) {
			return sibling.GetName()
		}
	}
	return ""
}

func (a Authorities) naming(subject []byte, accounted int) *Handshake {
	if i := slices.IndexFunc(a.handshakes, func(h Handshake) bool { return h.Names(subject) > accounted }); i >= 0 {
		return &a.handshakes[i]
	}
	return nil
}

// flagOf names the API server's flag that has a CA, which may be nil.
func (a Authorities) flagOf(ca *Cert) string {
	const clients, frontProxies = "--client-ca-file (where purser agent writes that, --base-ca)", FrontProxyFlag
	switch {
	case ca == nil || a.uninspected:
		return clients + " and " + frontProxies
	case a.frontProxy.HasKey(ca.KeyID):
		return frontProxies
	}
	return clients
}

// Remains says how one of the signers is still trusted, though no replica has accepted its probe, or returns "".
func (a Authorities) Remains(signers, links Certs, now time.Time) string {
	for _, signer := range signers {
		if named := a.Named(signer, links); named != "" {
			return named
		}
		if route := a.RouteFrom(signer, signers, links, now); route != nil {
			return "the old signer " + route.String()
		}
	}
	return ""
}

// Mentions reports whether a replica names a CA whose name is in der. This avoids parsing irrelevant certificates.
func (a Authorities) Mentions(der []byte) bool {
	return slices.ContainsFunc(a.handshakes, func(h Handshake) bool {
		return slices.ContainsFunc(h.ClientCAs, func(name []byte) bool { return bytes.Contains(der, name) })
	})
}
