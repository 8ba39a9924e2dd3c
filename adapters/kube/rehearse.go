package kube

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

var dryRun = []string{metav1.DryRunAll}

// dryWriter has the API server authorize, admit and validate each write, and store none.
type dryWriter[T metav1.Object] struct{ writer[T] }

func (w dryWriter[T]) Create(ctx context.Context, object T, options metav1.CreateOptions) (T, error) {
	options.DryRun = dryRun
	return w.writer.Create(ctx, object, options)
}

func (w dryWriter[T]) Update(ctx context.Context, object T, options metav1.UpdateOptions) (T, error) {
	options.DryRun = dryRun
	return w.writer.Update(ctx, object, options)
}

// RehearseSecret is PutSecret as a server-side dry run.
func (n *Namespace) RehearseSecret(ctx context.Context, secret *corev1.Secret) error {
	return put(ctx, n.client.config.Host, dryWriter[*corev1.Secret]{n.client.core.Secrets(n.name)}, secret)
}

// RehearseConfigMap is PutConfigMap as a server-side dry run.
func (n *Namespace) RehearseConfigMap(ctx context.Context, configMap *corev1.ConfigMap) error {
	return put(ctx, n.client.config.Host, dryWriter[*corev1.ConfigMap]{n.client.core.ConfigMaps(n.name)}, configMap)
}
