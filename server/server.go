// Package server wires the log, the adapters, the engine and the listeners into
// the running service.
package server

import (
	"context"
	"errors"
	"time"

	"github.com/google/uuid"
	"github.com/rs/zerolog"
	"golang.org/x/sync/errgroup"

	"github.com/purser/purser/server/internal/api"
	"github.com/purser/purser/server/internal/config"
	"github.com/purser/purser/server/internal/datadir"
	"github.com/purser/purser/server/internal/guard"
	"github.com/purser/purser/server/internal/node"
	"github.com/purser/purser/server/internal/peer"
	"github.com/purser/purser/server/internal/pools"
)

// discoveryGrace lets the first requests find discovered clusters. A cluster that is down costs no more than this.
const discoveryGrace = 2 * time.Second

// ErrConfig is matched by each error that is a mistake in the options or the config.
var ErrConfig = errors.New("the configuration is wrong")

type configError struct{ error }

func (configError) Is(target error) bool { return target == ErrConfig }

// Options say which server is meant.
type Options struct {
	// ConfigFile may be empty, for a server with no clusters.
	ConfigFile string
	// DataDir holds the log and the socket. It is made if it is missing.
	DataDir string
	Log     zerolog.Logger
}

// SocketPath returns where the server of a data directory listens.
func SocketPath(dataDir string) string { return datadir.SocketPath(dataDir) }

func (o Options) config() (*config.Config, error) {
	if o.ConfigFile == "" {
		return &config.Config{}, nil
	}
	cfg, err := config.Load(o.ConfigFile)
	if err != nil {
		return nil, configError{err}
	}
	return cfg, nil
}

// withDir runs use while it has the data directory to itself.
func (o Options) withDir(cfg *config.Config, use func(*datadir.Dir) error) error {
	dir, err := datadir.Lock(o.DataDir, cfg.SigningKey.Path, o.ConfigFile)
	if errors.Is(err, datadir.ErrUnusable) {
		return configError{err}
	}
	if err != nil {
		return err
	}
	return errors.Join(use(dir), dir.Unlock())
}

// Run serves until ctx ends, and then returns nil once all is stopped and closed.
func Run(ctx context.Context, o Options) error {
	cfg, err := o.config()
	if err != nil {
		return err
	}
	clusters, err := guard.Connect(cfg)
	if err != nil {
		return configError{err}
	}
	accounts, err := connectAWS(ctx, cfg.AWS)
	if err != nil {
		return configError{err}
	}
	return o.withDir(cfg, func(dir *datadir.Dir) error {
		log, err := dir.Open(ctx)
		if err != nil {
			if errors.Is(err, context.Canceled) {
				return nil
			}
			return err
		}
		return errors.Join(serve(ctx, dir, log, clusters, accounts, o.Log), log.SaveCheckpoint(), log.Close())
	})
}

func serve(ctx context.Context, dir *datadir.Dir, log *datadir.Log, plan *guard.Plan, accounts pools.Env, logger zerolog.Logger) error {
	listener, err := dir.Listen()
	if err != nil {
		return err
	}
	n := node.New(log.Ledger, accounts, time.Now, logger)
	group, ctx := errgroup.WithContext(ctx)
	start := func(run func()) { group.Go(func() error { run(); return nil }) }
	clusters := guard.Start(ctx, plan, n, logger)
	start(clusters.Wait)
	clusters.AwaitDiscovery(discoveryGrace)
	start(func() { n.Engine.Run(ctx) })
	start(func() { log.KeepCheckpoint(ctx, logger) })
	group.Go(func() error { return dir.Explain(n.Ledger.Journal().Follow(ctx)) })
	group.Go(func() error {
		return serveAPI(ctx, listener, &api.API{Ledger: n.Ledger, Fleet: n.Fleet, Pools: n.Pools, Signer: log.Signer, Actor: peer.Actor, NewID: uuid.NewString})
	})
	logger.Info().Str("address", "unix://"+listener.Addr().String()).Int("clusters", len(n.Fleet.Names())).
		Uint64("records", n.Ledger.Journal().Size()).Str("signer", log.Signer.Key().ID()).Msg("serving")
	defer func() { logger.Info().Msg("stopped") }()
	return group.Wait()
}
