package servertest

import (
	"context"

	pb "github.com/purser/purser/proto/purser/v1"
	"github.com/purser/purser/server/internal/auth"
	"github.com/purser/purser/server/internal/transport/rpc"
)

// Granted returns the API for one method of a user who has only the config's grants. It records those grants.
func (h *Harness) Granted(ctx context.Context, user, method string) (*rpc.API, error) {
	api, policy := h.api(), auth.NewPolicy(h.controller.Projection)
	if err := policy.Set(ctx, h.config.Access, func() {}); err != nil {
		return nil, err
	}
	caller := auth.Caller{Actor: &pb.Actor{Kind: pb.Actor_KIND_CERTIFICATE, Name: user}}
	rights, err := policy.Judge(caller, method, api.Install(rpc.Services)[method])
	api.Rights = func(context.Context) *auth.Rights { return rights }
	return api, err
}
