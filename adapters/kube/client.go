package kube

import (
	"cmp"
	"context"
	"net/http"
	"time"

	"golang.org/x/time/rate"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/dynamic"
	appsv1client "k8s.io/client-go/kubernetes/typed/apps/v1"
	authenticationv1client "k8s.io/client-go/kubernetes/typed/authentication/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"

	"github.com/purser/purser/adapters/fence"
)

const (
	callTimeout  = 10 * time.Second
	listPageSize = 200
	fieldManager = "purser"

	watchesASecond = 50
)

// Client is the connection to one cluster that holds Secrets and ConfigMaps.
// All namespaces behind one kubeconfig share it.
type Client struct {
	// config never changes. It has the contents of its files, and its transport sends the newest token.
	config *rest.Config
	// origin names the kubeconfig in messages.
	origin string
	token  *bearer

	core           corev1client.CoreV1Interface
	apps           appsv1client.AppsV1Interface
	metadata       metadata.Interface
	dynamic        dynamic.Interface
	authentication authenticationv1client.AuthenticationV1Interface
	hub            hub
	checker        checker
	// newWatches keeps a large fleet that may not share the hub from opening a connection for each namespace at once.
	newWatches *rate.Limiter
}

// Connect reads a kubeconfig once, for a caller that does not outlive its credentials. Others use Open.
func Connect(path string) (*Client, error) {
	loaded, _, err := load(path)
	if err != nil {
		return nil, err
	}
	return loaded.connect()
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
	var errs [5]error
	c.core, errs[0] = corev1client.NewForConfigAndClient(config, httpClient)
	c.apps, errs[1] = appsv1client.NewForConfigAndClient(config, httpClient)
	c.metadata, errs[2] = metadata.NewForConfigAndClient(config, httpClient)
	c.dynamic, errs[3] = dynamic.NewForConfigAndClient(config, httpClient)
	c.authentication, errs[4] = authenticationv1client.NewForConfigAndClient(config, httpClient)
	return c, cmp.Or(errs[:]...)
}

func fencedClient(config *rest.Config) (*http.Client, error) {
	transport, err := rest.TransportFor(config)
	return &http.Client{Transport: fence.Transport{Next: transport}, Timeout: config.Timeout}, err
}

// Host returns the kubeconfig's server.
func (c *Client) Host() string { return c.config.Host }

// call bounds a request.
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

// callIn is call, with errors that give the way out.
func callIn[T any](ctx context.Context, n *Namespace, request func(context.Context) (T, error)) (T, error) {
	result, err := call(ctx, n.client.config.Host, request)
	return result, n.client.advise(err, n.rights)
}

// GetNamespace reads the namespace itself.
func (n *Namespace) GetNamespace(ctx context.Context) (*corev1.Namespace, error) {
	return callIn(ctx, n, func(ctx context.Context) (*corev1.Namespace, error) {
		return n.client.core.Namespaces().Get(ctx, n.name, metav1.GetOptions{})
	})
}

// GetSecret reads a Secret.
func (n *Namespace) GetSecret(ctx context.Context, name string) (*corev1.Secret, error) {
	return callIn(ctx, n, func(ctx context.Context) (*corev1.Secret, error) {
		return n.client.core.Secrets(n.name).Get(ctx, name, metav1.GetOptions{})
	})
}

// ListSecrets reads every page of one consistent list.
func (n *Namespace) ListSecrets(ctx context.Context, labelSelector string) ([]corev1.Secret, error) {
	var secrets []corev1.Secret
	for options := (metav1.ListOptions{LabelSelector: labelSelector, Limit: listPageSize}); ; {
		page, err := callIn(ctx, n, func(ctx context.Context) (*corev1.SecretList, error) {
			return n.client.core.Secrets(n.name).List(ctx, options)
		})
		if err != nil {
			return nil, err
		}
		secrets = append(secrets, page.Items...)
		if options.Continue = page.Continue; options.Continue == "" {
			return secrets, nil
		}
	}
}

// PutSecret creates a Secret, or updates the version that it names.
func (n *Namespace) PutSecret(ctx context.Context, secret *corev1.Secret) error {
	return n.client.advise(put(ctx, n.client.config.Host, n.client.core.Secrets(n.name), secret), n.rights)
}

// DeleteSecret deletes the version that the Secret names.
func (n *Namespace) DeleteSecret(ctx context.Context, secret *corev1.Secret) error {
	_, err := callIn(ctx, n, func(ctx context.Context) (struct{}, error) {
		only := &metav1.Preconditions{UID: &secret.UID, ResourceVersion: &secret.ResourceVersion}
		return struct{}{}, n.client.core.Secrets(n.name).Delete(ctx, secret.Name, metav1.DeleteOptions{Preconditions: only})
	})
	return err
}

// GetConfigMap reads a ConfigMap.
func (n *Namespace) GetConfigMap(ctx context.Context, name string) (*corev1.ConfigMap, error) {
	return callIn(ctx, n, func(ctx context.Context) (*corev1.ConfigMap, error) {
		return n.client.core.ConfigMaps(n.name).Get(ctx, name, metav1.GetOptions{})
	})
}

// PutConfigMap creates a ConfigMap, or updates the version that it names.
func (n *Namespace) PutConfigMap(ctx context.Context, configMap *corev1.ConfigMap) error {
	return n.client.advise(put(ctx, n.client.config.Host, n.client.core.ConfigMaps(n.name), configMap), n.rights)
}

type writer[T metav1.Object] interface {
	Create(context.Context, T, metav1.CreateOptions) (T, error)
	Update(context.Context, T, metav1.UpdateOptions) (T, error)
}

// put leaves the object as it was stored, which a webhook may have changed.
func put[O corev1.Secret | corev1.ConfigMap | corev1.Event, T interface {
	*O
	metav1.Object
}](ctx context.Context, host string, w writer[T], object T) error {
	stored, err := call(ctx, host, func(ctx context.Context) (T, error) {
		if object.GetResourceVersion() == "" {
			return w.Create(ctx, object, metav1.CreateOptions{FieldManager: fieldManager})
		}
		return w.Update(ctx, object, metav1.UpdateOptions{FieldManager: fieldManager})
	})
	if err == nil {
		*object = *stored
	}
	return err
}
