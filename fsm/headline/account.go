package headline

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/account"
	"github.com/purser/purser/fsm/words"
	pb "github.com/purser/purser/proto/purser/v1"
)

// Account says where an account stands.
func Account(a *pb.Account) string {
	text := "Account " + a.GetId()
	if id := a.GetAwsAccountId(); id != "" {
		text += " (" + id + ")"
	}
	if text += " is " + a.GetState(); a.GetClaim() != "" {
		text += ", and held by claim " + a.GetClaim()
	}
	return text + "."
}

// AccountNotes returns what is unusual about an account, in a word or two each.
func AccountNotes(a *pb.Account) (notes []string) {
	note := func(holds bool, text string) {
		if holds {
			notes = append(notes, text)
		}
	}
	note(a.GetPaused(), "paused")
	note(account.Held(a) && account.Live(a), "held")
	note(a.GetProblem() != nil, a.GetProblem().GetKind())
	note(a.GetWait() != nil, "waiting: "+a.GetWait().GetReason())
	note(a.GetByoc(), "BYOC")
	note(a.GetSts(), "STS")
	note(a.GetReused(), "reused")
	note(a.GetDeletionTime() != nil && account.Live(a), "to be deleted")
	note(len(ManualActions(a)) > 0, "manual action")
	return notes
}

// ManualActions returns what Purser cannot do for an account, and does not wait for.
func ManualActions(a *pb.Account) (actions []string) {
	for _, r := range a.GetOptInRegions() {
		if r.GetStatus() == account.ManualAction {
			actions = append(actions, "enable region "+r.GetRegion())
		}
	}
	for _, q := range a.GetQuotas() {
		if q.GetStatus() == account.ManualAction {
			region := cmp.Or(q.GetRegion(), "global")
			actions = append(actions, fmt.Sprintf("raise quota %s to %d (%s)", q.GetCode(), q.GetValue(), region))
		}
	}
	return actions
}

// Choice is a command that applies to an account now.
type Choice struct{ Verb, Flags, Does string }

// Command returns the command line.
func (c Choice) Command(a *pb.Account) string {
	return "purser account " + c.Verb + " " + a.GetId() + c.Flags
}

// AccountChoices returns the ways out of a pause, a failure or a quarantine.
func AccountChoices(a *pb.Account) (choices []Choice) {
	offer := func(applies bool, verb, flags, does string) {
		if applies {
			choices = append(choices, Choice{verb, flags, does})
		}
	}
	stuck, step := a.GetProblem() != nil, fsm.State(a.GetProblem().GetStep())
	closing, _ := account.Close(a, nil, "")
	deleting, _ := account.Delete(a, nil, "", false)
	_, nothingToReview := account.RetryRemoving(a, "")
	offer(a.GetPaused() && !account.Held(a), "resume", "", "let Purser work on it")
	offer(account.Held(a) && account.Live(a), "resume", " --lift-hold", "lift the hold, so that a claim can get it")
	offer(nothingToReview == nil, "retry", "", "keep what is listed above, and go on")
	offer(nothingToReview == nil, "retry", " --remove", "delete what is listed above, and go on")
	offer(stuck && nothingToReview != nil && step == account.Cleaning, "retry", "", "go on cleaning, which wipes it")
	offer(stuck && nothingToReview != nil && step != account.Cleaning, "retry", "", "go back to "+string(step))
	denied := func(q *pb.Quota) bool { return q.GetStatus() == account.QuotaDenied && q.GetWaiver() == "" }
	if i := slices.IndexFunc(a.GetQuotas(), denied); i >= 0 {
		flags := " --quota " + words.Quote(a.GetQuotas()[i].GetCode()) + " --reason TEXT"
		offer(fsm.State(a.GetState()) == account.Failed, "waive", flags, "go on without that quota")
	}
	offer(stuck && closing != nil, "close", "", "close it in AWS")
	offer(stuck && deleting != nil && step != account.Deleting, "delete", "",
		"remove Purser's IAM objects, and leave it open")
	offer(stuck && deleting != nil, "delete", " --forget", "leave it as it is in AWS")
	return choices
}
