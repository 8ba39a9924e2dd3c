package rotation

import (
	"fmt"
	"slices"

	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/trust"
	pb "github.com/purser/purser/proto/purser/v1"
)

// This file derives the agents' order from the log. So whoever writes an order writes the same one.

// ForOrders returns what each order of a cluster must have. latest is its latest rotation. Both may be nil.
func ForOrders(ca *pb.ClusterCA, latest *pb.Rotation) trust.OwnCA {
	return trust.OwnCA{Rotation: orderOf(latest), Standing: standing(ca)}
}

func runOf(r *pb.Rotation) string {
	return fmt.Sprint(r.GetId(), "@", r.GetCreateTime().AsTime().UnixMicro())
}

func orderOf(r *pb.Rotation) *pb.RotationOrder {
	if r == nil || fsm.In(r, Rejected) {
		return nil
	}
	order := &pb.RotationOrder{Run: runOf(r), Dropped: Committed(r)}
	switch fsm.State(r.GetState()) {
	case Requested:
		order.Stage = check
	case Cancelling, Cancelled:
		order.Stage = restore
	case Rotated:
		order.Stage = finish
	default:
		order.OldCa, order.NewCa, order.Helper = r.GetPlan().GetOldCa().GetFingerprint(), r.GetNewCa(), helper(r).GetName()
		order.Stages = stages(r)
		order.ListEtcd = slices.ContainsFunc(present(r), (*pb.RotationNode).GetLeaving)
		if fsm.In(r, Dropped) && len(r.GetSessions()) > 0 {
			order.Purge = 1
			for _, n := range r.GetPlan().GetNodes() {
				order.Purge += n.GetRelapses()
			}
		}
		if fsm.In(r, Started) && len(behind(r, prepare)) == 0 {
			order.CreateFor = r.GetProbeKey()
		}
		order.GrantTo = turn(r).GetKeys()
	}
	return order
}

// turn returns the node that is getting its new certificates, or nil.
func turn(r *pb.Rotation) *pb.RotationNode {
	if waiting := behind(r, reissue); fsm.In(r, Reissuing) && len(waiting) > 0 {
		return waiting[0]
	}
	return nil
}

func stages(r *pb.Rotation) map[string]pb.NodeStage {
	stages, unswitched := map[string]pb.NodeStage{}, behind(r, switchCA)
	for _, n := range present(r) {
		stage := max(n.GetStage(), prepare)
		switch {
		case n == turn(r):
			stage = reissue
		case fsm.In(r, Reissuing) && turn(r) == nil:
			stage = confirm
		case fsm.In(r, Switching) && len(unswitched) == 0:
			stage = prove
		// The workers sign nothing, so they drop the old CA at once, and together. Each has restarted its kubelet before.
		case Committed(r) && !n.GetControlPlane(), fsm.In(r, Switching) && n == unswitched[0]:
			stage = switchCA
		case Committed(r):
			stage = max(stage, fence)
		}
		stages[n.GetName()] = stage
	}
	return stages
}

// helper returns the first control plane node that stays, or nil. It has its turn first, and so has the new CA's key.
func helper(r *pb.Rotation) *pb.RotationNode {
	for _, n := range present(r) {
		if n.GetControlPlane() && !n.GetLeaving() {
			return n
		}
	}
	return nil
}
