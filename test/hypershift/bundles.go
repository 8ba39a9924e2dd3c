package main

import (
	"context"
	"maps"
	"os"
	"time"

	"github.com/openshift/library-go/pkg/operator/certrotation"
	"github.com/openshift/library-go/pkg/operator/resourcesynccontroller"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

const (
	totalBundle = "total-client-ca"
	bundleKey   = "ca-bundle.crt"
)

var controlPlanes = schema.GroupVersionResource{
	Group: "hypershift.openshift.io", Version: "v1beta1", Resource: "hostedcontrolplanes",
}

func (p platform) configMap(name string) (*corev1.ConfigMap, error) {
	return p.informers.Core().V1().ConfigMaps().Lister().ConfigMaps(*namespace).Get(name)
}

// mergeTotal joins the classes' bundles with library-go, as HyperShift's PKI operator does.
func (p platform) mergeTotal(ctx context.Context) error {
	var sources []resourcesynccontroller.ResourceLocation
	for _, c := range classes {
		sources = append(sources, resourcesynccontroller.ResourceLocation{Namespace: *namespace, Name: c.bundle})
	}
	total, err := resourcesynccontroller.CombineCABundleConfigMaps(
		resourcesynccontroller.ResourceLocation{Namespace: *namespace, Name: totalBundle},
		p.informers.Core().V1().ConfigMaps().Lister(), certrotation.AdditionalAnnotations{}, sources...)
	if err != nil || total.Data[bundleKey] == "" {
		return err
	}
	return p.keepConfigMap(ctx, totalBundle, total.Data)
}

// buildClientCA is the control plane operator, which does nothing while it is paused.
func (p platform) buildClientCA(ctx context.Context) error {
	others, err := os.ReadFile(*otherCAs)
	if err != nil {
		return err
	}
	total, err := p.configMap(totalBundle)
	if err != nil {
		return err
	}
	data := map[string]string{"ca.crt": string(others) + total.Data[bundleKey]}
	if mounted, err := p.configMap("client-ca"); err == nil && (maps.Equal(mounted.Data, data) || p.paused(ctx)) {
		return nil
	}
	return p.keepConfigMap(ctx, "client-ca", data)
}

func (p platform) paused(ctx context.Context) bool {
	planes, err := p.dynamic.Resource(controlPlanes).Namespace(*namespace).List(ctx, metav1.ListOptions{})
	if err != nil || len(planes.Items) == 0 {
		return err != nil && !apierrors.IsNotFound(err)
	}
	until, _, _ := unstructured.NestedString(planes.Items[0].Object, "spec", "pausedUntil")
	return until == "true"
}

func (p platform) keepConfigMap(ctx context.Context, name string, data map[string]string) error {
	client := p.CoreV1().ConfigMaps(*namespace)
	configMap, err := p.configMap(name)
	switch {
	case apierrors.IsNotFound(err):
		configMap = &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: name}, Data: data}
		_, err = client.Create(ctx, configMap, metav1.CreateOptions{})
	case err == nil && !maps.Equal(configMap.Data, data):
		configMap = configMap.DeepCopy()
		configMap.Data = data
		_, err = client.Update(ctx, configMap, metav1.UpdateOptions{})
		time.Sleep(*delay)
	}
	return err
}
