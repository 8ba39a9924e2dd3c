package server

import (
	"github.com/purser/purser/server/internal/auth"
	"github.com/purser/purser/server/internal/command"
	"github.com/purser/purser/server/internal/config"
	"github.com/purser/purser/server/internal/controller"
	rules "github.com/purser/purser/server/internal/controller/approvals"
	"github.com/purser/purser/server/internal/transport/rpc"
)

// approvals holds the rules of the config.
type approvals struct{ *rules.Rules }

// startApprovals runs once the services are installed, and before any transport serves.
func (s *service) startApprovals(c *controller.Controller, api *rpc.API, authorizer *command.Authorizer) {
	s.approvals = approvals{c.Approvals}
	s.setApprovals(s.config, func() {})
	api.Judge = func(caller auth.Caller, method string) (*auth.Rights, error) {
		return s.policy.Judge(caller, method, authorizer.Rules[method])
	}
}

// setApprovals puts the rules of a config into force, together with the labels that relabel sets.
func (s *service) setApprovals(cfg *config.Config, relabel func()) {
	s.approvals.Replace(cfg.Approvals, relabel)
}
