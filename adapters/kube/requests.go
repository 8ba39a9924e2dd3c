package kube

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
)

// RequestKind is HyperShift's object for asking for a revocation.
const RequestKind = "CertificateRevocationRequest"

var requestsResource = schema.GroupVersionResource{
	Group: "certificates.hypershift.openshift.io", Version: "v1alpha1", Resource: "certificaterevocationrequests",
}

// Request is what Purser reads of a CertificateRevocationRequest.
type Request struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		SignerClass string `json:"signerClass"`
	} `json:"spec"`
	Status RequestStatus `json:"status"`
}

// RequestStatus is a request's status. A field that is nil is removed when it is written.
type RequestStatus struct {
	RevocationTimestamp *metav1.Time                 `json:"revocationTimestamp"`
	PreviousSigner      *corev1.LocalObjectReference `json:"previousSigner"`
	Conditions          []metav1.Condition           `json:"conditions"`
}

// WatchRequests calls seen with each request that is added, changed or deleted, until ctx ends.
// It calls blocked when a right or the CRD is missing, and with nil when the watch works.
func (n *Namespace) WatchRequests(ctx context.Context, seen func(request Request, gone bool), blocked func(error)) {
	informer[*unstructured.Unstructured, *unstructured.UnstructuredList]{
		scope:   scope{requestsResource.Resource, n.name},
		objects: n.client.dynamic.Resource(requestsResource).Namespace(n.name),
		kind:    &unstructured.Unstructured{},
		trim: func(o *unstructured.Unstructured) {
			o.SetManagedFields(nil)
			o.SetAnnotations(nil)
			o.SetLabels(nil)
		},
		failing: func(err error) {
			switch {
			case apierrors.IsNotFound(err):
				blocked(errors.New("the cluster does not define that kind: apply its CRD"))
			case err == nil || apierrors.IsForbidden(err):
				blocked(n.client.advise(describeBriefly(n.client.Host(), err), HyperShiftRights))
			}
		},
		seen: func(o *unstructured.Unstructured, gone bool) {
			var request Request
			// The CRD's schema allows no object that fails to convert.
			if runtime.DefaultUnstructuredConverter.FromUnstructured(o.Object, &request) == nil {
				seen(request, gone)
			}
		},
	}.run(ctx, n.client)
}

// PutRequestStatus writes a request's status, unless the request has changed, and returns the new resourceVersion.
func (n *Namespace) PutRequestStatus(ctx context.Context, request Request) (string, error) {
	patch, err := json.Marshal(struct {
		Metadata metav1.Preconditions `json:"metadata"`
		Status   RequestStatus        `json:"status"`
	}{metav1.Preconditions{UID: &request.UID, ResourceVersion: &request.ResourceVersion}, request.Status})
	if err != nil {
		return "", err
	}
	written, err := call(ctx, n.client.config.Host, func(ctx context.Context) (*unstructured.Unstructured, error) {
		return n.client.dynamic.Resource(requestsResource).Namespace(n.name).
			Patch(ctx, request.Name, types.MergePatchType, patch, metav1.PatchOptions{FieldManager: fieldManager}, "status")
	})
	if err != nil {
		return "", n.client.advise(err, HyperShiftRights)
	}
	return written.GetResourceVersion(), nil
}

// RequestEvent is a Kubernetes Event about a request.
type RequestEvent struct {
	// Key is part of the Event's name, which makes posting it idempotent.
	Key             string
	Reason, Message string
	Warning         bool
	Time            time.Time
}

// PostRequestEvent creates an Event, unless it exists.
func (n *Namespace) PostRequestEvent(ctx context.Context, request Request, e RequestEvent) error {
	event := &corev1.Event{
		ObjectMeta: metav1.ObjectMeta{Name: "purser." + string(request.UID) + "." + e.Key},
		InvolvedObject: corev1.ObjectReference{
			APIVersion: requestsResource.GroupVersion().String(), Kind: RequestKind,
			Namespace: n.name, Name: request.Name, UID: request.UID,
		},
		Reason: e.Reason, Message: e.Message, Source: corev1.EventSource{Component: fieldManager},
		Type: corev1.EventTypeNormal, FirstTimestamp: metav1.NewTime(e.Time), LastTimestamp: metav1.NewTime(e.Time), Count: 1,
	}
	if e.Warning {
		event.Type = corev1.EventTypeWarning
	}
	if err := put(ctx, n.client.config.Host, n.client.core.Events(n.name), event); !apierrors.IsAlreadyExists(err) {
		return err
	}
	return nil
}
