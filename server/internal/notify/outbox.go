package notify

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"net/url"
	"slices"
	"time"

	"github.com/purser/purser/adapters/hook"
	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/notifier"
	pb "github.com/purser/purser/proto/purser/v1"
	"github.com/purser/purser/server/internal/notify/notice"
	"github.com/purser/purser/store"
)

const (
	minBackoff = 250 * time.Millisecond
	maxBackoff = 5 * time.Second
	// maxRefusals is how often a notification is refused before later ones may overtake it.
	maxRefusals = 3
	// maxQueued bounds the memory of a dead receiver. The rest of its backlog stays in the log.
	maxQueued = 256
	// maxUnrecorded bounds the records that a new leader reads again.
	maxUnrecorded = 10_000
)

// outbox reads the log from a receiver's position, and sends what the receiver wants in the log's order.
type outbox struct {
	*worker
	reader *notice.Reader
	// queue has what is owed for the records up to scanned.
	queue   []*message
	scanned uint64
	// passed says that an unwanted notification is after the recorded position. Another config might want it.
	passed bool
	// failures counts the attempts since the last success, and causes has the recorded causes of those.
	failures uint32
	causes   []string
	// lookAhead says that the next attempt is for a later message than the first.
	lookAhead bool
	// unrecorded is the end of a message that the event log has yet to take.
	unrecorded *pb.Record
}

type message struct {
	*pb.Notification
	id       string
	seq      uint64
	refusals int
	// overtaken says that the receiver has accepted a later message.
	overtaken bool
}

// run returns when ctx ends or the event log fails, and may then be called again.
func (o *outbox) run(ctx context.Context) error {
	for ctx.Err() == nil {
		pause, idle, err := o.step(ctx)
		if idle {
			err = o.log.Journal().Wait(ctx, o.scanned)
		}
		if sleep(ctx, pause); err != nil {
			return err
		}
	}
	return nil
}

// step sends one message at most. It returns the pause before the next step, or that the log has nothing more.
func (o *outbox) step(ctx context.Context) (pause time.Duration, idle bool, err error) {
	if o.unrecorded != nil {
		return 0, false, o.recordEnd(ctx)
	}
	err = o.scan(ctx)
	switch recorded := o.notifier(o.Name); {
	case err != nil:
	case len(o.queue) > 0:
		pause, err = o.attempt(ctx)
	case o.passed || o.scanned > recorded.GetPosition()+maxUnrecorded || fsm.In(recorded, notifier.Failing):
		err = o.record(ctx, o.events.Pass(o.scanned))
		o.passed = o.passed && err != nil
	default:
		idle = true
	}
	return pause, idle, err
}

func (o *outbox) scan(ctx context.Context) error {
	if len(o.queue) > maxQueued/2 {
		return nil
	}
	for r, err := range o.log.Journal().Range(ctx, o.scanned, o.log.Journal().Size()) {
		if err == nil {
			err = o.enqueue(ctx, r)
		}
		if err != nil || len(o.queue) >= maxQueued {
			return err
		}
	}
	return nil
}

func (o *outbox) enqueue(ctx context.Context, r store.Stored) error {
	found, err := o.reader.Of(ctx, r.Record)
	if err != nil {
		return err
	}
	if stall := r.GetNotifier().GetNotification(); stall != nil && r.GetStream() == notifier.Machine.Stream(o.Name) {
		found = append(found, stall)
	}
	for _, n := range found {
		if !o.wants(ctx, n) {
			o.passed = true
			continue
		}
		if o.consoleURL != "" {
			n.Data.Link = o.consoleURL + (&url.URL{Path: "/" + n.GetData().GetStream()}).EscapedPath()
		}
		// A restore uses sequence numbers again, so the id comes from the record's bytes.
		sum := sha256.Sum256(fmt.Appendf(nil, "%s %s %s", o.Name, n.GetType(), r.Data))
		o.queue = append(o.queue, &message{Notification: n, id: fmt.Sprintf("msg_%x", sum[:16]), seq: r.GetSeq()})
	}
	o.scanned = r.GetSeq()
	return nil
}

// attempt sends one message, and returns the backoff if that fails.
//
// A refusal such as 400 may be about the message, but many receivers answer a wrong signature alike. So a message is
// dropped only if it is refused again after the receiver has accepted a later one.
func (o *outbox) attempt(ctx context.Context) (time.Duration, error) {
	m := o.queue[0]
	if o.lookAhead && len(o.queue) > 1 {
		m = slices.MinFunc(o.queue[1:], func(a, b *message) int { return cmp.Compare(a.refusals, b.refusals) })
	}
	failure := o.Endpoint.Post(ctx, m.id, m.Notification)
	if failure == nil {
		for _, earlier := range o.queue[:slices.Index(o.queue, m)] {
			earlier.overtaken = true
		}
		return 0, o.finish(ctx, m, o.events.Deliver(m.id, m.Notification, o.positionWithout(m)))
	}
	if ctx.Err() != nil {
		return 0, nil
	}
	if failure.Refused {
		m.refusals++
	}
	stuck := failure.Refused && m == o.queue[0] && m.refusals >= maxRefusals
	if o.lookAhead = stuck; stuck && m.overtaken {
		o.logger.Error().Str("id", m.id).Str("type", m.GetType()).Str("about", m.GetData().GetStream()).
			Str("cause", failure.Cause).Msg("dropped a notification that the receiver keeps refusing")
		return 0, o.finish(ctx, m, o.events.Drop(m.id, m.Notification, o.positionWithout(m), failure.Cause))
	}
	pause := max(failure.RetryAfter, fsm.Backoff(minBackoff, o.failures, maxBackoff))
	o.failures++
	return pause, o.noteFailure(ctx, m, failure)
}

// positionWithout returns the position once m has left the queue.
func (o *outbox) positionWithout(m *message) uint64 {
	if i := slices.IndexFunc(o.queue, func(other *message) bool { return other != m }); i >= 0 {
		return o.queue[i].seq - 1
	}
	return o.scanned
}

// finish takes m out of the queue, and records its end.
func (o *outbox) finish(ctx context.Context, m *message, event *pb.Record) error {
	o.queue = slices.DeleteFunc(o.queue, func(other *message) bool { return other == m })
	o.failures, o.causes, o.lookAhead = 0, nil, false
	o.passed, o.unrecorded = o.passed && len(o.queue) > 0, event
	return o.recordEnd(ctx)
}

// recordEnd tries even once ctx has ended, or else a shutdown or a reload would send the message twice.
func (o *outbox) recordEnd(ctx context.Context) error {
	err := o.record(context.WithoutCancel(ctx), o.unrecorded)
	if err == nil {
		o.unrecorded = nil
	}
	return err
}

// noteFailure records each cause once in an outage.
func (o *outbox) noteFailure(ctx context.Context, m *message, failure *hook.Failure) error {
	if slices.Contains(o.causes, failure.Cause) {
		return nil
	}
	o.logger.Warn().Str("cause", failure.Cause).Msg("cannot deliver a notification, retrying")
	if o.notifier(o.Name).GetFailure() != failure.Cause {
		if err := o.record(ctx, o.events.Fail(m.id, m.Notification, failure.Cause)); err != nil {
			return err
		}
	}
	o.causes = append(o.causes, failure.Cause)
	return nil
}
