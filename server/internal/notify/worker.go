package notify

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/rs/zerolog"

	"github.com/purser/purser/fsm/notifier"
	pb "github.com/purser/purser/proto/purser/v1"
	"github.com/purser/purser/server/internal/notify/notice"
	"github.com/purser/purser/server/internal/projection"
)

const (
	// warmUp is how long a new leader gives the engine to resume its work, and discovery to find the clusters.
	warmUp    = 30 * time.Second
	pollFleet = 100 * time.Millisecond
)

// worker serves one receiver, for as long as the receiver's config stays the same.
type worker struct {
	*Service
	*configured
	events notifier.Events
	logger zerolog.Logger
	// started is when this replica began to lead.
	started time.Time

	cancel    func()
	cancelled func() bool
	running   sync.WaitGroup
}

func (s *Service) newWorker(r *configured, started time.Time) *worker {
	return &worker{
		Service: s, configured: r, events: notifier.Events(r.Name), started: started,
		logger: s.logger.With().Str("receiver", r.Name).Logger(),
	}
}

func (w *worker) newOutbox() *outbox {
	return &outbox{worker: w, reader: notice.NewReader(w.log), scanned: w.notifier(w.Name).GetPosition()}
}

func (s *Service) startWorker(ctx context.Context, r *configured, started time.Time) *worker {
	ctx, cancel := context.WithCancel(ctx)
	w := s.newWorker(r, started)
	w.cancel, w.cancelled = cancel, func() bool { return ctx.Err() != nil }
	w.running.Go(func() {
		o := w.newOutbox()
		persist(ctx, w.logger, func() error { return o.run(ctx) })
	})
	w.running.Go(func() { persist(ctx, w.logger, func() error { return w.watchStalls(ctx) }) })
	return w
}

func (w *worker) record(ctx context.Context, event *pb.Record) error {
	return w.log.Settle(func(view *projection.View) error { return view.Append(ctx, projection.System, event) })
}

// wants reports whether the receiver's events and clusterSelector let a notification through.
func (w *worker) wants(ctx context.Context, n *pb.Notification) bool {
	if !slices.Contains(w.Types, n.GetType()) {
		return false
	}
	return w.Clusters.Empty() || slices.ContainsFunc(n.GetData().GetClusters(), func(name string) bool {
		for w.fleet.Incomplete() != "" && w.fleet.Cluster(name) == nil && time.Since(w.started) < warmUp &&
			ctx.Err() == nil {
			sleep(ctx, pollFleet)
		}
		// A cluster that is gone has no labels, and its notification may be the only word of a stuck revocation.
		cluster := w.fleet.Cluster(name)
		return cluster == nil || w.Clusters.Matches(cluster.Labels)
	})
}
