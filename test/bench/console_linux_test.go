package bench

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/purser/purser/test/lab"
	"github.com/purser/purser/test/lab/browser"
)

// BenchmarkGoalConsole times pages in Chromium, on a fleet of 5,000 clusters.
func BenchmarkGoalConsole(b *testing.B) {
	const loads = 9
	l, err := lab.Start(context.Background(), 1)
	lab.Need(b, err)
	b.Cleanup(func() { must(b, l.Stop()) })
	site := servingFleet(b, l, 5000)
	ui, home, err := site.StartUI(b.Context())
	must(b, err)
	b.Cleanup(ui.Kill)
	tab := browser.New(b).Tab(b)
	tab.Go(home + "/me") // the browser's first page starts its processes

	// load is from the start of the navigation to the end of the load event, by the browser's own clock.
	load := func(work, path, shows string) {
		var took []time.Duration
		for range loads {
			var milliseconds float64
			tab.Go(home + path)
			tab.WaitText(shows)
			tab.Eval(`performance.getEntriesByType("navigation")[0].duration`, &milliseconds)
			took = append(took, time.Duration(milliseconds*float64(time.Millisecond)))
		}
		reportUnderASecond(work, took)
	}
	load("The console's fleet page, 5,000 clusters", "/fleet", "5000 clusters")
	must(b, site.Run(b.Context(), "revoke", "--selector", "tenth=0", "--class", "ops", "--routine", "--id", "c").Err())
	load("A campaign's page, 500 clusters, while it runs", "/campaign/c", "of 500 clusters")
	tab.Go(home + "/me")
	must(b, site.Run(b.Context(), "campaign", "wait", "c").Err())
	load("The same, once it has ended", "/campaign/c", "on 500 of 500 clusters")

	tab.Go(home + "/")
	var took []time.Duration
	for i := range loads {
		id := fmt.Sprint("change-", i)
		took = append(took, timed(func() {
			must(b, site.Run(b.Context(), "revoke", "--cluster", fmt.Sprintf("%s-c%03d", site.Namespace, i), "--class", "ops",
				"--routine", "--id", id).Err())
			tab.WaitText(id)
		}))
	}
	reportUnderASecond("From starting `purser revoke` until an open home page shows it", took)
	b.ReportMetric(0, "ns/op")
}
