package revocation

import (
	"cmp"
	"fmt"
	"slices"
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

// predates selects the signers that may be older than a request. Both times are in whole seconds, so in the very
// second of the request, the controller's own copy of the old signer decides.
func predates(o *pb.Observed) func(*trust.Cert) bool {
	at, previous := cutoff(o), o.GetPreviousSigner()
	return func(c *trust.Cert) bool {
		return c.NotBefore.Before(at) || c.KeyID == previous.GetKeyId() || c.NotBefore.Equal(at) && previous == nil
	}
}

// datedTargets narrows the targets to those from before the request, and those of a revocation that is superseded.
// If all of those are revoked already, the last one stands for them.
func (d decider) datedTargets(all []*pb.Target) (targets []*pb.Target) {
	isOld := func(c *pb.Certificate) bool {
		return slices.ContainsFunc(trust.ParseLogged(c), predates(d.r.GetObserved()))
	}
	targets = slices.DeleteFunc(all, func(t *pb.Target) bool {
		return !isOld(t.GetCertificate()) && !isTarget(d.Holder, t.GetCertificate().GetKeyId())
	})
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
