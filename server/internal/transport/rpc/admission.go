package rpc

import (
	"cmp"
	"context"

	"golang.org/x/sync/semaphore"
	"google.golang.org/grpc/status"

	pb "github.com/purser/purser/proto/purser/v1"
	"github.com/purser/purser/server/internal/command/apierr"
	"github.com/purser/purser/server/internal/files/manifests"
)

// validationsAtOnce bounds memory, since a small file can have aliases for much.
const validationsAtOnce = 2

type admissionService struct {
	pb.UnimplementedAdmissionServiceServer
	*API
	turns *semaphore.Weighted
}

func (s admissionService) Validate(ctx context.Context, req *pb.ValidateRequest) (*pb.ValidateResponse, error) {
	if err := s.turns.Acquire(ctx, 1); err != nil {
		return nil, status.FromContextError(err).Err()
	}
	defer s.turns.Release(1)
	response, err := manifests.Validate(&pb.ValidateRequest{Files: req.GetFiles(), Old: req.GetOld(), Rules: cmp.Or(req.GetRules(), s.Rules)}, s.Features)
	if err != nil {
		return nil, apierr.InvalidField.Errorf("%v", err)
	}
	return response, nil
}
