package evidence

import (
	"encoding/base64"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"

	pb "github.com/purser/purser/proto/purser/v1"
)

// This file is a fast path. protojson takes half of the time of a verification,
// so a simple record is converted to the same JSON straight from its bytes. Other
// records go to protojson, and a fuzz test checks that the two agree.

// appendRecord appends the JSON of r, which was decoded from data.
func appendRecord(out []byte, r *pb.Record, data []byte) ([]byte, error) {
	if quick, ok := recordLayout.appendMessage(out, data); ok {
		return quick, nil
	}
	return AppendJSON(out, r)
}

var recordLayout = layoutOf((*pb.Record)(nil).ProtoReflect().Descriptor(), map[protoreflect.FullName]layout{})

// layout has a message's fields by number, apart from those whose JSON is special.
type layout map[protowire.Number]*field

type field struct {
	key             string
	kind            protoreflect.Kind
	repeated, oneOf bool
	timestamp       bool
	message         layout
	enum            protoreflect.EnumValueDescriptors
}

func layoutOf(message protoreflect.MessageDescriptor, known map[protoreflect.FullName]layout) layout {
	if l, ok := known[message.FullName()]; ok {
		return l
	}
	l := layout{}
	known[message.FullName()] = l
	for i := range message.Fields().Len() {
		d := message.Fields().Get(i)
		f := &field{key: `"` + d.JSONName() + `":`, kind: d.Kind(), repeated: d.IsList(), oneOf: d.ContainingOneof() != nil}
		switch {
		case d.Enum() != nil:
			f.enum = d.Enum().Values()
		case d.Message() == nil:
		case d.Message().FullName() == "google.protobuf.Timestamp":
			f.timestamp = true
		case d.IsMap() || strings.HasPrefix(string(d.Message().FullName()), "google."):
			continue
		default:
			f.message = layoutOf(d.Message(), known)
		}
		l[d.Number()] = f
	}
	return l
}

// appendMessage takes only fields that are known, in order, and given once.
func (l layout) appendMessage(out, data []byte) (_ []byte, ok bool) {
	out = append(out, '{')
	var last protowire.Number
	var inList, sawOneOf bool
	for len(data) > 0 {
		number, wireType, n := protowire.ConsumeTag(data)
		f := l[number]
		if n < 0 || f == nil || number < last || number == last && !inList || f.oneOf && sawOneOf {
			return nil, false
		}
		if number != last && inList {
			out = append(out, ']')
		}
		if last != 0 {
			out = append(out, ',')
		}
		if number != last {
			if out = append(out, f.key...); f.repeated {
				out = append(out, '[')
			}
		}
		last, inList, sawOneOf = number, f.repeated, sawOneOf || f.oneOf
		if out, data, ok = f.appendValue(out, wireType, data[n:]); !ok {
			return nil, false
		}
	}
	if inList {
		out = append(out, ']')
	}
	return append(out, '}'), true
}

func (f *field) appendValue(out []byte, wireType protowire.Type, data []byte) (_, rest []byte, ok bool) {
	if wireType == protowire.VarintType {
		number, n := protowire.ConsumeVarint(data)
		out, ok = f.appendNumber(out, number)
		return out, data[max(n, 0):], ok && n > 0
	}
	value, n := protowire.ConsumeBytes(data)
	switch {
	case wireType != protowire.BytesType || n < 0:
	case f.timestamp:
		out, ok = appendTimestamp(out, value)
	case f.kind == protoreflect.MessageKind:
		out, ok = f.message.appendMessage(out, value)
	case len(value) == 0:
	case f.kind == protoreflect.BytesKind:
		out, ok = append(base64.StdEncoding.AppendEncode(append(out, '"'), value), '"'), true
	case f.kind == protoreflect.StringKind:
		out, ok = append(append(append(out, '"'), value...), '"'), !slices.ContainsFunc(value, needsEscape)
	}
	return out, data[max(n, 0):], ok
}

func (f *field) appendNumber(out []byte, number uint64) ([]byte, bool) {
	switch {
	case number == 0 || number > math.MaxInt32:
	case f.kind == protoreflect.Uint64Kind:
		return append(strconv.AppendUint(append(out, '"'), number, 10), '"'), true
	case f.kind == protoreflect.Int32Kind || f.kind == protoreflect.Uint32Kind:
		return strconv.AppendUint(out, number, 10), true
	case f.kind == protoreflect.BoolKind:
		return append(out, "true"...), true
	case f.kind == protoreflect.EnumKind:
		if value := f.enum.ByNumber(protoreflect.EnumNumber(number)); value != nil {
			return append(append(append(out, '"'), value.Name()...), '"'), true
		}
	}
	return out, false
}

func needsEscape(c byte) bool { return c < ' ' || c > '~' || c == '"' || c == '\\' }

func appendTimestamp(out, data []byte) ([]byte, bool) {
	const year10000, second = 253402300800, 1_000_000_000
	var parts [2]uint64 // seconds and nanoseconds
	for i := range parts {
		if len(data) > 1 && uint64(data[0]) == protowire.EncodeTag(protowire.Number(i+1), protowire.VarintType) {
			var n int
			if parts[i], n = protowire.ConsumeVarint(data[1:]); n < 0 {
				return out, false
			}
			data = data[1+n:]
		}
	}
	seconds, nanos := parts[0], parts[1]
	if len(data) > 0 || seconds >= year10000 || nanos >= second {
		return out, false
	}
	out = time.Unix(int64(seconds), 0).UTC().AppendFormat(append(out, '"'), time.RFC3339)
	if nanos > 0 {
		// Three, six or nine digits, between the seconds and the Z.
		out = strconv.AppendUint(out[:len(out)-1], second+nanos, 10)
		for out[len(out)-10] = '.'; nanos%1000 == 0; nanos /= 1000 {
			out = out[:len(out)-3]
		}
		out = append(out, 'Z')
	}
	return append(out, '"'), true
}
