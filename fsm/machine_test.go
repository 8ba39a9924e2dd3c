package fsm_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/purser/purser/fsm"
)

var enter = fsm.Edge(fsm.None, "open", "Open")

func TestTable(t *testing.T) {
	m := fsm.Define("door", "Open", enter, fsm.Stay("knock", "Open"), fsm.Edge("Open", "close", "Closed"))
	for _, c := range []struct {
		from  fsm.State
		event string
		to    fsm.State
	}{
		{fsm.None, "open", "Open"},
		{"Open", "knock", "Open"},
		{"Open", fsm.EventWait, "Open"},
		{"Open", "close", "Closed"},
		{"Open", "open", ""},
		{fsm.None, fsm.EventWait, ""},
		{"Closed", fsm.EventWait, ""},
	} {
		if to, legal := m.Next(c.from, c.event); to != c.to || legal != (c.to != "") {
			t.Errorf("%s from %q leads to %q (legal: %t)", c.event, c.from, to, legal)
		}
	}
	if m.Final("Open") || !m.Final("Closed") {
		t.Error("only Closed is final")
	}
	if diagram, err := m.Mermaid(); err != nil || !strings.Contains(diagram, "Open --> Closed: close") ||
		!strings.Contains(diagram, "Closed --> [*]") {
		t.Errorf("the diagram is %s: %v", diagram, err)
	}
}

func TestMistakesInATablePanic(t *testing.T) {
	for want, edges := range map[string][]fsm.Edges{
		"declared twice":    {enter, fsm.Edge("Open", "close", "Closed"), fsm.Edge("Open", "close", "Locked")},
		"cannot be reached": {enter, fsm.Edge("Opne", "close", "Closed")},
		"no edge leads":     {fsm.Edge(fsm.None, "open", "Ajar")},
	} {
		func() {
			defer func() {
				if got := fmt.Sprint(recover()); !strings.Contains(got, want) {
					t.Errorf("it panics with %q, want %q", got, want)
				}
			}()
			fsm.Define("door", "Open", edges...)
		}()
	}
}
