// Package notice says which records and which stalls people are notified of, and in what words.
//
// A record's notifications depend only on the log up to that record, so they are the same however late they are read.
package notice

import (
	"context"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/purser/purser/fsm"
	pb "github.com/purser/purser/proto/purser/v1"
	"github.com/purser/purser/server/internal/projection"
)

// These two spare a long stream a replay, and a large selector a listing, for each of its records.
const (
	cachedStreams = 256
	cachedBatches = 64
)

// Reader finds the notifications in a log. It is for one goroutine.
type Reader struct {
	log     *projection.Projection
	streams *lru.Cache[string, fsm.Stream]
	batches *lru.Cache[batchKey, *batch]
}

// NewReader returns a reader with empty caches.
func NewReader(log *projection.Projection) *Reader {
	streams, _ := lru.New[string, fsm.Stream](cachedStreams) // only a size below 1 fails
	batches, _ := lru.New[batchKey, *batch](cachedBatches)
	return &Reader{log: log, streams: streams, batches: batches}
}

// moment is the log up to the record seq. A read that fails returns nil and sets err, and the result must be dropped.
type moment struct {
	*Reader
	ctx context.Context
	seq uint64
	err error
}

// state returns the state of a machine's stream at the moment, or nil.
func state[S fsm.Snapshot](m *moment, machine *fsm.Machine, id string) S {
	return stateAt[S](m, machine.Stream(id), m.seq)
}

func stateAt[S fsm.Snapshot](m *moment, stream string, seq uint64) S {
	var s fsm.Stream
	if m.err == nil {
		s, m.err = m.replay(m.ctx, stream, seq)
	}
	typed, _ := s.Snapshot.(S)
	return typed
}

func (r *Reader) replay(ctx context.Context, stream string, seq uint64) (fsm.Stream, error) {
	latest := r.log.Peek(stream)
	if latest.LastSeq <= seq && !latest.Summary {
		return latest, nil
	}
	s, _ := r.streams.Get(stream)
	if s.LastSeq > seq {
		s = fsm.Stream{}
	}
	machine, _ := fsm.SplitStream(stream)
	s = r.log.Catalog().Clone(machine, s)
	for record, err := range r.log.Journal().History(ctx, s.LastSeq, latest.LastSeq) {
		if err == nil && record.GetSeq() > seq {
			break
		}
		if err == nil {
			s, err = r.log.Catalog().Advance(s, record.Record)
		}
		if err != nil {
			return fsm.Stream{}, err
		}
	}
	r.streams.Add(stream, s)
	return s, nil
}

// neighbour returns the record before (step -1) or after (step +1) r, or nil if that is not of r's commit.
// A commit's records share their time, and can be read as soon as the first can.
func (m *moment) neighbour(r *pb.Record, step int) *pb.Record {
	seq := r.GetSeq() + 1
	if step < 0 {
		seq = r.GetSeq() - 1
	}
	if seq == 0 || seq > m.log.Journal().Size() || m.err != nil {
		return nil
	}
	for other, err := range m.log.Journal().Range(m.ctx, seq-1, seq) {
		if m.err = err; err == nil && other.GetTime().AsTime().Equal(r.GetTime().AsTime()) {
			return other.Record
		}
	}
	return nil
}
