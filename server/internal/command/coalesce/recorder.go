// Package coalesce records the verdicts that callers get. It coalesces repeated denials into a count, and rate-limits
// denials and unverified callers, so that a client in a loop fills neither the disk nor the memory.
package coalesce

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"

	pb "github.com/purser/purser/proto/purser/v1"
	"github.com/purser/purser/server/internal/command"
	"github.com/purser/purser/server/internal/projection"
)

const (
	// maxDelay is how long a reply waits for its record. After that, the record may follow the reply.
	maxDelay      = 500 * time.Millisecond
	queueLength   = 1024
	appendTimeout = 10 * time.Second
)

// Recorder appends the verdicts that its sieve lets through.
type Recorder struct {
	projection *projection.Projection
	log        zerolog.Logger
	queue      chan entry
	// dropped counts the verdicts that found the queue full.
	dropped atomic.Uint64
	// sieve belongs to run.
	sieve *sieve
}

type entry struct {
	record *pb.Record
	done   chan struct{}
}

// NewRecorder starts nothing. Callers can cause log lines, so log should be sampled.
func NewRecorder(kind Kind, l *projection.Projection, log zerolog.Logger) *Recorder {
	return &Recorder{projection: l, log: log, queue: make(chan entry, queueLength), sieve: newSieve(kind)}
}

// Record queues a record whose actor is set. It cannot fail, since no verdict depends on the log.
func (r *Recorder) Record(ctx context.Context, record *pb.Record) {
	e := entry{record, make(chan struct{})}
	select {
	case r.queue <- e:
	default:
		r.dropped.Add(1)
		return
	}
	select {
	case <-e.done:
	case <-ctx.Done():
	case <-time.After(maxDelay):
	}
}

// Start runs the recorder until stop is called. stop returns once all queued verdicts are recorded.
func (r *Recorder) Start(ctx context.Context) (stop func()) {
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	var running sync.WaitGroup
	running.Go(func() { r.run(ctx) })
	return func() {
		cancel()
		running.Wait()
	}
}

func (r *Recorder) run(ctx context.Context) {
	for tick := time.Tick(time.Second); ; {
		select {
		case e := <-r.queue:
			r.take(ctx, e)
		case <-tick:
			r.flush(ctx, false)
		case <-ctx.Done():
			r.take(ctx)
			r.flush(ctx, true)
			return
		}
	}
}

// take appends these and all queued verdicts in one commit.
func (r *Recorder) take(ctx context.Context, entries ...entry) {
	for range len(r.queue) {
		entries = append(entries, <-r.queue)
	}
	var records []*pb.Record
	for _, e := range entries {
		defer close(e.done)
		records = append(records, r.sieve.pass(e.record, time.Now())...)
	}
	r.append(ctx, records)
}

func (r *Recorder) flush(ctx context.Context, all bool) {
	r.sieve.lost += r.dropped.Swap(0)
	r.append(ctx, r.sieve.flush(time.Now(), all))
}

func (r *Recorder) append(ctx context.Context, records []*pb.Record) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), appendTimeout)
	defer cancel()
	decide := func(*projection.View) ([]*pb.Record, error) { return records, nil }
	if _, err := (command.Command{Decide: decide}).Submit(ctx, r.projection); err != nil {
		r.sieve.lose(records)
		r.log.Error().Err(err).Uint64("lost", r.sieve.lost).Msg("cannot record verdicts, so they are counted as lost")
	}
}
