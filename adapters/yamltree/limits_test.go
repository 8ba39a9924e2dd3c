package yamltree

import (
	"fmt"
	"runtime"
	"strings"
	"testing"

	"github.com/purser/purser/adapters/input"
)

func numbered(format string, n int) string {
	var out strings.Builder
	for i := range n {
		fmt.Fprintf(&out, format, i)
	}
	return out.String()
}

func skip(Node) error { return nil }

func TestARefusalComesBeforeAnyTree(t *testing.T) {
	bomb := "a0: &a0 [1, 1]\n"
	for i := range 30 {
		bomb += fmt.Sprintf("a%d: &a%[1]d [*a%d, *a%[2]d]\n", i+1, i)
	}
	for name, c := range map[string]struct{ text, want string }{
		"a flow list":    {"a: [" + strings.Repeat("1,", 1_400_000) + "]", "nodes, the limit for its size"},
		"a block list":   {strings.Repeat("- 1\n", 2_100_000), "nodes, the limit for its size"},
		"a JSON list":    {"[" + strings.Repeat("1,", 500_000) + "1]", "nodes, the limit for its size"},
		"a mapping":      {numbered("key-%d: 1\n", maxKeys+1), "more than 100000 keys"},
		"a JSON mapping": {"{" + numbered(`"key-%d": 1,`, maxKeys) + `"a": 1}`, "more than 100000 keys"},
		"brackets":       {"a: " + strings.Repeat("[", 1<<20), "more than 100 deep"},
		"JSON brackets":  {strings.Repeat("[", 1<<20), "more than 100 deep"},
		"dashes":         {strings.Repeat("- ", 1<<20), "more than 100 deep"},
		"comments":       {strings.Repeat("#\n", 1<<20), "comments in a row"},
		"a huge key":     {"? [" + strings.Repeat("12345,\n", 200_000) + "]", "nodes in one key"},
		"aliases":        {bomb, "once its aliases are followed"},
		"a cycle":        {"&a [*a]", "a value that holds it"},
		"deep aliases": {"- &a " + strings.Repeat("[", 60) + strings.Repeat("]", 60) + "\n- " + strings.Repeat("[", 60) +
			"*a" + strings.Repeat("]", 60), "more than 100 deep"},
		"aliases of a text": {"- &a " + strings.Repeat("x", 64<<10) + strings.Repeat("\n- *a", 600), "32 MiB once"},
	} {
		data := []byte(c.text)
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		err := new(Parser).Parse(data, skip)
		runtime.ReadMemStats(&after)
		if used := after.TotalAlloc - before.TotalAlloc; !input.PastLimit(err) || !strings.Contains(err.Error(), c.want) ||
			used > 2<<20 {
			t.Errorf("%s takes %d KiB, and gives %v", name, used>>10, err)
		}
		if err := Config.Check(data); !input.PastLimit(err) {
			t.Errorf("%s is passed on to a parser of whole files: %v", name, err)
		}
	}
}

func TestALargeFileIsParsedInSmallPieces(t *testing.T) {
	const items = 20_000
	for name, text := range map[string]string{
		"a List":    "items:\n" + numbered("- name: n%d\n", items),
		"KYAML":     "---\n{items: [" + numbered("{name: n%d},\n", items) + "]}",
		"one line":  "items: [" + numbered("{name: n%d},", items) + "]",
		"a mapping": "items:\n" + numbered("  k%d: {name: n%[1]d}\n", items),
		"aliases":   "a: &a name\nitems:\n" + numbered("- {*a : n%d} # note\n", items),
	} {
		s, err := scan([]byte(text), allowance{freeNodes, bytesPerNode, len(text), false}, pieceNodes)
		if err != nil || len(s.pieces) < s.nodes/(2*pieceNodes) {
			t.Fatalf("%s is not cut: %v", name, err)
		}
		if !checkPieces(t, []byte(text), pieceNodes) {
			t.Errorf("%s is refused", name)
		}
	}
}

func TestAnErrorInALaterPieceHasItsLine(t *testing.T) {
	start := "a:\n  items:\n" + numbered("  - name: n%d\n", 5000)
	for end, want := range map[string]string{
		"  - b: c: d\n": "line 5003: mapping values are not allowed",
		"  - *none\n":   "line 5003: a value that starts with *",
		"  - @\n":       "line 5003: found character",
	} {
		if err := new(Parser).Parse([]byte(start+end), skip); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gives %v", end, err)
		}
	}
}

func TestTextInScalarsHasNoNodes(t *testing.T) {
	dashboard := strings.Repeat(`[1,2],`, 200_000)
	for _, text := range []string{"a: |\n  " + dashboard, "a: '" + dashboard + "'", "a: b" + dashboard, "#" + dashboard} {
		if err := Config.Check([]byte(text)); err != nil {
			t.Errorf("%.10q gives %v", text, err)
		}
	}
}
