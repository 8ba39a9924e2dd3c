package redact

import (
	"strings"
	"testing"
	"unicode/utf8"
)

func TestMessage(t *testing.T) {
	marker := func(word string) string { return "-----" + word + " EC PRIVATE KEY-----" }
	for in, want := range map[string]string{
		"replica a:6443 is down": "replica a:6443 is down",
		"denied: " + marker("BEGIN") + "\nabc\n" + marker("END") + " by a webhook": "denied: [redacted] by a webhook",
		"cut: " + marker("BEGIN") + "\nabc":                                        "cut: [redacted]",
		"tls.key: " + strings.Repeat("LS0t", 30) + "==":                            "tls.key: [redacted]",
	} {
		if got := Message(in); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
	if got := Message("x" + strings.Repeat("é", 5000)); len(got) > maxMessage+8 || !utf8.ValidString(got) {
		t.Errorf("a long message becomes %d bytes", len(got))
	}
}
