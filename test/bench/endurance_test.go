package bench

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"net/http"
	"os"
	"regexp"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/purser/purser/test/lab"
)

var endureFor = flag.Duration("endure", 10*time.Minute, "how long BenchmarkEndurance keeps up its load")

// floodEvents is enough for a byte an event to stand out from the heap's noise.
const floodEvents = 1_000_000

// maxBytesPerEvent allows for the note that bbolt keeps of each page that it has reused, and is less than one pointer
// or seq.
const maxBytesPerEvent = 4

// gauges is what the server says of itself.
type gauges struct{ goroutines, files, heap, events, streams, revoked float64 }

func scrape(b *testing.B, port int) gauges {
	response, err := http.Get(fmt.Sprintf("http://127.0.0.1:%d/metrics", port))
	must(b, err)
	page, err := io.ReadAll(response.Body)
	must(b, errors.Join(err, response.Body.Close()))
	sum := func(series string) (sum float64) {
		lines := regexp.MustCompile(`(?m)^`+series+` (.*)$`).FindAllSubmatch(page, -1)
		if len(lines) == 0 {
			b.Fatalf("there is no metric %s", series)
		}
		for _, line := range lines {
			value, err := strconv.ParseFloat(string(line[1]), 64)
			must(b, err)
			sum += value
		}
		return sum
	}
	return gauges{
		goroutines: sum("go_goroutines"), files: sum("process_open_fds"), heap: sum("go_memstats_heap_alloc_bytes"),
		events: sum("purser_log_records"), streams: sum("purser_streams{.*}"),
		revoked: sum(`purser_streams{machine="revocation",state="Revoked"}`),
	}
}

// printLeast watches the gauges for a tenth of the time. The counts only grow, so theirs are the first.
func printLeast(ctx context.Context, b *testing.B, port int, label string) gauges {
	least := scrape(b, port)
	for end := time.Now().Add(*endureFor / 10); time.Now().Before(end) &&
		ctx.Err() == nil; time.Sleep(200 * time.Millisecond) {
		now := scrape(b, port)
		least.goroutines, least.files, least.heap = min(least.goroutines, now.goroutines), min(least.files, now.files),
			min(least.heap, now.heap)
	}
	fmt.Printf("| %s | %.0f | %.0f | %.1f MiB | %.0f | %.0f | %.0f |\n", label, least.goroutines, least.files,
		least.heap/(1<<20), least.events, least.streams, least.revoked)
	return least
}

// BenchmarkEndurance mixes all kinds of requests. Then it leaves out those that make a stream, and adds a flood of
// events, to tell which of the two memory grows with.
func BenchmarkEndurance(b *testing.B) {
	site := shared.Site(b)
	ports, portErr := lab.FreePorts(3)
	caller, err := site.Lab.BaseCA.Client("olga")
	must(b, errors.Join(portErr, err, caller.Save(site.Path("olga")),
		os.WriteFile(site.Path("ca.crt"), site.Lab.ServingCA.Cert, 0o600)))
	must(b, site.Configure(config+
		fmt.Sprintf(
			`  - {name: gone, kubeconfig: purser.kubeconfig, namespace: missing, layout: hypershift, signing: managed, apiServers: {endpoints: $ENDPOINTS}}
metrics: {address: '127.0.0.1:%d'}
admission: {address: '127.0.0.1:%d', certFile: ../tls.crt, keyFile: ../tls.key, rules: hive-2026}
grpc: {address: '127.0.0.1:%d', certFile: ../tls.crt, keyFile: ../tls.key, clientCAFile: ../base-ca.crt}
access: [{role: operator, users: [olga]}]`, ports[0], ports[1], ports[2])))
	must(b, errors.Join(site.Serve(b.Context()), site.AwaitTrusted(b.Context(), "prod")))

	ctx, stop := context.WithCancel(b.Context())
	defer stop()
	work, ctx := errgroup.WithContext(ctx)
	every := func(pause time.Duration, call func() error) {
		work.Go(func() (err error) {
			for ; err == nil && ctx.Err() == nil; time.Sleep(pause) {
				err = call()
			}
			return err
		})
	}
	command := func(exit int, line string) func() error {
		return func() error {
			args := strings.Fields(strings.Replace(line, "REMOTE",
				fmt.Sprintf("--server 127.0.0.1:%d --cacert ca.crt --cert olga.crt --key olga.key", ports[2]), 1))
			if result := site.Run(b.Context(), args...); result.Exit != exit {
				return fmt.Errorf("%s: %+v", line, result)
			}
			return nil
		}
	}
	accounts, _ := pausing(b, site.Path("data/purser.sock"))
	for _, call := range accounts[:8] {
		every(20*time.Millisecond, call)
	}
	allowed := reviewer(site.Lab.ServingCA, ports[1], relabelling(b))
	denied := reviewer(site.Lab.ServingCA, ports[1],
		bytes.Replace(relabelling(b), []byte("eu-west-1"), []byte("us-east-2"), 1))
	every(10*time.Millisecond, allowed)
	every(50*time.Millisecond, func() error { _ = denied(); return nil }) // its error is the denial
	var noNewStreams atomic.Bool
	revoke := func(flags string) func() error {
		return func() error {
			if noNewStreams.Load() {
				return nil
			}
			return command(0, "revoke REMOTE "+flags)()
		}
	}
	every(15*time.Second, revoke("--cluster prod --class customer-break-glass --wait"))
	every(30*time.Second, revoke("--selector !none --class sre-break-glass"))
	every(2*time.Second, command(0, "class list REMOTE"))
	every(2*time.Second, command(1, "account pause account-00 REMOTE"))
	every(2*time.Second, command(0, "history --follow --since 1s --limit 500 REMOTE"))
	every(time.Minute, command(0, "backup backup"))
	every(5*time.Second, func() error { return site.Server.Signal(syscall.SIGHUP) })

	fmt.Println("\n| Tenth | Goroutines | Open files | Heap | Events | Streams | Revocations proven |\n" +
		"|---|---|---|---|---|---|---|")
	var tenths [10]gauges
	for i := range tenths {
		tenths[i] = printLeast(ctx, b, ports[0], fmt.Sprint(i+1))
	}
	noNewStreams.Store(true)
	before := printLeast(ctx, b, ports[0], "With no new streams")
	for flood := accounts[8:]; ctx.Err() == nil && scrape(b, ports[0]).events < before.events+floodEvents; {
		flood.perSecond(b, len(flood))()
	}
	after := printLeast(ctx, b, ports[0], "After a flood of events")
	stop()
	must(b, work.Wait())
	for _, last := range []gauges{tenths[9], after} {
		if first := tenths[1]; last.goroutines > first.goroutines+10 || last.files > first.files+5 {
			b.Errorf("goroutines and files have grown: from %+v to %+v", first, last)
		}
	}
	if perEvent := (after.heap - before.heap) / (after.events - before.events); perEvent > maxBytesPerEvent {
		b.Errorf("the heap has grown by %.1f bytes for each event", perEvent)
	}
}
