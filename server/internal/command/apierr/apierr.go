// Package apierr has the errors of the gRPC API.
package apierr

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/purser/purser/store"
)

const errorDomain = "purser"

// Failure is a status code with its ErrorInfo reason.
type Failure struct {
	code   codes.Code
	reason string
}

// docs/reference/api.md says what each means.
var (
	InvalidField      = Failure{codes.InvalidArgument, "INVALID_FIELD"}
	UnknownCluster    = Failure{codes.NotFound, "UNKNOWN_CLUSTER"}
	UnknownClass      = Failure{codes.NotFound, "UNKNOWN_CLASS"}
	UnknownRevocation = Failure{codes.NotFound, "UNKNOWN_REVOCATION"}
	UnknownStream     = Failure{codes.NotFound, "UNKNOWN_STREAM"}
	UnknownAccount    = Failure{codes.NotFound, "UNKNOWN_ACCOUNT"}
	UnknownClaim      = Failure{codes.NotFound, "UNKNOWN_CLAIM"}
	UnknownPool       = Failure{codes.NotFound, "UNKNOWN_POOL"}
	UnknownCampaign   = Failure{codes.NotFound, "UNKNOWN_CAMPAIGN"}
	UnknownBlock      = Failure{codes.NotFound, "UNKNOWN_BLOCK"}
	UnknownRotation   = Failure{codes.NotFound, "UNKNOWN_ROTATION"}
	UnknownIncident   = Failure{codes.NotFound, "UNKNOWN_INCIDENT"}
	UnknownCredential = Failure{codes.NotFound, "UNKNOWN_CREDENTIAL"}
	UnknownApproval   = Failure{codes.NotFound, "UNKNOWN_APPROVAL"}
	ApprovalRequired  = Failure{codes.FailedPrecondition, "APPROVAL_REQUIRED"}
	TooManyBlocks     = Failure{codes.FailedPrecondition, "TOO_MANY_BLOCKS"}
	NoMatch           = Failure{codes.NotFound, "NO_MATCH"}
	NotIssuable       = Failure{codes.FailedPrecondition, "NOT_ISSUABLE"}
	WrongState        = Failure{codes.FailedPrecondition, "WRONG_STATE"}
	InUse             = Failure{codes.FailedPrecondition, "IN_USE"}
	NotConfigured     = Failure{codes.FailedPrecondition, "NOT_CONFIGURED"}
	IDReused          = Failure{codes.AlreadyExists, "ID_REUSED"}
	AlreadyFinished   = Failure{codes.FailedPrecondition, "ALREADY_FINISHED"}
	AlreadyCommitted  = Failure{codes.FailedPrecondition, "ALREADY_COMMITTED"}
	AlreadyPruned     = Failure{codes.FailedPrecondition, "ALREADY_PRUNED"}
	ReceiptTooLarge   = Failure{codes.FailedPrecondition, "RECEIPT_TOO_LARGE"}
	BeyondEnd         = Failure{codes.OutOfRange, "BEYOND_END"}
	DiscoveryPending  = Failure{codes.Unavailable, "DISCOVERY_PENDING"}
	LogUnavailable    = Failure{codes.Unavailable, "LOG_UNAVAILABLE"}
	LogDamaged        = Failure{codes.DataLoss, "LOG_DAMAGED"}
	ShuttingDown      = Failure{codes.Unavailable, "SHUTTING_DOWN"}
	Unauthenticated   = Failure{codes.Unauthenticated, "UNAUTHENTICATED"}
	Forbidden         = Failure{codes.PermissionDenied, "FORBIDDEN"}
	LimitReached      = Failure{codes.ResourceExhausted, "LIMIT_REACHED"}
	ReviewFailed      = Failure{codes.Unavailable, "TOKEN_REVIEW_FAILED"}
	GrantsChanged     = Failure{codes.Unavailable, "GRANTS_CHANGED"}
)

// Errorf returns a status with this message.
func (f Failure) Errorf(format string, args ...any) error {
	return f.Status(fmt.Sprintf(format, args...), nil).Err()
}

// Status returns a status whose ErrorInfo has this metadata.
func (f Failure) Status(message string, metadata map[string]string) *status.Status {
	s := status.New(f.code, strings.ToValidUTF8(message, "\uFFFD"))
	info := &errdetails.ErrorInfo{Domain: errorDomain, Reason: f.reason, Metadata: metadata}
	if detailed, err := s.WithDetails(info); err == nil {
		return detailed
	}
	return s
}

// Is reports whether an error is this failure.
func (f Failure) Is(err error) bool {
	for _, detail := range status.Convert(err).Details() {
		if info, ok := detail.(*errdetails.ErrorInfo); ok {
			return info.GetReason() == f.reason
		}
	}
	return false
}

// OfLog gives a gRPC status to an error that has none. Such errors come from the log.
func OfLog(err error) error {
	if _, ok := status.FromError(err); ok {
		return err
	}
	switch {
	case errors.Is(err, context.Canceled), errors.Is(err, context.DeadlineExceeded):
		return status.FromContextError(err).Err()
	case errors.Is(err, store.ErrDamaged):
		return LogDamaged.Errorf("%v", err)
	}
	return LogUnavailable.Errorf("%v", err)
}
