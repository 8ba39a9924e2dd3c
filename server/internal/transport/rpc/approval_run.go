package rpc

import (
	"context"
	"slices"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	pb "github.com/purser/purser/proto/purser/v1"
	"github.com/purser/purser/server/internal/auth"
	"github.com/purser/purser/server/internal/command"
	"github.com/purser/purser/server/internal/command/apierr"
)

// This file stores a request in its approval, and runs it from there.

// creating is command.Asking for a request that creates an object.
func creating(ctx context.Context, req interface{ GetId() string }, held *pb.HeldRequest) context.Context {
	held.AnyId = req.GetId() == "" || len(metadata.ValueFromIncomingContext(ctx, pb.AnyIDHeader)) > 0
	return command.Asking(ctx, held)
}

// runHeld calls the method that the requester called, with the grants that the requester has now.
func (s approvalService) runHeld(ctx context.Context, a *pb.Approval) error {
	id, reason := a.GetRequest().GetId(), a.GetRequest().GetReason()
	as := requester{s.API, auth.Caller{Actor: a.GetRequester(), Groups: a.GetRequesterGroups()}}
	switch kind := proto.CloneOf(a.GetRequest()).GetKind().(type) {
	case *pb.HeldRequest_Revoke:
		r := kind.Revoke
		return callAs(ctx, as, pb.RevocationService_CreateRevocation_FullMethodName, s.Revocations().CreateRevocation,
			&pb.CreateRevocationRequest{
				Id: id, Reason: reason, Cluster: r.GetCluster(), SignerClass: r.GetSignerClass(),
				Emergency: r.GetEmergency(), Routine: r.GetRoutine(), WithClasses: r.GetWithClasses(),
			})
	case *pb.HeldRequest_Campaign:
		return callAs(ctx, as, pb.CampaignService_CreateCampaign_FullMethodName, s.Campaigns().CreateCampaign,
			&pb.CreateCampaignRequest{Id: id, Request: kind.Campaign})
	case *pb.HeldRequest_Block:
		kind.Block.Id = id
		return callAs(ctx, as, pb.BlockService_CreateBlocks_FullMethodName, s.Blocks().CreateBlocks, kind.Block)
	case *pb.HeldRequest_Contain:
		return callAs(ctx, as, pb.IncidentService_CreateIncident_FullMethodName, s.Incidents().CreateIncident,
			&pb.CreateIncidentRequest{
				Id: id, Reason: reason, Credentials: kind.Contain.GetCredentials(), RotateCa: kind.Contain.GetRotateCa(),
			})
	case *pb.HeldRequest_Rotate:
		return callAs(ctx, as, pb.RotationService_CreateRotation_FullMethodName, s.Rotations().CreateRotation,
			&pb.CreateRotationRequest{Id: id, Reason: reason, Cluster: kind.Rotate})
	case *pb.HeldRequest_ForceRevocation:
		return callAs(ctx, as, pb.RevocationService_ForceRevocation_FullMethodName, s.Revocations().ForceRevocation,
			&pb.ForceRevocationRequest{Id: id, Reason: reason})
	case *pb.HeldRequest_ForceCampaign:
		return callAs(ctx, as, pb.CampaignService_ForceCampaign_FullMethodName, s.Campaigns().ForceCampaign,
			&pb.ForceCampaignRequest{Id: id, Reason: reason})
	case *pb.HeldRequest_CloseAccount:
		return callAs(ctx, as, pb.AccountService_CloseAccount_FullMethodName, s.Accounts().CloseAccount,
			&pb.CloseAccountRequest{Id: id, Reason: reason})
	}
	return invalidf("this server cannot run such a request: a newer Purser may have held it")
}

type requester struct {
	*API
	caller auth.Caller
}

func callAs[Q, R proto.Message](ctx context.Context, r requester, method string,
	handle func(context.Context, Q) (R, error), request Q) error {
	rights, err := r.Judge(r.caller, method)
	if err == nil {
		_, err = handle(auth.With(ctx, rights), request)
	}
	return err
}

// mayPass reports whether a request that has failed could run on another try, so that its approval stays Pending.
func mayPass(err error) bool {
	return slices.Contains([]codes.Code{codes.Unavailable, codes.Canceled, codes.DeadlineExceeded}, status.Code(err))
}

// whyNotRun words the error of a request that has recorded nothing. The error was worded for the requester, who may see
// more clusters than the approval's readers do, so only one about the request or its own object is quoted.
func whyNotRun(err error) string {
	switch code := status.Code(err); {
	case err == nil:
		return "there is nothing left to do, since another request has done it"
	case code == codes.AlreadyExists:
		return "another request has taken its id"
	case auth.IsDenial(err):
		return "the requester's grants no longer allow it"
	case code == codes.NotFound:
		return "it names or selects a cluster, class or credential that is no longer there"
	case apierr.TooManyBlocks.Is(err):
		return "a cluster has no room for another block"
	case code == codes.InvalidArgument, code == codes.FailedPrecondition:
		return status.Convert(err).Message()
	default:
		return "it was refused as " + code.String() + ", and its requester learns why by asking again"
	}
}
