package install

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/util/retry"

	"github.com/purser/purser/adapters/setup/kubeconfig"
)

const (
	controlPlaneLabel = "node-role.kubernetes.io/control-plane"
	// installedAnnotation is on each Node whose API server has the agent's file.
	installedAnnotation = "purser/client-ca-file"
	// blocksAnnotation is on each of those that has the authorization file too.
	blocksAnnotation = "purser/authorization-config"
	kubeadmConfigMap = "kubeadm-config"
)

// cluster calls this node's replica as an administrator. A load balancer might pick a replica that is restarting.
type cluster struct {
	node, kubeconfig string
	server           apiServer
	core             corev1client.CoreV1Interface
}

// connect makes no call.
func (h Host) connect(server, node string) (*cluster, error) {
	config, err := kubeconfig.Load(h.Kubeconfig)
	if err == nil && len(config.CAData) == 0 {
		err = fmt.Errorf("%s has no certificate-authority", h.Kubeconfig)
	}
	c := &cluster{node: node, kubeconfig: h.Kubeconfig, server: apiServer{config}}
	if err == nil {
		config.Host = server
		c.core, err = corev1client.NewForConfig(config)
	}
	if err != nil {
		return nil, InputError{fmt.Errorf("--kubeconfig must be an administrator's: %w", err)}
	}
	return c, nil
}

func (c *cluster) failed(what string, err error) error {
	switch {
	case err == nil:
		return nil
	case apierrors.IsForbidden(err) || apierrors.IsUnauthorized(err):
		return fmt.Errorf("cannot %s with %s, so give an administrator's with --kubeconfig: %w", what, c.kubeconfig, err)
	}
	return fmt.Errorf("cannot %s: %w", what, err)
}

// check tries the cluster's part of an install as a dry run. It returns the flags that kubeadm's config has apart from
// Purser's, which may be empty.
func (c *cluster) check(ctx context.Context) (earlier flags, _ error) {
	dryRun := []string{metav1.DryRunAll}
	_, err := c.core.Nodes().Patch(ctx, c.node, types.MergePatchType, []byte("{}"), metav1.PatchOptions{DryRun: dryRun})
	if err != nil {
		return earlier, c.failed("annotate Node "+c.node, err)
	}
	_, err = c.editKubeadmConfig(ctx, func(configMap *corev1.ConfigMap) (bool, error) {
		_, err := addFlags(true)(configMap)
		was := earlierArgs(configMap)
		if earlier.ClientCA = was[clientCAFlag]; was[authzConfigFlag] != "" {
			earlier.Authz = "--" + authzConfigFlag + "=" + was[authzConfigFlag]
		} else if was[authzModeFlag] != "" {
			earlier.Authz = "--" + authzModeFlag + "=" + was[authzModeFlag]
		}
		return true, err
	}, dryRun...)
	return earlier, err
}

func (c *cluster) annotate(ctx context.Context, installed, blocks bool) (changed bool, _ error) {
	node, err := c.core.Nodes().Get(ctx, c.node, metav1.GetOptions{})
	known := err == nil || !installed && apierrors.IsNotFound(err)
	if known && installed == (node.Annotations[installedAnnotation] == Out) &&
		blocks == (node.Annotations[blocksAnnotation] == AuthzOut) {
		return false, nil
	}
	value := func(set bool, path string) string {
		if set {
			return `"` + path + `"`
		}
		return "null"
	}
	if err == nil {
		patch := fmt.Appendf(nil, `{"metadata":{"annotations":{%q:%s,%q:%s}}}`,
			installedAnnotation, value(installed, Out), blocksAnnotation, value(blocks, AuthzOut))
		_, err = c.core.Nodes().Patch(ctx, c.node, types.MergePatchType, patch, metav1.PatchOptions{})
	}
	return err == nil, c.failed("annotate Node "+c.node, err)
}

// controlPlane returns the names of the control plane nodes, and whether each has the authorization file.
func (c *cluster) controlPlane(ctx context.Context) (installed, lacking []string, allBlock bool, _ error) {
	nodes, err := c.core.Nodes().List(ctx, metav1.ListOptions{LabelSelector: controlPlaneLabel})
	if err != nil {
		return nil, nil, false, c.failed("list the control plane nodes", err)
	}
	allBlock = true
	for _, node := range nodes.Items {
		allBlock = allBlock && node.Annotations[blocksAnnotation] == AuthzOut
		if node.Annotations[installedAnnotation] == Out {
			installed = append(installed, node.Name)
		} else {
			lacking = append(lacking, node.Name)
		}
	}
	return installed, lacking, allBlock, nil
}

// configEdit changes the ConfigMap kubeadm-config in place.
type configEdit func(*corev1.ConfigMap) (changed bool, _ error)

func (c *cluster) editKubeadmConfig(ctx context.Context, edit configEdit, dryRun ...string) (changed bool, _ error) {
	configMaps := c.core.ConfigMaps(metav1.NamespaceSystem)
	err := retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		configMap, err := configMaps.Get(ctx, kubeadmConfigMap, metav1.GetOptions{})
		if err != nil {
			return err
		}
		if changed, err = edit(configMap); changed && err == nil {
			_, err = configMaps.Update(ctx, configMap, metav1.UpdateOptions{DryRun: dryRun})
		}
		return err
	})
	return changed && err == nil, c.failed("edit the ConfigMap kube-system/"+kubeadmConfigMap, err)
}

func (c *cluster) deleteReport(ctx context.Context, r record) error {
	patch := fmt.Appendf(nil, `{"data":{%q:null}}`, r.ReportKey)
	_, err := c.core.ConfigMaps(r.Namespace).Patch(ctx, r.Reports, types.MergePatchType, patch, metav1.PatchOptions{})
	if apierrors.IsNotFound(err) {
		return nil
	}
	return c.failed("delete the agent's report", err)
}
