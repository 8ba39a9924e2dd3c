package main

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/account"
	pb "github.com/purser/purser/proto/purser/v1"
)

func accountRow(a *pb.Account) []string {
	notes := strings.Join(accountNotes(a), ", ")
	return []string{
		a.GetId(), a.GetAwsAccountId(), a.GetState(), account.PoolOf(a), a.GetLegalEntity(), a.GetClaim(), notes,
	}
}

func accountNotes(a *pb.Account) (notes []string) {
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
	note(len(manualActions(a)) > 0, "manual action")
	return notes
}

func manualActions(a *pb.Account) (actions []string) {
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

func accountHeadline(a *pb.Account) string {
	text := "Account " + a.GetId()
	if id := a.GetAwsAccountId(); id != "" {
		text += " (" + id + ")"
	}
	if text += " is " + a.GetState(); a.GetClaim() != "" {
		text += ", and held by claim " + a.GetClaim()
	}
	return text + "."
}

func showAccount(p *page, a *pb.Account) {
	p.row(accountHeadline(a))
	p.row()
	t := a.GetTenancy()
	p.field("Pool", account.PoolOf(a))
	p.field("Email", a.GetEmail())
	p.field("Legal entity", strings.TrimSpace(a.GetLegalEntity()+" "+a.GetLegalEntityName()))
	p.field("Notes", strings.Join(accountNotes(a), ", "))
	p.field("Admin user", a.GetIamUser())
	p.field("Secret", t.GetAccess().GetSecret())
	p.field("Access key", t.GetKeyId())
	p.field("STS role", t.GetAccess().GetStsRoleArn())
	p.field("OU", t.GetOrganizationalUnit())
	p.field("Regions", strings.Join(a.GetInitializedRegions(), ", "))
	p.field("Support case", a.GetSupportCaseId())
	p.field("Created", stamp(cmp.Or(a.GetUpstream().GetCreationTime(), a.GetCreateTime())))
	showConditions(p, a.GetConditions())
	table(p, a.GetOptInRegions(), []string{"OPT-IN REGION", "STATUS"}, func(r *pb.RegionRequest) []string {
		return []string{r.GetRegion(), r.GetStatus()}
	})
	table(p, a.GetQuotas(), []string{"QUOTA", "REGION", "VALUE", "STATUS", "NOTE"}, func(q *pb.Quota) []string {
		note := q.GetDetail()
		if q.GetWaiver() != "" {
			note = fmt.Sprintf("waived by %s: %s", q.GetWaivedBy(), q.GetWaiver())
		}
		return []string{q.GetCode(), cmp.Or(q.GetRegion(), "global"), fmt.Sprint(q.GetValue()), q.GetStatus(), note}
	})
	showAccountNeeds(p, a)
}

func explainAccount(p *page, a *pb.Account) {
	p.row(accountHeadline(a))
	showAccountNeeds(p, a)
}

func showConditions(p *page, conditions []*pb.Condition) {
	table(p, conditions, []string{"CONDITION", "STATUS", "REASON", "SINCE"}, func(c *pb.Condition) []string {
		return []string{c.GetType(), c.GetStatus(), c.GetReason(), stamp(c.GetLastTransitionTime())}
	})
}

func showWaiting(p *page, wait *pb.Wait) {
	if wait != nil {
		p.sectionf("Waiting since %s (%s):", stamp(wait.GetSince()), wait.GetReason())
		p.row("  " + wait.GetMessage())
	}
}

func showAccountNeeds(p *page, a *pb.Account) {
	if a.GetPaused() {
		p.sectionf("Paused since %s: %s", stamp(a.GetPauseTime()), cmp.Or(a.GetPauseReason(), "no reason was given"))
		p.row("  Purser does not change the account, and gives it to no claim.")
	}
	if account.Held(a) && account.Live(a) {
		p.section("It was imported with a hold, the annotation " + account.HoldAnnotation + ". A plain resume leaves that.")
	}
	if problem := a.GetProblem(); problem != nil {
		p.sectionf("It needs a person (%s):", problem.GetKind())
		p.row("  " + problem.GetMessage())
		for _, r := range problem.GetResources() {
			p.row("  - " + account.ResourceName(r))
		}
	}
	showWaiting(p, a.GetWait())
	if a.GetRotateCredentials() || a.GetRotateConsoleCredentials() {
		p.section("A rotation was requested, and is not done yet.")
	}
	for i, action := range manualActions(a) {
		if i == 0 {
			p.section("Purser cannot do these, and does not wait for them:")
		}
		p.row("  - " + action)
	}
	showAccountChoices(p, a)
}

// showAccountChoices lists the commands that apply to the account now, and what each would do.
func showAccountChoices(p *page, a *pb.Account) {
	title := sync.OnceFunc(func() { p.section("You can:") })
	offer := func(applies bool, verb, flags, does string) {
		if applies {
			title()
			p.row("  purser account "+verb+" "+a.GetId()+flags, does)
		}
	}
	stuck, step := a.GetProblem() != nil, fsm.State(a.GetProblem().GetStep())
	closing, _ := account.Close(a, nil, "")
	deleting, _ := account.Delete(a, nil, "", false)
	_, nothingToReview := account.RetryRemoving(a)
	offer(a.GetPaused() && !account.Held(a), "resume", "", "let Purser work on it")
	offer(account.Held(a) && account.Live(a), "resume", " --lift-hold", "lift the hold, so that a claim can get it")
	offer(nothingToReview == nil, "retry", "", "keep what is listed above, and go on")
	offer(nothingToReview == nil, "retry", " --remove", "delete what is listed above, and go on")
	offer(stuck && nothingToReview != nil && step == account.Cleaning, "retry", "", "go on cleaning, which wipes it")
	offer(stuck && nothingToReview != nil && step != account.Cleaning, "retry", "", "go back to "+string(step))
	denied := func(q *pb.Quota) bool { return q.GetStatus() == account.QuotaDenied && q.GetWaiver() == "" }
	if i := slices.IndexFunc(a.GetQuotas(), denied); i >= 0 {
		flags := " --quota " + quote(a.GetQuotas()[i].GetCode()) + " --reason TEXT"
		offer(fsm.State(a.GetState()) == account.Failed, "waive", flags, "go on without that quota")
	}
	offer(stuck && closing != nil, "close", "", "close it in AWS")
	offer(stuck && deleting != nil && step != account.Deleting, "delete", "",
		"remove Purser's IAM objects, and leave it open")
	offer(stuck && deleting != nil, "delete", " --forget", "leave it as it is in AWS")
	if !account.Settled(a) {
		title()
		p.row("  purser history account/"+a.GetId()+" --follow", "follow it; Purser continues automatically when it can")
	}
}
