package kube

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"net/http"
	"time"

	"golang.org/x/time/rate"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	applycorev1 "k8s.io/client-go/applyconfigurations/core/v1"
	"k8s.io/client-go/dynamic"
	appsv1client "k8s.io/client-go/kubernetes/typed/apps/v1"
	authenticationv1client "k8s.io/client-go/kubernetes/typed/authentication/v1"
	certificatesv1client "k8s.io/client-go/kubernetes/typed/certificates/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"

	"github.com/purser/purser/adapters/fence"
	"github.com/purser/purser/adapters/internal/neterr"
)

const (
	callTimeout  = 10 * time.Second
	fieldManager = "purser"

	watchesASecond = 50
)

// Client is the connection to one cluster that holds Secrets and ConfigMaps.
// All namespaces behind one kubeconfig share it.
type Client struct {
	// config never changes. Its files are inlined, and its transport sends the newest token.
	config *rest.Config
	// origin names the kubeconfig in messages.
	origin string
	token  *bearer

	core           corev1client.CoreV1Interface
	apps           appsv1client.AppsV1Interface
	metadata       metadata.Interface
	dynamic        dynamic.Interface
	authentication authenticationv1client.AuthenticationV1Interface
	certificates   certificatesv1client.CertificatesV1Interface
	hub            hub
	checker        checker
	// newWatches limits how fast namespaces open their own watches, for when many are not allowed the shared watch.
	newWatches *rate.Limiter
}

func newClient(config *rest.Config, origin string, token *bearer) (*Client, error) {
	c := &Client{
		config: config, origin: origin, token: token,
		checker: checker{token: token}, newWatches: rate.NewLimiter(watchesASecond, ownWatches),
	}
	config = rest.CopyConfig(config) // client-go may change its own
	httpClient, err := fencedClient(config)
	if err != nil {
		return nil, err
	}
	var errs [6]error
	c.core, errs[0] = corev1client.NewForConfigAndClient(config, httpClient)
	c.apps, errs[1] = appsv1client.NewForConfigAndClient(config, httpClient)
	c.metadata, errs[2] = metadata.NewForConfigAndClient(config, httpClient)
	c.dynamic, errs[3] = dynamic.NewForConfigAndClient(config, httpClient)
	c.authentication, errs[4] = authenticationv1client.NewForConfigAndClient(config, httpClient)
	c.certificates, errs[5] = certificatesv1client.NewForConfigAndClient(config, httpClient)
	return c, cmp.Or(errs[:]...)
}

func fencedClient(config *rest.Config) (*http.Client, error) {
	transport, err := rest.TransportFor(config)
	return &http.Client{Transport: readAgain(fence.Transport{Next: transport}), Timeout: config.Timeout}, err
}

// readAgain repeats a read or a dry run at once if its connection was closed, as by an agent that ends sessions.
// client-go would wait a second before a read, and would not repeat a dry run.
func readAgain(next http.RoundTripper) http.RoundTripper {
	return middleware{next, func(request *http.Request) (*http.Response, error) {
		response, err := next.RoundTrip(request)
		if !neterr.Closed(err) {
			return response, err
		}
		switch {
		case request.Method == http.MethodGet:
		case request.URL.Query().Get("dryRun") == metav1.DryRunAll && request.GetBody != nil:
			request = request.Clone(request.Context())
			if request.Body, err = request.GetBody(); err != nil {
				return nil, err
			}
		default:
			return response, err
		}
		return next.RoundTrip(request)
	}}
}

// middleware is a RoundTripper that client-go can unwrap, to close the idle connections of next.
type middleware struct {
	next      http.RoundTripper
	roundTrip func(*http.Request) (*http.Response, error)
}

func (m middleware) RoundTrip(r *http.Request) (*http.Response, error) { return m.roundTrip(r) }
func (m middleware) WrappedRoundTripper() http.RoundTripper            { return m.next }

// Host returns the kubeconfig's server.
func (c *Client) Host() string { return c.config.Host }

// call runs a request with a timeout, and normalizes its error.
func call[T any](ctx context.Context, host string, request func(context.Context) (T, error)) (T, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	result, err := request(ctx)
	return result, describe(host, err)
}

// Namespace is one namespace's Secrets and ConfigMaps. It is a signing.Objects.
type Namespace struct {
	client *Client
	name   string
	// rights names the manifest that grants what Purser needs in the namespace. It may be empty.
	rights string
}

// Namespace returns a namespace of the cluster, which need not exist.
func (c *Client) Namespace(name string) *Namespace { return &Namespace{client: c, name: name} }

// WithRights returns the namespace with errors that name the manifest that has a missing right.
func (n *Namespace) WithRights(manifest string) *Namespace {
	return &Namespace{client: n.client, name: n.name, rights: manifest}
}

type getter[T any] func(context.Context, string, metav1.GetOptions) (T, error)

// get reads an object of the namespace's cluster, and adds advice to an error.
func get[T any](ctx context.Context, n *Namespace, read getter[T], name string) (T, error) {
	object, err := call(ctx, n.client.config.Host, func(ctx context.Context) (T, error) {
		return read(ctx, name, metav1.GetOptions{})
	})
	return object, n.client.advise(err, n.rights)
}

// GetNamespace reads the namespace itself.
func (n *Namespace) GetNamespace(ctx context.Context) (*corev1.Namespace, error) {
	return get(ctx, n, n.client.core.Namespaces().Get, n.name)
}

// GetSecret reads a Secret.
func (n *Namespace) GetSecret(ctx context.Context, name string) (*corev1.Secret, error) {
	return get(ctx, n, n.client.core.Secrets(n.name).Get, name)
}

// PutSecret creates a Secret or, if it has a resourceVersion, updates that version.
func (n *Namespace) PutSecret(ctx context.Context, secret *corev1.Secret, dryRun ...string) error {
	return n.client.advise(put(ctx, n.client.config.Host, n.client.core.Secrets(n.name), secret, dryRun...), n.rights)
}

// DeleteSecret deletes a Secret, unless its UID or resourceVersion has changed.
func (n *Namespace) DeleteSecret(ctx context.Context, secret *corev1.Secret) error {
	_, err := call(ctx, n.client.config.Host, func(ctx context.Context) (struct{}, error) {
		only := &metav1.Preconditions{UID: &secret.UID, ResourceVersion: &secret.ResourceVersion}
		return struct{}{}, n.client.core.Secrets(n.name).Delete(ctx, secret.Name, metav1.DeleteOptions{Preconditions: only})
	})
	return n.client.advise(err, n.rights)
}

// GetConfigMap reads a ConfigMap.
func (n *Namespace) GetConfigMap(ctx context.Context, name string) (*corev1.ConfigMap, error) {
	return get(ctx, n, n.client.core.ConfigMaps(n.name).Get, name)
}

// PutConfigMap creates a ConfigMap or, if it has a resourceVersion, updates that version.
func (n *Namespace) PutConfigMap(ctx context.Context, configMap *corev1.ConfigMap, dryRun ...string) error {
	err := put(ctx, n.client.config.Host, n.client.core.ConfigMaps(n.name), configMap, dryRun...)
	return n.client.advise(err, n.rights)
}

// ApplyConfigMapKey sets one key by server-side apply, and creates the ConfigMap if it is missing.
func (n *Namespace) ApplyConfigMapKey(ctx context.Context, name, key, value string) error {
	_, err := call(ctx, n.client.config.Host, func(ctx context.Context) (*corev1.ConfigMap, error) {
		sum := sha256.Sum256([]byte(key)) // a manager's name may be shorter than a key
		options := metav1.ApplyOptions{FieldManager: fmt.Sprintf("purser-agent-%x", sum[:8]), Force: true}
		data := applycorev1.ConfigMap(name, n.name).WithData(map[string]string{key: value})
		return n.client.core.ConfigMaps(n.name).Apply(ctx, data, options)
	})
	return n.client.advise(err, n.rights)
}

// byName selects one object. A watch with these options starts after the given resourceVersion.
func byName(name, version string) metav1.ListOptions {
	selector := fields.OneTermEqualSelector("metadata.name", name)
	return metav1.ListOptions{FieldSelector: selector.String(), ResourceVersion: version}
}

type writer[T metav1.Object] interface {
	Create(context.Context, T, metav1.CreateOptions) (T, error)
	Update(context.Context, T, metav1.UpdateOptions) (T, error)
}

// put creates or updates an object, and overwrites it with the stored version, which a webhook may have changed.
func put[O corev1.Secret | corev1.ConfigMap | corev1.Event, T interface {
	*O
	metav1.Object
}](ctx context.Context, host string, w writer[T], object T, dryRun ...string) error {
	stored, err := call(ctx, host, func(ctx context.Context) (T, error) {
		if object.GetResourceVersion() == "" {
			return w.Create(ctx, object, metav1.CreateOptions{FieldManager: fieldManager, DryRun: dryRun})
		}
		return w.Update(ctx, object, metav1.UpdateOptions{FieldManager: fieldManager, DryRun: dryRun})
	})
	if err == nil {
		*object = *stored
	}
	return err
}
