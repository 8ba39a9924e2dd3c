// Package metrics serves /metrics, /healthz and /readyz. No label has a cluster, an id or a user:
// those have no bound, and the port asks for no identity.
package metrics

import (
	"io"
	"net/http"
	"slices"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"google.golang.org/grpc/codes"

	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/admission"
	"github.com/purser/purser/fsm/revocation"
	pb "github.com/purser/purser/proto/purser/v1"
	"github.com/purser/purser/server/internal/controller"
)

const maxScrapesAtOnce = 4

var operations = []string{admission.Create, admission.Update, admission.Delete}

// Metrics holds one server's metrics.
type Metrics struct {
	registry        *prometheus.Registry
	log             *logHealth
	verdicts, calls *prometheus.CounterVec
	reloaded        prometheus.Gauge
}

// New must be called before anything appends to the projection.
func New(n *controller.Controller) *Metrics {
	l := n.Projection
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	registry.MustRegister(prometheus.CollectorFunc(states{l, n.Fleet}.collect))
	add := promauto.With(registry)
	counters := func(name, help string, labels ...string) *prometheus.CounterVec {
		return add.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, labels)
	}
	m := &Metrics{
		registry: registry,
		log:      watchLog(l, add),
		verdicts: counters("purser_admission_verdicts_total", "The webhook's answers, dry runs included.",
			"operation", "verdict"),
		calls: counters("purser_grpc_calls_total", "gRPC calls that have ended.", "method", "code"),
		reloaded: add.NewGauge(prometheus.GaugeOpts{
			Name: "purser_config_reload_successful", Help: "0 if the last reload of the config failed.",
		}),
	}
	m.NoteReload(true)
	gaugeFunc(add, "purser_leader", "1 on the replica that runs the engine.", func() float64 { return number(n.Leads()) })
	for _, operation := range operations {
		m.verdicts.WithLabelValues(operation, "allowed")
		m.verdicts.WithLabelValues(operation, "denied")
	}
	timeToRevoke := add.NewHistogram(prometheus.HistogramOpts{
		Name: "purser_revocation_duration_seconds", Help: "From a revocation's request to its proof.",
		Buckets: []float64{.25, .5, 1, 2.5, 5, 15, 60, 180, 600, 1800, 3600, 4 * 3600},
	})
	earlyReports := add.NewCounter(prometheus.CounterOpts{
		Name: "purser_early_reports_total",
		Help: "Times that HyperShift said revoked while a replica accepted an old signer.",
	})
	disputed := add.NewGauge(prometheus.GaugeOpts{
		Name: "purser_disputed_revocations", Help: "Revocations with such a report that have not ended yet.",
	})
	open := func(r *pb.Revocation) float64 { return number(revocation.Disputed(r) && r.GetEndTime() == nil) }
	l.Track(revocation.Machine.Name(), func(before, after fsm.Snapshot) {
		was, _ := before.(*pb.Revocation)
		r, _ := after.(*pb.Revocation)
		if was != nil && r.GetState() == string(revocation.Revoked) {
			timeToRevoke.Observe(r.GetEndTime().AsTime().Sub(r.GetCreateTime().AsTime()).Seconds())
		}
		if disputed.Add(open(r) - open(was)); was != nil && open(r) > open(was) {
			earlyReports.Inc()
		}
	})
	return m
}

// CountVerdict counts an answer of the webhook.
func (m *Metrics) CountVerdict(operation string, allowed bool) {
	verdict := "denied"
	if allowed {
		verdict = "allowed"
	}
	if !slices.Contains(operations, operation) {
		operation = "OTHER"
	}
	m.verdicts.WithLabelValues(operation, verdict).Inc()
}

// CountCall counts a call of a method that the server has.
func (m *Metrics) CountCall(method string, code codes.Code) {
	m.calls.WithLabelValues(method, code.String()).Inc()
}

// NoteReload records whether the last reload succeeded.
func (m *Metrics) NoteReload(ok bool) { m.reloaded.Set(number(ok)) }

func gaugeFunc(add promauto.Factory, name, help string, value func() float64) {
	add.NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help}, value)
}

func number(b bool) float64 {
	if b {
		return 1
	}
	return 0
}

// Handler serves the three routes.
func (m *Metrics) Handler() http.Handler {
	mux := http.NewServeMux()
	options := promhttp.HandlerOpts{MaxRequestsInFlight: maxScrapesAtOnce}
	mux.Handle("GET /metrics", promhttp.HandlerFor(m.registry, options))
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "ok\n") })
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, r *http.Request) {
		if problem := m.log.problem(r.Context()); problem != "" {
			http.Error(w, problem, http.StatusServiceUnavailable)
			return
		}
		_, _ = io.WriteString(w, "ok\n")
	})
	return mux
}
