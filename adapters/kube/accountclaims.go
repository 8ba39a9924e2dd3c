package kube

import (
	"context"
	"encoding/json"
	"errors"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
)

// AccountClaimKind is aws-account-operator's object for asking for an account.
const AccountClaimKind = "AccountClaim"

var (
	accountClaims = schema.GroupVersionResource{
		Group: "aws.managed.openshift.io", Version: "v1alpha1", Resource: "accountclaims",
	}
	definitions = schema.GroupVersionResource{
		Group: "apiextensions.k8s.io", Version: "v1", Resource: "customresourcedefinitions",
	}
)

// AccountClaim is what Purser reads of one.
type AccountClaim struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              AccountClaimSpec   `json:"spec"`
	Status            AccountClaimStatus `json:"status"`
}

// AccountClaimSpec has each field of the CRD.
type AccountClaimSpec struct {
	AccountLink string `json:"accountLink"`
	AccountOU   string `json:"accountOU"`
	AccountPool string `json:"accountPool"`
	AWS         struct {
		Regions []struct {
			Name string `json:"name"`
		} `json:"regions"`
	} `json:"aws"`
	CredentialSecret corev1.SecretReference `json:"awsCredentialSecret"`
	BYOC             bool                   `json:"byoc"`
	BYOCAccountID    string                 `json:"byocAWSAccountID"`
	BYOCSecret       corev1.SecretReference `json:"byocSecretRef"`
	CustomTags       string                 `json:"customTags"`
	FleetManager     struct {
		TrustedARN string `json:"trustedARN"`
	} `json:"fleetManagerConfig"`
	KMSKeyID    string `json:"kmsKeyId"`
	LegalEntity struct {
		ID string `json:"id"`
	} `json:"legalEntity"`
	ManualSTSMode  bool   `json:"manualSTSMode"`
	STSExternalID  string `json:"stsExternalID"`
	STSRoleARN     string `json:"stsRoleARN"`
	SupportRoleARN string `json:"supportRoleARN"`
}

// AccountClaimStatus is a claim's status.
type AccountClaimStatus struct {
	State      string                  `json:"state"`
	Conditions []AccountClaimCondition `json:"conditions"`
}

// AccountClaimCondition has other fields than metav1.Condition.
type AccountClaimCondition struct {
	Type               string      `json:"type"`
	Status             string      `json:"status"`
	Reason             string      `json:"reason,omitempty"`
	Message            string      `json:"message,omitempty"`
	LastProbeTime      metav1.Time `json:"lastProbeTime,omitzero"`
	LastTransitionTime metav1.Time `json:"lastTransitionTime,omitzero"`
}

// WatchAccountClaims calls seen with each object of any namespace that is added, changed or deleted, until ctx ends.
// It calls failing with each failure, and with nil when the watch works.
func (c *Client) WatchAccountClaims(ctx context.Context, seen func(claim AccountClaim, gone bool),
	failing func(error)) {
	informer[*unstructured.Unstructured, *unstructured.UnstructuredList]{
		scope: scope{accountClaims.Resource, ""}, objects: c.dynamic.Resource(accountClaims),
		kind: &unstructured.Unstructured{},
		trim: func(o *unstructured.Unstructured) {
			o.SetManagedFields(nil)
			o.SetAnnotations(nil)
		},
		failing: func(err error) {
			if apierrors.IsNotFound(err) {
				err = errors.New("the cluster does not define that kind: apply its CRD")
			}
			failing(c.advise(describeBriefly(c.Host(), err), AccountClaimRights))
		},
		seen: func(o *unstructured.Unstructured, gone bool) {
			var claim AccountClaim
			// The CRD's schema allows no object that fails to convert.
			if runtime.DefaultUnstructuredConverter.FromUnstructured(o.Object, &claim) == nil {
				seen(claim, gone)
			}
		},
	}.run(ctx, c)
}

// patchAccountClaim fails if the object has changed, and otherwise updates the claim's resourceVersion.
func patchAccountClaim[P any](ctx context.Context, c *Client, claim *AccountClaim, patch P,
	subresources ...string) error {
	data, err := json.Marshal(patch)
	if err != nil {
		return err
	}
	written, err := call(ctx, c.config.Host, func(ctx context.Context) (*unstructured.Unstructured, error) {
		return c.dynamic.Resource(accountClaims).Namespace(claim.Namespace).
			Patch(ctx, claim.Name, types.MergePatchType, data, metav1.PatchOptions{FieldManager: fieldManager}, subresources...)
	})
	if err == nil {
		claim.ResourceVersion = written.GetResourceVersion()
	}
	return c.advise(err, AccountClaimRights)
}

func preconditions(claim *AccountClaim) metav1.Preconditions {
	return metav1.Preconditions{UID: &claim.UID, ResourceVersion: &claim.ResourceVersion}
}

// PutAccountClaim writes the claim's finalizers and its accountLink.
func (c *Client) PutAccountClaim(ctx context.Context, claim *AccountClaim) error {
	var patch struct {
		Metadata struct {
			metav1.Preconditions
			Finalizers []string `json:"finalizers"`
		} `json:"metadata"`
		Spec struct {
			AccountLink string `json:"accountLink"`
		} `json:"spec"`
	}
	patch.Metadata.Preconditions, patch.Metadata.Finalizers = preconditions(claim), claim.Finalizers
	patch.Spec.AccountLink = claim.Spec.AccountLink
	return patchAccountClaim(ctx, c, claim, patch)
}

// PutAccountClaimStatus writes the claim's status.
func (c *Client) PutAccountClaimStatus(ctx context.Context, claim *AccountClaim) error {
	return patchAccountClaim(ctx, c, claim, struct {
		Metadata metav1.Preconditions `json:"metadata"`
		Status   AccountClaimStatus   `json:"status"`
	}{preconditions(claim), claim.Status}, "status")
}

// AccountClaimsAreGoing reports whether their CRD is being deleted, which deletes each of them.
func (c *Client) AccountClaimsAreGoing(ctx context.Context) (bool, error) {
	definition, err := call(ctx, c.config.Host, func(ctx context.Context) (*metav1.PartialObjectMetadata, error) {
		return c.metadata.Resource(definitions).Get(ctx, accountClaims.GroupResource().String(), metav1.GetOptions{})
	})
	switch {
	case apierrors.IsNotFound(err):
		return true, nil
	case err != nil:
		return false, c.advise(err, AccountClaimRights)
	}
	return definition.DeletionTimestamp != nil, nil
}
