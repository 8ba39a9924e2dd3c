// Package approval is the machine that holds a request until a second person agrees.
package approval

import (
	"cmp"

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
var Lifecycle = fsm.Bind(Machine, fsm.Rules[*pb.Approval]{Apply: apply})

func apply(a *pb.Approval, r *pb.Record) (*pb.Approval, error) {
	a = cmp.Or(a, r.GetApproval().GetApproval(), &pb.Approval{})
	a.State = r.GetToState()
	return a, nil
}
