package revocation

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/class"
	"github.com/purser/purser/fsm/trust"
	pb "github.com/purser/purser/proto/purser/v1"
)

// This file is about a request object that HyperShift's controller serves. Purser then asks for no certificate and
// prunes nothing. It takes each step as it sees it happen, and the proof is the same as ever.

const reasonWaitingForController = "WaitingForController"

// follows reports whether the steps up to the prune are another controller's. A person ends that with force.
func follows(r *pb.Revocation) bool { return r.GetObserved() != nil && r.GetForced() == nil }

// Disputed reports whether a replica has accepted an old signer after the other controller reported success.
func Disputed(r *pb.Revocation) bool { return r.GetReportCheck().GetContradiction() != "" }

// Unproven reports whether the class has a signer that a finished request has pruned, and that still needs a proof.
func Unproven(c *pb.Class, revocationTime, now time.Time) bool {
	return slices.ContainsFunc(c.GetSigners(), func(s *pb.ClassSigner) bool {
		signer, err := trust.ParseCert(s.GetCertificate().GetDer())
		return err == nil && s.GetStanding() == pb.ClassSigner_STANDING_ACTIVE && signer.ValidAt(now) &&
			signer.NotBefore.Before(revocationTime)
	})
}

// cutoff is the time from which signers are new.
func cutoff(o *pb.Observed) time.Time {
	return cmp.Or(o.GetRevocationTime(), o.GetCreateTime()).AsTime()
}

// dated reports whether the targets are chosen by their dates, since the new signer may be there before the start.
func (d decider) dated() bool {
	return d.Spec.Delegated && (follows(d.r) || d.r.GetObserved().GetRevocationTime() != nil)
}

// predates reports whether a signer may be older than the request. Both times are in whole seconds, so in the very
// second of the request, the controller's own copy of the old signer decides.
func (d decider) predates(c *trust.Cert) bool {
	at, previous := cutoff(d.r.GetObserved()), d.r.GetObserved().GetPreviousSigner()
	return c.NotBefore.Before(at) || c.KeyID == previous.GetKeyId() || c.NotBefore.Equal(at) && previous == nil
}

// datedTargets narrows the targets to those from before the request. If all of those are revoked already, the last
// one stands for them.
func (d decider) datedTargets(all []*pb.Target) (targets []*pb.Target) {
	isOld := func(c *pb.Certificate) bool { return slices.ContainsFunc(trust.ParseLogged(c), d.predates) }
	targets = slices.DeleteFunc(all, func(t *pb.Target) bool { return !isOld(t.GetCertificate()) })
	if previous := d.r.GetObserved().GetPreviousSigner(); previous != nil &&
		!slices.ContainsFunc(targets, hasFingerprint(previous.GetFingerprint())) {
		targets = append(targets, d.target(previous))
	}
	for _, s := range slices.Backward(d.Class.GetSigners()) {
		if len(targets) == 0 && class.Revoked(s) && isOld(s.GetCertificate()) {
			targets = append(targets, d.target(s.GetCertificate()))
		}
	}
	return targets
}

// awaitServed keeps the class free until the other controller has begun, or the signer is replaced in another way.
func (d decider) awaitServed() *fsm.Decision {
	const ifNobody = "If no other controller serves such objects, set requests: drive and reload, or force the revocation"
	o := d.r.GetObserved()
	switch {
	case !follows(d.r):
		return nil
	case !d.Spec.Delegated:
		return fsm.Await(reasonWaitingForController, fmt.Sprintf("Purser only observes this request, since %s. "+
			"Beside HyperShift's operators, set signing: delegated. %s", o.GetWhy(), ifNobody)).Forcible(true)
	case o.GetRevocationTime() != nil || d.Signer.Usable() && d.Signer.Cert.NotBefore.After(cutoff(o)):
		return nil
	case o.GetDeleted():
		return d.awaitController("start")
	}
	return d.awaitController(fmt.Sprintf("start; Purser only observes, since %s. %s", o.GetWhy(), ifNobody))
}

func (d decider) awaitController(task string) *fsm.Decision {
	message := "waiting for HyperShift's revocation controller to " + task
	if d.r.GetObserved().GetDeleted() {
		message += ". The request object was deleted, so it never will: create another, or force the revocation"
	}
	return fsm.Await(reasonWaitingForController, message).Forcible(true)
}

func (d decider) awaitPrune() *fsm.Decision {
	if !follows(d.r) || d.r.GetPruned() || !slices.ContainsFunc(d.Bundle.Certs, d.isTarget) {
		return nil
	}
	task := "take the old signers out of ConfigMap " + d.Bundle.ConfigMap
	unseen := func(c *pb.LeafCopy) bool { return c.GetKey() != "tls.crt" }
	if holding := slices.DeleteFunc(slices.Clone(d.r.GetCopies()), unseen); len(holding) > 0 {
		task += ", which it does not do while an old certificate is in " + nameCopies(holding)
	}
	return d.awaitController(task)
}

// checkReport asks the replicas once the other controller has reported success. Any later round can dispute that too.
func (d decider) checkReport() *fsm.Decision {
	if !d.r.GetObserved().GetReportedRevoked() || Disputed(d.r) {
		return nil
	}
	// The engine forgets the last effect when the report is appended, so these answers are newer.
	answers, _ := d.Last.Result.(*trust.Answers)
	first := d.r.GetReportCheck() == nil
	if first {
		var ask *fsm.Decision
		if answers, ask = d.Ask(trust.Probe{Refuse: d.probedTargets(), Links: d.links()}, d.now); ask != nil {
			if ask.Wait != nil {
				return nil // the step that needs the replicas says why
			}
			return ask
		}
	}
	if answers == nil {
		return nil
	}
	var accepting []string
	for _, replica := range trust.CountedKubeAPIServers(answers.Round) {
		for _, t := range d.r.GetTargets() {
			if why := trust.StillAccepting(replica, t.GetCertificate()); why != "" {
				accepting = append(accepting, why)
			}
		}
	}
	check := &pb.ReportCheck{Round: answers.Round}
	if len(accepting) > 0 {
		check.Contradiction = "HyperShift reported the old certificates revoked too early: " + strings.Join(accepting, "; ")
	} else if !first {
		return nil
	}
	return fsm.Emit(d.event(eventCheckReport, &pb.RevocationEvent{ReportCheck: check}))
}
