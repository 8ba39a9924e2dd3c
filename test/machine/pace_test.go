package machine

import (
	"testing"
	"time"

	"github.com/purser/purser/adapters/fake"
	"github.com/purser/purser/fsm/campaign"
	pb "github.com/purser/purser/proto/purser/v1"
)

func TestTheDefaultConcurrencyFollowsTheFleet(t *testing.T) {
	for clusters, want := range map[int]string{
		1: "20 at a time", 109: "20 at a time", 110: "20 at a time, rising to 22", 10_000: "20 at a time, rising to 100",
	} {
		if got := campaign.Concurrency(campaign.WithDefaults(&pb.CampaignRequest{}, clusters)); got != want {
			t.Errorf("%d clusters go %s, want %s", clusters, got, want)
		}
	}
	fixed := campaign.WithDefaults(&pb.CampaignRequest{Concurrency: 50}, 500)
	if got := campaign.Concurrency(fixed); got != "50 at a time" {
		t.Errorf("a concurrency of 50 goes %s", got)
	}
}

func TestACampaignWidensOnlyAsClustersAreProven(t *testing.T) {
	const clusters, widest = 120, 24
	f := newFleet(t, clusters)
	for name := range f.leaked {
		f.dead[name] = true
	}
	f.must(f.start(&pb.CampaignRequest{}))
	f.must(f.start(&pb.CampaignRequest{})) // a repeat
	runs := func(want int) {
		t.Helper()
		f.Run(10 * time.Second)
		if running := len(campaign.In(f.campaign(), campaign.ClusterRunning)); running != want {
			t.Fatalf("%d run at once, want %d", running, want)
		}
	}
	runs(20)
	for proven, m := range f.campaign().GetClusters()[:5] {
		f.dead[m.GetCluster()] = false
		runs(min(20+proven+1, widest))
	}
}

func TestASlowAPIServerIsReadNoMoreOftenThanAQuickOne(t *testing.T) {
	reads := func(each time.Duration) (count int) {
		w := newWorld(t, managed, 1)
		w.run(time.Minute)
		w.Intercept = func(call fake.Call) fake.Fault {
			if call.Cluster != "" {
				w.Jump(each)
			}
			if call.Name == "get Secret ops-signer" && w.Revocation("r").GetState() != "Revoked" {
				count++
			}
			return fake.None
		}
		w.must(w.revoke("r", "ops", false))
		if w.run(5 * time.Minute); w.Revocation("r").GetState() != "Revoked" {
			t.Fatalf("with %s for a call, the revocation is %s", each, w.Revocation("r").GetState())
		}
		return count
	}
	quick := reads(time.Millisecond)
	if slow := reads(50 * time.Millisecond); slow != quick {
		t.Errorf("a slow API server is read %d times, and a quick one %d", slow, quick)
	}
	if crawling := reads(time.Second); crawling <= quick {
		t.Errorf("snapshots are reused for a minute: %d reads, against %d", crawling, quick)
	}
}

func TestRecordsAfterThePruneRestOnRecentReadsEvenIfThoseAreSlow(t *testing.T) {
	w := leaked(t, 3, "")
	var readAfterPrune time.Time
	var oldest time.Duration
	w.Intercept = func(call fake.Call) fake.Fault {
		switch r := w.Revocation("r"); {
		case r.GetState() == "Revoked":
		case call.Name == "get Secret ops-signer":
			if r.GetPruned() {
				readAfterPrune = w.Now()
			}
			w.Jump(400 * time.Millisecond)
		case call.Name == "append to the log" && !readAfterPrune.IsZero():
			oldest = max(oldest, w.Now().Sub(readAfterPrune))
			w.Jump(700 * time.Millisecond)
		}
		return fake.None
	}
	w.must(w.revoke("r", "ops", true))
	if w.run(time.Minute); w.Revocation("r").GetState() != "Revoked" || oldest == 0 || oldest > time.Second {
		t.Errorf("it is %s, on reads that were up to %s old", w.Revocation("r").GetState(), oldest)
	}
}
