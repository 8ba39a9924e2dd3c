package console

import (
	"cmp"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/purser/purser/fsm/account"
	"github.com/purser/purser/fsm/headline"
	pb "github.com/purser/purser/proto/purser/v1"
)

func (v *visit) account(id string) (*pb.Account, error) {
	return v.accounts.GetAccount(v.ctx, &pb.GetAccountRequest{Id: id})
}

func accountPage(v *visit) (*page, error) {
	a, err := v.account(v.id())
	if err != nil {
		return nil, err
	}
	records, err := v.records(account.Machine.Stream(a.GetId()))
	if err != nil {
		return nil, err
	}
	p := objectPage(account.Machine, a.GetId(), a.GetState(), headline.Account(a))
	if a.GetPaused() {
		p.Lead, p.Tone = p.Lead+" It is paused: "+cmp.Or(a.GetPauseReason(), "no reason was given"), warning
	}
	ways := &card{Title: "The way out"}
	for _, choice := range headline.AccountChoices(a) {
		i := item{Badge: &badge{choice.Verb, quiet}, Title: capital(choice.Does), Command: choice.Command(a)}
		if v.has(admin) {
			i.Next = &button{Text: "Review", Href: address("/do/account", "id", a.GetId(), "choice", choice.Verb+choice.Flags)}
		}
		ways.Items = append(ways.Items, i)
	}
	about := &card{Title: "Account"}
	about.field("AWS account", code(a.GetAwsAccountId()))
	about.field("Pool", linkTo("pool", a.GetPool()))
	about.field("Claim", linkTo("claim", a.GetClaim()))
	about.field("Legal entity", text(a.GetLegalEntity()))
	about.field("Email", text(a.GetEmail()))
	about.field("Regions", text(strings.Join(a.GetInitializedRegions(), ", ")))
	about.field("Notes", text(strings.Join(headline.AccountNotes(a), ", ")))
	about.field("For a person", texts(headline.ManualActions(a))...)
	about.field("Created", timeCell(a.GetCreateTime()))
	p.add(problemCard(a), ways, waitCard(a.GetWait()), cleaningCard(records), timelineCard(records))
	p.addSide(about)
	return p, nil
}

var resourceHeader = []string{"Kind", "Region", "Name"}

func problemCard(a *pb.Account) *card {
	problem := a.GetProblem()
	c := &card{Title: "Why it needs a person", Tone: bad,
		Table: tableOf(problem.GetResources(), resourceHeader, resourceCells)}
	c.field("Cause", cell{Text: sentence(problem.GetMessage()), Hint: problem.GetKind()})
	return c
}

func cleaningCard(records []*pb.Record) *card {
	cleaning := account.LastCleaning(records)
	if cleaning == nil {
		return nil
	}
	c := &card{Title: "What the last cleaning removed", Empty: "It found nothing to remove.",
		Table: tableOf(cleaning.Removed, resourceHeader, resourceCells)}
	c.Note = "It began at " + stamp(cleaning.Began) + ". A fresh listing then found none of these."
	if !cleaning.Clean {
		c.Title, c.Empty = "What the cleaning has set out to remove", "Nothing so far."
		c.Note = "It began at " + stamp(cleaning.Began) + ". The account is not proven clean, so some of these may remain."
	}
	if cleaning.More {
		c.Note += " There were more than the log lists."
	}
	return c
}

// choice returns the way out that the address names, if it still applies.
func (v *visit) choice() (*pb.Account, headline.Choice, error) {
	a, err := v.account(v.value("id"))
	for _, choice := range headline.AccountChoices(a) {
		if err == nil && choice.Verb+choice.Flags == v.value("choice") {
			return a, choice, nil
		}
	}
	return nil, headline.Choice{}, cmp.Or(err, v.requireRole(admin),
		status.Errorf(codes.FailedPrecondition, "that does not apply to the account, which is %s", a.GetState()))
}

var accountAction = action{role: admin,
	prepare: func(v *visit) (*plan, error) {
		a, choice, err := v.choice()
		verb := capital(choice.Verb)
		if choice.Verb == "close" {
			choice.Does += ", with everything in it, which Purser cannot undo"
		}
		return &plan{
			title: verb + " account " + a.GetId(), submit: verb + " the account", subject: pathOf("account", a.GetId()),
			lead: headline.Account(a) + " This will " + choice.Does + ".", cards: []*card{problemCard(a)},
			command: strings.TrimSuffix(choice.Command(a), " --reason TEXT"),
			inputs:  []input{seenInput(problemOf(a))},
		}, err
	},
	run: func(v *visit) (string, error) {
		a, choice, err := v.choice()
		if err = cmp.Or(err, v.checkSeen(problemOf(a))); err != nil {
			return "", err
		}
		id, flags, api := a.GetId(), strings.Fields(choice.Flags), v.accounts
		switch flagged := len(flags) > 0; choice.Verb {
		case "resume":
			_, err = api.ResumeAccount(v.ctx, &pb.ResumeAccountRequest{Id: id, LiftHold: flagged, Reason: v.reason()})
		case "retry":
			_, err = api.RetryAccount(v.ctx, &pb.RetryAccountRequest{Id: id, Remove: flagged, Reason: v.reason()})
		case "waive":
			_, err = api.WaiveQuota(v.ctx, &pb.WaiveQuotaRequest{Id: id, QuotaCode: flags[1], Reason: v.reason()})
		case "close":
			_, err = api.CloseAccount(v.ctx, &pb.CloseAccountRequest{Id: id, Reason: v.reason()})
		case "delete":
			_, err = api.DeleteAccount(v.ctx, &pb.DeleteAccountRequest{Id: id, Forget: flagged, Reason: v.reason()})
		}
		return pathOf("account", id), err
	},
}

func problemOf(a *pb.Account) []string {
	return append(namesOf(a.GetProblem().GetResources(), account.ResourceName), a.GetProblem().GetKind())
}
