package login

import (
	"context"
	"net/http"
	"net/url"
	"time"
)

const (
	logoutTimeout = 5 * time.Second
	// loggedOutCookie makes the next login wait for a click. Else another tab would reload, and the issuer would log the
	// visitor in again without asking.
	loggedOutCookie = "__Host-purser-logged-out"
	returnKey       = "to"
)

// logOut ends the session for each copy of its cookies too.
func (l *Login) logOut(w http.ResponseWriter, r *http.Request) {
	for _, name := range cookiesWithPrefix(r, sessionCookie) {
		deleteCookie(w, name)
	}
	setCookie(w, loggedOutCookie, "true", l.options.Lifetime)
	if s, ok := l.read(r); ok && !l.end(context.WithoutCancel(r.Context()), s) {
		show(w, http.StatusServiceUnavailable, notice{"You are logged out in this browser",
			"The event log did not take the logout. So a copy of this session's cookies, if anyone has made one, " +
				"may still work on another replica or after a restart.", "Log in again", loginPath})
		return
	}
	http.Redirect(w, r, loggedOutPath, http.StatusSeeOther)
}

// end reports whether the logout is on record.
func (l *Login) end(ctx context.Context, s session) bool {
	v := l.live.of(s)
	v.loggedOut.Store(true)
	recording, cancel := context.WithTimeout(ctx, logoutTimeout)
	defer cancel()
	err := l.options.Logouts.Record(recording, s.User, s.ID, s.Expiry)
	if err != nil {
		l.options.Log.Error().Err(err).Str("user", s.User).Msg("cannot record a logout from the console")
	}

	v.mu.Lock()
	defer v.mu.Unlock()
	revoking, cancel := context.WithTimeout(ctx, logoutTimeout)
	defer cancel()
	if err := l.options.Client.Revoke(revoking, v.newest(s.Tokens).Tokens); err != nil {
		l.options.Log.Warn().Err(err).Str("user", s.User).Msg("cannot revoke the refresh token of a console session")
	}
	return err == nil
}

func (l *Login) showLoggedOut(w http.ResponseWriter, r *http.Request) {
	if _, ok := l.read(r); ok { // the page must not say what is false
		http.Redirect(w, r, l.home(), http.StatusSeeOther)
		return
	}
	show(w, http.StatusOK, loggedOut("/"))
}

func loggedOut(returnTo string) notice {
	return notice{"You are logged out",
		"Your session with Purser has ended. On a shared computer, log out of your identity provider too.",
		"Log in again", loginPath + "?" + url.Values{returnKey: {returnTo}}.Encode()}
}

func (l *Login) logInAgain(w http.ResponseWriter, r *http.Request) {
	returnTo, err := url.ParseRequestURI(r.URL.Query().Get(returnKey))
	if err != nil {
		returnTo = &url.URL{Path: "/"}
	}
	deleteCookie(w, loggedOutCookie)
	if _, ok := l.read(r); ok { // another tab has logged in
		http.Redirect(w, r, l.own(returnTo), http.StatusSeeOther) //nolint:gosec // own keeps it on this origin
		return
	}
	l.begin(w, r, returnTo)
}
