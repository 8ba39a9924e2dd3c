// Package notify delivers notifications at least once, from each receiver's position in the log.
package notify

import (
	"context"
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

// Receiver is an entry of the config, with its files read.
type Receiver struct {
	Name     string
	Endpoint hook.Endpoint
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
	receivers map[string]configured
	changed   chan struct{}
}

type configured struct {
	Receiver
	// since is the log's size when the name entered the config.
	since uint64
}

// New returns a service with no receivers.
func New(log *projection.Projection, fleet *clusters.Fleet, consoleURL string, logger zerolog.Logger) *Service {
	return &Service{log: log, fleet: fleet, consoleURL: consoleURL, logger: logger, changed: make(chan struct{}, 1)}
}

// Set replaces the receivers. A new name is owed each record that is appended after Set returns.
func (s *Service) Set(receivers []Receiver) {
	s.mu.Lock()
	defer s.mu.Unlock()
	next := map[string]configured{}
	for _, r := range receivers {
		old, known := s.receivers[r.Name]
		if !known {
			old.since = s.log.Journal().Size()
		}
		next[r.Name] = configured{r, old.since}
	}
	s.receivers = next
	select {
	case s.changed <- struct{}{}:
	default:
	}
}

// Run delivers until ctx ends. Each receiver has its own goroutines, so that none waits for another.
func (s *Service) Run(ctx context.Context) {
	workers, started := map[string]*worker{}, time.Now()
	for ctx.Err() == nil {
		s.mu.Lock()
		receivers := s.receivers
		s.mu.Unlock()
		for name, w := range workers {
			if !reflect.DeepEqual(w.configured, receivers[name]) {
				w.stop()
				delete(workers, name)
			}
		}
		persist(ctx, s.logger, func() error { return s.register(ctx, receivers) })
		for name, r := range receivers {
			if workers[name] == nil {
				workers[name] = s.startWorker(ctx, r, started)
			}
		}
		select {
		case <-s.changed:
		case <-ctx.Done():
		}
	}
	for _, w := range workers {
		w.stop()
	}
}

// register records the receivers that have come and gone.
func (s *Service) register(ctx context.Context, receivers map[string]configured) error {
	return s.log.Settle(func(view *projection.View) error {
		var events []*pb.Record
		for name, r := range receivers {
			if n := s.notifier(name); !fsm.In(n, notifier.Configured...) {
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
