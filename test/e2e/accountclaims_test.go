package e2e

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/purser/purser/test/lab"
)

var claimCRD = flag.String("claim-crd", "",
	"a file with another definition of AccountClaim, such as the operator's own")

const minimalClaimCRD = `apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: accountclaims.aws.managed.openshift.io}
spec:
  group: aws.managed.openshift.io
  names: {kind: AccountClaim, plural: accountclaims}
  scope: Namespaced
  versions:
    - {name: v1alpha1, served: true, storage: true, subresources: {status: {}},
       schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}
`

func TestAnAccountClaimObject(t *testing.T) {
	t.Parallel()
	s := unservedAWSSite(t, oneAccount+", watchClaims: true")
	crd := []byte(minimalClaimCRD)
	rbac, err := lab.Manifest("accountclaims-rbac.yaml")
	if s.must(err); *claimCRD != "" {
		crd, err = os.ReadFile(*claimCRD)
	}
	s.must(errors.Join(err, s.Lab.Apply(s.ctx, string(crd)),
		s.Lab.Apply(s.ctx, strings.ReplaceAll(rbac, "purser-system", s.Namespace))))
	client := s.Lab.Dynamic.Resource(schema.GroupVersionResource{
		Group: "aws.managed.openshift.io", Version: "v1alpha1", Resource: "accountclaims",
	}).Namespace(s.tenant)
	apply := func(name, more string) {
		s.eventually(func() error {
			return s.Lab.Apply(s.ctx, fmt.Sprintf(`apiVersion: aws.managed.openshift.io/v1alpha1
kind: AccountClaim
metadata: {name: %[1]s, namespace: %[2]s}
spec: {accountLink: "", aws: {regions: [{name: us-east-1}]}, legalEntity: {id: acme, name: Acme},
  awsCredentialSecret: {name: %[1]s, namespace: %[2]s}, %[3]s}`, name, s.tenant, more))
		})
	}
	await := func(name, text string) {
		t.Helper()
		s.eventually(func() error {
			object, err := client.Get(s.ctx, name, metav1.GetOptions{})
			if err == nil && !strings.Contains(fmt.Sprint(object.Object["status"]), text) {
				return fmt.Errorf("the status of %s lacks %q: %v", name, text, object.Object["status"])
			}
			return err
		})
	}
	awaitGone := func(name string) {
		t.Helper()
		s.eventually(func() error {
			if object, err := client.Get(s.ctx, name, metav1.GetOptions{}); !apierrors.IsNotFound(err) {
				return errors.Join(fmt.Errorf("%v is still there", object), err)
			}
			return nil
		})
	}
	apply("encrypted", "kmsKeyId: mine")
	apply("first", "")
	s.must(s.Serve(s.ctx))
	await("encrypted", "spec.kmsKeyId")
	await("first", "state:Ready")
	id := s.awaitOne("claim", "list").AWSAccountID
	_, tenant := s.key("first", id)
	s.must(lab.FillBucket(s.ctx, tenant, "tenant"))

	s.must(client.Delete(s.ctx, "first", metav1.DeleteOptions{}))
	awaitGone("first")
	if s.says("claim get "+s.tenant+".first", "Released"); len(s.keys(id)) > 0 || s.buckets(id) != "" {
		t.Fatalf("it has the keys %q and the buckets %q", s.keys(id), s.buckets(id))
	}

	apply("second", "")
	await("second", "state:Ready")
	s.must(s.Lab.Dynamic.Resource(schema.GroupVersionResource{
		Group: "apiextensions.k8s.io", Version: "v1", Resource: "customresourcedefinitions",
	}).Delete(s.ctx, "accountclaims.aws.managed.openshift.io", metav1.DeleteOptions{}))
	awaitGone("second")
	s.says("claim get "+s.tenant+".second", "is Ready")
	s.key("second", id)

	// The object comes back with its CRD, and adopts the claim.
	s.eventually(func() error {
		if _, err := client.List(s.ctx, metav1.ListOptions{}); !apierrors.IsNotFound(err) {
			return errors.New("the CRD is still there")
		}
		return nil
	})
	s.must(s.Lab.Apply(s.ctx, string(crd)))
	apply("second", "")
	await("second", "state:Ready")
	s.says("history claim/"+s.tenant+".second", "adopt")
}
