package rpc

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/grpc"

	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/campaign"
	"github.com/purser/purser/fsm/class"
	"github.com/purser/purser/fsm/revocation"
	"github.com/purser/purser/fsm/trust"
	pb "github.com/purser/purser/proto/purser/v1"
	"github.com/purser/purser/server/internal/auth"
	"github.com/purser/purser/server/internal/command"
	"github.com/purser/purser/server/internal/command/apierr"
	"github.com/purser/purser/server/internal/controller/clusters"
	"github.com/purser/purser/server/internal/projection"
)

type revocationService struct {
	pb.UnimplementedRevocationServiceServer
	*API
}

func newRevocationService(a *API) Service {
	create := auth.Rule{Roles: auth.Operators, Writes: true, Targets: classTargets}
	covers := func(reach auth.Reach, r *pb.Revocation) bool { return a.coversCluster(reach, r.GetCluster()) }
	return Service{Desc: &pb.RevocationService_ServiceDesc, Server: a.Revocations(), Rules: auth.Rules{
		pb.RevocationService_GetRevocation_FullMethodName:     {Roles: auth.Viewers},
		pb.RevocationService_ListRevocations_FullMethodName:   {Roles: auth.Viewers},
		pb.RevocationService_WatchRevocation_FullMethodName:   {Roles: auth.Viewers},
		pb.RevocationService_PreviewRevocation_FullMethodName: {Roles: auth.Operators},
		pb.RevocationService_CreateRevocation_FullMethodName:  create,
		pb.RevocationService_ForceRevocation_FullMethodName:   {Roles: auth.Operators, Writes: true},
		pb.RevocationService_CancelRevocation_FullMethodName:  {Roles: auth.Operators, Writes: true},
	}, Scope: command.ScopeOf(covers)}
}

// Revocations returns the revocation service.
func (a *API) Revocations() pb.RevocationServiceServer { return revocationService{API: a} }

func (s revocationService) CreateRevocation(ctx context.Context,
	req *pb.CreateRevocationRequest) (*pb.Revocation, error) {
	id := req.GetId()
	if id == "" {
		id = s.NewID()
	}
	if err := cmp.Or(checkID(id), CheckReason(req.GetReason())); err != nil {
		return nil, err
	}
	request := &pb.RevocationRequest{
		Cluster: req.GetCluster(), SignerClass: req.GetSignerClass(), Reason: req.GetReason(), Emergency: req.GetEmergency(),
		Routine: req.GetRoutine(), WithClasses: req.GetWithClasses(),
	}
	ctx = creating(ctx, req,
		&pb.HeldRequest{Id: id, Reason: req.GetReason(), Kind: &pb.HeldRequest_Revoke{Revoke: request}})
	return Create(ctx, s.API, command.Creation[*pb.Revocation]{
		Machine: revocation.Machine, ID: id, Find: s.findRevocation,
		Same: func(existing *pb.Revocation) error { return sameRequest(existing, request) },
		// Only a request that would otherwise start a revocation learns that an id is taken.
		Precheck: func() error { return s.checkClasses(ctx, request) },
		Decide: func(view *projection.View) (records events, _ error) {
			for ownID, own := range revocation.Split(id, request) {
				if existing, err := view.Get(ctx, revocation.Machine.Stream(ownID)); err != nil || existing.Version > 0 {
					return nil, cmp.Or(err, apierr.IDReused.Errorf("the id %q is taken: choose another than %q", ownID, id))
				}
				stream := class.Machine.Stream(trust.ClassID(own.GetCluster(), own.GetSignerClass()))
				c, err := projection.State[*pb.Class](ctx, view, stream)
				if err != nil {
					return nil, err
				}
				records = append(records, revocation.Request(ownID, own, c)...)
			}
			return records, nil
		},
	})
}

var errRoutineEmergency = invalidf("a revocation is routine or an emergency, and not both")

func (a *API) checkClasses(ctx context.Context, request *pb.RevocationRequest) error {
	if request.GetRoutine() && request.GetEmergency() {
		return errRoutineEmergency
	}
	names := append([]string{request.GetSignerClass()}, request.GetWithClasses()...)
	for i, name := range names {
		if _, err := a.findClass(ctx, request.GetCluster(), name); err != nil {
			return err
		}
		if slices.Contains(names[:i], name) {
			return invalidf("class %s is named twice", name)
		}
	}
	return nil
}

func sameRequest(r *pb.Revocation, request *pb.RevocationRequest) error {
	var differs string
	switch {
	case r.GetCluster() != request.GetCluster() || r.GetSignerClass() != request.GetSignerClass():
		differs = "is for class " + revocation.ClassID(r)
	case r.GetReason() != request.GetReason():
		differs = "has another reason"
	case r.GetRoutine() != request.GetRoutine():
		differs = "differs in whether it is routine"
	case !slices.Equal(r.GetWithClasses(), request.GetWithClasses()):
		differs = "was requested with other classes"
	case r.GetEmergency() == request.GetEmergency():
		return nil
	case request.GetEmergency() && !r.GetPruned() && !revocation.Machine.Final(fsm.State(r.GetState())):
		return apierr.IDReused.Errorf("revocation %q exists, and was not asked for as an emergency: "+
			"to make it one, run purser revocation force %[1]s --reason TEXT", r.GetId())
	default:
		differs = "differs in whether it is an emergency"
	}
	return apierr.IDReused.Errorf("revocation %q exists and %s: choose another id, or repeat that request exactly",
		r.GetId(), differs)
}

// findClass returns a cluster that has the class.
func (a *API) findClass(ctx context.Context, clusterName, name string) (*clusters.Cluster, error) {
	if clusterName == "" || name == "" {
		return nil, invalidf("cluster and signer_class are required")
	}
	cluster, err := a.findCluster(ctx, clusterName)
	if err == nil && cluster.Class(name) == nil {
		return nil, apierr.UnknownClass.Errorf("cluster %q has no signer class %.128q: it has %s",
			clusterName, name, listNames(cluster.ClassNames()))
	}
	return cluster, err
}

func (a *API) findRevocation(ctx context.Context, view *projection.View, id string) (*pb.Revocation, error) {
	if err := checkName(id); err != nil {
		return nil, err
	}
	return command.Find[*pb.Revocation](ctx, a.Dispatcher, view, revocation.Machine.Stream(id), func() error {
		return apierr.UnknownRevocation.Errorf("there is no revocation %q: "+
			"see purser revocation list (those of a campaign are named CAMPAIGN.CLUSTER)%s", id, a.requestsNote(ctx))
	})
}

// requestsNote helps someone who expects the revocation of a request object.
func (a *API) requestsNote(ctx context.Context) string {
	for _, name := range a.clusterNames(ctx) {
		if c := a.Fleet.Cluster(name); c != nil && c.RequestsProblem != nil && c.RequestsProblem() != "" {
			return fmt.Sprintf("; note that in cluster %s, %s", name, c.RequestsProblem())
		}
	}
	return ""
}

func (s revocationService) GetRevocation(ctx context.Context, req *pb.GetRevocationRequest) (*pb.Revocation, error) {
	return command.Get(ctx, s.Dispatcher, s.findRevocation, req.GetId())
}

func (s revocationService) ListRevocations(ctx context.Context,
	req *pb.ListRevocationsRequest) (*pb.ListRevocationsResponse, error) {
	matches := func(r *pb.Revocation) bool {
		return passes(req.GetCluster(), r.GetCluster()) && passes(req.GetSignerClass(), r.GetSignerClass())
	}
	q := query[*pb.Revocation]{machine: revocation.Machine, state: req.GetState(), matches: matches, newestFirst: true,
		open: req.GetOpen()}
	revocations, next, err := q.list(ctx, s.API, req)
	if err != nil {
		return nil, err
	}
	if len(revocations) == 0 && req.GetCluster() != "" {
		// A misspelt name must not read as "no revocation". A cluster that left the config is still in the log.
		if _, err := s.findCluster(ctx, req.GetCluster()); err != nil && !s.onceKnown(ctx, req.GetCluster()) {
			return nil, err
		}
	}
	return &pb.ListRevocationsResponse{Revocations: revocations, NextPageToken: next}, nil
}

func (s revocationService) WatchRevocation(req *pb.WatchRevocationRequest,
	out grpc.ServerStreamingServer[pb.WatchRevocationResponse]) error {
	send := func(r *pb.Revocation, record *pb.Record) error {
		return out.Send(&pb.WatchRevocationResponse{Revocation: r, Record: record})
	}
	return watch(out.Context(), s.API, revocation.Machine, s.findRevocation, req.GetId(), send)
}

func (s revocationService) ForceRevocation(ctx context.Context,
	req *pb.ForceRevocationRequest) (*pb.Revocation, error) {
	if strings.TrimSpace(req.GetReason()) == "" {
		return nil, invalidf("a reason is required to force a revocation")
	}
	ctx = command.Asking(ctx, &pb.HeldRequest{
		Id: req.GetId(), Reason: req.GetReason(), Kind: &pb.HeldRequest_ForceRevocation{ForceRevocation: true},
	})
	return s.update(ctx, "force", req, func(r *pb.Revocation, _ *pb.Class) (events, error) {
		return revocation.Force(r, req.GetReason())
	})
}

func (s revocationService) CancelRevocation(ctx context.Context,
	req *pb.CancelRevocationRequest) (*pb.Revocation, error) {
	return s.update(ctx, "cancel", req, func(r *pb.Revocation, c *pb.Class) (events, error) {
		// The campaign would count a failure, and might pause for other clusters.
		rights := s.Rights(ctx)
		if r.GetCampaign() != "" && !s.CoversStream(rights.May, campaign.Machine.Stream(r.GetCampaign())) {
			return nil, auth.Forbid(rights.Actor, "it is part of a campaign that your grants do not cover")
		}
		return revocation.Cancel(r, c, req.GetReason())
	})
}

func (s revocationService) update(ctx context.Context, verb string, req updateRequest,
	decide func(*pb.Revocation, *pb.Class) (events, error)) (*pb.Revocation, error) {
	return update(ctx, s.API, s.findRevocation, req, func(view *projection.View, r *pb.Revocation) (events, error) {
		c, err := projection.State[*pb.Class](ctx, view, class.Machine.Stream(revocation.ClassID(r)))
		if err != nil {
			return nil, err
		}
		records, err := decide(r, c)
		if err != nil && !auth.IsDenial(err) {
			return nil, refusal(err).Errorf("cannot %s revocation %q: %v", verb, req.GetId(), err)
		}
		return records, err
	})
}

func refusal(err error) apierr.Failure {
	switch {
	case errors.Is(err, revocation.ErrCommitted):
		return apierr.AlreadyCommitted
	case errors.Is(err, revocation.ErrPruned):
		return apierr.AlreadyPruned
	}
	return apierr.AlreadyFinished
}
