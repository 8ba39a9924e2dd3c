package kube

import (
	"cmp"
	"context"
	"encoding/json"
	"net"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	pb "github.com/purser/purser/proto/purser/v1"
)

// How HyperShift runs a cluster's API servers.
const (
	apiServerName     = "kube-apiserver"
	apiServerSelector = "app=kube-apiserver"
	// serversSelector adds the aggregated API servers that mount the same client CAs.
	serversSelector = "app in (kube-apiserver,openshift-apiserver,openshift-oauth-apiserver)"
)

// podReplicas reads the API servers' pods, ready or not, and how many kube-apiserver should have.
func (n *Namespace) podReplicas(ctx context.Context) (*pb.ReplicaSet, error) {
	deployment, err := get(ctx, n, n.client.apps.Deployments(n.name).Get, apiServerName)
	if err != nil {
		return nil, err
	}
	pods, err := call(ctx, n.client.config.Host, func(ctx context.Context) (*corev1.PodList, error) {
		return n.client.core.Pods(n.name).List(ctx, metav1.ListOptions{LabelSelector: serversSelector})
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
		port := portOf(&pod, "client", 6443)
		if app := pod.Labels["app"]; app != apiServerName {
			replica.Aggregated, port = app, portOf(&pod, "https", 8443)
		}
		if pod.Status.PodIP != "" {
			replica.Address = net.JoinHostPort(pod.Status.PodIP, strconv.Itoa(int(port)))
		}
		// A pod that starts later mounts the bundle as it is then. Only kube-apiserver's must all be there.
		awaited := replica.GetAddress() != "" || !replica.GetTerminating() && replica.GetAggregated() == ""
		if awaited && !hasEnded(&pod) {
			set.Replicas = append(set.Replicas, replica)
		}
	}
	slices.SortFunc(set.Replicas, func(a, b *pb.Replica) int {
		return cmp.Or(cmp.Compare(a.GetAggregated(), b.GetAggregated()), cmp.Compare(a.GetPod(), b.GetPod()))
	})
	return set, nil
}

func hasEnded(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}

func portOf(pod *corev1.Pod, name string, otherwise int32) int32 {
	for _, container := range pod.Spec.Containers {
		for _, port := range container.Ports {
			if port.Name == name {
				return port.ContainerPort
			}
		}
	}
	return otherwise
}

// AnnotatePod sets one annotation of a replica's pod, unless the pod's UID has changed.
func (n *Namespace) AnnotatePod(ctx context.Context, pod *pb.Replica, key, value string, dryRun ...string) error {
	var patch struct {
		Metadata metav1.ObjectMeta `json:"metadata"`
	}
	patch.Metadata.UID, patch.Metadata.Annotations = types.UID(pod.GetPodUid()), map[string]string{key: value}
	data, err := json.Marshal(patch)
	if err != nil {
		return err
	}
	_, err = call(ctx, n.client.config.Host, func(ctx context.Context) (*corev1.Pod, error) {
		options := metav1.PatchOptions{FieldManager: fieldManager, DryRun: dryRun}
		return n.client.core.Pods(n.name).Patch(ctx, pod.GetPod(), types.MergePatchType, data, options)
	})
	return n.client.advise(err, HyperShiftRights)
}
