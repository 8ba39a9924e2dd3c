package fleet

import (
	"context"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/purser/purser/adapters/signing"
	"github.com/purser/purser/fsm"
	"github.com/purser/purser/server/internal/ledger"
)

// This file is for requests that read clusters themselves, beside the engine.

const (
	askAtOnce = 32
	// askTimeout is for all clusters together, and within a client's patience.
	askTimeout = 25 * time.Second
)

// Look reads a class of a cluster as its machines would.
func Look(ctx context.Context, l *ledger.Ledger, cluster *Cluster, adapter *signing.Class) (*signing.Look, error) {
	return driver{ledger: l}.look(ctx, cluster, adapter.Apart(), "", fsm.Outcome{})
}

// Each calls ask with 0 to n-1, several at a time, so that a dead cluster delays no other.
func (f *Fleet) Each(ctx context.Context, n int, ask func(ctx context.Context, i int)) {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	var group errgroup.Group
	if group.SetLimit(askAtOnce); f.Sequential {
		group.SetLimit(1)
	}
	for i := range n {
		group.Go(func() error { ask(ctx, i); return nil })
	}
	_ = group.Wait() // none fails
}
