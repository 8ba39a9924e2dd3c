package fsm

import (
	"fmt"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/purser/purser/proto/purser/v1"
)

// Effect is one call to the outside world. It must be safe to repeat. Its
// String says what it does, as in "write ConfigMap a", and holds no secret.
type Effect interface{ fmt.Stringer }

// Result is what an effect found. Each effect documents its own kind.
type Result interface{ Result() }

// Outcome is how the last effect went. It is part of the next observation only.
type Outcome struct {
	Effect Effect
	Result Result
	Err    error
}

// Decision is what a machine wants next. At most one field is set. With none,
// the machine rests until something wakes it.
type Decision struct {
	// Events are appended together. Each has its stream, event and payload set.
	Events []*pb.Record
	Effect Effect
	// Wait asks for another look soon, and then ever less often.
	Wait *pb.Wait
	// RestUntil asks for another look at this time, at the latest.
	RestUntil time.Time
}

// Emit decides to append events.
func Emit(events ...*pb.Record) *Decision { return &Decision{Events: events} }

// Do decides to run an effect.
func Do(effect Effect) *Decision { return &Decision{Effect: effect} }

// Await decides to wait. The message must not vary while the cause is the same,
// since each change is recorded.
func Await(reason, message string) *Decision {
	return &Decision{Wait: &pb.Wait{Reason: reason, Message: message}}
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
	return &pb.Wait{Reason: r.GetWait().GetReason(), Message: r.GetWait().GetMessage(), Since: lastProgress}
}
