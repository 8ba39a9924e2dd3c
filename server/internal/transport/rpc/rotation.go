package rpc

import (
	"cmp"
	"context"
	"errors"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/rotation"
	"github.com/purser/purser/fsm/trust"
	pb "github.com/purser/purser/proto/purser/v1"
	"github.com/purser/purser/server/internal/auth"
	"github.com/purser/purser/server/internal/command"
	"github.com/purser/purser/server/internal/command/apierr"
	"github.com/purser/purser/server/internal/controller/clusters"
	"github.com/purser/purser/server/internal/projection"
)

type rotationService struct {
	pb.UnimplementedRotationServiceServer
	*API
}

func newRotationService(a *API) Service {
	rotations := command.ScopeOf(func(reach auth.Reach,
		r *pb.Rotation) bool {
		return a.coversCluster(reach, r.GetCluster())
	})
	cas := command.ScopeOf(func(reach auth.Reach, ca *pb.ClusterCA) bool { return a.coversCluster(reach, ca.GetId()) })
	writes := auth.Rule{Roles: auth.Admins, Writes: true}
	return Service{Desc: &pb.RotationService_ServiceDesc, Server: a.Rotations(), Rules: auth.Rules{
		pb.RotationService_GetRotation_FullMethodName:    {Roles: auth.Viewers},
		pb.RotationService_ListRotations_FullMethodName:  {Roles: auth.Viewers},
		pb.RotationService_CreateRotation_FullMethodName: {Roles: auth.Admins, Writes: true, Targets: clusterTargets},
		pb.RotationService_CancelRotation_FullMethodName: writes,
		pb.RotationService_SkipNode_FullMethodName:       writes,
	}, Scope: func(reach auth.Reach, state fsm.Snapshot) bool { return rotations(reach, state) || cas(reach, state) }}
}

// Rotations returns the rotation service.
func (a *API) Rotations() pb.RotationServiceServer { return rotationService{API: a} }

func (s rotationService) CreateRotation(ctx context.Context, req *pb.CreateRotationRequest) (*pb.Rotation, error) {
	r := &pb.Rotation{Id: req.GetId(), Cluster: req.GetCluster(), Reason: req.GetReason()}
	if r.GetId() == "" {
		r.Id = s.NewID()
	}
	if err := cmp.Or(checkID(r.GetId()), CheckReason(r.GetReason())); err != nil {
		return nil, err
	}
	cluster, err := s.findCluster(ctx, r.GetCluster())
	if err != nil {
		return nil, err
	}
	if req.GetValidateOnly() {
		found := s.preflight(ctx, cluster, "")
		r.State, r.Plan, r.Message = string(rotation.Started), found.Plan, cmp.Or(found.Rejection, found.Doubt)
		if found.Plan == nil {
			r.State = string(rotation.Rejected)
		}
		return r, nil
	}
	ctx = creating(ctx, req, &pb.HeldRequest{
		Id: r.GetId(), Reason: r.GetReason(), Kind: &pb.HeldRequest_Rotate{Rotate: r.GetCluster()},
	})
	return Create(ctx, s.API, command.Creation[*pb.Rotation]{
		Machine: rotation.Machine, ID: r.GetId(), Find: s.findRotation,
		Same: func(existing *pb.Rotation) error {
			if existing.GetCluster() == r.GetCluster() && existing.GetReason() == r.GetReason() {
				return nil
			}
			return apierr.IDReused.Errorf("rotation %q exists, and has another cluster or reason: "+
				"choose another id, or repeat that request exactly", r.GetId())
		},
		Decide: func(view *projection.View) (events, error) {
			log := &clusters.Log{Ctx: ctx, Projection: s.Projection, View: view}
			if running := rotation.Running(log.ClusterCA(r.GetCluster())); running != "" {
				return nil, apierr.WrongState.Errorf("%s", alreadyRotating(running))
			}
			return rotation.Request(r), log.Err
		},
	})
}

func alreadyRotating(id string) string {
	return "rotation " + id + " of that cluster has not ended: see purser rotation explain " + id
}

// preflight pings the agents, which has each survey its node.
func (a *API) preflight(ctx context.Context, cluster *clusters.Cluster, mustEnd string) rotation.Preflight {
	if running := rotation.Running(clusters.ClusterCA(a.Projection, cluster.Name)); running != "" {
		return rotation.Preflight{Rejection: alreadyRotating(running)}
	}
	snapshot, err := clusters.Observe(ctx, a.Projection, cluster, cluster.Classes[0], trust.Needs{})
	var ping string
	if err == nil {
		ping, err = snapshot.Ping(ctx)
	}
	if err != nil {
		return rotation.Preflight{Doubt: "cannot ask the cluster's agents: " + err.Error()}
	}
	ruler := a.ruler(ctx, cluster, snapshot)
	c := rotation.Cluster{Observation: snapshot.Observation, Specs: ruler.Specs, Classes: ruler.Classes, Ask: ruler.Ask}
	return c.Check(func(agent *trust.Agent) bool { return strings.Contains(agent.GetPing(), ping) }, mustEnd, a.Now())
}

func (a *API) findRotation(ctx context.Context, view *projection.View, id string) (*pb.Rotation, error) {
	if err := checkID(id); err != nil {
		return nil, err
	}
	return command.Find[*pb.Rotation](ctx, a.Dispatcher, view, rotation.Machine.Stream(id), func() error {
		return apierr.UnknownRotation.Errorf("there is no rotation %q: see purser rotation list", id)
	})
}

func (s rotationService) GetRotation(ctx context.Context, req *pb.GetRotationRequest) (*pb.Rotation, error) {
	return command.Get(ctx, s.Dispatcher, s.findRotation, req.GetId())
}

func (s rotationService) ListRotations(ctx context.Context,
	req *pb.ListRotationsRequest) (*pb.ListRotationsResponse, error) {
	matches := func(r *pb.Rotation) bool { return passes(req.GetCluster(), r.GetCluster()) }
	q := query[*pb.Rotation]{machine: rotation.Machine, state: req.GetState(), matches: matches, newestFirst: true,
		open: req.GetOpen()}
	rotations, next, err := q.list(ctx, s.API, req)
	if err != nil {
		return nil, err
	}
	return &pb.ListRotationsResponse{Rotations: rotations, NextPageToken: next}, nil
}

func (s rotationService) CancelRotation(ctx context.Context, req *pb.CancelRotationRequest) (*pb.Rotation, error) {
	return update(ctx, s.API, s.findRotation, req, func(_ *projection.View, r *pb.Rotation) (events, error) {
		records, err := rotation.Cancel(r, req.GetReason())
		failure := apierr.AlreadyFinished
		if errors.Is(err, rotation.ErrCommitted) {
			failure = apierr.AlreadyCommitted
		}
		if err != nil {
			return nil, failure.Errorf("cannot cancel rotation %s: %v", r.GetId(), err)
		}
		return records, nil
	})
}

func (s rotationService) SkipNode(ctx context.Context, req *pb.SkipNodeRequest) (*pb.Rotation, error) {
	if len(validation.IsDNS1123Subdomain(req.GetNode())) > 0 || strings.TrimSpace(req.GetReason()) == "" {
		return nil, invalidf("give the name of a node, and a reason")
	}
	return update(ctx, s.API, s.findRotation, req, func(_ *projection.View, r *pb.Rotation) (events, error) {
		records, err := rotation.Skip(r, req.GetNode(), req.GetReason())
		if err != nil {
			return nil, apierr.WrongState.Errorf("rotation %s cannot skip that node: %v", r.GetId(), err)
		}
		return records, nil
	})
}
