package rpc

import (
	"cmp"
	"context"
	"fmt"

	"google.golang.org/protobuf/proto"

	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/campaign"
	"github.com/purser/purser/fsm/class"
	"github.com/purser/purser/fsm/revocation"
	"github.com/purser/purser/fsm/trust"
	pb "github.com/purser/purser/proto/purser/v1"
	"github.com/purser/purser/server/internal/command/apierr"
	"github.com/purser/purser/server/internal/controller/clusters"
)

func (s revocationService) PreviewRevocation(ctx context.Context,
	req *pb.PreviewRevocationRequest) (*pb.PreviewRevocationResponse, error) {
	if req.GetCluster() != "" && req.GetSelector() != "" {
		return nil, invalidf("give a cluster or a selector, not both")
	}
	repeat, err := s.checkRequest(ctx, req)
	selected := make([]*clusters.Cluster, 1)
	switch {
	case err != nil:
	case req.GetCluster() == "":
		selected, err = s.selectClusters(ctx, req.GetSelector(), req.GetSignerClass())
	default:
		selected[0], err = s.findClass(ctx, req.GetCluster(), req.GetSignerClass())
	}
	if err != nil {
		return nil, err
	}
	previews := make([]*pb.Preview, len(selected))
	s.Fleet.Each(ctx, len(selected), func(ctx context.Context, i int) { previews[i] = s.preview(ctx, selected[i], req) })
	return &pb.PreviewRevocationResponse{Clusters: previews, Repeat: repeat}, nil
}

// checkRequest refuses the id and reason that the real request would, and reports whether that request would be a
// repeat. The id of a hidden object counts as free: a dry run leaves no record, so it must not reveal what exists.
func (s revocationService) checkRequest(ctx context.Context, req *pb.PreviewRevocationRequest) (bool, error) {
	if err := CheckReason(req.GetReason()); err != nil || req.GetId() == "" {
		return false, err
	}
	if err := checkID(req.GetId()); err != nil {
		return false, err
	}
	machine, may := revocation.Machine, s.Rights(ctx).May
	if req.GetCluster() == "" {
		machine = campaign.Machine
	}
	stream, err := s.Projection.Get(ctx, machine.Stream(req.GetId()))
	if err != nil || !s.Covers(may, stream.Snapshot) {
		return false, apierr.OfLog(err)
	}
	switch existing := stream.Snapshot.(type) {
	case *pb.Revocation:
		return true, sameRequest(existing, &pb.RevocationRequest{
			Cluster: req.GetCluster(), SignerClass: req.GetSignerClass(),
			Reason: req.GetReason(), Emergency: req.GetEmergency(),
		})
	case *pb.Campaign:
		request := proto.CloneOf(cmp.Or(req.GetPace(), &pb.CampaignRequest{}))
		request.Selector, request.SignerClass, request.Reason = req.GetSelector(), req.GetSignerClass(), req.GetReason()
		request.Emergency, request.LimitedTo = req.GetEmergency(), may.Selectors()
		return true, sameCampaign(existing, request)
	}
	return false, nil
}

func (a *API) class(cluster, name string) *pb.Class {
	c, _ := a.Projection.Peek(class.Machine.Stream(trust.ClassID(cluster, name))).Snapshot.(*pb.Class)
	return c
}

// revocation returns only the summary of a revocation that has ended.
func (a *API) revocation(id string) *pb.Revocation {
	r, _ := a.Projection.Peek(revocation.Machine.Stream(id)).Snapshot.(*pb.Revocation)
	return r
}

func (s revocationService) preview(ctx context.Context, cluster *clusters.Cluster,
	req *pb.PreviewRevocationRequest) *pb.Preview {
	unread := &pb.Preview{Cluster: cluster.Name, SignerClass: req.GetSignerClass()}
	adapter := cluster.Class(req.GetSignerClass())
	if adapter == nil {
		unread.Rejection = fmt.Sprintf("the cluster has no such class: it has %s", listNames(cluster.ClassNames()))
		return unread
	}
	o := revocation.Observation{Class: s.class(cluster.Name, req.GetSignerClass())}
	o.Holder = s.revocation(o.Class.GetHolder())
	needs := revocation.Needs(nil, o.Holder, o.Class, s.Now())
	snapshot, err := clusters.Observe(ctx, s.Projection, cluster, adapter, needs)
	if err != nil {
		unread.Incomplete = true
		unread.Blockers = []string{"the cluster cannot be read, so nothing else is known: " + err.Error()}
		return unread
	}
	o.Observation = snapshot.Observation
	run := func(effect fsm.Effect) (fsm.Result, error) { return snapshot.Run(ctx, effect) }
	return revocation.Preview(o, req.GetEmergency(), s.Now(), run)
}
