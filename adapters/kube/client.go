package kube

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"reflect"
	"time"

	"golang.org/x/time/rate"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/dynamic"
	appsv1client "k8s.io/client-go/kubernetes/typed/apps/v1"
	authenticationv1client "k8s.io/client-go/kubernetes/typed/authentication/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"

	"github.com/purser/purser/adapters/fence"
	"github.com/purser/purser/adapters/internal/neterr"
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
	config         *rest.Config
	core           corev1client.CoreV1Interface
	apps           appsv1client.AppsV1Interface
	metadata       metadata.Interface
	dynamic        dynamic.Interface
	authentication authenticationv1client.AuthenticationV1Interface
	hub            hub
	// newWatches keeps a large fleet that may not share the hub from opening a connection for each namespace at once.
	newWatches *rate.Limiter
}

// Connect reads the current context of a kubeconfig file. With no path, it takes the credentials
// of the pod that it runs in. It makes no call, so it succeeds for a cluster that is down.
func Connect(path string) (*Client, error) {
	config, err := loadKubeconfig(path)
	if err != nil {
		return nil, err
	}
	c, err := newClient(config)
	if err != nil {
		return nil, fmt.Errorf("kubeconfig %s: %w", path, err)
	}
	return c, nil
}

func newClient(config *rest.Config) (*Client, error) {
	c := &Client{config: config, newWatches: rate.NewLimiter(watchesASecond, ownWatches)}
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

// Same reports whether two clients are of kubeconfigs that say the same.
func (c *Client) Same(other *Client) bool { return reflect.DeepEqual(c.config, other.config) }

// Host returns the kubeconfig's server.
func (c *Client) Host() string { return c.config.Host }

// call bounds a request.
func call[T any](ctx context.Context, host string, request func(context.Context) (T, error)) (T, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	result, err := request(ctx)
	return result, describe(host, err)
}

// describe words a failure the same way each time. err may be nil.
func describe(host string, err error) error {
	if err == nil {
		return nil
	}
	if u, parseErr := url.Parse(host); parseErr == nil && u.Host != "" {
		host = u.Host // without a password that the URL may have
	}
	var status apierrors.APIStatus
	switch {
	case apierrors.IsUnauthorized(err):
		return fmt.Errorf("%s refuses Purser's credentials: %w", host, err)
	case errors.As(err, &status):
		return err
	}
	return fmt.Errorf("cannot reach %s: %s", host, neterr.Describe(err))
}

// Namespace is one namespace's Secrets and ConfigMaps. It is a signing.Objects.
type Namespace struct {
	client *Client
	name   string
}

// Namespace returns a namespace of the cluster, which need not exist.
func (c *Client) Namespace(name string) *Namespace { return &Namespace{client: c, name: name} }

// GetNamespace reads the namespace itself.
func (n *Namespace) GetNamespace(ctx context.Context) (*corev1.Namespace, error) {
	return call(ctx, n.client.config.Host, func(ctx context.Context) (*corev1.Namespace, error) {
		return n.client.core.Namespaces().Get(ctx, n.name, metav1.GetOptions{})
	})
}

// GetSecret reads a Secret.
func (n *Namespace) GetSecret(ctx context.Context, name string) (*corev1.Secret, error) {
	return call(ctx, n.client.config.Host, func(ctx context.Context) (*corev1.Secret, error) {
		return n.client.core.Secrets(n.name).Get(ctx, name, metav1.GetOptions{})
	})
}

// ListSecrets reads every page of one consistent list.
func (n *Namespace) ListSecrets(ctx context.Context, labelSelector string) ([]corev1.Secret, error) {
	var secrets []corev1.Secret
	for options := (metav1.ListOptions{LabelSelector: labelSelector, Limit: listPageSize}); ; {
		page, err := call(ctx, n.client.config.Host, func(ctx context.Context) (*corev1.SecretList, error) {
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
	return put(ctx, n.client.config.Host, n.client.core.Secrets(n.name), secret)
}

// DeleteSecret deletes the version that the Secret names.
func (n *Namespace) DeleteSecret(ctx context.Context, secret *corev1.Secret) error {
	_, err := call(ctx, n.client.config.Host, func(ctx context.Context) (struct{}, error) {
		only := &metav1.Preconditions{UID: &secret.UID, ResourceVersion: &secret.ResourceVersion}
		return struct{}{}, n.client.core.Secrets(n.name).Delete(ctx, secret.Name, metav1.DeleteOptions{Preconditions: only})
	})
	return err
}

// GetConfigMap reads a ConfigMap.
func (n *Namespace) GetConfigMap(ctx context.Context, name string) (*corev1.ConfigMap, error) {
	return call(ctx, n.client.config.Host, func(ctx context.Context) (*corev1.ConfigMap, error) {
		return n.client.core.ConfigMaps(n.name).Get(ctx, name, metav1.GetOptions{})
	})
}

// PutConfigMap creates a ConfigMap, or updates the version that it names.
func (n *Namespace) PutConfigMap(ctx context.Context, configMap *corev1.ConfigMap) error {
	return put(ctx, n.client.config.Host, n.client.core.ConfigMaps(n.name), configMap)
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
