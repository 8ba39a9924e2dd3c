package e2e

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"

	"github.com/purser/purser/adapters/kube"
	"github.com/purser/purser/test/lab"
)

const ownCRD = "../../deploy/crd.yaml"

var crdFile = flag.String("crd", ownCRD, "the definition of CertificateRevocationRequest to test against")

func needAnyClassName(t *testing.T) {
	if *crdFile != ownCRD {
		t.Skip("under HyperShift's own CRD, the API server refuses a request for an unknown class")
	}
}

const (
	hostedConfig = `clusters:
  - {name: prod, kubeconfig: purser.kubeconfig, namespace: $NAMESPACE, layout: hypershift, signing: delegated, watchRequests: true}
`
	guestSecret = "service-network-admin-kubeconfig"
	revoked     = "PreviousCertificatesRevoked"
)

// hosted is a site as HyperShift deploys it: library-go mints, two
// of the lab's replicas are pods, and Purser has the shipped rights for that and no others.
type hosted struct {
	site
	requests dynamic.ResourceInterface
	operator *lab.Process
	mayEvict bool
}

func newHosted(t *testing.T, operatorFlags ...string) *hosted {
	h := &hosted{site: newSite(t)}
	h.requests = h.Lab.Dynamic.Resource(schema.GroupVersionResource{
		Group: "certificates.hypershift.openshift.io", Version: "v1alpha1", Resource: "certificaterevocationrequests",
	}).Namespace(h.Namespace)
	crd, err := os.ReadFile(*crdFile)
	h.must(errors.Join(err, h.Lab.Apply(h.ctx, string(crd))))
	h.eventually(func() error { _, err := h.requests.List(h.ctx, metav1.ListOptions{}); return err })
	h.grant()
	h.must(h.Lab.WriteTokenKubeconfig(h.ctx, h.Path("purser.kubeconfig"), "purser-system", "purser"))

	admin, err := h.Lab.BaseCA.Client("platform", "system:masters")
	h.must(errors.Join(err, h.Lab.WriteKubeconfig(h.Path("admin.kubeconfig"), admin)))
	h.setGuestKubeconfig()
	h.addDeployment("kube-apiserver", 2)
	h.addPod("a", h.Lab.Replicas[0].Port)
	h.addPod("b", h.Lab.Replicas[1].Port)
	h.startOperator(0, operatorFlags...)
	h.must(h.operator.Until(h.ctx, func() error {
		if h.written(customerLeaf) == 0 || h.written(sreLeaf) == 0 {
			return errors.New("there are no leaves yet")
		}
		return nil
	}))
	return h
}

func servingHosted(t *testing.T) *hosted {
	h := newHosted(t)
	h.serve(hostedConfig)
	return h
}

// grant applies the shipped RBAC, with each old text replaced by the new.
func (h *hosted) grant(oldNew ...string) {
	rbac, err := lab.Manifest("hypershift-rbac.yaml")
	if !h.mayEvict { // nothing would replace a pod
		oldNew = append(oldNew, "pods/eviction", "pods/none")
	}
	h.must(errors.Join(err, h.Lab.Apply(h.ctx, strings.NewReplacer(oldNew...).Replace(rbac))))
}

// takeAway applies the shipped RBAC less some verbs, and waits until that is in force.
func (h *hosted) takeAway(verb, resource, verbs string) {
	rule := "resources: [" + resource + "]\n    verbs: ["
	h.grant(rule+verbs, rule+strings.Replace(verbs, verb, "none", 1))
	group := map[string]string{"certificaterevocationrequests": "certificates.hypershift.openshift.io"}[resource]
	h.awaitDenied(strings.Split(verb, ",")[0], group, resource, "")
}

// awaitDenied waits until the first replica has heard of a change to the RBAC. name may be empty.
func (h *hosted) awaitDenied(verb, group, resource, name string) {
	reviews := h.Lab.Dynamic.Resource(schema.GroupVersionResource{Group: "authorization.k8s.io", Version: "v1",
		Resource: "subjectaccessreviews"})
	h.eventually(func() error {
		review, err := reviews.Create(h.ctx, &unstructured.Unstructured{Object: map[string]any{
			"apiVersion": "authorization.k8s.io/v1", "kind": "SubjectAccessReview",
			"spec": map[string]any{"user": "system:serviceaccount:purser-system:purser",
				"resourceAttributes": map[string]any{"verb": verb, "group": group, "resource": resource, "name": name}},
		}}, metav1.CreateOptions{})
		h.must(err)
		if allowed, _, _ := unstructured.NestedBool(review.Object, "status", "allowed"); allowed {
			return fmt.Errorf("it may still %s %s", verb, resource)
		}
		return nil
	})
}

// setGuestKubeconfig writes one whose server does not answer, with each old text replaced by the new.
func (h *hosted) setGuestKubeconfig(oldNew ...string) {
	text := strings.NewReplacer(append(oldNew, h.Lab.Replicas[0].Address(),
		"127.0.0.1:1")...).Replace(h.read("admin.kubeconfig"))
	h.must(h.Lab.Apply(h.ctx,
		fmt.Sprintf("{apiVersion: v1, kind: Secret, metadata: {name: %s, namespace: %s}, stringData: {kubeconfig: %q}}",
			guestSecret, h.Namespace, text)))
}

// startOperator runs test/hypershift, with a pause after each write.
func (h *hosted) startOperator(delay time.Duration, flags ...string) {
	binary, err := lab.BuildHyperShift(h.ctx)
	h.must(err)
	h.operator, err = lab.Spawn(h.Path("operator.log"), binary, append(flags,
		"-kubeconfig", h.Path("admin.kubeconfig"), "-namespace", h.Namespace, "-delay", delay.String())...)
	h.must(err)
	h.t.Cleanup(h.operator.Kill)
}

func (h *hosted) stopOperator() { h.operator.Kill() }

// written counts how often the rotation has written a Secret.
func (h *hosted) written(secret string) int {
	return strings.Count(h.operator.Output(), "wrote "+secret+"\n")
}

// regenerated checks how often the operator has replaced the customer's signer and leaf, and that of the other class.
func (h *hosted) regenerated(times int, others ...int) {
	h.t.Helper()
	h.stopOperator()
	if h.written(customerSigner) != 1+times || h.written(customerLeaf) != 1+times ||
		h.written(sreLeaf) != 1+append(others, 0)[0] {
		h.t.Errorf("after %d revocations, the operator has logged:\n%s", times, h.operator.Output())
	}
}

func (h *hosted) addDeployment(name string, replicas int) {
	h.must(h.Lab.Apply(h.ctx, fmt.Sprintf(`{apiVersion: apps/v1, kind: Deployment, metadata: {name: %s, namespace: %s},
  spec: {replicas: %d, selector: {matchLabels: {app: %[1]s}},
    template: {metadata: {labels: {app: %[1]s}}, spec: {containers: [{name: c, image: c}]}}}}`, name, h.Namespace, replicas)))
}

// addPod makes a pod whose API server is at a loopback port. With port 0, it gets no IP.
func (h *hosted) addPod(name string, port int) { h.addPodOf("kube-apiserver", "client", name, port) }

func (h *hosted) addPodOf(app, portName, name string, port int) {
	pods := h.Lab.Core.Pods(h.Namespace)
	pod, err := pods.Create(h.ctx, &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"app": app},
			Finalizers: []string{"example.com/kubelet"}},
		Spec: corev1.PodSpec{Containers: []corev1.Container{{
			Name: "c", Image: "c", Ports: []corev1.ContainerPort{{Name: "metrics", ContainerPort: 1},
				{Name: portName, ContainerPort: int32(max(port, 2))}},
		}}},
	}, metav1.CreateOptions{})
	if err == nil && port != 0 {
		pod.Status.Phase, pod.Status.PodIP = corev1.PodRunning, "127.0.0.1"
		_, err = pods.UpdateStatus(h.ctx, pod, metav1.UpdateOptions{})
	}
	h.must(err)
}

func (h *hosted) terminatePod(name string) {
	h.must(h.Lab.Core.Pods(h.Namespace).Delete(h.ctx, name, metav1.DeleteOptions{}))
}

func (h *hosted) removePod(name string) {
	h.terminatePod(name)
	_, err := h.Lab.Core.Pods(h.Namespace).Patch(h.ctx, name, types.MergePatchType,
		[]byte(`{"metadata":{"finalizers":null}}`), metav1.PatchOptions{})
	h.must(err)
}

// request creates an object, and returns its UID.
func (h *hosted) request(name, class string) string {
	h.t.Helper()
	object, err := h.requests.Create(h.ctx, &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": "certificates.hypershift.openshift.io/v1alpha1", "kind": kube.RequestKind,
		"metadata": map[string]any{"name": name}, "spec": map[string]any{"signerClass": class},
	}}, metav1.CreateOptions{})
	h.must(err)
	return string(object.GetUID())
}

func (h *hosted) object(name string) (request kube.Request) {
	object, err := h.requests.Get(h.ctx, name, metav1.GetOptions{})
	h.must(err)
	h.must(runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &request))
	return request
}

// awaitCondition waits until "STATUS REASON MESSAGE" of a condition has this text.
func (h *hosted) awaitCondition(name, conditionType, text string) {
	h.t.Helper()
	h.eventually(func() error {
		conditions := h.object(name).Status.Conditions
		if c := meta.FindStatusCondition(conditions, conditionType); c == nil ||
			!strings.Contains(fmt.Sprintln(c.Status, c.Reason, c.Message), text) {
			return fmt.Errorf("%s lacks %q: %v", conditionType, text, conditions)
		}
		return nil
	})
}

// eventReasons returns those of an object's Events, in order.
func (h *hosted) eventReasons(uid string) string {
	events, err := h.Lab.Core.Events(h.Namespace).List(h.ctx,
		metav1.ListOptions{FieldSelector: "involvedObject.uid=" + uid})
	h.must(err)
	var reasons []string
	for _, e := range events.Items {
		reasons = append(reasons, strings.TrimPrefix(e.Reason, "CertificateRevocation"))
	}
	return strings.Join(reasons, " ")
}

func (h *hosted) pods() []*lab.Replica { return h.Lab.Replicas[:2] }
