package rpc

import (
	"cmp"
	"context"
	"fmt"

	"google.golang.org/protobuf/proto"

	"github.com/purser/purser/adapters/signing"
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
	if req.GetSelector() != "" && (req.GetCluster() != "" || len(req.GetWithClasses()) > 0) {
		return nil, invalidf("give a cluster or a selector, not both; and with a selector, only one class")
	}
	request := &pb.RevocationRequest{
		Cluster: req.GetCluster(), SignerClass: req.GetSignerClass(), Reason: req.GetReason(), Emergency: req.GetEmergency(),
		Routine: req.GetRoutine(), WithClasses: req.GetWithClasses(),
	}
	repeat, err := s.checkRequest(ctx, req, request)
	selected := make([]*clusters.Cluster, 1)
	switch {
	case err != nil:
	case req.GetRoutine() && req.GetEmergency():
		err = errRoutineEmergency
	case req.GetCluster() == "":
		selected, err = s.selectClusters(ctx, req.GetSelector(), req.GetSignerClass())
	default:
		if err = s.checkClasses(ctx, request); err == nil {
			selected[0], err = s.findCluster(ctx, req.GetCluster())
		}
	}
	if err != nil {
		return nil, err
	}
	var requests []*pb.RevocationRequest
	for _, own := range revocation.Split("", request) {
		requests = append(requests, own)
	}
	previews := make([]*pb.Preview, len(selected)*len(requests))
	s.Fleet.Each(ctx, len(previews), func(ctx context.Context, i int) {
		previews[i], _ = s.preview(ctx, selected[i/len(requests)], requests[i%len(requests)])
	})
	return &pb.PreviewRevocationResponse{Clusters: previews, Repeat: repeat}, nil
}

// checkRequest refuses the id and reason that the real request would, and reports whether that request would be a
// repeat. The id of a hidden object counts as free: a dry run leaves no record, so it must not reveal what exists.
func (s revocationService) checkRequest(
	ctx context.Context, req *pb.PreviewRevocationRequest, single *pb.RevocationRequest,
) (bool, error) {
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
		return true, sameRequest(existing, single)
	case *pb.Campaign:
		request := proto.CloneOf(cmp.Or(req.GetPace(), &pb.CampaignRequest{}))
		request.Selector, request.SignerClass, request.Reason = req.GetSelector(), req.GetSignerClass(), req.GetReason()
		request.Emergency, request.Routine, request.LimitedTo = req.GetEmergency(), req.GetRoutine(), may.Selectors()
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

// preview also returns the snapshot that it rests on, or nil.
func (a *API) preview(
	ctx context.Context, cluster *clusters.Cluster, req *pb.RevocationRequest,
) (*pb.Preview, *signing.Snapshot) {
	unread := &pb.Preview{Cluster: cluster.Name, SignerClass: req.GetSignerClass()}
	adapter := cluster.Class(req.GetSignerClass())
	if adapter == nil {
		unread.Rejection = fmt.Sprintf("the cluster has no such class: it has %s", listNames(cluster.ClassNames()))
		return unread, nil
	}
	o := revocation.Observation{Class: a.class(cluster.Name, req.GetSignerClass())}
	o.Holder, o.Line = a.revocation(o.Class.GetHolder()), clusters.Line(a.Projection, o.Class)
	needs := revocation.Needs(nil, o.Holder, o.Class, a.Now())
	snapshot, err := clusters.Observe(ctx, a.Projection, cluster, adapter, needs)
	if err != nil {
		unread.Incomplete = true
		unread.Blockers = []string{"the cluster cannot be read, so nothing else is known: " + err.Error()}
		return unread, nil
	}
	o.Observation = snapshot.Observation
	run := func(effect fsm.Effect) (fsm.Result, error) { return snapshot.Run(ctx, effect) }
	return revocation.Preview(o, req, a.Now(), run), snapshot
}
