package admission

import (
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

// maxValues bounds an object's memory, since a value takes 24 times the bytes of "{},". A real object has hundreds.
const maxValues = 100_000

var (
	errNotJSON       = errors.New("the object is not JSON")
	errTooManyValues = errors.New("the object has too many values")
)

var wanted = map[kind]string{
	kindStruct: "an object", kindMap: "an object", kindSlice: "a list", kindBool: "true or false",
	kindString: "a string, which may need quotes", kindInt32: "a whole number that fits 32 bits",
	kindInt64: "a whole number", kindTime: "a time such as 2030-01-31T09:00:00Z",
	kindDuration: "a duration in h, m or s, such as 48h", kindQuantity: "a quantity such as 1 or 100m",
}

// decoder reads the objects of one review, as Hive's typed structs would.
type decoder struct {
	cursor
	root *shape
	// known has the parts that have been decoded: an update's two objects share most of theirs.
	known []part
	// open has the items of each object and list that is being read, and closed those of the others.
	open, closed []value
	// values counts the fields and items of this object so far.
	values int
	// checking is set within a part that no rule reads, whose types are only checked.
	checking bool
}

var decoders = sync.Pool{New: func() any { return &decoder{} }}

// recycle returns the decoder to the pool. Decoded values are invalid afterwards, but their strings stay valid.
func (d *decoder) recycle() {
	const usual = 4096
	if cap(d.open) > usual {
		return
	}
	clear(d.known)
	clear(d.open)
	clear(d.closed)
	*d = decoder{known: d.known[:0], open: d.open[:0], closed: d.closed[:0]}
	decoders.Put(d)
}

// part is a field of an object's top level, with its JSON and the number of its values.
type part struct {
	value
	raw    string
	values int
}

func (d *decoder) decode(root *shape, data []byte) (*value, error) {
	d.root, d.cursor, d.values = root, cursor{text: string(data)}, 0
	v, err := d.value(root)
	return &v, err
}

func (d *decoder) value(s *shape) (v value, err error) {
	v.shape = s
	switch next := d.peek(); {
	case next == 'n':
		v.null = true
		d.take()
	case next == '{' && (s.kind == kindStruct || s.kind == kindMap), next == '[' && s.kind == kindSlice:
		v.items, err = d.items(s)
	default:
		v.text, err = d.scalar(s)
	}
	return v, err
}

func (d *decoder) items(s *shape) (items []value, err error) {
	first := len(d.open)
	for d.at++; err == nil && d.peek() != '}' && d.peek() != ']'; {
		switch d.values++; {
		case d.values > maxValues:
			err = errTooManyValues
		case s.kind == kindSlice:
			err = d.item(s.item, "", len(d.open)-first)
		default:
			err = d.member(s)
		}
	}
	d.at = min(d.at+1, len(d.text))
	if !d.checking {
		items = d.close(d.open[first:])
	}
	clear(d.open[first:])
	d.open = d.open[:first]
	return items, err
}

// close moves finished items to d.closed. Items that do not fit get their own slice, so nothing is copied twice.
func (d *decoder) close(items []value) []value {
	const room = 256
	d.closed = slices.Grow(d.closed, max(0, room-len(d.closed)))
	first, end := len(d.closed), len(d.closed)+len(items)
	if end > cap(d.closed) {
		return slices.Clone(items)
	}
	d.closed = append(d.closed, items...)
	return d.closed[first:end:end]
}

func (d *decoder) member(s *shape) error {
	quoted := d.take()
	if !isString(quoted) {
		return errNotJSON
	}
	key := unquote(quoted)
	switch field := s.byName[key]; {
	case field != nil && s == d.root && field.kind == kindStruct:
		return d.part(field)
	case field != nil:
		return d.item(field, key, 0)
	case s.kind == kindMap:
		return d.item(s.item, key, 0)
	}
	if unknown := d.take(); unknown != "null" && strings.HasPrefix(s.path, "spec") {
		d.open = append(d.open, value{key: key, text: unknown})
	}
	return nil
}

func (d *decoder) part(s *shape) error {
	d.peek()
	start, before := d.at, d.values
	for _, p := range d.known {
		// p.raw ends with a brace or is null, so it is not a prefix of any other value.
		if p.shape == s && d.values+p.values <= maxValues && strings.HasPrefix(d.text[start:], p.raw) {
			d.at, d.values, d.open = start+len(p.raw), d.values+p.values, append(d.open, p.value)
			return nil
		}
	}
	d.checking = s.name == "status"
	err := d.item(s, s.name, 0)
	if d.checking = false; err == nil && len(d.known) < len(d.root.fields) {
		d.known = append(d.known, part{d.open[len(d.open)-1], d.text[start:d.at], d.values - before})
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

func isString(raw string) bool { return len(raw) >= 2 && raw[0] == '"' }

func unquote(quoted string) string {
	if strings.IndexByte(quoted, '\\') < 0 {
		return quoted[1 : len(quoted)-1]
	}
	text, _ := jsontext.AppendUnquote(nil, quoted) // it replaces invalid UTF-8
	return string(text)
}

func (d *decoder) scalar(s *shape) (string, error) {
	raw := d.take()
	if raw == "" {
		return "", errNotJSON
	}
	if text, ok := canonical(s.kind, raw); ok {
		return text, nil
	}
	return "", &decodeError{problem: "must be " + wanted[s.kind]}
}

func canonical(k kind, raw string) (text string, ok bool) {
	quoted := isString(raw)
	switch {
	case k == kindString && quoted:
		return unquote(raw), true
	case k == kindBool && raw == "true":
		return raw, true
	case k == kindBool:
		return "", raw == "false"
	case k == kindInt32:
		n, err := strconv.ParseInt(raw, 10, 32)
		return nonZero(n), err == nil
	case k == kindInt64:
		n, err := strconv.ParseInt(raw, 10, 64)
		return nonZero(n), err == nil
	case k == kindDuration && quoted:
		d, err := time.ParseDuration(unquote(raw))
		return nonZero(int64(d)), err == nil
	case k == kindTime && quoted:
		text = unquote(raw)
		t, err := time.Parse(time.RFC3339, text)
		if len(text) == len("2006-01-02T15:04:05Z") && text[len("2006-01-02T15")] == ':' { // as Kubernetes writes it
			return text, err == nil
		}
		return t.UTC().Format(time.RFC3339Nano), err == nil
	case k == kindQuantity:
		text := strings.TrimSpace(strings.Trim(raw, `"`))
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

// amount parses a quantity. It refuses one that would take Kubernetes minutes to parse.
func amount(text string) (q resource.Quantity, ok bool) {
	const maxLength, maxExponent = 1000, len("e-999")
	if e := strings.IndexAny(text, "eE"); len(text) > maxLength || e >= 0 && len(text)-e > maxExponent {
		return q, false
	}
	q, err := resource.ParseQuantity(text)
	return q, err == nil
}
