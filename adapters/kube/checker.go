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
	// confirmAfter keeps one lost request from being recorded for every class of a fleet.
	confirmAfter = time.Second

	// A round checks the cluster-wide watches, and so many of those in namespaces, which take turns.
	workingPerRound, failingPerRound = 10, 4
	sweepAtOnce                      = 16
)

// routineChecks bounds the work of an idle process, however many kubeconfigs it has.
var routineChecks = rate.NewLimiter(25, 25)

// checker asks whether a client's watches could still be opened. An API server
// authenticates and authorizes a watch only once, so an open one outlives its token and its rights.
type checker struct {
	token *bearer

	mu      sync.Mutex
	watches map[*health]bool
	// stop is set while there is a watch. It returns once the checks have ended.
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
		case <-c.token.nextChange():
		case <-time.After(checkEvery):
		}
		c.mu.Lock()
		all := slices.Collect(maps.Keys(watches))
		c.mu.Unlock()
		checkRound(ctx, all, round)
	}
}

// checkRound checks a few watches. Where the result for one is news, the same cause may have hit others, so it checks those.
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

// due leaves out a working watch that a cluster-wide one vouches for.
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

// confirmed checks again before it returns a new failure that may pass.
func confirmed(ctx context.Context, h *health, before error) error {
	err := h.check(ctx)
	if err != nil && !definite(err) && (before == nil || definite(before)) {
		select {
		case <-ctx.Done():
		case <-time.After(confirmAfter):
			err = h.check(ctx)
		}
	}
	if apierrors.IsTooManyRequests(err) { // that says nothing of the rights
		return before
	}
	return err
}

func sweep(ctx context.Context, all []*health, round int, concerned func(*health) bool) {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(sweepAtOnce)
	// The watches of a namespace go together, so that its classes record one change and not two.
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
	_ = group.Wait() // the next round finds a failure that concerns all
}

// concernsAll reports whether a failure is of the credentials or the connection, and not of one watch.
func concernsAll(err error) bool {
	return apierrors.IsUnauthorized(err) || err != nil && !errors.As(err, new(apierrors.APIStatus))
}
