package metrics

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/purser/purser/adapters/kube"
	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/class"
	"github.com/purser/purser/fsm/pool"
	"github.com/purser/purser/fsm/trust"
	pb "github.com/purser/purser/proto/purser/v1"
	"github.com/purser/purser/server/internal/controller/clusters"
	"github.com/purser/purser/server/internal/projection"
)

func gauge(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc(name, help, labels, nil)
}

var (
	streams = gauge("purser_streams",
		"Revocations, classes, accounts and so on, by their state.", "machine", "state")
	oldestWait = gauge("purser_oldest_wait_seconds",
		"The longest that a waiting stream has made no progress, or 0.", "machine")
	guardedClusters = gauge("purser_clusters", "The clusters that are guarded.")
	discovered      = gauge("purser_discovery_complete", "0 while a discover entry cannot list or watch its namespaces.")
	drifted         = gauge("purser_drifted_classes",
		"Classes in which a revoked key is present again, or has been removed again.", "drift")
	withoutAccess = gauge("purser_classes_without_access",
		"Classes whose objects Purser cannot read, write or watch, or whose API servers refuse it.", "to")
	withFinding = gauge("purser_classes_with_finding",
		"Classes with a finding about a planted CA, an altered order, a forged report or an agent.", "reason")
	failedDrills  = gauge("purser_failed_drills", "Clusters whose last drill has failed.")
	signerExpiry  = gauge("purser_signer_expiry_timestamp_seconds", "When the first of the current signers expires.")
	signerLife    = gauge("purser_signer_life_left_ratio", "The least share of its life that a current signer has left.")
	poolSize      = gauge("purser_pool_size", "How many accounts a pool is to keep ready.", "pool")
	poolAccounts  = gauge("purser_pool_accounts", "A pool's accounts.", "pool", "level")
	waitingClaims = gauge("purser_pool_waiting_claims", "The claims that wait for an account.", "pool")
)

// states reads its figures from the projection at each scrape.
type states struct {
	projection *projection.Projection
	fleet      *clusters.Fleet
}

type sender func(d *prometheus.Desc, value float64, labels ...string)

func (s states) collect(out chan<- prometheus.Metric) {
	send := func(d *prometheus.Desc, value float64, labels ...string) {
		out <- prometheus.MustNewConstMetric(d, prometheus.GaugeValue, value, labels...)
	}
	now := time.Now()
	for _, machine := range s.projection.Catalog() {
		if machine.Name() == class.Machine.Name() {
			s.classes(send, now).send(send, machine.Machine)
			continue
		}
		t := tally{counts: s.projection.Counts(machine.Name())}
		for _, name := range s.projection.Unfinished(machine.Name()) {
			t.addWait(s.projection.Peek(name), now)
		}
		t.send(send, machine.Machine)
	}
	s.pools(send)
	s.notifiers(send)
}

// tally sums up the streams of one machine.
type tally struct {
	counts      map[fsm.State]int
	longestWait time.Duration
}

func (t *tally) addWait(stream fsm.Stream, now time.Time) {
	if since := stream.Wait().GetSince(); since != nil {
		t.longestWait = max(t.longestWait, now.Sub(since.AsTime()))
	}
}

func (t tally) send(send sender, machine *fsm.Machine) {
	for _, state := range machine.States() {
		send(streams, float64(t.counts[state]), machine.Name(), string(state))
	}
	send(oldestWait, t.longestWait.Seconds(), machine.Name())
}

// classes tallies only the configured classes. A class that has left the config would alert for ever.
func (s states) classes(send sender, now time.Time) tally {
	t := tally{counts: map[fsm.State]int{}}
	var first time.Time
	var toObjects, toAPIServers, failed float64
	found := map[string]float64{}
	drift, leastLife, guarded := map[string]float64{}, 1.0, s.fleet.Clusters()
	for _, cluster := range guarded {
		for _, adapter := range cluster.Classes {
			stream := s.projection.Peek(class.Machine.Stream(adapter.Spec().ID()))
			c, _ := stream.Snapshot.(*pb.Class)
			t.counts[stream.State()]++
			t.addWait(stream, now)
			drift[class.Drift(c)]++
			shown := cluster.Present(c)
			toObjects += number(kube.LacksAccess(shown))
			toAPIServers += number(kube.HasFinding(shown, kube.ReasonAPIServersRefuse))
			failed += number(c.GetLastDrill().GetFailure() != "" && adapter == cluster.Classes[0])
			for _, reason := range class.IntrusionReasons {
				found[reason] += number(kube.HasFinding(c, reason))
			}
			if signer, err := trust.ParseCert(c.GetSigner().GetDer()); err == nil {
				if first.IsZero() || signer.NotAfter.Before(first) {
					first = signer.NotAfter
				}
				life := signer.Life(adapter.Spec().SignerLifetime)
				leastLife = min(leastLife, max(0, signer.NotAfter.Sub(now).Seconds()/life.Seconds()))
			}
		}
	}
	send(guardedClusters, float64(len(guarded)))
	send(discovered, number(s.fleet.Incomplete() == ""))
	send(withoutAccess, toObjects, "objects")
	send(withoutAccess, toAPIServers, "api_servers")
	send(failedDrills, failed)
	for _, reason := range class.IntrusionReasons {
		send(withFinding, found[reason], reason)
	}
	for _, kind := range []string{class.DriftPresent, class.DriftRemoved} {
		send(drifted, drift[kind], kind)
	}
	if !first.IsZero() {
		send(signerExpiry, float64(first.Unix()))
		send(signerLife, leastLife)
	}
	return t
}

func (s states) pools(send sender) {
	for _, name := range s.projection.Names(pool.Machine.Name()) {
		p, _ := s.projection.Peek(name).Snapshot.(*pb.Pool)
		if p.GetSpec() == nil {
			continue
		}
		l := p.GetLevels()
		send(poolSize, float64(p.GetSpec().GetSize()), p.GetId())
		send(waitingClaims, float64(l.GetWaitingClaims()), p.GetId())
		for level, n := range map[string]uint32{
			"ready": l.GetReady(), "provisioning": l.GetProvisioning(), "reusable": l.GetReusable(),
			"claimed": l.GetClaimed(), "failed": l.GetFailed(),
		} {
			send(poolAccounts, float64(n), p.GetId(), level)
		}
	}
}
