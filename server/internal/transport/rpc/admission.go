package rpc

import (
	"cmp"
	"context"

	"golang.org/x/sync/semaphore"
	"google.golang.org/grpc/status"

	"github.com/purser/purser/fsm/admission"
	pb "github.com/purser/purser/proto/purser/v1"
	"github.com/purser/purser/server/internal/auth"
	"github.com/purser/purser/server/internal/files/manifests"
)

// validationsAtOnce bounds memory, since YAML aliases can expand a small file greatly.
const validationsAtOnce = 2

type admissionService struct {
	pb.UnimplementedAdmissionServiceServer
	*API
	turns *semaphore.Weighted
}

func newAdmissionService(a *API) Service {
	server := admissionService{API: a, turns: semaphore.NewWeighted(validationsAtOnce)}
	return Service{Desc: &pb.AdmissionService_ServiceDesc, Server: server, Rules: auth.Rules{
		pb.AdmissionService_Validate_FullMethodName: {Roles: auth.Viewers, Stateless: true},
	}}
}

func (s admissionService) Validate(ctx context.Context, req *pb.ValidateRequest) (*pb.ValidateResponse, error) {
	if err := s.turns.Acquire(ctx, 1); err != nil {
		return nil, status.FromContextError(err).Err()
	}
	defer s.turns.Release(1)
	var features admission.Features
	if s.Features != nil {
		features = s.Features()
	}
	response, err := manifests.Validate(&pb.ValidateRequest{
		Files: req.GetFiles(), Old: req.GetOld(), OldFiles: req.GetOldFiles(), Rules: cmp.Or(req.GetRules(), s.Rules),
	}, features)
	if err != nil {
		return nil, invalidf("%v", err)
	}
	return response, nil
}
