package class

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/trust"
	pb "github.com/purser/purser/proto/purser/v1"
)

// This file proves again that the replicas refuse a revoked signer that has come back. A refusal alone
// would not do, since the bundle that had the signer may still be on its way. So a witness follows it.

// Returned returns the pruned signers that have come back, and are not proven gone again.
func Returned(c *pb.Class) (signers []*pb.Certificate) {
	for _, s := range c.GetSigners() {
		if slices.Contains(c.GetReturnedKeys(), s.GetCertificate().GetKeyId()) {
			signers = append(signers, s.GetCertificate())
		}
	}
	return signers
}

// mayRecheck is false while a revoked key is still there, or a revocation is about to prove the same.
func (d decider) mayRecheck() bool {
	return Exposed(d.class) && len(d.class.GetQueue()) == 0 && d.Total.Damaged == 0 &&
		!slices.ContainsFunc(slices.Concat(d.Held(), d.Total.Certs, d.Mounted.Certs), d.ownDead)
}

func repairedAt(r *pb.Recheck) trust.Versions {
	return trust.Versions{
		Bundle: r.GetClassBundleVersion(), Total: r.GetTotalBundleVersion(), Mounted: r.GetMountedBundleVersion(),
	}
}

// activeWitness returns the witness that should be in the bundles now, if there is one.
func (d decider) activeWitness() trust.Certs {
	r, draft := d.class.GetRecheck(), d.WitnessDraft
	if d.drilling() && !d.class.GetDrill().GetDelivered() {
		return trust.Certs{draft}
	}
	if draft == nil || draft.KeyID != r.GetWitnessKeyId() || d.expired(draft) || !d.mayRecheck() ||
		d.Regained(repairedAt(r), func(keyID string) bool { return Dead(d.class, keyID) }, false) {
		return nil
	}
	return trust.Certs{draft}
}

func (d decider) spentWitness(c *trust.Cert) bool {
	return IsWitness(d.class, c.KeyID) && !d.activeWitness().HasKey(c.KeyID)
}

func (d decider) recheck() *fsm.Decision {
	switch draft := d.WitnessDraft; {
	case !d.mayRecheck():
		return nil
	case d.activeWitness() != nil:
		return d.proveRefusal(draft)
	case draft == nil || IsWitness(d.class, draft.KeyID) || d.expired(draft):
		return fsm.Do(trust.DraftWitness{})
	}
	return fsm.Emit(d.id.event(eventBeginRecheck, &pb.ClassEvent{Recheck: &pb.Recheck{
		WitnessKeyId: d.WitnessDraft.KeyID, ClassBundleVersion: d.Bundle.Version, TotalBundleVersion: d.Total.Version,
		MountedBundleVersion: d.Mounted.Version,
	}}))
}

func (d decider) proveRefusal(witness *trust.Cert) *fsm.Decision {
	signers, links := trust.ParseLogged(Returned(d.class)...), Links(d.class)
	answers, ask := d.Ask(trust.Probe{
		Accept: witness, Refuse: signers.Where(func(c *trust.Cert) bool { return d.CanProbe(c, d.now) }), Links: links,
		Identify: true, Inspect: true, Patient: d.class.GetWait() != nil,
	}, d.now)
	if ask != nil {
		return ask
	}
	if gaps := refusalGaps(d.class, answers.Round, witness.Fingerprint); gaps != "" {
		return d.AwaitReplicas(gaps, answers.Round, witness.Fingerprint, d.now)
	}
	if answers.Inspection == nil {
		return fsm.Await(trust.ReasonWaitingForAvailable, "the guarded cluster was not inspected")
	}
	if see := SeeLinks(d.class, d.Observation, answers.Inspection.DelegatedAuth.CAs(), d.now); see != nil {
		return see
	}
	census := answers.Census(d.now)
	if why := cmp.Or(d.Authorities(answers, d.ownDead).Remains(signers, links, d.now), census.Missing); why != "" {
		return fsm.Await(trust.ReasonWaitingForAvailable, why)
	}
	clean := d.CleanUp(answers, d.ownDead, d.spentWitness, d.now)
	if d.DelegatedAuth.ReadOnly != "" { // a finding says what is left
		clean = d.CannotClean(answers, d.ownDead)
	}
	outcome := &pb.Finding{Reason: reasonKeyRemoved, Message: messageProvenAgain}
	if denied := answers.Inspection.DelegatedAuth.Denied; denied != "" {
		outcome.Message += fmt.Sprintf(". The scheduler and aggregated API servers may still trust it: "+
			"take it out of ConfigMap %s, which Purser may not read (%s)", trust.DelegatedAuthName, denied)
	}
	return cmp.Or(clean, fsm.Emit(d.id.event(eventProveRefusal, &pb.ClassEvent{
		Round: census.Into(answers.Round), KeyIds: d.class.GetReturnedKeys(),
		Signer: witness.Proto(), Findings: []*pb.Finding{outcome},
	})))
}

// refusalGaps says which replicas lack the witness or have not refused a returned signer, or returns "".
func refusalGaps(c *pb.Class, round *pb.Round, witness string) string {
	return trust.Gaps(round, func(replica *pb.ReplicaAnswers) (gap string) {
		for _, signer := range Returned(c) {
			gap = cmp.Or(gap, trust.StillAccepting(replica, signer))
			if a := trust.AnswerTo(replica, signer.GetFingerprint()); a != nil && a.GetHttpStatus() != trust.StatusUnauthorized {
				gap = cmp.Or(gap, trust.Unclear(replica, a))
			}
		}
		return cmp.Or(gap, trust.NotAccepting(replica, witness, "the witness that marks the repaired bundle"))
	})
}

func applyRefusal(c *pb.Class, r *pb.Record) error {
	e := r.GetClass()
	if c.GetRecheck() == nil || e.GetSigner().GetKeyId() != c.GetRecheck().GetWitnessKeyId() {
		return errors.New("the witness is not the one on record")
	}
	witness := e.GetSigner().GetFingerprint()
	if gaps := cmp.Or(refusalGaps(c, e.GetRound(), witness), trust.CheckCounts(e.GetRound())); gaps != "" {
		return errors.New(gaps)
	}
	endReturns(c)
	c.Recheck, c.DriftTime = nil, r.GetTime()
	returned := func(f *pb.Finding) bool { return f.GetReason() == reasonKeyReturned }
	c.Findings = slices.Concat(e.GetFindings(), slices.DeleteFunc(slices.Clone(c.GetFindings()), returned))
	return nil
}
