package kube

import (
	"net/http"
	"sync"

	utilnet "k8s.io/apimachinery/pkg/util/net"
)

// bearer is a token that can be replaced under a client in use, so that a rotation disturbs no watch.
type bearer struct {
	// first is the token in the client's config.
	first string

	mu      sync.Mutex
	current string
	changed chan struct{}
}

func newBearer(token string) *bearer {
	return &bearer{first: token, current: token, changed: make(chan struct{})}
}

func (b *bearer) get() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.current
}

func (b *bearer) set(token string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	close(b.changed)
	b.current, b.changed = token, make(chan struct{})
}

// nextChange returns a channel that the next set closes.
func (b *bearer) nextChange() <-chan struct{} {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.changed
}

func (b *bearer) wrap(next http.RoundTripper) http.RoundTripper { return bearerTransport{next, b} }

type bearerTransport struct {
	next  http.RoundTripper
	token *bearer
}

var _ utilnet.RoundTripperWrapper = bearerTransport{}

func (t bearerTransport) WrappedRoundTripper() http.RoundTripper { return t.next }

// RoundTrip replaces only the first token, so a copy of the config with other credentials keeps its own.
func (t bearerTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	if token := t.token.get(); token != t.token.first && request.Header.Get("Authorization") == "Bearer "+t.token.first {
		request = utilnet.CloneRequest(request)
		request.Header.Set("Authorization", "Bearer "+token)
	}
	return t.next.RoundTrip(request)
}
