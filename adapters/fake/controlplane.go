package fake

import (
	"context"
	"errors"

	certificatesv1 "k8s.io/api/certificates/v1"

	"github.com/purser/purser/fsm/trust"
	pb "github.com/purser/purser/proto/purser/v1"
)

// The fake's namespace holds Secrets and ConfigMaps, and no other object of a hosted control plane.

var errNoSuchKind = errors.New("the fake has no object of that kind")

func (objects) GetPausedUntil(context.Context) (name, pausedUntil string, err error) {
	return "", "", nil
}

func (objects) AnnotatePod(context.Context, *pb.Replica, string, string, ...string) error {
	return errNoSuchKind
}

func (objects) EachSigningRequest(context.Context, func(*certificatesv1.CertificateSigningRequest)) error {
	return nil
}

func (objects) ListSigningApprovals(context.Context) ([]string, error) { return nil, nil }

func (objects) DenySigningRequest(context.Context, trust.SigningRequest, string) error {
	return errNoSuchKind
}

func (objects) DeleteSigningRequest(context.Context, trust.SigningRequest) error {
	return errNoSuchKind
}
