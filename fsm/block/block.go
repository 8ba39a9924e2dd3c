// Package block has the machines that deny one user or credential on every API server replica, and end its sessions.
//
// Each block has a stream. The work is done by the cluster's list, which appends to the blocks' streams: any number of
// blocks then share one order, and one closing of each replica's connections.
package block

import (
	"github.com/purser/purser/fsm"
	pb "github.com/purser/purser/proto/purser/v1"
)

// The states. Only Blocked means proven.
const (
	Requested fsm.State = "Requested"
	// Published is in the agents' order.
	Published fsm.State = "Published"
	// Enforced is denied by every replica, but may have open sessions.
	Enforced fsm.State = "Enforced"
	Blocked  fsm.State = "Blocked"
	Lifted   fsm.State = "Lifted"
	Expired  fsm.State = "Expired"
	Rejected fsm.State = "Rejected"
)

const (
	eventRequest        = "request"
	eventAccept         = "accept"
	eventReplaceAdmin   = "replace-admin"
	eventDeleteSecret   = "delete-secret"
	eventPublish        = "publish"
	eventEnforce        = "enforce"
	eventEndSessions    = "end-sessions"
	eventProve          = "prove"
	eventRestartKubelet = "restart-kubelet"
	eventFinishKubelets = "finish-kubelets"
	eventLapse          = "lapse"
	eventLift           = "lift"
	eventExpire         = "expire"
	eventReject         = "reject"
)

// The kinds of target.
const (
	User        = pb.BlockTarget_KIND_USER
	Credential  = pb.BlockTarget_KIND_CREDENTIAL
	Token       = pb.BlockTarget_KIND_TOKEN
	TokenSecret = pb.BlockTarget_KIND_TOKEN_SECRET
	Sessions    = pb.BlockTarget_KIND_SESSIONS
)

var open = []fsm.State{Requested, Published, Enforced, Blocked}

// Machine is a block's transition table.
var Machine = fsm.Define("block", Requested,
	fsm.Edge(fsm.None, eventRequest, Requested),
	fsm.Edge(Requested, eventPublish, Published),
	fsm.Edge(Published, eventEnforce, Enforced),
	fsm.Edge(Enforced, eventProve, Blocked),

	fsm.Stay(eventAccept, Requested),
	fsm.Stay(eventReplaceAdmin, Requested),
	fsm.Stay(eventDeleteSecret, Requested),
	fsm.Stay(eventEndSessions, Enforced),
	fsm.Stay(eventRestartKubelet, Blocked),
	fsm.Stay(eventFinishKubelets, Blocked),

	// A replica has stopped denying, so the holder may have a new session.
	fsm.Join(open[1:], eventLapse, Requested),

	fsm.Edge(Requested, eventReject, Rejected),
	fsm.Join(open, eventLift, Lifted),
	fsm.Join(open, eventExpire, Expired),
)

// Lifecycle is the table with its rules.
var Lifecycle = fsm.Bind(Machine, fsm.Rules[*pb.Block]{Apply: apply, Describe: describe, Summarize: summarize})

// summarize keeps what lists filter by, and the target of a lifted block, which a later incident may deny again.
func summarize(b *pb.Block) *pb.Block {
	target := &pb.BlockTarget{User: b.GetTarget().GetUser()}
	if fsm.In(b, Lifted) {
		target = b.GetTarget()
	}
	return &pb.Block{State: b.GetState(), Cluster: b.GetCluster(), Target: target}
}

// Ended reports whether the block is in a final state.
func Ended(b *pb.Block) bool { return Machine.Final(fsm.State(b.GetState())) }

// Settled reports whether the block has been proven, and Purser has done what it can about the kubelets.
func Settled(b *pb.Block) bool {
	return b.GetProven() && (!b.GetTarget().GetKubelets() || b.GetKubeletsDone())
}

// ordered reports whether the agents deny the target.
func ordered(t *pb.BlockTarget) bool { return t.GetKind() != TokenSecret && t.GetKind() != Sessions }

func event(id, name string, payload *pb.BlockEvent) *pb.Record {
	return record(Machine.Stream(id), name, payload)
}

func record(stream, name string, payload *pb.BlockEvent) *pb.Record {
	r := &pb.Record{Stream: stream, Event: name}
	if payload != nil {
		r.Payload = &pb.Record_Block{Block: payload}
	}
	return r
}
