package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/purser/purser/adapters/fence"
	"github.com/purser/purser/adapters/redact"
	"github.com/purser/purser/fsm"
	pb "github.com/purser/purser/proto/purser/v1"
	"github.com/purser/purser/server/internal/projection"
	"github.com/purser/purser/store"
)

// Reasons for the waits that the engine finds by itself.
const (
	reasonAppendFailed = "AppendFailed"
	reasonContended    = "Contended"
)

// next says when a stream's next step is. With a zero time, only a wake brings one.
type next struct {
	at time.Time
	// firm keeps a wake from bringing it sooner.
	firm    bool
	waiting bool
}

// step is one step under way.
type step struct {
	*Engine
	*task
	view *projection.View
	// state is the one that the step began with.
	state    fsm.Stream
	observed Observation
}

func (e *Engine) step(ctx context.Context, t *task) next {
	s := &step{Engine: e, task: t, view: e.projection.View()}
	if e.projection.End(t.stream) > 0 {
		return next{}
	}
	t.busySince = cmp.Or(t.busySince, e.now())
	last := t.outcome
	t.outcome = fsm.Outcome{}
	var err error
	if s.state, err = s.view.Get(ctx, t.stream); err != nil {
		return s.fail(ctx, fsm.ReasonCallFailed, err)
	}
	if s.state.Version != t.version {
		// Someone else has appended, so the outcome of the last effect may no longer apply.
		last, t.version = fsm.Outcome{}, s.state.Version
		t.restart(e.now())
	}

	d, err := s.decide(ctx, last)
	switch {
	case err != nil:
		return s.fail(ctx, fsm.ReasonOf(err), err)
	case len(d.Events) > 0:
		return s.emit(ctx, d)
	case d.Effect != nil && e.projection.Peek(t.stream).Version != s.state.Version:
		return next{at: e.now()} // a request came in while the driver observed, and may forbid the effect
	case d.Effect != nil:
		return s.run(ctx, d.Effect)
	case d.Wait != nil:
		return s.wait(ctx, d.Wait, d.RestUntil)
	}
	if s.state.Wait() != nil {
		if err := s.append(ctx, &pb.Record{Stream: t.stream, Event: fsm.EventEndWait}); err != nil {
			return s.fail(ctx, reasonAppendFailed, err)
		}
	}
	t.restart(time.Time{})
	return next{at: d.RestUntil}
}

func (s *step) append(ctx context.Context, events ...*pb.Record) error {
	if err := s.view.Append(ctx, projection.System, events...); err != nil {
		return err
	}
	for _, r := range events {
		if r.GetStream() == s.stream {
			s.version = r.GetStreamVersion()
		}
	}
	return nil
}

func (s *step) emit(ctx context.Context, d *fsm.Decision) next {
	if err := s.append(ctx, d.Events...); err != nil {
		return s.fail(ctx, reasonAppendFailed, err)
	}
	s.restart(s.now())
	if d.Effect != nil {
		return s.run(ctx, d.Effect)
	}
	return next{at: s.now()}
}

func (s *step) run(ctx context.Context, effect fsm.Effect) next {
	if fence.Check(ctx) != nil {
		return next{at: s.now(), waiting: true} // another replica may lead by now
	}
	result, err := s.observed.Run(ctx, effect)
	s.log.Debug().Str("stream", s.stream).Stringer("effect", effect).Bool("failed", err != nil).Msg("ran an effect")
	if ctx.Err() != nil {
		return next{at: s.now(), waiting: true} // the result only reflects the interruption
	}
	s.outcome = fsm.Outcome{Effect: effect, Result: result, Err: err}
	if err != nil {
		return s.fail(ctx, fsm.ReasonOf(err), fmt.Errorf("cannot %s: %w", effect, err))
	}
	var pause time.Duration
	if result == nil { // an effect with a result only read, and polling has its own backoff
		pause = s.repeat(effect, s.now())
	}
	if pause >= recordAfter {
		why := "find what undoes it"
		if known, ok := effect.(fsm.Undoable); ok {
			why = known.UndoneBy()
		}
		message := fmt.Sprintf("Purser has to %s again and again: %s", effect, why)
		s.record(ctx, &pb.Wait{Reason: reasonContended, Message: message})
	}
	return next{at: s.now().Add(pause), firm: pause > 0, waiting: s.reason != ""}
}

// fail turns an error into a wait, unless the step lost a race, lost the leadership or was interrupted.
func (s *step) fail(ctx context.Context, reason string, err error) next {
	if errors.Is(err, store.ErrConflict) || fence.Check(ctx) != nil || ctx.Err() != nil {
		return next{at: s.now(), waiting: s.reason != "" || ctx.Err() != nil}
	}
	return s.wait(ctx, &pb.Wait{Reason: reason, Message: err.Error()}, time.Time{})
}

// wait polls, unless it has a time to wait until.
func (s *step) wait(ctx context.Context, wait *pb.Wait, until time.Time) next {
	now := s.now()
	poll := now.Add(s.backoff(wait.GetReason(), s.observed.Poll, now))
	at := cmp.Or(until, poll)
	if recordAt := s.recordAt(s.state.Wait() != nil); now.Before(recordAt) {
		at = earlier(at, recordAt)
	} else if !s.record(ctx, wait) {
		at = earlier(at, poll)
	}
	return next{at: at, waiting: true}
}

// record appends a wait unless the same wait is logged already, and reports whether the log has it now.
func (s *step) record(ctx context.Context, wait *pb.Wait) bool {
	wait = &pb.Wait{Reason: wait.GetReason(), Message: redact.Message(wait.GetMessage()), Forcible: wait.GetForcible()}
	if old := s.state.Wait(); old.GetReason() == wait.GetReason() && old.GetMessage() == wait.GetMessage() &&
		old.GetForcible() == wait.GetForcible() {
		return true
	}
	err := s.append(ctx, &pb.Record{Stream: s.stream, Event: fsm.EventWait, Payload: &pb.Record_Wait{Wait: wait}})
	switch {
	case err == nil:
		s.recorded(s.now())
	case !errors.Is(err, store.ErrConflict) && ctx.Err() == nil:
		s.log.Error().Str("stream", s.stream).Str("wait", wait.GetMessage()).Err(err).Msg("cannot record a wait")
	}
	return err == nil
}
