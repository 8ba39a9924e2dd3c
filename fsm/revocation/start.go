package revocation

import (
	"fmt"
	"slices"

	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/class"
	"github.com/purser/purser/fsm/trust"
	pb "github.com/purser/purser/proto/purser/v1"
)

// start fixes the targets, checks that revoking them is safe, tries their
// probes, and takes the class.
func (d decider) start() *fsm.Decision {
	if d.Holder == nil {
		if learned := class.Learn(d.Class, d.Observation.Observation); learned != nil {
			return learned
		}
	}
	targets := d.firstTargets()
	if len(targets) == 0 {
		return fsm.Await(reasonWaitingForSigner, d.noSigner())
	}
	d.targets = parseTargets(targets)
	if rejection := d.rejectUnsafe(nil, nil); rejection != nil {
		return rejection
	}

	// This is the last moment at which the old key is at hand. Without the probe
	// a witness can still prove the revocation, so a failed write holds nothing up.
	_, triedProbe := d.Last.Effect.(trust.WriteProbe)
	_, triedRound := d.Last.Effect.(trust.Probe)
	if write := d.keepProbe(); write != nil && !triedProbe && !triedRound {
		return write
	}

	var round *pb.Round
	var heard []trust.Handshake
	serving := d.APIServers.ServerCAs
	if d.APIServers.Problem == "" {
		live := d.liveTargets()
		answers, ask := d.Ask(trust.Probe{Refuse: live}, d.now)
		if ask != nil {
			return ask
		}
		if round, heard = answers.Round, answers.Handshakes; len(answers.Serving()) > 0 {
			serving = answers.Serving()
		}
	}
	if rejection := d.rejectUnsafe(serving, heard); rejection != nil {
		return rejection
	}
	for _, t := range targets {
		if probe := trust.AcceptedProbe(round, t.GetCertificate().GetFingerprint()); probe != "" {
			t.AcceptedProbe = probe
		}
	}
	return d.takeClass(targets, round)
}

func (d decider) noSigner() string {
	return fmt.Sprintf("Secret %s and ConfigMap %s hold no signer to revoke", d.Signer.Secret, d.Bundle.ConfigMap)
}

// liveTargets are those that a replica should still accept, and can be asked about.
func (d decider) liveTargets() trust.Certs {
	return d.targets.Where(func(c *trust.Cert) bool { return d.validProbe(c) != nil && !class.Dead(d.Class, c.KeyID) })
}

func (d decider) takeClass(targets []*pb.Target, round *pb.Round) *fsm.Decision {
	scope := &pb.Scope{
		Namespace:          d.Spec.Namespace,
		NamespaceUid:       d.NamespaceUID,
		Server:             d.Spec.Server,
		Predecessor:        d.Holder.GetId(),
		InheritsCommitment: d.Holder.GetCommitted(),
	}
	for _, leaf := range d.Spec.Leaves {
		scope.LeafSecrets = append(scope.LeafSecrets, leaf.Secret)
	}
	var events []*pb.Record
	if d.Holder != nil {
		events = append(events, event(d.Holder.GetId(), eventSupersede, &pb.RevocationEvent{Successor: d.r.GetId()}))
	}
	return fsm.Emit(append(events,
		d.class.Hold(d.r.GetId()),
		d.event(eventStart, &pb.RevocationEvent{Scope: scope, Targets: targets, ReplicaSet: d.APIServers.Replicas, Round: round}),
	)...)
}

// firstTargets returns the signer, all in the class bundle, every unexpired
// signer that the class ever had, and the targets of a superseded revocation.
func (d decider) firstTargets() []*pb.Target {
	var targets []*pb.Target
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
		c, err := trust.ParseCert(s.GetCertificate().GetDer())
		if err == nil && (!d.now.After(c.NotAfter) || d.Total.Certs.HasKey(c.KeyID)) && !d.outOfReach(c) {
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
	if i := slices.IndexFunc(d.Holder.GetTargets(), hasFingerprint(c.GetFingerprint())); i >= 0 && t.GetAcceptedProbe() == "" {
		t.AcceptedProbe = d.Holder.GetTargets()[i].GetAcceptedProbe()
	}
	if known.GetStanding() == pb.ClassSigner_STANDING_REVOKED {
		t.RevokedBy = known.GetRevocation()
	}
	if cert, err := trust.ParseCert(c.GetDer()); err == nil && d.ProbeOf(cert) != nil {
		t.ProbeSecret = d.ProbeOf(cert).Secret
	}
	return t
}
