package metrics

import (
	"strings"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/purser/purser/server/internal/logwitness"
)

var logWitnesses = gauge("purser_log_witnesses", "Log witnesses, by how each last answered this replica.", "state")

// WatchLogWitnesses adds the metric of the log witnesses, which every replica asks.
func (m *Metrics) WatchLogWitnesses(witnesses *logwitness.Service) {
	m.registry.MustRegister(prometheus.CollectorFunc(func(out chan<- prometheus.Metric) {
		counts := map[logwitness.State]float64{}
		for _, w := range witnesses.Status() {
			counts[logwitness.State(w.GetState())]++
		}
		for _, state := range logwitness.States {
			label := strings.ToLower(string(state))
			out <- prometheus.MustNewConstMetric(logWitnesses, prometheus.GaugeValue, counts[state], label)
		}
	}))
}
