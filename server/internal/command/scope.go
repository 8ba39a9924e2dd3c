package command

import (
	"context"
	"slices"

	"github.com/purser/purser/fsm"
	"github.com/purser/purser/server/internal/auth"
	"github.com/purser/purser/server/internal/projection"
)

// Scope reports whether limited grants cover an object.
type Scope func(auth.Reach, fsm.Snapshot) bool

// ScopeOf returns the scope of one kind of object. covers also gets summaries and nil messages.
func ScopeOf[S fsm.Snapshot](covers func(auth.Reach, S) bool) Scope {
	return func(reach auth.Reach, state fsm.Snapshot) bool {
		object, ok := state.(S)
		return ok && covers(reach, object)
	}
}

// Covers reports whether grants cover a state, which may be nil. A state with no Scope needs an unlimited grant.
func (d *Dispatcher) Covers(reach auth.Reach, state fsm.Snapshot) bool {
	return reach.All() || slices.ContainsFunc(d.Scopes, func(covers Scope) bool { return covers(reach, state) })
}

// CoversStream is Covers for a stream's current state.
func (d *Dispatcher) CoversStream(reach auth.Reach, stream string) bool {
	return reach.All() || d.Covers(reach, d.Projection.Peek(stream).Snapshot)
}

// Admit returns nil if the call may use the named thing. covered is false for a thing that does not exist.
// A thing that the caller may not see gives the same error, missing, as one that does not exist.
func (d *Dispatcher) Admit(ctx context.Context, name string, covered func(auth.Reach) bool,
	missing func() error) error {
	switch rights := d.Rights(ctx); {
	case !covered(rights.Sees):
		return rights.May.Conceal(missing())
	case !covered(rights.May):
		return auth.Forbid(rights.Actor, "no grant that allows this covers %s", name)
	}
	return nil
}

// AdmitStream is Admit for a stream.
func (d *Dispatcher) AdmitStream(ctx context.Context, stream string, missing func() error) error {
	state := d.Projection.Peek(stream).Snapshot
	return d.Admit(ctx, stream, func(reach auth.Reach) bool { return state != nil && d.Covers(reach, state) }, missing)
}

// Find returns the state of a stream that AdmitStream accepts.
func Find[S Object](ctx context.Context, d *Dispatcher, view *projection.View, stream string,
	missing func() error) (none S, err error) {
	if err := d.AdmitStream(ctx, stream, missing); err != nil {
		return none, err
	}
	return projection.State[S](ctx, view, stream)
}
