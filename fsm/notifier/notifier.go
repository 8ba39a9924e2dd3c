// Package notifier is the machine that keeps a receiver's position in the log.
package notifier

import (
	"cmp"
	"errors"
	"fmt"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/purser/purser/fsm"
	pb "github.com/purser/purser/proto/purser/v1"
)

// The states.
const (
	Active fsm.State = "Active"
	// Failing has not accepted the last notification that was sent.
	Failing fsm.State = "Failing"
	// Removed is not configured, and is owed nothing.
	Removed fsm.State = "Removed"
)

const (
	eventAdd       = "add"
	eventDeliver   = "deliver"
	eventDrop      = "drop"
	eventPass      = "pass"
	eventFail      = "fail"
	eventNoteStall = "note-stall"
	eventRemove    = "remove"
)

// Configured are the states of a receiver that is owed notifications.
var Configured = []fsm.State{Active, Failing}

// Machine is the transition table.
var Machine = fsm.Define("notifier", Active,
	fsm.Join([]fsm.State{fsm.None, Removed}, eventAdd, Active),
	fsm.Join(Configured, eventDeliver, Active),
	fsm.Join(Configured, eventDrop, Active),
	fsm.Join(Configured, eventPass, Active),
	fsm.Join(Configured, eventFail, Failing),
	fsm.Stay(eventNoteStall, Configured...),
	fsm.Join(Configured, eventRemove, Removed),
)

// Lifecycle is the table with its rules.
var Lifecycle = fsm.Bind(Machine, fsm.Rules[*pb.Notifier]{Apply: apply, Describe: describe})

func apply(n *pb.Notifier, r *pb.Record) (*pb.Notifier, error) {
	_, id := fsm.SplitStream(r.GetStream())
	n, e := cmp.Or(n, &pb.Notifier{Id: id}), r.GetNotifier()
	switch r.GetEvent() {
	case eventAdd, eventDeliver, eventDrop, eventPass:
		if e.GetPosition() < n.GetPosition() {
			return nil, errors.New("a receiver's position cannot move back")
		}
		n.Position, n.Failure = e.GetPosition(), ""
	case eventFail:
		n.Failure = e.GetFailure()
	case eventNoteStall:
		if n.Stalls == nil {
			n.Stalls = map[string]*timestamppb.Timestamp{}
		}
		for _, key := range e.GetEndedStalls() {
			delete(n.Stalls, key)
		}
		n.Stalls[e.GetStall()] = r.GetTime()
	case eventRemove:
		n.Failure, n.Stalls = "", nil
	}
	switch r.GetEvent() {
	case eventDeliver:
		n.Delivered++
	case eventDrop:
		n.Dropped++
	}
	n.State = r.GetToState()
	return n, nil
}

// Events makes the events of the receiver with this name.
type Events string

func (name Events) event(event string, payload *pb.NotifierEvent) *pb.Record {
	return &pb.Record{Stream: Machine.Stream(string(name)), Event: event, Payload: &pb.Record_Notifier{Notifier: payload}}
}

func about(id string, n *pb.Notification, position uint64, failure string) *pb.NotifierEvent {
	return &pb.NotifierEvent{
		NotificationId: id, Type: n.GetType(), Stream: n.GetData().GetStream(), Position: position, Failure: failure,
	}
}

// Add starts a receiver, which is owed the records after position.
func (name Events) Add(position uint64) *pb.Record {
	return name.event(eventAdd, &pb.NotifierEvent{Position: position})
}

// Deliver records that the receiver has accepted a notification.
func (name Events) Deliver(id string, n *pb.Notification, position uint64) *pb.Record {
	return name.event(eventDeliver, about(id, n, position, ""))
}

// Drop records that the receiver refuses one notification for good.
func (name Events) Drop(id string, n *pb.Notification, position uint64, failure string) *pb.Record {
	return name.event(eventDrop, about(id, n, position, failure))
}

// Pass moves the position past records that the receiver does not want.
func (name Events) Pass(position uint64) *pb.Record {
	return name.event(eventPass, &pb.NotifierEvent{Position: position})
}

// Fail records that a notification was not accepted, and will be sent again.
func (name Events) Fail(id string, n *pb.Notification, failure string) *pb.Record {
	return name.event(eventFail, about(id, n, 0, failure))
}

// NoteStall gives a stall the record that it lacks, so that it is delivered like any other event.
func (name Events) NoteStall(key string, n *pb.Notification, ended []string) *pb.Record {
	return name.event(eventNoteStall, &pb.NotifierEvent{Stall: key, Notification: n, EndedStalls: ended})
}

// Remove records that the receiver has left the config.
func (name Events) Remove() *pb.Record { return name.event(eventRemove, &pb.NotifierEvent{}) }

func describe(r *pb.Record) string {
	e := r.GetNotifier()
	what := fmt.Sprintf("%s of %s (%s)", e.GetType(), e.GetStream(), e.GetNotificationId())
	switch r.GetEvent() {
	case eventAdd:
		return fmt.Sprintf("the receiver is notified of what follows record %d", e.GetPosition())
	case eventDeliver:
		return what
	case eventDrop:
		return fmt.Sprintf("gave up on %s, since the receiver accepts later notifications: %s", what, e.GetFailure())
	case eventPass:
		return fmt.Sprintf("nothing more to send up to record %d", e.GetPosition())
	case eventFail:
		return fmt.Sprintf("cannot deliver %s, retrying: %s", what, e.GetFailure())
	case eventNoteStall:
		return e.GetNotification().GetData().GetTitle()
	case eventRemove:
		return "the receiver has left the config, and what it was still owed is not sent"
	}
	return ""
}
