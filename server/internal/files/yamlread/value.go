package yamlread

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/purser/purser/adapters/yamltree"
	"github.com/purser/purser/fsm/words"
)

// Value is a YAML node with its position, so that every error can name the line and key.
type Value struct {
	node yamltree.Node
	path string
	// object names the Kubernetes object that path is relative to, if any.
	object string
	file   *file
	// sealed keeps the keys within the value out of the paths of errors.
	sealed bool
}

// file is what the values of one file share.
type file struct {
	name   string
	parser yamltree.Parser
	// embeddable is how many more bytes of its strings may be parsed as documents.
	embeddable int
}

// Reader reads one value.
type Reader func(Value) error

// Skip is the Reader that ignores its value.
func Skip(Value) error { return nil }

// Keys has a reader for each key that a mapping may have.
type Keys map[string]Reader

// Errorf returns an error that names the place of the value.
func (v Value) Errorf(format string, args ...any) error {
	parts := []string{fmt.Sprintf("%s:%d", v.file.name, v.node.Line()), v.object, v.path, fmt.Sprintf(format, args...)}
	return errors.New(strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), ": "))
}

func (v Value) child(node yamltree.Node, step string) Value {
	const maxPath = 300 // a key may be as long as its file
	if v.node = node; !v.sealed && len(v.path) < maxPath {
		v.path = strings.TrimPrefix(v.path+strings.ToValidUTF8(step[:min(len(step), maxPath)], ""), ".")
	}
	return v
}

// inBraces reports a flow-style mapping. Its keys may be pieces of an unquoted secret, so errors must not show them.
func (v Value) inBraces() bool { return v.IsMapping() && v.node.Style()&yaml.FlowStyle != 0 }

// Sealed returns the value with errors that name none of its keys, if those may be pieces of a secret.
func (v Value) Sealed() Value {
	v.sealed = v.sealed || v.inBraces()
	return v
}

// IsNull reports whether the value is null.
func (v Value) IsNull() bool { return v.node.Kind() == yaml.ScalarNode && v.node.Tag() == "!!null" }

// WrongType does not quote the value, which may be a secret in the wrong place.
func (v Value) WrongType(want string) error {
	found := "a single value"
	switch {
	case v.node.Kind() == yaml.MappingNode:
		found = "a mapping"
	case v.node.Kind() == yaml.SequenceNode:
		found = "a list"
	case v.IsNull():
		found = "nothing"
	}
	return v.Errorf("must be %s, but %s is given", want, found)
}

// Mapping reads each key that has a value, and refuses any that is not known.
func (v Value) Mapping(known Keys) error {
	return v.Entries(func(key string, keyAt, item Value) error {
		read, ok := known[key]
		if !ok {
			names := strings.Join(slices.Sorted(maps.Keys(known)), ", ")
			return keyAt.Errorf("unknown key %.60q: the keys here are %s", key, names)
		}
		if item.IsNull() {
			return nil
		}
		return read(item)
	})
}

// Entries visits a mapping's own keys, and then those that it merges with "<<".
func (v Value) Entries(visit func(key string, keyAt, item Value) error) error {
	return v.entries(func(key, item yamltree.Node) error {
		return visit(key.Value(), v.keyAt(key), v.child(item, "."+key.Value()))
	})
}

func (v Value) keyAt(key yamltree.Node) Value {
	return Value{node: key, path: v.path, object: v.object, file: v.file}
}

func (v Value) entries(visit func(key, item yamltree.Node) error) error {
	// seen has the line of each key, and which of the merged mappings has it last.
	type place struct{ mapping, line int }
	seen, mappings := map[string]place{}, 0
	var walk func(m Value) error
	walk = func(m Value) (err error) {
		if m.node.Kind() != yaml.MappingNode {
			return m.WrongType("a mapping of keys to values")
		}
		var merges Value
		mappings++
		for key, item := range m.node.Pairs() {
			first, known := seen[key.Value()]
			switch {
			case first.mapping == mappings && m.inBraces():
				return v.keyAt(key).Errorf("the key in column %d is also on line %d: "+
					"keep one, or put quotes around a value that has braces or commas", key.Column(), first.line)
			case first.mapping == mappings:
				return v.keyAt(key).Errorf("key %.60q is also on line %d: keep one", key.Value(), first.line)
			case key.Value() == "<<" && key.Tag() == "!!merge":
				merges = v.child(item, "."+key.Value())
			case !known:
				if err := visit(key, item); err != nil {
					return err
				}
			}
			seen[key.Value()] = place{mappings, key.Line()}
		}
		switch {
		case merges.IsList():
			return merges.List(walk)
		case merges.Given():
			return walk(merges)
		}
		return nil
	}
	return walk(v)
}

// List reads each item.
func (v Value) List(read Reader) error {
	if v.node.Kind() != yaml.SequenceNode {
		return v.WrongType("a list")
	}
	for i, node := range v.node.Items() {
		if err := read(v.child(node, "["+strconv.Itoa(i)+"]")); err != nil {
			return err
		}
	}
	return nil
}

// Each reads a list.
func Each(read Reader) Reader { return func(v Value) error { return v.List(read) } }

// Parsed reads a string, and stores what parse makes of it.
func Parsed[T any](into *T, parse func(string) (T, error)) Reader {
	return func(v Value) (err error) {
		if v.node.Kind() != yaml.ScalarNode || v.IsNull() {
			return v.WrongType("a string")
		}
		if *into, err = parse(v.node.Value()); err != nil {
			return v.Errorf("%v", err)
		}
		return nil
	}
}

// Text reads a string. check returns what is wrong with the string, or "". A nil check accepts any string.
func Text[S ~string](into *S, check func(string) string) Reader {
	return Parsed(into, func(s string) (S, error) {
		if check != nil {
			if problem := check(s); problem != "" {
				return "", errors.New(problem)
			}
		}
		return S(s), nil
	})
}

// Texts appends each string of a list, checked as by Text.
func Texts(into *[]string, check func(string) string) Reader {
	return Each(func(v Value) error {
		*into = append(*into, v.String())
		return Text(new(string), check)(v)
	})
}

// Matching is a check for Text. want describes the pattern.
func Matching(pattern, want string) func(string) string {
	compiled := Pattern(pattern)
	return func(s string) string {
		if compiled().MatchString(s) {
			return ""
		}
		return fmt.Sprintf("must be %s, not %.60q", want, s)
	}
}

// Pattern compiles at the first use: long counted repeats would add a tenth to the start of every command.
func Pattern(pattern string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(pattern) })
}

// OneOf is a check for Text.
func OneOf[S ~string](allowed ...S) func(string) string {
	return func(s string) string {
		if slices.Contains(allowed, S(s)) {
			return ""
		}
		names := words.Join(allowed, " or ", func(name S) string { return string(name) })
		return fmt.Sprintf("must be %s, not %.60q", names, s)
	}
}

// Boolean reads true or false.
func Boolean(into *bool) Reader {
	return func(v Value) error {
		if v.node.Kind() != yaml.ScalarNode || v.node.Bare().Decode(into) != nil {
			return v.Errorf("must be true or false")
		}
		return nil
	}
}

// Duration reads a duration within the bounds.
func Duration(into *time.Duration, least, most time.Duration) Reader {
	return Parsed(into, func(s string) (time.Duration, error) {
		d, err := time.ParseDuration(s)
		switch {
		case err != nil:
			return 0, fmt.Errorf("must be a duration with a unit of s, m or h, such as 10m or 720h, not %.60q", s)
		case d < least:
			return 0, fmt.Errorf("must be at least %s", least)
		case d > most:
			return 0, fmt.Errorf("must be at most %.0fh", most.Hours())
		}
		return d, nil
	})
}

// At remembers where a value was, for errors that are found later.
func At(place *Value, read Reader) Reader {
	return func(v Value) error {
		*place = v
		return read(v)
	}
}

// Given reports whether the value is from a file.
func (v Value) Given() bool { return v.node != yamltree.Node{} }

// Integer reads a whole number within the bounds.
func Integer[N ~int | ~int64 | ~uint32](into *N, least, most N) Reader {
	return func(v Value) error {
		n, err := strconv.ParseInt(v.node.Value(), 10, 64)
		isNumber := err == nil && v.node.Kind() == yaml.ScalarNode && v.node.Tag() != "!!str"
		if !isNumber || n < int64(least) || n > int64(most) {
			return v.Errorf("must be a whole number from %d to %d", least, most)
		}
		*into = N(n)
		return nil
	}
}

// Place is a value's position, for an error about a value that conflicts with it.
type Place struct {
	line int
	by   string
}

func (p Place) String() string { return fmt.Sprintf("line %d, by %s", p.line, p.by) }

// Place takes less memory than the value.
func (v Value) Place() Place { return Place{v.node.Line(), cmp.Or(v.path, v.object)} }

// IsList reports whether the value is a list.
func (v Value) IsList() bool { return v.Given() && v.node.Kind() == yaml.SequenceNode }

// Field returns the value under a path of keys. It is not Given if there is none.
func (v Value) Field(path ...string) Value {
	for _, wanted := range path {
		var found Value
		if v.Given() {
			// A broken mapping is reported when it is read.
			_ = v.entries(func(key, item yamltree.Node) error {
				if key.Value() == wanted && !(Value{node: item}).IsNull() {
					found = v.child(item, "."+wanted)
				}
				return nil
			})
		}
		v = found
	}
	return v
}

// String returns a single value as it was written, and otherwise "".
func (v Value) String() string {
	if !v.Given() {
		return ""
	}
	return v.node.Value()
}

// Content is the same for two values that differ only in layout, comments and the order of keys.
func (v Value) Content() string {
	var parts []string
	// A broken value is reported when it is read.
	switch v.node.Kind() {
	case yaml.MappingNode:
		_ = v.Entries(func(key string, _, item Value) error { parts = append(parts, key+": "+item.Content()); return nil })
		slices.Sort(parts)
	case yaml.SequenceNode:
		_ = v.List(func(item Value) error { parts = append(parts, item.Content()); return nil })
	default:
		return strconv.Quote(v.node.Value())
	}
	return "[" + strings.Join(parts, ", ") + "]"
}
