package kube

import (
	"cmp"
	"context"
	"sync"
)

// scope is the resource and namespace of a watch. The namespace is empty for a cluster-wide watch.
type scope struct{ resource, namespace string }

// health combines a watch's own errors with the result of its last access check.
type health struct {
	scope
	check func(context.Context) error
	// mended cuts a watch's backoff short when its access check passes again.
	mended chan struct{}
	// round is the round of the last check. Only the checker uses it.
	round int

	mu                 sync.Mutex
	report             func(error)
	watchErr, checkErr error
	// working is false until the first list, and while the watch itself fails.
	working bool
}

func newHealth(s scope, check func(context.Context) error, report func(error)) *health {
	return &health{scope: s, check: check, report: report, mended: make(chan struct{}, 1)}
}

func (h *health) setWatch(err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.watchErr, h.working = err, err == nil
	h.tell()
}

func (h *health) setChecked(err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.checkErr == nil && err == nil {
		return
	}
	if h.checkErr = err; err == nil {
		select {
		case h.mended <- struct{}{}:
		default:
		}
	}
	h.tell()
}

// tell reports the current health. It needs the lock, so that reports keep their order.
func (h *health) tell() {
	if err := cmp.Or(h.checkErr, h.watchErr); h.report != nil && (err != nil || h.working) {
		h.report(err)
	}
}

// state returns the failure of the last check, and whether the watch itself works.
func (h *health) state() (working bool, checkErr error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.working, h.checkErr
}

// silence stops a check in flight from reporting on a watch that has ended.
func (h *health) silence() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.report = nil
}
