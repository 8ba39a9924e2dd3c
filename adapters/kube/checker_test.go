package kube

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"

	"golang.org/x/time/rate"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

func TestWhatTheChecksOfAFleetCost(t *testing.T) {
	const namespaces = 500
	defer routineChecks.SetLimit(routineChecks.Limit())
	routineChecks.SetLimit(rate.Inf)
	var answer func(namespace string) error
	var calls atomic.Int64
	var all []*health
	add := func(namespace string) {
		h := newHealth(scope{"secrets", namespace}, func(context.Context) error {
			calls.Add(1)
			return answer(namespace)
		}, nil)
		h.setWatch(nil)
		all = append(all, h)
	}
	for i := range namespaces {
		add(fmt.Sprint(i))
	}
	var round int
	expect := func(name string, rounds, mostCalls, wantFailing int, next func(string) error) {
		t.Helper()
		answer = next
		calls.Store(0)
		for range rounds {
			round++
			checkRound(t.Context(), all, round)
		}
		var failing int
		for _, h := range all {
			if _, err := h.state(); err != nil {
				failing++
			}
		}
		if int(calls.Load()) > mostCalls || failing != wantFailing {
			t.Errorf("%s: %d checks find %d failing, want at most %d and %d", name, calls.Load(), failing, mostCalls,
				wantFailing)
		}
	}
	always := func(err error) func(string) error { return func(string) error { return err } }
	forbidden := apierrors.NewForbidden(schema.GroupResource{}, "", errors.New("no"))

	expect("all is well", 1, workingPerRound, 0, always(nil))
	expect("the token ends", 1, 1, namespaces, always(apierrors.NewUnauthorized("")))
	expect("it is renewed", 1, namespaces, 0, always(nil))
	expect("a ClusterRole loses a verb", 1, namespaces, namespaces, always(forbidden))
	expect("it stays so", 1, failingPerRound, namespaces, always(forbidden))
	expect("it is repaired", 1, namespaces, 0, always(nil))
	expect("one RoleBinding goes", namespaces/workingPerRound, 3*namespaces, 1, func(namespace string) error {
		return map[string]error{"377": forbidden}[namespace]
	})
	expect("it is back", 1, workingPerRound+1, 0, always(nil))
	add("")
	expect("a cluster-wide watch vouches for all", 1, 1, 0, always(nil))
}
