package server

import (
	"github.com/purser/purser/server/internal/command"
	"github.com/purser/purser/server/internal/config"
	"github.com/purser/purser/server/internal/controller"
	"github.com/purser/purser/server/internal/transport/rpc"
)

// approvals holds the rules of the config.
type approvals struct{}

// startApprovals runs once the services are installed, and before any transport serves.
func (s *service) startApprovals(*controller.Controller, *rpc.API, *command.Authorizer) {}

// setApprovals puts the rules of a reloaded config into force.
func (s *service) setApprovals(*config.Config) {}
