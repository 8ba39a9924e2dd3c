package store

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"golang.org/x/mod/sumdb/tlog"

	pb "github.com/purser/purser/proto/purser/v1"
	"github.com/purser/purser/store/internal/chain"
	"github.com/purser/purser/store/internal/signal"
)

const (
	pageSize = 512
	// followRetry is the pause after a backend fails while it is followed.
	followRetry = time.Second
)

// Journal is one process's verified view of a Log, and its way to append.
// Several journals may share a Log.
type Journal struct {
	log   Log
	now   func() time.Time
	apply func([]*pb.Record) error

	// turn is held by the one goroutine that commits or catches up. It guards
	// chain and streams.
	turn    chan struct{}
	chain   chain.Chain
	streams map[string]position

	applied signal.Size

	mu     sync.Mutex
	queue  []*request
	broken error
	halted chan struct{}
}

// position is where a stream has got to.
type position struct{ version, seq uint64 }

// OpenJournal reads and verifies the whole log. It calls apply with each run of
// durable records, in order and from one goroutine at a time: first those that
// are there, and later those that anyone appends. If apply fails, the journal halts.
func OpenJournal(ctx context.Context, log Log, now func() time.Time, apply func([]*pb.Record) error) (*Journal, error) {
	head, err := log.Head(ctx)
	if err != nil {
		return nil, err
	}
	j := &Journal{
		log: log, now: now, apply: apply,
		turn:    make(chan struct{}, 1),
		chain:   chain.Chain{LogID: head.LogID},
		streams: map[string]position{},
		halted:  make(chan struct{}),
	}
	if err := j.CatchUp(ctx); err != nil {
		return nil, err
	}
	return j, nil
}

// Size returns the number of records that have been applied.
func (j *Journal) Size() uint64 { return j.applied.Get() }

// Wait returns once more than size records have been applied, or ctx ends.
func (j *Journal) Wait(ctx context.Context, size uint64) error { return j.applied.Wait(ctx, size) }

// CatchUp applies all that others have appended.
func (j *Journal) CatchUp(ctx context.Context) error {
	select {
	case j.turn <- struct{}{}:
	case <-ctx.Done():
		return ctx.Err()
	}
	defer func() { <-j.turn }()
	return j.catchUp(ctx)
}

// Follow applies what others append. It returns nil when ctx ends, and the
// cause if the journal halts, after which the process must reopen the log.
func (j *Journal) Follow(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() {
		select {
		case <-j.halted:
			cancel()
		case <-ctx.Done():
		}
	}()
	for ctx.Err() == nil {
		err := j.log.Wait(ctx, j.Size())
		if err == nil {
			err = j.CatchUp(ctx)
		}
		if err != nil {
			select {
			case <-time.After(followRetry):
			case <-ctx.Done():
			}
		}
	}
	return j.haltedBy()
}

func (j *Journal) haltedBy() error {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.broken
}

func (j *Journal) halt(err error) error {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.broken == nil {
		j.broken = err
		close(j.halted)
	}
	return err
}

// catchUp needs the turn.
func (j *Journal) catchUp(ctx context.Context) error {
	if err := j.haltedBy(); err != nil {
		return err
	}
	head, err := j.log.Head(ctx)
	if err != nil {
		return err
	}
	if head.Size < j.chain.Size() {
		return j.halt(fmt.Errorf("%w: it has %d records, and had %d", ErrDamaged, head.Size, j.chain.Size()))
	}
	for j.chain.Size() < head.Size {
		entries, err := j.log.Read(ctx, j.chain.Size()+1, pageSize)
		if err != nil {
			return err
		}
		if len(entries) == 0 {
			return j.halt(damaged(j.chain.Size()+1, errors.New("it is missing")))
		}
		if err := j.absorb(entries); err != nil {
			return err
		}
	}
	return nil
}

// absorb verifies and applies durable entries. State comes only through here,
// from the stored bytes, whoever wrote them. It needs the turn.
func (j *Journal) absorb(entries []Entry) error {
	records := make([]*pb.Record, len(entries))
	for i, entry := range entries {
		seq := j.chain.Size() + 1
		r, err := j.verify(entry)
		if err != nil {
			return j.halt(damaged(seq, err))
		}
		records[i] = r
	}
	if err := j.apply(records); err != nil {
		return j.halt(err)
	}
	j.applied.Set(j.chain.Size())
	return nil
}

func (j *Journal) verify(entry Entry) (*pb.Record, error) {
	r, leaf, err := decode(entry)
	if err != nil {
		return nil, err
	}
	if err := j.chain.Follows(r); err != nil {
		return nil, err
	}
	if !slices.Equal(j.chain.Push(r, leaf), entry.Hashes) {
		return nil, errors.New("its stored tree hashes are wrong")
	}
	if at := j.streams[r.GetStream()]; r.GetStreamVersion() != at.version+1 || r.GetPrevSeq() != at.seq {
		return nil, fmt.Errorf("it does not follow version %d of stream %q", at.version, r.GetStream())
	}
	j.streams[r.GetStream()] = position{r.GetStreamVersion(), r.GetSeq()}
	return r, nil
}

// decode checks an entry against its own leaf hash, and parses it.
func decode(entry Entry) (*pb.Record, tlog.Hash, error) {
	leaf := tlog.RecordHash(entry.Data)
	if len(entry.Hashes) == 0 || entry.Hashes[0] != leaf {
		return nil, leaf, errors.New("its bytes do not match their hash")
	}
	r, err := chain.Decode(entry.Data)
	return r, leaf, err
}

func damaged(seq uint64, cause error) error {
	if errors.Is(cause, chain.ErrNewerFormat) {
		return fmt.Errorf("record %d: %w", seq, cause)
	}
	return fmt.Errorf("%w at record %d: %w", ErrDamaged, seq, cause)
}
