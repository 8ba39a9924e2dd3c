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

// wrap replaces only the original token, so a copy of the config with other credentials is unaffected.
func (b *bearer) wrap(next http.RoundTripper) http.RoundTripper {
	return middleware{next, func(request *http.Request) (*http.Response, error) {
		if token := b.get(); token != b.first && request.Header.Get("Authorization") == "Bearer "+b.first {
			request = utilnet.CloneRequest(request)
			request.Header.Set("Authorization", "Bearer "+token)
		}
		return next.RoundTrip(request)
	}}
}
