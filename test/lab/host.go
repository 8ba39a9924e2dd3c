package lab

import (
	"context"
	"errors"
	"fmt"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// onHost returns a command line that runs another under a host name of its own. This machine's stays as it is.
func onHost(name string, command ...string) []string {
	const script = `hostname "$0" && exec "$@"`
	return append([]string{"unshare", "--user", "--map-root-user", "--uts", "sh", "-c", script, name}, command...)
}

// AddHost starts a further replica until the test ends. It has a host name, and so an identity Lease, of its own.
// It is not among the lab's Replicas.
func (l *Lab) AddHost(tb testing.TB, name string) *Replica {
	tb.Helper()
	trial := onHost(name, "true")
	if out, err := command(tb.Context(), trial[0], trial[1:]...).CombinedOutput(); err != nil {
		Need(tb, fmt.Errorf("%w: a second host needs Linux, unshare and user namespaces: %w %s", ErrMissing, err, out))
	}
	ports, err := FreePorts(1)
	Need(tb, err)
	r := &Replica{Port: ports[0], host: name, lab: l}
	resource := schema.GroupVersionResource{Group: "coordination.k8s.io", Version: "v1", Resource: "leases"}
	leases := l.Dynamic.Resource(resource).Namespace(metav1.NamespaceSystem)
	its := metav1.ListOptions{LabelSelector: "kubernetes.io/hostname=" + name}
	tb.Cleanup(func() {
		r.Stop()
		Need(tb, leases.DeleteCollection(context.WithoutCancel(tb.Context()), metav1.DeleteOptions{}, its))
	})
	Need(tb, errors.Join(r.writeFiles(), r.Start(tb.Context())))
	Need(tb, Eventually(tb.Context(), func() error {
		list, err := leases.List(tb.Context(), its)
		if err == nil && len(list.Items) == 0 {
			err = errors.New("it has no Lease")
		}
		return err
	}))
	return r
}
