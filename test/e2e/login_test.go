package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/purser/purser/adapters/credcache"
	"github.com/purser/purser/test/lab"
)

// laptop runs commands with a cache of its own, no identity files and no browser.
type laptop struct {
	team
	issuer *lab.Issuer
	cache  string
}

func newLaptop(t *testing.T) laptop {
	l := laptop{team: newTeam(t), issuer: lab.StartIssuer()}
	t.Cleanup(l.issuer.Stop)
	l.cache = l.Path("cache")
	return l
}

func (l laptop) environment() []string { return []string{"XDG_CACHE_HOME=" + l.cache, "PATH="} }

func (l laptop) command(line string) *exec.Cmd {
	cmd := l.Command(l.ctx, append(strings.Fields(line), "--server", l.address, "--cacert", "ca.crt")...)
	cmd.Env = append(cmd.Env, l.environment()...)
	return cmd
}

// start returns a command's output so far, and a function that waits for its exit status.
func (l laptop) start(line string) (output func() string, wait func(exit int) string) {
	file, err := os.CreateTemp(l.Dir, "output")
	l.must(err)
	cmd := l.command(line)
	cmd.Stdout, cmd.Stderr = file, file
	l.must(errors.Join(cmd.Start(), file.Close()))
	output = func() string { return l.read(filepath.Base(file.Name())) }
	return output, func(exit int) string {
		l.t.Helper()
		if err := cmd.Wait(); cmd.ProcessState.ExitCode() != exit || l.issuer.Leaks(output()) {
			l.t.Fatalf("purser %s ends with %v; want the status %d, and no secret:\n%s", line, err, exit, output())
		}
		return output()
	}
}

func (l laptop) run(exit int, line string) string {
	l.t.Helper()
	_, wait := l.start(line)
	return wait(exit)
}

var pageToOpen = regexp.MustCompile(`(?m)^  (http\S+)\n`)

// logIn opens the page that purser login prints.
func (l laptop) logIn(exit int, person lab.Claims, flags string) string {
	l.t.Helper()
	l.issuer.LogInAs(person)
	output, wait := l.start("login " + flags)
	l.eventually(func() error { return failUnless(pageToOpen.MatchString(output()), "no page to open in "+output()) })
	response, err := http.Get(pageToOpen.FindStringSubmatch(output())[1])
	l.must(err)
	l.must(response.Body.Close())
	return wait(exit)
}

// age replaces the saved ID token with one that has this much time left, and is due for a refresh after half of that.
func (l laptop) age(person lab.Claims, left time.Duration) {
	files, err := filepath.Glob(filepath.Join(l.cache, "purser", "logins", "*.json"))
	l.must(errors.Join(err, failUnless(len(files) == 1, fmt.Sprint("the logins are ", files))))
	var login credcache.Login
	data, err := os.ReadFile(files[0])
	l.must(errors.Join(err, json.Unmarshal(data, &login)))
	login.Tokens.Expiry, login.Tokens.RefreshTime = time.Now().Add(left), time.Now().Add(left/2)
	login.Tokens.ID = l.issuer.Token(person.With("exp", login.Tokens.Expiry.Unix()))
	data, err = json.Marshal(login) //nolint:gosec // it is the test's login
	l.must(errors.Join(err, os.WriteFile(files[0], data, 0o600)))
}

// cached returns the cache's content, all of which must be private.
func (l laptop) cached() (content string) {
	l.must(filepath.Walk(l.cache, func(path string, info fs.FileInfo, err error) error {
		if l.must(err); !info.IsDir() {
			content += l.read(strings.TrimPrefix(path, l.Dir))
		}
		return failUnless(info.Mode().Perm()&0o077 == 0, path+" is open to others")
	}))
	return content
}

func TestLogInRefreshAndLogOut(t *testing.T) {
	t.Parallel()
	l, ann := newLaptop(t), lab.Person("ann@example.com", "sre")
	l.must(errors.Join(l.Configure(l.grpc("")), l.Serve(l.ctx)))
	l.contains(l.run(1, "login"), "has no OIDC login")
	l.contains(l.out(2, "login"), "the socket needs none")
	l.contains(l.run(2, "login --redirect-url http://example.com:80/"), "on loopback")
	l.Server.Terminate()
	config := l.grpc(", "+l.issuer.Config()) + `access: [{role: viewer, groups: ["oidc:sre"]}`
	l.must(errors.Join(l.Configure(config+"]"), l.Serve(l.ctx)))

	l.contains(l.run(2, "whoami"), "run purser login")
	l.contains(l.logIn(0, ann, ""), "at the issuer "+l.issuer.URL, "oidc:ann@example.com", "an OIDC login", "viewer")
	l.contains(l.logIn(1, nil, ""), "access_denied")
	l.contains(l.logIn(1, lab.Person("eve@example.com").With("email_verified", false), ""), "has not verified")
	l.contains(l.run(0, "whoami"), "oidc:ann@example.com")
	l.as("vera")
	l.contains(l.run(0, "whoami --cert vera.crt --key vera.key"), "a client certificate")

	// The issuer would end a login whose refresh token is used twice.
	l.age(ann, -time.Minute)
	var parallel errgroup.Group
	for range 6 {
		parallel.Go(l.command("whoami").Run)
	}
	if l.must(parallel.Wait()); l.issuer.Refreshes() != 1 {
		t.Errorf("six commands have made %d refreshes", l.issuer.Refreshes())
	}

	l.age(ann, 8*time.Second)
	following, wait := l.start("history --follow")
	l.eventually(func() error { return failUnless(l.issuer.Refreshes() == 2, "no refresh yet: "+following()) })
	l.hangUp(config+", {role: viewer, users: [latecomer]}]", "reloaded the config")
	l.eventually(func() error { return failUnless(strings.Contains(following(), "latecomer"), following()) })
	l.t.Cleanup(func() { wait(-1) }) // the test's context kills it

	l.age(ann, -time.Minute)
	l.issuer.SetDown(true)
	l.contains(l.run(1, "whoami"), "cannot refresh your login", l.issuer.URL)
	l.issuer.SetDown(false)
	l.run(0, "whoami")
	l.age(ann, -time.Minute)
	l.issuer.EndLogins()
	l.contains(l.run(1, "whoami"), "your login has ended", "invalid_grant", "run purser login")

	l.contains(l.logIn(0, lab.Person("bob@example.com"), "--device-code"), "confirm the code", "oidc:bob@example.com")
	if !l.issuer.Leaks(l.cached()) || l.issuer.Logins() != 1 {
		t.Error("the login is not in the cache, or not at the issuer")
	}
	l.contains(l.run(0, "logout"), "Logged out")
	if l.issuer.Leaks(l.cached()+l.Server.Output()) || l.issuer.Logins() != 0 {
		t.Error("a token is left in the cache or in the server's log, or is not revoked")
	}
	l.contains(l.run(2, "whoami")+l.run(0, "logout"), "run purser login", "not logged in")
}

func TestKubectlWithALogin(t *testing.T) {
	t.Parallel()
	kubectl, err := lab.Find(t.Context(), "kubectl", "kubernetes-client="+lab.KubernetesVersion)
	lab.Need(t, err)
	l, ann := newLaptop(t), lab.Person("ann@example.com", "sre")
	l.serve(l.grpc(", "+l.issuer.Config()) + strings.Replace(members, "[sre]", `["oidc:sre"]`, 1) + oneClass())
	l.logIn(0, ann, "")
	kubeconfig, err := l.command("credential kubeconfig --cluster prod --class ci").Output()
	l.must(errors.Join(err, failUnless(!l.issuer.Leaks(string(kubeconfig)), "the kubeconfig has a token")))
	l.write("login.kubeconfig", string(kubeconfig))
	whoami := func() string {
		cmd := exec.CommandContext(l.ctx, kubectl, "--kubeconfig", l.Path("login.kubeconfig"), "auth", "whoami")
		cmd.Dir, cmd.Env = t.TempDir(), append(l.environment(), "HOME="+l.Dir)
		out, _ := cmd.CombinedOutput() // the output tells
		return string(out)
	}
	l.age(ann, -time.Minute)
	l.contains(whoami(), " oidc:ann@example.com\n", "[on-call purser:credential:")
	l.logIn(0, lab.Person("bob@example.com", "sre"), "")
	l.contains(whoami(), " oidc:bob@example.com\n")

	l.Server.Terminate()
	l.contains(whoami(), " oidc:bob@example.com\n")
	l.run(0, "logout")
	l.contains(whoami(), "run purser login")
	if cached := l.cached(); cached != "" {
		t.Errorf("%d bytes are left in the cache", len(cached))
	}
}
