package bench

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"
)

// rounds is how often each side of a comparison is measured.
const rounds = 5

// table has a row for each comparison that has run.
var table []string

// comparison is two things, measured in turn.
type comparison struct {
	work, beside string
	// unit is a format for one figure.
	unit string
	// atMost and atLeast bound the ratio. One that is 0 does not.
	atMost, atLeast float64
}

// endLabAfter keeps a benchmark's API servers, and the objects that it leaves in them, out of the figures of the next.
func endLabAfter(b *testing.B) { b.Cleanup(func() { must(b, shared.Stop()) }) }

func middle(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }

func (c comparison) measure(b *testing.B, ours, theirs func() float64) {
	var a, z []float64
	for range rounds {
		a, z = append(a, ours()), append(z, theirs())
	}
	c.report(b, a, z)
}

// report takes the median of the rounds' ratios, so that a noisy moment spoils one round and no more.
func (c comparison) report(b *testing.B, ours, theirs []float64) {
	var ratios []float64
	for i := range ours {
		ratios = append(ratios, ours[i]/theirs[i])
	}
	ratio, goal := middle(ratios), ""
	switch {
	case c.atMost > 0:
		goal = fmt.Sprintf("at most %g: %s", c.atMost, verdict(ratio <= c.atMost))
	case c.atLeast > 0:
		goal = fmt.Sprintf("at least %g: %s", c.atLeast, verdict(ratio >= c.atLeast))
	}
	table = append(table, fmt.Sprintf("| %s | "+c.unit+" | %s | "+c.unit+" | %.2f | %s |", c.work, middle(ours), c.beside,
		middle(theirs), ratio, goal))
	fmt.Printf("%s: the ratios are %.2f\n", c.work, ratios) // a benchmark with parts drops its own log
	b.ReportMetric(0, "ns/op")
}

func reportUnderASecond(work string, took []time.Duration) {
	if len(took) > 0 {
		table = append(table, fmt.Sprintf("| %s | %d ms | The slowest of %d | %d ms | | under 1 s: %s |", work,
			median(took).Milliseconds(), len(took), slices.Max(took).Milliseconds(), verdict(slices.Max(took) < time.Second)))
	}
}

// reportAtMost is for a figure with a goal of its own, and no baseline.
func reportAtMost(work, unit string, figure, limit float64) {
	table = append(table, fmt.Sprintf("| %s | "+unit+" | | | | at most "+unit+": %s |", work, figure, limit,
		verdict(figure <= limit)))
}

func verdict(met bool) string {
	if met {
		return "met"
	}
	return "MISSED"
}

func printTable() {
	if len(table) > 0 {
		fmt.Println("\n| Work | | Beside | | Ratio | Goal |\n|---|---|---|---|---|---|\n" + strings.Join(table, "\n"))
	}
}
