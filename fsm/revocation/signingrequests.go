package revocation

import (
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

// servedLate returns the requests from before the revocation whose certificates outlive it.
func (d decider) servedLate(list *trust.SigningRequests) []trust.SigningRequest {
	return slices.DeleteFunc(slices.Clone(list.Requests), func(r trust.SigningRequest) bool {
		return r.Issued == nil || r.Created.After(d.began()) || !r.Issued.IssuedBy(d.Signer.Cert)
	})
}

func nameRequests(requests []trust.SigningRequest) string {
	return words.List(requests, maxNamedRequests, ", ", func(r trust.SigningRequest) string { return r.Name })
}

func (d decider) close(waiting []trust.SigningRequest) *fsm.Decision {
	effect, intent := trust.CloseSigningRequests{Requests: waiting, Revocation: d.r.GetId()}, &pb.RevocationEvent{}
	for _, r := range waiting {
		if !slices.Contains(d.r.GetClosedSigningRequests(), r.Name) {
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
	if _, tried := d.Last.Result.(*trust.Closing); tried || !d.guardsRequests() {
		return nil
	}
	list, ask := fsm.Answer[*trust.SigningRequests](d.Feedback, trust.ListSigningRequests{})
	if ask != nil {
		return ask
	}
	if waiting := d.waiting(list); len(waiting) > 0 {
		return d.close(waiting)
	}
	return nil
}

// closeRequests goes before the proof. If a request has slipped through, the new signer is revoked too.
func (d decider) closeRequests() *fsm.Decision {
	if !d.guardsRequests() || d.mustEndSessions() {
		return nil
	}
	list, ask := fsm.Answer[*trust.SigningRequests](d.Feedback, trust.ListSigningRequests{})
	if ask != nil {
		return ask
	}
	closing, tried := d.Last.Result.(*trust.Closing)
	switch waiting, served := d.waiting(list), d.servedLate(list); {
	case list.Problem != "":
		return fsm.Await(fsm.ReasonCallFailed, list.Problem)
	case len(served) > 0 && d.r.GetObserved() == nil:
		return fsm.Emit(d.event(eventLoseSigner, &pb.RevocationEvent{
			Targets: []*pb.Target{d.target(d.r.GetNewSigner())},
			Message: "CertificateSigningRequest " + nameRequests(served) + " is older than the revocation, " +
				"and got a certificate of the new signer, so that is revoked too",
		}))
	case len(waiting) == 0:
		return nil
	case tried && closing.Problem != "":
		return fsm.Await(reasonSigningRequests, fmt.Sprintf("CertificateSigningRequest %s could still get a certificate "+
			"of the new signer: deny or delete it. Purser could not: %s", nameRequests(waiting), closing.Problem))
	default:
		return d.close(waiting)
	}
}

// requestRisks lists the class's requests and approvals. closeRequests has listed them in this step.
func (d decider) requestRisks(add func(reason, format string, args ...any)) {
	list, listed := d.Seen[trust.ListSigningRequests{}].(*trust.SigningRequests)
	if !listed {
		return
	}
	if served := d.servedLate(list); len(served) > 0 {
		add(riskRequestServed, "CertificateSigningRequest %s is older than the revocation, and got a certificate of the "+
			"new signer. Unless you know who has its key, run: purser revoke --cluster %s --class %s --wait",
			nameRequests(served), d.Spec.Cluster, d.Spec.Name)
	}
	var fates []string
	for _, name := range d.r.GetClosedSigningRequests() {
		if !slices.ContainsFunc(list.Requests, func(r trust.SigningRequest) bool { return r.Name == name }) {
			fates = append(fates, name+" was waiting, and is denied or deleted")
		}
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
	case r.Issued.IssuedBy(d.Signer.Cert):
		return " has a certificate of the new signer, which works"
	}
	return " has a certificate of an old signer, which no longer works"
}

func (d decider) describeApprovals(names []string) string {
	return fmt.Sprintf("In namespace %s, CertificateSigningRequestApproval %s approves the next "+
		"CertificateSigningRequest of its name, from anyone: delete each that is not needed",
		d.Spec.Namespace, words.List(names, maxNamedRequests, ", ", same))
}

func uncheckedRequests(list *trust.SigningRequests) string {
	return "A waiting CertificateSigningRequest, or a CertificateSigningRequestApproval, may give the holder a " +
		"certificate of the new signer, and Purser cannot list them: " + string(list.Denied)
}
