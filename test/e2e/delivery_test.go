package e2e

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/google/renameio/v2"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/purser/purser/test/lab"
)

// defineKind applies a CRD that takes any fields, and waits until it is served.
func (s site) defineKind(group, version, kind, plural string) {
	s.must(s.Lab.Apply(s.ctx, fmt.Sprintf(`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition,
  metadata: {name: %s.%s}, spec: {group: %[2]s, scope: Namespaced, names: {kind: %s, plural: %[1]s}, versions: [{name: %[4]s,
  served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}`,
		plural, group, kind, version)))
	client := s.Lab.Dynamic.Resource(schema.GroupVersionResource{Group: group, Version: version, Resource: plural})
	s.eventually(func() error { _, err := client.List(s.ctx, metav1.ListOptions{}); return err })
}

// mountClientCA is a kubelet that never syncs by itself, but only when its pod has changed.
func (h *hosted) mountClientCA(pod string, r *lab.Replica) (stop func()) {
	h.StopAgent(r)
	ctx, cancel := context.WithCancel(h.ctx)
	var running sync.WaitGroup
	var synced string
	running.Go(func() {
		wait.UntilWithContext(ctx, func(ctx context.Context) {
			object, err := h.Lab.Core.Pods(h.Namespace).Get(ctx, pod, metav1.GetOptions{})
			if err != nil || object.ResourceVersion == synced {
				return
			}
			mounted, err := h.Lab.Core.ConfigMaps(h.Namespace).Get(ctx, "client-ca", metav1.GetOptions{})
			if err == nil && renameio.WriteFile(r.ClientCAFile(), []byte(mounted.Data["ca.crt"]), 0o600) == nil {
				synced = object.ResourceVersion
			}
		}, 20*time.Millisecond)
	})
	stop = func() { cancel(); running.Wait() }
	h.t.Cleanup(stop)
	return stop
}

// mounting returns a site whose pods get their CAs as on HyperShift, and what stops the kubelet of pod b.
func mounting(t *testing.T) (h *hosted, stopKubelet func()) {
	h = newHosted(t)
	h.stopOperator()
	h.startOperator(0, "-other-cas", h.Lab.Path("base-ca.crt"))
	h.mountClientCA("a", h.Lab.Replicas[0])
	return h, h.mountClientCA("b", h.Lab.Replicas[1])
}

func (h *hosted) pause(until string) {
	h.defineKind("hypershift.openshift.io", "v1beta1", "HostedControlPlane", "hostedcontrolplanes")
	h.must(h.Lab.Apply(h.ctx, fmt.Sprintf(`{apiVersion: hypershift.openshift.io/v1beta1, kind: HostedControlPlane,
  metadata: {name: prod, namespace: %s}, spec: {pausedUntil: %q}}`, h.Namespace, until)))
}

func TestAWaitNamesTheHopThatIsLate(t *testing.T) {
	t.Parallel()
	h, stopKubelet := mounting(t)
	h.serve(hostedConfig)
	leaked := h.pair(customerLeaf)
	h.pause("true")
	h.contains(h.out(1, "doctor"), `HostedControlPlane prod has pausedUntil: "true"`)
	h.revoke(0, "r1", customer)
	h.awaitHeld("r1", `pausedUntil: "true", so the control plane operator does not build ConfigMap client-ca`)

	h.stopOperator()
	h.pause("2020-01-01T00:00:00Z")
	h.awaitHeld("r1", "waiting for HyperShift's control plane operator to build ConfigMap client-ca")
	stopKubelet()
	h.startOperator(0, "-other-cas", h.Lab.Path("base-ca.crt"))
	h.awaitHeld("r1", "(pod b) does not accept the new signer yet. ConfigMap client-ca is up to date, and the kubelet")
	h.mountClientCA("b", h.Lab.Replicas[1])
	h.out(0, "revocation wait r1")
	h.must(h.answers(refused, leaked, h.pods()...))
	h.regenerated(1)
}

// The pods may refuse the old signer now, and load it again with their next sync.
func TestAnOldSignerInTheMountedBundleHoldsTheProof(t *testing.T) {
	t.Parallel()
	h := servingHosted(t)
	const mount = "{apiVersion: v1, kind: ConfigMap, metadata: {name: client-ca, namespace: %s}, data: {ca.crt: %q}}"
	leaked, old := h.pair(customerLeaf), h.pair(customerSigner)
	h.must(h.Lab.Apply(h.ctx, fmt.Sprintf(mount, h.Namespace, old.Cert)))
	h.revoke(0, "r1", customer, "--emergency")
	h.awaitHeld("r1", "to take the old signers out of ConfigMap client-ca")
	h.eventually(func() error { return h.answers(refused, leaked, h.pods()...) })
	h.must(h.Lab.Apply(h.ctx, fmt.Sprintf(mount, h.Namespace, h.pair(customerSigner).Cert)))
	h.out(0, "revocation wait r1")

	h.must(h.Lab.Apply(h.ctx, fmt.Sprintf(mount, h.Namespace, old.Cert)))
	h.awaitSaid("class list", "ConfigMap client-ca holds the revoked signer")
}

func TestWithoutTheRightToPatchPodsDeliveryIsOnlySlower(t *testing.T) {
	t.Parallel()
	h, _ := mounting(t)
	h.serve(hostedConfig)
	h.lacks(h.out(1, "doctor"), "would be slower")
	h.takeAway("patch", "pods", "list, patch")
	h.awaitSaid("doctor", "Warning", "a revocation would be slower", `cannot patch resource "pods"`)
	h.revoke(0, "r1", customer)
	h.awaitHeld("r1", "the kubelet takes up to 2 minutes to deliver it, since Purser cannot annotate the pod")
	for _, r := range h.pods() { // agents sync by themselves
		h.must(h.StartAgent(r))
	}
	h.out(0, "revocation wait r1")
}

// The lab's third replica stands for openshift-apiserver: it has the same authentication and authorization filters.
func TestAnAggregatedAPIServerIsProbed(t *testing.T) {
	t.Parallel()
	h := newHosted(t)
	other := h.Lab.Replicas[2]
	h.addPodOf("openshift-apiserver", "https", "other", other.Port)
	h.addPodOf("openshift-oauth-apiserver", "https", "unscheduled", 0)
	h.serve(hostedConfig)
	leaked := h.pair(customerLeaf)
	h.StopAgent(other)
	h.revoke(0, "r1", customer, "--emergency")
	h.awaitHeld("r1", other.Address()+" (openshift-apiserver pod other) still accepts the old signer")
	h.must(errors.Join(h.answers(accepted, leaked, other), h.StartAgent(other)))
	result := h.out(0, "revocation wait r1")
	h.contains(result, "proven on 2 replicas and 1 aggregated API server", "403 accepted")
	h.lacks(firstLine(result), "pod other")
	h.must(h.answers(refused, leaked))

	// It does not stand in for a missing kube-apiserver.
	h.removePod("b")
	h.revoke(0, "r2", customer)
	h.awaitHeld("r2", "asks for 2 and has 1")
}
