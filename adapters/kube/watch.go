package kube

import (
	"context"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

var (
	secretsResource    = corev1.SchemeGroupVersion.WithResource("secrets")
	configMapsResource = corev1.SchemeGroupVersion.WithResource("configmaps")
	namespacesResource = corev1.SchemeGroupVersion.WithResource("namespaces")
)

type partial = metav1.PartialObjectMetadata

// Watch calls changed with the name and version of each Secret or ConfigMap that appears or changes, with no version
// for one that goes, and with no name where any may have, until ctx ends. The informers ask for metadata alone:
// they say when to look, and no decision rests on their caches.
func (n *Namespace) Watch(ctx context.Context, changed func(name, version string)) {
	leave, shared := n.client.hub.join(ctx, n, changed)
	defer leave()
	if shared != nil {
		changed("", "")
		select {
		case <-shared.Done(): // it is not allowed
		case <-ctx.Done():
			return
		}
	}
	// A watch begins with all that is there, so one that starts late misses nothing.
	if n.client.newWatches.Wait(ctx) == nil {
		n.client.watchObjects(ctx, n.name, func(_, name, version string) { changed(name, version) }, nil)
	}
}

// WatchConfigMap is Watch for one ConfigMap, and needs rights to that one alone.
func (n *Namespace) WatchConfigMap(ctx context.Context, name string, changed func()) {
	only := metav1.ListOptions{FieldSelector: fields.OneTermEqualSelector("metadata.name", name).String()}
	n.client.watchNames(ctx, configMapsResource, n.name, only, func(_, _, _ string) { changed() }, nil)
}

type notify func(namespace, name, version string)

func (c *Client) watchObjects(ctx context.Context, namespace string, changed notify, listed func(error)) {
	var wg sync.WaitGroup
	defer wg.Wait()
	wg.Go(func() { c.watchNames(ctx, secretsResource, namespace, metav1.ListOptions{}, changed, listed) })
	c.watchNames(ctx, configMapsResource, namespace, metav1.ListOptions{}, changed, listed)
}

func (c *Client) watchNames(ctx context.Context, resource schema.GroupVersionResource, namespace string, only metav1.ListOptions, changed notify, listed func(error)) {
	inform(ctx, c.metadata.Resource(resource).Namespace(namespace), only, &partial{}, handlers[*partial]{
		// The rest is dropped, since kubectl keeps a Secret's whole data in an annotation.
		trim: func(m *partial) {
			m.ObjectMeta = metav1.ObjectMeta{Namespace: m.Namespace, Name: m.Name, ResourceVersion: m.ResourceVersion}
		},
		seen: func(m *partial, gone bool) {
			if gone {
				changed(m.Namespace, m.Name, "")
			} else {
				changed(m.Namespace, m.Name, m.ResourceVersion)
			}
		},
		listed: listed,
	})
}

// NamespaceWatcher hears of the namespaces that match a selector.
type NamespaceWatcher interface {
	// Matches is called for each that starts to match, or changes.
	Matches(name string, labels labels.Set)
	// Gone is called for each that no longer matches.
	Gone(name string)
	// Listed is called with each failure, and with nil once all that matched at first have been reported.
	Listed(err error)
}

// WatchNamespaces works until ctx ends.
func (c *Client) WatchNamespaces(ctx context.Context, selector string, w NamespaceWatcher) {
	inform(ctx, c.metadata.Resource(namespacesResource), metav1.ListOptions{LabelSelector: selector}, &partial{}, handlers[*partial]{
		trim: func(m *partial) {
			m.ObjectMeta = metav1.ObjectMeta{Name: m.Name, ResourceVersion: m.ResourceVersion, Labels: m.Labels}
		},
		seen: func(m *partial, gone bool) {
			if gone {
				w.Gone(m.Name)
			} else {
				w.Matches(m.Name, m.Labels)
			}
		},
		listed: func(err error) { w.Listed(describe(c.config.Host, err)) },
	})
}
