package revocation

import (
	"errors"
	"slices"

	pb "github.com/purser/purser/proto/purser/v1"
)

// This file is the log's side of ending sessions: what counts as evidence, and what undoes it.

const (
	policyLeave           = pb.SessionPolicy_SESSION_POLICY_LEAVE
	policyEndIfAble       = pb.SessionPolicy_SESSION_POLICY_END_IF_ABLE
	policyEndBeforeLeaves = pb.SessionPolicy_SESSION_POLICY_END_BEFORE_LEAVES
)

// withholds reports whether a holder's session could read the new leaves, so that sessions must end first.
func withholds(r *pb.Revocation) bool {
	return r.GetScope().GetSessionPolicy() == policyEndBeforeLeaves
}

func leavesWithheld(r *pb.Revocation) bool { return withholds(r) && !r.GetSessions().GetFinished() }

func endingSessions(r *pb.Revocation) bool {
	return r.GetSessions().GetRefusal() != nil && !r.GetSessions().GetFinished()
}

// pendingReplicas returns those that may still have an old session. A pod that is newer than the refusal has none.
func pendingReplicas(r *pb.Revocation) (pending []*pb.Replica) {
	for _, answers := range r.GetSessions().GetRefusal().GetReplicas() {
		replica := answers.GetReplica()
		ended := func(end *pb.SessionEnd) bool { return sameReplica(end.GetReplica(), replica) }
		// An endpoint that has left the config is gone for good.
		stays := replica.GetPod() != "" || findReplica(r.GetReplicaSet(), replica) != nil
		// Clients reach an aggregated API server through kube-apiserver, so their sessions end with its.
		if stays && replica.GetAggregated() == "" && !slices.ContainsFunc(r.GetSessions().GetReplicas(), ended) {
			pending = append(pending, replica)
		}
	}
	return pending
}

func findReplica(set *pb.ReplicaSet, like *pb.Replica) *pb.Replica {
	for _, replica := range set.GetReplicas() {
		if like.GetPodUid() != "" && replica.GetPodUid() == like.GetPodUid() || sameReplica(replica, like) {
			return replica
		}
	}
	return nil
}

// openSessions returns the replicas on which Purser had no means.
func openSessions(r *pb.Revocation) []*pb.SessionEnd {
	ended := func(end *pb.SessionEnd) bool { return end.GetMeans() != pb.SessionEnd_MEANS_NONE }
	return slices.DeleteFunc(slices.Clone(r.GetSessions().GetReplicas()), ended)
}

func allowedSessions(r *pb.Revocation, record *pb.Record) error {
	e := record.GetRevocation()
	switch end := e.GetSessionEnd(); {
	case r.GetScope().GetSessionPolicy() < policyEndIfAble || !r.GetPruned():
		return errOutOfOrder
	case record.GetEvent() == eventConfirmRefusal:
		return refused(r, e.GetRound())
	case !endingSessions(r):
		return errors.New("sessions count as ended only after every replica has refused the old signers")
	case record.GetEvent() == eventFinishSessions && len(pendingReplicas(r)) > 0:
		return errors.New("a replica may still have open sessions")
	case record.GetEvent() == eventFinishSessions:
		return wholeRound(r, e.GetRound(), func(replica *pb.ReplicaAnswers) string { return switchGap(r, replica) })
	case !slices.ContainsFunc(pendingReplicas(r), func(p *pb.Replica) bool { return sameReplica(p, end.GetReplica()) }):
		return errors.New("the replica has no sessions to end")
	case record.GetEvent() == eventEndSessions && withholds(r) && end.GetMeans() <= pb.SessionEnd_MEANS_NONE:
		return errors.New("the leaves are withheld, so no session may remain")
	}
	return nil
}

func applySessions(r *pb.Revocation, record *pb.Record) {
	e, at := record.GetRevocation(), record.GetTime()
	switch record.GetEvent() {
	case eventConfirmRefusal:
		r.Sessions = &pb.Sessions{Refusal: e.GetRound(), Replicas: r.GetSessions().GetReplicas()}
	case eventReleaseLeaves:
		r.LeavesSeq = record.GetSeq()
	case eventEvict:
		r.Sessions.Evicting = e.GetSessionEnd().GetReplica()
	case eventEndSessions:
		r.Sessions.Replicas = append(r.Sessions.Replicas, e.GetSessionEnd())
	case eventFinishSessions:
		r.Sessions.Finished = true
		setCondition(r, sessionsEnded, len(openSessions(r)) == 0, at)
	case eventIntendPrune, eventAddTargets, eventLoseSigner, eventDropRefusal:
		reopenSessions(r, nil, record)
	case eventChangeReplicas:
		isNew := func(p *pb.Replica) bool { return p.GetPod() == "" && findReplica(r.GetReplicaSet(), p) == nil }
		if slices.ContainsFunc(e.GetReplicaSet().GetReplicas(), isNew) {
			reopenSessions(r, r.GetSessions().GetReplicas(), record) // the other replicas have refused all along
		}
	}
}

// reopenSessions forgets the refusal, since the holder may have opened a session after it.
func reopenSessions(r *pb.Revocation, stillEnded []*pb.SessionEnd, record *pb.Record) {
	if r.GetSessions() == nil {
		return
	}
	if withholds(r) && r.GetSessions().GetFinished() {
		r.LeavesExposed, r.LeavesSeq = true, 0
	}
	r.Sessions = &pb.Sessions{Replicas: stillEnded}
	setCondition(r, sessionsEnded, false, record.GetTime())
}
