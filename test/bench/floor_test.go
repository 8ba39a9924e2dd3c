package bench

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	pb "github.com/purser/purser/proto/purser/v1"
	"github.com/purser/purser/test/lab"
)

const milliseconds = "%.0f ms"

// floor is the least that any revocation must do: trust a new CA, and then drop the old, each seen on every replica.
type floor struct {
	b       *testing.B
	site    *lab.Site
	ca, old lab.Pair
}

func (f *floor) publish(edit func(bundle string) string, client lab.Pair, want int) {
	ctx, configMaps := f.b.Context(), f.site.Lab.Core.ConfigMaps(f.site.Namespace)
	total, err := configMaps.Get(ctx, "total-client-ca", metav1.GetOptions{})
	must(f.b, err)
	total.Data["ca-bundle.crt"] = edit(total.Data["ca-bundle.crt"])
	_, err = configMaps.Update(ctx, total, metav1.UpdateOptions{})
	must(f.b, err)
	var seen errgroup.Group
	for _, replica := range f.site.Lab.Replicas {
		seen.Go(func() error {
			for start := time.Now(); time.Since(start) < 10*time.Second; time.Sleep(time.Millisecond) {
				if status, err := replica.Try(ctx, client); err != nil || status == want {
					return err
				}
			}
			return fmt.Errorf("replica %s never answers %d", replica.Address(), want)
		})
	}
	must(f.b, seen.Wait())
}

// newFloor needs a site whose server has never run: once they have an order, the agents deliver no stranger's CA.
func newFloor(b *testing.B, site *lab.Site) *floor {
	total := &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Name: "total-client-ca"}, Data: map[string]string{"ca-bundle.crt": ""},
	}
	_, err := site.Lab.Core.ConfigMaps(site.Namespace).Create(b.Context(), total, metav1.CreateOptions{})
	must(b, err)
	f := &floor{b: b, site: site}
	f.rotate()
	return f
}

func (f *floor) rotate() float64 {
	ca, caErr := lab.NewCA("floor")
	client, err := ca.Client("floor")
	must(f.b, errors.Join(caErr, err))
	took := timed(func() {
		f.publish(func(bundle string) string { return bundle + string(ca.Cert) }, client, http.StatusCreated)
		if f.ca.Cert != nil {
			f.publish(func(bundle string) string { return strings.Replace(bundle, string(f.ca.Cert), "", 1) }, f.old,
				http.StatusUnauthorized)
		}
	})
	f.ca, f.old = ca, client
	return took.Seconds() * 1000
}

// rested begins once the API servers and Purser have come to rest.
func rested(run func() float64) float64 {
	time.Sleep(time.Second)
	return run()
}

// revoker returns what rotates the site's class once, and says how many milliseconds that took.
func revoker(b *testing.B, site *lab.Site) func() float64 {
	client := pb.NewRevocationServiceClient(dial(b, site.Path("data/purser.sock")))
	return func() float64 { return timed(func() { must(b, revoke(b, client, true)) }).Seconds() * 1000 }
}

// BenchmarkGoalRevoke gives each round a new server and a new class.
func BenchmarkGoalRevoke(b *testing.B) {
	endLabAfter(b)
	var ours, floors []float64
	for range 9 {
		b.Run("round", func(b *testing.B) {
			site := shared.Site(b)
			floors = append(floors, rested(newFloor(b, site).rotate))
			startServing(b, site)
			ours = append(ours, rested(revoker(b, site)))
			b.ReportMetric(0, "ns/op")
		})
	}
	if len(ours) > 0 {
		comparison{work: "Request to `Revoked` with `--routine`, two real replicas", beside: "Two bundle writes, each seen on both",
			unit: milliseconds, atMost: 2}.report(b, ours, floors)
	}
}
