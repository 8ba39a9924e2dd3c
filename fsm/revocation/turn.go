package revocation

import (
	"fmt"

	"github.com/purser/purser/fsm"
	pb "github.com/purser/purser/proto/purser/v1"
)

// Line is the revocation that holds a class, if one does, and then the queued ones, oldest first.
type Line []*pb.Revocation

// ahead returns the revocation whose turn it is, as r sees it, or "". Purser cannot hurry a revocation that it only
// follows. So that holds up no answer to a leak, and holds up nothing while nobody has begun to serve it.
func (l Line) ahead(r *pb.Revocation) string {
	answersLeak, overtaking := !follows(r) && !r.GetRoutine(), false
	for _, other := range l {
		switch {
		case other.GetId() == r.GetId():
			return r.GetId()
		case follows(other) && fsm.In(other, Requested) && other.GetObserved().GetRevocationTime() == nil:
		case follows(other) && answersLeak:
			overtaking = true
		case !overtaking || !other.GetRoutine(): // a routine one would wait for the other controller
			return other.GetId()
		}
	}
	return ""
}

// mayOvertake reports whether r answers a leak while a routine rotation holds the class. That is
// an emergency if the class's Secrets are in the guarded cluster.
func mayOvertake(r, holder *pb.Revocation) bool {
	return !r.GetRoutine() && holder.GetScope().GetSessionPolicy() == policyLeave
}

func awaitTurn(r *pb.Revocation, line Line) *fsm.Decision {
	ahead := line.ahead(r)
	switch {
	case ahead == r.GetId():
		return nil
	case r.GetClusterGone():
		return fsm.Emit(event(r.GetId(), eventFindCluster, nil))
	}
	return fsm.Await(reasonWaitingForTurn, fmt.Sprintf("revocation %s of the same class goes first", ahead)).Forcible(true)
}
