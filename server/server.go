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

// plan is a config whose files have been read.
type plan struct {
	clusters  *guard.Plan
	accounts  pools.Env
	admission admissionPlan
}

func makePlan(ctx context.Context, cfg *config.Config, logger zerolog.Logger) (p plan, err error) {
	if p.clusters, err = guard.Connect(cfg); err != nil {
		return p, err
	}
	if p.accounts, err = connectAWS(ctx, cfg.AWS); err != nil {
		return p, err
	}
	p.admission, err = planAdmission(cfg.Admission, logger)
	return p, err
}

// Run serves until ctx ends, and then returns nil once all is stopped and closed.
func Run(ctx context.Context, o Options) error {
	cfg, err := o.config()
	if err != nil {
		return err
	}
	p, err := makePlan(ctx, cfg, o.Log)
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
		return errors.Join(serve(ctx, dir, log, p, o.Log), log.SaveCheckpoint(), log.Close())
	})
}

func serve(ctx context.Context, dir *datadir.Dir, log *datadir.Log, p plan, logger zerolog.Logger) error {
	listener, err := dir.Listen()
	if err != nil {
		return err
	}
	serveWebhook, err := p.admission.listen(log.Ledger, logger)
	if err != nil {
		return errors.Join(err, listener.Close())
	}
	n := node.New(log.Ledger, p.accounts, time.Now, logger)
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return serveWebhook(ctx) })
	start := func(run func()) { group.Go(func() error { run(); return nil }) }
	clusters := guard.Start(ctx, p.clusters, n, logger)
	start(clusters.Wait)
	clusters.AwaitDiscovery(discoveryGrace)
	start(func() { n.Engine.Run(ctx) })
	start(func() { log.KeepCheckpoint(ctx, logger) })
	group.Go(func() error { return dir.Explain(n.Ledger.Journal().Follow(ctx)) })
	group.Go(func() error {
		return serveAPI(ctx, listener, &api.API{
			Ledger: n.Ledger, Fleet: n.Fleet, Pools: n.Pools, Signer: log.Signer, Rules: p.admission.rules(), Features: p.admission.features,
			Actor: peer.Actor, Now: time.Now, NewID: uuid.NewString,
		})
	})
	logger.Info().Str("address", "unix://"+listener.Addr().String()).Int("clusters", len(n.Fleet.Names())).
		Uint64("records", n.Ledger.Journal().Size()).Str("signer", log.Signer.Key().ID()).Msg("serving")
	defer func() { logger.Info().Msg("stopped") }()
	return group.Wait()
}
