package kube

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/purser/purser/fsm/trust"
	pb "github.com/purser/purser/proto/purser/v1"
)

// This file finds a cluster's API servers in its EndpointSlice, identity Leases and pods.

const (
	identityLeases = "apiserver.kubernetes.io/identity=kube-apiserver"
	// staticPods selects the mirror pods of kubeadm's static manifests.
	staticPods = "component=kube-apiserver"
)

// ListAdvertised returns the addresses in the EndpointSlice default/kubernetes.
func (s *APIServers) ListAdvertised(ctx context.Context, via *pb.Replica) (listed []trust.Listed, _ error) {
	slice, err := callReplica(ctx, s, via, func(ctx context.Context, l *link) (*discoveryv1.EndpointSlice, error) {
		return l.discovery.EndpointSlices(metav1.NamespaceDefault).Get(ctx, "kubernetes", metav1.GetOptions{})
	})
	if err != nil {
		return nil, err
	}
	addresses := sets.New[string]()
	for _, endpoint := range slice.Endpoints {
		addresses.Insert(endpoint.Addresses...)
	}
	for _, address := range sets.List(addresses) {
		listed = append(listed, trust.Listed{Name: address, Hosts: []string{address}})
	}
	return listed, nil
}

// ListLeases returns the API servers by their identity Leases.
func (s *APIServers) ListLeases(ctx context.Context, via *pb.Replica) (listed []trust.Listed, _ error) {
	leases, err := callReplica(ctx, s, via, func(ctx context.Context, l *link) (*coordinationv1.LeaseList, error) {
		return l.coordination.Leases(metav1.NamespaceSystem).List(ctx, metav1.ListOptions{LabelSelector: identityLeases})
	})
	if err != nil || len(leases.Items) == 0 {
		return nil, err
	}
	for _, lease := range leases.Items {
		replica := trust.Listed{Name: "Lease " + lease.Name, Renewed: renewal(&lease)}
		if host := lease.Labels[corev1.LabelHostname]; host != "" {
			replica.Name, replica.Hosts = fmt.Sprintf("%s (Lease %s)", host, lease.Name), []string{host}
		}
		listed = append(listed, replica)
	}
	newest := slices.MaxFunc(leases.Items, func(a, b coordinationv1.Lease) int { return renewal(&a).Compare(renewal(&b)) })
	isStale := func(r trust.Listed) bool { return renewal(&newest).Sub(r.Renewed) > 2*longestRenewal }
	live := slices.DeleteFunc(slices.Clone(listed), isStale)
	if len(s.guest.Addresses) != 1 || len(live) != 1 {
		return listed, nil
	}
	shared, err := s.leaseIsShared(ctx, via, &newest, leases.ResourceVersion)
	if shared {
		listed = append(listed, trust.Listed{Name: "a second process of " + live[0].Name, Renewed: live[0].Renewed})
	}
	return listed, err
}

// ListPods returns the API servers' pods: those of a hosted control plane, or else the cluster's own.
func (s *APIServers) ListPods(ctx context.Context, via *pb.Replica, hosted bool) ([]trust.Listed, error) {
	if len(s.guest.Addresses) == 0 {
		return nil, nil // each pod is probed
	}
	if hosted {
		listed, err := call(ctx, s.namespace.client.config.Host, func(ctx context.Context) ([]trust.Listed, error) {
			return listPods(ctx, s.namespace.client.core.Pods(s.namespace.name), apiServerSelector)
		})
		if len(listed) > 0 || err != nil && !apierrors.IsForbidden(err) {
			return listed, err
		}
	}
	return callReplica(ctx, s, via, func(ctx context.Context, l *link) ([]trust.Listed, error) {
		return listPods(ctx, l.core.Pods(metav1.NamespaceSystem), staticPods)
	})
}

// listPods skips terminating pods, since a pod on a dead node terminates forever. Their Leases cover them.
func listPods(ctx context.Context, pods corev1client.PodInterface, selector string) (listed []trust.Listed, _ error) {
	list, err := pods.List(ctx, metav1.ListOptions{LabelSelector: selector})
	if err != nil {
		return nil, err
	}
	for _, pod := range list.Items {
		if pod.DeletionTimestamp == nil && !hasEnded(&pod) {
			listed = append(listed, trust.Listed{
				Name:  fmt.Sprintf("pod %s/%s (%s)", pod.Namespace, pod.Name, cmp.Or(pod.Status.PodIP, "no IP address")),
				Hosts: []string{cmp.Or(pod.Status.PodIP, pod.Name), cmp.Or(pod.Spec.NodeName, pod.Name)},
			})
		}
	}
	return listed, nil
}
