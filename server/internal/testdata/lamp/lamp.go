// Package lamp is a toy machine with one command. It shows all that a new machine needs, and is not part of Purser.
package lamp

//go:generate sh generate.sh

import (
	"context"

	"github.com/purser/purser/fsm"
	pb "github.com/purser/purser/proto/purser/v1"
	"github.com/purser/purser/server/internal/auth"
	"github.com/purser/purser/server/internal/command"
	"github.com/purser/purser/server/internal/command/apierr"
	"github.com/purser/purser/server/internal/projection"
	"github.com/purser/purser/server/internal/transport/rpc"
)

const lit fsm.State = "Lit"

var machine = fsm.Define("lamp", lit, fsm.Edge(fsm.None, "light", lit))

// Lifecycle is the machine's entry for the catalog.
var Lifecycle = fsm.Bind(machine, fsm.Rules[*Lamp]{
	Apply: func(_ *Lamp, r *pb.Record) (*Lamp, error) {
		_, id := fsm.SplitStream(r.GetStream())
		return &Lamp{Id: id, State: r.GetToState()}, nil
	},
})

// NewService is the machine's entry for rpc.Services.
func NewService(api *rpc.API) rpc.Service {
	s := service{api: api}
	return rpc.Service{
		Desc:   &LampService_ServiceDesc,
		Server: s,
		Rules:  auth.Rules{LampService_LightLamp_FullMethodName: {Roles: auth.Operators, Writes: true}},
		Scope:  command.ScopeOf(func(reach auth.Reach, l *Lamp) bool { return s.covers(reach, l.GetId()) }),
	}
}

type service struct {
	UnimplementedLampServiceServer
	api *rpc.API
}

// covers lets a grant with a cluster selector reach the lamps of its clusters.
func (s service) covers(reach auth.Reach, id string) bool {
	cluster := s.api.Fleet.Cluster(id)
	return cluster != nil && reach.Cluster(cluster.Labels)
}

func unknown() error { return apierr.UnknownCluster.Errorf("there is no such cluster") }

func (s service) find(ctx context.Context, view *projection.View, id string) (*Lamp, error) {
	return command.Find[*Lamp](ctx, s.api.Dispatcher, view, machine.Stream(id), unknown)
}

func (s service) LightLamp(ctx context.Context, req *LightLampRequest) (*Lamp, error) {
	id := req.GetId()
	return rpc.Create(ctx, s.api, command.Creation[*Lamp]{
		Machine: machine, ID: id, Find: s.find,
		Same: func(*Lamp) error { return nil }, // the request has nothing but its id
		Precheck: func() error {
			return s.api.Admit(ctx, "cluster "+id, func(reach auth.Reach) bool { return s.covers(reach, id) }, unknown)
		},
		Decide: func(*projection.View) ([]*pb.Record, error) {
			return []*pb.Record{{Stream: machine.Stream(id), Event: "light"}}, nil
		},
	})
}
