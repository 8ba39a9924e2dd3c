package rotation

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/trust"
	pb "github.com/purser/purser/proto/purser/v1"
)

// This file has Purser's own probes, which need no agent's word.

// probe returns the replicas' answers, or the wait until each is as judge wants it.
func (d *decider) probe(judge verdict) (*pb.RotationProof, *fsm.Decision) {
	counted, missing := d.census(d.now)
	if missing != "" {
		return nil, fsm.Await(trust.ReasonWaitingForAvailable, missing)
	}
	result := d.Ask(trust.PresentProbes{Run: d.order.GetRun(), CA: d.r.GetNewCa()})
	failure, _ := result.(trust.Failure)
	proof := &pb.RotationProof{Round: counted.Round}
	proof.Answers, _ = result.(trust.Statuses)
	if why := cmp.Or(string(failure), proofGaps(proof, judge)); why != "" {
		return nil, fsm.Await(trust.ReasonWaitingForAvailable, why)
	}
	return proof, nil
}

func newcomer(r *pb.Rotation, node string) string {
	return fmt.Sprintf("node %s has joined since the start, and has the old CA: run kubectl delete node %[1]s and shut "+
		"it down, or run purser rotation skip %s --node %[1]s", node, r.GetId())
}

// awaitNewcomers waits while the cluster has a node that the plan lacks.
func (d *decider) awaitNewcomers() *fsm.Decision {
	nodes, doubt := d.nodes()
	if nodes == nil {
		return fsm.Await(trust.ReasonWaitingForAvailable, doubt)
	}
	if i := slices.IndexFunc(nodes, func(name string) bool { return nodeNamed(d.r, name) == nil }); i >= 0 {
		return fsm.Await(reasonWaitingForNode, newcomer(d.r, nodes[i]))
	}
	return nil
}

func (d *decider) drop() *fsm.Decision {
	judge := acceptsBoth
	if slices.Contains(d.OwnCA.Standing.GetRetired(), d.r.GetPlan().GetOldCa().GetKeyId()) { // the log has been restored
		judge = refusesOld
	}
	proof, wait := d.probe(judge)
	return cmp.Or(d.awaitNewcomers(), wait,
		fsm.Emit(event(d.r, eventDrop, &pb.RotationEvent{Proof: proof}), caEvent(d.r, eventRetire)))
}

func (d *decider) confirmRefusal() *fsm.Decision {
	proof, wait := d.probe(refusesOld)
	return cmp.Or(wait, d.emit(eventConfirmRefusal, &pb.RotationEvent{Proof: proof}))
}

// awaitSkipped waits while Purser can reach the kubelet of a skipped node, and that accepts the old CA.
func (d *decider) awaitSkipped() *fsm.Decision {
	for _, n := range d.r.GetPlan().GetNodes() {
		if !n.GetSkipped() {
			continue
		}
		result := d.Ask(trust.PresentProbes{Run: d.order.GetRun(), CA: d.r.GetNewCa(), Node: n.GetName(),
			Kubelet: n.GetKubelet()})
		if failure, failed := result.(trust.Failure); failed {
			return fsm.Await(trust.ReasonWaitingForAvailable, fmt.Sprintf("cannot probe node %s: %s", n.GetName(), failure))
		}
		answers, _ := result.(trust.Statuses)
		for _, a := range answers {
			// A kubelet that cannot reach an API server answers 500, once it has authenticated the caller.
			if status := a.GetOldStatus(); status != 0 && status != trust.StatusUnauthorized {
				return fsm.Await(reasonWaitingForNode, fmt.Sprintf("node %s is skipped, but its kubelet at %s still accepts "+
					"the old CA: start its agent, or shut it down", n.GetName(), a.GetServer()))
			}
		}
	}
	return nil
}

func (d *decider) prove() *fsm.Decision {
	if wait := fsm.First(d.awaitNewcomers, d.awaitSkipped, d.cleanSharedTrust); wait != nil {
		return wait
	}
	proof, wait := d.probe(refusesOld)
	if why := sessionGaps(d.r, proof); why != "" {
		return fsm.Await(trust.ReasonWaitingForAvailable, why)
	}
	return cmp.Or(wait, end(d.r, eventProve, &pb.RotationEvent{Proof: proof, Risks: risks(d.r)}))
}
