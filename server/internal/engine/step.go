package engine

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/purser/purser/fsm"
	pb "github.com/purser/purser/proto/purser/v1"
	"github.com/purser/purser/server/internal/ledger"
	"github.com/purser/purser/store"
)

// Reasons for the waits that the engine finds by itself.
const (
	reasonCallFailed   = "CallFailed"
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
	view *ledger.View
	// state is the one that the step began with.
	state fsm.Stream
}

func (e *Engine) step(ctx context.Context, t *task) next {
	s := step{Engine: e, task: t, view: e.ledger.View()}
	if e.ledger.Peek(t.stream).Final {
		return next{}
	}
	t.begin(e.now())
	last := t.outcome
	t.outcome = fsm.Outcome{}
	var err error
	if s.state, err = s.view.Get(ctx, t.stream); err != nil {
		return s.fail(ctx, reasonCallFailed, err)
	}
	if s.state.Version != t.version {
		// Someone else has appended, so what was learnt before may not fit.
		last, t.version = fsm.Outcome{}, s.state.Version
		t.restart(e.now())
	}

	plan, err := t.driver.Plan(ctx, s.view, t.stream, last)
	switch {
	case err != nil:
		return s.fail(ctx, reasonCallFailed, err)
	case len(plan.Events) > 0:
		return s.emit(ctx, plan.Events)
	case plan.Effect != nil:
		return s.run(ctx, plan)
	case plan.Wait != nil:
		return s.wait(ctx, plan.Wait)
	}
	if s.state.Wait() != nil {
		if err := s.append(ctx, &pb.Record{Stream: t.stream, Event: fsm.EventEndWait}); err != nil {
			return s.fail(ctx, reasonAppendFailed, err)
		}
	}
	t.restart(time.Time{})
	return next{at: plan.RestUntil}
}

func (s step) append(ctx context.Context, events ...*pb.Record) error {
	if err := s.view.Append(ctx, ledger.System, events...); err != nil {
		return err
	}
	for _, r := range events {
		if r.GetStream() == s.stream {
			s.version = r.GetStreamVersion()
		}
	}
	return nil
}

func (s step) emit(ctx context.Context, events []*pb.Record) next {
	if err := s.append(ctx, events...); err != nil {
		return s.fail(ctx, reasonAppendFailed, err)
	}
	s.restart(s.now())
	return next{at: s.now()}
}

func (s step) run(ctx context.Context, plan Plan) next {
	result, err := plan.Run(ctx, plan.Effect)
	s.log.Debug().Str("stream", s.stream).Stringer("effect", plan.Effect).Bool("failed", err != nil).Msg("ran an effect")
	if ctx.Err() != nil {
		return next{at: s.now(), waiting: true} // its result is that of the interruption
	}
	s.outcome = fsm.Outcome{Effect: plan.Effect, Result: result, Err: err}
	if err != nil {
		return s.fail(ctx, reasonCallFailed, fmt.Errorf("cannot %s: %w", plan.Effect, err))
	}
	var pause time.Duration
	if result == nil { // one with a result only looked, and polling has its own backoff
		pause = s.repeat(plan.Effect, s.now())
	}
	if pause >= recordAfter {
		s.record(ctx, &pb.Wait{Reason: reasonContended, Message: fmt.Sprintf(
			"Purser has to %s again and again: find what undoes it", plan.Effect)})
	}
	return next{at: s.now().Add(pause), firm: pause > 0, waiting: s.reason != ""}
}

// fail waits like any other cause, unless the step was only overtaken.
func (s step) fail(ctx context.Context, reason string, err error) next {
	if errors.Is(err, store.ErrConflict) || ctx.Err() != nil {
		return next{at: s.now(), waiting: s.reason != "" || ctx.Err() != nil}
	}
	return s.wait(ctx, &pb.Wait{Reason: reason, Message: err.Error()})
}

func (s step) wait(ctx context.Context, wait *pb.Wait) next {
	now := s.now()
	at := now.Add(s.backoff(wait.GetReason(), now))
	if recordAt := s.recordAt(s.state.Wait() != nil); now.Before(recordAt) {
		at = earlier(at, recordAt)
	} else {
		s.record(ctx, wait)
	}
	return next{at: at, waiting: true}
}

// record appends a wait that is news. If that fails, the next step tries again.
func (s step) record(ctx context.Context, wait *pb.Wait) {
	wait = &pb.Wait{Reason: wait.GetReason(), Message: sanitize(wait.GetMessage())}
	if old := s.state.Wait(); old.GetReason() == wait.GetReason() && old.GetMessage() == wait.GetMessage() {
		return
	}
	err := s.append(ctx, &pb.Record{Stream: s.stream, Event: fsm.EventWait, Payload: &pb.Record_Wait{Wait: wait}})
	switch {
	case err == nil:
		s.recorded(s.now())
	case !errors.Is(err, store.ErrConflict) && ctx.Err() == nil:
		s.log.Error().Str("stream", s.stream).Str("wait", wait.GetMessage()).Err(err).Msg("cannot record a wait")
	}
}

const maxWaitMessage = 4096

// secretLike matches a PEM key, and base64 long enough to be part of one. An API
// server or its webhooks may quote the object that they refuse.
var secretLike = regexp.MustCompile(`(?s)-----BEGIN [A-Z ]*PRIVATE KEY-----.*?(-----END [A-Z ]*PRIVATE KEY-----|$)|[A-Za-z0-9+/]{80,}={0,2}`)

// sanitize makes the words of others fit for the log.
func sanitize(message string) string {
	message = secretLike.ReplaceAllLiteralString(message, "[redacted]")
	if len(message) > maxWaitMessage {
		message = message[:maxWaitMessage] + "…"
	}
	return strings.ToValidUTF8(message, "\uFFFD")
}
