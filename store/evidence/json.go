package evidence

import (
	"fmt"
	"unicode"
	"unicode/utf8"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
)

// Steers reports whether a character can control a terminal, or reorder the text around it.
func Steers(r rune) bool {
	return unicode.IsControl(r) || unicode.In(r, unicode.Bidi_Control, unicode.Zl, unicode.Zp)
}

// AppendJSON appends m as protojson on one line. Unlike protojson's own, the text
// is the same from every build, and has no character that Steers.
func AppendJSON(out []byte, m proto.Message) ([]byte, error) {
	data, err := protojson.Marshal(m)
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
