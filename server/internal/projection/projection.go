// Package projection is the fold of the log: the current state of every stream.
// State changes only by reading the log, whoever appended to it.
package projection

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"sync"
	"time"

	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/logbook"
	pb "github.com/purser/purser/proto/purser/v1"
	"github.com/purser/purser/store"
)

// Projection is safe for concurrent use. The states that it hands out are shared, and nobody may change them.
type Projection struct {
	catalog fsm.Catalog
	journal *store.Journal

	// rolls has an entry for each machine. The map does not change once it is made.
	rolls   map[string]*roll
	rebuilt rebuilt

	mu     sync.RWMutex
	states *states
	shelf  shelf
	// shared is false while Open runs, when states can be changed in place.
	shared    bool
	listeners []func(*pb.Record)
	trackers  map[string][]func(before, after fsm.Snapshot)
	// folds counts the runs of records that have been applied.
	folds uint64
	// Appended, if set, hears how each append went. Set it before the projection is shared.
	Appended func(took time.Duration, err error)
	// Guard, if set, holds commands for approval. It is here so that no transport can submit one without it.
	// Set it before the projection is shared.
	Guard Guard
	// Now is the clock of the records.
	Now func() time.Time
}

// Guard knows the approval rules in force.
type Guard interface {
	// Holds returns the actions by which rules hold the deeds of one request, if any, and how long its approval lasts.
	Holds(deeds []*pb.Deed) (actions []string, expireAfter time.Duration)
}

// Open verifies and folds the whole log. Without scratch, the record-only streams stay in memory too.
func Open(
	ctx context.Context, log store.Log, machines fsm.Catalog, now func() time.Time, scratch Scratch,
) (*Projection, error) {
	p := &Projection{catalog: machines, rolls: map[string]*roll{}, states: newStates(), Now: now}
	p.trackers, p.shelf = map[string][]func(before, after fsm.Snapshot){}, newShelf(scratch)
	for _, machine := range machines {
		p.rolls[machine.Name()] = &roll{Lifecycle: machine, counts: map[fsm.State]int{}, positions: map[string]int{}}
	}
	journal, err := store.OpenJournal(ctx, log, now, p.position, p.apply)
	if err != nil {
		return nil, err
	}
	p.journal, p.shared = journal, true
	return p, nil
}

// Journal returns the records beneath the states.
func (p *Projection) Journal() *store.Journal { return p.journal }

// Catalog returns the machines.
func (p *Projection) Catalog() fsm.Catalog { return p.catalog }

// Listen calls f with each new record, once its commit shows in the states.
// f holds up all appends while it runs, and must not append.
func (p *Projection) Listen(f func(*pb.Record)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.listeners = append(p.listeners, f)
}

// Track keeps an index of a machine's streams. It calls f with each state now, and
// with each change before anyone can read it, so an index that is read after a
// stream is at least as new. before is nil for a new stream. f must not call the projection.
func (p *Projection) Track(machine string, f func(before, after fsm.Snapshot)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, name := range p.rolls[machine].names {
		f(nil, p.stream(name).Snapshot)
	}
	p.trackers[machine] = append(p.trackers[machine], f)
}

func (p *Projection) apply(records []*pb.Record) error {
	listeners, err := p.fold(records)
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

func (p *Projection) fold(records []*pb.Record) ([]func(*pb.Record), error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.folds++
	for _, r := range records {
		name := r.GetStream()
		s, roll := p.stream(name), p.rollOf(name)
		before, from := s.Snapshot, s.State()
		if p.shared {
			s = p.catalog.Clone(r.GetMachine(), s)
		}
		s, err := p.catalog.Advance(s, r)
		if errors.Is(err, fsm.ErrOutOfTurn) {
			return nil, fmt.Errorf("%w at record %d: %w", store.ErrDamaged, r.GetSeq(), err)
		} else if err != nil {
			return nil, fmt.Errorf("record %d cannot be applied: %w", r.GetSeq(), err)
		}
		kept := p.catalog.Shrink(r.GetMachine(), s)
		if roll.RecordOnly {
			p.shelf.put(name, kept)
		} else {
			p.states.put(name, kept, roll)
		}
		roll.note(name, from, kept, p.states.finished)
		for _, track := range p.trackers[r.GetMachine()] {
			track(before, s.Snapshot)
		}
	}
	return p.listeners, nil
}

// Peek returns what memory holds of a stream, which for a finished one may be its summary.
func (p *Projection) Peek(name string) fsm.Stream {
	p.mu.RLock()
	defer p.mu.RUnlock()
	return p.stream(name)
}

// stream needs the lock.
func (p *Projection) stream(name string) fsm.Stream {
	roll := p.rollOf(name)
	if roll != nil && roll.RecordOnly {
		return p.shelf.get(name, roll)
	}
	return p.states.get(name, roll)
}

// End returns the seq of the record that has made a stream final, or 0. It unpacks no state.
func (p *Projection) End(name string) (seq uint64) {
	p.mu.RLock()
	defer p.mu.RUnlock()
	if p.states.finished(name) {
		_, seq = p.states.position(name)
	}
	return seq
}

// Waits reports whether a stream has a recorded wait. It unpacks no state, since one that waits is never packed.
func (p *Projection) Waits(name string) bool {
	p.mu.RLock()
	defer p.mu.RUnlock()
	return p.states.open[name].Wait() != nil
}

// position is the projection as a store.Positions.
func (p *Projection) position(name string) (version, seq uint64) {
	p.mu.RLock()
	defer p.mu.RUnlock()
	return p.positionOf(name)
}

// positionOf needs the lock.
func (p *Projection) positionOf(name string) (version, seq uint64) {
	if roll := p.rollOf(name); roll != nil && roll.RecordOnly {
		s := p.shelf.get(name, roll)
		return s.Version, s.LastSeq
	}
	return p.states.position(name)
}

// Logbook returns what has happened to the log itself, or nil if nothing has.
func (p *Projection) Logbook() *pb.Logbook {
	book, _ := p.Peek(logbook.Stream).Snapshot.(*pb.Logbook)
	return book
}

// Get returns a stream's whole state.
func (p *Projection) Get(ctx context.Context, name string) (fsm.Stream, error) {
	return p.whole(ctx, p.Peek(name))
}

// AfterRestore returns the records that the machines need in the commit that records a restore.
func (p *Projection) AfterRestore() []*pb.Record {
	return p.Collect(func(m *fsm.Lifecycle, s fsm.Snapshot) []*pb.Record { return m.AfterRestore(s) })
}

// Collect returns the records that need gives for each stream that is not final.
func (p *Projection) Collect(need func(*fsm.Lifecycle, fsm.Snapshot) []*pb.Record) (records []*pb.Record) {
	for _, machine := range p.catalog {
		for _, name := range p.Unfinished(machine.Name()) {
			records = append(records, need(machine, p.Peek(name).Snapshot)...)
		}
	}
	return records
}

// Records yields stored records, oldest first.
type Records = iter.Seq2[store.Stored, error]

// History yields a stream's records after seq after. With follow, it goes on
// until the stream is final. A slow reader holds nothing but its position.
func (p *Projection) History(ctx context.Context, name string, after uint64, follow bool) Records {
	return p.tail(ctx, after, func(after uint64) (Records, uint64, bool) {
		size := p.journal.Size()
		s := p.Peek(name)
		return p.journal.History(ctx, after, s.LastSeq), size, follow && !s.Final
	})
}

// All is History for every stream. With follow, it goes on until ctx ends.
func (p *Projection) All(ctx context.Context, after uint64, follow bool) Records {
	return p.tail(ctx, after, func(after uint64) (Records, uint64, bool) {
		size := p.journal.Size()
		return p.journal.Range(ctx, after, size), size, follow
	})
}

// tail yields what read returns and, while read expects more, reads again once the log has outgrown size.
func (p *Projection) tail(
	ctx context.Context, after uint64, read func(after uint64) (_ Records, size uint64, more bool),
) Records {
	return func(yield func(store.Stored, error) bool) {
		for {
			records, size, more := read(after)
			for r, err := range records {
				if !yield(r, err) || err != nil {
					return
				}
				after = r.GetSeq()
			}
			if !more {
				return
			}
			if err := p.journal.Wait(ctx, size); err != nil {
				yield(store.Stored{}, err)
				return
			}
		}
	}
}
