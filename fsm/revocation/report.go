package revocation

import (
	"slices"
	"strings"

	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/trust"
	pb "github.com/purser/purser/proto/purser/v1"
)

// This file checks another controller's report of success.

// report returns the request object that says so, or nil.
func report(r *pb.Revocation) *pb.Observed {
	if r.GetObserved().GetReportedRevoked() {
		return r.GetObserved()
	}
	return r.GetPredecessorReport()
}

func reportUnchecked(r *pb.Revocation) bool { return report(r) != nil && r.GetReportCheck() == nil }

// Disputed reports whether a replica has accepted an old signer after the other controller reported success.
func Disputed(r *pb.Revocation) bool { return r.GetReportCheck().GetContradiction() != "" }

// checkQueuedReport does not wait for the revocation's turn, since the other controller has not.
func (d decider) checkQueuedReport() *fsm.Decision {
	if !reportUnchecked(d.r) || d.Line.ahead(d.r) == d.r.GetId() {
		return nil
	}
	d.targets = parseTargets(d.firstTargets())
	return d.checkReport()
}

// checkReport asks the replicas once after the report. Any later round can dispute it too.
func (d decider) checkReport() *fsm.Decision {
	if report(d.r) == nil || Disputed(d.r) {
		return nil
	}
	old := d.probedTargets().Where(predates(report(d.r)))
	// The engine forgets the last effect when the report is appended, so these answers are newer.
	answers, _ := d.Last.Result.(*trust.Answers)
	if reportUnchecked(d.r) {
		var ask *fsm.Decision
		// If the replicas cannot be asked, the step that needs them says why.
		if answers, ask = d.Ask(trust.Probe{Refuse: old, Links: d.links()}, d.now); ask != nil && ask.Wait == nil {
			return ask
		}
	}
	if answers == nil {
		return nil
	}
	var accepting []string
	for _, replica := range trust.CountedKubeAPIServers(answers.Round) {
		for _, signer := range old {
			accepting = append(accepting, trust.StillAccepting(replica, signer.Proto()))
		}
	}
	check := &pb.ReportCheck{Round: answers.Round}
	if accepting = slices.DeleteFunc(accepting, func(why string) bool { return why == "" }); len(accepting) > 0 {
		check.Contradiction = "HyperShift reported the old certificates revoked too early: " + strings.Join(accepting, "; ")
	} else if !reportUnchecked(d.r) {
		return nil
	}
	return fsm.Emit(d.event(eventCheckReport, &pb.RevocationEvent{ReportCheck: check}))
}
