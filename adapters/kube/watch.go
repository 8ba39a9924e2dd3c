package kube

import (
	"context"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
)

var (
	secretsResource    = corev1.SchemeGroupVersion.WithResource("secrets")
	configMapsResource = corev1.SchemeGroupVersion.WithResource("configmaps")
	namespacesResource = corev1.SchemeGroupVersion.WithResource("namespaces")
)

const firstPause, longestPause = 800 * time.Millisecond, 15 * time.Second

type partial = metav1.PartialObjectMetadata

// Watch calls changed with the name and version of each Secret or ConfigMap that appears
// or changes, and with no version for one that goes, until ctx ends. The informers ask for metadata alone: they
// say when to look, and no decision rests on their caches.
func (n *Namespace) Watch(ctx context.Context, changed func(name, version string)) {
	var wg sync.WaitGroup
	defer wg.Wait()
	wg.Go(func() { n.watchNames(ctx, secretsResource, metav1.ListOptions{}, changed) })
	n.watchNames(ctx, configMapsResource, metav1.ListOptions{}, changed)
}

// WatchConfigMap is Watch for one ConfigMap, and needs rights to that one alone.
func (n *Namespace) WatchConfigMap(ctx context.Context, name string, changed func()) {
	only := metav1.ListOptions{FieldSelector: fields.OneTermEqualSelector("metadata.name", name).String()}
	n.watchNames(ctx, configMapsResource, only, func(_, _ string) { changed() })
}

func (n *Namespace) watchNames(ctx context.Context, resource schema.GroupVersionResource, only metav1.ListOptions, changed func(name, version string)) {
	inform(ctx, n.client.metadata.Resource(resource).Namespace(n.name), only, &partial{}, handlers[*partial]{
		// The rest is dropped, since kubectl keeps a Secret's whole data in an annotation.
		trim: func(m *partial) { m.ObjectMeta = metav1.ObjectMeta{Name: m.Name, ResourceVersion: m.ResourceVersion} },
		seen: func(m *partial, gone bool) {
			if gone {
				changed(m.Name, "")
			} else {
				changed(m.Name, m.ResourceVersion)
			}
		},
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

type listWatcher[L runtime.Object] interface {
	List(context.Context, metav1.ListOptions) (L, error)
	Watch(context.Context, metav1.ListOptions) (watch.Interface, error)
}

type handlers[T runtime.Object] struct {
	// trim drops what the cache need not keep.
	trim func(T)
	seen func(object T, gone bool)
	// listed hears each failure, and nil once the objects are known and again after each new watch. It may be nil.
	listed func(error)
}

func inform[T, L runtime.Object](ctx context.Context, objects listWatcher[L], only metav1.ListOptions, kind T, h handlers[T]) {
	narrow := func(options metav1.ListOptions) metav1.ListOptions {
		options.FieldSelector, options.LabelSelector = only.FieldSelector, only.LabelSelector
		return options
	}
	seen := func(object any, gone bool) {
		if missed, ok := object.(cache.DeletedFinalStateUnknown); ok {
			object = missed.Obj
		}
		if typed, ok := object.(T); ok {
			h.seen(typed, gone)
		}
	}
	var informer cache.Controller
	failed := func(err error) error {
		if err != nil && h.listed != nil {
			h.listed(err)
		}
		return err
	}
	_, informer = cache.NewInformerWithOptions(cache.InformerOptions{
		ObjectType: kind,
		ListerWatcher: &cache.ListWatch{
			ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
				list, err := objects.List(ctx, narrow(options))
				return list, failed(err)
			},
			WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
				changes, err := objects.Watch(ctx, narrow(options))
				// client-go would wait out these two itself, for up to a minute and deaf to a shutdown.
				for pause := firstPause; options.SendInitialEvents != nil && (utilnet.IsConnectionRefused(err) || apierrors.IsTooManyRequests(err)); pause = min(2*pause, longestPause) {
					_ = failed(err)
					select {
					case <-ctx.Done():
						return nil, ctx.Err()
					case <-time.After(wait.Jitter(pause, 1)):
					}
					changes, err = objects.Watch(ctx, narrow(options))
				}
				if err == nil && h.listed != nil && informer.HasSynced() {
					h.listed(nil)
				}
				return changes, failed(err)
			},
		},
		Transform: func(object any) (any, error) {
			if typed, ok := object.(T); ok {
				h.trim(typed)
			}
			return object, nil
		},
		Handler: cache.ResourceEventHandlerFuncs{
			AddFunc:    func(object any) { seen(object, false) },
			UpdateFunc: func(_, object any) { seen(object, false) },
			DeleteFunc: func(object any) { seen(object, true) },
		},
	})
	var wg sync.WaitGroup
	defer wg.Wait()
	if h.listed != nil {
		wg.Go(func() {
			if cache.WaitForCacheSync(ctx.Done(), informer.HasSynced) {
				h.listed(nil)
			}
		})
	}
	informer.RunWithContext(ctx)
}
