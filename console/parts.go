package console

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/catalog"
	"github.com/purser/purser/fsm/headline"
	"github.com/purser/purser/fsm/trust"
	"github.com/purser/purser/fsm/words"
	pb "github.com/purser/purser/proto/purser/v1"
)

// This file has the cards that the pages of several machines share.

// maxMoments keeps the page of a long stream short.
const maxMoments = 200

// objectPage starts the page of one object. lead is its headline.
func objectPage(m *fsm.Machine, id, state, lead string) *page {
	kind := capital(m.Name())
	return &page{
		Kind: kind, Title: id, Section: "/" + m.Name(), State: badgeOf(state), Lead: lead, Tone: badgeOf(state).Tone,
		Command: commandLine(m.Name() + " get " + words.Quote(id)),
	}
}

func machineCard(m *fsm.Machine, spine []fsm.State, records []*pb.Record) *card {
	return &card{Title: "State machine", Drawing: draw(m, spine, records)}
}

func momentOf(r *pb.Record, detail string) moment {
	m := moment{Time: r.GetTime().AsTime().Format("2006-01-02 15:04:05.000"), Event: r.GetEvent(), Detail: detail}
	if r.GetActor().GetKind() != pb.Actor_KIND_SYSTEM {
		m.Actor = headline.Actor(r.GetActor())
	}
	if r.GetFromState() != r.GetToState() {
		m.State = badgeOf(r.GetToState())
	}
	return m
}

func timelineCard(records []*pb.Record) *card {
	var moments []moment
	var stream string
	for _, r := range records {
		moments, stream = append(moments, momentOf(r, catalog.Describe(r))), r.GetStream()
	}
	return timelineOf(moments, stream)
}

// timelineOf shows the last moments, which are oldest first, from the newest.
func timelineOf(moments []moment, stream string) *card {
	c := &card{Title: "Timeline", Note: "Newest first, in UTC.", Timeline: moments[max(0, len(moments)-maxMoments):]}
	if slices.Reverse(c.Timeline); len(moments) > maxMoments {
		c.Links = []button{{Text: fmt.Sprintf("See all %d events", len(moments)),
			Href: address("/history", "stream", stream)}}
	}
	return c
}

func waitCard(wait *pb.Wait) *card {
	if wait == nil {
		return nil
	}
	c := &card{Title: "Why it waits", Tone: warning, Note: "Purser continues automatically when it can."}
	c.field("Cause", cell{Text: sentence(wait.GetMessage()), Hint: wait.GetReason()})
	c.field("Last progress", timeCell(wait.GetSince()))
	return c
}

func risksCard(risks []*pb.Risk) *card {
	c := &card{Title: "Risks that remain", Tone: warning}
	for _, risk := range risks {
		c.Lines = append(c.Lines, risk.GetMessage())
	}
	return c
}

func sessionsCard(ends []*pb.SessionEnd) *card {
	return &card{Title: "Open sessions", Table: tableOf(ends, []string{"Replica", "How they ended"},
		func(end *pb.SessionEnd) []cell {
			return []cell{code(trust.ReplicaName(end.GetReplica())), text(sentence(trust.DescribeSessionEnd(end)))}
		})}
}

// requested is an object that a person has asked for.
type requested interface {
	GetRequester() *pb.Actor
	GetConsent() *pb.Consent
	GetCreateTime() *timestamppb.Timestamp
	GetEndTime() *timestamppb.Timestamp
}

func requestCard(r requested, reason string) *card {
	c := &card{Title: "Request"}
	c.field("Reason", text(reason))
	c.field("Requested by", actorCell(r.GetRequester()))
	if consent := r.GetConsent(); consent != nil {
		label := "Approved by"
		if consent.GetOverride() {
			label = "Overridden by"
		}
		c.field(label, cell{
			Text: headline.Actor(consent.GetApprover()), Href: pathOf("approval", consent.GetApproval()),
			Hint: consent.GetReason(),
		})
	}
	c.field("Requested", timeCell(r.GetCreateTime()))
	c.field("Ended", timeCell(r.GetEndTime()))
	return c
}

func (v *visit) offerReceipt(p *page, m *fsm.Machine, id string) {
	p.offer(v.has(auditor), button{Text: "Download the receipt", Href: "/receipt" + pathOf(m.Name(), id)})
}

// listPage starts the page of a machine's objects, with a filter for their state.
func (v *visit) listPage(m *fsm.Machine, title, lead string) *page {
	states := []option{{"", "Any state"}}
	for _, state := range m.States() {
		states = append(states, option{string(state), string(state)})
	}
	return &page{
		Title: title, Section: "/" + m.Name(), Lead: lead, Command: commandLine(m.Name()+" list", "state", v.value("state")),
		Filter: &form{Href: "/" + m.Name(), Submit: "Filter", Inputs: []input{
			{Name: "state", Label: "State", Value: v.value("state"), Options: states},
		}},
	}
}

// listCard is one page of a list. none says how the first object comes about.
func (v *visit) listCard(t *table, next, none string) *card {
	c := &card{Table: t, Empty: none}
	if v.value("state") != "" {
		c.Empty = "None is in this state."
	}
	if next != "" {
		c.Links = []button{{Text: "Older", Href: v.withValue("page", next)}}
	}
	return c
}

// slicePage returns the rows of the page that the parameter name asks for, and adds the links to the others.
func slicePage[T any](v *visit, c *card, name string, all []T) []T {
	pages := max(1, (len(all)+rowsPerPage-1)/rowsPerPage)
	at, _ := strconv.Atoi(v.value(name)) // anything else is the first
	if at = min(max(at, 1), pages); at > 1 {
		c.Links = append(c.Links, button{Text: "Previous", Href: v.withValue(name, strconv.Itoa(at-1))})
	}
	if at < pages {
		c.Links = append(c.Links, button{Text: "Next", Href: v.withValue(name, strconv.Itoa(at+1))})
	}
	first, end := (at-1)*rowsPerPage, min(at*rowsPerPage, len(all))
	if pages > 1 {
		c.Note = strings.TrimSpace(fmt.Sprintf("%s Showing %d to %d of %d.", c.Note, first+1, end, len(all)))
	}
	return all[first:end]
}
