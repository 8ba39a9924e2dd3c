package rpc

import (
	"context"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/purser/purser/fsm/class"
	"github.com/purser/purser/fsm/diagnosis"
	"github.com/purser/purser/fsm/trust"
	pb "github.com/purser/purser/proto/purser/v1"
	"github.com/purser/purser/server/internal/controller/clusters"
)

const (
	clusterList = "cluster"
	// readAgainAfter keeps a page that refreshes itself from loading the cluster.
	readAgainAfter = 30 * time.Second
	glanceTimeout  = 2 * time.Second
)

func (s clusterService) ListClusters(ctx context.Context,
	req *pb.ListClustersRequest) (*pb.ListClustersResponse, error) {
	page, from, err := newPage[*pb.Cluster](clusterList, req)
	if err != nil {
		return nil, err
	}
	selector, err := labels.Parse(req.GetSelector())
	if err != nil {
		return nil, invalidf("the selector is not a label selector: %.200v", err)
	}
	response, names := &pb.ListClustersResponse{Incomplete: s.incomplete(ctx)}, s.Fleet.Names()
	may := s.Rights(ctx).May
	first, _ := slices.BinarySearch(names, from)
	for _, name := range names[first:] {
		cluster := s.Fleet.Cluster(name)
		if cluster == nil || !may.Cluster(cluster.Labels) || !selector.Matches(cluster.Labels) {
			continue
		}
		if c := s.summarize(cluster, nil); (!req.GetTroubled() || len(c.GetProblems()) > 0) && !page.add(c) {
			response.NextPageToken = pageToken(clusterList, name)
			break
		}
	}
	response.Clusters = page.items
	return response, nil
}

func (s clusterService) GetCluster(ctx context.Context, req *pb.GetClusterRequest) (*pb.Cluster, error) {
	cluster, err := s.findCluster(ctx, req.GetId())
	if err != nil {
		return nil, err
	}
	if s.Now().Sub(cluster.Classes[0].LastSeen().Time) > readAgainAfter {
		ctx, cancel := context.WithTimeout(ctx, glanceTimeout)
		defer cancel()
		_, err = clusters.Observe(ctx, s.Projection, cluster, cluster.Classes[0], trust.Needs{})
	}
	return s.summarize(cluster, err), nil
}

func (s clusterService) summarize(cluster *clusters.Cluster, readErr error) *pb.Cluster {
	seen := cluster.Classes[0].LastSeen()
	c := &pb.Cluster{Id: cluster.Name, Labels: cluster.Labels, SignerClasses: cluster.ClassNames(),
		Replicas: seen.Replicas}
	if !seen.Time.IsZero() {
		c.ReadTime = timestamppb.New(seen.Time)
	}
	known := diagnosis.Known{
		Name: cluster.Name, Blocks: clusters.Blocks(s.Projection, cluster.Name), ReadError: readErr,
		Rotating: clusters.RotationStreams(s.Projection, cluster.Name) != nil,
	}
	for _, name := range c.GetSignerClasses() {
		state := cluster.Present(s.class(cluster.Name, name))
		known.Classes = append(known.Classes, state)
		c.Credentials += int32(len(class.Credentials(state, s.Now()))) //nolint:gosec // a class has a limit
	}
	c.Blocks = int32(len(known.Blocks)) //nolint:gosec // a cluster has a limit
	c.State, c.Problems = known.Standing()
	return c
}
