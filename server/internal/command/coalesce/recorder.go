// Package coalesce records the answers that callers get. It folds a denial's repeats into a count, and
// caps denials, so that a loop fills neither the disk nor the memory.
package coalesce

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"

	pb "github.com/purser/purser/proto/purser/v1"
	"github.com/purser/purser/server/internal/projection"
	"github.com/purser/purser/server/internal/transport/httpserver"
)

const (
	// maxDelay is how long an answer waits for its record. Then it is given, and the record may follow.
	maxDelay      = 500 * time.Millisecond
	queueLength   = 1024
	appendTimeout = 10 * time.Second
)

// Recorder appends the answers that its sieve lets through.
type Recorder struct {
	projection *projection.Projection
	log        zerolog.Logger
	queue      chan entry
	// dropped counts the answers that found the queue full.
	dropped atomic.Uint64
	// sieve belongs to run.
	sieve *sieve
}

type entry struct {
	record *pb.Record
	done   chan struct{}
}

// NewRecorder starts nothing.
func NewRecorder(kind Kind, l *projection.Projection, log zerolog.Logger) *Recorder {
	return &Recorder{projection: l, log: httpserver.Sampled(log), queue: make(chan entry, queueLength), sieve: newSieve(kind)}
}

// Record takes a record that has its actor. It cannot fail, since no verdict depends on the log.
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

// Start works until stop is called, which returns once all that it holds is recorded.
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
	ticker := time.NewTicker(time.Second)
	defer ticker.Stop()
	for {
		select {
		case e := <-r.queue:
			r.take(ctx, e)
		case <-ticker.C:
			r.flush(ctx, false)
		case <-ctx.Done():
			if len(r.queue) > 0 {
				r.take(ctx, <-r.queue)
			}
			r.flush(ctx, true)
			return
		}
	}
}

// take commits all that is queued together.
func (r *Recorder) take(ctx context.Context, first entry) {
	entries := []entry{first}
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
	err := r.projection.Settle(func(view *projection.View) error { return view.Append(ctx, nil, records...) })
	if err != nil {
		r.sieve.lose(records)
		r.log.Error().Err(err).Uint64("lost", r.sieve.lost).Msg("cannot record answers, so it counts them")
	}
}
