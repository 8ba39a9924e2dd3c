package metrics

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/purser/purser/server/internal/projection"
	"github.com/purser/purser/store"
)

const (
	// failureLasts expires a failure that no append has followed, since an unready server may get no request.
	failureLasts = time.Minute
	readTimeout  = 2 * time.Second
)

type logHealth struct {
	projection *projection.Projection
	// failed is the time of the last append, if that failed.
	failed atomic.Pointer[time.Time]
}

func watchLog(l *projection.Projection, add promauto.Factory) *logHealth {
	h := &logHealth{projection: l}
	latency := add.NewHistogram(prometheus.HistogramOpts{
		Name: "purser_log_append_duration_seconds", Help: "From an append until it is durable.",
		Buckets: prometheus.ExponentialBuckets(.00025, 3, 10),
	})
	failures := add.NewCounter(prometheus.CounterOpts{
		Name: "purser_log_append_failures_total", Help: "Appends that the log did not take.",
	})
	gaugeFunc(add, "purser_log_records", "The size of the log.", func() float64 { return float64(l.Journal().Size()) })
	ready := func() float64 { return number(h.problem(context.Background()) == "") }
	gaugeFunc(add, "purser_ready", "0 while /readyz fails.", ready)
	l.Appended = func(took time.Duration, err error) {
		switch {
		case err == nil:
			latency.Observe(took.Seconds())
			h.failed.Store(nil)
		case errors.Is(err, store.ErrUnreachable): // the readiness check's read detects this outage, and its end
			failures.Inc()
		case !errors.Is(err, store.ErrConflict) && !errors.Is(err, store.ErrDeposed) &&
			!errors.Is(err, context.Canceled) && !errors.Is(err, context.DeadlineExceeded):
			failures.Inc()
			h.failed.Store(new(time.Now()))
		}
	}
	return h
}

// problem says why the server is not ready. It leaves out the error's text, which may name paths and hosts.
func (h *logHealth) problem(ctx context.Context) string {
	if failed := h.failed.Load(); failed != nil && time.Since(*failed) < failureLasts {
		return "the last append to the log failed"
	}
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	answer := make(chan error, 1)
	go func() { answer <- h.projection.Journal().CatchUp(ctx) }() // it may outlast its context
	select {
	case err := <-answer:
		if err == nil {
			return ""
		}
	case <-ctx.Done():
	}
	return "the log does not answer"
}
