package accountfile

import (
	"encoding/json"
	"errors"
	"math"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/purser/purser/server/internal/files/yamlread"
)

// field binds a key of the format to its place in an account, so that one table serves import and export.
type field struct {
	read  yamlread.Reader
	write func() ([]byte, error)
	// keepEmpty is for the fields that the operator writes even when they are empty.
	keepEmpty bool
}

func bind[T any](read yamlread.Reader, value T) field {
	return field{read: read, write: func() ([]byte, error) { return json.Marshal(value) }}
}

func always(f field) field {
	f.keepEmpty = true
	return f
}

type fields map[string]field

func (fs fields) read(v yamlread.Value) error {
	keys := yamlread.Keys{}
	for key, f := range fs {
		keys[key] = f.read
	}
	return v.Mapping(keys)
}

// MarshalJSON sorts the keys, as kubectl does.
func (fs fields) MarshalJSON() (data []byte, err error) {
	written := map[string]json.RawMessage{}
	for key, f := range fs {
		if data, err = f.write(); err != nil {
			return nil, err
		}
		if f.keepEmpty || !slices.Contains([]string{`""`, "0", "false", "null", "[]", "{}"}, string(data)) {
			written[key] = data
		}
	}
	return json.Marshal(written)
}

func mapping(fs fields) field                            { return always(bind(fs.read, fs)) }
func checked(s *string, check func(string) string) field { return bind(yamlread.Text(s, check), s) }
func text(s *string) field                               { return checked(s, nil) }
func flag(b *bool) field                                 { return bind(yamlread.Boolean(b), b) }
func count(n *int64) field                               { return bind(yamlread.Integer(n, 0, math.MaxInt64), n) }

func optional[T bool | int64](into **T, of func(*T) field) field {
	f := bind(func(v yamlread.Value) error {
		*into = new(T)
		return of(*into).read(v)
	}, into)
	f.keepEmpty = *into != nil
	return f
}

func list[T any](into *[]*T, of func(*T) fields) field {
	var items []fields
	for _, item := range *into {
		items = append(items, of(item))
	}
	return bind(yamlread.Each(func(v yamlread.Value) error {
		item := new(T)
		*into = append(*into, item)
		return of(item).read(v)
	}), items)
}

func timestamp(into **timestamppb.Timestamp) field {
	var written string
	if *into != nil {
		written = (*into).AsTime().Format(time.RFC3339Nano)
	}
	return bind(yamlread.Parsed(into, func(s string) (*timestamppb.Timestamp, error) {
		t, err := time.Parse(time.RFC3339, strings.Replace(s, " ", "T", 1)) // as some YAML libraries write it
		if err != nil || !timestamppb.New(t).IsValid() {
			return nil, errors.New("must be a time with its zone, such as 2030-01-31T09:00:00Z")
		}
		return timestamppb.New(t), nil
	}), written)
}

func textsByKey(into *map[string]string, check func(string) string) field {
	return bind(func(v yamlread.Value) error {
		*into = map[string]string{}
		return v.Entries(func(key string, _, item yamlread.Value) error {
			if key != lastApplied {
				(*into)[key] = item.String()
			}
			return yamlread.Text(new(string), check)(item)
		})
	}, into)
}
