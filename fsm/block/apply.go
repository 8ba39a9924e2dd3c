package block

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/trust"
	pb "github.com/purser/purser/proto/purser/v1"
)

// apply folds a record that the table allows into b, in place. b is nil for a stream's first record.
func apply(b *pb.Block, r *pb.Record) (*pb.Block, error) {
	e := r.GetBlock()
	if err := allowed(b, r); err != nil {
		return nil, err
	}
	switch r.GetEvent() {
	case eventRequest:
		_, id := fsm.SplitStream(r.GetStream())
		b = &pb.Block{
			Id: id, Cluster: e.GetCluster(), Target: e.GetTarget(), Reason: e.GetMessage(), Incident: e.GetIncident(),
			Requester: r.GetActor(), CreateTime: r.GetTime(), Consent: r.GetConsent(),
		}
	case eventAccept:
		b.Accepted, b.ReplacingAdmin = true, e.GetReplaceAdmin()
	case eventReplaceAdmin:
		b.ReplacingAdmin, b.NewAdmins = false, e.GetNames()
	case eventDeleteSecret:
		b.DeletedUid = e.GetSecretUid()
	case eventEnforce:
		b.Proof, b.EnforceTime = e.GetProof(), r.GetTime()
	case eventEndSessions:
		b.Sessions = append(b.Sessions, e.GetSessionEnd())
	case eventProve:
		b.Proven, b.Message = true, ""
	case eventRestartKubelet:
		b.RestartedNodes = append(b.RestartedNodes, e.GetNames()...)
	case eventFinishKubelets:
		b.KubeletsDone, b.OpenNodes = true, e.GetNames()
	case eventLapse:
		if b.GetProven() {
			b.Lapses++
		}
		b.Proven, b.Proof, b.EnforceTime, b.Sessions, b.Message = false, nil, nil, nil, e.GetMessage()
		b.KubeletsDone, b.RestartedNodes, b.OpenNodes = false, nil, nil
	case eventReject, eventLift, eventExpire:
		b.Message, b.EndTime = e.GetMessage(), r.GetTime()
	}
	b.State = r.GetToState()
	if b.Wait = fsm.WaitAfter(r, b.GetUpdateTime()); b.GetWait() == nil {
		b.UpdateTime = r.GetTime()
	}
	return b, nil
}

// allowed holds the rules of the proof, so that no stream reaches Blocked without each replica's evidence.
func allowed(b *pb.Block, r *pb.Record) error {
	var why string
	switch e := r.GetBlock(); r.GetEvent() {
	case eventRequest:
		if e.GetCluster() == "" || e.GetTarget().GetKind() == pb.BlockTarget_KIND_UNSPECIFIED {
			why = "it names no cluster or no target"
		}
	case eventPublish:
		if !b.GetAccepted() || b.GetReplacingAdmin() {
			why = "it is not accepted, or a node still has an admin.conf of its user"
		}
	case eventEnforce:
		why = cmp.Or(proofGaps(e.GetProof()), trust.CheckCounts(e.GetProof().GetRound()))
	case eventEndSessions:
		if end := e.GetSessionEnd(); end.GetMeans() <= pb.SessionEnd_MEANS_NONE || !hasSessions(b, end.GetReplica()) {
			why = "the replica has no sessions to end, or nothing has ended them"
		}
	case eventProve:
		verdicts := e.GetProof().GetVerdicts()
		if len(withSessions(b)) > 0 || len(verdicts) == 0 || slices.ContainsFunc(verdicts, unproven) {
			why = "a replica may still have open sessions, or has not denied the target again"
		}
	}
	if why != "" {
		return errors.New(why)
	}
	return nil
}

func unproven(v *pb.ReplicaVerdict) bool { return v.GetVerdict() != pb.ReplicaVerdict_VERDICT_DENIED }

func same(a, b *pb.Replica) bool {
	return a.GetAddress() == b.GetAddress() && a.GetPodUid() == b.GetPodUid()
}

// proofGaps says which replicas do not count as denying the target, or returns "".
func proofGaps(proof *pb.BlockProof) string {
	return trust.Gaps(proof.GetRound(), func(answers *pb.ReplicaAnswers) string {
		denies := func(v *pb.ReplicaVerdict) bool { return same(v.GetReplica(), answers.GetReplica()) && !unproven(v) }
		switch {
		case len(answers.GetAnswers()) == 0:
			return trust.Unclear(answers, nil)
		case answers.GetAnswers()[0].GetHttpStatus() == 0:
			return trust.Unclear(answers, answers.GetAnswers()[0])
		case !slices.ContainsFunc(proof.GetVerdicts(), denies):
			return fmt.Sprintf("replica %s does not deny it", trust.ReplicaName(answers.GetReplica()))
		}
		return ""
	})
}

// withSessions returns the replicas that may still have a session from before the denial.
func withSessions(b *pb.Block) (replicas []*pb.Replica) {
	for _, answers := range b.GetProof().GetRound().GetReplicas() {
		ended := func(end *pb.SessionEnd) bool { return same(end.GetReplica(), answers.GetReplica()) }
		if !slices.ContainsFunc(b.GetSessions(), ended) {
			replicas = append(replicas, answers.GetReplica())
		}
	}
	return replicas
}

func hasSessions(b *pb.Block, replica *pb.Replica) bool { return has(withSessions(b), replica) }

func has(replicas []*pb.Replica, replica *pb.Replica) bool {
	return slices.ContainsFunc(replicas, func(r *pb.Replica) bool { return same(r, replica) })
}
