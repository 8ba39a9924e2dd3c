package fake

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/purser/purser/adapters/signing"
	"github.com/purser/purser/fsm/trust"
)

// Objects returns the namespace as Purser calls it.
func (c *Cluster) Objects() signing.Objects { return objects{c} }

type objects struct{ *Cluster }

func read[T any](c *Cluster, name string, run func() (T, error)) (result T, err error) {
	err = c.env.Do(Call{Cluster: c.name, Name: name}, func() (err error) {
		result, err = run()
		return err
	})
	return result, err
}

// write runs check and then, unless that fails or this is a dry run, store.
func (c *Cluster) write(name string, dryRun []string, check func() error, store func()) error {
	call := Call{Cluster: c.name, Name: name, Write: true}
	if len(dryRun) > 0 {
		call, store = Call{Cluster: c.name, Name: "dry-run " + name}, func() {}
	}
	return c.env.Do(call, func() error {
		err := check()
		if err == nil {
			store()
		}
		return err
	})
}

func (o objects) GetNamespace(context.Context) (*corev1.Namespace, error) {
	return read(o.Cluster, "get Namespace", func() (*corev1.Namespace, error) {
		if o.uid == "" {
			return nil, apierrors.NewNotFound(corev1.Resource("namespaces"), o.name)
		}
		return &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{UID: o.uid, CreationTimestamp: o.created}}, nil
	})
}

func get[T interface{ DeepCopy() T }](c *Cluster, kind string, stored *map[string]T, name string) (T, error) {
	return read(c, "get "+kind+" "+name, func() (none T, _ error) {
		if object, ok := (*stored)[name]; ok {
			return object.DeepCopy(), nil
		}
		return none, apierrors.NewNotFound(corev1.Resource(strings.ToLower(kind)+"s"), name)
	})
}

func (o objects) GetSecret(_ context.Context, name string) (*corev1.Secret, error) {
	return get(o.Cluster, "Secret", &o.secrets, name)
}

func (o objects) GetConfigMap(_ context.Context, name string) (*corev1.ConfigMap, error) {
	if name == o.total+trust.ReportsSuffix {
		o.runAgents()
	}
	return get(o.Cluster, "ConfigMap", &o.configMaps, name)
}

func (o objects) EachSecret(_ context.Context, labelSelector string, visit func(*corev1.Secret)) error {
	call := Call{Cluster: o.name, Name: "list Secrets"}
	if strings.Contains(labelSelector, "=") {
		call.Name += " with " + labelSelector
	}
	return o.env.Do(call, func() error {
		selector, err := labels.Parse(labelSelector)
		for _, secret := range o.Secrets() {
			if err == nil && selector.Matches(labels.Set(secret.Labels)) {
				visit(&secret)
			}
		}
		return err
	})
}

func (o objects) EachConfigMap(_ context.Context, visit func(*corev1.ConfigMap)) error {
	return o.env.Do(Call{Cluster: o.name, Name: "list ConfigMaps"}, func() error {
		for _, name := range slices.Sorted(maps.Keys(o.configMaps)) {
			visit(o.configMaps[name].DeepCopy())
		}
		return nil
	})
}

func (o objects) ReplayConfigMap(_ context.Context, name, after, upTo string, visit func(*corev1.ConfigMap)) error {
	return o.env.Do(Call{Cluster: o.name, Name: "watch ConfigMap " + name}, func() error {
		at := func(version string) int {
			return slices.IndexFunc(o.stored, func(c *corev1.ConfigMap) bool { return c.ResourceVersion == version })
		}
		from, to := at(after), at(upTo)
		if from < 0 || to < from {
			return apierrors.NewResourceExpired("too old resource version")
		}
		for _, configMap := range o.stored[from+1 : to+1] {
			if configMap.Name == name {
				visit(configMap.DeepCopy())
			}
		}
		return nil
	})
}

func (o objects) PutSecret(_ context.Context, secret *corev1.Secret, dryRun ...string) error {
	check := func() error {
		err := checkVersion(o.Cluster, "secrets", o.secrets, secret)
		if err == nil && o.Admit != nil {
			err = o.Admit(secret.Data)
		}
		return err
	}
	return o.write(putVerb(secret)+" Secret "+secret.Name, dryRun, check, func() {
		o.storeSecret(secret)
		o.secrets[secret.Name].DeepCopyInto(secret)
	})
}

func (o objects) DeleteSecret(_ context.Context, secret *corev1.Secret) error {
	check := func() error { return checkVersion(o.Cluster, "secrets", o.secrets, secret) }
	return o.write("delete Secret "+secret.Name, nil, check, func() { o.SetSecret(secret.Name, nil) })
}

func (o objects) PutConfigMap(_ context.Context, configMap *corev1.ConfigMap, dryRun ...string) error {
	check := func() error { return checkVersion(o.Cluster, "configmaps", o.configMaps, configMap) }
	return o.write(putVerb(configMap)+" ConfigMap "+configMap.Name, dryRun, check, func() {
		o.storeConfigMap(configMap)
		o.configMaps[configMap.Name].DeepCopyInto(configMap)
	})
}

func putVerb(object metav1.Object) string {
	if object.GetResourceVersion() == "" {
		return "create"
	}
	return "update"
}

var errModified = errors.New("the object has been modified")

func checkVersion[T metav1.Object](c *Cluster, resource string, stored map[string]T, object T) error {
	kind, name := corev1.Resource(resource), object.GetName()
	old, exists := stored[name]
	switch creating := object.GetResourceVersion() == ""; {
	case c.uid == "":
		return apierrors.NewNotFound(corev1.Resource("namespaces"), c.name)
	case creating && exists:
		return apierrors.NewAlreadyExists(kind, name)
	case !creating && !exists:
		return apierrors.NewNotFound(kind, name)
	case !creating && old.GetResourceVersion() != object.GetResourceVersion():
		return apierrors.NewConflict(kind, name, errModified)
	}
	return nil
}
