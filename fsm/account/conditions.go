package account

import (
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/purser/purser/fsm"
	pb "github.com/purser/purser/proto/purser/v1"
)

const (
	conditionPending = "Pending"
	conditionClaimed = "Claimed"
	conditionReused  = "Reused"
)

// stateConditions holds the message for each state that is also a condition type.
var stateConditions = map[fsm.State]string{
	Creating:            "The account is being created",
	OptingInRegions:     "Opt-in regions are being enabled",
	OptInRegionsEnabled: "No region request is open",
	InitializingRegions: "A test instance is run in each region",
	PendingVerification: "The support case and the quotas are awaited",
	Ready:               "The account is set up",
}

// applyConditions runs while the account still has its earlier state and problem.
func applyConditions(a *pb.Account, r *pb.Record) {
	from, to := fsm.State(r.GetFromState()), fsm.State(r.GetToState())
	c := conditions{a, timestamppb.New(r.GetTime().AsTime().Truncate(time.Second))}
	if r.GetWait().GetReason() == reasonOrganizationFull {
		c.set(conditionPending, "True", "AWSAccountLimitReached", r.GetWait().GetMessage())
	}
	if from == to {
		return
	}
	if from == Requested {
		c.clear(conditionPending, string(to))
	}
	if from == Failed {
		c.clear(a.GetProblem().GetKind(), string(to))
	}
	switch {
	case to == Failed:
		problem := r.GetAccount().GetProblem()
		c.set(problem.GetKind(), "True", problem.GetKind(), problem.GetMessage())
	case to == Claimed:
		if from != Ready {
			c.set(string(Ready), "True", string(Ready), stateConditions[Ready])
		}
		c.set(conditionClaimed, "True", conditionClaimed, "Bound to claim "+a.GetClaim())
	case stateConditions[to] != "":
		c.set(string(to), "True", string(to), stateConditions[to])
	default:
		c.clear(string(Ready), string(to))
	}
	if !claimed(a) {
		c.clear(conditionClaimed, string(to))
	}
	if r.GetEvent() == eventReuse {
		c.set(conditionReused, "True", conditionReused, "Cleaned, and kept for its legal entity")
	}
}

type conditions struct {
	account *pb.Account
	now     *timestamppb.Timestamp
}

func (cs conditions) find(kind string) *pb.Condition {
	all := cs.account.GetConditions()
	if i := slices.IndexFunc(all, func(c *pb.Condition) bool { return c.GetType() == kind }); i >= 0 {
		return all[i]
	}
	return nil
}

func (cs conditions) set(kind, status, reason, message string) {
	c := cs.find(kind)
	if c == nil {
		c = &pb.Condition{Type: kind}
		cs.account.Conditions = append(cs.account.Conditions, c)
	}
	if c.GetStatus() != status {
		c.LastTransitionTime = cs.now
	}
	c.Status, c.Reason, c.Message, c.LastProbeTime = status, reason, message, cs.now
}

func (cs conditions) clear(kind, reason string) {
	if cs.find(kind).GetStatus() == "True" {
		cs.set(kind, "False", reason, "")
	}
}
