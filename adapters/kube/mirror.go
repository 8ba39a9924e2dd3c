package kube

import (
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"
)

// mirror is a reflector's store. It keeps the trimmed objects, to tell what a later list has changed.
// Only the reflector's goroutine uses it.
type mirror[T object] struct {
	trim     func(T)
	seen     func(object T, gone bool)
	replaced func()
	known    map[types.NamespacedName]T
}

var _ cache.TransformingStore = &mirror[*partial]{}

func nameOf(o object) types.NamespacedName {
	return types.NamespacedName{Namespace: o.GetNamespace(), Name: o.GetName()}
}

// Transformer trims the objects of a watch-list as they arrive.
func (m *mirror[T]) Transformer() cache.TransformFunc {
	return func(item any) (any, error) { return m.trimmed(item), nil }
}

func (m *mirror[T]) trimmed(item any) T {
	o := item.(T) // the reflector has checked the type
	m.trim(o)
	return o
}

func (m *mirror[T]) Add(item any) error { return m.Update(item) }

func (m *mirror[T]) Update(item any) error {
	o := m.trimmed(item)
	m.known[nameOf(o)] = o
	m.seen(o, false)
	return nil
}

func (m *mirror[T]) Delete(item any) error {
	o := m.trimmed(item)
	delete(m.known, nameOf(o))
	m.seen(o, true)
	return nil
}

func (m *mirror[T]) Replace(items []any, _ string) error {
	before := m.known
	m.known = make(map[types.NamespacedName]T, len(items))
	for _, item := range items {
		o := m.trimmed(item)
		old, had := before[nameOf(o)]
		delete(before, nameOf(o))
		if had && old.GetUID() != o.GetUID() {
			m.seen(old, true)
		}
		if m.known[nameOf(o)] = o; !had || old.GetResourceVersion() != o.GetResourceVersion() {
			m.seen(o, false)
		}
	}
	for _, o := range before {
		m.seen(o, true)
	}
	m.replaced()
	return nil
}

func (m *mirror[T]) Resync() error { return nil }
