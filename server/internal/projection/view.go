package projection

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/purser/purser/fsm"
	pb "github.com/purser/purser/proto/purser/v1"
	"github.com/purser/purser/store"
)

// System is Purser itself, as an actor.
var System = &pb.Actor{Kind: pb.Actor_KIND_SYSTEM, Name: "purser"}

// View is what one decision has read. Its streams are as of one moment, and its
// append expects the versions that it saw. It is for one goroutine.
type View struct {
	projection *Projection
	seen       map[string]fsm.Stream
	// checked is the projection's count of folds when all that was seen was last current.
	checked uint64
}

// View starts a decision.
func (p *Projection) View() *View { return &View{projection: p, seen: map[string]fsm.Stream{}} }

// Settle calls decide with a new view for as long as an append overtakes it.
func (p *Projection) Settle(decide func(*View) error) error {
	for {
		if err := decide(p.View()); !errors.Is(err, store.ErrConflict) {
			return err
		}
	}
}

// Get returns a stream's whole state. It returns store.ErrConflict if a stream
// that was read before has moved on, since the two might not fit together.
func (v *View) Get(ctx context.Context, name string) (fsm.Stream, error) {
	if s, ok := v.seen[name]; ok {
		return s, nil
	}
	s, err := v.peek(name)
	if err == nil {
		s, err = v.projection.whole(ctx, s)
	}
	if err == nil {
		v.seen[name] = s
	}
	return s, err
}

func (v *View) peek(name string) (fsm.Stream, error) {
	p := v.projection
	p.mu.RLock()
	defer p.mu.RUnlock()
	if v.checked != p.folds {
		for earlier, then := range v.seen {
			if version, _ := p.positionOf(earlier); version != then.Version {
				return fsm.Stream{}, store.ErrConflict
			}
		}
		v.checked = p.folds
	}
	return p.stream(name), nil
}

// State is Get for a stream whose machine is known. It returns nil for a stream with no records.
func State[S fsm.Snapshot](ctx context.Context, v *View, name string) (S, error) {
	s, err := v.Get(ctx, name)
	typed, _ := s.Snapshot.(S)
	return typed, err
}

// Reader reads states for a decision that has no way to return an error. A read that fails returns nil and sets Err,
// and the decision must then be dropped.
type Reader struct {
	Ctx        context.Context
	Projection *Projection
	View       *View
	Err        error
}

// Read returns the state of a machine's stream, through the view. It returns nil if the id is empty.
func Read[S fsm.Snapshot](r *Reader, machine *fsm.Machine, id string) (state S) {
	if id != "" && r.Err == nil {
		state, r.Err = State[S](r.Ctx, r.View, machine.Stream(id))
	}
	return state
}

// Append commits events together, and starts the view afresh. Each is tried on a copy of its state first, so a record
// that replay would refuse is never stored. With no actor, each event has its own.
func (v *View) Append(ctx context.Context, actor *pb.Actor, events ...*pb.Record) error {
	trial := map[string]fsm.Stream{}
	for _, r := range events {
		machine, _ := fsm.SplitStream(r.GetStream())
		s, tried := trial[r.GetStream()]
		if !tried {
			seen, err := v.Get(ctx, r.GetStream())
			if err != nil {
				return err
			}
			s = v.projection.catalog.Clone(machine, seen)
		}
		lifecycle := v.projection.catalog.Find(machine)
		if lifecycle == nil {
			return fmt.Errorf("stream %q has no machine", r.GetStream())
		}
		to, _ := lifecycle.Next(s.State(), r.GetEvent())
		r.Actor, r.Machine, r.FromState, r.ToState = cmp.Or(actor, r.GetActor()), machine, string(s.State()), string(to)
		r.StreamVersion, r.PrevSeq = s.Version+1, s.LastSeq
		s, err := v.projection.catalog.Advance(s, proto.CloneOf(r))
		if err != nil {
			return err
		}
		trial[r.GetStream()] = s
	}
	clear(v.seen)
	began := time.Now()
	err := v.projection.journal.Append(ctx, events...)
	if v.projection.Appended != nil && len(events) > 0 {
		v.projection.Appended(time.Since(began), err)
	}
	return err
}
