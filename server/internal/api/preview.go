package api

import (
	"context"
	"fmt"

	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/class"
	"github.com/purser/purser/fsm/revocation"
	"github.com/purser/purser/fsm/trust"
	pb "github.com/purser/purser/proto/purser/v1"
	"github.com/purser/purser/server/internal/apierr"
	"github.com/purser/purser/server/internal/fleet"
)

func (s revocationService) PreviewRevocation(ctx context.Context, req *pb.PreviewRevocationRequest) (_ *pb.PreviewRevocationResponse, err error) {
	clusters := make([]*fleet.Cluster, 1)
	switch {
	case req.GetCluster() == "":
		clusters, err = s.selectClusters(ctx, req.GetSelector(), req.GetSignerClass())
	case req.GetSelector() != "":
		err = apierr.InvalidField.Errorf("give a cluster or a selector, not both")
	default:
		clusters[0], err = s.findClass(ctx, req.GetCluster(), req.GetSignerClass())
	}
	if err != nil {
		return nil, err
	}
	previews := make([]*pb.Preview, len(clusters))
	s.Fleet.Each(ctx, len(clusters), func(ctx context.Context, i int) { previews[i] = s.preview(ctx, clusters[i], req) })
	return &pb.PreviewRevocationResponse{Clusters: previews}, nil
}

func (a *API) class(cluster, name string) *pb.Class {
	c, _ := a.Ledger.Peek(class.Machine.Stream(trust.ClassID(cluster, name))).Snapshot.(*pb.Class)
	return c
}

func (s revocationService) preview(ctx context.Context, cluster *fleet.Cluster, req *pb.PreviewRevocationRequest) *pb.Preview {
	unread := &pb.Preview{Cluster: cluster.Name, SignerClass: req.GetSignerClass()}
	adapter := cluster.Class(req.GetSignerClass())
	if adapter == nil {
		unread.Rejection = fmt.Sprintf("the cluster has no such class: it has %s", listNames(cluster.ClassNames()))
		return unread
	}
	look, err := fleet.Look(ctx, s.Ledger, cluster, adapter)
	if err != nil {
		unread.Blockers = []string{"the cluster cannot be read, so nothing else is known: " + err.Error()}
		return unread
	}
	o := revocation.Observation{Observation: look.Observation, Class: s.class(cluster.Name, req.GetSignerClass())}
	o.Holder, _ = s.Ledger.Peek(revocation.Machine.Stream(o.Class.GetHolder())).Snapshot.(*pb.Revocation)
	return revocation.Preview(o, req.GetEmergency(), s.Now(), func(effect fsm.Effect) (fsm.Result, error) { return look.Run(ctx, effect) })
}
