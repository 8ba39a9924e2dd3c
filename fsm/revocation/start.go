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

// start fixes the targets, checks that revoking them is safe, tries their probes, and takes the class.
func (d decider) start() *fsm.Decision {
	if !d.emergency() {
		if wait := awaitTurn(d.r, d.Line); wait != nil {
			return wait
		}
	}
	if wait := d.awaitServed(); wait != nil {
		return wait
	}
	if d.Holder == nil {
		if learned := class.Learn(d.Class, d.Observation.Observation); learned != nil {
			return learned
		}
	}
	targets := d.firstTargets()
	if d.dated() {
		targets = d.datedTargets(targets)
	}
	if len(targets) == 0 {
		return fsm.Await(reasonWaitingForSigner, d.noSigner())
	}
	d.targets = parseTargets(targets)
	if decision := cmp.Or(d.watchLinks(), d.rejectUnsafe(nil), d.prepare()); decision != nil {
		return decision
	}
	answers := &trust.Answers{}
	if d.APIServers.Problem == "" {
		// Only the guarded cluster knows whether it trusts the root of a chain, so inspect it if there is a chain.
		probe := trust.Probe{Refuse: d.liveTargets(), Inspect: len(d.links()) > 0 && d.Last.Err == nil}
		if ran, ok := d.Last.Effect.(trust.Probe); ok && d.Last.Err == nil {
			probe.Inspect = ran.Inspect
		}
		var ask *fsm.Decision
		if answers, ask = d.Ask(probe, d.now); ask != nil {
			return ask
		}
	}
	if rejection := d.rejectUnsafe(answers); rejection != nil {
		return rejection
	}
	round := answers.Round
	for _, t := range targets {
		if probe := trust.AcceptedProbe(round, t.GetCertificate().GetFingerprint()); probe != "" {
			t.AcceptedProbe = probe
		}
	}
	return d.takeClass(targets, round)
}

// sessionPolicy is for a revocation that has not started. It is never weaker than that of one which it takes over.
func (d decider) sessionPolicy() pb.SessionPolicy {
	policy := policyEndIfAble
	switch {
	case d.r.GetRoutine():
		policy = policyLeave
	case d.APIServers.HoldsSigner && !d.Spec.Delegated:
		policy = policyEndBeforeLeaves
	}
	return max(policy, d.Holder.GetScope().GetSessionPolicy())
}

// emergency is InEmergency for a revocation that has not started.
func (d decider) emergency() bool {
	return InEmergency(d.r) || !d.r.GetRoutine() && d.sessionPolicy() == policyEndBeforeLeaves
}

// prepare rehearses the writes, and keeps the old signer's probe. It returns nil once both are done.
func (d decider) prepare() *fsm.Decision {
	switch d.Last.Effect.(type) {
	case trust.WriteProbe, trust.Probe:
		return nil // without the probe a witness can still prove the revocation, so a failed write holds nothing up
	}
	if follows(d.r) { // the writes are the other controller's
		return d.keepProbe()
	}
	rehearsal, done := d.Last.Result.(*trust.Rehearsal)
	switch {
	case !done:
		return fsm.Do(trust.Rehearse{Scan: d.scan(), Hasty: d.emergency()})
	case len(rehearsal.Immutable) > 0:
		return d.rejectImmutable(rehearsal)
	case len(rehearsal.Refused) > 0:
		return fsm.Await(fsm.ReasonCallFailed, refusedWrites(rehearsal))
	case d.Total.Excess() != "" && !d.emergency():
		return fsm.Await(reasonDamagedBundle, d.Total.Excess())
	}
	// This is the last moment at which the old key is at hand.
	return cmp.Or(d.seeLinks(rehearsal.Links), d.keepProbe())
}

func (d decider) rejectImmutable(rehearsal *trust.Rehearsal) *fsm.Decision {
	return d.reject("ObjectImmutable", "Purser cannot change what is immutable: "+strings.Join(rehearsal.Immutable, ", ")+
		". Delete each, make it again with the same data and without immutable: true, then revoke again")
}

func refusedWrites(rehearsal *trust.Rehearsal) string {
	return "nothing is changed until the cluster allows each write, and it refuses these: " +
		strings.Join(rehearsal.Refused, "; ")
}

func (d decider) noSigner() string {
	return fmt.Sprintf("Secret %s and ConfigMap %s hold no signer to revoke: "+
		"check the names in the config, or cancel the revocation", d.Signer.Secret, d.Bundle.ConfigMap)
}

// liveTargets are those that a replica should still accept, and can be asked about.
func (d decider) liveTargets() trust.Certs {
	return d.targets.Where(func(c *trust.Cert) bool { return d.CanProbe(c, d.now) && !class.Dead(d.Class, c.KeyID) })
}

func (d decider) takeClass(targets []*pb.Target, round *pb.Round) *fsm.Decision {
	scope := &pb.Scope{
		Namespace:          d.Spec.Namespace,
		NamespaceUid:       d.NamespaceUID,
		Server:             d.Spec.Server,
		Predecessor:        d.Holder.GetId(),
		InheritsCommitment: d.Holder.GetCommitted(),
		SessionPolicy:      d.sessionPolicy(),
	}
	for _, leaf := range d.Spec.Leaves {
		scope.LeafSecrets = append(scope.LeafSecrets, leaf.Secret)
	}
	var events []*pb.Record
	if d.Holder != nil {
		events = append(events, event(d.Holder.GetId(), eventSupersede, &pb.RevocationEvent{Successor: d.r.GetId()}))
	}
	started := &pb.RevocationEvent{Scope: scope, Targets: targets, ReplicaSet: d.APIServers.Replicas, Round: round}
	return fsm.Emit(append(events, d.class.Hold(d.r.GetId()), d.event(eventStart, started))...)
}

// firstTargets returns the signer, all in the class bundle, the targets of a superseded revocation, and each
// signer of the class that is not proven gone. An expired one counts, since its key may have another certificate.
func (d decider) firstTargets() (targets []*pb.Target) {
	add := func(c *pb.Certificate) {
		if !slices.ContainsFunc(targets, hasFingerprint(c.GetFingerprint())) {
			targets = append(targets, d.target(c))
		}
	}
	for _, c := range d.Held().Where(d.revocable) {
		add(c.Proto())
	}
	for _, t := range d.Holder.GetTargets() {
		add(t.GetCertificate())
	}
	for _, s := range slices.Backward(d.Class.GetSigners()) {
		if key := s.GetCertificate().GetKeyId(); class.Revoked(s) && !d.Total.Certs.HasKey(key) {
			continue // watchTargets takes it in if it has been back
		}
		if c, err := trust.ParseCert(s.GetCertificate().GetDer()); err == nil && !d.outOfReach(c) {
			add(s.GetCertificate())
		}
	}
	for _, c := range d.Total.Certs {
		if slices.ContainsFunc(targets, func(t *pb.Target) bool { return t.GetCertificate().GetKeyId() == c.KeyID }) {
			add(c.Proto())
		}
	}
	return targets
}

// revocable is false for a witness, whose key no longer exists, and for another
// class's signer that was put here. Both only leave the class bundle.
func (d decider) revocable(c *trust.Cert) bool {
	return !class.IsWitness(d.Class, c.KeyID) && !class.Borrowed(d.Class, d.Observation.Observation, c.KeyID)
}

// target adds what the log knows of a certificate.
func (d decider) target(c *pb.Certificate) *pb.Target {
	known := class.Find(d.Class, c.GetFingerprint())
	t := &pb.Target{Certificate: c, AcceptedProbe: known.GetAcceptedProbe()}
	t.Expired = d.now.After(c.GetNotAfter().AsTime())
	if i := slices.IndexFunc(d.Holder.GetTargets(), hasFingerprint(c.GetFingerprint())); i >= 0 {
		t.AcceptedProbe = cmp.Or(t.GetAcceptedProbe(), d.Holder.GetTargets()[i].GetAcceptedProbe())
	}
	if class.Revoked(known) {
		t.RevokedBy = known.GetRevocation()
	}
	if cert, err := trust.ParseCert(c.GetDer()); err == nil && d.ProbeOf(cert) != nil {
		t.ProbeSecret = d.ProbeOf(cert).Secret
	}
	return t
}
