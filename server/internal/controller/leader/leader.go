// Package leader runs work on the one replica that holds the lease.
package leader

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"

	"github.com/purser/purser/adapters/fence"
	"github.com/purser/purser/store"
)

const (
	// leaseLife is by the database's clock, from when it takes a renewal.
	leaseLife = 8 * time.Second
	// workFor is by this replica's clocks, from before it asks. The rest of the lease is for calls under way.
	workFor    = 5 * time.Second
	renewEvery = time.Second
	askEvery   = 250 * time.Millisecond
)

var errRanOut = errors.New("the lease was not renewed in time")

// Lease is held by one replica at a time.
type Lease interface {
	// Acquire returns a new epoch, or 0 while the lease is held.
	Acquire(ctx context.Context, life time.Duration) (epoch uint64, err error)
	// Renew returns store.ErrDeposed for a lease that has run out. A life of 0 gives it up.
	Renew(ctx context.Context, epoch uint64, life time.Duration) error
}

// Run calls work for each term of this replica, until ctx ends. A term's context ends before its
// lease can run out, and fences its appends and its calls. work must return once that has ended.
func Run(ctx context.Context, lease Lease, log zerolog.Logger, work func(context.Context)) {
	for failing := false; ctx.Err() == nil; {
		asked := time.Now()
		epoch, err := lease.Acquire(ctx, leaseLife)
		if err != nil && !failing && ctx.Err() == nil {
			log.Error().Err(err).Msg("cannot ask for the lease, and will keep trying")
		}
		if failing = err != nil; epoch != 0 {
			log.Info().Uint64("epoch", epoch).Msg("this replica leads")
			t := &term{lease: lease, epoch: epoch}
			t.renewed.Store(&asked)
			log.Info().Uint64("epoch", epoch).Str("why", t.serve(ctx, work).Error()).Msg("this replica no longer leads")
		}
		select {
		case <-time.After(askEvery):
		case <-ctx.Done():
		}
	}
}

type term struct {
	lease Lease
	epoch uint64
	// renewed is when the last renewal that was granted was asked for.
	renewed atomic.Pointer[time.Time]
}

// left goes by the wall clock too, since the monotonic one may stand still while a machine is suspended.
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
	_ = t.lease.Renew(leaving, t.epoch, 0) // otherwise it runs out
	return context.Cause(ctx)
}

// renew returns an error only for a lease that is lost.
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
