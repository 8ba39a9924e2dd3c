package kube

import (
	"cmp"
	"context"
	"sync"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// Watch calls changed with the name and resourceVersion of each added or changed Secret or ConfigMap, until ctx ends.
// The version is empty for a deletion, and the name is empty if any object may have changed. The informers fetch only
// metadata: they trigger a reconcile, and no decision relies on their caches.
//
// Watch calls failing while the watch fails or could not be reopened, and with nil when it works. Calls may repeat.
func (n *Namespace) Watch(ctx context.Context, changed func(name, version string), failing func(error)) {
	report := func(err error) { failing(n.client.advise(err, n.rights)) }
	alone := func(ctx context.Context) {
		// A watch starts by listing every object, so a late start misses nothing.
		if n.client.newWatches.Wait(ctx) == nil {
			n.client.watchObjects(ctx, n.name, func(_, name, version string) { changed(name, version) }, report)
		}
	}
	leave, shared := n.client.hub.join(ctx, n, &listener{changed})
	defer leave()
	if shared == nil {
		alone(ctx)
		return
	}
	for ctx.Err() == nil {
		unchanged, err := shared.state()
		ctx, cancel := context.WithCancel(ctx)
		stop := context.AfterFunc(unchanged, cancel)
		if apierrors.IsForbidden(err) {
			alone(ctx)
		} else {
			report(err)
			changed("", "")
		}
		<-ctx.Done()
		stop()
	}
}

// WatchConfigMap calls seen with each version of one ConfigMap, and needs rights only to that ConfigMap.
// A deleted ConfigMap has no data. Failures are retried in silence, so the caller must also poll.
func (n *Namespace) WatchConfigMap(ctx context.Context, name string, seen func(*corev1.ConfigMap)) {
	informer[*corev1.ConfigMap, *corev1.ConfigMapList]{
		scope: scope{"configmaps", n.name}, objects: n.client.core.ConfigMaps(n.name), selector: byName(name, ""),
		kind: &corev1.ConfigMap{}, trim: func(m *corev1.ConfigMap) { m.ManagedFields = nil },
		seen: func(m *corev1.ConfigMap, gone bool) {
			if gone {
				m = &corev1.ConfigMap{ObjectMeta: m.ObjectMeta}
			}
			seen(m)
		},
	}.run(ctx, n.client)
}

type notify func(namespace, name, version string)

// watchObjects reports nil only once both watches work.
func (c *Client) watchObjects(ctx context.Context, namespace string, changed notify, failing func(error)) {
	var mu sync.Mutex
	var failures [2]error
	var heard [2]bool
	var wg sync.WaitGroup
	defer wg.Wait()
	for i, resource := range [2]string{"secrets", "configmaps"} {
		in := c.names(scope{resource, namespace}, changed)
		in.failing = func(err error) {
			mu.Lock()
			defer mu.Unlock()
			failures[i], heard[i] = describeBriefly(c.config.Host, err), true
			if first := cmp.Or(failures[:]...); first != nil || heard[1-i] {
				failing(first)
			}
		}
		wg.Go(func() { in.run(ctx, c) })
	}
}

type partialInformer = informer[*partial, *partialList]

func (c *Client) names(s scope, changed notify) partialInformer {
	// The rest is dropped, since kubectl keeps a Secret's whole data in an annotation.
	trim := func(m *partial) {
		m.ObjectMeta = metav1.ObjectMeta{Namespace: m.Namespace, Name: m.Name, ResourceVersion: m.ResourceVersion}
	}
	return c.metadataInformer(s, trim, func(m *partial, gone bool) {
		if gone {
			changed(m.Namespace, m.Name, "")
		} else {
			changed(m.Namespace, m.Name, m.ResourceVersion)
		}
	})
}

func (c *Client) metadataInformer(s scope, trim func(*partial), seen func(*partial, bool)) partialInformer {
	return partialInformer{scope: s, objects: metadataOf{s, c, trim}, kind: &partial{}, trim: trim, seen: seen}
}

// NamespaceWatcher receives the namespaces that match a selector.
type NamespaceWatcher interface {
	// Matches is called when a namespace starts to match, or a matching namespace changes.
	Matches(name string, labels labels.Set)
	// Gone is called when a namespace no longer matches.
	Gone(name string)
	// Listed is called while the watch fails or could not be reopened, and with
	// nil once the watch works and every matching namespace has been reported.
	Listed(err error)
}

// WatchNamespaces works until ctx ends.
func (c *Client) WatchNamespaces(ctx context.Context, selector string, w NamespaceWatcher) {
	trim := func(m *partial) {
		m.ObjectMeta = metav1.ObjectMeta{Name: m.Name, ResourceVersion: m.ResourceVersion, Labels: m.Labels}
	}
	in := c.metadataInformer(scope{resource: "namespaces"}, trim, func(m *partial, gone bool) {
		if gone {
			w.Gone(m.Name)
		} else {
			w.Matches(m.Name, m.Labels)
		}
	})
	in.selector.LabelSelector = selector
	in.failing = func(err error) { w.Listed(c.advise(describeBriefly(c.config.Host, err), HyperShiftRights)) }
	in.run(ctx, c)
}
