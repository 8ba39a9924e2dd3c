package yamlread

import (
	"bytes"
	"cmp"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"go.yaml.in/yaml/v3"

	"github.com/purser/purser/adapters/yamltree"
)

var lenient = []jsontext.Options{jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true)}

// Line returns the line on which the value starts.
func (v Value) Line() int { return v.node.Line() }

// LineOf returns the line of the field at a path such as a.b[0].c, or else that of the nearest block that exists.
func (v Value) LineOf(path string) int {
	node, line := v.node, v.Line()
	for name := range strings.FieldsFuncSeq(path, func(r rune) bool { return r == '.' || r == '[' || r == ']' }) {
		next, at := step(node, name)
		if at == 0 {
			break
		}
		node, line = next, at
	}
	return line
}

// step returns the item with an index or the value of a key, and its line. The line is 0 if there is none.
func step(node yamltree.Node, name string) (_ yamltree.Node, line int) {
	if index, err := strconv.Atoi(name); err == nil && node.Kind() == yaml.SequenceNode {
		for i, item := range node.Items() {
			if i == index {
				return item, item.Line()
			}
		}
	}
	for key, value := range node.Pairs() {
		if strings.EqualFold(key.Value(), name) {
			return value, key.Line()
		}
	}
	return node, 0
}

// IsMapping reports whether the value is a mapping.
func (v Value) IsMapping() bool { return v.Given() && v.node.Kind() == yaml.MappingNode }

// JSON returns the value as kubectl would send it, in at most limit bytes.
func (v Value) JSON(limit int) ([]byte, error) {
	var out bytes.Buffer
	encoder := jsontext.NewEncoder(&out, lenient...)
	var write Reader
	write = func(item Value) (err error) {
		switch {
		case item.IsMapping():
			item = item.Sealed()
			entry := func(_ string, keyAt, child Value) error {
				key, ok := keyAt.node.JSONKey()
				if !ok {
					return keyAt.Errorf("a key must be a single value: " +
						"put quotes around a value that has braces, or render the template first")
				}
				return cmp.Or(encoder.WriteToken(jsontext.String(key)), write(child))
			}
			err = cmp.Or(encoder.WriteToken(jsontext.BeginObject), item.Entries(entry), encoder.WriteToken(jsontext.EndObject))
		case item.IsList():
			err = cmp.Or(encoder.WriteToken(jsontext.BeginArray), item.List(write), encoder.WriteToken(jsontext.EndArray))
		default:
			err = encoder.WriteToken(item.node.JSONScalar())
		}
		if err == nil && encoder.OutputOffset() > int64(limit) {
			return v.Errorf("the object is larger than %d MiB, the limit for one object: make it smaller", limit>>20)
		}
		return err
	}
	err := write(v)
	return bytes.Clone(bytes.TrimSpace(out.Bytes())), err // without the buffer's spare room
}
