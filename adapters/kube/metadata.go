package kube

import (
	"context"
	"encoding/json"
	"errors"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes/scheme"
)

type (
	partial     = metav1.PartialObjectMetadata
	partialList = metav1.PartialObjectMetadataList
)

const acceptPartialList = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json"

// metadataOf lists and watches the metadata of a core resource.
type metadataOf struct {
	scope
	client *Client
	trim   func(*partial)
}

func (m metadataOf) Watch(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
	resource := corev1.SchemeGroupVersion.WithResource(m.resource)
	return m.client.metadata.Resource(resource).Namespace(m.namespace).Watch(ctx, options)
}

// List holds one untrimmed object at a time. kubectl keeps a Secret's whole data in an annotation,
// and pages would not bound that: an API server ignores the limit when it lists from its cache.
func (m metadataOf) List(ctx context.Context, options metav1.ListOptions) (*partialList, error) {
	body, err := m.client.core.RESTClient().Get().NamespaceIfScoped(m.namespace, m.namespace != "").Resource(m.resource).
		VersionedParams(&options, scheme.ParameterCodec).SetHeader("Accept", acceptPartialList).Stream(ctx)
	if err != nil {
		return nil, err
	}
	defer func() { _ = body.Close() }()
	list, decoder := &partialList{}, json.NewDecoder(body)
	return list, eachIn(decoder, '{', func() error {
		switch key, err := decoder.Token(); {
		case err != nil:
			return err
		case key == "metadata":
			return decoder.Decode(&list.ListMeta)
		case key != "items":
			return decoder.Decode(new(json.RawMessage))
		}
		return eachIn(decoder, '[', func() error {
			var item struct {
				Metadata struct {
					Namespace, Name, ResourceVersion string
					Labels                           map[string]string
				}
			}
			err := decoder.Decode(&item)
			var o partial
			o.Namespace, o.Name = item.Metadata.Namespace, item.Metadata.Name
			o.ResourceVersion, o.Labels = item.Metadata.ResourceVersion, item.Metadata.Labels
			m.trim(&o)
			list.Items = append(list.Items, o)
			return err
		})
	})
}

// eachIn calls read for each member of the JSON object or array that comes next, which may be null.
func eachIn(decoder *json.Decoder, opening json.Delim, read func() error) error {
	switch token, err := decoder.Token(); {
	case err != nil || token == nil:
		return err
	case token != opening:
		return errors.New("the answer is not a Kubernetes list")
	}
	for decoder.More() {
		if err := read(); err != nil {
			return err
		}
	}
	_, err := decoder.Token() // fails if the answer was cut short
	return err
}
