package notice

import (
	"fmt"
	"strings"

	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/headline"
	pb "github.com/purser/purser/proto/purser/v1"
)

const (
	maxListed     = 10
	maxDetailSize = 1200
)

// draft describes an object, and becomes a notification once it is known what has happened to the object.
type draft struct {
	*pb.NotificationData
	// name starts the title.
	name string
}

func newDraft(machine *fsm.Machine, id, state, summary string, clusters ...string) *draft {
	kind := machine.Name()
	return &draft{name: strings.ToUpper(kind[:1]) + kind[1:] + " " + id, NotificationData: &pb.NotificationData{
		Stream: machine.Stream(id), State: state, Summary: summary, Clusters: clusters,
		Command: "purser " + kind + " explain " + id,
	}}
}

func (d *draft) add(line string) {
	if runes := []rune(line); len(runes) > maxDetailSize {
		line = string(runes[:maxDetailSize]) + "…"
	}
	d.Details = append(d.Details, line)
}

// with adds a detail, unless text is empty.
func (d *draft) with(label, text string) *draft {
	if text != "" {
		d.add(label + ": " + text)
	}
	return d
}

// list adds the first few lines, and counts the rest.
func (d *draft) list(lines []string) *draft {
	for _, line := range lines[:min(len(lines), maxListed)] {
		d.add(line)
	}
	if more := len(lines) - maxListed; more > 0 {
		d.add(fmt.Sprintf("and %d more", more))
	}
	return d
}

func (d *draft) request(requester *pb.Actor, reason string, consent *pb.Consent) *draft {
	approved := "Approved by"
	if consent.GetOverride() {
		approved = "Approval overridden by"
	}
	return d.with("Requested by", byWhom(requester, reason)).with(approved, headline.Actor(consent.GetApprover()))
}

func byWhom(actor *pb.Actor, reason string) string {
	if reason == "" {
		return headline.Actor(actor)
	}
	return headline.Actor(actor) + ", with the reason: " + reason
}

func (d *draft) as(kind, what string) *pb.Notification {
	d.Title = d.name + " " + what
	return &pb.Notification{Type: kind, Data: d.NotificationData}
}

func (d *draft) ended(kind string) *pb.Notification { return d.as(kind, "is "+d.GetState()) }

func (d *draft) urgent(kind, what string) *pb.Notification {
	d.NeedsAttention = true
	return d.as(kind, what)
}
