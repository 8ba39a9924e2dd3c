package bench

import (
	"bufio"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/purser/purser/test/lab"
)

// logBytes adds up the stored bytes of all records.
func logBytes(b *testing.B, site *lab.Site) (n float64) {
	export := site.Run(b.Context(), "audit", "export")
	must(b, export.Err())
	lines := bufio.NewScanner(strings.NewReader(export.Stdout))
	lines.Buffer(nil, len(export.Stdout))
	for lines.Scan() {
		var line struct{ Bytes []byte }
		must(b, json.Unmarshal(lines.Bytes(), &line))
		n += float64(len(line.Bytes))
	}
	return n
}

// BenchmarkGoalYear revokes a new class 365 times in each round, as a daily rotation does in a year.
func BenchmarkGoalYear(b *testing.B) {
	endLabAfter(b)
	var took, stored [2][]float64
	for range 3 {
		b.Run("round", func(b *testing.B) {
			site := serving(b)
			once := revoker(b, site)
			measure := func(which int) {
				before := logBytes(b, site)
				took[which] = append(took[which], rested(once))
				stored[which] = append(stored[which], logBytes(b, site)-before)
			}
			measure(0)
			for range 363 {
				once()
			}
			measure(1)
			b.ReportMetric(0, "ns/op")
		})
	}
	if len(took[1]) > 0 {
		comparison{work: "The 365th revocation of a class", beside: "The first", unit: milliseconds, atMost: 1.5}.report(b,
			took[1], took[0])
		comparison{work: "Its records", beside: "The same", unit: "%.0f bytes", atMost: 1.5}.report(b, stored[1], stored[0])
	}
}

// BenchmarkGoalOtherSecrets takes a new server's peak of memory over its start, a dry run and a revocation.
// The other Secrets are as kubectl apply leaves them, with a copy of their data in an annotation.
func BenchmarkGoalOtherSecrets(b *testing.B) {
	const secrets, size, limit = 200, 1_000_000, 50
	l, err := lab.Start(b.Context(), 1)
	lab.Need(b, err)
	b.Cleanup(func() { must(b, l.Stop()) })
	site, err := l.NewSite(b.Context())
	must(b, errors.Join(err, site.Configure(config)))
	b.Cleanup(site.Stop)
	peak := func() float64 {
		var peaks []float64
		for range 3 {
			must(b, errors.Join(site.Serve(b.Context()), site.AwaitTrusted(b.Context(), "prod")))
			for _, flag := range []string{"--dry-run", "--wait"} {
				must(b, site.Run(b.Context(), "revoke", "--cluster", "prod", "--class", "customer-break-glass", "--routine",
					flag).Err())
			}
			peaks = append(peaks, peakMiB(b, site.Server.PID()))
			site.Server.Terminate()
		}
		return middle(peaks)
	}
	without := peak()
	for i := range secrets {
		data := make([]byte, size)
		_, _ = rand.Read(data) // it never fails
		_, err := l.Core.Secrets(site.Namespace).Create(b.Context(),
			&corev1.Secret{Data: map[string][]byte{"data": data}, ObjectMeta: metav1.ObjectMeta{
				Name:        fmt.Sprint("other-", i),
				Annotations: map[string]string{corev1.LastAppliedConfigAnnotation: strings.Repeat("x", 200_000)},
			}}, metav1.CreateOptions{})
		must(b, err)
	}
	with := peak()
	table = append(table, fmt.Sprintf("| Peak of memory, beside 200 MB of other Secrets | %.0f MiB | Without them | "+
		"%.0f MiB | %+.0f MiB | at most %d MiB more: %s |",
		with, without, with-without, limit, verdict(with-without <= limit)))
	b.ReportMetric(0, "ns/op")
}
