package setup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/dynamic"
	authenticationv1client "k8s.io/client-go/kubernetes/typed/authentication/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	discoveryv1client "k8s.io/client-go/kubernetes/typed/discovery/v1"
	"k8s.io/client-go/rest"

	"github.com/purser/purser/adapters/pki"
	"github.com/purser/purser/adapters/setup/kubeconfig"
	"github.com/purser/purser/deploy"
	"github.com/purser/purser/fsm/trust"
)

// admin calls the cluster with the administrator's credentials.
type admin struct {
	path   string
	config *rest.Config
	// cas sign the API servers' certificates.
	cas trust.Certs

	core           corev1client.CoreV1Interface
	discovery      discoveryv1client.DiscoveryV1Interface
	authentication authenticationv1client.AuthenticationV1Interface
	dynamic        dynamic.Interface
}

// connect makes no call.
func connect(path string) (*admin, error) {
	config, err := kubeconfig.Load(path)
	if err != nil {
		return nil, err
	}
	a := &admin{path: path, config: config}
	if a.cas, _ = pki.ParseBundle(string(config.CAData)); len(a.cas) == 0 {
		return nil, fmt.Errorf("%s has no certificate-authority, which Purser and its agents need to verify "+
			"each API server: add the cluster's CA", path)
	}
	var errs [4]error
	a.core, errs[0] = corev1client.NewForConfig(config)
	a.discovery, errs[1] = discoveryv1client.NewForConfig(config)
	a.authentication, errs[2] = authenticationv1client.NewForConfig(config)
	a.dynamic, errs[3] = dynamic.NewForConfig(config)
	if err := cmp.Or(errs[:]...); err != nil {
		return nil, fmt.Errorf("kubeconfig %s: %w", path, err)
	}
	return a, nil
}

func (a *admin) advise(err error) error {
	if apierrors.IsForbidden(err) || apierrors.IsUnauthorized(err) {
		return fmt.Errorf("%w: %s must be the kubeconfig of a cluster administrator", err, a.path)
	}
	return err
}

// checkSameCluster refuses a kubeconfig of an earlier run that shares no CA with this cluster, and cannot verify it.
func (a *admin) checkSameCluster(ctx context.Context, path string) error {
	if missing(path) {
		return nil
	}
	earlier, err := kubeconfig.Load(path)
	if err != nil {
		return fmt.Errorf("%w: delete the file, and init writes it again", err)
	}
	cas, _ := pki.ParseBundle(string(earlier.CAData))
	if !slices.ContainsFunc(cas, func(c *trust.Cert) bool { return a.cas.HasKey(c.KeyID) }) &&
		!a.verifiedBy(ctx, earlier.CAData) {
		return fmt.Errorf("%s belongs to another cluster, since its CA is not the one in %s: choose another --dir, "+
			"or delete the file if this cluster's CA was replaced", path, a.path)
	}
	return nil
}

// verifiedBy reports whether the API server still leads to an earlier CA, as after a rotation. It sends no credential.
func (a *admin) verifiedBy(ctx context.Context, cas []byte) bool {
	config := rest.AnonymousClientConfig(a.config)
	config.CAData, config.CAFile, config.Insecure = cas, "", false
	client, err := corev1client.NewForConfig(config)
	if err == nil && len(cas) > 0 {
		err = client.RESTClient().Get().AbsPath("/version").Do(ctx).Error()
		return err == nil || errors.As(err, new(apierrors.APIStatus))
	}
	return false
}

// applyRBAC is kubectl apply --server-side --force-conflicts, so it also restores rights that someone took away.
func (a *admin) applyRBAC(ctx context.Context) error {
	decoder := yaml.NewYAMLToJSONDecoder(strings.NewReader(deploy.RBAC + "\n---\n" + deploy.AgentRBAC))
	for {
		var object unstructured.Unstructured
		if err := decoder.Decode(&object); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		resource, _ := meta.UnsafeGuessKindToResource(object.GroupVersionKind())
		client := a.dynamic.Resource(resource).Namespace(object.GetNamespace())
		apply := func() error {
			_, err := client.Apply(ctx, object.GetName(), &object, metav1.ApplyOptions{FieldManager: "purser-init", Force: true})
			return err
		}
		err := apply()
		// A binding that someone replaced with one to another role cannot be updated.
		if apierrors.IsInvalid(err) && strings.HasSuffix(object.GetKind(), "RoleBinding") {
			if err = client.Delete(ctx, object.GetName(), metav1.DeleteOptions{}); err == nil {
				err = apply()
			}
		}
		if err != nil {
			return fmt.Errorf("cannot apply %s %s: %w", object.GetKind(), object.GetName(), err)
		}
	}
}
