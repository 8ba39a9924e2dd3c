package kube

import (
	"context"
	"errors"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/watch"
)

// ReplayConfigMap visits each version later than from, up to and including to, if the API server still has them.
func (n *Namespace) ReplayConfigMap(ctx context.Context, name, from, to string, visit func(*corev1.ConfigMap)) error {
	changes, err := n.client.core.ConfigMaps(n.name).Watch(ctx, byName(name, from))
	if err != nil {
		return err
	}
	defer changes.Stop()
	for change := range changes.ResultChan() {
		configMap, ok := change.Object.(*corev1.ConfigMap)
		switch {
		case !ok:
			return apierrors.FromObject(change.Object)
		case change.Type == watch.Deleted:
			configMap.Data, configMap.BinaryData = nil, nil
		}
		if visit(configMap); configMap.ResourceVersion == to {
			return nil
		}
	}
	return errors.New("the watch has ended early")
}
