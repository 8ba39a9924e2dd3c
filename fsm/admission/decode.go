package admission

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"k8s.io/apimachinery/pkg/api/resource"
)

// decodeError names a field, and never its value.
type decodeError struct{ path, problem string }

func (e *decodeError) Error() string { return e.path + " " + e.problem }

// maxValues bounds the memory of one object, since a value takes 24 times the bytes of a "{},". A real object has hundreds.
const maxValues = 100_000

var (
	errNotJSON       = errors.New("it is not JSON")
	errTooManyValues = errors.New("it has too many values")
)

var wanted = map[kind]string{
	kindStruct: "an object", kindMap: "an object", kindSlice: "a list", kindString: "a string, which may need quotes", kindBool: "true or false",
	kindInt32: "a whole number that fits 32 bits", kindInt64: "a whole number", kindTime: "a time such as 2030-01-31T09:00:00Z",
	kindDuration: "a duration in h, m or s, such as 48h", kindQuantity: "a quantity such as 1 or 100m",
}

// decoder reads JSON as Hive's typed structs would.
type decoder struct {
	json   jsontext.Decoder
	source bytes.Buffer
	root   *shape
	data   []byte
	known  *[]part
	// open has the items of each object and list that is being read.
	open []value
	// values counts the fields and items so far.
	values int
	// checking is set within a part that no rule reads, whose types are only checked.
	checking bool
}

var decoders = sync.Pool{New: func() any { return &decoder{} }}

// part is a field of an object's top level, with its bytes and the number of its values.
type part struct {
	value
	raw    []byte
	values int
}

// decode takes a part that known has, byte for byte, from there: an update's two objects share most of theirs.
// It adds the other parts to known.
func decode(root *shape, data []byte, known *[]part) (*value, error) {
	d, _ := decoders.Get().(*decoder)
	d.root, d.data, d.known = root, data, known
	defer func() {
		clear(d.open)
		d.open, d.source, d.values, d.data, d.known = d.open[:0], bytes.Buffer{}, 0, nil, nil
		decoders.Put(d)
	}()
	d.source = *bytes.NewBuffer(data)
	d.json.Reset(&d.source, jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	v, err := d.value(root)
	return &v, err
}

func (d *decoder) value(s *shape) (v value, err error) {
	v.shape = s
	switch next := d.json.PeekKind(); {
	case next == 'n':
		v.null, err = true, d.json.SkipValue()
	case next == '{' && (s.kind == kindStruct || s.kind == kindMap), next == '[' && s.kind == kindSlice:
		v.items, err = d.items(s)
	default:
		v.text, err = d.scalar(s)
	}
	return v, err
}

func (d *decoder) items(s *shape) ([]value, error) {
	first := len(d.open)
	_, err := d.json.ReadToken()
	for err == nil && d.json.PeekKind() != '}' && d.json.PeekKind() != ']' {
		switch d.values++; {
		case d.values > maxValues:
			err = errTooManyValues
		case s.kind == kindSlice:
			err = d.item(s.item, "", len(d.open)-first)
		default:
			err = d.member(s)
		}
	}
	if err == nil {
		_, err = d.json.ReadToken()
	}
	var items []value
	if !d.checking {
		items = slices.Clone(d.open[first:])
	}
	clear(d.open[first:])
	d.open = d.open[:first]
	return items, err
}

func (d *decoder) member(s *shape) error {
	quoted, err := d.json.ReadValue()
	if err != nil {
		return err
	}
	if field := s.byName[string(quoted[1:len(quoted)-1])]; field != nil && s == d.root && field.kind == kindStruct {
		return d.part(field)
	} else if field != nil {
		return d.item(field, field.name, 0)
	}
	key := unquote(quoted)
	switch field := s.byName[key]; {
	case field != nil:
		return d.item(field, key, 0)
	case s.kind == kindMap:
		return d.item(s.item, key, 0)
	case !strings.HasPrefix(s.path, "spec"):
		return d.json.SkipValue()
	}
	unknown, err := d.json.ReadValue()
	if err == nil && unknown.Kind() != 'n' {
		d.open = append(d.open, value{key: key, text: string(unknown)})
	}
	return err
}

func (d *decoder) part(s *shape) error {
	start, before := d.json.InputOffset(), d.values
	for _, p := range *d.known {
		// It ends with a brace or is null, so no other value starts with it.
		if p.shape == s && d.values+p.values <= maxValues && bytes.HasPrefix(d.data[start:], p.raw) {
			d.values, d.open = d.values+p.values, append(d.open, p.value)
			_, err := d.json.ReadValue()
			return err
		}
	}
	d.checking = s.name == "status"
	err := d.item(s, s.name, 0)
	if d.checking = false; err == nil && len(*d.known) < len(d.root.fields) {
		*d.known = append(*d.known, part{d.open[len(d.open)-1], d.data[start:d.json.InputOffset()], d.values - before})
	}
	return err
}

func (d *decoder) item(s *shape, key string, index int) error {
	v, err := d.value(s)
	if wrong, ok := errors.AsType[*decodeError](err); ok {
		switch {
		case s.name != "":
			wrong.path = "." + key + wrong.path
		case strings.HasSuffix(s.path, "[]"):
			wrong.path = fmt.Sprintf("[%d]%s", index, wrong.path)
		default:
			wrong.problem = fmt.Sprintf("has the key %.63q, whose value %s", key, wrong.problem)
		}
	}
	v.key = key
	d.open = append(d.open, v)
	return err
}

func unquote(quoted []byte) string {
	if !bytes.ContainsRune(quoted, '\\') {
		return string(quoted[1 : len(quoted)-1])
	}
	text, _ := jsontext.AppendUnquote(nil, quoted) // it mends what is not UTF-8
	return string(text)
}

func (d *decoder) scalar(s *shape) (string, error) {
	raw, err := d.json.ReadValue()
	if err != nil {
		return "", errNotJSON
	}
	if d.checking && s.kind == kindString && raw.Kind() == '"' {
		return "", nil
	}
	if text, ok := canonical(s.kind, raw); ok {
		return text, nil
	}
	return "", &decodeError{problem: "must be " + wanted[s.kind]}
}

func canonical(k kind, raw jsontext.Value) (text string, ok bool) {
	isString := raw.Kind() == '"'
	switch {
	case k == kindString && isString:
		return unquote(raw), true
	case k == kindBool && raw.Kind() == 't':
		return "true", true
	case k == kindBool:
		return "", raw.Kind() == 'f'
	case k == kindInt32:
		n, err := strconv.ParseInt(string(raw), 10, 32)
		return nonZero(n), err == nil
	case k == kindInt64:
		n, err := strconv.ParseInt(string(raw), 10, 64)
		return nonZero(n), err == nil
	case k == kindDuration && isString:
		d, err := time.ParseDuration(unquote(raw))
		return nonZero(int64(d)), err == nil
	case k == kindTime && isString:
		text = unquote(raw)
		t, err := time.Parse(time.RFC3339, text)
		if len(text) == len("2006-01-02T15:04:05Z") && text[len("2006-01-02T15")] == ':' { // as Kubernetes writes it
			return text, err == nil
		}
		return t.UTC().Format(time.RFC3339Nano), err == nil
	case k == kindQuantity:
		text := strings.TrimSpace(strings.Trim(string(raw), `"`))
		_, ok := amount(text)
		return text, ok
	}
	return "", false
}

func nonZero(n int64) string {
	if n == 0 {
		return ""
	}
	return strconv.FormatInt(n, 10)
}

// amount refuses a quantity that Kubernetes would take minutes over.
func amount(text string) (q resource.Quantity, ok bool) {
	const maxLength, maxExponent = 1000, len("e-999")
	if e := strings.IndexAny(text, "eE"); len(text) > maxLength || e >= 0 && len(text)-e > maxExponent {
		return q, false
	}
	q, err := resource.ParseQuantity(text)
	return q, err == nil
}
