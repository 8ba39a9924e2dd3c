package api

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

// failure is a status code with its ErrorInfo reason. docs/api.md lists them all.
type failure struct {
	code   codes.Code
	reason string
}

var (
	invalidField      = failure{codes.InvalidArgument, "INVALID_FIELD"}
	unknownCluster    = failure{codes.NotFound, "UNKNOWN_CLUSTER"}
	unknownClass      = failure{codes.NotFound, "UNKNOWN_CLASS"}
	unknownRevocation = failure{codes.NotFound, "UNKNOWN_REVOCATION"}
	unknownStream     = failure{codes.NotFound, "UNKNOWN_STREAM"}
	unknownAccount    = failure{codes.NotFound, "UNKNOWN_ACCOUNT"}
	unknownClaim      = failure{codes.NotFound, "UNKNOWN_CLAIM"}
	unknownPool       = failure{codes.NotFound, "UNKNOWN_POOL"}
	unknownCampaign   = failure{codes.NotFound, "UNKNOWN_CAMPAIGN"}
	noMatch           = failure{codes.NotFound, "NO_MATCH"}
	notIssuable       = failure{codes.FailedPrecondition, "NOT_ISSUABLE"}
	wrongState        = failure{codes.FailedPrecondition, "WRONG_STATE"}
	inUse             = failure{codes.FailedPrecondition, "IN_USE"}
	notConfigured     = failure{codes.FailedPrecondition, "NOT_CONFIGURED"}
	idReused          = failure{codes.AlreadyExists, "ID_REUSED"}
	alreadyFinished   = failure{codes.FailedPrecondition, "ALREADY_FINISHED"}
	alreadyCommitted  = failure{codes.FailedPrecondition, "ALREADY_COMMITTED"}
	alreadyPruned     = failure{codes.FailedPrecondition, "ALREADY_PRUNED"}
	receiptTooLarge   = failure{codes.FailedPrecondition, "RECEIPT_TOO_LARGE"}
	beyondEnd         = failure{codes.OutOfRange, "BEYOND_END"}
	discoveryPending  = failure{codes.Unavailable, "DISCOVERY_PENDING"}
	logUnavailable    = failure{codes.Unavailable, "LOG_UNAVAILABLE"}
	logDamaged        = failure{codes.DataLoss, "LOG_DAMAGED"}
	shuttingDown      = failure{codes.Unavailable, "SHUTTING_DOWN"}
)

func (f failure) errorf(format string, args ...any) error {
	s := status.New(f.code, strings.ToValidUTF8(fmt.Sprintf(format, args...), "\uFFFD"))
	if detailed, err := s.WithDetails(&errdetails.ErrorInfo{Domain: errorDomain, Reason: f.reason}); err == nil {
		s = detailed
	}
	return s.Err()
}

// asStatus gives a status to an error that has none. Such errors come from the log.
func asStatus(err error) error {
	if _, ok := status.FromError(err); ok {
		return err
	}
	switch {
	case errors.Is(err, context.Canceled), errors.Is(err, context.DeadlineExceeded):
		return status.FromContextError(err).Err()
	case errors.Is(err, store.ErrDamaged):
		return logDamaged.errorf("%v", err)
	}
	return logUnavailable.errorf("%v", err)
}

// listNames shows the choices, or the first of very many.
func listNames(names []string) string {
	const maxNames = 30
	if more := len(names) - maxNames; more > 0 {
		return fmt.Sprintf("%s and %d more (see purser class list)", strings.Join(names[:maxNames], ", "), more)
	}
	return strings.Join(names, ", ")
}
