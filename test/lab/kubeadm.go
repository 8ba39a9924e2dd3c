package lab

import (
	"context"
	"errors"
	"fmt"
)

// KubernetesVersion is the version that the lab installs.
const KubernetesVersion = kubernetesVersion

// FindKubeadm returns a directory with kubeadm, the kubelet, etcd and the control plane's programs.
func FindKubeadm(ctx context.Context) (string, error) {
	packages := []string{"kubernetes-server=" + kubernetesVersion, "etcd"}
	dir, err := fromCondaForge(ctx, "lab-"+kubernetesVersion, packages,
		"etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubeadm", "kubelet")
	if dir == "" || err != nil {
		return "", errors.Join(fmt.Errorf("%w: kubeadm needs micromamba, mamba or conda to install it", ErrMissing), err)
	}
	return dir, nil
}

// Tail returns the last lines of a program's output.
func Tail(text string) string { return tail(text) }
