package kube

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/time/rate"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

const (
	checkEvery   = 3 * time.Second
	checkTimeout = 5 * time.Second
	// confirmAfter is the delay before a failure is rechecked, so that one lost request is not logged for every class.
	confirmAfter = time.Second

	// A round checks every cluster-wide watch, and this many namespaced watches, least recently checked first.
	workingPerRound, failingPerRound = 10, 4
	sweepAtOnce                      = 16
)

// routineChecks limits the rate of checks across all kubeconfigs, so that an idle process does little work.
var routineChecks = rate.NewLimiter(25, 25)

// checker polls whether a client's watches could still be opened. An API server authenticates
// and authorizes a watch only once, so an open watch outlives its token and its RBAC rights.
type checker struct {
	token *bearer

	mu      sync.Mutex
	watches map[*health]bool
	// stop is nil while there is no watch to check. It returns once the checks have ended.
	stop func()
}

// add checks a watch until remove is called.
func (c *checker) add(h *health) (remove func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.stop == nil {
		ctx, cancel := context.WithCancel(context.Background())
		var running sync.WaitGroup
		watches := map[*health]bool{}
		c.watches, c.stop = watches, func() { cancel(); running.Wait() }
		running.Go(func() { c.run(ctx, watches) })
	}
	c.watches[h] = true
	return func() {
		h.silence()
		stop := func() {}
		c.mu.Lock()
		if delete(c.watches, h); len(c.watches) == 0 {
			stop, c.stop = c.stop, nil
		}
		c.mu.Unlock()
		stop()
	}
}

func (c *checker) run(ctx context.Context, watches map[*health]bool) {
	for round := 1; ; round++ {
		select {
		case <-ctx.Done():
			return
		case <-c.token.current.Load().replaced:
		case <-time.After(checkEvery):
		}
		c.mu.Lock()
		all := slices.Collect(maps.Keys(watches))
		c.mu.Unlock()
		checkRound(ctx, all, round)
	}
}

// checkRound checks a few watches. If a result changes, it also checks the others that the same cause may affect.
func checkRound(ctx context.Context, all []*health, round int) {
	for _, h := range due(all) {
		if h.round == round { // a sweep has checked it
			continue
		}
		if routineChecks.Wait(ctx) != nil {
			return
		}
		working, before := h.state()
		err := confirmed(ctx, h, before)
		if ctx.Err() != nil {
			return
		}
		h.round = round
		switch h.setChecked(err); {
		case concernsAll(err):
			for _, other := range all {
				other.setChecked(err)
			}
			return
		case before != nil && err == nil, concernsAll(before):
			sweep(ctx, all, round, func(other *health) bool { _, err := other.state(); return err != nil })
		case before == nil && err != nil && working:
			sweep(ctx, all, round, func(*health) bool { return true })
		}
	}
}

// due returns the watches to check in this round. It skips a working watch that a healthy cluster-wide watch covers.
func due(all []*health) []*health {
	var wide, working, failing []*health
	vouched := map[string]bool{}
	for _, h := range all {
		if _, err := h.state(); h.namespace == "" {
			wide, vouched[h.resource] = append(wide, h), err == nil
		}
	}
	slices.SortFunc(all, func(a, b *health) int { return cmp.Compare(a.round, b.round) })
	for _, h := range all {
		switch _, err := h.state(); {
		case h.namespace == "":
		case err != nil:
			failing = append(failing, h)
		case !vouched[h.resource]:
			working = append(working, h)
		}
	}
	return slices.Concat(wide, working[:min(len(working), workingPerRound)], failing[:min(len(failing), failingPerRound)])
}

// confirmed checks a watch, and checks it again before reporting a new failure that may be transient.
func confirmed(ctx context.Context, h *health, before error) error {
	err := h.check(ctx)
	if err != nil && !definite(err) && (before == nil || definite(before)) {
		select {
		case <-ctx.Done():
		case <-time.After(confirmAfter):
			err = h.check(ctx)
		}
	}
	if apierrors.IsTooManyRequests(err) { // throttling says nothing about access
		return before
	}
	return err
}

func sweep(ctx context.Context, all []*health, round int, concerned func(*health) bool) {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(sweepAtOnce)
	// Check a namespace's watches together, so that its classes record one change instead of two.
	slices.SortFunc(all, func(a, b *health) int { return cmp.Compare(a.namespace, b.namespace) })
	for _, h := range all {
		if h.round == round || !concerned(h) || ctx.Err() != nil {
			continue
		}
		group.Go(func() error {
			_, before := h.state()
			err := confirmed(ctx, h, before)
			if ctx.Err() != nil || concernsAll(err) {
				return err
			}
			h.round = round
			h.setChecked(err)
			return nil
		})
	}
	_ = group.Wait() // the next round reports a failure that affects all watches
}

// concernsAll reports whether the credentials or the connection have failed, which affects every watch.
func concernsAll(err error) bool {
	return apierrors.IsUnauthorized(err) || err != nil && !errors.As(err, new(apierrors.APIStatus))
}
