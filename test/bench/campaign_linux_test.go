package bench

import (
	"flag"
	"fmt"
	"os"
	"slices"
	"testing"
	"time"
)

var (
	smallFleet     = flag.Int("clusters", 500, "the size of the fleet that is compared with one of ten times the size")
	campaignRounds = flag.Int("campaigns", 3, "how often each campaign runs")
	plotFile       = flag.String("plot", "", "where to draw how a campaign grows, as SVG")
)

const (
	farAway        = 100 * time.Millisecond
	maxCampaignMiB = 500
)

// campaigns has one figure for each round.
type campaigns struct{ seconds, peakMiB []float64 }

// run times purser revoke --selector --routine --wait on a new server. The peak of memory is that since its start.
func (c *campaigns) run(b *testing.B, f *fleet, roundTrip time.Duration) {
	f.serve(b, roundTrip)
	defer f.Server.Terminate()
	callsBefore := f.calls(b)
	apiBefore, ownBefore := cpu(b, f.Lab.PIDs()...), cpu(b, f.Server.PID())
	took := timed(func() {
		revoke := f.Command(b.Context(), "revoke", "--selector", "env=prod", "--class", "ops", "--routine", "--wait",
			"--timeout", "30m")
		if out, err := revoke.CombinedOutput(); err != nil {
			b.Fatalf("%v: %s", err, out)
		}
	})
	peak := peakMiB(b, f.Server.PID())
	c.seconds, c.peakMiB = append(c.seconds, took.Seconds()), append(c.peakMiB, peak)
	own, api := cpu(b, f.Server.PID())-ownBefore, cpu(b, f.Lab.PIDs()...)-apiBefore
	fmt.Printf("%d clusters, %s away: %.1f s and %.0f MiB; %.1f calls a cluster; "+
		"CPU seconds: %.1f of Purser, %.1f of the API server and etcd\n", f.clusters, roundTrip, took.Seconds(), peak,
		(f.calls(b)-callsBefore)/float64(f.clusters), own.Seconds(), api.Seconds())
}

func BenchmarkGoalDistance(b *testing.B) {
	var near, far campaigns
	f := newFleet(b, *smallFleet)
	for range *campaignRounds {
		far.run(b, f, farAway)
		near.run(b, f, 0)
	}
	comparison{work: fmt.Sprintf("A campaign over %d clusters that are %d ms away", f.clusters, farAway.Milliseconds()),
		beside: "The same on loopback", unit: "%.1f s", atMost: 2}.report(b, far.seconds, near.seconds)
}

// BenchmarkGoalFleet has what needs the large fleet, which takes minutes to make.
func BenchmarkGoalFleet(b *testing.B) {
	small, large := *smallFleet, 10**smallFleet
	fleets := map[int]*fleet{large: newFleet(b, large)}
	b.Run("campaigns", func(b *testing.B) {
		sizes, runs := []int{small / 10, 2 * small, small, large}, map[int]*campaigns{}
		for _, size := range sizes {
			if runs[size] = (&campaigns{}); size != large {
				fleets[size] = newFleet(b, size)
			}
		}
		for range *campaignRounds {
			for _, size := range sizes {
				runs[size].run(b, fleets[size], 0)
			}
		}
		comparison{work: fmt.Sprintf("A campaign over %d clusters", large), beside: fmt.Sprint("One over ", small),
			unit: "%.1f s", atMost: 11}.report(b, runs[large].seconds, runs[small].seconds)
		reportAtMost("Its peak of memory", "%.0f MiB", slices.Max(runs[large].peakMiB), maxCampaignMiB)
		if *plotFile != "" {
			must(b, os.WriteFile(*plotFile, plotGrowth(runs), 0o644)) //nolint:gosec // it is a picture of the manual
		}
	})
	b.Run("console", func(b *testing.B) { timeConsole(b, fleets[large]) })
}
