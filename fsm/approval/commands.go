package approval

import (
	pb "github.com/purser/purser/proto/purser/v1"
)

func event(a *pb.Approval, name, message string) *pb.Record {
	payload := &pb.Record_Approval{Approval: &pb.ApprovalEvent{Message: message}}
	return &pb.Record{Stream: Machine.Stream(a.GetId()), Event: name, Payload: payload}
}

// Request returns the record that holds a request.
func Request(a *pb.Approval) *pb.Record {
	r := event(a, EventRequest, "")
	r.GetApproval().Approval = a
	return r
}

// Approve returns the record of a consent, with the approver as its actor.
func Approve(a *pb.Approval, consent *pb.Consent) *pb.Record {
	r := event(a, eventApprove, consent.GetReason())
	if consent.GetOverride() {
		r.Event = EventOverride
	}
	r.Actor, r.Consent = consent.GetApprover(), consent
	return r
}

// Run returns the record that uses an approval up. It belongs in the commit of the request's own records.
func Run(a *pb.Approval) *pb.Record { return event(a, eventRun, "") }

// Fail returns the record which says why an approved request cannot run.
func Fail(a *pb.Approval, why string) *pb.Record { return event(a, eventFail, why) }

// Reject returns the record that ends an approval whose request has not run.
func Reject(a *pb.Approval, reason string) *pb.Record { return event(a, eventReject, reason) }
