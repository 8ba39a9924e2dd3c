package rpc

import (
	"context"

	"github.com/purser/purser/fsm/pool"
	pb "github.com/purser/purser/proto/purser/v1"
	"github.com/purser/purser/server/internal/auth"
	"github.com/purser/purser/server/internal/command"
	"github.com/purser/purser/server/internal/projection"
)

type poolService struct {
	pb.UnimplementedPoolServiceServer
	*API
}

func newPoolService(a *API) Service {
	return Service{Desc: &pb.PoolService_ServiceDesc, Server: a.PoolService(), Rules: auth.Rules{
		pb.PoolService_GetPool_FullMethodName:    {Roles: auth.Viewers, Global: true},
		pb.PoolService_ListPools_FullMethodName:  {Roles: auth.Viewers, Global: true},
		pb.PoolService_PausePool_FullMethodName:  {Roles: auth.Admins, Global: true, Writes: true},
		pb.PoolService_ResumePool_FullMethodName: {Roles: auth.Admins, Global: true, Writes: true},
	}}
}

// PoolService returns the pool service.
func (a *API) PoolService() pb.PoolServiceServer { return poolService{API: a} }

// configure records the pools' config without waiting for the engine. If the append fails, reads still work.
func (s poolService) configure(ctx context.Context) {
	if s.Replicated {
		return // only the leader's config counts
	}
	decide := func(view *projection.View) (events, error) { return s.Pools.Configure(ctx, view) }
	_, _ = command.Command{Actor: projection.System, Decide: decide}.Submit(ctx, s.Projection)
}

func (s poolService) find(ctx context.Context, view *projection.View, name string) (*pb.Pool, error) {
	p, err := projection.State[*pb.Pool](ctx, view, pool.Machine.Stream(name))
	if err == nil && p == nil {
		err = s.unknownPool(ctx, name)
	}
	return p, err
}

func (s poolService) GetPool(ctx context.Context, req *pb.GetPoolRequest) (*pb.Pool, error) {
	s.configure(ctx)
	return command.Get(ctx, s.Dispatcher, s.find, req.GetId())
}

func (s poolService) ListPools(ctx context.Context, req *pb.ListPoolsRequest) (*pb.ListPoolsResponse, error) {
	s.configure(ctx)
	q := query[*pb.Pool]{machine: pool.Machine}
	pools, next, err := q.list(ctx, s.API, req)
	return &pb.ListPoolsResponse{Pools: pools, NextPageToken: next}, err
}

func (s poolService) PausePool(ctx context.Context, req *pb.PausePoolRequest) (*pb.Pool, error) {
	s.configure(ctx)
	return update(ctx, s.API, s.find, req, func(_ *projection.View, p *pb.Pool) (events, error) {
		return pool.Pause(p, req.GetReason()), nil
	})
}

func (s poolService) ResumePool(ctx context.Context, req *pb.ResumePoolRequest) (*pb.Pool, error) {
	s.configure(ctx)
	return update(ctx, s.API, s.find, req, func(_ *projection.View, p *pb.Pool) (events, error) {
		return pool.Resume(p), nil
	})
}
