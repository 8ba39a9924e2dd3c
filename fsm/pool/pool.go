// Package pool is the machine for a stock of AWS accounts: its size, its levels, and its backoff
// after failures. Package allocation decides when a pool needs more accounts.
package pool

import (
	"cmp"
	"fmt"

	"github.com/purser/purser/fsm"
	pb "github.com/purser/purser/proto/purser/v1"
)

// The states of a pool.
const (
	Active fsm.State = "Active"
	Paused fsm.State = "Paused"
)

// What a pool does with an account once it is cleaned.
const (
	OnReleaseReuse = "reuse"
	OnReleaseClose = "close"
)

const (
	eventConfigure   = "configure"
	eventCount       = "count"
	eventNoteFailure = "note-failure"
	eventTry         = "try"
	eventNoteSuccess = "note-success"
	eventPause       = "pause"
	eventResume      = "resume"
)

// Machine is the transition table of a pool.
var Machine = fsm.Define("pool", Active,
	fsm.Edge(fsm.None, eventConfigure, Active),
	fsm.Stay(eventConfigure, Active, Paused),
	fsm.Stay(eventCount, Active, Paused),
	fsm.Stay(eventNoteFailure, Active, Paused),
	fsm.Stay(eventNoteSuccess, Active, Paused),
	fsm.Stay(eventTry, Active),
	fsm.Edge(Active, eventPause, Paused),
	fsm.Join([]fsm.State{Active, Paused}, eventResume, Active),
)

// Lifecycle is the table with its rules.
var Lifecycle = fsm.Bind(Machine, fsm.Rules[*pb.Pool]{Apply: apply, Describe: describe, AfterRestore: afterRestore})

func apply(p *pb.Pool, r *pb.Record) (*pb.Pool, error) {
	if p == nil {
		_, id := fsm.SplitStream(r.GetStream())
		p = &pb.Pool{Id: id, Levels: &pb.PoolLevels{}}
	}
	p.State = r.GetToState()
	if r.GetEvent() == eventCount { // what it waits for has not changed
		p.Levels = r.GetPool().GetLevels()
		return p, nil
	}
	if p.Wait = fsm.WaitAfter(r, p.GetUpdateTime()); p.Wait == nil {
		p.UpdateTime = r.GetTime()
	}
	switch e := r.GetPool(); r.GetEvent() {
	case eventConfigure:
		p.Spec = e.GetSpec()
	case eventPause:
		p.PauseReason = e.GetReason()
	case eventNoteFailure:
		p.Failures, p.FailureTime = p.GetFailures()+1, r.GetTime()
		p.FailedAtBinding = p.GetFailedAtBinding() || e.GetAtBinding()
	case eventTry:
		p.TryTime = r.GetTime()
	case eventResume:
		p.PauseReason = ""
		fallthrough
	case eventNoteSuccess:
		p.Failures, p.FailureTime, p.TryTime, p.FailedAtBinding = 0, nil, nil, false
	}
	return p, nil
}

func describe(r *pb.Record) string {
	name, e := r.GetEvent(), r.GetPool()
	switch l := e.GetLevels(); {
	case name == eventConfigure && e.GetSpec() == nil:
		return "it has left the config"
	case name == eventConfigure:
		return fmt.Sprintf("size %d, %s on release", e.GetSpec().GetSize(), e.GetSpec().GetOnRelease())
	case name == eventCount:
		return fmt.Sprintf("%d ready, %d provisioning, %d reusable, %d claimed, %d failed; claims waiting: %d",
			l.GetReady(), l.GetProvisioning(), l.GetReusable(), l.GetClaimed(), l.GetFailed(), l.GetWaitingClaims())
	}
	return cmp.Or(e.GetReason(), e.GetAccount())
}
