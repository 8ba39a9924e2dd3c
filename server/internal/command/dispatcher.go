package command

import (
	"cmp"
	"context"

	"github.com/purser/purser/fsm"
	pb "github.com/purser/purser/proto/purser/v1"
	"github.com/purser/purser/server/internal/auth"
	"github.com/purser/purser/server/internal/command/apierr"
	"github.com/purser/purser/server/internal/projection"
)

// Dispatcher runs the commands and reads of API callers. Its errors are gRPC statuses.
type Dispatcher struct {
	Projection *projection.Projection
	// Rights returns the caller of a request, with its grants.
	Rights func(context.Context) *auth.Rights
	// Scopes has an entry for each kind of object that a limited grant can cover.
	Scopes []Scope
}

// Object is the state of a stream that the API addresses by id.
type Object interface {
	fsm.Snapshot
	GetId() string
}

// Finder returns an object that exists and that the caller may use in this call. Most call Find.
type Finder[S Object] func(ctx context.Context, view *projection.View, id string) (S, error)

// Run appends the events that decide returns, with the caller as their actor.
func (d *Dispatcher) Run(ctx context.Context, decide Decide) error {
	_, err := d.submit(ctx, Command{Decide: decide})
	return err
}

func (d *Dispatcher) submit(ctx context.Context, c Command) (repeat bool, err error) {
	rights := d.Rights(ctx)
	if c.Actor, c.groups = rights.Actor, rights.GrantedGroups(); c.Actor == nil {
		return false, apierr.Unauthenticated.Errorf("the caller is not known")
	}
	repeat, err = c.Submit(ctx, d.Projection)
	return repeat, apierr.OfLog(err)
}

// Get returns the current state of an object.
func Get[S Object](ctx context.Context, d *Dispatcher, find Finder[S], id string) (object S, err error) {
	err = d.Projection.Settle(func(view *projection.View) error {
		object, err = find(ctx, view, id)
		return err
	})
	return object, apierr.OfLog(err)
}

// Update runs a command on an existing object, and returns the object's new state.
func Update[S Object](ctx context.Context, d *Dispatcher, find Finder[S], id string,
	decide func(*projection.View, S) ([]*pb.Record, error)) (none S, err error) {
	var object S
	err = d.Run(ctx, func(view *projection.View) (_ []*pb.Record, err error) {
		if object, err = find(ctx, view, id); err != nil {
			return nil, err
		}
		return decide(view, object)
	})
	if err != nil {
		return none, err
	}
	return Get(ctx, d, find, object.GetId())
}

// Creation is a command that creates an object. The id is its idempotency key.
type Creation[S Object] struct {
	Machine *fsm.Machine
	ID      string
	Find    Finder[S]
	// Same returns an error unless the existing object was created by the same request.
	Same func(existing S) error
	// Precheck, if set, must pass before Decide runs, and before the caller is told that a hidden object has the id.
	Precheck func() error
	Decide   Decide
}

// Run creates the object unless the request is a repeat, and returns the object's state.
func (c Creation[S]) Run(ctx context.Context, d *Dispatcher) (object S, repeat bool, err error) {
	if c.Precheck == nil {
		c.Precheck = func() error { return nil }
	}
	repeat, err = d.submit(ctx, Command{
		Creates: c.Machine.Stream(c.ID),
		CheckRepeat: func(state fsm.Snapshot) error {
			may := d.Rights(ctx).May
			if existing, _ := state.(S); d.Covers(may, existing) {
				return c.Same(existing)
			}
			// A comparison would reveal what the hidden object holds.
			return cmp.Or(c.Precheck(), may.Conceal(apierr.IDReused.Errorf("the id is taken: choose another")))
		},
		Decide: func(view *projection.View) ([]*pb.Record, error) {
			if err := c.Precheck(); err != nil {
				return nil, err
			}
			return c.Decide(view)
		},
	})
	if err == nil {
		object, err = Get(ctx, d, c.Find, c.ID)
	}
	return object, repeat, err
}
