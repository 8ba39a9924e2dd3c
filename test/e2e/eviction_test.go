package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/purser/purser/test/lab"
)

// replacePod does the kubelet's and the Deployment's part, once a pod has been evicted.
func (h *hosted) replacePod(old, successor string, r *lab.Replica) {
	h.t.Helper()
	_, err := h.Lab.Core.Pods(h.Namespace).Patch(h.ctx, old, types.MergePatchType,
		[]byte(`{"metadata":{"finalizers":null}}`), metav1.PatchOptions{})
	h.must(err)
	h.awaitHeld("r1", "(pod "+old+") to be gone") // the pod's object is gone, but its process still has the sentinel
	h.restart(r)
	h.awaitHeld("r1", "a pod is missing")
	h.addPod(successor, r.Port)
}

func (h *hosted) evicted() (names []string) {
	pods, err := h.Lab.Core.Pods(h.Namespace).List(h.ctx, metav1.ListOptions{})
	h.must(err)
	for _, pod := range pods.Items {
		if pod.DeletionTimestamp != nil {
			names = append(names, pod.Name)
		}
	}
	return names
}

func TestPodsAreEvictedOneAtATime(t *testing.T) {
	t.Parallel()
	h := servingHosted(t)
	const dryRun = "revoke --cluster prod --class " + customer + " --dry-run"
	h.awaitSaid(dryRun, "open sessions would remain", "Purser may not evict it", "deploy/hypershift-rbac.yaml")
	h.contains(firstLine(h.revoke(0, "r0", customer, "--wait").Stdout), "Open sessions remain until you restart",
		"(pod b)")

	h.mayEvict = true
	h.grant()
	h.awaitSaid(dryRun, "(pod a), by evicting it", "(pod b), by evicting it")
	h.must(h.Lab.Apply(h.ctx, fmt.Sprintf(`{apiVersion: policy/v1, kind: PodDisruptionBudget,
  metadata: {name: all, namespace: %s}, spec: {minAvailable: 2, selector: {}}}`, h.Namespace)))
	h.revoke(0, "r1", customer)
	h.awaitHeld("r1", "a disruption budget does not let Purser evict")
	if evicted := h.evicted(); len(evicted) > 0 {
		t.Fatalf("%q was evicted against the budget", evicted)
	}
	budgets := h.Lab.Dynamic.Resource(policyv1.SchemeGroupVersion.WithResource("poddisruptionbudgets"))
	h.must(budgets.Namespace(h.Namespace).Delete(h.ctx, "all", metav1.DeleteOptions{}))
	for i, pod := range []string{"a", "b"} {
		h.awaitHeld("r1", "(pod "+pod+") to be gone")
		if evicted := h.evicted(); !slices.Equal(evicted, []string{pod}) {
			t.Fatalf("the evicted pods are %q, want only %s", evicted, pod)
		}
		h.replacePod(pod, pod+"2", h.Lab.Replicas[i])
	}
	result := h.purser(0, "revocation", "wait", "r1").Stdout
	if h.contains(firstLine(result), "Open sessions have ended"); strings.Count(result, "was evicted") != 2 ||
		len(h.evicted()) > 0 {
		t.Errorf("the pods %q are evicted too, or the result is:\n%s", h.evicted(), result)
	}
}
