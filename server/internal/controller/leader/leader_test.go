package leader

import (
	"context"
	"errors"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rs/zerolog"

	"github.com/purser/purser/adapters/fence"
	"github.com/purser/purser/store"
)

// row is a lease in a database.
type row struct {
	mu      sync.Mutex
	epoch   uint64
	expires time.Time
}

// link is one replica's way to it. trouble runs before each call.
type link struct {
	*row
	trouble func(context.Context) error
}

func (l link) Acquire(ctx context.Context, life time.Duration) (epoch uint64, _ error) {
	if err := l.trouble(ctx); err != nil {
		return 0, err
	}
	if l.mu.Lock(); !l.expires.After(time.Now()) {
		l.epoch, l.expires = l.epoch+1, time.Now().Add(life)
		epoch = l.epoch
	}
	l.mu.Unlock()
	return epoch, nil
}

func (l link) Renew(ctx context.Context, epoch uint64, life time.Duration) error {
	if err := l.trouble(ctx); err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if epoch != l.epoch || !l.expires.After(time.Now()) {
		return store.ErrDeposed
	}
	l.expires = time.Now().Add(life)
	return nil
}

// All times are the bubble's.
func TestNoCallStartsWithoutTheLease(t *testing.T) {
	for name, trouble := range map[string]func(context.Context) error{
		"refused": func(context.Context) error { return errors.New("refused") },
		"silent":  func(ctx context.Context) error { <-ctx.Done(); return ctx.Err() },
		"frozen":  func(context.Context) error { time.Sleep(time.Minute); return nil },
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				ctx, stop := context.WithCancel(t.Context())
				lease, cut := &row{}, time.Now().Add(time.Minute)
				var takeover time.Time
				work := func(ctx context.Context) {
					for ; fence.Check(ctx) == nil; time.Sleep(10 * time.Millisecond) {
						lease.mu.Lock()
						if left := time.Until(lease.expires); store.Epoch(ctx) != lease.epoch || left < leaseLife-workFor {
							t.Errorf("epoch %d may call, with %s left of epoch %d", store.Epoch(ctx), left, lease.epoch)
						}
						if lease.epoch == 2 && takeover.IsZero() {
							takeover = time.Now()
						}
						lease.mu.Unlock()
					}
				}
				var replicas sync.WaitGroup
				replicas.Go(func() {
					Run(ctx, link{lease, func(ctx context.Context) error {
						if time.Now().Before(cut) {
							return nil
						}
						return trouble(ctx)
					}}, zerolog.Nop(), work)
				})
				synctest.Wait()
				replicas.Go(func() { Run(ctx, link{lease, func(context.Context) error { return nil }}, zerolog.Nop(), work) })
				time.Sleep(5 * time.Minute)
				stop()
				replicas.Wait()
				if after := takeover.Sub(cut); after < 0 || after > leaseLife+time.Second || lease.expires.After(time.Now()) {
					t.Errorf("the other took over %s after the trouble began, and the lease ends at %s", after, lease.expires)
				}
			})
		})
	}
}
