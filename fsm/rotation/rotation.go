// Package rotation is the machine that replaces a kubeadm cluster's own CA. The agents do the work, in package
// agent/rotate. The machine tells each node how far to go, gets the holder out in between, and proves the result.
package rotation

import (
	"slices"

	"github.com/purser/purser/fsm"
	pb "github.com/purser/purser/proto/purser/v1"
)

// The states. Only Rotated means proven.
const (
	Requested fsm.State = "Requested"
	// Started has passed its checks. The nodes back up, and one makes the new CA.
	Started fsm.State = "Started"
	// Reissuing gives one node at a time its new certificates. It is the last state that can be cancelled.
	Reissuing fsm.State = "Reissuing"
	// Dropping waits until the API servers and the kubelets refuse the old CA.
	Dropping fsm.State = "Dropping"
	// Dropped ends the holder's sessions, the leaves that it could read, and the requests that it has left.
	Dropped fsm.State = "Dropped"
	// Switching lets the new CA sign, and has the control plane's other servers drop the old one.
	Switching  fsm.State = "Switching"
	Rotated    fsm.State = "Rotated"
	Cancelling fsm.State = "Cancelling"
	Cancelled  fsm.State = "Cancelled"
	Rejected   fsm.State = "Rejected"
)

const (
	eventRequest        = "request"
	eventStart          = "start"
	eventReach          = "reach"
	eventCreateCA       = "create-ca"
	eventDrop           = "drop"
	eventConfirmRefusal = "confirm-refusal"
	eventExpel          = "expel"
	eventFinishSessions = "finish-sessions"
	eventPurge          = "purge"
	eventProve          = "prove"
	eventRelapse        = "relapse"
	eventLeave          = "leave"
	eventSkip           = "skip"
	eventCancel         = "cancel"
	eventFinishCancel   = "finish-cancel"
	eventReject         = "reject"
)

// The stages of a node, in their order.
const (
	check    = pb.NodeStage_NODE_STAGE_CHECK
	prepare  = pb.NodeStage_NODE_STAGE_PREPARE
	reissue  = pb.NodeStage_NODE_STAGE_REISSUE
	confirm  = pb.NodeStage_NODE_STAGE_CONFIRM
	fence    = pb.NodeStage_NODE_STAGE_FENCE
	switchCA = pb.NodeStage_NODE_STAGE_SWITCH
	prove    = pb.NodeStage_NODE_STAGE_PROVE
	finish   = pb.NodeStage_NODE_STAGE_FINISH
	restore  = pb.NodeStage_NODE_STAGE_RESTORE
)

var atWork = []fsm.State{Started, Reissuing, Dropping, Dropped, Switching, Cancelling}

// Machine is the transition table.
var Machine = fsm.Define("rotation", Requested,
	fsm.Edge(fsm.None, eventRequest, Requested),
	fsm.Edge(Requested, eventStart, Started),
	fsm.Edge(Started, eventCreateCA, Reissuing),
	fsm.Edge(Reissuing, eventDrop, Dropping),
	fsm.Edge(Dropping, eventConfirmRefusal, Dropped),
	fsm.Stay(eventExpel, Dropped),
	fsm.Stay(eventFinishSessions, Dropped),
	fsm.Edge(Dropped, eventPurge, Switching),
	fsm.Edge(Switching, eventProve, Rotated),

	// A person has put a node's old CA back, so the holder may have got in again.
	fsm.Join([]fsm.State{Dropping, Dropped, Switching}, eventRelapse, Dropping),

	fsm.Stay(eventReach, atWork...),
	fsm.Stay(eventLeave, atWork...),
	fsm.Stay(eventSkip, atWork...),

	fsm.Edge(Requested, eventReject, Rejected),
	fsm.Join([]fsm.State{Requested, Started, Reissuing}, eventCancel, Cancelling),
	fsm.Edge(Cancelling, eventFinishCancel, Cancelled),
)

// Lifecycle is the table with its rules.
var Lifecycle = fsm.Bind(Machine, fsm.Rules[*pb.Rotation]{Apply: apply, Describe: describe})

// Ended reports whether the rotation is in a final state.
func Ended(r *pb.Rotation) bool { return Machine.Final(fsm.State(r.GetState())) }

// Committed reports whether it is too late to cancel.
func Committed(r *pb.Rotation) bool { return fsm.In(r, Dropping, Dropped, Switching, Rotated) }

func record(stream, name string, payload *pb.RotationEvent) *pb.Record {
	r := &pb.Record{Stream: stream, Event: name}
	if payload != nil {
		r.Payload = &pb.Record_Rotation{Rotation: payload}
	}
	return r
}

func event(r *pb.Rotation, name string, payload *pb.RotationEvent) *pb.Record {
	return record(Machine.Stream(r.GetId()), name, payload)
}

func nodeNamed(r *pb.Rotation, name string) *pb.RotationNode {
	nodes := r.GetPlan().GetNodes()
	if i := slices.IndexFunc(nodes, func(n *pb.RotationNode) bool { return n.GetName() == name }); i >= 0 {
		return nodes[i]
	}
	return nil
}

// present returns the nodes that are not skipped.
func present(r *pb.Rotation) []*pb.RotationNode {
	return slices.DeleteFunc(slices.Clone(r.GetPlan().GetNodes()), (*pb.RotationNode).GetSkipped)
}

// Skipped returns the nodes that the rotation has gone on without.
func Skipped(r *pb.Rotation) (names []string) {
	for _, n := range r.GetPlan().GetNodes() {
		if n.GetSkipped() {
			names = append(names, n.GetName())
		}
	}
	return names
}

// behind returns the present nodes that have not reached a stage.
func behind(r *pb.Rotation, stage pb.NodeStage) []*pb.RotationNode {
	return slices.DeleteFunc(present(r), func(n *pb.RotationNode) bool { return n.GetStage() >= stage })
}
