package metrics

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/purser/purser/adapters/kube"
)

var (
	kubeconfigProblems = gauge("purser_kubeconfig_problems",
		"Own credentials that expire soon or have expired, and changed kubeconfigs that are not in use.", "problem")
	credentialExpiry = gauge("purser_credential_expiry_timestamp_seconds",
		"When the first of Purser's own tokens and client certificates expires.")

	problemLabels = map[string]string{
		kube.ReasonExpiring: "expiring", kube.ReasonExpired: "expired", kube.ReasonUnusable: "unusable",
	}
)

// WatchKubeconfigs adds the metrics of the kubeconfigs that this replica uses at each scrape, whether or not it leads.
func (m *Metrics) WatchKubeconfigs(inUse func() []*kube.Kubeconfig) {
	collect := func(out chan<- prometheus.Metric) { collectKubeconfigs(out, inUse()) }
	m.registry.MustRegister(prometheus.CollectorFunc(collect))
}

func collectKubeconfigs(out chan<- prometheus.Metric, inUse []*kube.Kubeconfig) {
	var first time.Time
	counts := map[string]float64{}
	for _, k := range inUse {
		for _, f := range k.Findings() {
			counts[f.GetReason()]++
		}
		if expiry := k.Expiry(); !expiry.IsZero() && (first.IsZero() || expiry.Before(first)) {
			first = expiry
		}
	}
	for reason, label := range problemLabels {
		out <- prometheus.MustNewConstMetric(kubeconfigProblems, prometheus.GaugeValue, counts[reason], label)
	}
	if !first.IsZero() {
		out <- prometheus.MustNewConstMetric(credentialExpiry, prometheus.GaugeValue, float64(first.Unix()))
	}
}
