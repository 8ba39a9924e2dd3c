package bench

import (
	"context"
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/purser/purser/test/lab"
)

// cpu returns the processor time that processes have used.
func cpu(b *testing.B, pids ...int) (used time.Duration) {
	const tick = 10 * time.Millisecond
	for _, pid := range pids {
		stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
		must(b, err)
		_, rest, _ := strings.Cut(string(stat), ") ")
		for _, field := range strings.Fields(rest)[11:13] {
			ticks, err := strconv.Atoi(field)
			must(b, err)
			used += time.Duration(ticks) * tick
		}
	}
	return used
}

var highWaterMark = regexp.MustCompile(`VmHWM:\s*(\d+)`)

func peakMiBIfRunning(pid int) (mib float64, running bool) {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid)) // a process that has ended has no mark
	mark := highWaterMark.FindSubmatch(status)
	if mark == nil {
		return 0, false
	}
	kib, err := strconv.ParseFloat(string(mark[1]), 64)
	return kib / 1024, err == nil
}

func peakMiB(b *testing.B, pid int) float64 {
	mib, running := peakMiBIfRunning(pid)
	if !running {
		b.Fatalf("process %d has ended", pid)
	}
	return mib
}

// servingFleet returns a site that guards so many clusters, each with one class of one leaf.
func servingFleet(b *testing.B, l *lab.Lab, clusters int) *lab.Site {
	site, err := l.NewSite(b.Context())
	must(b, err)
	b.Cleanup(site.Stop)
	var standIns sync.Map
	fleet, err := site.NewFleet(b.Context(), clusters, func(f *lab.Fleet, namespace string) {
		if s, ok := standIns.Load(namespace); ok {
			s.(*standIn).trust(f.Bundle(namespace))
		}
	})
	must(b, err)
	config := "clusters:\n"
	for i, name := range fleet.Names {
		s := newStandIn(b, l)
		standIns.Store(name, s)
		config += fmt.Sprintf(
			`  - {name: %s, namespace: %[1]s, labels: {env: prod, tenth: "%d"}, kubeconfig: purser.kubeconfig, apiServers: {endpoints: ["https://%s"]},
     signerClasses: [{name: ops, signerSecret: signer, bundleConfigMap: ca, leaves: [{secret: admin, commonName: admin}]}]}
`, name, i%10, s.address)
	}
	must(b, errors.Join(site.Configure(config), site.Serve(b.Context())))
	// A large fleet takes longer than one wait may, so each wait ends once the server has logged more.
	for trusted, logged := 0, 0; trusted < clusters; {
		must(b, site.Server.Until(b.Context(), func() error {
			time.Sleep(time.Second + time.Duration(clusters)*time.Millisecond) // asking costs the machine that is to be measured
			before := logged
			logged = len(site.Server.Output())
			trusted = strings.Count(site.Run(b.Context(), "class", "list").Stdout, " Trusted ")
			if trusted < clusters && logged == before {
				return fmt.Errorf("%d classes are trusted", trusted)
			}
			return nil
		}))
	}
	return site
}

// BenchmarkGoalCampaign runs purser revoke --selector --routine --wait, on a new server and a new
// API server each time. The peak of memory is that since the server's start. The small campaign is over
// within a moment of the machine's noise, so each round has it before and after the large one, and takes the mean.
func BenchmarkGoalCampaign(b *testing.B) {
	seconds, memory := map[int][]float64{}, map[int][]float64{}
	for range rounds {
		for _, clusters := range []int{50, 500, 50} {
			b.Run(fmt.Sprint(clusters, "-clusters"), func(b *testing.B) {
				l, err := lab.Start(context.Background(), 1)
				lab.Need(b, err)
				b.Cleanup(func() { must(b, l.Stop()) })
				site := servingFleet(b, l, clusters)
				apiBefore, ownBefore := cpu(b, l.PIDs()...), cpu(b, site.Server.PID())
				took := timed(func() {
					must(b, site.Run(b.Context(), "revoke", "--selector", "env=prod", "--class", "ops", "--routine",
						"--wait").Err())
				})
				seconds[clusters], memory[clusters] = append(seconds[clusters], took.Seconds()),
					append(memory[clusters], peakMiB(b, site.Server.PID()))
				b.ReportMetric((cpu(b, l.PIDs()...) - apiBefore).Seconds(), "apiserver+etcd-cpu-s")
				b.ReportMetric((cpu(b, site.Server.PID()) - ownBefore).Seconds(), "purser-cpu-s")
				b.ReportMetric(0, "ns/op")
			})
		}
	}
	if len(seconds[50]) > 0 && len(seconds[50]) == 2*len(seconds[500]) {
		seconds[50], memory[50] = meansOfPairs(seconds[50]), meansOfPairs(memory[50])
		comparison{work: "A campaign over 500 clusters", beside: "One over 50", unit: "%.1f s", atMost: 11}.report(b,
			seconds[500], seconds[50])
		comparison{work: "Its peak of memory", beside: "The same", unit: "%.0f MiB", atMost: 11}.report(b, memory[500],
			memory[50])
	}
}

func meansOfPairs(values []float64) (means []float64) {
	for pair := range slices.Chunk(values, 2) {
		means = append(means, (pair[0]+pair[1])/2)
	}
	return means
}
