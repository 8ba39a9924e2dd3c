package kube

import (
	"cmp"
	"context"
	"sync"
)

// scope is what a watch needs the rights to. Its namespace is empty for all.
type scope struct{ resource, namespace string }

// health joins what a watch has found itself with what the last check of its rights has found.
type health struct {
	scope
	check func(context.Context) error
	// mended tells a watch that pauses that another try is likely to work.
	mended chan struct{}
	// round is the checker's round in which it was last checked. It belongs to the checker.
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

// tell needs the lock, so that reports keep their order.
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

// silence keeps a check that is under way from reporting on a watch that has ended.
func (h *health) silence() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.report = nil
}
