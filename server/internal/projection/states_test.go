package projection

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/purser/purser/fsm"
	pb "github.com/purser/purser/proto/purser/v1"
	"github.com/purser/purser/store"
	"github.com/purser/purser/store/memory"
)

// tally is a machine whose state lists the seq of each of its records.
var tally = fsm.Bind(fsm.Define("tally", "Open",
	fsm.Edge(fsm.None, "add", "Open"), fsm.Stay("add", "Open"), fsm.Edge("Open", "close", "Closed"),
), fsm.Rules[*pb.Class]{PackIdle: true, Apply: func(c *pb.Class, r *pb.Record) (*pb.Class, error) {
	queue := append(c.GetQueue(), fmt.Sprint(r.GetSeq()))
	return &pb.Class{Id: r.GetStream(), State: r.GetToState(), Queue: queue, Wait: fsm.WaitAfter(r, nil)}, nil
}})

func TestPackedStreamsReadAsIfTheyWereNot(t *testing.T) {
	machines, log, random := fsm.Catalog{tally}, memory.New("test"), rand.New(rand.NewPCG(1, 1))
	open := func() *Projection {
		p, err := Open(t.Context(), log, machines, time.Now, nil)
		if err != nil {
			t.Fatal(err)
		}
		return p
	}
	live, want, names := open(), map[string]fsm.Stream{}, []string(nil)
	for range 12 * generation {
		name := fmt.Sprintf("tally/%d/%d", random.IntN(generation), random.IntN(6))
		r := &pb.Record{Stream: name, Event: "add"}
		switch s, known := want[name]; {
		case s.Final:
			continue
		case !known:
			names = append(names, name)
		default:
			r.Event = []string{"add", "add", "close", "close", fsm.EventWait}[random.IntN(5)]
		}
		err := live.View().Append(t.Context(), System, r)
		if err == nil {
			want[name], err = machines.Advance(want[name], r)
		}
		if err != nil {
			t.Fatal(err)
		}
		if !slices.Contains(live.WithPrefix(name), name) {
			t.Fatalf("%s is not under its own name", name)
		}
	}

	for _, p := range []*Projection{live, open()} {
		counts, idle := map[fsm.State]int{}, 0
		for name, w := range want {
			got := p.Peek(name)
			if got.Version != w.Version || got.LastSeq != w.LastSeq || got.Final != w.Final ||
				!proto.Equal(got.Snapshot, w.Snapshot) || p.Waits(name) != (w.Wait() != nil) ||
				(p.End(name) == w.LastSeq) != w.Final {
				t.Fatalf("%s is %v, want %v", name, got, w)
			}
			counts[w.State()]++
			if _, packed := p.states.packed[name]; packed && !w.Final {
				idle++
			} else if w.Final && !packed {
				t.Fatalf("%s has ended, and is not packed", name)
			}
		}
		unfinished := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return want[name].Final })
		under := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !strings.HasPrefix(name, "tally/1") })
		if slices.Sort(under); !slices.Equal(p.Names("tally"), names) || !slices.Equal(p.Unfinished("tally"), unfinished) ||
			!slices.Equal(p.WithPrefix("tally/1"), under) || fmt.Sprint(p.Counts("tally")) != fmt.Sprint(counts) {
			t.Errorf("a list is wrong, or the counts %v, want %v", p.Counts("tally"), counts)
		}
		for _, state := range []fsm.State{"Open", "Closed"} {
			mustWalk(t, p, names, func(name string) bool { return want[name].State() == state }, state)
		}
		if idle == 0 || len(p.states.open)+len(p.states.packed) != len(want) {
			t.Errorf("of %d streams, %d are open, and %d packed, %d of those idle",
				len(want), len(p.states.open), len(p.states.packed), idle)
		}
	}
}

func mustWalk(t *testing.T, p *Projection, names []string, isIn func(string) bool, state fsm.State) {
	t.Helper()
	walk := func(from, step int) (found []string) {
		for i, name := range p.Walk("tally", from, step, state) {
			if found = append(found, name); names[i] != name {
				t.Fatalf("%s is not at %d", name, i)
			}
		}
		return found
	}
	middle := len(names) / 2
	got := walk(middle, -1)
	slices.Reverse(got)
	want := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !isIn(name) })
	if got = append(got, walk(middle+1, 1)...); len(got) == 0 || !slices.Equal(got, want) {
		t.Errorf("a walk finds %d streams that are %s, want %d", len(got), state, len(want))
	}
}

func TestARecordThatSkipsAVersionIsDamage(t *testing.T) {
	log := memory.New("test")
	skipping := func(string) (version, seq uint64) { return 1, 0 }
	journal, err := store.OpenJournal(t.Context(), log, time.Now, skipping, func([]*pb.Record) error { return nil })
	if err == nil {
		err = journal.Append(t.Context(),
			&pb.Record{Stream: "tally/a", StreamVersion: 2, Machine: "tally", Event: "add", ToState: "Open"})
	}
	if err != nil {
		t.Fatal(err)
	}
	if _, err := Open(t.Context(), log, fsm.Catalog{tally}, time.Now, nil); !errors.Is(err, store.ErrDamaged) {
		t.Errorf("the error is %v", err)
	}
}
