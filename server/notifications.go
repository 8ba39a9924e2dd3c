package server

import (
	"context"

	"github.com/purser/purser/server/internal/config"
	"github.com/purser/purser/server/internal/controller"
)

// notifications holds the receivers of the config.
type notifications struct{}

// planNotifications reads the receivers' files, at the start and at each reload. apply puts them into force.
func (s *service) planNotifications(*config.Config) (apply func(), err error) { return func() {}, nil }

// notify delivers until ctx ends. It runs only on the leader.
func (s *service) notify(context.Context, *controller.Controller) {}
