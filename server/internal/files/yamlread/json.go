package yamlread

import (
	"encoding/json"
	"math"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Line returns the line on which the value starts.
func (v Value) Line() int { return v.node.Line }

// IsMapping reports whether the value is a mapping.
func (v Value) IsMapping() bool { return v.Given() && v.node.Kind == yaml.MappingNode }

// JSON returns the value as kubectl would send it, in at most limit bytes.
func (v Value) JSON(limit int) ([]byte, error) {
	var out []byte
	var write func(item Value, depth int) error
	write = func(item Value, depth int) (err error) {
		switch {
		case len(out) > limit:
			return v.Errorf("it is larger than %d MiB, the limit for one object", limit>>20)
		case depth > maxJSONDepth:
			return v.Errorf("it is nested more than %d deep", maxJSONDepth)
		case item.IsMapping():
			out = append(out, '{')
			item.sealed = item.sealed || item.inBraces()
			err = item.Entries(func(_ string, keyAt, child Value) error {
				key, ok := jsonKey(keyAt.node)
				if !ok {
					return keyAt.Errorf("a key must be a single value: " +
						"put quotes around a value that has braces, or render the template first")
				}
				out = append(appendString(comma(out), key), ':')
				return write(child, depth+1)
			})
			out = append(out, '}')
		case item.isList():
			out = append(out, '[')
			err = item.List(func(child Value) error {
				out = comma(out)
				return write(child, depth+1)
			})
			out = append(out, ']')
		default:
			out = appendScalar(out, item.node)
		}
		return err
	}
	err := write(v, 0)
	if err == nil && len(out) > limit {
		err = write(v, 0) // for its error
	}
	return out, err
}

func comma(out []byte) []byte {
	if last := out[len(out)-1]; last == '{' || last == '[' {
		return out
	}
	return append(out, ',')
}

func appendString(out []byte, s string) []byte {
	quoted, _ := json.Marshal(s) // marshalling a string cannot fail
	return append(out, quoted...)
}

// kubectl reads YAML 1.1, in which these words are booleans.
var (
	trueWords  = strings.Fields("y Y yes Yes YES on On ON true True TRUE")
	falseWords = strings.Fields("n N no No NO off Off OFF false False FALSE")
)

// jsonKey reads a key as kubectl does: as a value first, so that on is "true" and 010 is "8".
func jsonKey(node *yaml.Node) (key string, ok bool) {
	if node.Kind == yaml.AliasNode {
		node = node.Alias
	}
	switch number, isFinite := finite(node); {
	case node.Kind != yaml.ScalarNode || node.ShortTag() == "!!null":
		return "", false
	case isFinite && node.ShortTag() == "!!float":
		return strconv.FormatFloat(number, 'g', -1, 32), true
	}
	if text := appendScalar(nil, node); text[0] != '"' {
		return string(text), true
	}
	return node.Value, true
}

// finite returns the value of a number that JSON can hold.
func finite(node *yaml.Node) (number float64, ok bool) {
	tag := node.ShortTag()
	ok = (tag == "!!int" || tag == "!!float") && node.Decode(&number) == nil
	return number, ok && !math.IsInf(number, 0) && !math.IsNaN(number)
}

func appendScalar(out []byte, node *yaml.Node) []byte {
	var whole int64
	number, isFinite := finite(node)
	switch tag := node.ShortTag(); {
	case tag == "!!null":
		return append(out, "null"...)
	case (tag == "!!bool" || node.Style == 0) && slices.Contains(trueWords, node.Value):
		return append(out, "true"...)
	case (tag == "!!bool" || node.Style == 0) && slices.Contains(falseWords, node.Value):
		return append(out, "false"...)
	case tag == "!!int" && node.Decode(&whole) == nil:
		return strconv.AppendInt(out, whole, 10)
	case isFinite:
		return strconv.AppendFloat(out, number, 'f', -1, 64)
	}
	return appendString(out, node.Value)
}
