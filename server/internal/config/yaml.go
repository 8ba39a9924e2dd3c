package config

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"
)

// maxNodes bounds the work that aliases can cause.
const maxNodes = 2_000_000

// value is a YAML node with its place, so that every error can name it.
type value struct {
	node *yaml.Node
	path string
	file *file
}

// file is what the values of one file share.
type file struct {
	name   string
	visits int
}

// reader takes one value.
type reader func(value) error

// keys has a reader for each key that a mapping may have.
type keys map[string]reader

func (v value) errorf(format string, args ...any) error {
	place := fmt.Sprintf("%s:%d", v.file.name, v.node.Line)
	if v.path != "" {
		place += ": " + v.path
	}
	return fmt.Errorf("%s: %s", place, fmt.Sprintf(format, args...))
}

func (v value) child(node *yaml.Node, path string) (value, error) {
	if v.file.visits++; v.file.visits > maxNodes {
		return v, v.errorf("the file has more than %d values once its aliases are followed", maxNodes)
	}
	if node.Kind == yaml.AliasNode {
		node = node.Alias
	}
	return value{node: node, path: path, file: v.file}, nil
}

func (v value) isNull() bool { return v.node.Kind == yaml.ScalarNode && v.node.ShortTag() == "!!null" }

// wrongType does not quote the value, which may be a secret in the wrong place.
func (v value) wrongType(want string) error {
	found := "a single value"
	switch {
	case v.node.Kind == yaml.MappingNode:
		found = "a mapping"
	case v.node.Kind == yaml.SequenceNode:
		found = "a list"
	case v.isNull():
		found = "nothing"
	}
	return v.errorf("must be %s, but %s is given", want, found)
}

// mapping reads each key that has a value, and refuses any that is not known.
func (v value) mapping(known keys) error {
	return v.entries(func(key string, keyAt, item value) error {
		read, ok := known[key]
		if !ok {
			return keyAt.errorf("unknown key %.60q: the keys here are %s", key, strings.Join(slices.Sorted(maps.Keys(known)), ", "))
		}
		if item.isNull() {
			return nil
		}
		return read(item)
	})
}

// entries visits a mapping's own keys, and then those that it merges with "<<".
func (v value) entries(visit func(key string, keyAt, item value) error) error {
	const maxMergeDepth = 16
	seen := map[string]bool{}
	var walk func(m value, depth int) error
	walk = func(m value, depth int) error {
		if m.node.Kind != yaml.MappingNode {
			return m.wrongType("a mapping of keys to values")
		}
		if depth > maxMergeDepth {
			return m.errorf("merges are nested too deeply, or merge themselves")
		}
		var merged []value
		own := map[string]int{}
		for pair := range slices.Chunk(m.node.Content, 2) {
			key, keyAt := pair[0].Value, value{node: pair[0], path: v.path, file: v.file}
			item, err := v.child(pair[1], strings.TrimPrefix(v.path+"."+key, "."))
			switch {
			case err != nil:
				return err
			case own[key] != 0:
				return keyAt.errorf("key %.60q is also on line %d: keep one", key, own[key])
			case pair[0].ShortTag() != "!!merge":
				if !seen[key] {
					err = visit(key, keyAt, item)
				}
			case item.node.Kind == yaml.SequenceNode:
				err = item.list(func(each value) error { merged = append(merged, each); return nil })
			default:
				merged = append(merged, item)
			}
			if err != nil {
				return err
			}
			own[key], seen[key] = pair[0].Line, true
		}
		for _, each := range merged {
			if err := walk(each, depth+1); err != nil {
				return err
			}
		}
		return nil
	}
	return walk(v, 0)
}

func (v value) list(read reader) error {
	if v.node.Kind != yaml.SequenceNode {
		return v.wrongType("a list")
	}
	for i, node := range v.node.Content {
		item, err := v.child(node, fmt.Sprintf("%s[%d]", v.path, i))
		if err == nil {
			err = read(item)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func each(read reader) reader { return func(v value) error { return v.list(read) } }

// text reads a string that passes check, which returns what is wrong with it.
func text[S ~string](into *S, check func(string) string) reader {
	return func(v value) error {
		if v.node.Kind != yaml.ScalarNode || v.isNull() {
			return v.wrongType("a string")
		}
		if problem := check(v.node.Value); problem != "" {
			return v.errorf("%s", problem)
		}
		*into = S(v.node.Value)
		return nil
	}
}

func oneOf[S ~string](allowed ...S) func(string) string {
	return func(s string) string {
		if slices.Contains(allowed, S(s)) {
			return ""
		}
		names := make([]string, len(allowed))
		for i, name := range allowed {
			names[i] = string(name)
		}
		return fmt.Sprintf("must be %s, not %.60q", strings.Join(names, " or "), s)
	}
}

func boolean(into *bool) reader {
	return func(v value) error {
		if v.node.Decode(into) != nil {
			return v.errorf("must be true or false")
		}
		return nil
	}
}

func duration(into *time.Duration, least, most time.Duration) reader {
	return text(new(string), func(s string) string {
		d, err := time.ParseDuration(s)
		switch {
		case err != nil:
			return fmt.Sprintf("must be a duration with a unit of s, m or h, such as 10m or 720h, not %.60q", s)
		case d < least:
			return fmt.Sprintf("must be at least %s", least)
		case d > most:
			return fmt.Sprintf("must be at most %.0fh", most.Hours())
		}
		*into = d
		return ""
	})
}

// at remembers where a value was, for errors that are found later.
func at(place *value, read reader) reader {
	return func(v value) error {
		*place = v
		return read(v)
	}
}

func (v value) given() bool { return v.node != nil }
