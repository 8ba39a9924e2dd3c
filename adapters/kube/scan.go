package kube

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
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
		return decodeList(body, visit)
	}
	next, err := readPage("")
	for err == nil && next != "" {
		next, err = readPage(next)
	}
	return describe(n.client.config.Host, err)
}

// decodeList returns the token of the next page.
func decodeList[T corev1.Secret | corev1.ConfigMap](body io.Reader, visit func(*T)) (next string, err error) {
	decoder := json.NewDecoder(body)
	var meta metav1.ListMeta
	if _, err := decoder.Token(); err != nil {
		return "", err
	}
	for err == nil && decoder.More() {
		switch key, keyErr := decoder.Token(); {
		case keyErr != nil:
			err = keyErr
		case key == "metadata":
			err = decoder.Decode(&meta)
		case key == "items":
			err = decodeItems(decoder, visit)
		default:
			err = decoder.Decode(new(json.RawMessage))
		}
	}
	if err == nil {
		_, err = decoder.Token() // a list that is cut short has no end
	}
	return meta.Continue, err
}

func decodeItems[T corev1.Secret | corev1.ConfigMap](decoder *json.Decoder, visit func(*T)) error {
	switch start, err := decoder.Token(); {
	case err != nil || start == nil:
		return err
	case start != json.Delim('['):
		return errors.New("its answer is not a list")
	}
	for decoder.More() {
		item := new(T)
		if err := decoder.Decode(item); err != nil {
			return err
		}
		visit(item)
	}
	_, err := decoder.Token()
	return err
}
