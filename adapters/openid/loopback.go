package openid

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"time"
)

// ParseRedirectURL accepts a URL for LogInWithBrowser.
func ParseRedirectURL(text string) (*url.URL, error) {
	u, err := url.Parse(text)
	if err != nil || !onLoopback(u) || u.Port() == "" {
		return nil, errors.New("must be an http URL on loopback with a port, such as http://localhost:8000/callback")
	}
	return u, nil
}

// LogInWithBrowser calls open with the issuer's page, and waits at redirect for the browser to come back. Port 0 stands
// for a free port.
func (c Client) LogInWithBrowser(ctx context.Context, redirect url.URL, open func(page string)) (Tokens, error) {
	listener, err := net.Listen("tcp", redirect.Host)
	if err != nil {
		return Tokens{}, fmt.Errorf("cannot wait for the browser: %w", err)
	}
	defer func() { _ = listener.Close() }()
	redirect.Host = net.JoinHostPort(redirect.Hostname(), strconv.Itoa(listener.Addr().(*net.TCPAddr).Port))
	flow, page, err := c.Begin(ctx, redirect.String())
	if err != nil {
		return Tokens{}, err
	}
	answers := make(chan url.Values, 1)
	server := &http.Server{ReadHeaderTimeout: requestTimeout}
	server.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// Any page can send the browser here, and must not end the login.
		if r.URL.Path != cmp.Or(redirect.Path, "/") || r.URL.Query().Get("state") != flow.State {
			http.Error(w, "This is not the login that purser is waiting for.", http.StatusBadRequest)
			return
		}
		w.Header().Set("Content-Type", "text/plain; charset=utf-8")
		_, _ = fmt.Fprintln(w, "Purser has the issuer's answer. Close this tab, and see the result in your terminal.")
		select {
		case answers <- r.URL.Query():
		default:
		}
	})
	go func() { _ = server.Serve(listener) }()
	defer func() {
		stopping, cancel := context.WithTimeout(ctx, time.Second)
		defer cancel()
		_ = errors.Join(server.Shutdown(stopping), server.Close()) // a browser may hold a spare connection open
	}()
	open(page)
	select {
	case query := <-answers:
		return c.Finish(ctx, flow, query)
	case <-ctx.Done():
		return Tokens{}, ctx.Err()
	}
}
