// Package browser drives a headless Chromium that can reach only loopback.
package browser

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/purser/purser/test/lab"
)

// Browser is a running Chromium. It dies with this process, even if that is killed.
type Browser struct {
	ctx  context.Context
	stop func()
}

// Start starts the program in $CHROMIUM, or chromium from PATH. If there is none, the error is lab.ErrMissing.
func Start() (*Browser, error) {
	program, err := exec.LookPath(cmp.Or(os.Getenv("CHROMIUM"), "chromium"))
	if err != nil {
		return nil, fmt.Errorf("%w: put chromium on PATH, or set CHROMIUM to its path: %w", lab.ErrMissing, err)
	}
	// chromedp gives it an empty profile, and --no-sandbox only as root.
	options := append(slices.Clone(chromedp.DefaultExecAllocatorOptions[:]),
		chromedp.ExecPath(program),
		chromedp.DisableGPU,
		chromedp.IgnoreCertErrors,
		chromedp.Flag("disable-quic", true),
		chromedp.Flag("disable-component-update", true),
		chromedp.Flag("no-proxy-server", true),
		// The rules hold for addresses as well as names.
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE localhost, EXCLUDE 127.0.0.1, EXCLUDE ::1"),
	)
	allocator, release := chromedp.NewExecAllocator(context.Background(), options...)
	ctx, cancel := chromedp.NewContext(allocator)
	b := &Browser{ctx: ctx, stop: func() { cancel(); release() }}
	if err := chromedp.Do(ctx); err != nil {
		b.Close()
		return nil, fmt.Errorf("starting %s: %w", program, err)
	}
	return b, nil
}

// New returns a browser that lasts until the test ends.
func New(tb testing.TB) *Browser {
	tb.Helper()
	b, err := Start()
	lab.Need(tb, err)
	tb.Cleanup(b.Close)
	return b
}

// Close ends the browser and its tabs, and removes its profile.
func (b *Browser) Close() { b.stop() }
