// Package engine drives all machines. It asks a machine's driver for a
// decision, appends the events or runs the effect, and says when to ask again.
// It knows no machine by name.
package engine

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/rs/zerolog"
	"k8s.io/client-go/util/workqueue"

	"github.com/purser/purser/fsm"
	pb "github.com/purser/purser/proto/purser/v1"
	"github.com/purser/purser/server/internal/projection"
)

// interruptAfter lets a healthy step end by itself.
const interruptAfter = 50 * time.Millisecond

// Driver joins one machine to the outside world.
type Driver interface {
	// Lane names the group of streams that take their steps one at a time. Lanes
	// run side by side, so a dead cluster holds up its own alone.
	Lane(stream string) string
	// Plan reads the log through view, observes, and decides. last is the outcome
	// of the effect that the stream's previous step ran, if nothing came between.
	Plan(ctx context.Context, view *projection.View, stream string, last fsm.Outcome) (Plan, error)
	// Affected returns the other streams that should decide again after a record of this machine.
	Affected(r *pb.Record) []string
}

// Plan is a decision, with the means to run its effect.
type Plan struct {
	*fsm.Decision
	Run func(context.Context, fsm.Effect) (fsm.Result, error)
	// Poll may be left out, for a world that answers within seconds.
	Poll Poll
}

// Poll bounds the pause between two looks of a wait.
type Poll struct{ Min, Max time.Duration }

// Engine runs by itself through Run, or one step at a time through Due and Step.
type Engine struct {
	projection *projection.Projection
	drivers    map[string]Driver
	now        func() time.Time
	log        zerolog.Logger

	mu    sync.Mutex
	tasks map[string]*task
	lanes map[string][]*task
	// queue holds lanes. It is nil unless Run is running.
	queue workqueue.TypedDelayingInterface[string]
}

// task is a stream that has a step ahead of it.
type task struct {
	stream, lane string
	driver       Driver

	// These are guarded by Engine.mu.
	due       time.Time
	notBefore time.Time // a wake does not move due ahead of this
	waiting   bool
	woken     bool
	interrupt context.CancelFunc // set while a step runs

	pace
}

// New returns an engine with a driver for each machine's name. Have it Notice each record, and then call WakeAll.
func New(l *projection.Projection, drivers map[string]Driver, now func() time.Time, log zerolog.Logger) *Engine {
	return &Engine{projection: l, drivers: drivers, now: now, log: log, tasks: map[string]*task{}, lanes: map[string][]*task{}}
}

// WakeAll makes every stream that has not ended due, so start-up is the recovery path.
func (e *Engine) WakeAll() {
	for machine := range e.drivers {
		for _, stream := range e.projection.Names(machine) {
			if !e.projection.Peek(stream).Final {
				e.Wake(stream)
			}
		}
	}
}

// Notice wakes the streams that a new record concerns.
func (e *Engine) Notice(r *pb.Record) {
	driver := e.drivers[r.GetMachine()]
	if driver == nil || r.GetEvent() == fsm.EventWait || r.GetEvent() == fsm.EventEndWait {
		return
	}
	e.Wake(append(driver.Affected(r), r.GetStream())...)
	if r.GetActor().GetKind() == pb.Actor_KIND_SYSTEM {
		return
	}
	// A person's request does not queue behind a call to a dead cluster or replica.
	lane := driver.Lane(r.GetStream())
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, t := range e.lanes[lane] {
		if t.interrupt != nil {
			time.AfterFunc(interruptAfter, t.interrupt)
		}
	}
}

// Wake asks for a step of each stream, which need not have records yet.
func (e *Engine) Wake(streams ...string) {
	for _, stream := range streams {
		machine, _ := fsm.SplitStream(stream)
		if driver := e.drivers[machine]; driver != nil {
			e.wake(stream, driver.Lane(stream), driver)
		}
	}
}

func (e *Engine) wake(stream, lane string, driver Driver) {
	e.mu.Lock()
	defer e.mu.Unlock()
	now := e.now()
	t := e.tasks[stream]
	if t == nil {
		t = &task{stream: stream, lane: lane, driver: driver, due: now}
		e.tasks[stream], e.lanes[lane] = t, append(e.lanes[lane], t)
	}
	t.woken, t.due = true, earlier(t.due, later(now, t.notBefore))
	e.schedule(lane)
}

// schedule needs the lock.
func (e *Engine) schedule(lane string) {
	if tasks := e.lanes[lane]; e.queue != nil && len(tasks) > 0 {
		e.queue.AddAfter(lane, slices.MinFunc(tasks, byDue).due.Sub(e.now()))
	}
}

func byDue(a, b *task) int { return cmp.Or(a.due.Compare(b.due), cmp.Compare(a.stream, b.stream)) }

// dueNow orders the tasks that are due. Those that make progress go before those that wait.
func (e *Engine) dueNow(tasks []*task) []string {
	now := e.now()
	tasks = slices.DeleteFunc(slices.Clone(tasks), func(t *task) bool { return t.due.After(now) })
	slices.SortFunc(tasks, byDue)
	var moving, waiting []string
	for _, t := range tasks {
		if t.waiting {
			waiting = append(waiting, t.stream)
		} else {
			moving = append(moving, t.stream)
		}
	}
	return append(moving, waiting...)
}

// Due returns the streams that want a step now and, if there is none, when one
// will. Both are empty when all is at rest.
func (e *Engine) Due() (streams []string, next time.Time) {
	e.mu.Lock()
	defer e.mu.Unlock()
	var tasks []*task
	for _, t := range e.tasks {
		tasks = append(tasks, t)
	}
	if streams = e.dueNow(tasks); len(streams) == 0 && len(tasks) > 0 {
		next = slices.MinFunc(tasks, byDue).due
	}
	return streams, next
}

// Run works until ctx ends, and returns when no step is left running.
func (e *Engine) Run(ctx context.Context) {
	queue := workqueue.NewTypedDelayingQueue[string]()
	context.AfterFunc(ctx, queue.ShutDown)
	e.mu.Lock()
	e.queue = queue
	for lane := range e.lanes {
		e.schedule(lane)
	}
	e.mu.Unlock()

	var steps sync.WaitGroup
	defer steps.Wait()
	for {
		lane, shutDown := queue.Get()
		if shutDown || ctx.Err() != nil {
			return
		}
		steps.Go(func() {
			defer queue.Done(lane)
			e.stepLane(ctx, lane)
		})
	}
}

func (e *Engine) stepLane(ctx context.Context, lane string) {
	e.mu.Lock()
	due := e.dueNow(e.lanes[lane])
	if len(due) == 0 {
		e.schedule(lane)
	}
	e.mu.Unlock()
	if len(due) > 0 {
		e.Step(ctx, due[0])
	}
}

// Step takes one step of a stream that Due returned: at most one effect, and at most one append.
func (e *Engine) Step(ctx context.Context, stream string) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	e.mu.Lock()
	t := e.tasks[stream]
	t.woken, t.interrupt = false, cancel
	e.mu.Unlock()

	next := e.step(ctx, t)

	e.mu.Lock()
	defer e.mu.Unlock()
	t.interrupt, t.waiting, t.due, t.notBefore = nil, next.waiting, next.at, time.Time{}
	switch {
	case next.firm:
		t.notBefore = next.at
	case t.woken:
		t.due = e.now()
	case next.at.IsZero():
		delete(e.tasks, stream)
		if e.lanes[t.lane] = slices.DeleteFunc(e.lanes[t.lane], func(other *task) bool { return other == t }); len(e.lanes[t.lane]) == 0 {
			delete(e.lanes, t.lane)
		}
	}
	e.schedule(t.lane)
}

func earlier(a, b time.Time) time.Time {
	if b.Before(a) {
		return b
	}
	return a
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
