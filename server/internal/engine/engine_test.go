package engine

import (
	"context"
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

// jobDriver finishes each job, apart from those named "hung", whose look never returns.
type jobDriver struct{}

func (jobDriver) Lane(stream string) string { return strings.Split(stream, "/")[1] }

func (jobDriver) Affected(*pb.Record) []string { return nil }

func (jobDriver) Plan(ctx context.Context, _ *projection.View, stream string, _ fsm.Outcome) (Plan, error) {
	if strings.HasSuffix(stream, "/hung") {
		<-ctx.Done()
		return Plan{}, ctx.Err()
	}
	return Plan{Decision: fsm.Emit(&pb.Record{Stream: stream, Event: "finish"})}, nil
}

func TestLanes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, err := projection.Open(t.Context(), memory.New("test"), fsm.Catalog{job}, time.Now)
		if err != nil {
			t.Fatal(err)
		}
		e := New(l, map[string]Driver{"job": jobDriver{}}, time.Now, zerolog.Nop())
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
