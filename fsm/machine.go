// Package fsm holds what all of Purser's state machines share: the transition table, the fold that turns records into
// states, and the decisions that machines hand to the engine.
//
// Nothing here or in the packages below reads a clock, draws a random number or
// does I/O. Time and the outside world are inputs.
package fsm

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	looplab "github.com/looplab/fsm"
)

// State is the name of a state.
type State string

// None is the state of a stream before its first record.
const None State = ""

// Every machine takes these two events in each state that is not final. They
// leave the state as it is, and the engine appends them.
const (
	EventWait    = "wait"
	EventEndWait = "end-wait"
)

// Edges is one event's way from one or more states.
type Edges looplab.Events

// Edge says that event leads from one state to another.
func Edge(from State, event string, to State) Edges { return Join([]State{from}, event, to) }

// Join says that event leads from each of several states to one.
func Join(from []State, event string, to State) (e Edges) {
	for _, state := range from {
		e = append(e, looplab.EventDesc{Name: event, Src: []string{string(state)}, Dst: string(to)})
	}
	return e
}

// Stay says that event is legal in each of the states, and leaves it unchanged.
func Stay(event string, states ...State) (e Edges) {
	for _, state := range states {
		e = append(e, Edge(state, event, state)...)
	}
	return e
}

// Machine is an immutable transition table. It judges every append and every replay.
type Machine struct {
	name     string
	initial  State
	declared looplab.Events
	next     map[transition]State
	final    map[State]bool // has an entry for each state
}

type transition struct {
	from  State
	event string
}

// Define builds a machine. A state with no edge out is final. Define panics on a duplicate edge, an unreachable state,
// or the lack of an edge from None to initial, since each is a mistake in the program.
func Define(name string, initial State, edges ...Edges) *Machine {
	m := &Machine{name: name, initial: initial, next: map[transition]State{}, final: map[State]bool{}}
	for _, e := range edges {
		m.declared = append(m.declared, e...)
	}
	if err := m.build(); err != nil {
		panic(fmt.Sprintf("machine %s: %v", name, err))
	}
	return m
}

// build walks one callback-free looplab instance from None, and keeps what it
// did. The library lets a duplicate edge win silently, so that is checked first.
func (m *Machine) build() error {
	seen := map[transition]bool{}
	for _, e := range m.declared {
		t := transition{State(e.Src[0]), e.Name}
		if seen[t] || e.Name == EventWait || e.Name == EventEndWait {
			return fmt.Errorf("event %q from %q is declared twice", t.event, t.from)
		}
		seen[t] = true
	}
	walker := looplab.NewFSM(string(None), m.declared, nil)
	entered := false
	for todo := []State{None}; len(todo) > 0; todo = todo[1:] {
		from := todo[0]
		walker.SetState(string(from))
		events := walker.AvailableTransitions()
		for _, event := range events {
			walker.SetState(string(from))
			err := walker.Event(context.Background(), event)
			if err != nil && !errors.As(err, &looplab.NoTransitionError{}) {
				return err
			}
			to := State(walker.Current())
			m.next[transition{from, event}] = to
			entered = entered || from == None && to == m.initial
			if _, known := m.final[to]; !known {
				m.final[to] = true
				todo = append(todo, to)
			}
		}
		if from != None && len(events) > 0 {
			m.final[from] = false
			m.next[transition{from, EventWait}] = from
			m.next[transition{from, EventEndWait}] = from
		}
	}
	if !entered {
		return fmt.Errorf("no edge leads from None to %q", m.initial)
	}
	for t := range seen {
		if _, ok := m.next[t]; !ok {
			return fmt.Errorf("state %q cannot be reached", t.from)
		}
	}
	return nil
}

// Name is the machine's name, which also starts the names of its streams.
func (m *Machine) Name() string { return m.name }

// Stream returns the name of the stream with this id.
func (m *Machine) Stream(id string) string { return m.name + "/" + id }

// Next returns the state that event leads to, and whether it is legal.
func (m *Machine) Next(from State, event string) (State, bool) {
	to, ok := m.next[transition{from, event}]
	return to, ok
}

// Final reports whether no event is legal in the state.
func (m *Machine) Final(s State) bool { return m.final[s] }

// States returns all states, ordered by name.
func (m *Machine) States() []State { return slices.Sorted(maps.Keys(m.final)) }

// Events returns the declared events that are legal in a state, ordered by name.
func (m *Machine) Events(from State) (events []string) {
	for _, e := range m.declared {
		if State(e.Src[0]) == from {
			events = append(events, e.Name)
		}
	}
	slices.Sort(events)
	return events
}

// Mermaid draws the machine as a Mermaid state diagram. Events that leave the
// state unchanged would crowd the picture, so they follow as comments.
func (m *Machine) Mermaid() (string, error) {
	var moves looplab.Events
	stays := map[string][]string{}
	for _, e := range m.declared {
		switch e.Src[0] {
		case string(None):
		case e.Dst:
			stays[e.Name] = append(stays[e.Name], e.Dst)
		default:
			moves = append(moves, e)
		}
	}
	drawn := looplab.NewFSM(string(m.initial), moves, nil)
	diagram, err := looplab.VisualizeForMermaidWithGraphType(drawn, looplab.StateDiagram)
	if err != nil {
		return "", err
	}
	var b strings.Builder
	b.WriteString(diagram)
	for _, state := range m.States() {
		if m.Final(state) {
			fmt.Fprintf(&b, "    %s --> [*]\n", state)
		}
	}
	for _, event := range slices.Sorted(maps.Keys(stays)) {
		fmt.Fprintf(&b, "    %%%% %s stays in: %s\n", event, strings.Join(stays[event], ", "))
	}
	return b.String(), nil
}

// SplitStream returns the machine's name and the id in a stream's name.
func SplitStream(stream string) (machine, id string) {
	machine, id, _ = strings.Cut(stream, "/")
	return machine, id
}
