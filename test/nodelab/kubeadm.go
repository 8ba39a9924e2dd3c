//go:build linux

package nodelab

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/purser/purser/test/lab"
)

const (
	// etcd 3.4 has no /livez or /readyz.
	etcdPatch = `{"spec": {"containers": [
  {"name": "etcd", "livenessProbe": null, "readinessProbe": null, "startupProbe": null}]}}`

	nodeConfig = `apiVersion: kubeadm.k8s.io/v1beta4
patches: {directory: %q}
nodeRegistration:
  name: %s
  imagePullPolicy: Never
  taints: []
  ignorePreflightErrors: [all]
  kubeletExtraArgs: [{name: node-ip, value: %s}]
`
	initConfig = `kind: InitConfiguration
localAPIEndpoint: {advertiseAddress: %s}
skipPhases: [preflight, addon]
---
apiVersion: kubeadm.k8s.io/v1beta4
kind: ClusterConfiguration
kubernetesVersion: v%s
etcd: {local: {imageTag: %s}}
controlPlaneEndpoint: %s
---
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
cgroupDriver: cgroupfs
cgroupsPerQOS: false
enforceNodeAllocatable: [none] # kubeadm drops an empty list
failSwapOn: false
makeIPTablesUtilChains: false
oomScoreAdj: 0
imageGCHighThresholdPercent: 100
evictionHard: {memory.available: "0%%", nodefs.available: "0%%", nodefs.inodesFree: "0%%", imagefs.available: "0%%"}
localStorageCapacityIsolation: false
`
	joinConfig = `kind: JoinConfiguration
discovery: {bootstrapToken: {apiServerEndpoint: %q, token: %q, caCertHashes: [%q]}}
skipPhases: [preflight]
`
	controlPlaneConfig = "controlPlane: {localAPIEndpoint: {advertiseAddress: %s}, certificateKey: %q}\n"
)

// JoinControlPlane runs kubeadm init on the first node, or else kubeadm join, and waits until the node is Ready.
func (n *Node) JoinControlPlane(ctx context.Context) (err error) {
	verb, config := "init", fmt.Sprintf(initConfig, n.IP(), lab.KubernetesVersion, etcdTag, n.APIServer())
	if n.number > 1 {
		verb = "join"
		if config, err = n.joinConfig(ctx); err != nil {
			return err
		}
	}
	return n.setUp(ctx, verb, config)
}

// JoinWorker runs kubeadm join, and waits until the node is Ready.
func (n *Node) JoinWorker(ctx context.Context) error {
	config, err := n.discovery(ctx)
	if err != nil {
		return err
	}
	return n.setUp(ctx, "join", config)
}

func (n *Node) setUp(ctx context.Context, verb, config string) error {
	config = fmt.Sprintf(nodeConfig, n.file("patches"), n.Name(), n.IP()) + config
	if err := errors.Join(
		os.MkdirAll(n.file("patches"), 0o700),
		os.WriteFile(n.file("patches/etcd.json"), []byte(etcdPatch), 0o600),
		os.WriteFile(n.file("kubeadm.yaml"), []byte(config), 0o600),
	); err != nil {
		return err
	}
	if err := n.kubeadm(ctx, verb, "--config", n.file("kubeadm.yaml")); err != nil {
		return err
	}
	return lab.Eventually(ctx, func() error {
		return n.cluster.Nodes[0].Run(ctx, "kubectl", "wait", "--for=condition=Ready", "node/"+n.Name()).Err()
	})
}

func (n *Node) joinConfig(ctx context.Context) (string, error) {
	first := n.cluster.Nodes[0]
	for _, member := range n.cluster.machines[:n.number-1] {
		if !exists(member.Path("/etc/kubernetes/manifests/etcd.yaml")) {
			continue
		}
		// kubeadm join reads etcd's mirror pods, which can be a minute late.
		if err := lab.Eventually(ctx, func() error {
			return first.Run(ctx, "kubectl", "-n", "kube-system", "wait", "--for=create", "pod/etcd-"+member.Name()).Err()
		}); err != nil {
			return "", err
		}
	}
	upload := first.Run(ctx, "kubeadm", "init", "phase", "upload-certs", "--upload-certs",
		"--config", first.file("kubeadm.yaml"))
	config, err := n.discovery(ctx)
	if err := errors.Join(upload.Err(), err); err != nil {
		return "", err
	}
	words := strings.Fields(upload.Stdout)
	return config + fmt.Sprintf(controlPlaneConfig, n.IP(), words[len(words)-1]), nil
}

func (n *Node) discovery(ctx context.Context) (string, error) {
	join := n.cluster.Nodes[0].Run(ctx, "kubeadm", "token", "create", "--print-join-command")
	if err := join.Err(); err != nil {
		return "", err
	}
	var endpoint, token, hash string
	const printed = "kubeadm join %s --token %s --discovery-token-ca-cert-hash %s"
	if _, err := fmt.Sscanf(join.Stdout, printed, &endpoint, &token, &hash); err != nil {
		return "", fmt.Errorf("cannot read kubeadm's join command: %w", err)
	}
	return fmt.Sprintf(joinConfig, endpoint, token, hash), nil
}

// Upgrade runs kubeadm upgrade node, which writes the static pods' manifests again from the ConfigMap kubeadm-config.
// It renews the certificates too, as by default.
func (n *Node) Upgrade(ctx context.Context) error {
	return n.kubeadm(ctx, "upgrade", "node", "--patches", n.file("patches"), "--skip-phases", "preflight,addon",
		"--etcd-upgrade=false")
}

func (n *Node) kubeadm(ctx context.Context, args ...string) error {
	if result := n.Run(ctx, "kubeadm", args...); result.Exit != 0 {
		return fmt.Errorf("kubeadm %s fails on %s:\n%s\nThe kubelet's log ends:\n%s",
			args[0], n.Name(), lab.Tail(result.Stdout+result.Stderr), n.Log("kubelet"))
	}
	return nil
}
