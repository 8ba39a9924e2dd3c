package console

import (
	"crypto/subtle"
	"net/http"
	"net/url"
	"strings"
)

// securityPolicy allows no inline script or style, and nothing from another host.
const securityPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"form-action 'self'; base-uri 'none'; frame-ancestors 'none'"

// guard passes on only the requests that are for the console's own address, and that no other site has made.
// The path of home is taken off each.
func guard(home *url.URL, next http.Handler) http.Handler {
	host := plainHost(home.Scheme, home.Host)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		header := w.Header()
		header.Set("Content-Security-Policy", securityPolicy)
		header.Set("X-Content-Type-Options", "nosniff")
		header.Set("Referrer-Policy", "same-origin")
		header.Set("Cross-Origin-Resource-Policy", "same-origin")
		header.Set("Cache-Control", "no-store")
		prefix := r.URL.Path[:min(len(home.Path), len(r.URL.Path))]
		switch {
		case plainHost(home.Scheme, r.Host) != host:
			http.Error(w, "The console is not served under this host name.", http.StatusMisdirectedRequest)
		case isForeign(r, home.Scheme+"://"+host):
			http.Error(w, "The console takes no request from another origin.", http.StatusForbidden)
		case subtle.ConstantTimeCompare([]byte(prefix), []byte(home.Path)) == 0:
			http.Error(w, "This address lacks the console's secret: use the one that purser ui has printed.",
				http.StatusForbidden)
		case r.URL.Path == prefix:
			http.Redirect(w, r, home.Path+"/", http.StatusSeeOther)
		default:
			http.StripPrefix(home.Path, next).ServeHTTP(w, r)
		}
	})
}

// plainHost returns a host as a browser sends it.
func plainHost(scheme, host string) string {
	if scheme == "https" {
		return strings.TrimSuffix(strings.ToLower(host), ":443")
	}
	return strings.TrimSuffix(strings.ToLower(host), ":80")
}

// isForeign is false for a link from elsewhere, such as a notification's, since a GET changes nothing.
func isForeign(r *http.Request, origin string) bool {
	if from := r.Header.Get("Origin"); from != "" && from != origin {
		return true
	}
	switch r.Header.Get("Sec-Fetch-Site") {
	case "", "none", "same-origin":
		return false
	}
	return r.Method != http.MethodGet || r.Header.Get("Sec-Fetch-Dest") != "document"
}
