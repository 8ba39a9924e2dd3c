package engine

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rs/zerolog"

	"github.com/purser/purser/fsm"
	pb "github.com/purser/purser/proto/purser/v1"
	"github.com/purser/purser/server/internal/projection"
	"github.com/purser/purser/store/memory"
)

// job is a machine that the engine has never heard of. Its ids are LANE/NAME.
var job = fsm.Bind(fsm.Define("job", "Open", fsm.Edge(fsm.None, "open", "Open"), fsm.Edge("Open", "finish", "Done")),
	fsm.Rules[*pb.Class]{Apply: func(_ *pb.Class, r *pb.Record) (*pb.Class, error) {
		return &pb.Class{State: r.GetToState()}, nil
	}})

// jobDriver finishes each job, apart from those named "hung", whose observation never returns.
var jobDriver = Driver{
	Lane: func(stream string) string { return strings.Split(stream, "/")[1] },
	Observe: func(ctx context.Context, req Request) (Observation, error) {
		if strings.HasSuffix(req.ID, "/hung") {
			<-ctx.Done()
			return Observation{}, ctx.Err()
		}
		return Decided(fsm.Emit(&pb.Record{Stream: job.Stream(req.ID), Event: "finish"})), nil
	},
}

func TestLanes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, err := projection.Open(t.Context(), memory.New("test"), fsm.Catalog{job}, time.Now, nil)
		if err != nil {
			t.Fatal(err)
		}
		e := New(l, map[string]Driver{"job": jobDriver}, time.Now, zerolog.Nop())
		l.Listen(e.Notice)
		go e.Run(t.Context())
		open := func(id string, actor *pb.Actor) {
			if err := l.View().Append(t.Context(), actor, &pb.Record{Stream: job.Stream(id), Event: "open"}); err != nil {
				t.Fatal(err)
			}
			time.Sleep(time.Second) // of the bubble's clock
		}
		done := func(id string) bool { return l.Peek(job.Stream(id)).Final }

		open("a/hung", projection.System)
		open("a/next", projection.System)
		open("b/next", projection.System)
		if done("a/next") || !done("b/next") {
			t.Error("a hung step must hold up its own lane, and no other")
		}
		open("a/urgent", &pb.Actor{Kind: pb.Actor_KIND_OS_USER})
		if !done("a/urgent") {
			t.Error("a person's request must interrupt a hung step")
		}
	})
}

type query string

func (q query) String() string { return "read " + string(q) }
func (query) Query()           {}

type answer struct{}

func (answer) Result() {}

type write struct{}

func (write) String() string { return "write" }

// TestLoop takes one step that starts on a cached snapshot, and checks which snapshot each call was made on.
func TestLoop(t *testing.T) {
	accept := func(d *fsm.Decision) *fsm.Decision { d.CacheOK = true; return d }
	writeAfter := func(q query) func(fsm.Feedback, *projection.Reader) *fsm.Decision {
		return func(f fsm.Feedback, _ *projection.Reader) *fsm.Decision {
			_, ask := fsm.Answer[answer](f, q)
			return cmp.Or(ask, fsm.Do(write{}))
		}
	}
	for name, c := range map[string]struct {
		decide      func(fsm.Feedback, *projection.Reader) *fsm.Decision
		calls, wait string
	}{
		"a decision may accept the cache": {
			decide: func(fsm.Feedback, *projection.Reader) *fsm.Decision { return accept(fsm.Do(write{})) },
			calls:  "cached write",
		},
		"a query is answered within the step": {decide: writeAfter("a"), calls: "fresh read a, fresh write"},
		"a fresh snapshot gets fresh answers": {
			decide: func(f fsm.Feedback, _ *projection.Reader) *fsm.Decision {
				if _, ask := fsm.Answer[answer](f, query("a")); ask != nil {
					return accept(ask)
				}
				return fsm.Do(write{})
			},
			calls: "cached read a, fresh read a, fresh write",
		},
		"a failed query becomes a wait": {
			decide: writeAfter("broken"), calls: "fresh read broken", wait: "cannot read broken: down",
		},
		"a query runs once": {
			decide: func(fsm.Feedback, *projection.Reader) *fsm.Decision { return fsm.Do(query("a")) },
			calls:  "fresh read a", wait: "the machine asks again to read a",
		},
		"a failed read of the log drops the decision": {
			decide: func(_ fsm.Feedback, log *projection.Reader) *fsm.Decision {
				log.Err = errors.New("unreadable")
				return accept(fsm.Do(write{}))
			},
			wait: "unreadable",
		},
	} {
		t.Run(name, func(t *testing.T) {
			var calls []string
			observe := func(_ context.Context, req Request) (Observation, error) {
				on := func(snapshot string) Observation {
					return Observation{
						Decide: func(f fsm.Feedback, _ time.Time) *fsm.Decision { return c.decide(f, req.Log) },
						Run: func(_ context.Context, effect fsm.Effect) (fsm.Result, error) {
							if calls = append(calls, snapshot+" "+effect.String()); effect == query("broken") {
								return nil, errors.New("down")
							}
							return answer{}, nil
						},
					}
				}
				o := on("cached")
				o.Refresh = func(context.Context) (Observation, error) { return on("fresh"), nil }
				return o, nil
			}
			clock := time.Now()
			now := func() time.Time { clock = clock.Add(time.Second); return clock } // so that a wait is recorded at once
			l, err := projection.Open(t.Context(), memory.New("test"), fsm.Catalog{job}, now, nil)
			if err != nil {
				t.Fatal(err)
			}
			if err := l.View().Append(t.Context(), projection.System, &pb.Record{Stream: "job/a", Event: "open"}); err != nil {
				t.Fatal(err)
			}
			var wait string
			l.Listen(func(r *pb.Record) { wait = r.GetWait().GetMessage() })
			e := New(l, map[string]Driver{"job": {Observe: observe}}, now, zerolog.Nop())
			e.WakeAll()
			e.Step(t.Context(), "job/a")
			if got := strings.Join(calls, ", "); got != c.calls || wait != c.wait {
				t.Errorf("calls %q and wait %q, want %q and %q", got, wait, c.calls, c.wait)
			}
		})
	}
}
