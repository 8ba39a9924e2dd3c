package kube

import (
	"net/http"
	"sync/atomic"

	utilnet "k8s.io/apimachinery/pkg/util/net"
)

// bearer is a token that can be replaced under a client in use, so that a rotation disturbs no watch.
type bearer struct {
	// first is the token in the client's config.
	first   string
	current atomic.Pointer[token]
}

type token struct {
	text string
	// replaced is closed when another token takes its place.
	replaced chan struct{}
}

func newBearer(text string) *bearer {
	b := &bearer{first: text}
	b.set(text)
	return b
}

func (b *bearer) set(text string) {
	if old := b.current.Swap(&token{text, make(chan struct{})}); old != nil {
		close(old.replaced)
	}
}

// wrap replaces only the original token, so a copy of the config with other credentials is unaffected.
func (b *bearer) wrap(next http.RoundTripper) http.RoundTripper {
	return middleware{next, func(request *http.Request) (*http.Response, error) {
		if text := b.current.Load().text; text != b.first && request.Header.Get("Authorization") == "Bearer "+b.first {
			request = utilnet.CloneRequest(request)
			request.Header.Set("Authorization", "Bearer "+text)
		}
		return next.RoundTrip(request)
	}}
}
