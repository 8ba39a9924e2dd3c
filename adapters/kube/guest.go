package kube

import (
	"context"
	"net/http"
	"net/url"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/apimachinery/pkg/util/sets"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	discoveryv1client "k8s.io/client-go/kubernetes/typed/discovery/v1"
	"k8s.io/client-go/rest"

	pb "github.com/purser/purser/proto/purser/v1"
)

const delegatedAuthConfigMap = "extension-apiserver-authentication"

// callReplica sends a request straight to one replica, with Purser's
// credentials, on a connection that it closes again.
func callReplica[T any](ctx context.Context, s *APIServers, replica *pb.Replica, request func(context.Context, *rest.Config, *http.Client) (T, error)) (T, error) {
	s.mu.Lock()
	config := rest.CopyConfig(s.config)
	s.mu.Unlock()
	config.Host = "https://" + replica.GetAddress()
	// A proxy function also keeps client-go from caching the transport.
	config.Proxy = func(*http.Request) (*url.URL, error) { return nil, nil }
	return call(ctx, config.Host, func(ctx context.Context) (result T, err error) {
		client, err := fencedClient(config)
		if err != nil {
			return result, err
		}
		defer utilnet.CloseIdleConnectionsFor(client.Transport)
		return request(ctx, config, client)
	})
}

// CountAdvertised counts the addresses in the EndpointSlice default/kubernetes.
func (s *APIServers) CountAdvertised(ctx context.Context, via *pb.Replica) (int, error) {
	return callReplica(ctx, s, via, func(ctx context.Context, config *rest.Config, httpClient *http.Client) (int, error) {
		client, err := discoveryv1client.NewForConfigAndClient(config, httpClient)
		if err != nil {
			return 0, err
		}
		slice, err := client.EndpointSlices(metav1.NamespaceDefault).Get(ctx, "kubernetes", metav1.GetOptions{})
		if err != nil {
			return 0, err
		}
		addresses := sets.New[string]()
		for _, endpoint := range slice.Endpoints {
			addresses.Insert(endpoint.Addresses...)
		}
		return addresses.Len(), nil
	})
}

// GetDelegatedAuth reads the ConfigMap from which the cluster's other servers take their client CAs.
func (s *APIServers) GetDelegatedAuth(ctx context.Context, via *pb.Replica) (*corev1.ConfigMap, error) {
	return s.onSystemConfigMaps(ctx, via, func(ctx context.Context, configMaps corev1client.ConfigMapInterface) (*corev1.ConfigMap, error) {
		return configMaps.Get(ctx, delegatedAuthConfigMap, metav1.GetOptions{})
	})
}

// PutDelegatedAuth updates the version that configMap names.
func (s *APIServers) PutDelegatedAuth(ctx context.Context, via *pb.Replica, configMap *corev1.ConfigMap) error {
	_, err := s.onSystemConfigMaps(ctx, via, func(ctx context.Context, configMaps corev1client.ConfigMapInterface) (*corev1.ConfigMap, error) {
		return configMaps.Update(ctx, configMap, metav1.UpdateOptions{FieldManager: fieldManager})
	})
	return err
}

func (s *APIServers) onSystemConfigMaps(ctx context.Context, via *pb.Replica, request func(context.Context, corev1client.ConfigMapInterface) (*corev1.ConfigMap, error)) (*corev1.ConfigMap, error) {
	return callReplica(ctx, s, via, func(ctx context.Context, config *rest.Config, httpClient *http.Client) (*corev1.ConfigMap, error) {
		client, err := corev1client.NewForConfigAndClient(config, httpClient)
		if err != nil {
			return nil, err
		}
		return request(ctx, client.ConfigMaps(metav1.NamespaceSystem))
	})
}
