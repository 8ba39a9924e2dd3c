package main

import (
	"cmp"
	"fmt"
	"strings"
	"sync"

	"github.com/purser/purser/fsm/account"
	"github.com/purser/purser/fsm/headline"
	pb "github.com/purser/purser/proto/purser/v1"
)

func accountRow(a *pb.Account) []string {
	notes := strings.Join(headline.AccountNotes(a), ", ")
	return []string{
		a.GetId(), a.GetAwsAccountId(), a.GetState(), account.PoolOf(a), a.GetLegalEntity(), a.GetClaim(), notes,
	}
}

func showAccount(p *page, a *pb.Account) {
	p.row(headline.Account(a))
	p.row()
	t := a.GetTenancy()
	p.field("Pool", account.PoolOf(a))
	p.field("Email", a.GetEmail())
	p.field("Legal entity", strings.TrimSpace(a.GetLegalEntity()+" "+a.GetLegalEntityName()))
	p.field("Notes", strings.Join(headline.AccountNotes(a), ", "))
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
	p.row(headline.Account(a))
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
	for i, action := range headline.ManualActions(a) {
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
	for _, choice := range headline.AccountChoices(a) {
		title()
		p.row("  "+choice.Command(a), choice.Does)
	}
	if !account.Settled(a) {
		title()
		p.row("  purser history account/"+a.GetId()+" --follow", "follow it; Purser continues automatically when it can")
	}
}
