package kube

import (
	"context"
	"slices"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// ownWatches is how many namespaces of a client have watches of their own. A pair takes a dozen goroutines
// here and several in the API server, so the rest share one pair over all namespaces, if Purser has that right.
const ownWatches = 10

// hub is that pair, with the namespaces that listen to it.
type hub struct {
	mu        sync.Mutex
	own       int
	listeners map[string][]*listener
	// life is nil while there is no listener. It ends early if the API server refuses.
	life    context.Context
	end     context.CancelFunc
	running *sync.WaitGroup
}

type listener struct{ changed func(name, version string) }

// join returns no context to a namespace that is to watch by itself. Otherwise changed hears of each change until that ends.
func (h *hub) join(ctx context.Context, n *Namespace, changed func(name, version string)) (leave func(), shared context.Context) {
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
	if h.life == nil {
		life, end := context.WithCancel(context.WithoutCancel(ctx))
		h.life, h.end, h.running, h.listeners = life, end, &sync.WaitGroup{}, map[string][]*listener{}
		h.running.Go(func() {
			n.client.watchObjects(life, metav1.NamespaceAll, h.tell, func(err error) {
				if apierrors.IsForbidden(err) {
					end()
				}
			})
		})
	}
	l := &listener{changed}
	h.listeners[n.name] = append(h.listeners[n.name], l)
	return func() { h.drop(n.name, l).Wait() }, h.life
}

// drop returns what is left to wait for.
func (h *hub) drop(namespace string, l *listener) *sync.WaitGroup {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.listeners[namespace] = slices.DeleteFunc(slices.Clone(h.listeners[namespace]), func(other *listener) bool { return other == l })
	if len(h.listeners[namespace]) == 0 {
		delete(h.listeners, namespace)
	}
	if len(h.listeners) > 0 {
		return &sync.WaitGroup{}
	}
	h.end()
	h.life = nil
	return h.running
}

func (h *hub) tell(namespace, name, version string) {
	h.mu.Lock()
	listeners := h.listeners[namespace]
	h.mu.Unlock()
	for _, l := range listeners {
		l.changed(name, version)
	}
}
