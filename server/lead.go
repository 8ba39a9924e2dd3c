package server

import (
	"context"
	"sync"

	"github.com/purser/purser/server/internal/controller"
	"github.com/purser/purser/server/internal/controller/leader"
	"github.com/purser/purser/server/internal/transport/claimobjects"
	"github.com/purser/purser/server/internal/transport/rpc"
	"github.com/purser/purser/store/postgres"
)

// runEngine runs until ctx ends. With a shared database, the engine runs only while this replica is the leader.
func (s *service) runEngine(ctx context.Context, n *controller.Controller, api *rpc.API, shared *postgres.Database) {
	var claims *claimobjects.Controller
	if s.claimObjects != nil {
		claims = claimobjects.New(s.claimObjects.Client, api, s.Log)
	}
	work := func(ctx context.Context) {
		defer n.Follow()
		var watching sync.WaitGroup
		defer watching.Wait()
		engine := n.Lead()
		watching.Go(func() { s.watches.Lead(ctx) })
		watching.Go(func() { s.notifications.service.Run(ctx) })
		if claims != nil {
			watching.Go(func() { claims.Run(ctx) })
		}
		engine.Run(ctx)
	}
	if shared == nil {
		work(ctx)
		return
	}
	if on, err := shared.Durable(ctx); err == nil && !on {
		s.Log.Warn().Msg("PostgreSQL has fsync off, so a crash of its machine can lose events that were acknowledged")
	}
	leader.Run(ctx, shared, s.Log, func(ctx context.Context) {
		if err := n.TakeOver(ctx); err == nil {
			work(ctx)
		} else if ctx.Err() == nil {
			s.Log.Error().Err(err).Msg("cannot take over, and will give the lease up")
		}
	})
}
