package login

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/rs/zerolog"
	"google.golang.org/grpc/metadata"

	"github.com/purser/purser/adapters/openid"
	"github.com/purser/purser/test/lab"
)

const origin = "https://purser.example.com"

var ann = lab.Person("ann@example.com", "sre")

type memoryLogouts struct {
	sync.Map
	failure error
}

func (m *memoryLogouts) Record(_ context.Context, _, session string, _ time.Time) error {
	if m.failure == nil {
		m.Store(session, true)
	}
	return m.failure
}

func (m *memoryLogouts) Has(session string) bool {
	_, has := m.Load(session)
	return has
}

// site is one browser, and a console whose pages name the visitor. /changes never ends by itself.
type site struct {
	t       *testing.T
	issuer  *lab.Issuer
	login   *Login
	logouts *memoryLogouts
	jar     http.CookieJar
	// streaming gets a value when a request has reached /changes.
	streaming chan struct{}
}

func newSite(t *testing.T) *site {
	s := &site{t: t, issuer: lab.StartIssuer(), logouts: &memoryLogouts{}, streaming: make(chan struct{}, 1)}
	t.Cleanup(s.issuer.Stop)
	s.issuer.LogInAs(ann)
	issuer, err := openid.NewIssuer(s.issuer.URL, nil)
	s.must(err)
	s.jar, err = cookiejar.New(nil)
	s.must(err)
	var log strings.Builder
	s.login = New(Options{
		URL: s.parse(origin), Client: openid.Client{Issuer: issuer, ID: lab.ConsoleClient, Secret: s.issuer.Secret},
		Verifier: openid.Verifier{Issuer: issuer, ClientID: lab.ConsoleClient, UsernameClaim: "email", GroupsClaim: "groups"},
		Key:      []byte((rand.Text() + rand.Text())[:32]), Lifetime: 12 * time.Hour, Logouts: s.logouts,
		Log: zerolog.New(zerolog.SyncWriter(&log)),
	})
	t.Cleanup(func() {
		if s.issuer.Leaks(log.String()) {
			t.Errorf("the log has a secret: %s", &log)
		}
	})
	return s
}

func (s *site) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s *site) parse(text string) *url.URL {
	u, err := url.Parse(text)
	s.must(err)
	return u
}

func (s *site) pages(w http.ResponseWriter, r *http.Request) {
	if r.URL.Path == "/changes" {
		s.streaming <- struct{}{}
		<-r.Context().Done()
		return
	}
	sent, _ := metadata.FromOutgoingContext(r.Context())
	person, err := s.login.options.Verifier.Verify(r.Context(),
		strings.TrimPrefix(sent.Get("authorization")[0], "Bearer "))
	_, _ = fmt.Fprint(w, "page of ", person.Name, err)
}

// request has the browser's cookies as they are now. headers are pairs of a name and a value.
func (s *site) request(method, target string, headers ...string) *http.Request {
	r := httptest.NewRequestWithContext(s.t.Context(), method, target, nil)
	for pair := range slices.Chunk(headers, 2) {
		r.Header.Set(pair[0], pair[1])
	}
	for _, cookie := range s.jar.Cookies(s.parse(origin)) {
		r.AddCookie(cookie)
	}
	return r
}

func (s *site) fetch() *http.Request { return s.request("GET", "/", "Sec-Fetch-Mode", "cors") }

func (s *site) navigate(target string) *http.Request {
	return s.request("GET", target, "Sec-Fetch-Mode", "navigate")
}

func (s *site) keep(w *httptest.ResponseRecorder) {
	for _, line := range w.Header().Values("Set-Cookie") {
		c, err := http.ParseSetCookie(line)
		if err != nil || !strings.HasPrefix(c.Name, "__Host-") || !c.Secure || !c.HttpOnly || c.Path != "/" ||
			c.SameSite != http.SameSiteLaxMode || len(line) > 4096 || w.Header().Get("Cache-Control") != "no-store" {
			s.t.Errorf("a browser would drop or expose the cookie %.200s (%v)", line, err)
			continue
		}
		s.jar.SetCookies(s.parse(origin), []*http.Cookie{c})
	}
}

// want sends a request, and returns the header Location.
func (s *site) want(r *http.Request, status int, has string) string {
	s.t.Helper()
	w := httptest.NewRecorder()
	s.login.Wrap(http.HandlerFunc(s.pages)).ServeHTTP(w, r)
	if s.keep(w); w.Code != status || !strings.Contains(w.Body.String(), has) {
		s.t.Errorf("%s %.80s gives %d, want %d and %q: %s", r.Method, r.URL, w.Code, status, has, w.Body)
	}
	if s.issuer.Leaks(fmt.Sprint(w.Header(), w.Body)) {
		s.t.Errorf("the answer to %s has a secret", r.URL)
	}
	return w.Header().Get("Location")
}

// begin returns the URL to which the issuer sends the browser back.
func (s *site) begin(target string) string {
	s.t.Helper()
	request, err := http.NewRequestWithContext(s.t.Context(), "GET", s.want(s.navigate(target), 302, ""), nil)
	s.must(err)
	response, err := http.DefaultTransport.RoundTrip(request)
	s.must(err)
	_, err = io.Copy(io.Discard, response.Body)
	s.must(errors.Join(err, response.Body.Close()))
	return response.Header.Get("Location")
}

func (s *site) logIn() {
	s.t.Helper()
	s.want(s.navigate(s.begin("/")), 303, "")
}

// edit changes the browser's session, in place of a wait.
func (s *site) edit(change func(*session)) {
	current, ok := s.login.read(s.fetch())
	if !ok {
		s.t.Fatal("there is no session")
	}
	change(&current)
	w := httptest.NewRecorder()
	s.must(s.login.write(w, s.fetch(), current))
	s.keep(w)
}

func due(s *session) { s.Tokens.RefreshTime = time.Now() }

func expired(s *session) { s.Tokens.RefreshTime, s.Tokens.Expiry = time.Now(), time.Now() }

// replica forgets all that is not in the cookies or on record.
func (s *site) replica() { s.login = New(s.login.options) }

func TestOnlyANavigationIsSentToTheIssuer(t *testing.T) {
	s := newSite(t)
	s.want(s.fetch(), 401, "not logged in")
	s.want(s.request("GET", "/changes", "Accept", "text/event-stream"), 401, "not logged in")
	s.want(s.request("GET", "/console.css", "Sec-Fetch-Mode", "no-cors"), 401, "not logged in")
	s.want(s.request("POST", "/blocks", "Sec-Fetch-Mode", "navigate"), 401, "not logged in")
	s.want(s.request("GET", "/", "Accept", "text/html,*/*"), 302, s.issuer.URL)
	s.want(s.request("GET", "/fleet?q=a", "Sec-Fetch-Mode", "navigate", "Sec-Fetch-Site", "same-origin"), 401,
		s.issuer.URL)
	for range 3 * maxFlows {
		s.want(s.navigate("/"), 302, "")
	}
	if n := len(s.fetch().Cookies()); n != maxFlows {
		t.Errorf("abandoned logins have left %d cookies", n)
	}
}

func TestEachTabReturnsToItsPageAndNeverElsewhere(t *testing.T) {
	s := newSite(t)
	callbacks := map[string]string{}
	for asked, want := range map[string]string{
		"/fleet?q=a%20b": "/fleet?q=a%20b", "//evil.example/x": "//evil.example/x", `/\evil.example`: "/%5Cevil.example",
		"/login?to=https://evil.example/x": "/x", "/login?to=@evil.example": "/", "/login?to=a:.evil.example": "/",
		"https://evil.example/x": "/x", "/" + strings.Repeat("a", 5000): "/",
	} {
		callbacks[s.begin(asked)] = origin + want
	}
	for callback, want := range callbacks {
		if got := s.want(s.navigate(callback), 303, ""); got != want {
			t.Errorf("the login returns to %s, want %s", got, want)
		}
		s.want(s.fetch(), 200, "page of oidc:ann@example.com")
	}
}

func TestAFailedLoginSaysWhyAndGivesNoSession(t *testing.T) {
	s := newSite(t)
	for says, person := range map[string]lab.Claims{
		"access_denied": nil, "has not verified": ann.With("email_verified", false),
		"nonce differs":    ann.With("nonce", "other"),
		"for the audience": ann.With("aud", lab.PublicClient), "expired at": ann.With("exp", 1),
		"too large for cookies": ann.With("groups", manyGroups(2000)),
	} {
		s.issuer.LogInAs(person)
		s.want(s.navigate(s.begin("/")), 403, says)
	}
	s.issuer.LogInAs(ann)
	s.want(s.navigate(s.begin("/")+"&error=x&error_description=%3Cb%3E"), 403, "&lt;b&gt;")
	s.want(s.navigate(s.begin("/")+"&iss=https://other.example"), 403, "another issuer")
	s.want(s.navigate(strings.Replace(s.begin("/"), "code=", "code=x", 1)), 403, "invalid_grant")
	s.want(s.navigate(strings.Replace(s.begin("/"), "state=", "state=x", 1)), 400, "has expired")
	otherBrowser := s.navigate(s.begin("/"))
	otherBrowser.Header.Del("Cookie")
	s.want(otherBrowser, 400, "another browser")
	s.want(s.fetch(), 401, "")
}

func manyGroups(n int) (groups []string) {
	for range n {
		groups = append(groups, rand.Text())
	}
	return groups
}

func TestASessionMayNeedSeveralCookies(t *testing.T) {
	s := newSite(t)
	s.issuer.LogInAs(ann.With("groups", manyGroups(300)))
	s.logIn()
	s.want(s.fetch(), 200, "page of oidc:ann")
	if n := len(s.fetch().Cookies()); n < 3 {
		t.Errorf("there are %d cookies", n)
	}
	damaged := s.fetch()
	damaged.Header.Set("Cookie", strings.Replace(damaged.Header.Get("Cookie"), "session-1=", "session-1=AAAA", 1))
	s.want(damaged, 401, "")
	s.replica()
	s.login.options.Key = make([]byte, 32)
	s.want(s.fetch(), 401, "")

	s.issuer.LogInAs(ann)
	if s.logIn(); len(s.fetch().Cookies()) != 1 {
		t.Error("cookies of the larger session are left")
	}
}

func TestConcurrentRequestsShareOneRefresh(t *testing.T) {
	s := newSite(t)
	s.logIn()
	for round := 1; round <= 2; round++ {
		s.edit(expired)
		s.replica()
		late := s.fetch()
		var all sync.WaitGroup
		for range 10 {
			r := late.Clone(t.Context())
			all.Go(func() { s.want(r, 200, "page of oidc:ann") })
		}
		all.Wait()
		if s.want(late, 200, "page of oidc:ann"); s.issuer.Refreshes() != round {
			t.Fatalf("%d refreshes in %d rounds", s.issuer.Refreshes(), round)
		}
	}
}

func TestASessionOutlastsAnOutageButNotItsLogin(t *testing.T) {
	s := newSite(t)
	s.logIn()
	s.issuer.SetDown(true)
	s.edit(due)
	s.want(s.fetch(), 200, "page of oidc:ann")
	s.edit(expired)
	s.replica()
	s.want(s.fetch(), 503, "cannot reach the OIDC issuer")
	s.want(s.navigate("/"), 302, s.issuer.URL)
	s.issuer.SetDown(false)
	s.replica()
	s.want(s.fetch(), 200, "page of oidc:ann")

	s.issuer.EndLogins()
	s.edit(expired)
	s.replica()
	s.want(s.fetch(), 401, "")
	s.want(s.navigate("/"), 302, "")
}

func TestNoRefreshExtendsASession(t *testing.T) {
	s := newSite(t)
	s.logIn()
	s.edit(func(old *session) { old.Start = old.Start.Add(-11 * time.Hour); expired(old) })
	s.want(s.fetch(), 200, "page of oidc:ann")
	s.replica()
	s.login.options.Lifetime = 10 * time.Hour
	s.want(s.fetch(), 401, "")
}

// stream opens /changes. The channel is closed when the response has ended.
func (s *site) stream() <-chan struct{} {
	r, ended := s.request("GET", "/changes"), make(chan struct{})
	go func() { defer close(ended); s.want(r, 200, "") }()
	select {
	case <-s.streaming:
	case <-ended:
	}
	return ended
}

func TestAStreamEndsWithItsToken(t *testing.T) {
	s := newSite(t)
	s.logIn()
	current, _ := s.login.read(s.fetch())
	current.Tokens.Expiry = time.Now().Add(recheckEvery / 2)
	ctx, end := context.WithCancel(t.Context())
	if s.login.supervise(ctx, current, end); ctx.Err() == nil || !current.Tokens.Expired() {
		t.Error("the stream has not ended, or has ended before its token")
	}
}

func TestALogoutEndsEachCopyOfTheSession(t *testing.T) {
	s := newSite(t)
	s.logIn()
	s.want(s.request("GET", logoutPath), 200, "page of oidc:ann")
	s.want(s.navigate(loggedOutPath), 303, "")
	copied, ended := s.fetch(), s.stream()
	s.want(s.navigate(s.want(s.request("POST", logoutPath), 303, "")), 200, "You are logged out")
	if <-ended; len(cookiesWithPrefix(s.fetch(), sessionCookie)) > 0 || s.issuer.Logins() > 0 {
		t.Error("a cookie or the refresh token is left")
	}
	s.replica()
	s.want(copied, 401, "")

	s.want(s.navigate("/fleet"), 401, `href="/login?to=%2Ffleet"`) // another tab reloads
	if page := s.want(s.navigate(s.begin("/login?to=%2Ffleet")), 303, ""); page != origin+"/fleet" {
		t.Errorf("the next login returns to %s", page)
	}
	copied, s.logouts.failure = s.fetch(), errors.New("the disk is full")
	s.want(s.request("POST", logoutPath), 503, "did not take the logout")
	s.want(copied, 401, "")
}
