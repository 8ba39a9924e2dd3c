package diagnosis

import (
	"cmp"
	"slices"
	"strings"

	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/class"
	pb "github.com/purser/purser/proto/purser/v1"
)

// The states of a cluster, as far as the log can tell.
const (
	NotReady = "NotReady"
	Revoking = "Revoking"
	Starting = "Starting"
	Ready    = "Ready"
)

// The subjects of problems that are not a class's.
const (
	SubjectDrift = "drift"
	SubjectDrill = "drill"
)

// Standing returns a cluster's state and problems, from its classes. A class with no records is nil.
func Standing(cluster string, classes []*pb.Class) (state string, problems []*pb.Check) {
	c := &checks{cluster: cluster}
	for _, each := range classes {
		c.logged(each)
	}
	slices.SortStableFunc(c.all, func(a, b *pb.Check) int { return cmp.Compare(a.GetStatus(), b.GetStatus()) })
	switch {
	case !Of(c.all).GetReady():
		return NotReady, c.all
	case slices.ContainsFunc(classes, func(each *pb.Class) bool { return class.Ahead(each) != "" }):
		return Revoking, c.all
	case slices.ContainsFunc(classes, func(each *pb.Class) bool { return !fsm.In(each, class.Trusted) }):
		return Starting, c.all
	case len(c.all) > 0:
		return Warning, c.all
	}
	return Ready, nil
}

func (c *checks) logged(state *pb.Class) {
	subject := "class " + state.GetName()
	for _, f := range state.GetFindings() {
		switch {
		case strings.HasPrefix(f.GetReason(), "RevokedKey"):
			c.findings(SubjectDrift, []*pb.Finding{f})
		case f.GetReason() == class.ReasonAgentSilent: // there is no ping to decide
			c.add(Failed, subject, f.GetMessage())
		default:
			c.findings(subject, []*pb.Finding{f})
		}
	}
	if failure := state.GetLastDrill().GetFailure(); failure != "" {
		c.add(Failed, SubjectDrill, "the last drill has failed: "+failure)
	}
	if state.GetDrill() == nil {
		c.add(Failed, subject, state.GetWait().GetMessage())
	}
}
