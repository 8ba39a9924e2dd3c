package rpc

import (
	"context"
	"slices"
	"strings"

	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/class"
	pb "github.com/purser/purser/proto/purser/v1"
	"github.com/purser/purser/server/internal/auth"
	"github.com/purser/purser/server/internal/command/apierr"
)

// This file holds each object against the caller's grants. The gate has judged only the method.

// coversCluster goes by the labels of now. A cluster that is not known has none, and only a grant for all covers it.
func (a *API) coversCluster(reach auth.Reach, name string) bool {
	cluster := a.Fleet.Cluster(name)
	return reach.All() || cluster != nil && reach.Cluster(cluster.Labels)
}

// covers judges a state or its summary, which may be nil.
func (a *API) covers(reach auth.Reach, state fsm.Snapshot) bool {
	if reach.All() {
		return true
	}
	switch s := state.(type) {
	case *pb.Revocation:
		return a.coversCluster(reach, s.GetCluster())
	case *pb.Class:
		cluster, _, _ := strings.Cut(s.GetId(), "/")
		return a.coversCluster(reach, cluster)
	case *pb.Campaign:
		return len(s.GetClusters()) > 0 && !slices.ContainsFunc(s.GetClusters(), func(m *pb.CampaignCluster) bool { return !a.coversCluster(reach, m.GetCluster()) })
	case *pb.Claim:
		return reach.Claim(s)
	}
	return false
}

func (a *API) coversStream(reach auth.Reach, name string) bool {
	return reach.All() || a.covers(reach, a.Projection.Peek(name).Snapshot)
}

// admit returns nil for an object that exists and that the call may have. One that the caller
// cannot even see gives the same error as one that does not exist.
func (a *API) admit(ctx context.Context, stream string, missing func() error) error {
	switch rights, state := a.Rights(ctx), a.Projection.Peek(stream).Snapshot; {
	case state == nil || !a.covers(rights.Sees, state):
		return rights.May.Conceal(missing())
	case !a.covers(rights.May, state):
		return auth.Forbid(rights.Actor, "no grant that allows this covers %s", stream)
	}
	return nil
}

// taken refuses to compare a request with an object that is out of reach.
func (a *API) taken(ctx context.Context, existing fsm.Snapshot) error {
	if may := a.Rights(ctx).May; !a.covers(may, existing) {
		return may.Conceal(apierr.IDReused.Errorf("the id is taken: choose another"))
	}
	return nil
}

// clusterNames returns those that the caller can see, in order.
func (a *API) clusterNames(ctx context.Context) []string {
	sees := a.Rights(ctx).Sees
	return slices.DeleteFunc(a.Fleet.Names(), func(name string) bool { return !a.coversCluster(sees, name) })
}

// incomplete is the fleet's Incomplete, whose words may name what is out of reach.
func (a *API) incomplete(ctx context.Context) string {
	why := a.Fleet.Incomplete()
	if why != "" && !a.Rights(ctx).Sees.All() {
		return "discovery has not listed its namespaces yet"
	}
	return why
}

// onceKnown reports whether the log has a cluster, which may have left the config.
func (a *API) onceKnown(ctx context.Context, cluster string) bool {
	return a.Rights(ctx).Sees.All() &&
		slices.ContainsFunc(a.Projection.Names(class.Machine.Name()), func(stream string) bool { return strings.HasPrefix(stream, class.Machine.Stream(cluster+"/")) })
}

type accessService struct {
	pb.UnimplementedAccessServiceServer
	*API
}

func (s accessService) GetIdentity(ctx context.Context, _ *pb.GetIdentityRequest) (*pb.Identity, error) {
	rights := s.Rights(ctx)
	return &pb.Identity{Actor: rights.Actor, Groups: rights.Groups, Grants: rights.Grants()}, nil
}
