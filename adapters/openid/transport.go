package openid

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"
)

const (
	requestTimeout  = 10 * time.Second
	maxResponseSize = 1 << 20
)

// CheckIssuerURL returns what is wrong with an issuer's URL, as the rest of a sentence.
func CheckIssuerURL(issuer string) error {
	switch u, err := url.Parse(issuer); {
	case err != nil || u.Hostname() == "" || u.Scheme != "https" && !onLoopback(u):
		return errors.New("must be an https URL, such as https://login.example.com; http is only for loopback")
	case u.User != nil || strings.ContainsAny(issuer, "?# "):
		return errors.New("must have no user, query, fragment or space")
	case strings.Contains(u.Path, "/.well-known/"):
		return errors.New("must end before /.well-known/")
	}
	return nil
}

// onLoopback reports whether u is plain HTTP that stays on this machine.
func onLoopback(u *url.URL) bool {
	return u.Scheme == "http" && (u.Hostname() == "localhost" || net.ParseIP(u.Hostname()).IsLoopback())
}

// reachable reports whether an issuer may send us to a URL.
func reachable(issuer, target string) bool {
	u, err := url.Parse(target)
	return err == nil && (u.Scheme == "https" || onLoopback(u) && strings.HasPrefix(issuer, "http://"))
}

func newHTTPClient(issuer string, roots *x509.CertPool) *http.Client {
	return &http.Client{Timeout: requestTimeout, Transport: guard{issuer, &http.Transport{
		Proxy: http.ProxyFromEnvironment, IdleConnTimeout: 30 * time.Second,
		TLSClientConfig: &tls.Config{MinVersion: tls.VersionTLS12, RootCAs: roots},
	}}}
}

// guard keeps each request on TLS, also after a redirect, and bounds each response.
type guard struct {
	issuer string
	next   http.RoundTripper
}

func (g guard) RoundTrip(request *http.Request) (*http.Response, error) {
	if !reachable(g.issuer, request.URL.String()) {
		return nil, errors.New("it is not an https URL")
	}
	response, err := g.next.RoundTrip(request)
	if err == nil {
		response.Body = http.MaxBytesReader(nil, response.Body, maxResponseSize)
	}
	return response, err
}
