package admission

import "strings"

// value is a field that is present and not null. Its methods take nil for one that is absent.
type value struct {
	// shape is nil for a field of the spec that Hive does not know. Its text is then its JSON.
	shape *shape
	key   string
	// text is a scalar in canonical form, and "" for a zero value.
	text string
	// items are a struct's fields, a slice's items or a map's entries.
	items []value
	// null marks an item of a slice or a map that was null.
	null bool
}

// child returns the field with this key. Of duplicate keys the last wins, as in Hive.
func (v *value) child(key string) *value {
	if v != nil {
		for i := len(v.items) - 1; i >= 0; i-- {
			if item := &v.items[i]; item.key == key && item.shape != nil {
				return item.orNil()
			}
		}
	}
	return nil
}

func (v *value) orNil() *value {
	if v.null {
		return nil
	}
	return v
}

// at follows a path of field names, joined by dots.
func (v *value) at(path string) *value {
	for name := range strings.SplitSeq(path, ".") {
		v = v.child(name)
	}
	return v
}

func (v *value) scalar() string {
	if v == nil {
		return ""
	}
	return v.text
}

// has reports that a field is set, even to {}.
func (v *value) has(path string) bool { return v.at(path) != nil }

func (v *value) get(path string) string { return v.at(path).scalar() }

// empty reports that a scalar is absent, null or zero.
func (v *value) empty(path string) bool { return v.get(path) == "" }

func (v *value) is(path string) bool { return !v.empty(path) }

func (v *value) list() []value {
	if v == nil {
		return nil
	}
	return v.items
}

// index returns nil past the end of a list.
func (v *value) index(i int) *value {
	if i >= len(v.list()) {
		return nil
	}
	return v.items[i].orNil()
}

// with returns a copy of v in which a path has this value. It creates missing parents.
func (v *value) with(s *shape, path string, leaf *value) *value {
	name, rest, deeper := strings.Cut(path, ".")
	if deeper {
		leaf = v.child(name).with(s.byName[name], rest, leaf)
	}
	items := v.list()
	return &value{shape: s, key: s.name, items: append(items[:len(items):len(items)], *leaf)}
}
