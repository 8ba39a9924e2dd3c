package yamltree

import (
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"go.yaml.in/yaml/v3"
)

// kubectl reads YAML 1.1, in which these words are booleans.
var (
	trueWords  = strings.Fields("y Y yes Yes YES on On ON true True TRUE")
	falseWords = strings.Fields("n N no No NO off Off OFF false False FALSE")
)

// JSONKey reads a key as kubectl does: as a value first, so that on is "true" and 010 is "8".
func (n Node) JSONKey() (key string, ok bool) {
	switch number, isFinite := n.finite(); {
	case n.Kind() != yaml.ScalarNode || n.Tag() == "!!null":
		return "", false
	case isFinite && n.Tag() == "!!float":
		return strconv.FormatFloat(number, 'g', -1, 32), true
	}
	return n.JSONScalar().String(), true
}

// finite returns the value of a number that JSON can hold.
func (n Node) finite() (number float64, ok bool) {
	tag := n.Tag()
	ok = (tag == "!!int" || tag == "!!float") && n.Bare().Decode(&number) == nil
	return number, ok && !math.IsInf(number, 0) && !math.IsNaN(number)
}

// JSONScalar reads a scalar as kubectl does.
func (n Node) JSONScalar() jsontext.Token {
	var whole int64
	var decoded string
	number, isFinite := n.finite()
	switch tag := n.Tag(); {
	case tag == "!!null":
		return jsontext.Null
	case (tag == "!!bool" || n.Style() == 0) && slices.Contains(trueWords, n.Value()):
		return jsontext.True
	case (tag == "!!bool" || n.Style() == 0) && slices.Contains(falseWords, n.Value()):
		return jsontext.False
	case tag == "!!int" && n.Bare().Decode(&whole) == nil:
		return jsontext.Int(whole)
	case tag == "!!binary" && n.Bare().Decode(&decoded) == nil:
		return jsontext.String(decoded)
	case isFinite:
		return jsontext.Float(number)
	}
	return jsontext.String(n.Value())
}
