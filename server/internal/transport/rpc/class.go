package rpc

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/purser/purser/fsm/class"
	"github.com/purser/purser/fsm/trust"
	pb "github.com/purser/purser/proto/purser/v1"
	"github.com/purser/purser/server/internal/auth"
	"github.com/purser/purser/server/internal/command"
)

type classService struct {
	pb.UnimplementedClassServiceServer
	*API
}

func newClassService(a *API) Service {
	return Service{Desc: &pb.ClassService_ServiceDesc, Server: classService{API: a}, Rules: auth.Rules{
		pb.ClassService_ListClasses_FullMethodName: {Roles: auth.Viewers},
	}, Scope: command.ScopeOf(a.coversClass)}
}

func (s classService) ListClasses(ctx context.Context, req *pb.ListClassesRequest) (*pb.ListClassesResponse, error) {
	page, from, err := newPage[*pb.Class](class.Machine.Name(), req)
	if err != nil {
		return nil, err
	}
	selector, err := labels.Parse(req.GetClusterSelector())
	if err != nil {
		return nil, invalidf("the selector is not a label selector: %.200v", err)
	}
	response := &pb.ListClassesResponse{Incomplete: s.incomplete(ctx)}
	specs, err := s.specs(ctx, req.GetCluster(), selector)
	if err != nil {
		return nil, err
	}
	for _, spec := range specs {
		if spec.ID() < from {
			continue
		}
		c, recorded := s.Projection.Peek(class.Machine.Stream(spec.ID())).Snapshot.(*pb.Class)
		if !recorded {
			c = &pb.Class{Id: spec.ID(), State: string(class.New), Cluster: spec.Cluster, Name: spec.Name}
		}
		if !page.add(s.Fleet.Cluster(spec.Cluster).Present(c)) {
			response.NextPageToken = pageToken(class.Machine.Name(), spec.ID())
			break
		}
	}
	response.Classes = page.items
	return response, nil
}

// specs returns the classes of one cluster, or of all, ordered by id.
func (s classService) specs(ctx context.Context, only string, selector labels.Selector) ([]trust.Spec, error) {
	names := []string{only}
	if only == "" {
		names = s.clusterNames(ctx)
	}
	var specs []trust.Spec
	for _, name := range names {
		cluster, err := s.findCluster(ctx, name)
		switch {
		case err == nil && selector.Matches(cluster.Labels):
			for _, c := range cluster.Classes {
				specs = append(specs, c.Spec())
			}
		case err != nil && only != "":
			return nil, err
		}
	}
	slices.SortFunc(specs, func(a, b trust.Spec) int { return cmp.Compare(a.ID(), b.ID()) })
	return specs, nil
}

func (a *API) coversClass(reach auth.Reach, c *pb.Class) bool {
	cluster, _, _ := strings.Cut(c.GetId(), "/")
	return a.coversCluster(reach, cluster)
}

// classTargets is for a request that names a cluster and a signer class.
func classTargets(request any) []auth.Target {
	r := request.(interface {
		GetCluster() string
		GetSignerClass() string
	})
	return []auth.Target{{Kind: "cluster", Name: r.GetCluster()}, {Kind: "class", Name: r.GetSignerClass()}}
}
