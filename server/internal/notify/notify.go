// Package notify delivers notifications at least once, from each receiver's position in the log.
package notify

import (
	"context"
	"maps"
	"reflect"
	"slices"
	"sync"
	"time"

	"github.com/rs/zerolog"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/purser/purser/adapters/hook"
	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/notifier"
	pb "github.com/purser/purser/proto/purser/v1"
	"github.com/purser/purser/server/internal/controller/clusters"
	"github.com/purser/purser/server/internal/projection"
)

// retryLogAfter is the pause after the event log has failed a read or an append.
const retryLogAfter = time.Second

// Endpoint takes a receiver's notifications. Post returns nil once it has accepted one.
type Endpoint interface {
	Post(ctx context.Context, id string, n *pb.Notification) *hook.Failure
}

// Receiver is an entry of the config, with its files read.
type Receiver struct {
	Name     string
	Endpoint Endpoint
	// Types are those that it wants.
	Types      []string
	Clusters   labels.Selector
	StallAfter time.Duration
}

// Service holds the configured receivers. Each replica has one, and only the leader's runs.
type Service struct {
	log    *projection.Projection
	fleet  *clusters.Fleet
	logger zerolog.Logger
	// consoleURL may be empty.
	consoleURL string

	mu        sync.Mutex
	receivers map[string]*configured
	workers   map[string]*worker
	changed   chan struct{}
}

type configured struct {
	Receiver
	// since is the log's size when the name entered the config.
	since uint64
}

// New returns a service with no receivers.
func New(log *projection.Projection, fleet *clusters.Fleet, consoleURL string, logger zerolog.Logger) *Service {
	return &Service{
		log: log, fleet: fleet, consoleURL: consoleURL, logger: logger,
		workers: map[string]*worker{}, changed: make(chan struct{}, 1),
	}
}

// Set replaces the receivers. Each record that is appended after Set returns is judged by the new ones.
func (s *Service) Set(receivers []Receiver) {
	s.mu.Lock()
	defer s.mu.Unlock()
	next := map[string]*configured{}
	for _, r := range receivers {
		switch old := s.receivers[r.Name]; {
		case old == nil:
			next[r.Name] = &configured{Receiver: r, since: s.log.Journal().Size()}
		case reflect.DeepEqual(old.Receiver, r):
			next[r.Name] = old
		default:
			next[r.Name] = &configured{Receiver: r, since: old.since}
		}
	}
	for name, w := range s.workers {
		if w.configured != next[name] {
			w.cancel()
		}
	}
	s.receivers = next
	select {
	case s.changed <- struct{}{}:
	default:
	}
}

// Run delivers until ctx ends. Each receiver has its own goroutines, so that none waits for another.
func (s *Service) Run(ctx context.Context) {
	started := time.Now()
	for ctx.Err() == nil {
		receivers := s.reap()
		persist(ctx, s.logger, func() error { return s.register(ctx, receivers) })
		s.mu.Lock()
		for name, r := range receivers {
			if s.workers[name] == nil && s.receivers[name] == r {
				s.workers[name] = s.startWorker(ctx, r, started)
			}
		}
		s.mu.Unlock()
		select {
		case <-s.changed:
		case <-ctx.Done():
		}
	}
	s.reap()
}

// reap waits for the workers that are cancelled, and returns the receivers that were configured before it waited.
func (s *Service) reap() map[string]*configured {
	var cancelled []*worker
	s.mu.Lock()
	receivers := s.receivers
	for name, w := range s.workers {
		if w.cancelled() {
			cancelled = append(cancelled, w)
			delete(s.workers, name)
		}
	}
	s.mu.Unlock()
	for _, w := range cancelled {
		w.running.Wait()
	}
	return receivers
}

// register records the receivers that have come and gone.
func (s *Service) register(ctx context.Context, receivers map[string]*configured) error {
	return s.log.Settle(func(view *projection.View) error {
		var events []*pb.Record
		for _, name := range slices.Sorted(maps.Keys(receivers)) {
			if r, n := receivers[name], s.notifier(name); !fsm.In(n, notifier.Configured...) {
				// While a new config rolls out, a leader with the old one may have removed the receiver.
				events = append(events, notifier.Events(name).Add(max(r.since, n.GetPosition())))
			}
		}
		for _, stream := range s.log.Names(notifier.Machine.Name()) {
			_, name := fsm.SplitStream(stream)
			if _, stays := receivers[name]; !stays && slices.Contains(notifier.Configured, s.log.Peek(stream).State()) {
				events = append(events, notifier.Events(name).Remove())
			}
		}
		return view.Append(ctx, projection.System, events...)
	})
}

// notifier returns a receiver's state, or nil.
func (s *Service) notifier(name string) *pb.Notifier {
	n, _ := s.log.Peek(notifier.Machine.Stream(name)).Snapshot.(*pb.Notifier)
	return n
}

// persist repeats work until it succeeds, or ctx ends.
func persist(ctx context.Context, logger zerolog.Logger, work func() error) {
	for logged := ""; ctx.Err() == nil; sleep(ctx, retryLogAfter) {
		err := work()
		if err == nil || ctx.Err() != nil {
			return
		}
		if err.Error() != logged {
			logged = err.Error()
			logger.Error().Err(err).Msg("notifications wait for the event log, retrying")
		}
	}
}

func sleep(ctx context.Context, d time.Duration) {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
}
