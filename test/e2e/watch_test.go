package e2e

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"testing"

	"github.com/rs/zerolog"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/purser/purser/adapters/kube"
	"github.com/purser/purser/test/lab"
)

// Past the tenth, namespaces share a watch where Purser has the right, and watch by themselves where it has not.
func TestEachNamespaceOfAFleetHearsOfItsOwnChanges(t *testing.T) {
	t.Parallel()
	const clusters = 14
	for _, rights := range []string{"cluster-wide", "namespaced"} {
		t.Run(rights, func(t *testing.T) {
			s := newSite(t)
			var namespaces []string
			if rights == "cluster-wide" {
				fleet, err := s.NewFleet(s.ctx, clusters, func(*lab.Fleet, string) {})
				s.must(err)
				namespaces = fleet.Names
			}
			for i := len(namespaces); i < clusters; i++ {
				namespaces = append(namespaces, fmt.Sprint(s.Namespace, "-n", i))
				s.must(s.Lab.Apply(s.ctx, fmt.Sprintf(`{apiVersion: v1, kind: Namespace, metadata: {name: %s}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: purser, namespace: %[1]s}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}
subjects: [{kind: ServiceAccount, name: purser, namespace: %s}]`, namespaces[i], s.Namespace)))
			}
			kubeconfig, err := kube.Open(s.Path("purser.kubeconfig"), zerolog.Nop())
			s.must(err)
			ctx, stop := context.WithCancel(s.ctx)
			var watching sync.WaitGroup
			defer watching.Wait()
			defer stop()
			var heard sync.Map
			for _, namespace := range namespaces {
				// A watch has begun once it has told of this, by its name or by none.
				s.must(s.Lab.Apply(s.ctx, fmt.Sprintf("{apiVersion: v1, kind: ConfigMap, metadata: {name: first, namespace: %s}}",
					namespace)))
				watching.Go(func() {
					kubeconfig.Client().Namespace(namespace).Watch(ctx, func(name, version string) {
						if name == "" || name == "first" {
							name, version = namespace, "begun"
						} else if name != namespace {
							t.Errorf("namespace %s hears of %s", namespace, name)
						}
						heard.Store([3]string{namespace, name, version}, true)
					}, func(error) {})
				})
			}
			await := func(namespace, version string) {
				s.eventually(func() error {
					if _, ok := heard.Load([3]string{namespace, namespace, version}); !ok {
						return fmt.Errorf("namespace %s has not heard of version %q", namespace, version)
					}
					return nil
				})
			}
			for _, namespace := range namespaces {
				await(namespace, "begun")
				meta := metav1.ObjectMeta{Name: namespace}
				secret, err := s.Lab.Core.Secrets(namespace).Create(s.ctx, &corev1.Secret{ObjectMeta: meta}, metav1.CreateOptions{})
				s.must(err)
				await(namespace, secret.ResourceVersion)
				configMap, err := s.Lab.Core.ConfigMaps(namespace).Create(s.ctx, &corev1.ConfigMap{ObjectMeta: meta},
					metav1.CreateOptions{})
				s.must(err)
				await(namespace, configMap.ResourceVersion)
				s.must(s.Lab.Core.Secrets(namespace).Delete(s.ctx, namespace, metav1.DeleteOptions{}))
				await(namespace, "")
			}
			s.eventually(func() error {
				watched, err := s.Watched()
				wantShared, wantWatches := false, clusters
				if rights == "cluster-wide" {
					wantShared, wantWatches = true, 10+1
				}
				if err == nil && (len(watched) != wantWatches || slices.Contains(watched, metav1.NamespaceAll) != wantShared) {
					err = fmt.Errorf("the API server has served watches of %q", watched)
				}
				return err
			})
		})
	}
}
