package revocation

import (
	"errors"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/trust"
	pb "github.com/purser/purser/proto/purser/v1"
)

// This file is what counts as proof. Decide asks it before it claims Revoked,
// and apply asks it again, so an auditor's replay does too.

// proven checks that the stream has earned the state Revoked with this round.
func proven(r *pb.Revocation, from fsm.State, round *pb.Round) error {
	if !r.GetPruned() || InEmergency(r) != (from == SignerTrusted) {
		return errors.New("the stream has not passed the prune and every other step of its order")
	}
	if leavesWithheld(r) || r.GetLeavesExposed() {
		return errors.New("open sessions have not ended, or may have read the new leaves")
	}
	return refused(r, round)
}

// refused checks that the round shows every replica refusing the targets for good.
func refused(r *pb.Revocation, round *pb.Round) error {
	if err := wholeRound(r, round, func(replica *pb.ReplicaAnswers) string { return proofGap(r, replica) }); err != nil {
		return err
	}
	if short := trust.CheckCounts(round); short != "" {
		return errors.New(short)
	}
	return nil
}

// wholeRound checks that the round covers the recorded replicas, and that each passes check.
func wholeRound(r *pb.Revocation, round *pb.Round, check func(*pb.ReplicaAnswers) string) error {
	same := func(want *pb.Replica, got *pb.ReplicaAnswers) bool { return proto.Equal(want, got.GetReplica()) }
	covered := slices.EqualFunc(r.GetReplicaSet().GetReplicas(), round.GetReplicas(), same)
	if !covered || round.GetWanted() != r.GetReplicaSet().GetWanted() {
		return errors.New("the round does not hold the answers of exactly the recorded replicas")
	}
	if gaps := trust.Gaps(round, check); gaps != "" {
		return errors.New(gaps)
	}
	return nil
}

func sameReplica(a, b *pb.Replica) bool {
	return a.GetAddress() == b.GetAddress() && a.GetPodUid() == b.GetPodUid()
}

// switchGap says that a replica accepts an old signer or not the new, or returns "".
func switchGap(r *pb.Revocation, replica *pb.ReplicaAnswers) string {
	for _, t := range r.GetTargets() {
		if gap := trust.StillAccepting(replica, t.GetCertificate()); gap != "" {
			return gap
		}
	}
	return trust.NotAccepting(replica, r.GetNewSigner().GetFingerprint(), "the new signer")
}

// proofGap says what one replica's answers lack, or returns "".
func proofGap(r *pb.Revocation, replica *pb.ReplicaAnswers) string {
	if gap := switchGap(r, replica); gap != "" {
		return gap
	}
	refusesAll := prunedOnce(r)
	for _, t := range r.GetTargets() {
		a := trust.AnswerTo(replica, t.GetCertificate().GetFingerprint())
		if a != nil && a.GetHttpStatus() != trust.StatusUnauthorized {
			return trust.Unclear(replica, a)
		}
		if needsEvidence(r, t) && (a.GetVerdict() != pb.Answer_VERDICT_REFUSED || !seenAccepted(t, a.GetProbe())) {
			refusesAll = false
		}
	}
	if !refusesAll && (witnessedAt(r, replica.GetReplica()) == nil || restarted(r, replica)) {
		return "nothing shows that replica " + trust.ReplicaName(replica.GetReplica()) + " has loaded the pruned bundle"
	}
	return ""
}

// prunedOnce reports whether a refusal can show that a replica has the pruned bundle. That needs a target which the
// prune took out, since a stale replica refuses the others too. After a second prune it cannot: a replica may have
// loaded the first, and be about to load what was written in between.
func prunedOnce(r *pb.Revocation) bool {
	return r.GetPruneCount() == 1 && slices.ContainsFunc(r.GetTargets(), func(t *pb.Target) bool { return removed(r, t) })
}

func removed(r *pb.Revocation, t *pb.Target) bool {
	return slices.Contains(r.GetPrune().GetRemoved(), t.GetCertificate().GetFingerprint())
}

// needsEvidence is false for a target that was proven gone before or has expired, unless the prune took it out. Any
// bundle in transit that holds a valid certificate of such a target is ruled out by another target's refusal.
func needsEvidence(r *pb.Revocation, t *pb.Target) bool {
	return t.GetRevokedBy() == "" && !t.GetExpired() || removed(r, t)
}

func seenAccepted(t *pb.Target, probe string) bool {
	return probe != "" && t.GetAcceptedProbe() == probe
}

// witnessedAt returns the answers in which the replica accepted the witness, or nil.
func witnessedAt(r *pb.Revocation, replica *pb.Replica) *pb.ReplicaAnswers {
	for _, w := range r.GetWitness().GetAccepted().GetReplicas() {
		answer := trust.AnswerTo(w, r.GetWitness().GetCertificate().GetFingerprint())
		if sameReplica(w.GetReplica(), replica) && answer.GetVerdict() == pb.Answer_VERDICT_ACCEPTED {
			return w
		}
	}
	return nil
}

// restarted reports whether another process accepted the witness at the replica's address.
func restarted(r *pb.Revocation, replica *pb.ReplicaAnswers) bool {
	then := witnessedAt(r, replica.GetReplica())
	return then != nil && then.GetProcess() != replica.GetProcess()
}

// judge returns the round with REFUSED on each 401 that is a refusal: one for a
// usable probe, from a replica that had just accepted the new signer.
func judge(round *pb.Round, newSigner string, usable func(*pb.Answer) bool) *pb.Round {
	round = proto.CloneOf(round)
	for _, replica := range round.GetReplicas() {
		if trust.AnswerTo(replica, newSigner).GetVerdict() != pb.Answer_VERDICT_ACCEPTED {
			continue
		}
		for _, a := range replica.GetAnswers() {
			if a.GetHttpStatus() == trust.StatusUnauthorized && usable(a) {
				a.Verdict = pb.Answer_VERDICT_REFUSED
			}
		}
	}
	return round
}
