package kube

import (
	"context"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
)

var (
	secretsResource    = corev1.SchemeGroupVersion.WithResource("secrets")
	configMapsResource = corev1.SchemeGroupVersion.WithResource("configmaps")
)

// Watch calls changed with the name of each Secret or ConfigMap that appears,
// changes or goes, until ctx ends. The informers ask for metadata alone: they
// say when to look, and no decision rests on their caches.
func (n *Namespace) Watch(ctx context.Context, changed func(name string)) {
	var wg sync.WaitGroup
	for _, resource := range []schema.GroupVersionResource{secretsResource, configMapsResource} {
		wg.Go(func() { n.client.inform(ctx, resource, n.name, metav1.ListOptions{}, changed) })
	}
	wg.Wait()
}

// WatchConfigMap is Watch for one ConfigMap, and needs rights to that one alone.
func (n *Namespace) WatchConfigMap(ctx context.Context, name string, changed func()) {
	only := metav1.ListOptions{FieldSelector: fields.OneTermEqualSelector("metadata.name", name).String()}
	n.client.inform(ctx, configMapsResource, n.name, only, func(string) { changed() })
}

func (c *Client) inform(ctx context.Context, resource schema.GroupVersionResource, namespace string, only metav1.ListOptions, changed func(name string)) {
	objects := c.metadata.Resource(resource).Namespace(namespace)
	narrow := func(options metav1.ListOptions) metav1.ListOptions {
		options.FieldSelector, options.LabelSelector = only.FieldSelector, only.LabelSelector
		return options
	}
	notify := func(object any) {
		if name, err := cache.DeletionHandlingObjectToName(object); err == nil {
			changed(name.Name)
		}
	}
	_, informer := cache.NewInformerWithOptions(cache.InformerOptions{
		ObjectType: &metav1.PartialObjectMetadata{},
		ListerWatcher: &cache.ListWatch{
			ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
				return objects.List(ctx, narrow(options))
			},
			WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
				return objects.Watch(ctx, narrow(options))
			},
		},
		Transform: nameOnly,
		Handler: cache.ResourceEventHandlerFuncs{
			AddFunc:    notify,
			UpdateFunc: func(_, object any) { notify(object) },
			DeleteFunc: notify,
		},
	})
	informer.RunWithContext(ctx)
}

// nameOnly drops the rest, since kubectl keeps a Secret's whole data in an annotation.
func nameOnly(object any) (any, error) {
	if m, ok := object.(*metav1.PartialObjectMetadata); ok {
		m.ObjectMeta = metav1.ObjectMeta{Name: m.Name, Namespace: m.Namespace, ResourceVersion: m.ResourceVersion}
	}
	return object, nil
}
