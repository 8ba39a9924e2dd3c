package revocation

import (
	"bytes"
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

// rejectUnsafe ends a revocation that would cut Purser off, take another class
// with it, or leave a target trusted. heard is nil until the replicas were asked.
func (d decider) rejectUnsafe(serving trust.Certs, heard []trust.Handshake) *fsm.Decision {
	reject := func(code, message string) *fsm.Decision {
		return fsm.Emit(d.event(eventReject, &pb.RevocationEvent{Code: code, Message: message}), d.class.Leave(d.Class, d.r.GetId()))
	}
	if d.APIServers.Refusal != "" {
		return reject("KubeconfigRefused", d.APIServers.Refusal)
	}
	for _, c := range d.targets {
		wayOut := fmt.Sprintf("take it out of %s, then revoke again; its own certificates will stay valid", d.placesOf(c))
		switch sibling := class.SiblingOf(d.Observation.Observation, c.KeyID); {
		case chainsTo(serving, c):
			return reject("WouldLockOut", fmt.Sprintf("the API server's serving certificate chains to %s, which would be revoked: %s", c, wayOut))
		case chainsTo(d.APIServers.ClientCerts, c):
			return reject("WouldLockOut", fmt.Sprintf(
				"Purser's own kubeconfig has a client certificate from %s, which would be revoked: give Purser other credentials, then revoke again. If that is the cluster's own CA, %s", c, wayOut))
		case d.underOtherCA(c, heard):
			return reject("SignerIsIntermediate", fmt.Sprintf(
				"%s was issued by a CA that the API servers would go on trusting, so its certificates would still work when sent with it: replace that CA, or %s", c, wayOut))
		case sibling != nil:
			return reject("SignerShared", fmt.Sprintf(
				"class %s signs with %s too: delete that class's signer Secret so that it gets a signer of its own, then revoke again", sibling.GetName(), c))
		}
	}
	return nil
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

// underOtherCA reports whether c, or the chain that it came with, was issued by a trusted CA that is no target.
func (d decider) underOtherCA(c *trust.Cert, heard []trust.Handshake) bool {
	chain := trust.Certs{c}
	if d.Signer.Cert != nil && d.Signer.Cert.KeyID == c.KeyID {
		chain = append(chain, d.Signer.Chain...)
	}
	others := slices.Concat(d.Total.Certs, d.APIServers.ServerCAs).Where(func(ca *trust.Cert) bool { return !d.targets.HasKey(ca.KeyID) })
	return slices.ContainsFunc(chain, func(link *trust.Cert) bool {
		named := slices.ContainsFunc(heard, func(h trust.Handshake) bool { return h.Names(link.RawIssuer) > 0 })
		return !link.SelfSigned() && (others.SignerOf(link) != nil || named && withSubject(d.targets, link.RawIssuer) == 0)
	})
}

func withSubject(cas trust.Certs, subject []byte) int {
	return len(cas.Where(func(ca *trust.Cert) bool { return bytes.Equal(ca.RawSubject, subject) }))
}

// outOfReach selects a CA that a revocation leaves alone, unless it is in the
// class's own objects at the start. Otherwise a class that had once held the
// cluster's CA could never be revoked.
func (d decider) outOfReach(c *trust.Cert) bool {
	return chainsTo(d.APIServers.ServerCAs, c) || chainsTo(d.APIServers.ClientCerts, c) && !d.Total.Certs.HasKey(c.KeyID) ||
		!c.SelfSigned() && d.APIServers.ServerCAs.SignerOf(c) != nil
}

// stillNamed says which replica may trust a target that no probe can ask about, or
// returns "". A witness shows that the pruned bundle was loaded, but the base CA
// file may hold the target too. A replica names its CAs in each handshake, and a
// name that no other known CA accounts for is taken for the target's.
func (d decider) stillNamed(answers *trust.Answers) string {
	known := slices.Concat(d.Total.Certs, d.APIServers.ServerCAs, answers.Inspection.DelegatedAuth, answers.Inspection.RequestHeader)
	others := known.Where(func(ca *trust.Cert) bool { return !d.isTarget(ca) })
	for _, c := range d.targets.Where(func(c *trust.Cert) bool { return d.validProbe(c) == nil && c.ValidAt(d.now) }) {
		for _, h := range answers.Handshakes {
			name := trust.ReplicaName(h.Replica)
			if h.Names(c.RawSubject) > withSubject(others, c.RawSubject) {
				return fmt.Sprintf("replica %s still names the old signer %s among its client CAs: if it is in the agent's --base-ca file, take it out", name, c)
			}
			if !c.SelfSigned() && h.Names(c.RawIssuer) > withSubject(others.Where(func(ca *trust.Cert) bool { return !c.SignedBy(ca) }), c.RawIssuer) {
				return fmt.Sprintf("replica %s trusts the CA that issued the old signer %s, whose certificates therefore still work: take that CA out of its client CA file", name, c)
			}
		}
	}
	return ""
}

// reachRisks names the class's signers that may work even so.
func (d decider) reachRisks() []*pb.Risk {
	var risks []*pb.Risk
	for _, s := range d.Class.GetSigners() {
		if isTarget(d.r, s.GetCertificate().GetKeyId()) {
			continue
		}
		if c, err := trust.ParseCert(s.GetCertificate().GetDer()); err == nil && c.ValidAt(d.now) && d.outOfReach(c) {
			risks = append(risks, &pb.Risk{Reason: "SignerNotRevoked", Message: fmt.Sprintf(
				"The class once had the signer %s, which belongs to the cluster itself and was not revoked. Its certificates still work.", c)})
		}
	}
	for _, c := range d.targets.Where(func(c *trust.Cert) bool { return !c.SelfSigned() && c.ValidAt(d.now) }) {
		risks = append(risks, &pb.Risk{Reason: "SignerIsIntermediate", Message: fmt.Sprintf(
			"The old signer %s is an intermediate CA. Its certificates work again, when sent with their chain, wherever a CA above it is trusted.", c)})
	}
	return risks
}
