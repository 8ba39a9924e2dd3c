package admission

import (
	"slices"
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"
)

// FuzzCursor holds the cursor against a parser where the text is JSON. Any other text must only do no harm.
func FuzzCursor(f *testing.F) {
	for _, text := range []string{
		`{"spec":{"a\\":"\\\"}","b":[1e3,-0.5,true,null,{"c":[]}]} , "status" : null}`, "[ 1\t,\r\n2 ]", `["", ":", ","]`,
		`{"spec":{"ingress":[{"name":"a`, `{"spec"`, `{"spec":}`, `{1:2}`, `"\`, `]`, `{"metadata":{"labels":{"`,
	} {
		f.Add(text)
	}
	lenient := []jsontext.Options{jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true)}
	f.Fuzz(func(t *testing.T, text string) {
		hive2026.Review(Request{Operation: Update, Object: []byte(text), OldObject: []byte(text)}, Features{})
		if v := jsontext.Value(text); !v.IsValid(lenient...) || v.Kind() != '{' && v.Kind() != '[' {
			return
		}
		parser, c := jsontext.NewDecoder(strings.NewReader(text), lenient...), cursor{text: text}
		_, err := parser.ReadToken()
		c.peek()
		for c.at++; err == nil && !slices.Contains([]jsontext.Kind{'}', ']'}, parser.PeekKind()); {
			var want jsontext.Value
			want, err = parser.ReadValue()
			if got := c.take(); got != string(want) {
				t.Fatalf("got %s, want %s", got, want)
			}
		}
		if err != nil || c.peek() != byte(parser.PeekKind()) {
			t.Errorf("it ends at %q: %v", c.peek(), err)
		}
	})
}
