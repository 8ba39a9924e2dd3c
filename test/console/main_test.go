// Package console drives the console in Chromium, with the built binary on real API servers.
package console

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/purser/purser/test/lab"
	"github.com/purser/purser/test/lab/browser"
)

var shared = lab.Shared{Replicas: 2, Thrifty: true}

func TestMain(m *testing.M) { os.Exit(shared.Main(m)) }

const (
	prod = `clusters:
  - &prod
    name: prod
    labels: {env: prod}
    kubeconfig: purser.kubeconfig
    namespace: $NAMESPACE
    signerClasses:
      - {name: on-call, signerSecret: on-call-signer, bundleConfigMap: on-call-ca,
         leaves: [{secret: on-call-admin, commonName: on-call, groups: [on-call]}]}
    apiServers: {endpoints: $ENDPOINTS}
`
	// markup would log an error if it ran, or break the policy.
	markup = `<img src=x onerror="console.error(1)"> & <!channel>`
)

// site ends its test at the first error.
type site struct {
	*lab.Site
	t       *testing.T
	ctx     context.Context
	browser *browser.Browser
}

func newSite(t *testing.T) site {
	lab.Need(t, lab.AgentsEndSessions())
	return site{browser: browser.New(t), Site: shared.Site(t), t: t, ctx: t.Context()}
}

func (s site) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s site) serve(config string) {
	s.t.Helper()
	s.must(s.Configure(config))
	s.must(s.Serve(s.ctx))
	if strings.Contains(config, "name: prod") {
		s.must(s.AwaitTrusted(s.ctx, "prod"))
	}
}

// purser runs a command that must succeed, and returns its output.
func (s site) purser(args ...string) string {
	s.t.Helper()
	result := s.Run(s.ctx, args...)
	s.must(result.Err())
	return result.Stdout
}

// issue writes USER.kubeconfig, and returns its path.
func (s site) issue(user string) string {
	kubeconfig := s.purser("credential", "issue", "--cluster", "prod", "--class", "on-call", "--user", user, "--group",
		"on-call")
	s.must(os.WriteFile(s.Path(user+".kubeconfig"), []byte(kubeconfig), 0o600))
	return s.Path(user + ".kubeconfig")
}

// tab fails the test if a page logs an error, breaks the security policy, or calls a host that is not one of these.
func (s site) tab(origins ...string) *browser.Tab {
	tab := s.browser.Tab(s.t)
	s.t.Cleanup(func() {
		for _, problem := range tab.Problems() {
			s.t.Error(problem)
		}
		for _, request := range tab.Requests() {
			if !slices.ContainsFunc(origins, func(origin string) bool { return strings.HasPrefix(request.URL, origin) }) {
				s.t.Errorf("a page has called %.100s", request.URL)
			}
		}
	})
	return tab
}

// ui runs purser ui, and opens its home page.
func (s site) ui() (*browser.Tab, string) {
	process, home, err := s.StartUI(s.ctx)
	s.t.Cleanup(process.Kill)
	s.must(err)
	tab := s.tab(home)
	if status := tab.Go(home); status != 200 {
		s.t.Fatalf("the home page gives %d: %s", status, tab.Text())
	}
	return tab, home
}

func confirm(tab *browser.Tab, reason, button string) {
	tab.Type(`input[name="reason"]`, reason)
	tab.ClickText(button)
}

// awaitState waits until the page's own object is in a state.
func awaitState(tab *browser.Tab, state string) {
	tab.Wait(fmt.Sprintf(`document.querySelector(".title .badge")?.textContent.endsWith(%q)`, state))
}

// answers checks the HTTP status that each replica gives a certificate.
func (s site) answers(want int, client lab.Pair) {
	s.t.Helper()
	for _, r := range s.Lab.Replicas {
		if got, err := r.Try(s.ctx, client); err != nil || got != want {
			s.t.Errorf("replica %s answers %d, want %d (error: %v)", r.Address(), got, want, err)
		}
	}
}

// fitsAPhone checks that no page needs scrolling sideways.
func (s site) fitsAPhone(tab *browser.Tab, home string, paths ...string) {
	s.t.Helper()
	tab.Viewport(360, 740)
	for _, path := range paths {
		var overflow int
		status := tab.Go(home + path)
		if tab.Eval(`document.documentElement.scrollWidth - 360`, &overflow); status != 200 || overflow > 0 {
			s.t.Errorf("%s gives %d, and is %d pixels too wide", path, status, overflow)
		}
	}
}
