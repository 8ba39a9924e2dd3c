package main

import (
	"fmt"
	"strings"

	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/headline"
	"github.com/purser/purser/fsm/incident"
	"github.com/purser/purser/fsm/revocation"
	pb "github.com/purser/purser/proto/purser/v1"
)

// showRemedies lists each credential with its steps and trials. A plan has no objects yet.
func showRemedies(p *page, i *pb.Incident, planned bool) {
	for index, c := range i.GetCredentials() {
		p.sectionf("Credential %d: %s", index+1, headline.Leaked(c))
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
		where += fmt.Sprintf(", %s %s", headline.RemedyMachines[r.GetKind()], r.GetObject())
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
	p.row(headline.Incident(i))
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
	p.field("Opened by", headline.Actor(i.GetRequester()))
	showConsent(p, i.GetConsent())
	p.field("Reason", i.GetReason())
	p.field("Opened", stamp(i.GetCreateTime()))
	p.field(i.GetState(), stamp(i.GetEndTime()))
}

func showIncidentReport(p *page, report *pb.IncidentReport) {
	showIncident(p, report.GetIncident())
	for _, b := range report.GetBlocks() {
		p.section(headline.Block(b))
		showBlockEvidence(p, b)
	}
	for _, r := range report.GetRevocations() {
		if p.section(headline.Revocation(r)); revocation.Proven(r) {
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
			return []string{at, r.GetStream(), r.GetEvent(), headline.Actor(r.GetActor()), e.GetDescription()}
		})
}
