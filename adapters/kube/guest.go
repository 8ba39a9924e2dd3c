package kube

import (
	"cmp"
	"context"
	"net/http"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	coordinationv1client "k8s.io/client-go/kubernetes/typed/coordination/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	discoveryv1client "k8s.io/client-go/kubernetes/typed/discovery/v1"
	"k8s.io/client-go/rest"

	pb "github.com/purser/purser/proto/purser/v1"
)

const delegatedAuthConfigMap = "extension-apiserver-authentication"

// linkLife is how long a link is cached. The last calls of a revocation share a connection, and none stays open idle.
const linkLife = time.Second

// link is a connection to one API server replica.
type link struct {
	// credentials is the config that the link was made from.
	credentials  *rest.Config
	address      string
	transport    http.RoundTripper
	core         corev1client.CoreV1Interface
	coordination coordinationv1client.CoordinationV1Interface
	discovery    discoveryv1client.DiscoveryV1Interface
}

// newLink makes no call. Like a probe, a link honours the kubeconfig's proxy-url and ignores HTTPS_PROXY.
func newLink(credentials *rest.Config, address string) (*link, error) {
	config := rest.CopyConfig(credentials)
	if config.Host = "https://" + address; config.Proxy == nil {
		config.Proxy = http.ProxyURL(nil) // this also stops client-go from caching the transport
	}
	httpClient, err := fencedClient(config)
	if err != nil {
		return nil, err
	}
	l := &link{credentials: credentials, address: address, transport: httpClient.Transport}
	var errs [3]error
	l.core, errs[0] = corev1client.NewForConfigAndClient(config, httpClient)
	l.coordination, errs[1] = coordinationv1client.NewForConfigAndClient(config, httpClient)
	l.discovery, errs[2] = discoveryv1client.NewForConfigAndClient(config, httpClient)
	return l, cmp.Or(errs[:]...)
}

// linkTo returns the cached link if its credentials still match, and otherwise caches a new link.
func (s *APIServers) linkTo(replica *pb.Replica) (*link, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if l := s.links[replica.GetAddress()]; l != nil && l.credentials == s.config {
		return l, nil
	}
	l, err := newLink(s.config, replica.GetAddress())
	if err != nil {
		return nil, err
	}
	s.links[l.address] = l
	time.AfterFunc(linkLife, func() {
		s.mu.Lock()
		if s.links[l.address] == l {
			delete(s.links, l.address)
		}
		s.mu.Unlock()
		s.closeIfDropped(l)
	})
	return l, nil
}

func (s *APIServers) closeIfDropped(l *link) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.links[l.address] != l {
		utilnet.CloseIdleConnectionsFor(l.transport)
	}
}

// callReplica sends a request straight to one replica.
func callReplica[T any](
	ctx context.Context, s *APIServers, replica *pb.Replica, request func(context.Context, *link) (T, error),
) (T, error) {
	return call(ctx, "https://"+replica.GetAddress(), func(ctx context.Context) (result T, err error) {
		l, err := s.linkTo(replica)
		if err != nil {
			return result, err
		}
		defer s.closeIfDropped(l)
		return request(ctx, l)
	})
}

// GetDelegatedAuth reads the ConfigMap from which the cluster's other servers take their client CAs.
func (s *APIServers) GetDelegatedAuth(ctx context.Context, via *pb.Replica) (*corev1.ConfigMap, error) {
	return callReplica(ctx, s, via, func(ctx context.Context, l *link) (*corev1.ConfigMap, error) {
		return l.core.ConfigMaps(metav1.NamespaceSystem).Get(ctx, delegatedAuthConfigMap, metav1.GetOptions{})
	})
}

// PutDelegatedAuth updates that ConfigMap, unless its resourceVersion has changed.
func (s *APIServers) PutDelegatedAuth(
	ctx context.Context, via *pb.Replica, configMap *corev1.ConfigMap, dryRun ...string,
) error {
	options := metav1.UpdateOptions{FieldManager: fieldManager, DryRun: dryRun}
	_, err := callReplica(ctx, s, via, func(ctx context.Context, l *link) (*corev1.ConfigMap, error) {
		return l.core.ConfigMaps(metav1.NamespaceSystem).Update(ctx, configMap, options)
	})
	return err
}
