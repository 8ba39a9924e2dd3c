package rpc

import (
	"context"
	"strings"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/approval"
	pb "github.com/purser/purser/proto/purser/v1"
	"github.com/purser/purser/server/internal/auth"
	"github.com/purser/purser/server/internal/command"
	"github.com/purser/purser/server/internal/command/apierr"
	"github.com/purser/purser/server/internal/projection"
)

type approvalService struct {
	pb.UnimplementedApprovalServiceServer
	*API
}

func newApprovalService(a *API) Service {
	return Service{Desc: &pb.ApprovalService_ServiceDesc, Server: a.Approvals(), Rules: auth.Rules{
		pb.ApprovalService_GetApproval_FullMethodName:   {Roles: auth.ViewersAndMembers},
		pb.ApprovalService_ListApprovals_FullMethodName: {Roles: auth.ViewersAndMembers},
		pb.ApprovalService_Approve_FullMethodName:       {Roles: auth.Approvers, Writes: true},
		pb.ApprovalService_Reject_FullMethodName:        {Roles: auth.Approvers, Writes: true},
	}, Scope: command.ScopeOf(a.coversApproval)}
}

// Approvals returns the approval service.
func (a *API) Approvals() pb.ApprovalServiceServer { return approvalService{API: a} }

func (s approvalService) find(ctx context.Context, view *projection.View, id string) (*pb.Approval, error) {
	if err := checkName(id); err != nil {
		return nil, err
	}
	return command.Find[*pb.Approval](ctx, s.Dispatcher, view, approval.Machine.Stream(id), func() error {
		return apierr.UnknownApproval.Errorf("there is no approval %q: see purser approval list", id)
	})
}

// present adds what the caller may do. a may be nil.
func (s approvalService) present(ctx context.Context, a *pb.Approval) *pb.Approval {
	if !approval.Open(a, s.Now()) {
		return a
	}
	may, pending := s.Rights(ctx).May, fsm.In(a, approval.Pending)
	a = proto.CloneOf(a)
	a.MayApprove = pending && s.checkApprover(ctx, a) == nil
	a.MayOverride = pending && s.isAdminOf(may, a)
	a.MayReject = s.checkRejecter(ctx, a) == nil
	return a
}

func (s approvalService) GetApproval(ctx context.Context, req *pb.GetApprovalRequest) (*pb.Approval, error) {
	a, err := command.Get(ctx, s.Dispatcher, s.find, req.GetId())
	return s.present(ctx, a), err
}

func (s approvalService) ListApprovals(ctx context.Context,
	req *pb.ListApprovalsRequest) (*pb.ListApprovalsResponse, error) {
	q := query[*pb.Approval]{machine: approval.Machine, state: req.GetState(), newestFirst: true}
	approvals, next, err := q.list(ctx, s.API, req)
	for i, a := range approvals {
		approvals[i] = s.present(ctx, a)
	}
	return &pb.ListApprovalsResponse{Approvals: approvals, NextPageToken: next}, err
}

func (s approvalService) Approve(ctx context.Context, req *pb.ApproveRequest) (*pb.Approval, error) {
	if err := CheckReason(req.GetReason()); err != nil {
		return nil, err
	}
	if req.GetOverride() && strings.TrimSpace(req.GetReason()) == "" {
		return nil, invalidf("a reason is required to override: say why this cannot wait for a second person")
	}
	a, err := command.Get(ctx, s.Dispatcher, s.find, req.GetId())
	if err != nil {
		return nil, err
	}
	check := s.checkApprover
	if req.GetOverride() {
		check = s.checkOverrider
	}
	if err := check(ctx, a); err != nil {
		return nil, err
	}
	consent := &pb.Consent{
		Approval: a.GetId(), Requester: a.GetRequester(), Approver: s.Rights(ctx).Actor, Override: req.GetOverride(),
		Reason: req.GetReason(), Time: timestamppb.New(s.Now()),
	}
	var ran error
	if !a.GetNeedsRepeat() && fsm.In(a, approval.Pending) && approval.Open(a, s.Now()) {
		ran = s.runHeld(command.Approving(ctx, consent), a)
	}
	a, err = command.Update(ctx, s.Dispatcher, s.find, a.GetId(),
		func(_ *projection.View, a *pb.Approval) (events, error) {
			return s.settle(a, consent, ran)
		})
	return s.present(ctx, a), err
}

// settle records a consent that the request's own commit has not. ran is the error of that request.
func (s approvalService) settle(a *pb.Approval, consent *pb.Consent, ran error) (events, error) {
	switch given := a.GetConsent(); {
	case given != nil && auth.Login(given.GetApprover()) == auth.Login(consent.GetApprover()):
		return nil, nil // by this call, or by one whose reply was lost
	case !fsm.In(a, approval.Pending) || !approval.Open(a, s.Now()):
		return nil, errDecided("approve", a)
	case a.GetNeedsRepeat():
		return events{approval.Approve(a, consent)}, nil
	case apierr.DiscoveryPending.Is(ran): // its message was worded for the requester
		return nil, apierr.DiscoveryPending.Errorf("discovery has not listed all clusters yet: approve it again shortly")
	case mayPass(ran):
		return nil, ran
	}
	return events{approval.Approve(a, consent), approval.Fail(a, whyNotRun(ran))}, nil
}

func errDecided(verb string, a *pb.Approval) error {
	why := "it has expired, so its requester must ask again"
	switch {
	case fsm.In(a, approval.Rejected):
		why = a.GetRejecter().GetName() + " has rejected it"
	case fsm.In(a, approval.Done, approval.Failed), fsm.In(a, approval.Approved) && verb == "approve":
		why = a.GetConsent().GetApprover().GetName() + " has approved it, and it is " + a.GetState()
	}
	return apierr.AlreadyFinished.Errorf("cannot %s %s: %s", verb, a.GetId(), why)
}

func (s approvalService) Reject(ctx context.Context, req *pb.RejectRequest) (*pb.Approval, error) {
	return update(ctx, s.API, s.find, req, func(_ *projection.View, a *pb.Approval) (events, error) {
		switch err := s.checkRejecter(ctx, a); {
		case err != nil:
			return nil, err
		case fsm.In(a, approval.Rejected):
			return nil, nil
		case !approval.Open(a, s.Now()):
			return nil, errDecided("reject", a)
		}
		return events{approval.Reject(a, req.GetReason())}, nil
	})
}
