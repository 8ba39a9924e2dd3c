package kube

import (
	"context"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// A page may have 100 MiB, so it is decoded as it arrives.
const (
	scanPageSize    = 100
	scanPageTimeout = time.Minute
)

// EachSecret visits each Secret of one consistent list, and holds only one in memory at a time.
func (n *Namespace) EachSecret(ctx context.Context, labelSelector string, visit func(*corev1.Secret)) error {
	return scan(ctx, n, "secrets", labelSelector, visit)
}

// EachConfigMap is EachSecret for all ConfigMaps.
func (n *Namespace) EachConfigMap(ctx context.Context, visit func(*corev1.ConfigMap)) error {
	return scan(ctx, n, "configmaps", "", visit)
}

func scan[T any](ctx context.Context, n *Namespace, resource, labelSelector string, visit func(*T)) error {
	for next := ""; ; {
		request := n.client.core.RESTClient().Get().Namespace(n.name).Resource(resource).
			SetHeader("Accept", "application/json").
			Param("labelSelector", labelSelector).Param("limit", strconv.Itoa(scanPageSize)).Param("continue", next)
		pageCtx, cancel := context.WithTimeout(ctx, scanPageTimeout)
		page, err := streamList(pageCtx, request, visit)
		cancel()
		if next = page.Continue; err != nil || next == "" {
			return n.client.advise(describe(n.client.config.Host, err), n.rights)
		}
	}
}
