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
		err := o.scan(ctx)
		switch recorded := o.notifier(o.Name); {
		case err != nil:
		case len(o.queue) > 0:
			err = o.attempt(ctx)
		case o.passed || o.scanned > recorded.GetPosition()+maxUnrecorded || fsm.In(recorded, notifier.Failing):
			err = o.record(ctx, o.events.Pass(o.scanned))
			o.passed = o.passed && err != nil
		default:
			err = o.log.Journal().Wait(ctx, o.scanned)
		}
		if err != nil {
			return err
		}
	}
	return nil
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

// attempt sends one message, and backs off if that fails.
//
// A refusal such as 400 may be about the message, but many receivers answer a wrong signature alike. So a message is
// dropped only if it is refused again after the receiver has accepted a later one.
func (o *outbox) attempt(ctx context.Context) error {
	m := o.queue[0]
	if o.lookAhead && len(o.queue) > 1 {
		m = slices.MinFunc(o.queue[1:], func(a, b *message) int { return cmp.Compare(a.refusals, b.refusals) })
	}
	failure := o.Endpoint.Post(ctx, m.id, m.Notification)
	if failure == nil {
		for _, earlier := range o.queue[:slices.Index(o.queue, m)] {
			earlier.overtaken = true
		}
		o.finish(ctx, m, o.events.Deliver(m.id, m.Notification, o.positionWithout(m)))
		return nil
	}
	if ctx.Err() != nil {
		return nil
	}
	if failure.Refused {
		m.refusals++
	}
	stuck := failure.Refused && m == o.queue[0] && m.refusals >= maxRefusals
	if o.lookAhead = stuck; stuck && m.overtaken {
		o.logger.Error().Str("id", m.id).Str("type", m.GetType()).Str("about", m.GetData().GetStream()).
			Str("cause", failure.Cause).Msg("dropped a notification that the receiver keeps refusing")
		o.finish(ctx, m, o.events.Drop(m.id, m.Notification, o.positionWithout(m), failure.Cause))
		return nil
	}
	err := o.noteFailure(ctx, m, failure)
	sleep(ctx, max(failure.RetryAfter, fsm.Backoff(minBackoff, o.failures, maxBackoff)))
	o.failures++
	return err
}

// positionWithout returns the position once m has left the queue.
func (o *outbox) positionWithout(m *message) uint64 {
	if i := slices.IndexFunc(o.queue, func(other *message) bool { return other != m }); i >= 0 {
		return o.queue[i].seq - 1
	}
	return o.scanned
}

// finish records the end of m. It tries even once ctx has ended, or else a shutdown or a reload would send m twice.
func (o *outbox) finish(ctx context.Context, m *message, event *pb.Record) {
	record := func() error { return o.record(context.WithoutCancel(ctx), event) }
	if record() != nil {
		persist(ctx, o.logger, record)
	}
	o.queue = slices.DeleteFunc(o.queue, func(other *message) bool { return other == m })
	o.failures, o.causes, o.lookAhead = 0, nil, false
	o.passed = o.passed && len(o.queue) > 0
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
