package rpc

import (
	"cmp"
	"context"
	"slices"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/purser/purser/adapters/orders"
	"github.com/purser/purser/adapters/signing"
	"github.com/purser/purser/fsm/block"
	"github.com/purser/purser/fsm/class"
	"github.com/purser/purser/fsm/diagnosis"
	"github.com/purser/purser/fsm/notifier"
	"github.com/purser/purser/fsm/trust"
	pb "github.com/purser/purser/proto/purser/v1"
	"github.com/purser/purser/server/internal/auth"
	"github.com/purser/purser/server/internal/command/apierr"
	"github.com/purser/purser/server/internal/controller/clusters"
	"github.com/purser/purser/server/internal/projection"
)

type clusterService struct {
	pb.UnimplementedClusterServiceServer
	*API
}

func newClusterService(a *API) Service {
	writes := auth.Rule{Roles: auth.Operators, Writes: true, Targets: clusterTargets}
	return Service{Desc: &pb.ClusterService_ServiceDesc, Server: a.Clusters(), Rules: auth.Rules{
		pb.ClusterService_ListClusters_FullMethodName: {Roles: auth.Viewers},
		pb.ClusterService_GetCluster_FullMethodName:   {Roles: auth.Viewers},
		pb.ClusterService_Diagnose_FullMethodName:     {Roles: auth.Operators},
		pb.ClusterService_StartDrill_FullMethodName:   writes,
		pb.ClusterService_CreateOrder_FullMethodName:  writes,
	}}
}

func clusterTargets(request any) []auth.Target {
	return []auth.Target{{Kind: "cluster", Name: request.(interface{ GetCluster() string }).GetCluster()}}
}

// Clusters returns the cluster service.
func (a *API) Clusters() pb.ClusterServiceServer { return clusterService{API: a} }

func (s clusterService) Diagnose(ctx context.Context, req *pb.DiagnoseRequest) (*pb.Diagnosis, error) {
	if req.GetCluster() == "" {
		server := diagnosis.Server{Incomplete: s.incomplete(ctx), Now: s.Now()}
		var witnesses []*pb.Check
		if s.Rights(ctx).May.All() {
			server.Logbook = cmp.Or(s.Projection.Logbook(), &pb.Logbook{})
			for _, stream := range s.Projection.Names(notifier.Machine.Name()) {
				receiver, _ := s.Projection.Peek(stream).Snapshot.(*pb.Notifier)
				server.Receivers = append(server.Receivers, receiver)
			}
			witnesses = s.LogWitnesses.Checks()
		}
		return diagnosis.Of(append(server.Diagnose().GetChecks(), witnesses...)), nil
	}
	cluster, err := s.findCluster(ctx, req.GetCluster())
	if err != nil {
		return nil, err
	}
	examined := diagnosis.Cluster{Name: cluster.Name, Classes: make([]diagnosis.Class, len(cluster.Classes))}
	examined.Blocks = clusters.Blocks(s.Projection, cluster.Name)
	s.Fleet.Each(ctx, len(cluster.Classes), func(ctx context.Context, i int) {
		name, c := cluster.Classes[i].Spec().Name, &examined.Classes[i]
		// An emergency waits neither for its turn nor for copies, which are no faults.
		request := &pb.RevocationRequest{Cluster: cluster.Name, SignerClass: name, Emergency: true}
		var snapshot *signing.Snapshot
		if c.Preview, snapshot = s.preview(ctx, cluster, request); snapshot != nil {
			if i == 0 {
				examined.Ping, examined.PingFailure = snapshot.Ping(ctx)
				canary, _ := snapshot.Run(ctx, trust.Review{Target: trust.Canary, Patient: true})
				examined.Canary, _ = canary.(trust.Verdicts)
			}
			c.Observation = &snapshot.Observation
		}
		c.State = cluster.Present(s.class(cluster.Name, name))
	})
	if cluster.AccessFindings != nil {
		examined.Access = cluster.AccessFindings()
	}
	return examined.Diagnose(s.Now()), nil
}

func (s clusterService) StartDrill(ctx context.Context, req *pb.StartDrillRequest) (*pb.Class, error) {
	cluster, err := s.findCluster(ctx, req.GetCluster())
	if err != nil {
		return nil, err
	}
	adapter, patience := cluster.Classes[0], class.KubeletPatience
	// A cluster that cannot be read has nothing to wait for.
	if snapshot, err := clusters.Observe(ctx, s.Projection, cluster, adapter, trust.Needs{}); err != nil ||
		!snapshot.Spec.Delegated && !slices.ContainsFunc(snapshot.APIServers.Replicas.GetReplicas(),
			func(replica *pb.Replica) bool { return snapshot.AgentOf(replica) == nil }) {
		patience = class.AgentPatience
	}
	err = s.Run(ctx, func(view *projection.View) (events, error) {
		c, err := projection.State[*pb.Class](ctx, view, class.Machine.Stream(adapter.Spec().ID()))
		if err != nil {
			return nil, err
		}
		records, err := class.RequestDrill(c, patience)
		if err != nil {
			return nil, apierr.WrongState.Errorf("cannot drill cluster %s: %v", cluster.Name, err)
		}
		return records, nil
	})
	return s.class(cluster.Name, adapter.Spec().Name), err
}

func (s clusterService) CreateOrder(ctx context.Context, req *pb.CreateOrderRequest) (*pb.SignedOrder, error) {
	cluster, err := s.findCluster(ctx, req.GetCluster())
	if err != nil {
		return nil, err
	}
	if _, _, err := s.orderFromLog(cluster); err != nil {
		return nil, err
	}
	// The withdrawal is logged first, so that no later order brings the signers back.
	response := &pb.SignedOrder{}
	err = s.Run(ctx, func(view *projection.View) (records events, err error) {
		records, response.SignerClasses, err = s.withdraw(ctx, view, cluster)
		return records, err
	})
	if err != nil {
		return nil, err
	}
	order, cas, err := s.orderFromLog(cluster)
	if err != nil {
		return nil, err
	}
	order.Denials = block.Denials(clusters.Blocks(s.Projection, cluster.Name))
	own := clusters.OwnCA(s.Projection, cluster.Name)
	order.Rotation, order.OwnCa = own.Rotation, own.Standing
	order.EndSessions = []*pb.SessionRequest{{Id: s.NewID(), Time: timestamppb.New(s.Now())}}
	signed, err := cluster.Classes[0].SignOrder(order)
	response.Text = orders.File(signed, cas)
	return response, err
}

func (s clusterService) orderFromLog(cluster *clusters.Cluster) (*pb.Order, trust.Certs, error) {
	var states []*pb.Class
	for _, each := range cluster.Classes {
		states = append(states, s.class(cluster.Name, each.Spec().Name))
	}
	order, cas, err := class.OrderFromLog(cluster.Classes[0].Spec(), append(states, cluster.Former(s.Projection)...))
	if err != nil {
		err = apierr.WrongState.Errorf("cannot make an order for cluster %s: %v", cluster.Name, err)
	}
	return order, cas, err
}

// withdraw returns the records that bar the old signers of each class that is being revoked, and those classes' names.
func (s clusterService) withdraw(
	ctx context.Context, view *projection.View, cluster *clusters.Cluster,
) (records events, names []string, _ error) {
	for _, name := range cluster.ClassNames() {
		c, err := projection.State[*pb.Class](ctx, view, class.Machine.Stream(trust.ClassID(cluster.Name, name)))
		if err != nil {
			return nil, nil, err
		}
		if class.Ahead(c) != "" {
			names = append(names, name)
			records = append(records, class.Withdraw(c, s.revocation(c.GetHolder()).GetNewSigner())...)
		}
	}
	open := clusters.Blocks(s.Projection, cluster.Name)
	if len(names) == 0 && block.Unproven(open) == "" &&
		clusters.RotationStreams(s.Projection, cluster.Name) == nil {
		return nil, nil, apierr.WrongState.Errorf("no revocation or rotation of cluster %s is running, and no block waits, "+
			"so an order would change nothing: first run purser revoke or purser contain", cluster.Name)
	}
	return append(records, block.AcceptUnseen(open)...), names, nil
}
