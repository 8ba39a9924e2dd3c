package input

import (
	"strings"
	"testing"
)

func TestAFileIsReadUpToItsLimit(t *testing.T) {
	limit := Limit{Size: 64 << 10, Of: "a note", WayOut: "split it"}
	if data, err := limit.Read("f", strings.NewReader(strings.Repeat("x", limit.Size))); len(data) != limit.Size {
		t.Errorf("a file at the limit gives %d bytes and %v", len(data), err)
	}
	data, err := limit.ReadFile("/dev/zero")
	if data != nil || !PastLimit(err) || err.Error() != "/dev/zero is larger than 64 KiB, the limit for a note: split it" {
		t.Errorf("a file without end gives %v", err)
	}
}
