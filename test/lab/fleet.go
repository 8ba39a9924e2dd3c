package lab

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/google/renameio/v2"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/client-go/tools/cache"
)

// Fleet is many clusters whose objects one API server holds, a namespace each.
type Fleet struct {
	// Names has the namespaces, in order.
	Names []string

	mu      sync.Mutex
	bundles map[string]string
}

// NewFleet makes the namespaces, and lets the site's server use them.
// Until ctx ends, it calls changed after each change to a total bundle.
func (s *Site) NewFleet(ctx context.Context, clusters int, changed func(f *Fleet, namespace string)) (*Fleet, error) {
	f := &Fleet{bundles: map[string]string{}}
	err := s.Lab.Apply(ctx, fmt.Sprintf(`apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: %s}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}
subjects: [{kind: ServiceAccount, name: purser, namespace: %[1]s}]`, s.Namespace))
	for i := 0; err == nil && i < clusters; i++ {
		f.Names = append(f.Names, fmt.Sprintf("%s-c%03d", s.Namespace, i))
		namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: f.Names[i]}}
		_, err = s.Lab.Core.Namespaces().Create(ctx, namespace, metav1.CreateOptions{})
	}
	seen := func(object any) {
		if total, ok := object.(*corev1.ConfigMap); ok && strings.HasPrefix(total.Namespace, s.Namespace+"-c") {
			f.mu.Lock()
			f.bundles[total.Namespace] = total.Data["ca-bundle.crt"]
			f.mu.Unlock()
			changed(f, total.Namespace)
		}
	}
	total := fields.OneTermEqualSelector("metadata.name", "total-client-ca")
	_, informer := cache.NewInformerWithOptions(cache.InformerOptions{
		ListerWatcher: cache.NewListWatchFromClient(s.Lab.Core.RESTClient(), "configmaps", "", total),
		ObjectType:    &corev1.ConfigMap{},
		Handler:       cache.ResourceEventHandlerFuncs{AddFunc: seen, UpdateFunc: func(_, object any) { seen(object) }},
	})
	go informer.RunWithContext(ctx)
	return f, err
}

// Bundle returns one cluster's total bundle.
func (f *Fleet) Bundle(namespace string) string {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.bundles[namespace]
}

// Deliver makes a lab's replicas trust the bundles of all clusters. Its agents must be stopped.
func (f *Fleet) Deliver(l *Lab) (err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	all := string(l.BaseCA.Cert) + strings.Join(slices.Sorted(maps.Values(f.bundles)), "")
	for _, r := range l.Replicas {
		err = errors.Join(err, renameio.WriteFile(r.ClientCAFile(), []byte(all), 0o600))
	}
	return err
}

// PIDs returns the process ids of etcd and the replicas.
func (l *Lab) PIDs() []int {
	pids := []int{l.etcd.PID()}
	for _, r := range l.Replicas {
		pids = append(pids, r.process.PID())
	}
	return pids
}
