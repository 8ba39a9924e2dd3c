package machine

import (
	"testing"
	"time"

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
