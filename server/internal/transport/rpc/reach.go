package rpc

import (
	"context"
	"slices"

	"github.com/purser/purser/fsm/class"
	pb "github.com/purser/purser/proto/purser/v1"
	"github.com/purser/purser/server/internal/auth"
)

// This file limits what a caller learns about clusters to those that its grants cover.

// coversCluster uses the current labels. An unknown cluster has none, so only an unlimited grant covers it.
func (a *API) coversCluster(reach auth.Reach, name string) bool {
	cluster := a.Fleet.Cluster(name)
	return reach.All() || cluster != nil && reach.Cluster(cluster.Labels)
}

// clusterNames returns the clusters that the caller may see, sorted.
func (a *API) clusterNames(ctx context.Context) []string {
	sees := a.Rights(ctx).Sees
	return slices.DeleteFunc(a.Fleet.Names(), func(name string) bool { return !a.coversCluster(sees, name) })
}

// incomplete says why discovery is incomplete, or returns "". The full reason may name hidden clusters.
func (a *API) incomplete(ctx context.Context) string {
	why := a.Fleet.Incomplete()
	if why != "" && !a.Rights(ctx).Sees.All() {
		return "discovery has not listed its namespaces yet"
	}
	return why
}

// onceKnown reports whether the log has a cluster, which may have left the config.
func (a *API) onceKnown(ctx context.Context, cluster string) bool {
	return a.Rights(ctx).Sees.All() && len(a.Projection.WithPrefix(class.Machine.Stream(cluster+"/"))) > 0
}

type accessService struct {
	pb.UnimplementedAccessServiceServer
	*API
}

func newAccessService(a *API) Service {
	return Service{Desc: &pb.AccessService_ServiceDesc, Server: accessService{API: a}, Rules: auth.Rules{
		pb.AccessService_GetIdentity_FullMethodName: {Anyone: true, Stateless: true},
	}}
}

func (s accessService) GetIdentity(ctx context.Context, _ *pb.GetIdentityRequest) (*pb.Identity, error) {
	rights := s.Rights(ctx)
	return &pb.Identity{Actor: rights.Actor, Groups: rights.Groups, Grants: rights.Grants()}, nil
}
