// Package command is the one way for a transport to change the log: authorize, decide, append.
//
// Authorizer checks a caller's role for a method. Dispatcher checks each object against the caller's grants.
// Command.Submit decides and appends, for gRPC calls, request objects and recorded verdicts alike. Between the two, it
// holds for approval what a rule covers.
package command

import (
	"context"

	"github.com/purser/purser/fsm"
	pb "github.com/purser/purser/proto/purser/v1"
	"github.com/purser/purser/server/internal/projection"
)

// Decide returns the events to append. It reads state through the view, and runs again after each conflict.
type Decide func(*projection.View) ([]*pb.Record, error)

// Command is one requested change to the log.
type Command struct {
	// Actor is nil if each event names its own.
	Actor *pb.Actor
	// Creates, if set, is the stream that the command starts, and makes the command idempotent:
	// if the stream exists, Decide does not run and nothing is appended.
	Creates string
	// CheckRepeat, if set, returns an error if the existing stream was not created by the same request.
	CheckRepeat func(existing fsm.Snapshot) error
	Decide      Decide
	// Approval, if set, is the id of the only approval that the command gets. Once that has ended, it stays held.
	Approval string
	// groups are the actor's that have a grant.
	groups []string
}

// Submit decides and appends, and retries on conflict. It reports whether the command was a repeat.
// It returns a *Held if the command needs an approval that it does not have.
func (c Command) Submit(ctx context.Context, p *projection.Projection) (repeat bool, err error) {
	err = p.Settle(func(view *projection.View) error {
		if c.Creates != "" {
			existing, err := view.Get(ctx, c.Creates)
			repeat = existing.Version > 0
			switch {
			case repeat && c.CheckRepeat != nil:
				return c.CheckRepeat(existing.Snapshot)
			case repeat || err != nil:
				return err
			}
		}
		events, err := c.Decide(view)
		if err != nil {
			return err
		}
		return gate{c, p, view}.pass(ctx, events)
	})
	return repeat && err == nil, err
}
