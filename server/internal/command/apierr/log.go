package apierr

import (
	"context"
	"errors"

	"google.golang.org/grpc/status"

	"github.com/purser/purser/store"
)

// OfLog gives a status to an error that has none. Such errors come from the log.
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
