// Package projection is the fold of the log: the current state of every stream.
// State changes only by reading the log, whoever appended to it.
package projection

import (
	"context"
	"fmt"
	"iter"
	"slices"
	"sync"
	"time"

	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/logbook"
	pb "github.com/purser/purser/proto/purser/v1"
	"github.com/purser/purser/store"
)

// Projection is safe for concurrent use. The states that it hands out are shared,
// and nobody may change them.
type Projection struct {
	catalog fsm.Catalog
	journal *store.Journal

	mu      sync.RWMutex
	streams map[string]fsm.Stream
	// names has each machine's streams, oldest first.
	names map[string][]string
	// shared is false while Open runs, when states can be changed in place.
	shared    bool
	listeners []func(*pb.Record)
	trackers  map[string][]func(before, after fsm.Snapshot)
	// folds counts the runs of records that have been applied.
	folds uint64
	// Appended, if set, hears how each append went. Set it before the projection is shared.
	Appended func(took time.Duration, err error)
}

// Open verifies and folds the whole log.
func Open(ctx context.Context, log store.Log, machines fsm.Catalog, now func() time.Time) (*Projection, error) {
	l := &Projection{catalog: machines, streams: map[string]fsm.Stream{}, names: map[string][]string{}, trackers: map[string][]func(before, after fsm.Snapshot){}}
	journal, err := store.OpenJournal(ctx, log, now, l.apply)
	if err != nil {
		return nil, err
	}
	l.journal, l.shared = journal, true
	return l, nil
}

// Journal returns the records beneath the states.
func (l *Projection) Journal() *store.Journal { return l.journal }

// Catalog returns the machines.
func (l *Projection) Catalog() fsm.Catalog { return l.catalog }

// Listen calls f with each new record, once its commit shows in the states.
// f holds up all appends while it runs, and must not append.
func (l *Projection) Listen(f func(*pb.Record)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.listeners = append(l.listeners, f)
}

// Track keeps an index of a machine's streams. It calls f with each state now, and
// with each change before anyone can read it, so an index that is read after a
// stream is at least as new. before is nil for a new stream. f must not call the projection.
func (l *Projection) Track(machine string, f func(before, after fsm.Snapshot)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, name := range l.names[machine] {
		f(nil, l.streams[name].Snapshot)
	}
	l.trackers[machine] = append(l.trackers[machine], f)
}

func (l *Projection) apply(records []*pb.Record) error {
	listeners, err := l.fold(records)
	if err != nil {
		return err
	}
	for _, r := range records {
		for _, listen := range listeners {
			listen(r)
		}
	}
	return nil
}

func (l *Projection) fold(records []*pb.Record) ([]func(*pb.Record), error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.folds++
	for _, r := range records {
		s, known := l.streams[r.GetStream()]
		before := s.Snapshot
		if l.shared {
			s = s.Clone()
		}
		s, err := l.catalog.Advance(s, r)
		if err != nil {
			return nil, fmt.Errorf("record %d cannot be applied: %w", r.GetSeq(), err)
		}
		l.streams[r.GetStream()] = l.catalog.Shrink(r.GetMachine(), s)
		for _, track := range l.trackers[r.GetMachine()] {
			track(before, s.Snapshot)
		}
		if !known {
			l.names[r.GetMachine()] = append(l.names[r.GetMachine()], r.GetStream())
		}
	}
	return l.listeners, nil
}

// Peek returns what memory holds of a stream, which for a finished one may be its summary.
func (l *Projection) Peek(name string) fsm.Stream {
	l.mu.RLock()
	defer l.mu.RUnlock()
	return l.streams[name]
}

// Logbook returns what has happened to the log itself, or nil if nothing has.
func (l *Projection) Logbook() *pb.Logbook {
	book, _ := l.Peek(logbook.Stream).Snapshot.(*pb.Logbook)
	return book
}

// Get returns a stream's whole state.
func (l *Projection) Get(ctx context.Context, name string) (fsm.Stream, error) {
	return l.whole(ctx, l.Peek(name))
}

// whole rebuilds a summary's state from its records.
func (l *Projection) whole(ctx context.Context, s fsm.Stream) (fsm.Stream, error) {
	if !s.Summary {
		return s, nil
	}
	var rebuilt fsm.Stream
	for r, err := range l.journal.History(ctx, 0, s.LastSeq) {
		if err == nil {
			rebuilt, err = l.catalog.Advance(rebuilt, r.Record)
		}
		if err != nil {
			return fsm.Stream{}, err
		}
	}
	return rebuilt, nil
}

// Names returns a machine's streams, oldest first. A stream keeps its position for ever.
func (l *Projection) Names(machine string) []string {
	l.mu.RLock()
	defer l.mu.RUnlock()
	return slices.Clip(l.names[machine])
}

// AfterRestore returns the records that the machines need in the commit that records a restore.
func (l *Projection) AfterRestore() []*pb.Record { return l.Collect((*fsm.Lifecycle).AfterRestore) }

// Collect returns the records that need gives for each stream.
func (l *Projection) Collect(need func(*fsm.Lifecycle, fsm.Snapshot) []*pb.Record) (records []*pb.Record) {
	for _, machine := range l.catalog {
		for _, name := range l.Names(machine.Name()) {
			records = append(records, need(machine, l.Peek(name).Snapshot)...)
		}
	}
	return records
}

// History yields a stream's records after seq after. With follow, it goes on
// until the stream is final. A slow reader holds nothing but its position.
func (l *Projection) History(ctx context.Context, name string, after uint64, follow bool) iter.Seq2[store.Stored, error] {
	return func(yield func(store.Stored, error) bool) {
		for {
			size := l.journal.Size()
			s := l.Peek(name)
			for r, err := range l.journal.History(ctx, after, s.LastSeq) {
				if !yield(r, err) || err != nil {
					return
				}
				after = r.GetSeq()
			}
			if !follow || s.Final {
				return
			}
			if err := l.journal.Wait(ctx, size); err != nil {
				yield(store.Stored{}, err)
				return
			}
		}
	}
}

// All is History for every stream. With follow, it goes on until ctx ends.
func (l *Projection) All(ctx context.Context, after uint64, follow bool) iter.Seq2[store.Stored, error] {
	return func(yield func(store.Stored, error) bool) {
		for {
			for r, err := range l.journal.Range(ctx, after, l.journal.Size()) {
				if !yield(r, err) || err != nil {
					return
				}
				after = r.GetSeq()
			}
			if !follow {
				return
			}
			if err := l.journal.Wait(ctx, after); err != nil {
				yield(store.Stored{}, err)
				return
			}
		}
	}
}
