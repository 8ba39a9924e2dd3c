package rotation

import (
	"errors"
	"fmt"
	"slices"

	"github.com/purser/purser/fsm"
	pb "github.com/purser/purser/proto/purser/v1"
)

// Request returns the events that create a rotation with the id, cluster, reason, incident and must_end of r. The
// cluster must have none Running.
func Request(r *pb.Rotation) []*pb.Record {
	return []*pb.Record{event(r, eventRequest, &pb.RotationEvent{
		Cluster: r.GetCluster(), Message: r.GetReason(), Incident: r.GetIncident(), MustEnd: r.GetMustEnd(),
	}), caEvent(r, eventBegin)}
}

// Requests reports whether a record creates a rotation.
func Requests(r *pb.Record) bool { return fsm.Is(r, Machine, eventRequest) }

func end(r *pb.Rotation, name string, payload *pb.RotationEvent) *fsm.Decision {
	return fsm.Emit(event(r, name, payload), caEvent(r, eventEnd))
}

// ErrCommitted says that the old CA is being dropped.
var ErrCommitted = errors.New("the old CA is being dropped, so it can only go forward")

// Cancel returns the events that begin to put everything back: none if that has begun.
func Cancel(r *pb.Rotation, reason string) ([]*pb.Record, error) {
	switch {
	case fsm.In(r, Cancelling, Cancelled):
		return nil, nil
	case Ended(r):
		return nil, fmt.Errorf("it has ended as %s", r.GetState())
	case Committed(r):
		return nil, ErrCommitted
	}
	return []*pb.Record{event(r, eventCancel, &pb.RotationEvent{Message: reason})}, nil
}

// Skip returns the events that go on without a node: none if that was asked before. It also takes a node that has
// joined since the start.
func Skip(r *pb.Rotation, node, reason string) ([]*pb.Record, error) {
	n, name := nodeNamed(r, node), eventSkip
	switch {
	case Ended(r) || r.GetPlan() == nil:
		return nil, fmt.Errorf("it is %s", r.GetState())
	case n == nil && r.GetWait().GetMessage() != newcomer(r, node):
		return nil, fmt.Errorf("it neither has nor waits for a node %s: see purser rotation get %s", node, r.GetId())
	case n.GetSkipped() || n.GetLeaving() && !fsm.In(r, Cancelling):
		return nil, nil
	case n.GetControlPlane() && !fsm.In(r, Cancelling):
		takesOver := func(other *pb.RotationNode) bool {
			return other != n && other.GetControlPlane() && !other.GetLeaving() &&
				(other.GetStage() >= reissue || fsm.In(r, Started))
		}
		if name = eventLeave; !slices.ContainsFunc(present(r), takesOver) && n == helper(r) {
			return nil, fmt.Errorf("no other control plane node has the new CA's key: bring %s back, or cancel", node)
		}
	}
	return []*pb.Record{event(r, name, &pb.RotationEvent{Node: node, Message: reason})}, nil
}
