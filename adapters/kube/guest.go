package kube

import (
	"context"
	"net/http"
	"net/url"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"

	pb "github.com/purser/purser/proto/purser/v1"
)

const delegatedAuthConfigMap = "extension-apiserver-authentication"

// linkLife lets the calls at the end of a revocation share a connection, and leaves none open to an idle cluster.
const linkLife = time.Second

// link is the way to one replica, with Purser's credentials as of one survey.
type link struct {
	surveyed, config *rest.Config
	client           *http.Client
}

// toReplica returns a copy of config for one replica. As for probes, proxy-url counts, and HTTPS_PROXY does not.
func toReplica(config *rest.Config, address string) *rest.Config {
	config = rest.CopyConfig(config)
	if config.Host = "https://" + address; config.Proxy == nil {
		config.Proxy = func(*http.Request) (*url.URL, error) { return nil, nil } // this also keeps client-go from caching the transport
	}
	return config
}

func (s *APIServers) linkTo(replica *pb.Replica) (*link, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	host := "https://" + replica.GetAddress()
	if l := s.link; l != nil && l.surveyed == s.config && l.config.Host == host {
		return l, nil
	}
	l := &link{surveyed: s.config, config: toReplica(s.config, replica.GetAddress())}
	var err error
	if l.client, err = fencedClient(l.config); err != nil {
		return nil, err
	}
	s.link = l
	time.AfterFunc(linkLife, func() {
		s.mu.Lock()
		if s.link == l {
			s.link = nil
		}
		s.mu.Unlock()
		s.closeIfDropped(l)
	})
	return l, nil
}

func (s *APIServers) closeIfDropped(l *link) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.link != l {
		utilnet.CloseIdleConnectionsFor(l.client.Transport)
	}
}

// callReplica sends a request straight to one replica.
func callReplica[T any](ctx context.Context, s *APIServers, replica *pb.Replica, request func(context.Context, *rest.Config, *http.Client) (T, error)) (T, error) {
	return call(ctx, "https://"+replica.GetAddress(), func(ctx context.Context) (result T, err error) {
		l, err := s.linkTo(replica)
		if err != nil {
			return result, err
		}
		defer s.closeIfDropped(l)
		return request(ctx, l.config, l.client)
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
	return s.updateDelegatedAuth(ctx, via, configMap, nil)
}

// RehearseDelegatedAuth is PutDelegatedAuth as a server-side dry run.
func (s *APIServers) RehearseDelegatedAuth(ctx context.Context, via *pb.Replica, configMap *corev1.ConfigMap) error {
	return s.updateDelegatedAuth(ctx, via, configMap, dryRun)
}

func (s *APIServers) updateDelegatedAuth(ctx context.Context, via *pb.Replica, configMap *corev1.ConfigMap, dryRun []string) error {
	_, err := s.onSystemConfigMaps(ctx, via, func(ctx context.Context, configMaps corev1client.ConfigMapInterface) (*corev1.ConfigMap, error) {
		return configMaps.Update(ctx, configMap, metav1.UpdateOptions{FieldManager: fieldManager, DryRun: dryRun})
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
