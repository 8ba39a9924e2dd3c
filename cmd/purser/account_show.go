package main

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/account"
	pb "github.com/purser/purser/proto/purser/v1"
)

// This file shows an account to people.

func accountRow(a *pb.Account) []string {
	return []string{a.GetId(), a.GetAwsAccountId(), a.GetState(), account.PoolOf(a), a.GetLegalEntity(), a.GetClaim(), strings.Join(accountNotes(a), ", ")}
}

func accountNotes(a *pb.Account) (notes []string) {
	note := func(holds bool, text string) {
		if holds {
			notes = append(notes, text)
		}
	}
	note(a.GetPaused(), "paused")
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
			actions = append(actions, fmt.Sprintf("raise quota %s to %d (%s)", q.GetCode(), q.GetValue(), cmp.Or(q.GetRegion(), "global")))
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
	table(p, a.GetConditions(), []string{"CONDITION", "STATUS", "REASON", "SINCE"}, func(c *pb.Condition) []string {
		return []string{c.GetType(), c.GetStatus(), c.GetReason(), stamp(c.GetLastTransitionTime())}
	})
	table(p, a.GetOptInRegions(), []string{"OPT-IN REGION", "STATUS"}, func(r *pb.RegionRequest) []string { return []string{r.GetRegion(), r.GetStatus()} })
	table(p, a.GetQuotas(), []string{"QUOTA", "REGION", "VALUE", "STATUS", "NOTE"}, func(q *pb.Quota) []string {
		note := q.GetDetail()
		if q.GetWaiver() != "" {
			note = fmt.Sprintf("waived by %s: %s", q.GetWaivedBy(), q.GetWaiver())
		}
		return []string{q.GetCode(), cmp.Or(q.GetRegion(), "global"), strconv.FormatInt(q.GetValue(), 10), q.GetStatus(), note}
	})
	showAccountNeeds(p, a)
}

func explainAccount(p *page, a *pb.Account) {
	p.row(accountHeadline(a))
	showAccountNeeds(p, a)
}

func showWaiting(p *page, wait *pb.Wait) {
	if wait != nil {
		p.section(fmt.Sprintf("Waiting since %s (%s):", stamp(wait.GetSince()), wait.GetReason()))
		p.row("  " + wait.GetMessage())
	}
}

func showAccountNeeds(p *page, a *pb.Account) {
	if a.GetPaused() {
		p.section(fmt.Sprintf("Paused since %s: %s", stamp(a.GetPauseTime()), cmp.Or(a.GetPauseReason(), "no reason was given")))
		p.row("  Purser does nothing to it, and gives it to no claim.")
	}
	if problem := a.GetProblem(); problem != nil {
		p.section(fmt.Sprintf("It needs a person (%s):", problem.GetKind()))
		p.row("  " + problem.GetMessage())
		for _, r := range problem.GetResources() {
			p.row("  - " + account.ResourceName(r))
		}
	}
	showWaiting(p, a.GetWait())
	if a.GetRotateCredentials() || a.GetRotateConsoleCredentials() {
		p.section("A rotation was asked for, and is not done yet.")
	}
	for i, action := range manualActions(a) {
		if i == 0 {
			p.section("Purser cannot do these, and does not wait for them:")
		}
		p.row("  - " + action)
	}
	for i, choice := range accountChoices(a) {
		if i == 0 {
			p.section("You can:")
		}
		p.row("  purser "+choice[0], choice[1])
	}
}

// accountChoices returns the commands that fit, each with what it would do.
func accountChoices(a *pb.Account) (choices [][2]string) {
	offer := func(fits bool, verb, flags, does string) {
		if fits {
			choices = append(choices, [2]string{"account " + verb + " " + a.GetId() + flags, does})
		}
	}
	problem := a.GetProblem()
	stuck, idle := problem != nil, account.Settled(a)
	closing, _ := account.Close(a, nil, "")
	deleting, _ := account.Delete(a, nil, "", false)
	offer(a.GetPaused(), "resume", "", "let Purser work on it")
	offer(stuck && problem.GetStep() == string(account.Cleaning), "retry", "", "go on cleaning, which wipes it")
	offer(stuck && problem.GetStep() != string(account.Cleaning), "retry", "", "go back to "+problem.GetStep())
	if i := slices.IndexFunc(a.GetQuotas(), func(q *pb.Quota) bool { return q.GetStatus() == account.QuotaDenied && q.GetWaiver() == "" }); i >= 0 {
		offer(fsm.State(a.GetState()) == account.Failed, "waive", " --quota "+quote(a.GetQuotas()[i].GetCode())+" --reason TEXT", "go on without that quota")
	}
	offer(stuck && closing != nil, "close", "", "close it in AWS")
	offer(stuck && deleting != nil && problem.GetStep() != string(account.Deleting), "delete", "", "remove Purser's IAM objects, and leave it open")
	offer(stuck && deleting != nil, "delete", " --forget", "leave it as it is in AWS")
	if !idle {
		choices = append(choices, [2]string{"history account/" + a.GetId() + " --follow", "follow it; it goes on by itself when it can"})
	}
	return choices
}
