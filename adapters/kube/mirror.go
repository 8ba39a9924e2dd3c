package kube

import "k8s.io/client-go/tools/cache"

// mirror is a reflector's store. It keeps the trimmed objects, to detect what has changed at a relist.
// Only the reflector's goroutine uses it.
type mirror[T object] struct {
	trim     func(T)
	seen     func(object T, gone bool)
	replaced func()
	known    map[cache.ObjectName]T
}

var _ cache.TransformingStore = &mirror[*partial]{}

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
	m.known[cache.MetaObjectToName(o)] = o
	m.seen(o, false)
	return nil
}

func (m *mirror[T]) Delete(item any) error {
	o := m.trimmed(item)
	delete(m.known, cache.MetaObjectToName(o))
	m.seen(o, true)
	return nil
}

func (m *mirror[T]) Replace(items []any, _ string) error {
	before := m.known
	m.known = make(map[cache.ObjectName]T, len(items))
	for _, item := range items {
		o := m.trimmed(item)
		name := cache.MetaObjectToName(o)
		old, had := before[name]
		delete(before, name)
		if had && old.GetUID() != o.GetUID() {
			m.seen(old, true)
		}
		if m.known[name] = o; !had || old.GetResourceVersion() != o.GetResourceVersion() {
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
