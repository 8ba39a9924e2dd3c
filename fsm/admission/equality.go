package admission

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

// maxPaths bounds each list of paths.
const maxPaths = 50

// comparison finds where two values differ, as Hive's typed structs would. Raw JSON differs in more places.
type comparison struct {
	// semantic treats an empty list or map as absent, and compares quantities by amount.
	semantic bool
	// exempt has the paths that are not compared.
	exempt []string
	// indexes are those of the lists that are being walked.
	indexes []int
	// changed has the known fields that differ, and unknown the others.
	changed, unknown []string
}

func (c *comparison) note(list *[]string, s *shape, suffix string) {
	if len(*list) == maxPaths {
		return
	}
	path := s.path
	for _, i := range c.indexes {
		path = strings.Replace(path, "[]", fmt.Sprintf("[%d]", i), 1)
	}
	*list = append(*list, path+suffix)
}

func (c *comparison) compare(s *shape, a, b *value) {
	oneSided := (a == nil) != (b == nil)
	switch {
	case a == nil && b == nil || shared(a, b) || slices.Contains(c.exempt, s.path):
	case oneSided && (s.pointer || !c.semantic && s.item != nil), s.kind == kindSlice && len(a.list()) != len(b.list()):
		c.note(&c.changed, s, "")
		c.findUnknown(s, a, b)
	case s.kind == kindStruct || s.kind == kindSlice:
		c.descend(s, a, b, c.compare)
	case !c.same(s, a, b):
		c.note(&c.changed, s, "")
	}
}

// shared reports whether the decoder reused one value for both.
func shared(a, b *value) bool {
	return len(a.list()) > 0 && len(a.list()) == len(b.list()) && &a.items[0] == &b.items[0]
}

// findUnknown searches a block or list that changed as a whole for changes to unknown fields.
func (c *comparison) findUnknown(s *shape, a, b *value) {
	if a != nil || b != nil {
		c.descend(s, a, b, c.findUnknown)
	}
}

// descend visits two lists by index. For two structs, it visits the known fields and compares the unknown.
func (c *comparison) descend(s *shape, a, b *value, visit func(s *shape, a, b *value)) {
	if s.kind == kindStruct {
		for _, field := range s.fields {
			visit(field, a.child(field.name), b.child(field.name))
		}
		c.compareUnknown(s, a, b)
	}
	for i := 0; s.kind == kindSlice && i < max(len(a.list()), len(b.list())); i++ {
		c.indexes = append(c.indexes, i)
		visit(s.item, a.index(i), b.index(i))
		c.indexes = c.indexes[:len(c.indexes)-1]
	}
}

func (c *comparison) same(s *shape, a, b *value) bool {
	switch {
	case s.kind == kindMap: // its keys are the user's data, so the map is named as a whole
		sameEntry := func(a, b value) bool { return a.key == b.key && a.text == b.text }
		return slices.EqualFunc(a.list(), b.list(), sameEntry) || maps.Equal(entries(a, s.item), entries(b, s.item))
	case s.kind == kindQuantity && c.semantic:
		left, _ := amount(cmp.Or(a.scalar(), "0"))
		right, _ := amount(cmp.Or(b.scalar(), "0"))
		return left.Cmp(right) == 0
	}
	return a.scalar() == b.scalar()
}

// entries returns the text of each item that has this shape, by its key.
func entries(v *value, s *shape) (texts map[string]string) {
	for _, item := range v.list() {
		if item.shape == s {
			if texts == nil {
				texts = map[string]string{}
			}
			texts[item.key] = item.text
		}
	}
	return texts
}

func (c *comparison) compareUnknown(s *shape, a, b *value) {
	before, after := entries(a, nil), entries(b, nil)
	if before == nil && after == nil {
		return
	}
	keys := slices.AppendSeq(slices.Collect(maps.Keys(before)), maps.Keys(after))
	slices.Sort(keys)
	for _, key := range slices.Compact(keys) {
		if before[key] != after[key] && canonicalJSON(before[key]) != canonicalJSON(after[key]) {
			c.note(&c.unknown, s, "."+fieldName(key))
		}
	}
}

// canonicalJSON leaves a long text unchanged: sorting takes many times its size, and could only save a warning.
func canonicalJSON(text string) string {
	const maxLength = 64 << 10
	if len(text) > maxLength {
		return text
	}
	v := jsontext.Value(text)
	if v.Canonicalize() != nil {
		return text
	}
	return string(v)
}

// fieldName escapes and shortens a user's key for a message.
func fieldName(key string) string {
	quoted := fmt.Sprintf("%+.63q", key)
	return quoted[1 : len(quoted)-1]
}
