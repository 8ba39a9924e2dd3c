package setup

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/purser/purser/agent"
)

const (
	controlPlaneLabel  = "node-role.kubernetes.io/control-plane"
	apiServerLabel     = "component=kube-apiserver"
	endpointAnnotation = "kubeadm.kubernetes.io/kube-apiserver.advertise-address.endpoint"
	maxAgentName       = 240
)

// replica is one API server, and the node that it runs on.
type replica struct {
	node, host string
	port       uint16
}

func (r replica) url() string {
	return "https://" + net.JoinHostPort(r.host, strconv.Itoa(int(r.port)))
}

// unnamed is a replica with no Node, which takes its host's name.
func unnamed(host string, port uint16) replica {
	return replica{strings.Trim(strings.ReplaceAll(host, ":", "-"), "-"), host, port}
}

// census is what a cluster says of its API servers.
type census struct {
	nodes []corev1.Node
	pods  []corev1.Pod
	slice discoveryv1.EndpointSlice
	// server is the URL in the administrator's kubeconfig.
	server string
}

func (a *admin) findReplicas(ctx context.Context) (_ []replica, warnings []string, _ error) {
	nodes, err := a.core.Nodes().List(ctx, metav1.ListOptions{LabelSelector: controlPlaneLabel})
	if err != nil {
		return nil, nil, fmt.Errorf("cannot list the control plane nodes: %w", err)
	}
	pods, err := a.core.Pods(metav1.NamespaceSystem).List(ctx, metav1.ListOptions{LabelSelector: apiServerLabel})
	if err != nil {
		return nil, nil, fmt.Errorf("cannot list the API servers' pods: %w", err)
	}
	c := census{nodes: nodes.Items, pods: pods.Items, server: a.config.Host}
	slice, err := a.discovery.EndpointSlices(metav1.NamespaceDefault).Get(ctx, "kubernetes", metav1.GetOptions{})
	if err == nil {
		c.slice = *slice
	} else if !apierrors.IsNotFound(err) {
		return nil, nil, fmt.Errorf("cannot read the EndpointSlice default/kubernetes: %w", err)
	}
	return c.replicas()
}

// findWorkers returns the names of the nodes that have no replica.
func (a *admin) findWorkers(ctx context.Context, replicas []replica) (names []string, _ error) {
	nodes, err := a.core.Nodes().List(ctx, metav1.ListOptions{LabelSelector: "!" + controlPlaneLabel})
	if err != nil {
		return nil, fmt.Errorf("cannot list the worker nodes: %w", err)
	}
	for _, node := range nodes.Items {
		if !slices.ContainsFunc(replicas, func(r replica) bool { return r.node == node.Name }) &&
			len(node.Name) <= maxAgentName {
			names = append(names, node.Name)
		}
	}
	return names, nil
}

// replicas takes the best source that the cluster has.
func (c census) replicas() (replicas []replica, warnings []string, err error) {
	if replicas, err = c.onNodes(); err != nil {
		return nil, nil, err
	}
	advertised := c.advertised()
	if len(replicas) == 0 {
		replicas = advertised
	}
	for _, listed := range advertised {
		if !slices.ContainsFunc(replicas, func(r replica) bool { return r.host == listed.host }) {
			warnings = append(warnings, fmt.Sprintf("the EndpointSlice default/kubernetes also has %s, which is no "+
				"control plane node's address: if that is a further replica, add it to %s", listed.url(), ConfigFile))
		}
	}
	if len(replicas) == 0 {
		server, _ := url.Parse(c.server) // the kubeconfig's loader has checked it
		port, _ := strconv.ParseUint(cmp.Or(server.Port(), "443"), 10, 16)
		replicas = []replica{unnamed(server.Hostname(), uint16(port))}
		warnings = append(warnings, fmt.Sprintf("the cluster lists no API server, so init takes %s for the only one: "+
			"if there are others, or if that is a load balancer, list each replica in %s", replicas[0].url(), ConfigFile))
	}
	for _, r := range replicas {
		if len(validation.IsConfigMapKey(r.node)) > 0 { // the name becomes a directory's
			return nil, nil, fmt.Errorf("%.260q cannot be the name of an agent: set this cluster up by hand", r.node)
		}
	}
	return replicas, warnings, nil
}

// onNodes prefers a mirror pod's address, which is the one that the API server has. The pod can be a minute late.
func (c census) onNodes() (replicas []replica, _ error) {
	found := map[string]replica{}
	for _, pod := range c.pods {
		address, err := netip.ParseAddrPort(pod.Annotations[endpointAnnotation])
		if _, isMirror := pod.Annotations[corev1.MirrorPodAnnotationKey]; isMirror && err == nil {
			found[pod.Spec.NodeName] = replica{pod.Spec.NodeName, address.Addr().String(), address.Port()}
		}
	}
	for _, node := range c.nodes {
		if _, ok := found[node.Name]; ok {
			continue
		}
		addresses := node.Status.Addresses
		i := slices.IndexFunc(addresses, func(a corev1.NodeAddress) bool { return a.Type == corev1.NodeInternalIP })
		if i < 0 {
			return nil, fmt.Errorf("control plane node %s has no API server pod and no InternalIP yet: "+
				"try again once it is Ready, or delete the Node if it is gone", node.Name)
		}
		found[node.Name] = replica{node.Name, addresses[i].Address, c.port()}
	}
	for _, name := range slices.Sorted(maps.Keys(found)) {
		replicas = append(replicas, found[name])
	}
	return replicas, nil
}

func (c census) advertised() (replicas []replica) {
	for _, endpoint := range c.slice.Endpoints {
		for _, address := range endpoint.Addresses {
			replicas = append(replicas, unnamed(address, c.port()))
		}
	}
	return replicas
}

func (c census) port() uint16 {
	if ports := c.slice.Ports; len(ports) > 0 && ports[0].Port != nil {
		return uint16(*ports[0].Port) //nolint:gosec // the API server has validated it
	}
	return agent.DefaultPort
}
