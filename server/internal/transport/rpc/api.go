// Package rpc translates gRPC calls into commands and reads of the projection. It needs no engine.
package rpc

import (
	"context"
	"maps"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"

	"github.com/purser/purser/fsm/admission"
	pb "github.com/purser/purser/proto/purser/v1"
	"github.com/purser/purser/server/internal/auth"
	"github.com/purser/purser/server/internal/command"
	"github.com/purser/purser/server/internal/controller/accounts"
	"github.com/purser/purser/server/internal/controller/clusters"
	"github.com/purser/purser/server/internal/logwitness"
	"github.com/purser/purser/server/internal/projection"
	"github.com/purser/purser/store/evidence"
)

// API is what the services share.
type API struct {
	*command.Dispatcher
	Fleet  *clusters.Fleet
	Pools  *accounts.Pools
	Signer *evidence.Signer
	// LogWitnesses signs the checkpoints of all evidence.
	LogWitnesses *logwitness.Service
	// Rules and Features are the webhook's. Rules is empty where there is none.
	Rules    string
	Features func() admission.Features
	// Replicated says that other servers may share the log.
	Replicated bool
	Now        func() time.Time
	// NewID makes an id for a request that has none.
	NewID func() string
	// Judge returns the rights that a caller has now in a method, or why it may not call that.
	Judge func(caller auth.Caller, method string) (*auth.Rights, error)

	services []Service
}

// Service is a gRPC service, with all that the command layer needs to authorize its calls.
type Service struct {
	Desc *grpc.ServiceDesc
	// Server implements Desc.
	Server any
	Rules  auth.Rules
	// Scope is nil if only an unlimited grant covers the service's objects.
	Scope command.Scope
}

// Services registers every service. A new service needs a line here, and no other change to the server.
// Its machine is listed in fsm/catalog, which the offline audit commands read too.
var Services = []func(*API) Service{
	newAccessService,
	newAccountService,
	newAdmissionService,
	newApprovalService,
	newAuditService,
	newBlockService,
	newCampaignService,
	newClaimService,
	newClassService,
	newClusterService,
	newCredentialService,
	newHistoryService,
	newIncidentService,
	newPoolService,
	newRevocationService,
	newRotationService,
}

// Install builds services on the API, and returns the rules of their methods. Call it once, before serving.
func (a *API) Install(services []func(*API) Service) auth.Rules {
	rules := auth.Rules{}
	for _, build := range services {
		s := build(a)
		a.services = append(a.services, s)
		maps.Copy(rules, s.Rules)
		if s.Scope != nil {
			a.Scopes = append(a.Scopes, s.Scope)
		}
	}
	return rules
}

// Register adds the installed services to a server.
func (a *API) Register(server grpc.ServiceRegistrar) {
	for _, s := range a.services {
		server.RegisterService(s.Desc, s.Server)
	}
}

// Create runs a creation, and marks the reply to a repeat with a header.
func Create[S command.Object](ctx context.Context, a *API, creation command.Creation[S]) (S, error) {
	object, repeat, err := creation.Run(ctx, a.Dispatcher)
	if repeat {
		markRepeat(ctx)
	}
	return object, err
}

func markRepeat(ctx context.Context) {
	_ = grpc.SetHeader(ctx, metadata.Pairs(pb.RepeatHeader, "true")) // a direct call has no header
}

type events = []*pb.Record

// updateRequest addresses an existing object. It may also have a reason.
type updateRequest interface{ GetId() string }

// update checks the request's reason, if it has one, and runs a command on the request's object.
func update[S command.Object](ctx context.Context, a *API, find command.Finder[S], req updateRequest,
	decide func(*projection.View, S) (events, error)) (none S, err error) {
	if explained, ok := req.(interface{ GetReason() string }); ok {
		if err := CheckReason(explained.GetReason()); err != nil {
			return none, err
		}
	}
	return command.Update(ctx, a.Dispatcher, find, req.GetId(), decide)
}
