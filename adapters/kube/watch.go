package kube

import (
	"cmp"
	"context"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
)

// Watch calls changed with the name and version of each Secret or ConfigMap that appears or changes, with no version
// for one that goes, and with no name where any may have, until ctx ends. The informers ask for metadata alone:
// they say when to look, and no decision rests on their caches.
//
// It calls failing while the watch fails or could not be opened again, and with nil when it works. A call may repeat the last.
func (n *Namespace) Watch(ctx context.Context, changed func(name, version string), failing func(error)) {
	report := func(err error) { failing(n.client.advise(err, n.rights)) }
	alone := func(ctx context.Context) {
		// A watch begins with all that is there, so one that starts late misses nothing.
		if n.client.newWatches.Wait(ctx) == nil {
			n.client.watchObjects(ctx, n.name, func(_, name, version string) { changed(name, version) }, report)
		}
	}
	leave, shared := n.client.hub.join(ctx, n, changed)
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

// WatchConfigMap is Watch for one ConfigMap, and needs rights to that one alone. It logs its failures.
func (n *Namespace) WatchConfigMap(ctx context.Context, name string, changed func()) {
	in := n.client.names(scope{"configmaps", n.name}, func(_, _, _ string) { changed() })
	in.selector.FieldSelector = fields.OneTermEqualSelector("metadata.name", name).String()
	in.run(ctx, n.client)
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
			failures[i], heard[i] = c.describeWatch(err), true
			if first := cmp.Or(failures[:]...); first != nil || heard[1-i] {
				failing(first)
			}
		}
		wg.Go(func() { in.run(ctx, c) })
	}
}

func (c *Client) names(s scope, changed notify) informer[*partial, *partialList] {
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

func (c *Client) metadataInformer(s scope, trim func(*partial), seen func(*partial, bool)) informer[*partial, *partialList] {
	return informer[*partial, *partialList]{scope: s, objects: metadataOf{s, c, trim}, kind: &partial{}, trim: trim, seen: seen}
}

// NamespaceWatcher hears of the namespaces that match a selector.
type NamespaceWatcher interface {
	// Matches is called for each that starts to match, or changes.
	Matches(name string, labels labels.Set)
	// Gone is called for each that no longer matches.
	Gone(name string)
	// Listed is called while the watch fails or could not be opened again, and
	// with nil once it works and all that match have been reported.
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
	in.failing = func(err error) { w.Listed(c.advise(c.describeWatch(err), HyperShiftRights)) }
	in.run(ctx, c)
}
