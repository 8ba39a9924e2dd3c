package revocation

import (
	"fmt"
	"slices"

	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/trust"
	pb "github.com/purser/purser/proto/purser/v1"
)

// endEarly closes the connections of each replica that already refuses the old signers, while another replica holds
// the proof up. That is relief and no evidence: once all replicas refuse, their sessions are ended again, with proof.
func (d decider) endEarly(step *fsm.Decision) *fsm.Decision {
	answers, _ := d.Last.Result.(*trust.Answers)
	stalled := step.Wait != nil && d.r.GetWait().GetReason() == trust.ReasonWaitingForAvailable
	if answers == nil || !stalled || !d.r.GetPruned() || d.r.GetScope().GetSessionPolicy() < policyEndIfAble ||
		d.r.GetSessions().GetRefusal() != nil || d.Orders.Current == nil {
		return nil
	}
	id := fmt.Sprintf("early-%.12s-%d", d.r.GetNewSigner().GetKeyId(), d.r.GetPruneCount())
	unasked, busy := d.unasked(id)
	for _, replica := range answers.Round.GetReplicas() {
		if agent := unasked[replica.GetReplica().GetAddress()]; agent != nil && !busy && d.hasSwitched(replica) {
			return d.requestEnd(agent, id)
		}
	}
	return nil
}

// hasSwitched reports whether a replica accepts the new signer or the witness, and no target.
func (d decider) hasSwitched(replica *pb.ReplicaAnswers) (switched bool) {
	for _, a := range replica.GetAnswers() {
		if a.GetVerdict() == pb.Answer_VERDICT_ACCEPTED {
			if switched = !d.targets.Has(a.GetSigner()); !switched {
				break
			}
		}
	}
	return switched
}

// unasked returns the able agents that have not had the request, by their replicas' addresses, and whether one is
// still at work on it.
func (d decider) unasked(id string) (agents map[string]*trust.Agent, busy bool) {
	agents = map[string]*trust.Agent{}
	for _, replica := range d.r.GetReplicaSet().GetReplicas() {
		if replica.GetPod() != "" || d.NoAgentMeans(replica) != "" {
			continue
		}
		agent, requests := d.AgentOf(replica), d.Orders.Current.GetEndSessions()
		i := slices.IndexFunc(requests, func(r *pb.SessionRequest) bool {
			return r.GetAgent() == agent.ID && r.GetId() == id
		})
		if i < 0 {
			agents[replica.GetAddress()] = agent
		} else if !slices.Contains(agent.GetEndedSessions(), id) {
			busy = busy || d.now.Sub(requests[i].GetTime().AsTime()).Abs() < trust.AgentPatience
		}
	}
	return agents, busy
}
