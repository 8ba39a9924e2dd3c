package block

import (
	"fmt"
	"slices"
	"time"

	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/class"
	"github.com/purser/purser/fsm/trust"
	pb "github.com/purser/purser/proto/purser/v1"
)

// This file ends the connections that were opened before the denial, one replica at a time, as a revocation does.

func latestEnforced(blocks []*pb.Block) *pb.Block {
	return slices.MaxFunc(blocks, func(a, b *pb.Block) int {
		return a.GetEnforceTime().AsTime().Compare(b.GetEnforceTime().AsTime())
	})
}

func (d *decider) endSessions() *fsm.Decision {
	enforced := d.in(Enforced)
	if len(enforced) == 0 {
		return nil
	}
	if restart := d.watchReplicas(enforced); restart != nil {
		return restart
	}
	var pending []*pb.Replica
	for _, b := range enforced {
		pending = append(pending, slices.DeleteFunc(withSessions(b), func(r *pb.Replica) bool { return has(pending, r) })...)
	}
	// All sentinels are opened first, so that a person can restart the replicas in any order.
	latest, sentinels := latestEnforced(enforced), make([]*trust.Watched, len(pending))
	for i, replica := range pending {
		gone := !has(d.replicas(), replica)
		query := trust.Sentinel{Replica: replica, After: latest.GetEnforceTime().AsTime(), Gone: gone}
		if sentinels[i], _ = d.ask(query).(*trust.Watched); d.need != nil {
			return d.need
		}
		end := d.Ended(replica, sentinels[i])
		if gone && sentinels[i].Open == "" {
			end = &pb.SessionEnd{Replica: replica, Means: pb.SessionEnd_MEANS_RESTART}
		}
		if end != nil {
			return d.recordEnd(enforced, end)
		}
	}
	if proof := d.finish(enforced); proof != nil {
		return proof
	}
	for i, replica := range pending {
		if step, busy := d.tryToEnd(latest, replica, sentinels[i]); step != nil || busy {
			return step
		}
	}
	return nil
}

// watchReplicas starts a block over if the config has other endpoints than its proof. A new pod has no old session.
func (d *decider) watchReplicas(enforced []*pb.Block) *fsm.Decision {
	var events []*pb.Record
	for _, b := range enforced {
		var proven []*pb.Replica
		for _, answers := range b.GetProof().GetRound().GetReplicas() {
			proven = append(proven, answers.GetReplica())
		}
		if !d.Spec.Pods && !slices.EqualFunc(proven, d.replicas(), same) {
			events = append(events, lapse(b, "the cluster's replicas have changed"))
		}
	}
	return d.emit(events...)
}

func (d *decider) recordEnd(enforced []*pb.Block, end *pb.SessionEnd) *fsm.Decision {
	var events []*pb.Record
	for _, b := range enforced {
		if hasSessions(b, end.GetReplica()) {
			events = append(events, event(b.GetId(), eventEndSessions, &pb.BlockEvent{SessionEnd: end}))
		}
	}
	return d.emit(events...)
}

// tryToEnd returns the next step for one replica, or whether its agent is at work.
func (d *decider) tryToEnd(b *pb.Block, replica *pb.Replica, sentinel *trust.Watched) (_ *fsm.Decision, busy bool) {
	cannot := "it is a pod, which Purser evicts only for a revocation"
	if replica.GetPod() == "" {
		cannot = d.NoAgentMeans(replica)
	}
	var wait *fsm.Decision
	if cannot == "" {
		wait, cannot = d.AwaitAgent(replica, sentinel, d.now)
	}
	switch {
	case wait != nil:
		d.waits = append(d.waits, wait.Wait)
	case cannot != "":
		d.waitf(trust.ReasonWaitingForRestart, "it is denied, but may have open sessions: %s",
			trust.AskForRestart(replica, sentinel, cannot))
	default:
		return d.requestEnd(b, d.AgentOf(replica), sentinel.Open), false
	}
	return nil, wait != nil
}

func (d *decider) awaitsAgent() bool {
	return slices.ContainsFunc(d.waits, func(w *pb.Wait) bool { return w.GetReason() == trust.ReasonEndingSessions })
}

func (d *decider) requestEnd(b *pb.Block, agent *trust.Agent, id string) *fsm.Decision {
	return d.writeOrder(b.GetId(), func(order *pb.Order) {
		order.EndSessions = class.WithRequest(order.EndSessions, agent, id, "", d.now)
	})
}

// requestTo returns the agent's request with this id, or nil.
func requestTo(agent *trust.Agent, id string, requests []*pb.SessionRequest) *pb.SessionRequest {
	for _, request := range requests {
		if request.GetAgent() == agent.ID && request.GetId() == id {
			return request
		}
	}
	return nil
}

func (d *decider) age(request *pb.SessionRequest) time.Duration {
	return d.now.Sub(request.GetTime().AsTime()).Abs()
}

// endEarly closes the connections of each replica that denies already, while another holds the proof up. That is relief
// and no evidence: once all replicas deny, their sessions are ended again, with proof.
func (d *decider) endEarly(newest *pb.Block, verdicts trust.Verdicts) *fsm.Decision {
	if !d.patient() || Watching(d.Open) { // an agent has room for one request
		return nil
	}
	id := fmt.Sprint("early-", newest.GetUpdateTime().AsTime().UnixNano())
	for _, v := range verdicts {
		agent := d.AgentOf(v.GetReplica())
		if unproven(v) || d.NoAgentMeans(v.GetReplica()) != "" || slices.Contains(agent.GetEndedSessions(), id) {
			continue
		}
		if request := requestTo(agent, id, d.Orders.Current.GetEndSessions()); request == nil {
			return d.requestEnd(newest, agent, id)
		} else if d.age(request) < trust.AgentPatience {
			break
		}
	}
	return nil
}
