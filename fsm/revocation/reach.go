package revocation

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/class"
	"github.com/purser/purser/fsm/trust"
	pb "github.com/purser/purser/proto/purser/v1"
)

// This file is about CAs beyond a revocation's reach: those that Purser itself
// depends on, and those that the API servers trust apart from the total bundle.

func (d decider) reject(code, message string) *fsm.Decision {
	rejection := d.event(eventReject, &pb.RevocationEvent{Code: code, Message: message})
	return fsm.Emit(rejection, d.class.Leave(d.Class, d.r.GetId()))
}

// rejectUnsafe ends a revocation that would cut Purser off, take another class with it, or could
// not end the present signer. answers is nil until the replicas were asked.
func (d decider) rejectUnsafe(answers *trust.Answers) *fsm.Decision {
	if d.APIServers.Refusal != "" {
		return d.reject("KubeconfigRefused", d.APIServers.Refusal)
	}
	var serving trust.Certs
	if answers != nil {
		if serving = answers.Serving(); len(serving) == 0 {
			serving = d.APIServers.ServerCAs
		}
	}
	for _, c := range d.targets {
		wayOut := fmt.Sprintf("take it out of %s, then revoke again; its own certificates will stay valid", d.placesOf(c))
		switch sibling := class.SiblingOf(d.Observation.Observation, c.KeyID); {
		case chainsTo(serving, c):
			return d.reject("WouldLockOut", fmt.Sprintf(
				"the API server's serving certificate chains to %s, which would be revoked: %s", c, wayOut))
		case chainsTo(d.APIServers.ClientCerts, c):
			return d.reject("WouldLockOut", fmt.Sprintf(
				"Purser's own kubeconfig has a client certificate from %s, which would be revoked: "+
					"give Purser other credentials, then revoke again. If that is the cluster's own CA, %s", c, wayOut))
		case underClusterCA(d.APIServers, c) && !d.now.After(c.NotAfter):
			return d.reject(codeIntermediate, fmt.Sprintf(
				"%s was issued by the cluster's own CA, so its certificates would still work when sent with it: "+
					"replace that CA, or %s", c, wayOut))
		case sibling != nil:
			return d.reject("SignerShared", fmt.Sprintf(
				"class %s signs with %s too: "+
					"delete that class's signer Secret so that it gets a signer of its own, then revoke again", sibling.GetName(), c))
		}
	}
	if answers == nil {
		return nil
	}
	return cmp.Or(d.rejectTooOld(answers.Round), d.rejectFutile(answers))
}

const codeIntermediate = "SignerIsIntermediate"

func (d decider) rejectTooOld(round *pb.Round) *fsm.Decision {
	for _, replica := range round.GetReplicas() {
		if i := slices.IndexFunc(replica.GetAnswers(), (*pb.Answer).GetTooOld); i >= 0 {
			return d.reject("APIServerTooOld", trust.Unclear(replica, replica.GetAnswers()[i]))
		}
	}
	return nil
}

// rejectFutile rejects a revocation whose present signer would stay trusted through a chain. If only an earlier signer
// has such a chain, or another revocation can end the chain, the revocation does what it can and then waits.
func (d decider) rejectFutile(answers *trust.Answers) *fsm.Decision {
	for _, route := range d.routes(answers) {
		if d.Signer.Cert == nil || route.Signer.KeyID != d.Signer.Cert.KeyID || route.Class != "" {
			continue
		}
		code := "SignerCrossSigned"
		if !d.Signer.Cert.SelfSigned() {
			code = codeIntermediate
		}
		return d.reject(code, fmt.Sprintf("in Secret %s, the signer %s. Then revoke again", d.Signer.Secret, route))
	}
	return nil
}

// links returns what may lead from a target's key to another CA.
func (d decider) links() trust.Certs {
	return append(class.Links(d.Class), d.targets.Where(func(c *trust.Cert) bool { return !c.SelfSigned() })...)
}

func (d decider) authorities(answers *trust.Answers) trust.Authorities {
	ending := func(c *trust.Cert) bool { return d.targets.HasKey(c.KeyID) || class.Dead(d.Class, c.KeyID) }
	return d.Authorities(answers, ending)
}

// routes returns a chain to a CA that stays trusted, for each target that has one.
func (d decider) routes(answers *trust.Answers) (routes []*trust.Route) {
	cas, links := d.authorities(answers), d.links()
	for _, c := range d.targets {
		if route := cas.RouteFrom(c, d.targets, links, d.now); route != nil {
			routes = append(routes, route)
		}
	}
	return routes
}

func chainsTo(certs trust.Certs, ca *trust.Cert) bool {
	return slices.ContainsFunc(certs, func(c *trust.Cert) bool { return c.KeyID == ca.KeyID || c.SignedBy(ca) })
}

func (d decider) placesOf(c *trust.Cert) string {
	var places []string
	if d.Signer.Cert != nil && d.Signer.Cert.KeyID == c.KeyID {
		places = append(places, "Secret "+d.Signer.Secret+" (delete that)")
	}
	if d.Bundle.Certs.HasKey(c.KeyID) {
		places = append(places, "ConfigMap "+d.Bundle.ConfigMap)
	}
	if len(places) == 0 {
		return "ConfigMap " + d.Total.ConfigMap
	}
	return strings.Join(places, " and ")
}

func underClusterCA(servers trust.APIServers, c *trust.Cert) bool {
	return !c.SelfSigned() && servers.ServerCAs.SignerOf(c) != nil
}

// OutOfReach reports whether a signer is the cluster's own CA or was issued by it, so that no revocation can end it.
func OutOfReach(servers trust.APIServers, c *trust.Cert) bool {
	return chainsTo(servers.ServerCAs, c) || underClusterCA(servers, c)
}

// outOfReach selects a CA that a revocation leaves alone, unless it is in the class's own objects at the start.
// Otherwise a class that had once held the cluster's CA could never be revoked.
func (d decider) outOfReach(c *trust.Cert) bool {
	return OutOfReach(d.APIServers, c) || chainsTo(d.APIServers.ClientCerts, c) && !d.Total.Certs.HasKey(c.KeyID)
}

// reachRisks adds the signers that may work in spite of the proof. shared has the CAs of the cluster's other servers.
func (d decider) reachRisks(shared trust.Certs, add func(reason, format string, args ...any)) {
	for _, s := range d.Class.GetSigners() {
		if class.Revoked(s) || isTarget(d.r, s.GetCertificate().GetKeyId()) {
			continue
		}
		if c, err := trust.ParseCert(s.GetCertificate().GetDer()); err == nil && d.outOfReach(c) &&
			(c.ValidAt(d.now) || d.APIServers.ServerCAs.HasKey(c.KeyID)) {
			add("SignerNotRevoked", "The class once had the signer %s, which belongs to the cluster itself "+
				"and was not revoked. Its certificates still work.", c)
		}
	}
	for _, c := range d.targets {
		chain := c.Chain(d.links(), d.now)
		isRoot := func(ca *trust.Cert) bool {
			return !d.isTarget(ca) && slices.ContainsFunc(chain, func(link *trust.Cert) bool { return link.IssuedBy(ca) })
		}
		for _, root := range shared.Where(isRoot) {
			add(riskDelegatedAuth,
				"The scheduler and aggregated API servers still accept the old certificates with their chain to %s. "+
					"Take that CA out of ConfigMap %s.", root, trust.DelegatedAuthName)
		}
		switch {
		case len(chain) == 0:
		case chain[0] == c:
			add(codeIntermediate, "The old signer %s is an intermediate CA. "+
				"Its certificates work again, when sent with their chain, wherever a CA above it is trusted.", c)
		default:
			add("SignerCrossSigned", "The old signer %s is cross-signed by %s. "+
				"Its certificates work again, when sent with their chain, wherever that CA is trusted.", c, chain[0].IssuerName())
		}
	}
}
