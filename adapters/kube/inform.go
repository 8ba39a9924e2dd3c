package kube

import (
	"context"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
)

const firstPause, longestPause = 800 * time.Millisecond, 15 * time.Second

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
