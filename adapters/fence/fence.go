// Package fence stops a deposed leader's work just before each outgoing call. Cancelling the context is not
// enough: when a frozen process resumes, its timers and its calls run in any order.
package fence

import (
	"context"
	"net/http"
)

type key struct{}

// With returns a context under which check runs before each call.
func With(ctx context.Context, check func() error) context.Context {
	return context.WithValue(ctx, key{}, check)
}

// Check returns nil if a call may start now.
func Check(ctx context.Context) error {
	if check, ok := ctx.Value(key{}).(func() error); ok {
		return check()
	}
	return nil
}

// Transport is a RoundTripper that checks before each request.
type Transport struct{ Next http.RoundTripper }

// RoundTrip sends nothing unless Check allows it.
func (t Transport) RoundTrip(request *http.Request) (*http.Response, error) {
	if err := Check(request.Context()); err != nil {
		if request.Body != nil {
			_ = request.Body.Close() // nothing was sent, so nothing is lost
		}
		return nil, err
	}
	return t.Next.RoundTrip(request)
}

// WrappedRoundTripper lets client-go reach the transport beneath.
func (t Transport) WrappedRoundTripper() http.RoundTripper { return t.Next }
