package kube

import (
	"context"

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
func (m metadataOf) List(ctx context.Context, options metav1.ListOptions) (_ *partialList, err error) {
	request := m.client.core.RESTClient().Get().NamespaceIfScoped(m.namespace, m.namespace != "").Resource(m.resource).
		VersionedParams(&options, scheme.ParameterCodec).SetHeader("Accept", acceptPartialList)
	type item struct {
		Metadata struct {
			Namespace, Name, ResourceVersion string
			Labels                           map[string]string
		}
	}
	list := &partialList{}
	list.ListMeta, err = streamList(ctx, request, func(each *item) {
		var o partial
		o.Namespace, o.Name = each.Metadata.Namespace, each.Metadata.Name
		o.ResourceVersion, o.Labels = each.Metadata.ResourceVersion, each.Metadata.Labels
		m.trim(&o)
		list.Items = append(list.Items, o)
	})
	return list, err
}
