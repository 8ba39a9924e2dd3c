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

// This file ends the connections that were opened with an old certificate, one replica at a time.
// Purser's own watch on the replica, the sentinel, stands for them.

// mustEndSessions reports whether the sessions are yet to end, and either must or can.
func (d decider) mustEndSessions() bool {
	hasMeans := func(replica *pb.Replica) bool { return d.noMeans(replica) == "" }
	return leavesWithheld(d.r) || d.r.GetScope().GetSessionPolicy() == policyEndIfAble &&
		!d.r.GetSessions().GetFinished() && slices.ContainsFunc(trust.KubeAPIServers(d.r.GetReplicaSet()), hasMeans)
}

// noMeans says why Purser cannot end a replica's sessions, as far as that is known without trying, or returns "".
func (d decider) noMeans(replica *pb.Replica) string {
	switch {
	case replica.GetPod() == "":
		return d.NoAgentMeans(replica)
	case d.APIServers.Replicas.GetWanted() < 2 && !d.emergency():
		return "it is the only replica, which Purser evicts only in an emergency"
	}
	return ""
}

// pending is a replica whose sessions have not ended.
type pending struct {
	*pb.Replica
	sentinel *trust.Watched
}

func (d decider) endSessions() *fsm.Decision {
	if !endingSessions(d.r) {
		return nil
	}
	// All sentinels are opened first, so that a person can restart the replicas in any order.
	var all []pending
	for _, replica := range pendingReplicas(d.r) {
		sentinel, ask := fsm.Answer[*trust.Watched](d.Feedback, trust.Sentinel{
			Replica: replica, After: d.r.GetSessions().GetRefusal().GetStartTime().AsTime(),
			Gone: findReplica(d.r.GetReplicaSet(), replica) == nil,
		})
		if ask != nil {
			return ask
		}
		all = append(all, pending{replica, sentinel})
		if end := d.evidence(all[len(all)-1]); end != nil {
			return d.recordEnd(end)
		}
	}
	if len(all) == 0 {
		return d.finishSessions()
	}
	// A pod that had stopped listening may be gone by the time that the others are dealt with.
	all = slices.Concat(slices.DeleteFunc(slices.Clone(all), d.hadStopped),
		slices.DeleteFunc(all, func(p pending) bool { return !d.hadStopped(p) }))
	var restarts []string
	for _, p := range all {
		decision, cannot := d.tryToEnd(p)
		switch {
		case decision != nil:
			return decision
		case !withholds(d.r):
			return d.recordEnd(&pb.SessionEnd{Replica: p.Replica, Means: pb.SessionEnd_MEANS_NONE, Detail: cannot})
		}
		restarts = append(restarts, trust.AskForRestart(p.Replica, p.sentinel, cannot))
	}
	return fsm.Await(trust.ReasonWaitingForRestart, "the old certificates are refused, but the new leaves are withheld "+
		"until open sessions have ended, one replica at a time: "+strings.Join(restarts, "; "))
}

func (d decider) hadStopped(p pending) bool {
	return slices.ContainsFunc(d.r.GetSessions().GetRefusal().GetReplicas(), func(answers *pb.ReplicaAnswers) bool {
		return sameReplica(answers.GetReplica(), p.Replica) && trust.Stopped(answers)
	})
}

func (d decider) recordEnd(end *pb.SessionEnd) *fsm.Decision {
	return fsm.Emit(d.event(eventEndSessions, &pb.RevocationEvent{SessionEnd: end}))
}

// evidence returns nil unless the replica's sessions are proven to have ended.
func (d decider) evidence(p pending) *pb.SessionEnd {
	podGone := findReplica(d.r.GetReplicaSet(), p.Replica) == nil && p.sentinel.Open == ""
	switch {
	case podGone && sameReplica(d.r.GetSessions().GetEvicting(), p.Replica):
		return &pb.SessionEnd{Replica: p.Replica, Means: pb.SessionEnd_MEANS_EVICTION}
	case podGone:
		return &pb.SessionEnd{Replica: p.Replica, Means: pb.SessionEnd_MEANS_RESTART}
	}
	return d.Ended(p.Replica, p.sentinel)
}

// tryToEnd returns the next step for one replica, or else why Purser cannot end its sessions.
func (d decider) tryToEnd(p pending) (_ *fsm.Decision, cannot string) {
	name, now := trust.ReplicaName(p.Replica), findReplica(d.r.GetReplicaSet(), p.Replica)
	switch {
	case d.hadStopped(p) && !withholds(d.r):
		return nil, "it takes no new connections, but its pod is not gone yet"
	case now == nil || now.GetTerminating():
		return fsm.Await(trust.ReasonEndingSessions, "waiting for "+name+" to be gone, with its open sessions"), ""
	case p.sentinel.Open == "" && len(p.sentinel.Reset) == 0:
		cannot = p.sentinel.Lost()
		if d.now.Sub(d.r.GetUpdateTime().AsTime()) < trust.AgentPatience {
			return fsm.Await(trust.ReasonEndingSessions, "replica "+name+": "+cannot), ""
		}
		return nil, cannot
	case d.noMeans(p.Replica) != "":
		return nil, d.noMeans(p.Replica)
	case p.GetPod() != "":
		return d.evict(p.Replica)
	}
	return d.askAgent(p)
}

func (d decider) askAgent(p pending) (_ *fsm.Decision, cannot string) {
	if wait, cannot := d.AwaitAgent(p.Replica, p.sentinel, d.now); wait != nil || cannot != "" {
		return wait, cannot
	}
	_, wrote := d.Last.Effect.(trust.WriteOrder)
	if wrote && d.Last.Err != nil && d.now.Sub(d.r.GetUpdateTime().AsTime()) > trust.AgentPatience && !withholds(d.r) {
		return nil, fmt.Sprintf("Purser cannot %s: see purser doctor", d.Last.Effect)
	}
	return d.requestEnd(d.AgentOf(p.Replica), p.sentinel.Open), ""
}

func (d decider) requestEnd(agent *trust.Agent, id string) *fsm.Decision {
	order := class.NextOrder(d.Class, d.Observation.Observation, d.Total.Certs, d.now)
	order.EndSessions = class.WithRequest(order.EndSessions, agent, id, d.Spec.Name, d.now)
	return fsm.Do(trust.WriteOrder{ConfigMap: d.Spec.OrderConfigMap(), Order: order})
}

// evict goes on only while every replica serves, so the previous pod's successor comes first.
func (d decider) evict(pod *pb.Replica) (_ *fsm.Decision, cannot string) {
	switch eviction, _ := d.Last.Result.(*trust.Eviction); {
	case eviction == nil:
	case eviction.Denied != "":
		return nil, "Purser may not evict it: " + string(eviction.Denied)
	case eviction.OverBudget:
		return fsm.Await(trust.ReasonEndingSessions, fmt.Sprintf(
			"a disruption budget does not let Purser evict %s now: wait, or delete the pod", trust.ReplicaName(pod))), ""
	}
	round, wait := d.stillRefused()
	if wait != nil {
		return wait, ""
	}
	for _, replica := range trust.CountedKubeAPIServers(round) {
		// It still counts as serving, but its successor may not.
		if replica.GetReplica().GetTerminating() && d.hasSwitched(replica) {
			return fsm.Await(trust.ReasonEndingSessions, fmt.Sprintf("waiting for %s to be gone, before the next pod is evicted",
				trust.ReplicaName(replica.GetReplica()))), ""
		}
	}
	if sameReplica(d.r.GetSessions().GetEvicting(), pod) {
		return fsm.Do(trust.Evict{Replica: pod}), ""
	}
	intent := &pb.RevocationEvent{SessionEnd: &pb.SessionEnd{Replica: pod}}
	return fsm.DoOnce(trust.Evict{Replica: pod}, d.event(eventEvict, intent)), ""
}

// stillRefused returns a round in which all replicas serve and none accepts a target, or else the next step.
func (d decider) stillRefused() (*pb.Round, *fsm.Decision) {
	probe := trust.Probe{Accept: d.Signer.Cert, Refuse: d.probedTargets(), Links: d.links(), Patient: d.patient()}
	answers, ask := d.Ask(probe, d.now)
	if ask != nil {
		return nil, ask
	}
	if gaps := trust.Gaps(answers.Round, func(r *pb.ReplicaAnswers) string { return switchGap(d.r, r) }); gaps != "" {
		return nil, cmp.Or(d.dropRefusal(answers.Round), d.awaitSwitch(gaps, answers))
	}
	return answers.Round, d.watchRefusal(answers)
}

func (d decider) finishSessions() *fsm.Decision {
	round, wait := d.stillRefused()
	if wait != nil {
		return wait
	}
	finish := d.event(eventFinishSessions, &pb.RevocationEvent{Round: round})
	if withholds(d.r) {
		return fsm.Emit(d.class.Contain(d.r.GetId()), finish)
	}
	return fsm.Emit(finish)
}

// watchRefusal returns nil unless a replica trusts an unknown CA, or has taken a target back.
func (d decider) watchRefusal(answers *trust.Answers) *fsm.Decision {
	return cmp.Or(d.dropRefusal(answers.Round), d.awaitUnknown(answers))
}

// dropRefusal starts the sessions over if a replica accepts a target again, or returns nil.
func (d decider) dropRefusal(round *pb.Round) *fsm.Decision {
	for _, replica := range round.GetReplicas() {
		for _, t := range d.r.GetTargets() {
			if why := trust.StillAccepting(replica, t.GetCertificate()); why != "" {
				return d.reopen(why)
			}
		}
	}
	return nil
}

func (d decider) reopen(why string) *fsm.Decision {
	if sessions := d.r.GetSessions(); sessions.GetRefusal() == nil && len(sessions.GetReplicas()) == 0 {
		return nil
	}
	return fsm.Emit(d.event(eventDropRefusal, &pb.RevocationEvent{Message: why}))
}

// releaseLeaves holds the leaves until the holders of the other classes that are being revoked are out too.
func (d decider) releaseLeaves() *fsm.Decision {
	if !withholds(d.r) || d.r.GetLeavesSeq() > 0 {
		return nil
	}
	for _, peer := range d.Peers {
		if !peer.GetRoutine() && !peer.GetSessions().GetFinished() && !d.mayAwaitUs(peer) {
			return fsm.Await(reasonWaitingForClasses, fmt.Sprintf("the new leaves are withheld until revocation %s "+
				"has ended the sessions of class %s: see purser revocation explain %[1]s", peer.GetId(), peer.GetSignerClass()))
		}
	}
	if id := d.Blocks.Unproven; id != "" {
		return fsm.Await(reasonWaitingForBlock, fmt.Sprintf("the new leaves are withheld until block %s has ended "+
			"its holder's sessions: see purser block explain %[1]s", id))
	}
	return fsm.Emit(d.class.ReleaseLeaves(d.r.GetId()), d.event(eventReleaseLeaves, nil))
}

// mayAwaitUs reports whether a peer is queued behind a later revocation that has yet to release its own leaves. Of two
// that could wait for each other's queue, the earlier goes on, since the later may belong with that queue.
func (d decider) mayAwaitUs(peer *pb.Revocation) bool {
	return slices.ContainsFunc(d.Peers, func(first *pb.Revocation) bool {
		return first != peer && first.GetSignerClass() == peer.GetSignerClass() && withholds(first) &&
			first.GetLeavesSeq() == 0 && first.GetRequestSeq() > d.r.GetRequestSeq()
	})
}
