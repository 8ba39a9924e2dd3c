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
	Rotating = "Rotating"
	Starting = "Starting"
	Ready    = "Ready"
)

// The subjects of problems that are not a class's.
const (
	SubjectDrift = "drift"
	SubjectDrill = "drill"
)

// Known is what the server knows of a cluster without examining it.
type Known struct {
	Name string
	// Classes has nil for a class with no records. Blocks has those that have not ended.
	Classes  []*pb.Class
	Blocks   []*pb.Block
	Rotating bool
	// ReadError is set if a read has just failed.
	ReadError error
}

// Standing returns the cluster's state and problems.
func (k Known) Standing() (state string, problems []*pb.Check) {
	c, classes := &checks{cluster: k.Name}, k.Classes
	if k.ReadError != nil {
		c.add(Failed, "access", "Purser cannot read the cluster: "+k.ReadError.Error())
	}
	for _, each := range classes {
		c.logged(each)
	}
	for _, b := range k.Blocks {
		if b.GetLapses() > 0 && !b.GetProven() {
			c.add(Failed, "block "+b.GetId(), "block "+b.GetId()+" has lapsed, so its holder may get in: "+b.GetMessage())
		}
	}
	slices.SortStableFunc(c.all, func(a, b *pb.Check) int { return cmp.Compare(a.GetStatus(), b.GetStatus()) })
	switch {
	case !Of(c.all).GetReady():
		return NotReady, c.all
	case k.Rotating:
		return Rotating, c.all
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
