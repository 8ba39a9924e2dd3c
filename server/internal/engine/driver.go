package engine

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/purser/purser/fsm"
	pb "github.com/purser/purser/proto/purser/v1"
	"github.com/purser/purser/server/internal/projection"
)

// Driver connects one machine to the outside world.
type Driver struct {
	// Observe reads the log and the outside world. It is nil for a machine whose streams another machine appends to.
	Observe func(context.Context, Request) (Observation, error)
	// Lane names the group of streams that take their steps one at a time. Lanes run concurrently,
	// so a dead cluster blocks only its own lane. By default each stream has a lane to itself.
	Lane func(stream string) string
	// Dormant, if set, reports that a stream has no work, so that neither a start nor its own record need wake it.
	Dormant func(stream string) bool
	// Affected returns the other streams that should decide again after a record of this machine.
	Affected func(*pb.Record) []string
}

// Request names the stream to observe.
type Request struct {
	ID string
	// Log is for Observe and Decide. The engine checks Log.Err, and drops a decision that rests on a failed read.
	Log *projection.Reader
	// AfterEffect says that the stream's previous step ran an effect, whose outcome the machine has yet to see.
	AfterEffect bool
}

// Observation is what a driver has read, bound to the machine that decides on it.
type Observation struct {
	// Decide calls the machine. The engine calls it again after each query.
	Decide func(f fsm.Feedback, now time.Time) *fsm.Decision
	// Run runs a query or an effect that Decide has asked for.
	Run func(context.Context, fsm.Effect) (fsm.Result, error)
	// Refresh is set only if the snapshot was cached by an earlier step. It observes again, with live reads.
	Refresh func(context.Context) (Observation, error)
	// Poll may be left out, for a world that answers within seconds.
	Poll Poll
}

// Poll bounds the pause between two steps of a wait.
type Poll struct{ Min, Max time.Duration }

// Decided returns the observation for a decision that the log alone has settled.
func Decided(d *fsm.Decision) Observation {
	return Observation{Decide: func(fsm.Feedback, time.Time) *fsm.Decision { return d }}
}

func (d Driver) lane(stream string) string {
	if d.Lane == nil {
		return stream
	}
	return d.Lane(stream)
}

// decide observes, and asks the machine until it has a decision to act on. A cached snapshot is replaced
// unless the decision accepts it. Each query runs once at most for a snapshot, which bounds the loop.
func (s *step) decide(ctx context.Context, last fsm.Outcome) (d *fsm.Decision, err error) {
	log := &projection.Reader{Ctx: ctx, Projection: s.projection, View: s.view}
	feedback, asked := fsm.Feedback{Last: last, Seen: map[fsm.Query]fsm.Result{}}, map[fsm.Query]bool{}
	_, id := fsm.SplitStream(s.stream)
	s.observed, err = s.driver.Observe(ctx, Request{ID: id, Log: log, AfterEffect: last.Effect != nil})
	for err == nil && log.Err == nil {
		d = s.observed.Decide(feedback, s.now())
		switch query, isQuery := d.Effect.(fsm.Query); {
		case log.Err != nil || ctx.Err() != nil:
			err = ctx.Err()
		case s.observed.Refresh != nil && !d.CacheOK:
			// No answer may be older than the snapshot.
			feedback, asked = fsm.Feedback{Last: last, Seen: map[fsm.Query]fsm.Result{}}, map[fsm.Query]bool{}
			s.observed, err = s.observed.Refresh(ctx)
		case !isQuery:
			return d, nil
		case query == feedback.Failed.Effect: // the machine has no rule for this failure
			err = fmt.Errorf("cannot %s: %w", query, feedback.Failed.Err)
		case asked[query]:
			err = fmt.Errorf("the machine asks again to %s", query)
		default:
			asked[query] = true
			if answer, err := s.observed.Run(ctx, query); err != nil {
				feedback.Failed = fsm.Outcome{Effect: query, Err: err}
			} else {
				feedback.Seen[query] = answer
			}
		}
	}
	return nil, cmp.Or(log.Err, err)
}
