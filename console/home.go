package console

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/words"
	pb "github.com/purser/purser/proto/purser/v1"
)

const (
	// stalledAfter is how long a wait lasts before the home page asks for a person.
	stalledAfter = time.Minute
	// accountsStalledAfter allows for AWS, which takes minutes to make or clean an account.
	accountsStalledAfter = 15 * time.Minute
	// recently is how long the home page keeps what has ended.
	recently = 24 * time.Hour
	// maxItems is for one kind of item, so that a fleet's outage hides nothing else.
	maxItems = 10
)

// agenda collects the home page.
type agenda struct {
	*visit
	needs, running, ended *card
	// waiting counts what needs a person, listed or not.
	waiting int
	// unproven counts what has ended lately, with no proof.
	unproven int
	// shownCampaigns stand for their revocations.
	shownCampaigns []*pb.Campaign
}

func homePage(v *visit) (*page, error) {
	a := &agenda{visit: v, needs: &card{Title: "Needs a person"}, running: &card{Title: "In progress"},
		ended: &card{Title: "Ended in the last 24 hours"}}
	p := &page{Title: "Home", Section: "/",
		Command: "purser approval list --state Pending; purser incident list --state Open; purser class list"}
	var readers []func() error
	if v.seesClusters() {
		readers = append(readers, a.addApprovals, a.addIncidents, a.addCampaigns, a.addRevocations, a.addBlocks,
			a.addRotations, a.addClusters)
	}
	if v.seesAccounts() {
		readers = append(readers, a.addAccounts, a.addPools)
	}
	if v.has(operator) {
		readers = append(readers, a.addReceivers)
	}
	if v.seesAccounts() || v.hasClaims() {
		readers = append(readers, a.addClaims)
	}
	if len(readers) == 0 {
		return identityPage(v)
	}
	for _, read := range readers {
		if err := read(); err != nil {
			return nil, err // a part of the answer could pass for "nothing needs you"
		}
	}
	p.Lead, p.Tone = "Nothing needs you, in all that your grants cover.", good
	switch {
	case a.waiting == 1:
		p.Lead, p.Tone = "1 thing needs a person.", warning
	case a.waiting > 1:
		p.Lead, p.Tone = fmt.Sprintf("%d things need a person.", a.waiting), warning
	case a.unproven > 0:
		p.Lead, p.Tone = "Nothing is waiting for a person.", warning
	}
	if a.unproven > 0 {
		p.Lead += " In the last 24 hours, " + words.Count(a.unproven, "request") + " ended without a proof."
	}
	if a.running.Empty = "Nothing is running."; a.waiting > 0 {
		a.running.Empty = "Nothing else is running."
	}
	p.add(a.needs, a.running, a.ended)
	p.offer(v.has(operator), button{Text: "Contain a leak", Href: "/contain", Style: primary})
	return p, nil
}

// list puts the first items of one kind on a card, and a link to the page that has all.
func (a *agenda) list(on *card, items []item, kind, all string) {
	if on == a.needs {
		a.waiting += len(items)
	}
	if on.Items = append(on.Items, items[:min(len(items), maxItems)]...); len(items) > maxItems {
		on.Links = append(on.Links, button{Text: fmt.Sprintf("%d more %s", len(items)-maxItems, kind), Href: all})
	}
}

// work is one revocation, block, rotation, campaign or incident.
type work interface {
	GetId() string
	GetState() string
	GetWait() *pb.Wait
	GetCreateTime() *timestamppb.Timestamp
	GetEndTime() *timestamppb.Timestamp
}

// progress is where a piece of work stands.
type progress struct {
	headline string
	// settled is set once Purser has nothing more to do. blocker is why a person must act, or empty.
	settled bool
	blocker string
	// unproven is set for what has ended without a proof, and risky for a proof that leaves a holder a way in.
	unproven, risky bool
	// part is set for the work of a campaign or an incident, which stands for it.
	part bool
}

// sortOut puts each piece of work on the card that fits it.
func sortOut[W work](a *agenda, m *fsm.Machine, all []W, judge func(W) progress) {
	var needs, running, ended []item
	for _, w := range all {
		p, wait := judge(w), w.GetWait()
		i := item{
			Badge: badgeOf(w.GetState()), Title: capital(m.Name()) + " " + w.GetId(),
			Href: pathOf(m.Name(), w.GetId()), Text: p.headline, When: relative(w.GetCreateTime()),
		}
		if rest, repeats := strings.CutPrefix(p.headline, i.Title+" is "+w.GetState()+": "); repeats {
			i.Text = sentence(rest)
		}
		switch {
		case p.part:
		case p.blocker != "":
			i.Badge.Tone, i.Text, i.Next = warning, p.blocker+" "+i.Text, &button{Text: "See what to do", Href: i.Href}
			needs = append(needs, i)
		case hasLasted(wait, stalledAfter):
			i.Badge, i.Text, i.When = badgeOf("Stalled"), sentence(wait.GetMessage()), "last progress "+relative(wait.GetSince())
			i.Next = &button{Text: "See why it waits", Href: i.Href}
			needs = append(needs, i)
		case !p.settled:
			running = append(running, i)
		case time.Since(cmp.Or(w.GetEndTime(), w.GetCreateTime()).AsTime()) < recently:
			i.When = relative(cmp.Or(w.GetEndTime(), w.GetCreateTime()))
			if p.risky {
				i.Badge = &badge{w.GetState() + ", with risks", warning}
			}
			if ended = append(ended, i); p.unproven {
				a.unproven++
			}
		}
	}
	a.list(a.needs, needs, m.Name()+"s", "/"+m.Name())
	a.list(a.running, running, m.Name()+"s", "/"+m.Name())
	a.list(a.ended, ended, m.Name()+"s", "/"+m.Name())
}

func hasLasted(wait *pb.Wait, d time.Duration) bool {
	return wait != nil && time.Since(wait.GetSince().AsTime()) > d
}

// distinct joins lists, and keeps the first of each id.
func distinct[W work](lists ...[]W) []W {
	listed := map[string]bool{}
	return slices.DeleteFunc(slices.Concat(lists...), func(w W) bool {
		repeat := listed[w.GetId()]
		listed[w.GetId()] = true
		return repeat
	})
}
