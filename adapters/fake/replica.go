package fake

import (
	"crypto/tls"
	"net"
	"slices"
	"time"

	"github.com/purser/purser/adapters/pki"
	"github.com/purser/purser/adapters/probe"
	"github.com/purser/purser/fsm/trust"
	pb "github.com/purser/purser/proto/purser/v1"
)

// These keys hold the CAs of clients and of front proxies in the delegated-authentication ConfigMap.
const delegatedAuthKey, requestHeaderKey = "client-ca-file", "requestheader-client-ca-file"

type publication struct {
	at    time.Time
	cas   trust.Certs
	order string
}

// parse remembers each text, since a test presents the same few at every step. Nobody may change the result.
func (c *Cluster) parse(text string) trust.Certs {
	certs, known := c.parsed[text]
	if !known {
		certs, _ = pki.ParseBundle(text)
		c.parsed[text] = certs
	}
	return certs
}

// publish ignores a bundle that an API server would not load.
func (c *Cluster) publish(text, order string) {
	if cas, damaged := pki.ParseBundle(text); len(cas) > 0 && damaged == 0 {
		c.published = append(c.published, publication{c.env.Now(), cas, order})
	}
}

// Replica is one API server. It loads each version of the total bundle, in order.
type Replica struct {
	// Down makes the replica refuse connections.
	Down bool
	// Base has the CAs that the replica trusts besides the bundle, once it has loaded a bundle.
	Base trust.Certs
	// FrontProxies has the CAs in its --requestheader-client-ca-file.
	FrontProxies trust.Certs
	// Forgetful keeps the replica from putting its CAs back into the delegated-authentication ConfigMap.
	Forgetful bool
	// Skew is how far the replica's clock is ahead.
	Skew time.Duration

	cluster *Cluster
	address string
	lag     time.Duration
	frozen  bool
	// loaded counts the publications that the replica has loaded.
	loaded int
	// upsets counts the other changes to whom it lets in, and the ends of its sessions.
	upsets int
	// ticket identifies the replica's process.
	ticket  *tls.ClientSessionState
	renewed time.Time
	// cas is what the replica has from the bundle. agent is nil where a kubelet delivers that.
	cas      trust.Certs
	agent    *agent
	sessions []*Session
}

// Replicas returns the replicas, in the order of their addresses in the config.
func (c *Cluster) Replicas() []*Replica { return slices.Clone(c.replicas) }

// Address returns its host:port.
func (r *Replica) Address() string { return r.address }

func (r *Replica) host() string {
	host, _, _ := net.SplitHostPort(r.address) // the config has checked it
	return host
}

// Restart replaces the replica's process, which ends its sessions. The new process trusts the same CAs.
func (r *Replica) Restart() {
	r.ticket = &tls.ClientSessionState{}
	r.endSessions()
}

// Stop makes the replica Down, just after it has renewed its Lease.
func (r *Replica) Stop() {
	if !r.Down {
		r.Down, r.renewed = true, r.cluster.env.Now()
	}
}

// SetLag sets how long a bundle takes to reach the replica.
func (r *Replica) SetLag(lag time.Duration) {
	r.load()
	r.lag = lag
}

// SetFrozen makes the replica keep its current bundle, or lets it catch up.
func (r *Replica) SetFrozen(frozen bool) {
	r.load()
	r.frozen = frozen
}

// Trusted returns the CAs that the replica trusts now.
func (r *Replica) Trusted() trust.Certs {
	if r.load(); r.loaded == 0 {
		return nil
	}
	return slices.Concat(r.Base, r.cas)
}

// Version changes whenever the replica loads a bundle or an order, ends its sessions, or starts or stops blocking.
func (r *Replica) Version() int {
	r.load()
	return r.loaded + r.upsets
}

// Coming returns the CAs of the bundles that have been written, but that the replica has not loaded yet.
func (r *Replica) Coming() (cas trust.Certs) {
	r.load()
	for _, p := range r.cluster.published[r.loaded:] {
		cas = append(cas, p.cas...)
	}
	return cas
}

func (r *Replica) load() {
	c := r.cluster
	arrived := func(p publication) bool { return r.lag == 0 || !c.env.Now().Before(p.at.Add(r.lag)) }
	for !r.frozen && r.loaded < len(c.published) && arrived(c.published[r.loaded]) {
		p := c.published[r.loaded]
		if r.loaded++; r.agent == nil {
			r.cas = p.cas
		} else {
			r.agent.deliver(p)
		}
		c.shareTrust(delegatedAuthKey, r.cas)
	}
}

// Accepts reports whether the replica would accept the first certificate in certPEM now, with the others as its chain.
func (r *Replica) Accepts(certPEM []byte) bool {
	certs := r.cluster.parse(string(certPEM))
	return len(certs) > 0 && r.verifies(certs, r.Trusted())
}

func (r *Replica) verifies(sent, roots trust.Certs) bool {
	now := r.cluster.env.Now().Add(r.Skew)
	valid := func(c *trust.Cert) bool { return c.ValidAt(now) && c.ForClients() }
	path := sent[0].Path(func(*trust.Cert) trust.Certs { return sent[1:].Where(valid) })
	return valid(sent[0]) && slices.ContainsFunc(roots, func(ca *trust.Cert) bool {
		issued := func(c *trust.Cert) bool { return c.IssuedBy(ca) }
		return ca.CanSign() && ca.ValidAt(now) && slices.ContainsFunc(path, issued)
	})
}

func (r *Replica) reply(q probe.Question) probe.Reply {
	reply := probe.Reply{Handshake: trust.Handshake{Serving: r.cluster.ServingCerts}, Ticket: r.ticket}
	if !r.cluster.HideClientCAs {
		for _, ca := range slices.Concat(r.Trusted(), r.FrontProxies).Distinct() {
			reply.Handshake.ClientCAs = append(reply.Handshake.ClientCAs, ca.RawSubject)
		}
	}
	var sent trust.Certs
	for _, der := range q.Client.Certificate {
		sent = append(sent, pki.FindCerts(der)...)
	}
	switch {
	case q.AsFrontProxy && r.verifies(sent, r.FrontProxies):
		reply.Answer = &pb.Answer{Verdict: pb.Answer_VERDICT_UNKNOWN, HttpStatus: trust.StatusCreated, FrontProxy: true}
	case r.verifies(sent, r.Trusted()):
		reply.Answer = accepted()
	default:
		const status = trust.StatusUnauthorized
		reply.Answer = &pb.Answer{Verdict: pb.Answer_VERDICT_UNKNOWN, HttpStatus: status, Detail: "Unauthorized"}
	}
	return reply
}

func accepted() *pb.Answer {
	return &pb.Answer{Verdict: pb.Answer_VERDICT_ACCEPTED, HttpStatus: trust.StatusCreated}
}

// shareTrust adds to the delegated-authentication ConfigMap and never removes, as kube-apiserver does.
func (c *Cluster) shareTrust(key string, cas trust.Certs) {
	shared := c.parse(c.delegatedAuth.Data[key])
	for _, ca := range cas.Where(func(ca *trust.Cert) bool { return !shared.Has(ca.Fingerprint) }) {
		c.delegatedAuth.Data[key] += string(pki.EncodeCert(ca))
		c.delegatedAuth.ResourceVersion = c.nextVersion()
	}
}

// DelegatedAuth returns the PEM text of the CAs that the cluster's other servers trust.
func (c *Cluster) DelegatedAuth() string {
	for _, r := range c.replicas {
		if trusted := r.Trusted(); !r.Down && !r.Forgetful {
			c.shareTrust(delegatedAuthKey, trusted)
			c.shareTrust(requestHeaderKey, r.FrontProxies)
		}
	}
	return c.delegatedAuth.Data[delegatedAuthKey] + c.delegatedAuth.Data[requestHeaderKey]
}
