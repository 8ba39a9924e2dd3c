package kube

import (
	"context"
	"errors"
	"time"

	"golang.org/x/time/rate"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
)

const firstPause, longestPause = 800 * time.Millisecond, 15 * time.Second

// quickResumes is enough for each replica of a cluster to break a watch once.
const quickResumes = 5

type listWatcher[L runtime.Object] interface {
	List(context.Context, metav1.ListOptions) (L, error)
	Watch(context.Context, metav1.ListOptions) (watch.Interface, error)
}

type object interface {
	runtime.Object
	metav1.Object
}

// informer lists and watches one resource, in one namespace or in all.
type informer[T object, L runtime.Object] struct {
	scope
	objects  listWatcher[L]
	selector metav1.ListOptions
	kind     T
	// trim drops what the cache need not keep.
	trim func(T)
	seen func(object T, gone bool)
	// failing is called with each failure, and with nil once the watch works and its first list is in.
	// If failing is nil, access is not checked.
	failing func(error)
}

// run works until ctx ends. It has its own backoff, since client-go's ignores a shutdown and a passing check.
func (in informer[T, L]) run(ctx context.Context, c *Client) {
	health := newHealth(in.scope, in.check, in.failing)
	if in.failing != nil {
		defer c.checker.add(health)()
	}
	var listed, watching bool
	var failures int
	var overloaded error
	progress := func() {
		if listed && watching {
			failures = 0
			health.setWatch(nil)
		}
	}
	store := &mirror[T]{trim: in.trim, seen: in.seen, replaced: func() { listed = true; progress() }}
	reflector := cache.NewReflector(&cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			if overloaded != nil { // a list costs the API server more than the watch that it has just refused
				return nil, overloaded
			}
			return in.objects.List(ctx, in.narrow(options))
		},
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			if options.SendInitialEvents != nil {
				listed = false
			}
			changes, err := in.objects.Watch(ctx, in.narrow(options))
			watching = err == nil
			progress()
			switch {
			case apierrors.IsTooManyRequests(err):
				overloaded = err
				return nil, noRetry{err}
			case utilnet.IsConnectionRefused(err):
				return nil, noRetry{err}
			}
			return changes, err
		},
	}, in.kind, store, 0)

	// A watch that worked resumes at once, since an agent that ends sessions breaks it just when it matters.
	atOnce := rate.NewLimiter(rate.Every(longestPause), quickResumes)
	for pause := firstPause; ; pause = min(2*pause, longestPause) {
		listed, watching, overloaded = false, false, nil
		began := time.Now()
		err := reflector.ListAndWatchWithContext(ctx)
		if ctx.Err() != nil {
			return
		}
		if hidden, ok := errors.AsType[noRetry](err); ok {
			err = hidden.error
		}
		if err != nil {
			if failures++; failures > 1 || definite(err) {
				health.setWatch(err)
			}
		}
		if listed && watching && atOnce.Allow() {
			pause = firstPause / 2
			continue
		} else if time.Since(began) > longestPause {
			pause = firstPause
		}
		select {
		case <-ctx.Done():
			return
		case <-health.mended:
		case <-time.After(wait.Jitter(pause, 1)):
		}
	}
}

// noRetry hides the cause from the reflector, which would otherwise retry silently.
type noRetry struct{ error }

// definite is false for a failure that may be transient.
func definite(err error) bool {
	return apierrors.IsUnauthorized(err) || apierrors.IsForbidden(err) || apierrors.IsNotFound(err)
}

func (in informer[T, L]) narrow(options metav1.ListOptions) metav1.ListOptions {
	options.FieldSelector, options.LabelSelector = in.selector.FieldSelector, in.selector.LabelSelector
	return options
}

// check tests access by listing and watching a name that no object has, from the API server's cache.
// Unlike an access review, this logs no write in the audit log, and needs no extra right.
func (in informer[T, L]) check(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	nothing := byName("purser-access-check", "0")
	if _, err := in.objects.List(ctx, nothing); err != nil {
		return err
	}
	changes, err := in.objects.Watch(ctx, nothing)
	if err != nil {
		return err
	}
	changes.Stop()
	return ctx.Err() // client-go turns a timeout into an empty watch
}
