// Package approval is the machine that holds a request until a second person agrees.
package approval

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/purser/purser/fsm"
	pb "github.com/purser/purser/proto/purser/v1"
)

// The states.
const (
	Pending  fsm.State = "Pending"
	Approved fsm.State = "Approved"
	Done     fsm.State = "Done"
	Failed   fsm.State = "Failed"
	Rejected fsm.State = "Rejected"
	Expired  fsm.State = "Expired"
)

// The events that others look for.
const (
	EventRequest  = "request"
	EventOverride = "override"
)

const (
	eventApprove = "approve"
	eventRun     = "run"
	eventFail    = "fail"
	eventReject  = "reject"
	eventExpire  = "expire"
)

var open = []fsm.State{Pending, Approved}

// Machine is the transition table.
var Machine = fsm.Define("approval", Pending,
	fsm.Edge(fsm.None, EventRequest, Pending),
	fsm.Edge(Pending, eventApprove, Approved),
	fsm.Edge(Pending, EventOverride, Approved),
	fsm.Edge(Approved, eventRun, Done),
	fsm.Edge(Approved, eventFail, Failed),
	fsm.Join(open, eventReject, Rejected),
	fsm.Join(open, eventExpire, Expired),
)

// Lifecycle is the table with its rules.
var Lifecycle = fsm.Bind(Machine, fsm.Rules[*pb.Approval]{
	Apply: apply, Describe: describe, Summarize: summarize, AfterRestore: afterRestore,
})

// Ended reports whether the approval is in a final state.
func Ended(a *pb.Approval) bool { return Machine.Final(fsm.State(a.GetState())) }

// Open reports whether the request may still run. That ends on time, even if the expiry is not recorded yet.
func Open(a *pb.Approval, now time.Time) bool {
	return fsm.In(a, open...) && now.Before(a.GetExpireTime().AsTime())
}

// Decide returns an approval's next step.
func Decide(a *pb.Approval, now time.Time) *fsm.Decision {
	switch {
	case Open(a, now):
		return &fsm.Decision{RestUntil: a.GetExpireTime().AsTime()}
	case fsm.In(a, Pending):
		return fsm.Emit(event(a, eventExpire, "nobody approved it in time"))
	case fsm.In(a, Approved):
		return fsm.Emit(event(a, eventExpire, "it was approved, but the request was not repeated in time"))
	}
	return &fsm.Decision{}
}

func afterRestore(a *pb.Approval) []*pb.Record {
	if Ended(a) {
		return nil
	}
	return []*pb.Record{event(a, eventExpire, "the log was restored, and it may have been used or rejected "+
		"since the backup")}
}

// summarize keeps what lists filter by, and what says who may see the approval.
func summarize(a *pb.Approval) *pb.Approval {
	summary := &pb.Approval{Id: a.GetId(), State: a.GetState(), Requester: a.GetRequester(), Clusters: a.GetClusters()}
	if a.GetRequest().GetIssue() != nil {
		summary.Request = a.GetRequest()
	}
	return summary
}

func apply(a *pb.Approval, r *pb.Record) (*pb.Approval, error) {
	e := r.GetApproval()
	switch r.GetEvent() {
	case EventRequest:
		if a = proto.CloneOf(e.GetApproval()); a == nil {
			return nil, errors.New("the record describes no request")
		}
		_, a.Id = fsm.SplitStream(r.GetStream())
		a.Requester, a.CreateTime = r.GetActor(), r.GetTime()
	case eventApprove, EventOverride:
		if err := checkConsent(a, r); err != nil {
			return nil, err
		}
		a.Consent = r.GetConsent()
	case eventReject:
		a.Rejecter, a.Message = r.GetActor(), e.GetMessage()
	case eventFail, eventExpire:
		a.Message = e.GetMessage()
	}
	if a.State = r.GetToState(); Ended(a) {
		a.EndTime = r.GetTime()
	}
	return a, nil
}

// checkConsent lets an auditor's replay find an approval that had no second person.
func checkConsent(a *pb.Approval, r *pb.Record) error {
	switch consent, override := r.GetConsent(), r.GetEvent() == EventOverride; {
	case consent.GetApproval() != a.GetId() || consent.GetOverride() != override ||
		!proto.Equal(consent.GetApprover(), r.GetActor()):
		return errors.New("the consent is not that of this record")
	case override && strings.TrimSpace(consent.GetReason()) == "":
		return errors.New("an override needs a reason")
	case !override && r.GetActor().GetName() == a.GetRequester().GetName():
		return errors.New("the approver is the requester")
	}
	return nil
}

// describe says in one line what a record of this machine means.
func describe(r *pb.Record) string {
	e := r.GetApproval()
	text, message := "", e.GetMessage()
	switch who := r.GetActor().GetName(); r.GetEvent() {
	case EventRequest:
		text, message = e.GetApproval().GetSummary(), e.GetApproval().GetReason()
	case eventApprove:
		text = fmt.Sprintf("%s approves the request of %s", who, r.GetConsent().GetRequester().GetName())
	case EventOverride:
		text = fmt.Sprintf("%s overrides the rule for the request of %s", who, r.GetConsent().GetRequester().GetName())
	case eventReject:
		text = who + " rejects the request"
	case eventRun:
		text = "the request has run"
	default:
		return message
	}
	if message == "" {
		return text
	}
	return text + ": " + message
}
