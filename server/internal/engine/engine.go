// Package engine runs the one loop of all machines. In each step a driver observes and the machine decides. The engine
// then appends the events or runs the effect, and schedules the next step. It knows no machine by name.
package engine

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/rs/zerolog"
	"k8s.io/client-go/util/workqueue"

	"github.com/purser/purser/fsm"
	pb "github.com/purser/purser/proto/purser/v1"
	"github.com/purser/purser/server/internal/projection"
)

// interruptAfter gives a healthy step time to finish before a person's request cancels it.
const interruptAfter = 50 * time.Millisecond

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

// New returns an engine with a driver for each machine's name. Pass each new record to Notice, and then call WakeAll.
func New(l *projection.Projection, drivers map[string]Driver, now func() time.Time, log zerolog.Logger) *Engine {
	return &Engine{
		projection: l, drivers: drivers, now: now, log: log,
		tasks: map[string]*task{}, lanes: map[string][]*task{},
	}
}

// WakeAll makes every stream that has not ended due, so start-up is the recovery path.
func (e *Engine) WakeAll() {
	for machine, driver := range e.drivers {
		for _, stream := range e.projection.Unfinished(machine) {
			if !e.dormant(driver, stream) {
				e.Wake(stream)
			}
		}
	}
}

func (e *Engine) dormant(driver Driver, stream string) bool {
	return driver.Dormant != nil && driver.Dormant(stream) && !e.projection.Waits(stream)
}

// Notice wakes the streams that a new record concerns.
func (e *Engine) Notice(r *pb.Record) {
	driver, driven := e.drivers[r.GetMachine()]
	if !driven || r.GetEvent() == fsm.EventWait || r.GetEvent() == fsm.EventEndWait {
		return
	}
	if driver.Affected != nil {
		e.Wake(driver.Affected(r)...)
	}
	if !e.dormant(driver, r.GetStream()) {
		e.Wake(r.GetStream())
	}
	if r.GetActor().GetKind() == pb.Actor_KIND_SYSTEM {
		return
	}
	// A person's request does not queue behind a call to a dead cluster or replica.
	lane := driver.lane(r.GetStream())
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
		if driver := e.drivers[machine]; driver.Observe != nil {
			e.wake(stream, driver.lane(stream), driver)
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

// schedule queues a lane for the time of its earliest task. The caller holds the lock.
func (e *Engine) schedule(lane string) {
	if tasks := e.lanes[lane]; e.queue != nil && len(tasks) > 0 {
		e.queue.AddAfter(lane, slices.MinFunc(tasks, byDue).due.Sub(e.now()))
	}
}

func byDue(a, b *task) int { return cmp.Or(a.due.Compare(b.due), cmp.Compare(a.stream, b.stream)) }

// dueNow returns the streams that are due, with those that make progress before those that wait.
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

// Due returns the streams that are due now or, if there is none, when the next is due. Both are empty when all rest.
func (e *Engine) Due() (streams []string, next time.Time) {
	e.mu.Lock()
	defer e.mu.Unlock()
	tasks := slices.Collect(maps.Values(e.tasks))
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
		e.lanes[t.lane] = slices.DeleteFunc(e.lanes[t.lane], func(other *task) bool { return other == t })
		if len(e.lanes[t.lane]) == 0 {
			delete(e.lanes, t.lane)
		}
	}
	e.schedule(t.lane)
}

func earlier(a, b time.Time) time.Time { return slices.MinFunc([]time.Time{a, b}, time.Time.Compare) }
func later(a, b time.Time) time.Time   { return slices.MaxFunc([]time.Time{a, b}, time.Time.Compare) }
