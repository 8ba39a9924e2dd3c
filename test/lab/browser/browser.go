// Package browser drives a headless Chromium that can reach only loopback.
package browser

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/purser/purser/test/lab"
)

// Browser is a running Chromium. It dies with this process, even if that is killed.
type Browser struct {
	ctx  context.Context
	stop func()
}

// find returns the program in $CHROMIUM, or chromium from PATH, or else Debian's, with the environment that it needs.
func find() (program string, env []string, err error) {
	named := os.Getenv("CHROMIUM")
	if program, err = exec.LookPath(cmp.Or(named, "chromium")); err == nil || named != "" {
		return program, nil, err
	}
	packages := []string{"chromium", "chromium-common"} // its data must lie beside it, even if the host has a copy
	root, err := lab.Debian{Name: "chromium", Packages: packages, WithDependencies: true}.Unpack(context.Background())
	var libraries []string
	for _, pattern := range []string{"usr/lib/*-linux-gnu", "lib/*-linux-gnu", "usr/lib/*-linux-gnu/pulseaudio"} {
		more, _ := filepath.Glob(filepath.Join(root, pattern)) // the patterns are good
		libraries = append(libraries, more...)
	}
	env = []string{
		"LD_LIBRARY_PATH=" + strings.Join(libraries, ":"),
		"FONTCONFIG_PATH=" + filepath.Join(root, "etc/fonts"), "XDG_DATA_HOME=" + filepath.Join(root, "usr/share"),
	}
	return filepath.Join(root, "usr/lib/chromium/chromium"), env, err
}

// Start starts Chromium. If there is none, the error is lab.ErrMissing.
func Start() (*Browser, error) {
	program, env, err := find()
	if err != nil {
		return nil, fmt.Errorf("%w: put chromium on PATH, or set CHROMIUM to its path: %w", lab.ErrMissing, err)
	}
	// chromedp gives it an empty profile, and --no-sandbox only as root.
	options := append(slices.Clone(chromedp.DefaultExecAllocatorOptions[:]),
		chromedp.ExecPath(program),
		chromedp.Env(env...),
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
