package revocation

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/trust"
	"github.com/purser/purser/fsm/words"
	pb "github.com/purser/purser/proto/purser/v1"
)

// This file is about HyperShift's other way to a certificate. A CertificateSigningRequest that waits while the signer
// is replaced would get a certificate of the new signer, for a key that may be the leaked one.

const (
	reasonSigningRequests = "SigningRequestsOpen"
	riskRequestServed     = "SigningRequestServed"
	maxNamedRequests      = 50
)

func (d decider) guardsRequests() bool { return d.Spec.SignsRequests() && !d.r.GetRoutine() }

// began is the time before which a request may be the holder's.
func (d decider) began() time.Time {
	if d.r.GetObserved() != nil {
		return cutoff(d.r.GetObserved())
	}
	return d.r.GetStartTime().AsTime()
}

// waiting spares a later request only where Purser may be following the revocation long after it took place.
func (d decider) waiting(list *trust.SigningRequests) []trust.SigningRequest {
	return slices.DeleteFunc(slices.Clone(list.Requests), func(r trust.SigningRequest) bool {
		return r.Issued != nil || d.r.GetObserved() != nil && r.Created.After(d.began())
	})
}

// survivors returns the class's signers that outlive the revocation. The platform may have made more than one.
func (d decider) survivors() trust.Certs {
	return d.Held().Where(func(c *trust.Cert) bool { return !d.isTarget(c) && d.revocable(c) })
}

// slipped names the requests from before the revocation whose certificates outlive it, or may: a client can delete its
// request once it has the certificate.
func (d decider) slipped(list *trust.SigningRequests) (names []string) {
	for _, r := range list.Requests {
		older := !r.Created.After(d.began()) || slices.Contains(d.r.GetOpenSigningRequests(), r.Name)
		if r.Issued != nil && older && d.survivors().SignerOf(r.Issued) != nil {
			names = append(names, r.Name)
		}
	}
	return append(names, slices.DeleteFunc(slices.Clone(d.r.GetOpenSigningRequests()), list.Has)...)
}

// settle records each open request that is seen to have ended with no lasting certificate, or returns nil.
func (d decider) settle(list *trust.SigningRequests) *fsm.Decision {
	closing, _ := d.Last.Result.(*trust.Closing)
	settled := slices.DeleteFunc(slices.Clone(d.r.GetOpenSigningRequests()), func(name string) bool {
		i := slices.IndexFunc(list.Requests, func(r trust.SigningRequest) bool { return r.Name == name })
		if i >= 0 {
			return list.Requests[i].Issued == nil || d.targets.SignerOf(list.Requests[i].Issued) == nil
		}
		return !slices.Contains(list.Ended, name) && (closing == nil || !slices.Contains(closing.Closed, name))
	})
	if len(settled) == 0 {
		return nil
	}
	return fsm.Emit(d.event(eventSettleRequests, &pb.RevocationEvent{SigningRequests: settled}))
}

func nameAll(names []string) string { return words.List(names, maxNamedRequests, ", ", same) }

func nameRequests(requests []trust.SigningRequest) string {
	return words.List(requests, maxNamedRequests, ", ", func(r trust.SigningRequest) string { return r.Name })
}

func (d decider) close(waiting []trust.SigningRequest) *fsm.Decision {
	effect, intent := trust.CloseSigningRequests{Requests: waiting, Revocation: d.r.GetId()}, &pb.RevocationEvent{}
	for _, r := range waiting {
		if !slices.Contains(d.r.GetOpenSigningRequests(), r.Name) {
			intent.SigningRequests = append(intent.SigningRequests, r.Name)
		}
	}
	if len(intent.GetSigningRequests()) == 0 {
		return fsm.Do(effect)
	}
	return fsm.DoOnce(effect, d.event(eventCloseRequests, intent))
}

// closeRequestsEarly goes before the new signer. It only tries, since a failure must not keep the leak open.
func (d decider) closeRequestsEarly() *fsm.Decision {
	if !d.guardsRequests() {
		return nil
	}
	list, ask := fsm.Answer[*trust.SigningRequests](d.Feedback, trust.ListSigningRequests{})
	if ask != nil || list.Problem != "" {
		return ask
	}
	_, tried := d.Last.Result.(*trust.Closing)
	if waiting := d.waiting(list); len(waiting) > 0 && !tried {
		return cmp.Or(d.settle(list), d.close(waiting))
	}
	return d.settle(list)
}

// closeRequests goes before the proof.
func (d decider) closeRequests() *fsm.Decision {
	if !d.guardsRequests() || d.mustEndSessions() {
		return nil
	}
	list, ask := fsm.Answer[*trust.SigningRequests](d.Feedback, trust.ListSigningRequests{})
	if ask != nil {
		return ask
	}
	closing, tried := d.Last.Result.(*trust.Closing)
	switch settle, waiting, slipped := d.settle(list), d.waiting(list), d.slipped(list); {
	case list.Problem != "":
		return fsm.Await(fsm.ReasonCallFailed, list.Problem)
	case settle != nil:
		return settle
	case len(slipped) > 0 && d.r.GetObserved() == nil:
		return d.revokeSurvivors(slipped)
	case len(waiting) == 0:
		return nil
	case tried:
		return fsm.Await(reasonSigningRequests, fmt.Sprintf("CertificateSigningRequest %s could still get a certificate "+
			"of the new signer: deny it, or delete it if it is approved. Purser could not: %s",
			nameRequests(waiting), cmp.Or(closing.Problem, "a finalizer keeps it")))
	default:
		return d.close(waiting)
	}
}

func (d decider) revokeSurvivors(slipped []string) *fsm.Decision {
	lost := &pb.RevocationEvent{Message: describeSlipped(slipped) + ", so that is revoked too"}
	for _, signer := range d.survivors() {
		lost.Targets = append(lost.Targets, d.target(signer.Proto()))
	}
	settled := &pb.RevocationEvent{SigningRequests: slipped}
	return fsm.Emit(d.event(eventLoseSigner, lost), d.event(eventSettleRequests, settled))
}

func describeSlipped(names []string) string {
	return "CertificateSigningRequest " + nameAll(names) +
		" is older than the revocation, and got or may have got a certificate of the new signer"
}

// requestRisks lists the class's requests and approvals. closeRequests has listed them in this step.
func (d decider) requestRisks(add func(reason, format string, args ...any)) {
	list, listed := d.Seen[trust.ListSigningRequests{}].(*trust.SigningRequests)
	if !listed {
		return
	}
	if slipped := d.slipped(list); len(slipped) > 0 {
		add(riskRequestServed, "%s. Unless you know who has its key, run: purser revoke --cluster %s --class %s --wait",
			describeSlipped(slipped), d.Spec.Cluster, d.Spec.Name)
	}
	var fates []string
	for _, name := range slices.DeleteFunc(slices.Clone(d.r.GetClosedSigningRequests()), list.Has) {
		fates = append(fates, name+" was waiting, and got no certificate that works")
	}
	for _, r := range list.Requests {
		fates = append(fates, r.Name+d.fateOf(r))
	}
	if len(fates) > 0 {
		add("SigningRequests", "The class's CertificateSigningRequests: %s.", words.List(fates, maxNamedRequests, "; ", same))
	}
	if len(list.Approvals) > 0 {
		add("SigningApprovals", "%s.", d.describeApprovals(list.Approvals))
	}
	if list.Denied != "" {
		add("SigningRequestsUnchecked", "%s.", uncheckedRequests(list))
	}
}

func same(text string) string { return text }

func (d decider) fateOf(r trust.SigningRequest) string {
	switch {
	case r.Issued == nil:
		return " is newer than the request, and waits"
	case d.survivors().SignerOf(r.Issued) != nil:
		return " has a certificate of a new signer, which works"
	}
	return " has a certificate of an old signer, which no longer works"
}

func (d decider) describeApprovals(names []string) string {
	return fmt.Sprintf("In namespace %s, CertificateSigningRequestApproval %s approves the next "+
		"CertificateSigningRequest of its name, from anyone: delete each that is not needed",
		d.Spec.Namespace, nameAll(names))
}

func uncheckedRequests(list *trust.SigningRequests) string {
	return "A waiting CertificateSigningRequest, or a CertificateSigningRequestApproval, may give the holder a " +
		"certificate of the new signer, and Purser cannot list them: " + string(list.Denied)
}
