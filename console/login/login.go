// Package login puts the team's console behind an OIDC login. A session lives in the browser, in sealed cookies, so it
// works on every replica and after a restart.
package login

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/rs/zerolog"
	"google.golang.org/grpc/metadata"

	"github.com/purser/purser/adapters/openid"
)

const (
	loginPath     = "/login"
	callbackPath  = "/login/callback"
	logoutPath    = "/logout"
	loggedOutPath = "/logged-out"

	// recheckEvery is how long a request that is under way may outlive its session.
	recheckEvery = time.Second
)

// Logouts is the durable list of sessions that were ended early.
type Logouts interface {
	// Record ends a session. The entry may be dropped after expiry.
	Record(ctx context.Context, user, session string, expiry time.Time) error
	Has(session string) bool
}

// Options say where people log in, and for how long.
type Options struct {
	// URL is the console's origin.
	URL    *url.URL
	Client openid.Client
	// Verifier is the API's, so that a login that the API would refuse fails at once, with the cause.
	Verifier openid.Verifier
	// Key seals the cookies. It has 32 bytes, and is the same on all replicas.
	Key []byte
	// Lifetime counts from the login. No refresh extends it.
	Lifetime time.Duration
	Logouts  Logouts
	Log      zerolog.Logger
}

// Login is the middleware.
type Login struct {
	options Options
	live    liveSessions
}

// New makes no network call.
func New(o Options) *Login { return &Login{options: o} }

// Wrap passes on the requests that have a session, with the visitor's ID token as outgoing gRPC metadata. The context
// of such a request ends with the token or the session.
func (l *Login) Wrap(pages http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch r.Method + " " + r.URL.Path {
		case "GET " + loginPath:
			l.logInAgain(w, r)
		case "GET " + callbackPath:
			l.finish(w, r)
		case "POST " + logoutPath:
			l.logOut(w, r)
		case "GET " + loggedOutPath:
			l.showLoggedOut(w, r)
		default:
			l.admit(w, r, pages)
		}
	})
}

func (l *Login) admit(w http.ResponseWriter, r *http.Request, pages http.Handler) {
	s, err := l.resume(w, r)
	switch {
	case err != nil && isNavigation(r) && len(r.CookiesNamed(loggedOutCookie)) > 0:
		show(w, http.StatusUnauthorized, loggedOut(r.URL.RequestURI()))
	case err != nil && isNavigation(r):
		// Also if the issuer seems down: some answer a refresh that they will never grant with a server error.
		l.begin(w, r, r.URL)
	case errors.Is(err, openid.ErrUnavailable):
		l.fail(w, err, l.home())
	case err != nil:
		noStore(w)
		http.Error(w, "You are not logged in. Load the page again to log in.", http.StatusUnauthorized)
	default:
		ctx, end := context.WithCancel(r.Context())
		defer end()
		go l.supervise(ctx, s, end)
		pages.ServeHTTP(w, r.WithContext(metadata.AppendToOutgoingContext(ctx, "authorization", "Bearer "+s.Tokens.ID)))
	}
}

// supervise ends an event stream, which then reconnects with a refreshed token, or learns that it has no session.
func (l *Login) supervise(ctx context.Context, s session, end func()) {
	defer end()
	for tick := time.Tick(recheckEvery); !s.Tokens.Expired() && !l.ended(s); {
		select {
		case <-tick:
		case <-ctx.Done():
			return
		}
	}
}

// isNavigation reports whether a person would see the answer, and so could log in.
func isNavigation(r *http.Request) bool {
	if mode := r.Header.Get("Sec-Fetch-Mode"); mode != "" || r.Method != http.MethodGet {
		return mode == "navigate" && r.Method == http.MethodGet
	}
	accept := r.Header.Get("Accept")
	return accept == "" || accept == "*/*" || strings.Contains(accept, "text/html")
}

func noStore(w http.ResponseWriter) { w.Header().Set("Cache-Control", "no-store") }
