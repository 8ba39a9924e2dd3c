// Package bench measures the built binary on the lab.
package bench

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"slices"
	"testing"
	"time"

	pb "github.com/purser/purser/proto/purser/v1"
	"github.com/purser/purser/test/lab"
)

var shared = lab.Shared{Replicas: 2}

func TestMain(m *testing.M) {
	if flag.Parse(); *bareAddress != "" {
		log.Fatal(serveBare())
	}
	exit := shared.Main(m)
	printTable()
	os.Exit(exit)
}

const config = `clusters:
  - name: prod
    kubeconfig: purser.kubeconfig
    namespace: $NAMESPACE
    layout: hypershift
    signing: managed
    apiServers: {endpoints: $ENDPOINTS}
`

func must(b *testing.B, err error) {
	b.Helper()
	if err != nil {
		b.Fatal(err)
	}
}

func serving(b *testing.B) *lab.Site {
	site := shared.Site(b)
	startServing(b, site)
	return site
}

func startServing(b *testing.B, site *lab.Site) {
	must(b, errors.Join(site.Configure(config), site.Serve(b.Context()), site.AwaitTrusted(b.Context(), "prod")))
}

func writes(b *testing.B, site *lab.Site) int {
	n, err := site.Lab.Writes()
	must(b, err)
	return n
}

// BenchmarkRevoke times a client from its request until it hears Revoked, for a class of one leaf.
func BenchmarkRevoke(b *testing.B) {
	for _, order := range []string{"routine", "default"} {
		b.Run(order, func(b *testing.B) {
			site := serving(b)
			conn := dial(b, site.Path("data/purser.sock"))
			var took []time.Duration
			var mostWrites int
			for b.Loop() {
				before, start := writes(b, site), time.Now()
				must(b, revoke(b, pb.NewRevocationServiceClient(conn), order == "routine"))
				took = append(took, time.Since(start))
				mostWrites = max(mostWrites, writes(b, site)-before)
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(median(took).Seconds()*1000, "median-ms")
			b.ReportMetric(slices.Max(took).Seconds()*1000, "max-ms")
			b.ReportMetric(float64(mostWrites), "max-writes")
		})
	}
}

func revoke(b *testing.B, client pb.RevocationServiceClient, routine bool) error {
	r, err := client.CreateRevocation(b.Context(),
		&pb.CreateRevocationRequest{Cluster: "prod", SignerClass: "customer-break-glass", Routine: routine})
	if err != nil {
		return err
	}
	watch, err := client.WatchRevocation(b.Context(), &pb.WatchRevocationRequest{Id: r.GetId()})
	for err == nil {
		var update *pb.WatchRevocationResponse
		if update, err = watch.Recv(); err == nil {
			r = update.GetRevocation()
		}
	}
	if !errors.Is(err, io.EOF) || r.GetState() != "Revoked" {
		return fmt.Errorf("it ended as %s: %w", r.GetState(), err)
	}
	if ended := r.GetSessions().GetReplicas(); !routine && len(ended) != shared.Replicas {
		return fmt.Errorf("the sessions that have ended are %v", ended)
	}
	return nil
}

// BenchmarkGoalEndSessions times a default revocation, which ends a holder's watches on both replicas.
func BenchmarkGoalEndSessions(b *testing.B) {
	endLabAfter(b)
	lab.Need(b, lab.AgentsEndSessions())
	var took []time.Duration
	for range 9 {
		b.Run("round", func(b *testing.B) {
			site := serving(b)
			client := pb.NewRevocationServiceClient(dial(b, site.Path("data/purser.sock")))
			leaked, err := site.ReadPair(b.Context(), "customer-system-admin-client-cert-key")
			must(b, err)
			holder, err := site.Lab.NewHolder(b.Context(), leaked)
			must(b, err)
			defer holder.Stop()
			rested(func() float64 {
				took = append(took, timed(func() { must(b, revoke(b, client, false)) }))
				return 0
			})
			b.ReportMetric(0, "ns/op")
		})
	}
	reportUnderASecond("Request to `Revoked` with sessions ended, two real replicas", took)
}

// BenchmarkIdle watches a server with nothing to do, a second at a time.
func BenchmarkIdle(b *testing.B) {
	site := serving(b)
	modified := func() time.Time {
		info, err := os.Stat(site.Path("data/log.db"))
		must(b, err)
		return info.ModTime()
	}
	before, last, logWrites := writes(b, site), modified(), 0
	for b.Loop() {
		time.Sleep(time.Second)
		if now := modified(); !now.Equal(last) {
			last, logWrites = now, logWrites+1
		}
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(float64(writes(b, site)-before), "api-writes")
	b.ReportMetric(float64(logWrites), "seconds-with-log-writes")
}
