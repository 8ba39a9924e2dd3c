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
	"github.com/purser/purser/server/internal/node"
	"github.com/purser/purser/server/internal/peer"
)

// ErrConfig is matched by each error that is a mistake in the options or the config.
var ErrConfig = errors.New("the configuration is wrong")

type configError struct{ error }

func (configError) Is(target error) bool { return target == ErrConfig }

// Options say how to run.
type Options struct {
	// ConfigFile may be empty, for a server with no clusters.
	ConfigFile string
	// DataDir holds the log and the socket. It is made if it is missing.
	DataDir string
	Log     zerolog.Logger
}

// Run serves until ctx ends, and then returns nil once all is stopped and closed.
func Run(ctx context.Context, o Options) (err error) {
	cfg := &config.Config{}
	if o.ConfigFile != "" {
		if cfg, err = config.Load(o.ConfigFile); err != nil {
			return configError{err}
		}
	}
	clusters, err := connect(cfg)
	if err != nil {
		return configError{err}
	}
	dir, err := newDataDir(o.DataDir)
	if err != nil {
		return configError{err}
	}
	log, err := dir.openLog()
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, log.Close()) }()
	n, err := node.Open(ctx, log, time.Now, o.Log)
	if err != nil {
		return dir.logError(err)
	}
	// The lock on the log is held, so a socket that is there is a dead server's.
	listener, err := dir.listen()
	if err != nil {
		return err
	}

	group, ctx := errgroup.WithContext(ctx)
	start := func(run func()) { group.Go(func() error { run(); return nil }) }
	for _, c := range clusters {
		n.Add(c.Cluster)
		start(func() { c.namespace.Watch(ctx, func(object string) { n.Changed(c.Cluster, object) }) })
	}
	start(func() { n.Engine.Run(ctx) })
	group.Go(func() error { return dir.logError(n.Ledger.Journal().Follow(ctx)) })
	group.Go(func() error {
		return serveAPI(ctx, listener, &api.API{Ledger: n.Ledger, Fleet: n.Fleet, Actor: peer.Actor, NewID: uuid.NewString})
	})
	o.Log.Info().Str("address", "unix://"+listener.Addr().String()).Int("clusters", len(clusters)).
		Uint64("records", n.Ledger.Journal().Size()).Msg("serving")
	defer func() { o.Log.Info().Msg("stopped") }()
	return group.Wait()
}
