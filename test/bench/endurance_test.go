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
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/purser/purser/test/lab"
)

var endureFor = flag.Duration("endure", 10*time.Minute, "how long BenchmarkEndurance keeps up its load")

var gauges = []string{"go_goroutines", "process_open_fds", "go_memstats_heap_alloc_bytes", "purser_log_records", `purser_streams{machine="revocation",state="Revoked"}`}

func scrape(b *testing.B, port int) (values []float64) {
	response, err := http.Get(fmt.Sprintf("http://127.0.0.1:%d/metrics", port))
	must(b, err)
	page, err := io.ReadAll(response.Body)
	must(b, errors.Join(err, response.Body.Close()))
	for _, name := range gauges {
		value, err := strconv.ParseFloat(string(regexp.MustCompile(`(?m)^` + regexp.QuoteMeta(name) + ` (.*)$`).FindSubmatch(page)[1]), 64)
		must(b, err)
		values = append(values, value)
	}
	return values
}

// BenchmarkEndurance mixes all kinds of requests, and prints for each tenth of the time the least that each gauge has shown.
func BenchmarkEndurance(b *testing.B) {
	site := shared.Site(b)
	ports, portErr := lab.FreePorts(3)
	caller, err := site.Lab.BaseCA.Client("olga")
	must(b, errors.Join(portErr, err, caller.Save(site.Path("olga")), os.WriteFile(site.Path("ca.crt"), site.Lab.ServingCA.Cert, 0o600)))
	must(b, site.Configure(config+fmt.Sprintf(`  - {name: gone, kubeconfig: purser.kubeconfig, namespace: missing, layout: hypershift, signing: managed, apiServers: {endpoints: $ENDPOINTS}}
metrics: {address: '127.0.0.1:%d'}
admission: {address: '127.0.0.1:%d', certFile: ../tls.crt, keyFile: ../tls.key, rules: hive-2026}
grpc: {address: '127.0.0.1:%d', certFile: ../tls.crt, keyFile: ../tls.key, clientCAFile: ../base-ca.crt}
access: [{role: operator, users: [olga]}]`, ports[0], ports[1], ports[2])))
	must(b, errors.Join(site.Serve(b.Context()), site.AwaitTrusted(b.Context(), "prod")))

	ctx, stop := context.WithTimeout(b.Context(), *endureFor)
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
			args := strings.Fields(strings.Replace(line, "REMOTE", fmt.Sprintf("--server 127.0.0.1:%d --cacert ca.crt --cert olga.crt --key olga.key", ports[2]), 1))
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
	denied := reviewer(site.Lab.ServingCA, ports[1], bytes.Replace(relabelling(b), []byte("eu-west-1"), []byte("us-east-2"), 1))
	every(10*time.Millisecond, allowed)
	every(50*time.Millisecond, func() error { _ = denied(); return nil }) // its error is the denial
	every(15*time.Second, command(0, "revoke --cluster prod --class customer-break-glass --wait REMOTE"))
	every(30*time.Second, command(0, "revoke --selector !none --class sre-break-glass REMOTE"))
	every(2*time.Second, command(0, "class list REMOTE"))
	every(2*time.Second, command(1, "account pause account-00 REMOTE"))
	every(2*time.Second, command(0, "history --follow --since 1s --limit 500 REMOTE"))
	every(time.Minute, command(0, "backup backup"))
	every(5*time.Second, func() error { return site.Server.Signal(syscall.SIGHUP) })

	fmt.Println("\n" + strings.Join(gauges, "\t"))
	var tenths [][]float64
	for ctx.Err() == nil && len(tenths) < 10 {
		least := scrape(b, ports[0])
		for end := time.Now().Add(*endureFor / 10); time.Now().Before(end) && ctx.Err() == nil; time.Sleep(200 * time.Millisecond) {
			for i, value := range scrape(b, ports[0]) {
				least[i] = min(least[i], value)
			}
		}
		fmt.Printf("%.0f\n", least)
		tenths = append(tenths, slices.Clone(least))
	}
	stop()
	must(b, work.Wait())
	if first, last := tenths[1], tenths[len(tenths)-1]; last[0] > first[0]+10 || last[1] > first[1]+5 {
		b.Errorf("goroutines and files have gone from %.0f to %.0f", first[:2], last[:2])
	}
}
