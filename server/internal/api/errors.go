package api

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"google.golang.org/grpc/status"

	"github.com/purser/purser/server/internal/apierr"
	"github.com/purser/purser/store"
)

// asStatus gives a status to an error that has none. Such errors come from the log.
func asStatus(err error) error {
	if _, ok := status.FromError(err); ok {
		return err
	}
	switch {
	case errors.Is(err, context.Canceled), errors.Is(err, context.DeadlineExceeded):
		return status.FromContextError(err).Err()
	case errors.Is(err, store.ErrDamaged):
		return apierr.LogDamaged.Errorf("%v", err)
	}
	return apierr.LogUnavailable.Errorf("%v", err)
}

// listNames shows the choices, or the first of very many.
func listNames(names []string) string {
	const maxNames = 30
	if more := len(names) - maxNames; more > 0 {
		return fmt.Sprintf("%s and %d more (see purser class list)", strings.Join(names[:maxNames], ", "), more)
	}
	return strings.Join(names, ", ")
}
