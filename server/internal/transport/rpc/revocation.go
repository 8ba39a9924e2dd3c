package rpc

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"google.golang.org/grpc"

	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/campaign"
	"github.com/purser/purser/fsm/class"
	"github.com/purser/purser/fsm/revocation"
	"github.com/purser/purser/fsm/trust"
	pb "github.com/purser/purser/proto/purser/v1"
	"github.com/purser/purser/server/internal/auth"
	"github.com/purser/purser/server/internal/command/apierr"
	"github.com/purser/purser/server/internal/controller/clusters"
	"github.com/purser/purser/server/internal/projection"
)

type revocationService struct {
	pb.UnimplementedRevocationServiceServer
	*API
}

// Revocations returns the revocation service.
func (a *API) Revocations() pb.RevocationServiceServer { return revocationService{API: a} }

func (s revocationService) CreateRevocation(ctx context.Context, req *pb.CreateRevocationRequest) (*pb.Revocation, error) {
	id := req.GetId()
	if id == "" {
		id = s.NewID()
	}
	if err := cmp.Or(checkID(id), CheckReason(req.GetReason())); err != nil {
		return nil, err
	}
	request := &pb.RevocationRequest{Cluster: req.GetCluster(), SignerClass: req.GetSignerClass(), Reason: req.GetReason(), Emergency: req.GetEmergency()}
	err := s.create(ctx, func(view *projection.View) ([]*pb.Record, error) {
		existing, err := projection.State[*pb.Revocation](ctx, view, revocation.Machine.Stream(id))
		if err != nil {
			return nil, err
		}
		if existing != nil && s.taken(ctx, existing) == nil {
			return nil, sameRequest(existing, request)
		}
		// First, so that only a request that would otherwise start a revocation learns that an id is taken.
		if _, err := s.findClass(ctx, request.GetCluster(), request.GetSignerClass()); err != nil {
			return nil, err
		}
		if existing != nil {
			return nil, s.taken(ctx, existing)
		}
		c, err := projection.State[*pb.Class](ctx, view, class.Machine.Stream(trust.ClassID(request.GetCluster(), request.GetSignerClass())))
		return revocation.Request(id, request, c), err
	})
	if err != nil {
		return nil, err
	}
	return s.GetRevocation(ctx, &pb.GetRevocationRequest{Id: id})
}

func sameRequest(r *pb.Revocation, request *pb.RevocationRequest) error {
	var differs string
	switch {
	case r.GetCluster() != request.GetCluster() || r.GetSignerClass() != request.GetSignerClass():
		differs = "is for class " + revocation.ClassID(r)
	case r.GetReason() != request.GetReason():
		differs = "has another reason"
	case r.GetEmergency() == request.GetEmergency():
		return nil
	case request.GetEmergency() && !r.GetPruned() && !revocation.Machine.Final(fsm.State(r.GetState())):
		return apierr.IDReused.Errorf("revocation %q exists, and was not asked for as an emergency: to make it one, run purser revocation force %[1]s --reason TEXT", r.GetId())
	default:
		differs = "differs in whether it is an emergency"
	}
	return apierr.IDReused.Errorf("revocation %q exists and %s: choose another id, or repeat that request exactly", r.GetId(), differs)
}

// findClass returns a cluster that has the class.
func (a *API) findClass(ctx context.Context, clusterName, name string) (*clusters.Cluster, error) {
	if clusterName == "" || name == "" {
		return nil, apierr.InvalidField.Errorf("cluster and signer_class are required")
	}
	cluster, err := a.findCluster(ctx, clusterName)
	if err == nil && cluster.Class(name) == nil {
		return nil, apierr.UnknownClass.Errorf("cluster %q has no signer class %.128q: it has %s", clusterName, name, listNames(cluster.ClassNames()))
	}
	return cluster, err
}

// findRevocation returns a revocation that exists, with its stream.
func (a *API) findRevocation(ctx context.Context, view *projection.View, id string) (*pb.Revocation, fsm.Stream, error) {
	if err := checkName(id); err != nil {
		return nil, fsm.Stream{}, err
	}
	return find[*pb.Revocation](ctx, a, view, revocation.Machine.Stream(id), func() error {
		return apierr.UnknownRevocation.Errorf("there is no revocation %q: see purser revocation list (those of a campaign are named CAMPAIGN.CLUSTER)%s", id, a.requestsNote(ctx))
	})
}

// requestsNote is for someone who looks for the revocation of a request object.
func (a *API) requestsNote(ctx context.Context) string {
	for _, name := range a.clusterNames(ctx) {
		if c := a.Fleet.Cluster(name); c != nil && c.RequestsProblem != nil && c.RequestsProblem() != "" {
			return fmt.Sprintf("; note that in cluster %s, %s", name, c.RequestsProblem())
		}
	}
	return ""
}

func (s revocationService) GetRevocation(ctx context.Context, req *pb.GetRevocationRequest) (*pb.Revocation, error) {
	r, _, err := s.findRevocation(ctx, s.Projection.View(), req.GetId())
	return r, apierr.OfLog(err)
}

func (s revocationService) ListRevocations(ctx context.Context, req *pb.ListRevocationsRequest) (*pb.ListRevocationsResponse, error) {
	machine := revocation.Machine
	page, sizeErr := newPage[*pb.Revocation](req.GetPageSize())
	position, tokenErr := pagePosition(machine.Name(), req.GetPageToken())
	if err := cmp.Or(checkState(machine, req.GetState()), sizeErr, tokenErr); err != nil {
		return nil, err
	}
	names := s.Projection.Names(machine.Name())
	if req.GetPageToken() != "" {
		left, err := strconv.Atoi(position)
		if err != nil || left < 0 || left > len(names) {
			return nil, errPageToken
		}
		names = names[:left]
	}
	may := s.Rights(ctx).May
	matches := func(stream fsm.Stream) bool {
		r, _ := stream.Snapshot.(*pb.Revocation)
		return passes(req.GetCluster(), r.GetCluster()) && passes(req.GetSignerClass(), r.GetSignerClass()) && passes(req.GetState(), r.GetState()) && s.covers(may, r)
	}
	response := &pb.ListRevocationsResponse{}
	for i, name := range slices.Backward(names) {
		if !matches(s.Projection.Peek(name)) {
			continue
		}
		stream, err := s.Projection.Get(ctx, name)
		if err != nil {
			return nil, apierr.OfLog(err)
		}
		if r, _ := stream.Snapshot.(*pb.Revocation); matches(stream) && !page.add(r) {
			response.NextPageToken = pageToken(machine.Name(), strconv.Itoa(i+1))
			break
		}
	}
	if response.Revocations = page.items; len(page.items) == 0 && req.GetCluster() != "" {
		// A misspelt name must not read as "no revocation". One that has left the config is still in the log.
		if _, err := s.findCluster(ctx, req.GetCluster()); err != nil && !s.onceKnown(ctx, req.GetCluster()) {
			return nil, err
		}
	}
	return response, nil
}

func (s revocationService) WatchRevocation(req *pb.WatchRevocationRequest, out grpc.ServerStreamingServer[pb.WatchRevocationResponse]) error {
	_, stream, err := s.findRevocation(out.Context(), s.Projection.View(), req.GetId())
	if err != nil {
		return apierr.OfLog(err)
	}
	return watch(out.Context(), s.API, revocation.Machine.Stream(req.GetId()), stream, func(r *pb.Revocation, record *pb.Record) error {
		return out.Send(&pb.WatchRevocationResponse{Revocation: r, Record: record})
	})
}

func (s revocationService) ForceRevocation(ctx context.Context, req *pb.ForceRevocationRequest) (*pb.Revocation, error) {
	if strings.TrimSpace(req.GetReason()) == "" {
		return nil, apierr.InvalidField.Errorf("a reason is required to force a revocation")
	}
	return s.intervene(ctx, "force", req.GetId(), req.GetReason(), func(r *pb.Revocation, _ *pb.Class) ([]*pb.Record, error) {
		return revocation.Force(r, req.GetReason())
	})
}

func (s revocationService) CancelRevocation(ctx context.Context, req *pb.CancelRevocationRequest) (*pb.Revocation, error) {
	return s.intervene(ctx, "cancel", req.GetId(), req.GetReason(), func(r *pb.Revocation, c *pb.Class) ([]*pb.Record, error) {
		// Its campaign would count a failure, and might pause for other clusters.
		if rights := s.Rights(ctx); r.GetCampaign() != "" && !s.coversStream(rights.May, campaign.Machine.Stream(r.GetCampaign())) {
			return nil, auth.Forbid(rights.Actor, "it is part of a campaign that your grants do not cover")
		}
		return revocation.Cancel(r, c, req.GetReason())
	})
}

func (s revocationService) intervene(ctx context.Context, verb, id, reason string, decide func(*pb.Revocation, *pb.Class) ([]*pb.Record, error)) (*pb.Revocation, error) {
	if err := CheckReason(reason); err != nil {
		return nil, err
	}
	err := s.command(ctx, func(view *projection.View) ([]*pb.Record, error) {
		r, _, err := s.findRevocation(ctx, view, id)
		if err != nil {
			return nil, err
		}
		c, err := projection.State[*pb.Class](ctx, view, class.Machine.Stream(revocation.ClassID(r)))
		if err != nil {
			return nil, err
		}
		events, err := decide(r, c)
		if err != nil && !auth.IsDenial(err) {
			return nil, refusal(err).Errorf("cannot %s revocation %q: %v", verb, id, err)
		}
		return events, err
	})
	if err != nil {
		return nil, err
	}
	return s.GetRevocation(ctx, &pb.GetRevocationRequest{Id: id})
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
