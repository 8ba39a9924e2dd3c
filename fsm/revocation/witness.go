package revocation

import (
	"fmt"
	"slices"

	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/class"
	"github.com/purser/purser/fsm/trust"
	pb "github.com/purser/purser/proto/purser/v1"
)

// activeWitness returns the witness that should be in the bundles now: logged,
// not yet accepted everywhere, and with its probe still in memory.
func (d decider) activeWitness() trust.Certs {
	w, draft := d.r.GetWitness(), d.WitnessDraft
	if draft == nil || w.GetAccepted() != nil || w.GetCertificate().GetFingerprint() != draft.Fingerprint ||
		d.now.After(draft.NotAfter) {
		return nil
	}
	return trust.Certs{draft}
}

// needsWitness reports whether refusals alone cannot show that some replica has
// loaded the pruned bundle, and no witness has shown it yet.
func (d decider) needsWitness() bool {
	unprobed := func(t *pb.Target) bool { return needsEvidence(d.r, t) && d.whyNoProbe(t) != "" }
	if prunedOnce(d.r) && !slices.ContainsFunc(d.r.GetTargets(), unprobed) {
		return false
	}
	unwitnessed := func(r *pb.Replica) bool { return witnessedAt(d.r, r) == nil }
	return slices.ContainsFunc(d.r.GetReplicaSet().GetReplicas(), unwitnessed)
}

// useWitness logs a witness, and waits until every replica accepts it.
// pruneBundles puts it into the bundles, and takes it out again.
func (d decider) useWitness() *fsm.Decision {
	active, draft := d.activeWitness(), d.WitnessDraft
	switch {
	case active != nil:
		probe := trust.Probe{Accept: draft, Identify: true, Patient: d.patient()}
		answers, wait := d.AwaitAcceptance(probe, "the witness that marks the pruned bundle", d.now)
		if wait != nil {
			return wait
		}
		return fsm.Emit(d.event(eventConfirmWitness, &pb.RevocationEvent{Round: answers.Round}))
	case !d.needsWitness():
		return nil
	case draft == nil || class.IsWitness(d.Class, draft.KeyID) || d.now.After(draft.NotAfter):
		return fsm.Do(trust.DraftWitness{})
	}
	return fsm.Emit(
		d.class.AddWitness(d.r.GetId(), draft.KeyID),
		d.event(eventAddWitness, &pb.RevocationEvent{Certificate: draft.Proto()}),
	)
}

// dropStaleWitness discards the witness if a replica has restarted since it accepted the witness, or returns nil.
func (d decider) dropStaleWitness(round *pb.Round) *fsm.Decision {
	for _, replica := range trust.Counted(round) {
		if replica.GetProcess() != "" && restarted(d.r, replica) && trust.SharedAddresses(round) == "" {
			return fsm.Emit(d.event(eventDropWitness, &pb.RevocationEvent{Message: fmt.Sprintf(
				"the process at %s may not be the one that accepted the witness", trust.ReplicaName(replica.GetReplica()))}))
		}
	}
	return nil
}

// whyNoProbe says why a 401 for the target's probe would prove nothing, or returns "".
func (d decider) whyNoProbe(t *pb.Target) string {
	i := slices.IndexFunc(d.targets, func(c *trust.Cert) bool { return hasFingerprint(c.Fingerprint)(t) })
	switch {
	case i >= 0 && !d.targets[i].ValidAt(d.now):
		return "it is outside its validity"
	case i < 0 || d.ProbeOf(d.targets[i]) == nil:
		return "its key is gone, and no probe was kept"
	case !seenAccepted(t, d.ProbeOf(d.targets[i]).Cert.Fingerprint):
		return "its probe was never seen accepted"
	}
	return ""
}
