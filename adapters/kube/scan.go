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

// EachSecret shows each Secret of one consistent list, and holds only one at a time.
func (n *Namespace) EachSecret(ctx context.Context, labelSelector string, visit func(*corev1.Secret)) error {
	return scan(ctx, n, "secrets", labelSelector, visit)
}

// EachConfigMap is EachSecret for all ConfigMaps.
func (n *Namespace) EachConfigMap(ctx context.Context, visit func(*corev1.ConfigMap)) error {
	return scan(ctx, n, "configmaps", "", visit)
}

func scan[T corev1.Secret | corev1.ConfigMap](ctx context.Context, n *Namespace, resource, labelSelector string, visit func(*T)) error {
	readPage := func(from string) (next string, err error) {
		ctx, cancel := context.WithTimeout(ctx, scanPageTimeout)
		defer cancel()
		body, err := n.client.core.RESTClient().Get().Namespace(n.name).Resource(resource).SetHeader("Accept", "application/json").
			Param("labelSelector", labelSelector).Param("limit", strconv.Itoa(scanPageSize)).Param("continue", from).Stream(ctx)
		if err != nil {
			return "", err
		}
		defer func() { _ = body.Close() }()
		meta, err := decodeList(body, visit)
		return meta.Continue, err
	}
	next, err := readPage("")
	for err == nil && next != "" {
		next, err = readPage(next)
	}
	return describe(n.client.config.Host, err)
}
