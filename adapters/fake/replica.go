package fake

import (
	"slices"
	"time"

	"github.com/purser/purser/adapters/pki"
	"github.com/purser/purser/fsm/trust"
)

// delegatedAuthKey holds the client CAs in the delegated-authentication ConfigMap.
const delegatedAuthKey = "client-ca-file"

type publication struct {
	at  time.Time
	cas trust.Certs
}

// publish passes over a bundle that an API server would not load.
func (c *Cluster) publish(text string) {
	if cas, damaged := pki.ParseBundle(text); len(cas) > 0 && damaged == 0 {
		c.published = append(c.published, publication{c.env.Now(), cas})
	}
}

// Replica is one API server. It loads each version of the total bundle, in order.
type Replica struct {
	// Down makes it refuse connections.
	Down bool
	// Base has the CAs that it trusts beside the bundle, once it has loaded one.
	Base trust.Certs
	// Skew is how far its clock is ahead.
	Skew time.Duration

	cluster *Cluster
	address string
	lag     time.Duration
	frozen  bool
	// loaded counts the publications that have reached it.
	loaded int
}

// Replicas returns the replicas, in the order of their addresses in the config.
func (c *Cluster) Replicas() []*Replica { return slices.Clone(c.replicas) }

// Address returns its host:port.
func (r *Replica) Address() string { return r.address }

// SetLag sets how long a bundle takes to reach it.
func (r *Replica) SetLag(lag time.Duration) {
	r.load()
	r.lag = lag
}

// SetFrozen makes it keep the bundle that it has, or lets it catch up.
func (r *Replica) SetFrozen(frozen bool) {
	r.load()
	r.frozen = frozen
}

// Trusted returns the CAs that it trusts now.
func (r *Replica) Trusted() trust.Certs {
	if r.load(); r.loaded == 0 {
		return nil
	}
	return slices.Concat(r.Base, r.cluster.published[r.loaded-1].cas)
}

// Coming returns the CAs of the bundles that have been written, and have yet to reach it.
func (r *Replica) Coming() (cas trust.Certs) {
	r.load()
	for _, p := range r.cluster.published[r.loaded:] {
		cas = append(cas, p.cas...)
	}
	return cas
}

func (r *Replica) load() {
	c := r.cluster
	for !r.frozen && r.loaded < len(c.published) && (r.lag == 0 || !c.env.Now().Before(c.published[r.loaded].at.Add(r.lag))) {
		c.shareTrust(c.published[r.loaded].cas)
		r.loaded++
	}
}

// Accepts reports whether it would take the first certificate in certPEM from a client now.
func (r *Replica) Accepts(certPEM []byte) bool {
	certs, _ := pki.ParseBundle(string(certPEM))
	return len(certs) > 0 && r.accepts(certs[0])
}

func (r *Replica) accepts(leaf *trust.Cert) bool {
	now := r.cluster.env.Now().Add(r.Skew)
	return leaf.ValidAt(now) && leaf.ForClients() &&
		slices.ContainsFunc(r.Trusted(), func(ca *trust.Cert) bool { return ca.CanSign() && ca.ValidAt(now) && leaf.IssuedBy(ca) })
}

// shareTrust adds to the delegated-authentication ConfigMap and never removes, as kube-apiserver does.
func (c *Cluster) shareTrust(cas trust.Certs) {
	shared, _ := pki.ParseBundle(c.delegatedAuth.Data[delegatedAuthKey])
	for _, ca := range cas.Where(func(ca *trust.Cert) bool { return !shared.Has(ca.Fingerprint) }) {
		c.delegatedAuth.Data[delegatedAuthKey] += string(pki.EncodeCert(ca))
		c.delegatedAuth.ResourceVersion = c.nextVersion()
	}
}

// DelegatedAuth returns the PEM text of the CAs that the cluster's other servers trust.
func (c *Cluster) DelegatedAuth() string {
	for _, r := range c.replicas {
		c.shareTrust(r.Trusted())
	}
	return c.delegatedAuth.Data[delegatedAuthKey]
}
