package kube

import (
	"context"
	"errors"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/watch"
)

// ReplayConfigMap shows each version after one, up to and with another, as long as the API server remembers them.
func (n *Namespace) ReplayConfigMap(ctx context.Context, name, after, upTo string, visit func(*corev1.ConfigMap)) error {
	changes, err := n.client.core.ConfigMaps(n.name).Watch(ctx, metav1.ListOptions{
		FieldSelector: fields.OneTermEqualSelector("metadata.name", name).String(), ResourceVersion: after,
	})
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
		if visit(configMap); configMap.ResourceVersion == upTo {
			return nil
		}
	}
	return errors.New("the watch has ended early")
}
