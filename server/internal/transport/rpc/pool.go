package rpc

import (
	"context"

	"github.com/purser/purser/fsm/pool"
	pb "github.com/purser/purser/proto/purser/v1"
	"github.com/purser/purser/server/internal/command/apierr"
	"github.com/purser/purser/server/internal/projection"
)

type poolService struct {
	pb.UnimplementedPoolServiceServer
	*API
}

// PoolService returns the pool service.
func (a *API) PoolService() pb.PoolServiceServer { return poolService{API: a} }

// configure does not wait for the engine to record the config. If the log takes nothing now, reads still work.
func (s poolService) configure(ctx context.Context) {
	if s.Replicated {
		return // only the leader's config counts
	}
	_ = s.commandAs(ctx, projection.System, func(view *projection.View) ([]*pb.Record, error) { return s.Pools.Configure(ctx, view) })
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
	p, err := s.find(ctx, s.Projection.View(), req.GetId())
	return p, apierr.OfLog(err)
}

func (s poolService) ListPools(ctx context.Context, req *pb.ListPoolsRequest) (*pb.ListPoolsResponse, error) {
	s.configure(ctx)
	pools, next, err := listOldestFirst(ctx, s.API, pool.Machine, req, func(*pb.Pool) bool { return true })
	return &pb.ListPoolsResponse{Pools: pools, NextPageToken: next}, err
}

func (s poolService) steer(ctx context.Context, name string, decide func(*pb.Pool) []*pb.Record) (*pb.Pool, error) {
	s.configure(ctx)
	err := s.command(ctx, func(view *projection.View) ([]*pb.Record, error) {
		p, err := s.find(ctx, view, name)
		if err != nil {
			return nil, err
		}
		return decide(p), nil
	})
	if err != nil {
		return nil, err
	}
	return s.GetPool(ctx, &pb.GetPoolRequest{Id: name})
}

func (s poolService) PausePool(ctx context.Context, req *pb.PausePoolRequest) (*pb.Pool, error) {
	if err := CheckReason(req.GetReason()); err != nil {
		return nil, err
	}
	return s.steer(ctx, req.GetId(), func(p *pb.Pool) []*pb.Record { return pool.Pause(p, req.GetReason()) })
}

func (s poolService) ResumePool(ctx context.Context, req *pb.ResumePoolRequest) (*pb.Pool, error) {
	return s.steer(ctx, req.GetId(), pool.Resume)
}
