package kube

import (
	"context"
	"slices"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// ownWatches is how many namespaces of a client get their own Secret and ConfigMap watches. Each pair costs several
// goroutines here and in the API server, so further namespaces share one cluster-wide pair, if RBAC allows it.
const ownWatches = 10

// hub hands out the watches of a client.
type hub struct {
	mu  sync.Mutex
	own int
	// shared is nil while it would have no listener.
	shared *sharedWatch
}

// sharedWatch is the cluster-wide pair of watches, with the namespaces that listen to it.
type sharedWatch struct {
	end     context.CancelFunc
	running sync.WaitGroup

	mu        sync.Mutex
	listeners map[string][]*listener
	worked    bool
	ended     bool
	failure   error
	// unchanged ends when failure changes.
	unchanged context.Context
	change    context.CancelFunc
}

type listener struct{ changed func(name, version string) }

// join subscribes a namespace to the shared watch. It returns a nil watch if the namespace must open its own.
func (h *hub) join(ctx context.Context, n *Namespace, l *listener) (leave func(), _ *sharedWatch) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.own < ownWatches {
		h.own++
		return func() {
			h.mu.Lock()
			defer h.mu.Unlock()
			h.own--
		}, nil
	}
	if h.shared == nil {
		h.shared = startSharedWatch(context.WithoutCancel(ctx), n.client)
	}
	s := h.shared
	s.mu.Lock()
	defer s.mu.Unlock()
	s.listeners[n.name] = append(s.listeners[n.name], l)
	return func() {
		if h.drop(n.name, l) {
			s.end()
			s.running.Wait()
		}
	}, s
}

func (h *hub) drop(namespace string, l *listener) (last bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	s := h.shared
	s.mu.Lock()
	defer s.mu.Unlock()
	isDropped := func(other *listener) bool { return other == l }
	s.listeners[namespace] = slices.DeleteFunc(slices.Clone(s.listeners[namespace]), isDropped)
	if len(s.listeners[namespace]) == 0 {
		delete(s.listeners, namespace)
	}
	if len(s.listeners) == 0 {
		h.shared = nil
	}
	return h.shared == nil
}

func startSharedWatch(ctx context.Context, c *Client) *sharedWatch {
	s := &sharedWatch{listeners: map[string][]*listener{}}
	s.unchanged, s.change = context.WithCancel(context.Background())
	ctx, s.end = context.WithCancel(ctx)
	s.running.Go(func() { c.watchObjects(ctx, metav1.NamespaceAll, s.tell, s.setFailure) })
	return s
}

func (s *sharedWatch) tell(namespace, name, version string) {
	s.mu.Lock()
	listeners := s.listeners[namespace]
	s.mu.Unlock()
	for _, l := range listeners {
		l.changed(name, version)
	}
}

func (s *sharedWatch) setFailure(err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch s.worked = s.worked || err == nil; {
	case s.ended, sameFailure(err, s.failure):
		return
	case apierrors.IsForbidden(s.failure) && err != nil: // the namespaces now watch by themselves, and see this error too
		return
	case apierrors.IsForbidden(err) && !s.worked: // the right was never granted, so do not retry
		s.ended = true
		s.end()
	}
	s.change()
	s.failure = err
	s.unchanged, s.change = context.WithCancel(context.Background())
}

// state returns why the watch fails, or nil, with a context that ends when that changes.
func (s *sharedWatch) state() (context.Context, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.unchanged, s.failure
}
