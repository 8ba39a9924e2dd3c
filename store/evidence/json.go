package evidence

import (
	"fmt"
	"unicode"
	"unicode/utf8"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protopath"
	"google.golang.org/protobuf/reflect/protorange"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/purser/purser/fsm"
)

// Steers reports whether a character can control a terminal, or reorder the text around it.
func Steers(r rune) bool {
	return unicode.IsControl(r) || unicode.In(r, unicode.Bidi_Control, unicode.Zl, unicode.Zp)
}

// MarshalJSON gives a time or a duration that JSON cannot hold as the nearest that it can. The log keeps a record for
// ever, so one such value would otherwise end all exports.
func MarshalJSON(options protojson.MarshalOptions, m proto.Message) ([]byte, error) {
	if data, err := options.Marshal(m); err == nil {
		return data, nil
	}
	m = proto.Clone(m)
	_ = protorange.Range(m.ProtoReflect(), func(at protopath.Values) error { // it has only this function's errors
		if part, ok := at.Index(-1).Value.Interface().(protoreflect.Message); ok {
			bringIntoRange(part.Interface())
		}
		return nil
	})
	return options.Marshal(m)
}

func bringIntoRange(m proto.Message) {
	switch m := m.(type) {
	case *timestamppb.Timestamp:
		if !m.IsValid() {
			nearest := fsm.Timestamp(m.AsTime())
			m.Seconds, m.Nanos = nearest.GetSeconds(), nearest.GetNanos()
		}
	case *durationpb.Duration:
		if !m.IsValid() {
			nearest := durationpb.New(m.AsDuration())
			m.Seconds, m.Nanos = nearest.GetSeconds(), nearest.GetNanos()
		}
	}
}

// AppendJSON appends m as protojson on one line. Unlike protojson's own, the text
// is the same from every build, and has no character that Steers.
func AppendJSON(out []byte, m proto.Message) ([]byte, error) {
	data, err := MarshalJSON(protojson.MarshalOptions{}, m)
	if err != nil {
		return nil, err
	}
	copied, quoted := 0, false
	for i := 0; i < len(data); i++ {
		switch c := data[i]; {
		case c == '\\':
			i++
		case c == '"':
			quoted = !quoted
		case c == ' ' && !quoted:
			out, copied = append(out, data[copied:i]...), i+1
		case c >= unicode.MaxASCII:
			r, size := utf8.DecodeRune(data[i:])
			if Steers(r) {
				out, copied = fmt.Appendf(append(out, data[copied:i]...), `\u%04x`, r), i+size
			}
			i += size - 1
		}
	}
	return append(out, data[copied:]...), nil
}
