package access

import (
	"bufio"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"

	"github.com/purser/purser/test/lab"
	"github.com/purser/purser/test/lab/browser"
)

func (s *served) consoleAddress() string { return fmt.Sprintf("127.0.0.1:%d", s.ports[2]) }

// serveConsole returns the config too.
func serveConsole(t *testing.T, issuer *lab.Issuer) (*served, string) {
	s := prepare(t, ", "+issuer.Config())
	s.write("oidc.secret", "\uFEFF"+issuer.Secret+"\r\n")
	config := s.config(oidcGrants) + issuer.ConsoleConfig(s.consoleAddress())
	s.start(config)
	return s, config
}

// visitor keeps cookies, and follows redirects.
func (s *served) visitor() *http.Client {
	jar, err := cookiejar.New(nil)
	s.must(err)
	transport := &http.Transport{ForceAttemptHTTP2: true, DisableKeepAlives: true,
		TLSClientConfig: &tls.Config{MinVersion: tls.VersionTLS12, RootCAs: x509.NewCertPool()}}
	transport.TLSClientConfig.RootCAs.AppendCertsFromPEM(s.ca.Cert)
	return &http.Client{Jar: jar, Transport: transport}
}

// visit returns the protocol, the status and the body. mode is the header Sec-Fetch-Mode.
func (s *served) visit(visitor *http.Client, method, path, mode string) string {
	s.t.Helper()
	request, err := http.NewRequestWithContext(s.ctx, method, "https://"+s.consoleAddress()+path, nil)
	s.must(err)
	if request.Header.Set("Sec-Fetch-Mode", mode); method == http.MethodPost {
		request.Header.Set("Origin", "https://"+s.consoleAddress())
	}
	response, err := visitor.Do(request)
	s.must(err)
	body, err := io.ReadAll(response.Body)
	s.must(errors.Join(err, response.Body.Close()))
	return fmt.Sprintf("%s %d\n%s", response.Proto, response.StatusCode, body)
}

func (s *served) wantPage(page string, status int, has string) {
	s.t.Helper()
	if !strings.HasPrefix(page, fmt.Sprintf("HTTP/2.0 %d\n", status)) || !strings.Contains(page, has) {
		s.t.Errorf("want status %d and %q, got %.2000s", status, has, page)
	}
}

func TestASessionAndItsLogoutSurviveARestart(t *testing.T) {
	issuer := startIssuer(t)
	s, config := serveConsole(t, issuer)
	anns, bobs, copied := s.visitor(), s.visitor(), s.visitor()
	s.wantPage(s.visit(anns, "GET", "/", "cors"), 401, "not logged in")
	s.wantPage(s.visit(anns, "GET", "/", "navigate"), 200, "ann@example.com")
	issuer.LogInAs(lab.Person("bob@example.com", "sre"))
	s.wantPage(s.visit(bobs, "GET", "/", "navigate"), 200, "bob@example.com")
	s.wantPage(s.visit(anns, "GET", "/", "cors"), 200, "ann@example.com")

	home := &url.URL{Scheme: "https", Host: s.consoleAddress()}
	copied.Jar.SetCookies(home, anns.Jar.Cookies(home))
	s.wantPage(s.visit(copied, "GET", "/", "cors"), 200, "ann@example.com")
	s.wantPage(s.visit(anns, "POST", "/logout", "navigate"), 200, "You are logged out")
	s.wantPage(s.visit(copied, "GET", "/", "cors"), 401, "not logged in")
	records, err := s.history(s.owner, "access/main")
	s.must(err)
	if last := records[len(records)-1]; last.GetEvent() != "log-out" ||
		last.GetActor().GetName() != "oidc:ann@example.com" {
		t.Errorf("the last record is %v", last)
	}

	s.stop()
	s.start(config)
	page := s.visit(bobs, "GET", "/", "cors")
	s.wantPage(page, 200, "bob@example.com")
	s.wantPage(s.visit(copied, "GET", "/", "cors"), 401, "not logged in")
	if s.stop(); issuer.Leaks(page + s.log.String() + fmt.Sprint(s.stored())) {
		t.Error("a page, the server's log or the event log has a secret")
	}
}

func TestATokenOfTheConsolesClientIsOfNoUseOnTCP(t *testing.T) {
	issuer := startIssuer(t)
	s, _ := serveConsole(t, issuer)
	_, err := s.identity(issuer.Token(ann.With("aud", lab.ConsoleClient)))
	s.wantCode("the console's token", err, codes.Unauthenticated)
}

func TestLogInAndOutInChromium(t *testing.T) {
	issuer := startIssuer(t)
	s, _ := serveConsole(t, issuer)
	var groups []string
	for range 300 { // they need several cookies
		groups = append(groups, rand.Text())
	}
	issuer.LogInAs(ann.With("groups", append(groups, "sre")))
	tab, page := browser.New(t).Tab(t), "https://"+s.consoleAddress()+"/?q=a"
	if tab.Go(page); tab.URL() != page {
		t.Errorf("the login has returned to %s", tab.URL())
	}
	tab.WaitText("ann@example.com")

	// The session ends behind the page's back. The page's policy would block the redirect of a form to the issuer.
	issuer.LogInAs(lab.Person("bob@example.com", "sre"))
	issuer.RotateKey()
	_, err := s.identity(issuer.Token(ann)) // now the server knows that the session's key is withdrawn
	s.must(err)
	tab.Wait(`document.body.textContent.includes("bob@example.com") ||
		document.querySelector('form[action="/logout"]') &&
		(window.sent ??= (document.body.appendChild(document.createElement("form")).submit(), false))`)
	tab.WaitText("bob@example.com")

	tab.Eval(`(document.querySelector('form[action="/logout"]').submit(), true)`, new(bool))
	tab.WaitText("You are logged out")
	tab.Wait(`getComputedStyle(document.body).display === "grid"`) // its own policy allows its style
	if status := tab.Go(page); status != http.StatusUnauthorized {
		t.Errorf("a page gives %d after the logout", status)
	}
	tab.ClickText("Log in again")
	tab.WaitText("bob@example.com")
}

func TestTheServerStopsWithAnEventStreamOpen(t *testing.T) {
	s, _ := serveConsole(t, startIssuer(t))
	anns := s.visitor()
	s.wantPage(s.visit(anns, "GET", "/", "navigate"), 200, "ann@example.com")
	request, err := http.NewRequestWithContext(s.ctx, http.MethodGet, "https://"+s.consoleAddress()+"/changes", nil)
	s.must(err)
	response, err := anns.Do(request)
	s.must(err)
	defer func() { _ = response.Body.Close() }()
	events := bufio.NewReader(response.Body)
	if first, err := events.ReadString('\n'); err != nil || first != "data: changed\n" {
		t.Fatalf("the stream starts with %q, %v", first, err)
	}
	s.stop() // it fails the test if the server ends with an error
	// The stream ends cleanly, unless a slow machine has used up the server's grace period.
	_, _ = io.Copy(io.Discard, events)
	if s.logged("panic") > 0 {
		t.Errorf("the server has logged %s", s.log.String())
	}
}
