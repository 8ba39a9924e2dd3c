package api

import (
	"cmp"
	"context"

	pb "github.com/purser/purser/proto/purser/v1"
	"github.com/purser/purser/server/internal/apierr"
	"github.com/purser/purser/server/internal/manifests"
)

type admissionService struct {
	pb.UnimplementedAdmissionServiceServer
	*API
}

func (s admissionService) Validate(_ context.Context, req *pb.ValidateRequest) (*pb.ValidateResponse, error) {
	response, err := manifests.Validate(&pb.ValidateRequest{Files: req.GetFiles(), Old: req.GetOld(), Rules: cmp.Or(req.GetRules(), s.Rules)}, s.Features)
	if err != nil {
		return nil, apierr.InvalidField.Errorf("%v", err)
	}
	return response, nil
}
