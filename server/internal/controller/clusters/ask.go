package clusters

import (
	"context"
	"sync"
	"time"

	"github.com/purser/purser/adapters/signing"
	"github.com/purser/purser/fsm/trust"
	"github.com/purser/purser/server/internal/projection"
)

// This file is for requests that read clusters themselves, beside the engine.

const (
	askAtOnce = 32
	// askTimeout is for all clusters together, and is shorter than a client's timeout.
	askTimeout = 25 * time.Second
	// startWithin leaves the last cluster most of askTimeout, however many clusters before it hang.
	startWithin = 5 * time.Second
)

// Observe reads a class of a cluster as its machines would.
func Observe(
	ctx context.Context, l *projection.Projection, cluster *Cluster, adapter *signing.Class, needs trust.Needs,
) (*signing.Snapshot, error) {
	snapshot, err := adapter.Apart().Observe(ctx, "", needs)
	if err == nil {
		cluster.complete(snapshot, l)
	}
	return snapshot, err
}

// Each calls ask with 0 to n-1, several at a time. A slow call gives up its slot, so a dead cluster starves no other.
func (f *Fleet) Each(ctx context.Context, n int, ask func(ctx context.Context, i int)) {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	var group sync.WaitGroup
	slots, slow := make(chan struct{}, askAtOnce), min(time.Second, startWithin/time.Duration(n/askAtOnce+1))
	for i := range n {
		if f.Sequential {
			ask(ctx, i)
			continue
		}
		slots <- struct{}{}
		group.Go(func() {
			release := sync.OnceFunc(func() { <-slots })
			defer release()
			defer time.AfterFunc(slow, release).Stop()
			ask(ctx, i)
		})
	}
	group.Wait()
}
