package login

import (
	"crypto/rand"
	"errors"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/purser/purser/adapters/openid"
)

const (
	// flowCookie is followed by the state, so that several tabs can log in at once.
	flowCookie   = "__Host-purser-login-"
	flowLifetime = 15 * time.Minute
	// These two keep abandoned logins from filling the request's header.
	maxFlows        = 8
	maxReturnLength = 1500
)

// pending is a login that is under way.
type pending struct {
	Flow     openid.Flow
	ReturnTo string
	Expiry   time.Time
}

// own returns a page's path and query on the console's own origin, so that it leads nowhere else.
func (l *Login) own(page *url.URL) string {
	uri := page.RequestURI()
	if !strings.HasPrefix(uri, "/") || len(uri) > maxReturnLength {
		return l.home()
	}
	return l.options.URL.String() + uri
}

func (l *Login) home() string { return l.options.URL.String() + "/" }

func (l *Login) begin(w http.ResponseWriter, r *http.Request, returnTo *url.URL) {
	flow, issuerPage, err := l.options.Client.Begin(r.Context(), l.options.URL.String()+callbackPath)
	var sealed string
	if err == nil {
		sealed, err = seal(l.options.Key, flowCookie, pending{flow, l.own(returnTo), time.Now().Add(flowLifetime)})
	}
	if err != nil {
		l.fail(w, err, l.own(returnTo))
		return
	}
	older := cookiesWithPrefix(r, flowCookie) // browsers send the oldest first
	for _, name := range older[:max(0, len(older)-maxFlows+1)] {
		deleteCookie(w, name)
	}
	setCookie(w, flowCookie+flow.State, sealed, flowLifetime)
	if r.Header.Get("Sec-Fetch-Site") == "same-origin" && r.URL.Path != loginPath {
		// This may be a form, and the pages' form-action policy also forbids a form's redirect to the issuer.
		w.Header().Set("Refresh", "0; url="+issuerPage)
		show(w, http.StatusUnauthorized, notice{"Your session has ended", "Taking you to the login.", "Log in", issuerPage})
		return
	}
	http.Redirect(w, r, issuerPage, http.StatusFound)
}

func (l *Login) finish(w http.ResponseWriter, r *http.Request) {
	var p pending
	cookie, err := r.Cookie(flowCookie + r.URL.Query().Get("state"))
	if err != nil || !unseal(l.options.Key, flowCookie, cookie.Value, &p) || time.Now().After(p.Expiry) {
		if _, ok := l.read(r); ok { // such as after the back button
			http.Redirect(w, r, l.home(), http.StatusSeeOther)
			return
		}
		show(w, http.StatusBadRequest, notice{"This login has expired",
			"It took too long, began in another browser, or this browser blocks cookies.", "Log in again", l.home()})
		return
	}
	deleteCookie(w, cookie.Name)
	s := session{ID: rand.Text(), Start: time.Now(), Tokens: tokens{Generation: 1}}
	var person openid.Person
	if s.Tokens.Tokens, err = l.options.Client.Finish(r.Context(), p.Flow, r.URL.Query()); err == nil {
		person, err = l.options.Verifier.Verify(r.Context(), s.Tokens.ID)
	}
	if s.User = person.Name; err == nil {
		s.Expiry = s.Start.Add(l.options.Lifetime)
		err = l.write(w, r, s)
	}
	if err != nil {
		l.fail(w, err, p.ReturnTo)
		return
	}
	http.Redirect(w, r, p.ReturnTo, http.StatusSeeOther)
}

// fail shows why there is no session. It never redirects, which could loop.
func (l *Login) fail(w http.ResponseWriter, err error, retry string) {
	l.options.Log.Warn().Err(err).Msg("a login to the console has failed")
	if errors.Is(err, openid.ErrUnavailable) {
		show(w, http.StatusServiceUnavailable, notice{"The login is unavailable",
			"Purser cannot reach the OIDC issuer, and its log says why. " +
				"With a client certificate or the server's socket, purser ui still works.", "Try again", retry})
		return
	}
	show(w, http.StatusForbidden,
		notice{"You are not logged in", "The login failed: " + err.Error() + ".", "Try again", retry})
}
