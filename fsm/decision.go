package fsm

import (
	"errors"
	"fmt"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/purser/purser/proto/purser/v1"
)

// Effect is one call to the outside world. Except with DoOnce, it must be safe to
// repeat. Its String says what it does, as in "write ConfigMap a", and holds no secret.
type Effect interface{ fmt.Stringer }

// Undoable is an effect that knows what would undo it, and what to do about that.
type Undoable interface{ UndoneBy() string }

// Result is what an effect found. Each effect documents its own kind.
type Result interface{ Result() }

// Query is an effect that only reads, and that the engine runs within a step: the machine then decides again on the
// same observation, with the answer in its Feedback. Any other effect ends the step. A query must be comparable.
type Query interface {
	Effect
	Query()
}

// Outcome is how an effect went.
type Outcome struct {
	Effect Effect
	Result Result
	Err    error
}

// Feedback is what the engine tells a machine about the calls that the machine asked for.
type Feedback struct {
	// Last is the effect of the previous step. It is zero if someone else has appended to the stream since.
	Last Outcome
	// Seen has the answers to this step's queries, and Failed the latest query of this step that failed.
	Seen   map[Query]Result
	Failed Outcome
}

// Answer returns the answer to a query, or else the decision to run the query.
func Answer[R Result](f Feedback, query Query) (R, *Decision) {
	answer, ok := f.Seen[query].(R)
	if !ok {
		return answer, Do(query)
	}
	return answer, nil
}

// Decision is what a machine wants next. With no field set, the machine rests until something wakes it.
type Decision struct {
	// Events are appended together. Each has its stream, event and payload set.
	Events []*pb.Record
	// Effect, beside Events, runs once, and only if they were appended.
	Effect Effect
	// Wait asks the engine to poll, with backoff.
	Wait *pb.Wait
	// RestUntil is the latest time for the next step. Beside Wait, it takes the place of polling.
	RestUntil time.Time
	// CacheOK lets the decision stand even if its snapshot was cached by an earlier step.
	// Without it, the engine takes a fresh snapshot and the machine decides again.
	CacheOK bool
}

// Emit decides to append events.
func Emit(events ...*pb.Record) *Decision { return &Decision{Events: events} }

// Under marks events as covered by an approval, and returns them. consent may be nil.
func Under(consent *pb.Consent, events []*pb.Record) []*pb.Record {
	for _, r := range events {
		r.Consent = consent
	}
	return events
}

// Do decides to run an effect.
func Do(effect Effect) *Decision { return &Decision{Effect: effect} }

// DoOnce decides to record an intent, and then to run an effect that is not safe to repeat.
func DoOnce(effect Effect, intent ...*pb.Record) *Decision {
	return &Decision{Events: intent, Effect: effect}
}

// Await decides to wait. The message must not vary while the cause is the same, since each change is recorded.
func Await(reason, message string) *Decision {
	return &Decision{Wait: &pb.Wait{Reason: reason, Message: message}}
}

// Forcible says whether forcing the revocation would get it past a wait. Any other decision stays as it is.
func (d *Decision) Forcible(helps bool) *Decision {
	if d.Wait != nil {
		d.Wait.Forcible = helps
	}
	return d
}

// Until makes a wait last until this time, unless something wakes the machine.
func (d *Decision) Until(t time.Time) *Decision {
	d.RestUntil = t
	return d
}

// Cause is an error that names the reason of the wait that follows it.
type Cause interface {
	error
	WaitReason() string
}

// ReasonCallFailed is the reason of a wait after an error that is no Cause.
const ReasonCallFailed = "CallFailed"

// ReasonOf returns the reason of the wait that follows an error.
func ReasonOf(err error) string {
	if cause, ok := errors.AsType[Cause](err); ok {
		return cause.WaitReason()
	}
	return ReasonCallFailed
}

// First returns the decision of the first rule that makes one, or nil.
func First(rules ...func() *Decision) *Decision {
	for _, rule := range rules {
		if d := rule(); d != nil {
			return d
		}
	}
	return nil
}

// WaitAfter returns a state's wait once r is applied. lastProgress is the time
// of the stream's last record that was not a wait.
func WaitAfter(r *pb.Record, lastProgress *timestamppb.Timestamp) *pb.Wait {
	if r.GetEvent() != EventWait {
		return nil
	}
	w := r.GetWait()
	return &pb.Wait{Reason: w.GetReason(), Message: w.GetMessage(), Forcible: w.GetForcible(), Since: lastProgress}
}
