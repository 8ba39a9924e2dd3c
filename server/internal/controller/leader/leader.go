// Package leader runs work on the one replica that holds the lease.
package leader

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/purser/purser/adapters/fence"
	"github.com/purser/purser/store"
)

const (
	// leaseLife is measured by the database's clock, from when the database accepts a renewal.
	leaseLife = 8 * time.Second
	// workFor is measured by this replica's clocks, from before the request. The remainder covers calls in flight.
	workFor    = 5 * time.Second
	renewEvery = time.Second
	askEvery   = 250 * time.Millisecond
)

var errRanOut = errors.New("the lease was not renewed in time")

// Lease is held by one replica at a time.
type Lease interface {
	// Acquire returns a new epoch, or 0 if the lease is taken.
	Acquire(ctx context.Context, life time.Duration) (epoch uint64, err error)
	// Renew returns store.ErrDeposed if the lease has expired. A life of 0 releases the lease.
	Renew(ctx context.Context, epoch uint64, life time.Duration) error
}

// Run calls work for each term in which this replica is the leader, until ctx ends. The term's context ends
// before the lease can expire, and fences appends and outgoing calls. work must return once that context ends.
func Run(ctx context.Context, lease Lease, log zerolog.Logger, work func(context.Context)) {
	var failing bool
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		asked := time.Now()
		epoch, err := lease.Acquire(ctx, leaseLife)
		if err != nil && !failing && ctx.Err() == nil {
			log.Error().Err(err).Msg("cannot acquire the lease, retrying")
		}
		if failing = err != nil; epoch != 0 {
			log.Info().Uint64("epoch", epoch).Msg("this replica leads")
			t := &term{lease: lease, epoch: epoch}
			t.renewed.Store(&asked)
			log.Info().Uint64("epoch", epoch).Str("why", t.serve(ctx, work).Error()).Msg("this replica no longer leads")
		}
	}, askEvery)
}

type term struct {
	lease Lease
	epoch uint64
	// renewed is when the last successful renewal was requested.
	renewed atomic.Pointer[time.Time]
}

// left returns the term's remaining time. It checks the wall clock too: the monotonic clock may stop during a suspend.
func (t *term) left() time.Duration {
	renewed := *t.renewed.Load()
	return workFor - max(time.Since(renewed), time.Since(renewed.Round(0)))
}

// serve returns why the term has ended.
func (t *term) serve(ctx context.Context, work func(context.Context)) error {
	ctx, end := context.WithCancelCause(ctx)
	check := func() error {
		if t.left() <= 0 {
			end(errRanOut)
		}
		return context.Cause(ctx)
	}
	var running sync.WaitGroup
	running.Go(func() {
		work(fence.With(store.WithEpoch(ctx, t.epoch), check))
		end(errors.New("its work has ended"))
	})
	for check() == nil {
		select {
		case <-time.After(min(renewEvery, t.left())):
			if err := t.renew(ctx); err != nil {
				end(err)
			}
		case <-ctx.Done():
		}
	}
	running.Wait()
	leaving, cancel := context.WithTimeout(context.WithoutCancel(ctx), renewEvery)
	defer cancel()
	_ = t.lease.Renew(leaving, t.epoch, 0) // if the release fails, the lease expires
	return context.Cause(ctx)
}

// renew returns an error only if the lease is lost.
func (t *term) renew(ctx context.Context) error {
	asked, left := time.Now(), t.left()
	if left <= 0 {
		return errRanOut
	}
	ctx, cancel := context.WithTimeout(ctx, left)
	defer cancel()
	switch err := t.lease.Renew(ctx, t.epoch, leaseLife); {
	case err == nil:
		t.renewed.Store(&asked)
	case errors.Is(err, store.ErrDeposed):
		return err
	}
	return nil
}
