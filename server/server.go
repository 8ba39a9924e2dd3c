// Package server wires the log, the adapters, the engine and the listeners into
// the running service.
package server

import (
	"context"
	"errors"
	"os"

	"github.com/rs/zerolog"

	"github.com/purser/purser/server/internal/config"
	"github.com/purser/purser/server/internal/recovery"
	"github.com/purser/purser/store"
)

// ErrConfig is matched by each error that is a mistake in the options or the config.
var ErrConfig = errors.New("the configuration is wrong")

type configError struct{ error }

func (configError) Is(target error) bool { return target == ErrConfig }

// Options identify a server.
type Options struct {
	// ConfigFile may be empty, for a server with no clusters.
	ConfigFile string
	// DataDir holds the log and the socket. It is made if it is missing.
	DataDir string
	Log     zerolog.Logger
	// Reload may be nil. Each signal on it makes Run read the clusters and the grants again.
	Reload <-chan os.Signal
	// Ready may be nil. Run calls it once the server takes requests.
	Ready func()
}

// SocketPath returns where the server of a data directory listens.
func SocketPath(dataDir string) string { return recovery.SocketPath(dataDir) }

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

// withDir runs use while holding the data directory's lock.
func (o Options) withDir(cfg *config.Config, use func(*recovery.Dir) error) error {
	dir, err := recovery.Lock(o.DataDir, cfg.SigningKey.Path, o.ConfigFile, cfg.Postgres)
	if err == nil {
		err = errors.Join(use(dir), dir.Unlock())
	}
	if errors.Is(err, recovery.ErrUnusable) {
		return configError{err}
	}
	return err
}

// Run serves until ctx ends, and then returns nil once all is stopped and closed.
func Run(ctx context.Context, o Options) error {
	cfg, err := o.config()
	if err != nil {
		return err
	}
	s := &service{Options: o, config: cfg}
	if err := s.plan(ctx); err != nil {
		return configError{err}
	}
	return o.withDir(cfg, func(dir *recovery.Dir) error {
		log, err := dir.Open(ctx)
		if err != nil {
			if errors.Is(err, context.Canceled) {
				return nil
			}
			return err
		}
		err = s.serve(ctx, dir, log)
		// The directory's checkpoint is saved even if the database cannot store one.
		saveErr := log.SaveCheckpoint(context.WithoutCancel(ctx))
		if !errors.Is(saveErr, store.ErrUnreachable) && !errors.Is(saveErr, store.ErrBroken) {
			err = errors.Join(err, saveErr)
		}
		return errors.Join(err, log.Close())
	})
}
