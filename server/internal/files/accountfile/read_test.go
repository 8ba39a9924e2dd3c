package accountfile

import (
	"fmt"
	"strings"
	"testing"
)

func TestTooManyTinyAccountsAreRefused(t *testing.T) {
	text := []byte("kind: AccountList\nitems:\n")
	for i := range 8000 {
		text = fmt.Appendf(text, "- {metadata: {name: a%d}, spec: {}}\n", i)
	}
	if _, err := Read("f", text); !strings.Contains(fmt.Sprint(err), "such objects, the limit") {
		t.Errorf("got %v", err)
	}
}
