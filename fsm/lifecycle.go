package fsm

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	pb "github.com/purser/purser/proto/purser/v1"
)

// Snapshot is the state of one stream, as the API serves it.
type Snapshot interface {
	proto.Message
	GetState() string
}

// In reports whether a snapshot, which may be a nil message, is in one of the states.
func In(s Snapshot, states ...State) bool { return slices.Contains(states, State(s.GetState())) }

// Is reports whether a record, which need not be appended yet, is this event of this machine.
func Is(r *pb.Record, m *Machine, event string) bool {
	machine, _ := SplitStream(r.GetStream())
	return machine == m.name && r.GetEvent() == event
}

// Rules is the code that goes with a transition table. Only Apply is required.
type Rules[S Snapshot] struct {
	// Apply gets nil for a stream's first record, may change its argument, and sees only records that the table allows.
	Apply func(S, *pb.Record) (S, error)
	// Describe says in one line what a record means.
	Describe func(*pb.Record) string
	// Summarize returns the few fields of a final state that lists filter by, so that finished streams cost little memory.
	Summarize func(S) S
	// AfterRestore returns the records that a stream needs in the commit that records a restore.
	AfterRestore func(S) []*pb.Record
	// AfterTakeover returns the records that a stream needs before a new leader acts on it.
	AfterTakeover func(S, time.Time) []*pb.Record
	// RecordOnly says that no decision reads the streams, so their states need not stay in memory.
	RecordOnly bool
	// PackIdle says that the streams never end and are many, so a state that has not changed for long is worth packing.
	PackIdle bool
	// Copy, if set, replaces a deep copy of a large state. Apply must not change what the two states share.
	Copy func(S) S
}

// Lifecycle is a transition table with its rules.
type Lifecycle struct {
	*Machine
	Rules[Snapshot]
}

// Bind joins a table to its rules.
func Bind[S Snapshot](m *Machine, rules Rules[S]) *Lifecycle {
	typed := func(s Snapshot) S {
		state, _ := s.(S)
		return state
	}
	l := &Lifecycle{Machine: m, Rules: Rules[Snapshot]{
		Describe:      rules.Describe,
		RecordOnly:    rules.RecordOnly,
		PackIdle:      rules.PackIdle,
		AfterRestore:  func(Snapshot) []*pb.Record { return nil },
		AfterTakeover: func(Snapshot, time.Time) []*pb.Record { return nil },
	}}
	l.Apply = func(s Snapshot, r *pb.Record) (Snapshot, error) { return rules.Apply(typed(s), r) }
	if rules.Summarize != nil {
		l.Summarize = func(s Snapshot) Snapshot { return rules.Summarize(typed(s)) }
	}
	if rules.Copy != nil {
		l.Copy = func(s Snapshot) Snapshot { return rules.Copy(typed(s)) }
	}
	if rules.AfterRestore != nil {
		l.AfterRestore = func(s Snapshot) []*pb.Record { return rules.AfterRestore(typed(s)) }
	}
	if rules.AfterTakeover != nil {
		l.AfterTakeover = func(s Snapshot, now time.Time) []*pb.Record { return rules.AfterTakeover(typed(s), now) }
	}
	return l
}

// Stream is what the records of one stream add up to. Its zero value is a stream with no records.
type Stream struct {
	Version  uint64
	LastSeq  uint64
	Snapshot Snapshot
	// Final says that no record can follow.
	Final bool
	// Summary says that Snapshot has only the fields that lists filter by.
	Summary bool
}

// State returns the stream's state.
func (s Stream) State() State {
	if s.Snapshot == nil {
		return None
	}
	return State(s.Snapshot.GetState())
}

// Wait returns the stream's recorded wait, or nil.
func (s Stream) Wait() *pb.Wait {
	if waiter, ok := s.Snapshot.(interface{ GetWait() *pb.Wait }); ok {
		return waiter.GetWait()
	}
	return nil
}

// Catalog is a set of lifecycles.
type Catalog []*Lifecycle

// Find returns the named lifecycle, or nil.
func (c Catalog) Find(machine string) *Lifecycle {
	for _, l := range c {
		if l.name == machine {
			return l
		}
	}
	return nil
}

// Names returns the names of the machines.
func (c Catalog) Names() []string {
	names := make([]string, len(c))
	for i, l := range c {
		names[i] = l.name
	}
	return names
}

// Describe says in one line what a record means. The line may hold the words of
// users and of clusters, so escape it for where it is shown.
func (c Catalog) Describe(r *pb.Record) string {
	switch l := c.Find(r.GetMachine()); {
	case r.GetEvent() == EventWait:
		return r.GetWait().GetMessage()
	case l == nil || l.Describe == nil:
		return ""
	default:
		return l.Describe(r)
	}
}

// Clone returns a copy of a machine's stream that Advance may change without affecting s.
func (c Catalog) Clone(machine string, s Stream) Stream {
	switch l := c.Find(machine); {
	case s.Snapshot == nil:
	case l != nil && l.Copy != nil:
		s.Snapshot = l.Copy(s.Snapshot)
	default:
		s.Snapshot = proto.CloneOf(s.Snapshot)
	}
	return s
}

// ErrOutOfTurn says that a record was lost or repeated.
var ErrOutOfTurn = errors.New("the record does not follow its stream's last")

// Advance checks that r is the legal next record of s, and applies it. It
// changes s.Snapshot in place, also when it fails, and may keep parts of r.
func (c Catalog) Advance(s Stream, r *pb.Record) (Stream, error) {
	l := c.Find(r.GetMachine())
	if l == nil {
		return s, fmt.Errorf("unknown machine %q: a newer Purser may have written it", r.GetMachine())
	}
	if machine, id := SplitStream(r.GetStream()); machine != l.name || id == "" {
		return s, fmt.Errorf("stream %q does not belong to machine %q", r.GetStream(), l.name)
	}
	if r.GetStreamVersion() != s.Version+1 || r.GetPrevSeq() != s.LastSeq {
		return s, fmt.Errorf("%w: stream %q is at version %d, record %d, but this is version %d and follows record %d",
			ErrOutOfTurn, r.GetStream(), s.Version, s.LastSeq, r.GetStreamVersion(), r.GetPrevSeq())
	}
	from := s.State()
	to, legal := l.Next(from, r.GetEvent())
	if !legal || string(from) != r.GetFromState() || string(to) != r.GetToState() {
		return s, fmt.Errorf("illegal transition: stream %q is in state %q, and %q cannot lead from %q to %q",
			r.GetStream(), from, r.GetEvent(), r.GetFromState(), r.GetToState())
	}
	snapshot, err := l.Apply(s.Snapshot, r)
	if err != nil {
		return s, fmt.Errorf("illegal transition: %q in stream %q: %w", r.GetEvent(), r.GetStream(), err)
	}
	if snapshot.GetState() != string(to) {
		return s, fmt.Errorf("machine %q has a mistake: its apply function leaves the state %q, where the table says %q",
			l.name, snapshot.GetState(), to)
	}
	return Stream{Version: s.Version + 1, LastSeq: r.GetSeq(), Snapshot: snapshot, Final: l.Final(to)}, nil
}

// Shrink returns the summary of a finished stream, if its machine summarizes, and otherwise s.
func (c Catalog) Shrink(machine string, s Stream) Stream {
	if !s.Final || s.Summary {
		return s
	}
	if l := c.Find(machine); l.Summarize != nil {
		s.Snapshot, s.Summary = l.Summarize(s.Snapshot), true
	}
	return s
}
