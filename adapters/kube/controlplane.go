package kube

import (
	"context"

	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/purser/purser/fsm/trust"
)

// This file reads the other objects of a hosted control plane.

// PKIOperator is the Deployment that runs HyperShift's revocation controller.
const PKIOperator = "control-plane-pki-operator"

var (
	approvalsResource     = requestsResource.GroupVersion().WithResource("certificatesigningrequestapprovals")
	controlPlanesResource = schema.GroupVersionResource{
		Group: "hypershift.openshift.io", Version: "v1beta1", Resource: "hostedcontrolplanes",
	}
)

// HasPKIOperator reports whether the namespace has that Deployment, at whatever scale.
func (n *Namespace) HasPKIOperator(ctx context.Context) (bool, error) {
	_, err := call(ctx, n.client.config.Host, func(ctx context.Context) (metav1.Object, error) {
		return n.client.apps.Deployments(n.name).Get(ctx, PKIOperator, metav1.GetOptions{})
	})
	if apierrors.IsNotFound(err) && !apierrors.IsUnexpectedServerError(err) { // a proxy's 404 says nothing
		return false, nil
	}
	return err == nil, n.client.advise(describeBriefly(n.client.Host(), err), HyperShiftRights)
}

// listCustom finds no object where the CRD is missing.
func (n *Namespace) listCustom(
	ctx context.Context, resource schema.GroupVersionResource,
) ([]unstructured.Unstructured, error) {
	list, err := call(ctx, n.client.config.Host, func(ctx context.Context) (*unstructured.UnstructuredList, error) {
		return n.client.dynamic.Resource(resource).Namespace(n.name).List(ctx, metav1.ListOptions{})
	})
	switch {
	case apierrors.IsNotFound(err):
		return nil, nil
	case err != nil:
		return nil, n.client.advise(err, HyperShiftRights)
	}
	return list.Items, nil
}

// GetPausedUntil returns empty strings if the namespace has no HostedControlPlane.
func (n *Namespace) GetPausedUntil(ctx context.Context) (name, pausedUntil string, err error) {
	planes, err := n.listCustom(ctx, controlPlanesResource)
	if len(planes) == 0 {
		return "", "", err
	}
	pausedUntil, _, err = unstructured.NestedString(planes[0].Object, "spec", "pausedUntil")
	return planes[0].GetName(), pausedUntil, err
}

// ListSigningApprovals returns the names of the namespace's CertificateSigningRequestApprovals.
func (n *Namespace) ListSigningApprovals(ctx context.Context) (names []string, _ error) {
	approvals, err := n.listCustom(ctx, approvalsResource)
	for _, approval := range approvals {
		names = append(names, approval.GetName())
	}
	return names, err
}

// EachSigningRequest visits the CertificateSigningRequests of the whole cluster, one at a time.
func (n *Namespace) EachSigningRequest(
	ctx context.Context, visit func(*certificatesv1.CertificateSigningRequest),
) error {
	_, err := call(ctx, n.client.config.Host, func(ctx context.Context) (metav1.ListMeta, error) {
		request := n.client.certificates.RESTClient().Get().Resource("certificatesigningrequests")
		return streamList(ctx, request.SetHeader("Accept", "application/json"), visit)
	})
	return n.client.advise(err, HyperShiftRights)
}

// DenySigningRequest denies a request, unless it has changed.
func (n *Namespace) DenySigningRequest(ctx context.Context, request trust.SigningRequest, message string) error {
	csr := &certificatesv1.CertificateSigningRequest{
		ObjectMeta: metav1.ObjectMeta{Name: request.Name, UID: types.UID(request.UID), ResourceVersion: request.Version},
	}
	csr.Status.Conditions = []certificatesv1.CertificateSigningRequestCondition{{
		Type: certificatesv1.CertificateDenied, Status: corev1.ConditionTrue, Reason: "SignerRevoked", Message: message,
	}}
	_, err := call(ctx, n.client.config.Host, func(ctx context.Context) (metav1.Object, error) {
		options := metav1.UpdateOptions{FieldManager: fieldManager}
		return n.client.certificates.CertificateSigningRequests().UpdateApproval(ctx, request.Name, csr, options)
	})
	return n.client.advise(err, HyperShiftRights)
}

// DeleteSigningRequest deletes a request, unless it has changed. A certificate that it got meanwhile stays in sight.
func (n *Namespace) DeleteSigningRequest(ctx context.Context, request trust.SigningRequest) error {
	only := &metav1.Preconditions{UID: new(types.UID(request.UID)), ResourceVersion: &request.Version}
	_, err := call(ctx, n.client.config.Host, func(ctx context.Context) (struct{}, error) {
		requests := n.client.certificates.CertificateSigningRequests()
		return struct{}{}, requests.Delete(ctx, request.Name, metav1.DeleteOptions{Preconditions: only})
	})
	return n.client.advise(err, HyperShiftRights)
}
