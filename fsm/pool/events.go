package pool

import (
	"github.com/purser/purser/fsm"
	pb "github.com/purser/purser/proto/purser/v1"
)

func event(pool, name string, payload *pb.PoolEvent) *pb.Record {
	return &pb.Record{Stream: Machine.Stream(pool), Event: name, Payload: &pb.Record_Pool{Pool: payload}}
}

// Pause returns no record for a pool that is paused.
func Pause(p *pb.Pool, reason string) []*pb.Record {
	if fsm.In(p, Paused) {
		return nil
	}
	return []*pb.Record{event(p.GetId(), eventPause, &pb.PoolEvent{Reason: reason})}
}

// Resume returns no record for a pool that is neither paused nor slowed.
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
