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
	if r.GetEvent() == eventCount { // new levels do not end a wait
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
		return "the pool was removed from the config"
	case name == eventConfigure:
		return fmt.Sprintf("size %d, %s on release", e.GetSpec().GetSize(), e.GetSpec().GetOnRelease())
	case name == eventCount:
		return fmt.Sprintf("%d ready, %d provisioning, %d reusable, %d claimed, %d failed; claims waiting: %d",
			l.GetReady(), l.GetProvisioning(), l.GetReusable(), l.GetClaimed(), l.GetFailed(), l.GetWaitingClaims())
	}
	return cmp.Or(e.GetReason(), e.GetAccount())
}

func event(pool, name string, payload *pb.PoolEvent) *pb.Record {
	return &pb.Record{Stream: Machine.Stream(pool), Event: name, Payload: &pb.Record_Pool{Pool: payload}}
}

// Pause pauses the pool. It returns no record if the pool is paused already.
func Pause(p *pb.Pool, reason string) []*pb.Record {
	if fsm.In(p, Paused) {
		return nil
	}
	return []*pb.Record{event(p.GetId(), eventPause, &pb.PoolEvent{Reason: reason})}
}

// Resume ends a pause and a backoff. It returns no record if the pool has neither.
func Resume(p *pb.Pool) []*pb.Record {
	if fsm.In(p, Active) && p.GetFailures() == 0 {
		return nil
	}
	return []*pb.Record{event(p.GetId(), eventResume, &pb.PoolEvent{})}
}

// ReasonRestored is why a pool and its accounts are paused after a restore.
const ReasonRestored = "the log was restored, and AWS may have moved on since the backup"

func afterRestore(p *pb.Pool) []*pb.Record { return Pause(p, ReasonRestored) }

// Configure records the pool's spec, which is nil for a pool that has left the config.
func Configure(id string, spec *pb.PoolSpec) *pb.Record {
	return event(id, eventConfigure, &pb.PoolEvent{Spec: spec})
}

// Count records new levels.
func Count(p *pb.Pool, levels *pb.PoolLevels) *pb.Record {
	return event(p.GetId(), eventCount, &pb.PoolEvent{Levels: levels})
}

// Try records that a pool in backoff asks for one more account.
func Try(p *pb.Pool) *pb.Record { return event(p.GetId(), eventTry, &pb.PoolEvent{}) }

// NoteFailure lengthens the pool's backoff. atBinding says that the account failed when it was claimed.
func NoteFailure(p *pb.Pool, account string, atBinding bool) *pb.Record {
	return event(p.GetId(), eventNoteFailure, &pb.PoolEvent{Account: account, AtBinding: atBinding})
}

// NoteSuccess ends the pool's backoff.
func NoteSuccess(p *pb.Pool, account string, atBinding bool) *pb.Record {
	return event(p.GetId(), eventNoteSuccess, &pb.PoolEvent{Account: account, AtBinding: atBinding})
}
