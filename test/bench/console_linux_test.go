package bench

import (
	"fmt"
	"testing"
	"time"

	"github.com/purser/purser/test/lab/browser"
)

// timeConsole times pages in Chromium.
func timeConsole(b *testing.B, site *fleet) {
	const loads = 9
	site.serve(b, 0)
	defer site.Server.Terminate()
	all, tenth := fmt.Sprint(site.clusters, " clusters"), fmt.Sprint(site.clusters/10, " clusters")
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
	load("The console's fleet page, "+all, "/fleet", all)
	must(b, site.Run(b.Context(), "revoke", "--selector", "tenth=0", "--class", "ops", "--routine", "--id", "c").Err())
	load("A campaign's page, "+tenth+", while it runs", "/campaign/c", "of "+tenth)
	tab.Go(home + "/me")
	must(b, site.Run(b.Context(), "campaign", "wait", "c").Err())
	load("The same, once it has ended", "/campaign/c", fmt.Sprintf("on %d of %s", site.clusters/10, tenth))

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
