package server

import (
	"context"
	"errors"

	"github.com/purser/purser/server/internal/config"
	"github.com/purser/purser/server/internal/controller/watches"
)

func (s *service) reloadOnSignal(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-s.Reload:
		}
		err := s.reload(ctx)
		if s.metrics.NoteReload(err == nil); err != nil {
			s.Log.Error().Err(err).Msg("cannot reload the config, so the old one stays")
		}
	}
}

// reload changes nothing until all files have been read.
func (s *service) reload(ctx context.Context) error {
	if s.ConfigFile == "" {
		return errors.New("the server was started with no --config")
	}
	next, stale, err := s.config.Reload(s.ConfigFile)
	if err != nil {
		return err
	}
	applyNotifications, err := s.planNotifications(next)
	if err != nil {
		return err
	}
	clusters, err := watches.Connect(next, s.clusters, s.Log)
	if err != nil {
		return err
	}
	s.setGrants(ctx, next, func() { s.setApprovals(next, func() { s.watches.Replace(clusters) }) })
	applyNotifications()
	s.witnesses.Set(next.LogWitnesses)
	s.clusters = clusters
	for _, k := range s.kubeconfigs {
		k.Reload()
	}
	if len(stale) > 0 {
		s.Log.Warn().Strs("sections", stale).Msg("these sections have changed, and stay as they were until a restart")
	}
	s.Log.Info().Int("clusters", len(next.Clusters)).Int("discover", len(next.Discover)).Int("grants", len(next.Access)).
		Int("approvals", len(next.Approvals)).Msg("reloaded the config")
	return nil
}

func (s *service) setGrants(ctx context.Context, cfg *config.Config, along func()) {
	if s.replicated() && s.config.GRPC == nil {
		along()
		return // this replica serves only its owner, and must not remove the other replicas' grants
	}
	if err := s.policy.Set(ctx, cfg.Access, along); err != nil {
		s.Log.Error().Err(err).
			Msg("cannot record the change of grants: those that were taken away have ended, and new ones wait for the log")
	}
}
