package store

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/singleflight"
	"k8s.io/apimachinery/pkg/util/wait"

	pb "github.com/purser/purser/proto/purser/v1"
	"github.com/purser/purser/store/internal/chain"
	"github.com/purser/purser/store/internal/signal"
)

const (
	pageSize = 512
	// followRetry is Follow's backoff after a backend error.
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
	// elsewhere, if set, takes the place of streams.
	elsewhere Positions

	// querying is held by the one goroutine that queries the log's head.
	querying sync.Mutex
	queries  singleflight.Group

	applied signal.Size
	// head is the chain as of the last records that were applied.
	head atomic.Pointer[chain.Chain]

	mu    sync.Mutex
	queue []*request

	// life is cancelled, with the cause, when the journal halts.
	life context.Context
	end  context.CancelCauseFunc
}

// position is a stream's last version, and that record's seq.
type position struct{ version, seq uint64 }

// Positions returns a stream's last version and that record's seq, or zeros. It spares a journal a map of its own.
// The journal's apply function must then check that each record follows the one before in its stream.
type Positions func(stream string) (version, seq uint64)

func (j *Journal) position(stream string) (at position) {
	if j.elsewhere == nil {
		return j.streams[stream]
	}
	at.version, at.seq = j.elsewhere(stream)
	return at
}

// OpenJournal reads and verifies the whole log. It calls apply with each run of
// durable records, in order and from one goroutine at a time: first those that
// are there, and later those that anyone appends. If apply fails, the journal halts.
// elsewhere may be nil.
func OpenJournal(
	ctx context.Context, log Log, now func() time.Time, elsewhere Positions, apply func([]*pb.Record) error,
) (*Journal, error) {
	head, err := log.Head(ctx)
	if err != nil {
		return nil, err
	}
	j := &Journal{
		log: log, now: now, apply: apply, elsewhere: elsewhere,
		turn:    make(chan struct{}, 1),
		chain:   chain.Chain{LogID: head.LogID},
		streams: map[string]position{},
	}
	j.life, j.end = context.WithCancelCause(context.Background())
	j.head.Store(new(j.chain))
	if err := j.catchUp(ctx); err != nil {
		return nil, err
	}
	return j, nil
}

// Size returns the number of records that have been applied.
func (j *Journal) Size() uint64 { return j.applied.Get() }

// Wait returns once more than size records have been applied, or ctx ends.
func (j *Journal) Wait(ctx context.Context, size uint64) error { return j.applied.Wait(ctx, size) }

// Follow applies what others append. It returns nil when ctx ends, and the
// cause if the journal halts, after which the process must reopen the log.
func (j *Journal) Follow(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(j.life, cancel)()
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		for ctx.Err() == nil {
			if size := j.Size(); j.haltIfBroken(j.log.Wait(ctx, size)) != nil || j.reach(ctx, size+1) != nil {
				return
			}
		}
	}, followRetry)
	return context.Cause(j.life)
}

func (j *Journal) haltIfBroken(err error) error {
	if errors.Is(err, ErrBroken) {
		return j.halt(err)
	}
	return err
}

func (j *Journal) halt(err error) error {
	j.end(err)
	return err
}
