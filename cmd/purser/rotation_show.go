package main

import (
	"fmt"
	"strings"

	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/headline"
	"github.com/purser/purser/fsm/rotation"
	"github.com/purser/purser/fsm/trust"
	pb "github.com/purser/purser/proto/purser/v1"
)

func showRotationPlan(p *page, r *pb.Rotation) {
	if fsm.In(r, rotation.Rejected) {
		p.rowf("A rotation of %s would be rejected: %s.", r.GetCluster(), r.GetMessage())
		return
	}
	p.rowf("A dry run: nothing was changed. A rotation of %s would replace %s.", r.GetCluster(),
		trust.Describe(r.GetPlan().GetOldCa()))
	for _, n := range r.GetPlan().GetNodes() {
		p.section("Node " + n.GetName())
		p.field("  Writes", n.GetFiles()...)
		p.field("  Restarts", strings.Join(n.GetRestarts(), ", "))
	}
	p.section("No API server and no workload restarts. The API servers' connections are closed, one replica at a time.")
	showBreaks(p, r, "These would stop working:")
}

func showBreaks(p *page, r *pb.Rotation, title string) {
	p.section(title)
	for _, each := range r.GetPlan().GetBreaks() {
		p.row("  - " + each)
	}
}

func showRotationResult(p *page, r *pb.Rotation) {
	if p.row(headline.Rotation(r)); fsm.In(r, rotation.Rotated) {
		showRotationEvidence(p, r)
	}
	if rotation.Ended(r) {
		return
	}
	for _, n := range r.GetPlan().GetNodes() {
		p.row("  Node "+n.GetName(), rotation.Progress(n))
	}
	showWaiting(p, r.GetWait())
	p.section("Purser continues automatically when it can. To follow it: purser rotation wait " + r.GetId())
	if r.GetPlan() != nil {
		p.rowf("If a node is dead for good: purser rotation skip %s --node NAME --reason TEXT", r.GetId())
	}
	if !rotation.Committed(r) && !fsm.In(r, rotation.Cancelling) {
		p.row("To put everything back: purser rotation cancel " + r.GetId())
	}
}

func showRotationEvidence(p *page, r *pb.Rotation) {
	p.section("CAs:")
	p.row("  new", trust.Describe(r.GetNewCa().GetCertificate()))
	p.row("  old", trust.Describe(r.GetPlan().GetOldCa()))
	p.section("Answers:")
	answer := func(where, server string, a *pb.ServerAnswer) {
		p.row("  "+where, server, fmt.Sprint("old CA ", a.GetOldStatus(), " refused"),
			fmt.Sprint("new CA ", a.GetNewStatus(), " authenticated"))
	}
	for _, a := range r.GetProof().GetAnswers() {
		answer("asked by Purser", a.GetServer(), a)
	}
	for _, n := range r.GetPlan().GetNodes() {
		for _, a := range n.GetAfter() {
			answer("asked on "+n.GetName(), a.GetServer(), a)
		}
	}
	p.row()
	p.field("Unsigned CSRs deleted", rotation.Names(r.GetPurge().GetSigningRequests()))
	p.field("Bootstrap tokens deleted", rotation.Names(r.GetPurge().GetBootstrapTokens()))
	showBreaks(p, r, "These have stopped working:")
	p.section("Risks that remain:")
	for _, risk := range r.GetRisks() {
		p.row("  - " + risk.GetMessage())
	}
	p.section("Each control plane node has a new admin.conf and super-admin.conf in /etc/kubernetes. Copy " +
		"what you need, " +
		"and lock them away.")
}

func showRotation(p *page, r *pb.Rotation) {
	showRotationResult(p, r)
	p.row()
	p.field("Requested by", headline.Actor(r.GetRequester()))
	showConsent(p, r.GetConsent())
	p.field("Incident", r.GetIncident())
	p.field("Reason", r.GetReason())
	p.field("Requested", stamp(r.GetCreateTime()))
	p.field("Ended", stamp(r.GetEndTime()))
}
