// Package rpc serves the gRPC services. It reads states from the projection and
// appends commands to it, and needs no engine.
package rpc

import (
	"context"
	"time"

	"golang.org/x/sync/semaphore"
	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"

	"github.com/purser/purser/fsm/admission"
	pb "github.com/purser/purser/proto/purser/v1"
	"github.com/purser/purser/server/internal/auth"
	"github.com/purser/purser/server/internal/command/apierr"
	"github.com/purser/purser/server/internal/controller/accounts"
	"github.com/purser/purser/server/internal/controller/clusters"
	"github.com/purser/purser/server/internal/projection"
	"github.com/purser/purser/store/evidence"
)

// API is what the services share.
type API struct {
	Projection *projection.Projection
	Fleet      *clusters.Fleet
	Pools      *accounts.Pools
	Signer     *evidence.Signer
	// Rules and Features are the webhook's. Rules is empty where there is none.
	Rules    string
	Features admission.Features
	// Replicated says that other servers may share the log.
	Replicated bool
	// Rights names the caller of a request, and what it may reach.
	Rights func(context.Context) *auth.Rights
	Now    func() time.Time
	// NewID makes an id for a request that has none.
	NewID func() string
}

// Register adds every service to a server.
func (a *API) Register(server grpc.ServiceRegistrar) {
	pb.RegisterRevocationServiceServer(server, a.Revocations())
	pb.RegisterCampaignServiceServer(server, a.Campaigns())
	pb.RegisterCredentialServiceServer(server, a.Credentials())
	pb.RegisterClassServiceServer(server, classService{API: a})
	pb.RegisterHistoryServiceServer(server, historyService{API: a})
	pb.RegisterAccountServiceServer(server, a.Accounts())
	pb.RegisterClaimServiceServer(server, a.Claims())
	pb.RegisterPoolServiceServer(server, a.PoolService())
	pb.RegisterAdmissionServiceServer(server, admissionService{API: a, turns: semaphore.NewWeighted(validationsAtOnce)})
	pb.RegisterAccessServiceServer(server, accessService{API: a})
	pb.RegisterAuditServiceServer(server, auditService{API: a})
}

// command appends the events that decide returns, as the caller. If another
// append gets in between, it decides again.
func (a *API) command(ctx context.Context, decide func(*projection.View) ([]*pb.Record, error)) error {
	actor := a.Rights(ctx).Actor
	if actor == nil {
		return apierr.Unauthenticated.Errorf("the caller is not known")
	}
	return a.commandAs(ctx, actor, decide)
}

// create is command for a request with an id. One that needs no event is a repeat, and its reply says so.
func (a *API) create(ctx context.Context, decide func(*projection.View) ([]*pb.Record, error)) error {
	var events []*pb.Record
	err := a.command(ctx, func(view *projection.View) (_ []*pb.Record, err error) {
		events, err = decide(view)
		return events, err
	})
	if err == nil && len(events) == 0 {
		_ = grpc.SetHeader(ctx, metadata.Pairs(pb.RepeatHeader, "true")) // a direct call has no header
	}
	return err
}

func (a *API) commandAs(ctx context.Context, actor *pb.Actor, decide func(*projection.View) ([]*pb.Record, error)) error {
	return a.untilSettled(func(view *projection.View) error {
		events, err := decide(view)
		if err != nil {
			return err
		}
		return view.Append(ctx, actor, events...)
	})
}

func (a *API) untilSettled(use func(*projection.View) error) error {
	return apierr.OfLog(a.Projection.Settle(use))
}
