package kube

import (
	"cmp"
	"context"
	"net"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	pb "github.com/purser/purser/proto/purser/v1"
)

// How HyperShift runs a cluster's API servers.
const (
	apiServerName     = "kube-apiserver"
	apiServerSelector = "app=kube-apiserver"
	clientPortName    = "client"
	defaultClientPort = 6443
)

// podReplicas reads the API server's pods, ready or not, and how many there should be.
func (n *Namespace) podReplicas(ctx context.Context) (*pb.ReplicaSet, error) {
	deployment, err := get(ctx, n, n.client.apps.Deployments(n.name).Get, apiServerName)
	if err != nil {
		return nil, err
	}
	pods, err := call(ctx, n.client.config.Host, func(ctx context.Context) (*corev1.PodList, error) {
		return n.client.core.Pods(n.name).List(ctx, metav1.ListOptions{LabelSelector: apiServerSelector})
	})
	if err != nil {
		return nil, err
	}
	set := &pb.ReplicaSet{Wanted: 1}
	if deployment.Spec.Replicas != nil {
		set.Wanted = *deployment.Spec.Replicas
	}
	for _, pod := range pods.Items {
		replica := &pb.Replica{Pod: pod.Name, PodUid: string(pod.UID), Terminating: pod.DeletionTimestamp != nil}
		if pod.Status.PodIP != "" {
			replica.Address = net.JoinHostPort(pod.Status.PodIP, strconv.Itoa(int(clientPort(&pod))))
		}
		if neverStarts := replica.GetTerminating() && replica.GetAddress() == ""; !hasEnded(&pod) && !neverStarts {
			set.Replicas = append(set.Replicas, replica)
		}
	}
	slices.SortFunc(set.Replicas, func(a, b *pb.Replica) int { return cmp.Compare(a.GetPod(), b.GetPod()) })
	return set, nil
}

func hasEnded(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}

func clientPort(pod *corev1.Pod) int32 {
	for _, container := range pod.Spec.Containers {
		for _, port := range container.Ports {
			if port.Name == clientPortName {
				return port.ContainerPort
			}
		}
	}
	return defaultClientPort
}
