package main

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/incident"
	"github.com/purser/purser/fsm/words"
	pb "github.com/purser/purser/proto/purser/v1"
)

func incidentHeadline(i *pb.Incident) string {
	text := fmt.Sprintf("Incident %s is %s", i.GetId(), i.GetState())
	switch manual := len(incident.In(i, incident.NeedsPerson)); {
	case fsm.In(i, incident.Contained):
		return fmt.Sprintf("%s: %s ended on every replica after %s. Open sessions have ended.", text,
			words.Count(len(i.GetCredentials()), "credential"), elapsed(i.GetCreateTime(), i.GetEndTime()))
	case fsm.In(i, incident.Closed):
		return fmt.Sprintf("%s, by a person's word: %s", text, i.GetMessage())
	case manual > 0:
		return fmt.Sprintf("%s, and the holder may still get in: a person must take %s.", text, words.Count(manual, "step"))
	}
	return text + ", and not proven yet: the holder may still get in."
}

func nameLeaked(c *pb.LeakedCredential) string {
	name := c.GetKind()
	switch t := c.GetToken(); {
	case c.GetCertificate() != nil:
		name += " " + c.GetCertificate().GetSubject()
	case t != nil:
		name += fmt.Sprintf(" of service account %s/%s", t.GetNamespace(), t.GetServiceAccount())
	}
	return fmt.Sprintf("%s (%s)", name, cmp.Or(c.GetSource(), "in the file"))
}

var remedyObjects = map[pb.Remedy_Kind]string{
	pb.Remedy_KIND_BLOCK: "block", pb.Remedy_KIND_REPLACE_LEAF: "block", pb.Remedy_KIND_REVOKE: "revocation",
	pb.Remedy_KIND_EARLIER_INCIDENT: "incident", pb.Remedy_KIND_ROTATE: "rotation",
}

// showRemedies lists each credential with its steps and trials. A plan has no objects yet.
func showRemedies(p *page, i *pb.Incident, planned bool) {
	for index, c := range i.GetCredentials() {
		p.sectionf("Credential %d: %s", index+1, nameLeaked(c))
		for step, r := range i.GetRemedies() {
			if int(r.GetCredential()) == index {
				showRemedy(p, step+1, r, planned)
			}
		}
		for _, t := range i.GetTrials() {
			if int(t.GetCredential()) == index {
				p.row("  Tried on "+t.GetAddress()+":", incident.Outcome(t))
			}
		}
	}
	for _, note := range i.GetNotes() {
		p.section("Note: " + note)
	}
}

func showRemedy(p *page, step int, r *pb.Remedy, planned bool) {
	where, state := r.GetCluster(), r.GetState()
	if planned && state == incident.Running {
		state = "Planned"
	} else if r.GetObject() != "" {
		where += fmt.Sprintf(", %s %s", remedyObjects[r.GetKind()], r.GetObject())
	}
	if where != "" {
		where = " (" + where + ")"
	}
	p.rowf("  Step %d, %s%s: %s.", step, state, where, r.GetDescription())
	if label := "It has started over"; r.GetMessage() != "" {
		if r.GetState() == incident.NeedsPerson {
			label = "What to do"
		}
		p.rowf("    %s: %s.", label, strings.TrimSuffix(r.GetMessage(), "."))
	}
}

func showPlan(p *page, i *pb.Incident) {
	p.row("A dry run: nothing was changed. Each remedy closes all clients' connections, one replica at a time.")
	showRemedies(p, i, true)
}

func showIncidentResult(p *page, i *pb.Incident) {
	p.row(incidentHeadline(i))
	showRemedies(p, i, false)
	if len(incident.In(i, incident.Running)) > 0 && fsm.In(i, incident.Open) {
		showWaiting(p, i.GetWait())
		p.section("Purser continues automatically when it can. To follow it: purser incident wait " + i.GetId())
	} else if fsm.In(i, incident.Open) && len(incident.In(i, incident.NeedsPerson)) > 0 {
		p.sectionf("Once you have taken those steps: purser incident close %s --reason TEXT", i.GetId())
	}
	p.section("Tokens, role bindings and workloads that the holder made stay. To find them:")
	p.rowf("  purser incident trace %s --audit-log FILE...", i.GetId())
}

func showIncident(p *page, i *pb.Incident) {
	showIncidentResult(p, i)
	p.row()
	p.field("Opened by", actorName(i.GetRequester()))
	p.field("Reason", i.GetReason())
	p.field("Opened", stamp(i.GetCreateTime()))
	p.field(i.GetState(), stamp(i.GetEndTime()))
}

func showIncidentReport(p *page, report *pb.IncidentReport) {
	showIncident(p, report.GetIncident())
	for _, b := range report.GetBlocks() {
		p.section(blockHeadline(b))
		showBlockEvidence(p, b)
	}
	for _, r := range report.GetRevocations() {
		if p.section(headline(r)); proven(r) {
			showEvidence(p, r)
		}
	}
	for _, r := range report.GetRotations() {
		p.row()
		showRotationResult(p, r)
	}
	table(p, report.GetTimeline(), []string{"TIME", "STREAM", "EVENT", "BY", "DETAIL"},
		func(e *pb.TimelineEntry) []string {
			r := e.GetRecord()
			at := r.GetTime().AsTime().Format("2006-01-02T15:04:05.000Z")
			return []string{at, r.GetStream(), r.GetEvent(), actorName(r.GetActor()), e.GetDescription()}
		})
}
