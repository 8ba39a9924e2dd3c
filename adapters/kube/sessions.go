package kube

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"github.com/purser/purser/adapters/probe"
	pb "github.com/purser/purser/proto/purser/v1"
)

// sentinelQuery selects no object. The API server ends the watch long before its TLS session ticket expires.
const sentinelQuery = "?watch=true&resourceVersion=0&fieldSelector=metadata.name%3Dpurser-sentinel&timeoutSeconds=21600"

// OpenSentinel watches whatever Purser's rights in the guarded cluster allow.
func (s *APIServers) OpenSentinel(ctx context.Context, replica *pb.Replica) (sentinel *probe.Sentinel, err error) {
	s.mu.Lock()
	config := s.config
	s.mu.Unlock()
	as := probe.Credentials{Wrap: func(next http.RoundTripper) (http.RoundTripper, error) {
		return rest.HTTPWrappersForConfig(config, next)
	}}
	tlsConfig, err := rest.TLSConfigFor(config)
	if err != nil {
		return nil, err
	} else if tlsConfig != nil {
		as.Certificate = tlsConfig.GetClientCertificate
	}
	for _, path := range []string{
		"/apis/coordination.k8s.io/v1/namespaces/kube-system/leases",
		"/api/v1/namespaces/" + s.namespace.name + "/configmaps",
	} {
		sentinel, err = probe.Watch(ctx, s.server(replica.GetAddress()), as, path+sentinelQuery)
		if !errors.Is(err, probe.StatusError(http.StatusForbidden)) {
			return sentinel, err
		}
	}
	return nil, fmt.Errorf("%w: let Purser watch Leases in kube-system, as %s does", err, PlainRights)
}

// Evict asks for the eviction of a replica's pod, unless its UID has changed.
func (s *APIServers) Evict(ctx context.Context, replica *pb.Replica, dryRun ...string) error {
	n, uid := s.namespace, types.UID(replica.GetPodUid())
	eviction := &policyv1.Eviction{
		ObjectMeta:    metav1.ObjectMeta{Namespace: n.name, Name: replica.GetPod()},
		DeleteOptions: &metav1.DeleteOptions{Preconditions: &metav1.Preconditions{UID: &uid}, DryRun: dryRun},
	}
	_, err := call(ctx, n.client.config.Host, func(ctx context.Context) (struct{}, error) {
		// client-go would wait and retry for as long as a disruption budget answers 429.
		return struct{}{}, n.client.core.RESTClient().Post().Namespace(n.name).Resource("pods").Name(replica.GetPod()).
			SubResource("eviction").Body(eviction).MaxRetries(0).Do(ctx).Error()
	})
	return n.client.advise(err, HyperShiftRights)
}
