package yamltree

import (
	"bytes"
	"errors"
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/purser/purser/adapters/input"
)

var (
	seed   = flag.Uint64("seed", 1, "the seed of the mixed samples")
	rounds = flag.Int("rounds", 5000, "how many mixed samples to try")
)

var samples = []string{
	"apiVersion: v1\nitems:\n- kind: A\n  spec:\n    list:\n    - 1\n    - - a\n      - b\n    x: y\n" +
		"- kind: B\nkind: List\n",
	"---\n{\n  items: [{\n    a: \"1\",\n    b: [x, y],\n  }, {\n    c: ~, d,\n  }],\n  kind: \"List\",\n}\n",
	"a: &x {b: 1,\n c: 2}\nd:\n  <<: *x\n  e: &y z\nf: [*x,\n *y, g: h, ? i : j, [k,\n l]]\n---\n- *y\n- &y w\n- *y\n",
	"a: |+\n  - b: [\n\n  'c\n\nd: >2-\n    e\n  f\ng: |\nh:\n- |\n # i\n# j\n- k\n",
	"a: \"b\n- c: \\\" d\\\n e\"\nf: 'g\nh: ''i'\nj: k\n  - l, [m\n  n#o #p: [\nq: r:s\n",
	"? - a\n  - b\n: - c\n  - d\n? e\n[f, g]: h\n{i: j}: k\n&l m: !!str 1\n!n o: !!binary cA==\n",
	"%YAML 1.1\n---\na: 1\nb: 2\n...\n%TAG !e! tag:x,2000:\n---\n- !e!a b\n- !e!c d\n" +
		"--- text\n--- |\n a\n---\n---\n[a,\nb]\n",
	"a: 1\r\nb:\r\n  - c # d\r\n\r\n  # e\r\n  - f\u2028g: é\u0085h:\ti\r",
	"  a:\n    - b\n    -\n      c: d\n      e:\n    -   f\n  g: [\n1,2,\n\t3]\n" +
		"  h: {? [a,\n b]: c, d: [e,\n f], \"g\":h}\n",
	"[" + strings.Repeat("1,", maxKeyBytes/2+2) + "]",
}

// describe writes a tree with its aliases followed.
func describe(out *strings.Builder, n *yaml.Node) {
	switch {
	case n.Alias != nil:
		describe(out, n.Alias)
	case n.Kind == yaml.ScalarNode && n.Value == "" && n.Style == 0: // it has no place of its own
		out.WriteString("null ")
	case n.Kind == yaml.ScalarNode:
		tag := n.ShortTag()
		if n.Style&yaml.TaggedStyle != 0 && !strings.Contains(strings.Join(tags, " ")+" ", " "+tag+" ") {
			tag = "!other"
		}
		fmt.Fprintf(out, "%d:%s:%d:%q ", n.Line, tag, n.Style, n.Value)
	default:
		fmt.Fprintf(out, "%d:%d:%d( ", n.Line, n.Kind, n.Style)
		for _, child := range n.Content {
			describe(out, child)
		}
		out.WriteString(") ")
	}
}

func count(n *yaml.Node) int {
	nodes := 1
	for _, child := range n.Content {
		nodes += count(child)
	}
	return nodes
}

// checkPieces compares the library's reading of a whole text with that of its pieces.
func checkPieces(t *testing.T, text []byte, pieceSize int) (valid bool) {
	data, err := asUTF8(text)
	if err != nil || bytes.Contains(data, []byte(byteOrderMark)) { // the library's reading of that depends on its buffer
		return false
	}
	limit := allowance{freeNodes, bytesPerNode, len(data), false}
	var got, want strings.Builder
	err = new(Parser).parseYAML(data, limit, pieceSize, func(n Node) error { describe(&got, n.Whole()); return nil })
	if input.PastLimit(err) {
		return false
	}
	var built int
	var wholeErr error
	for decoder := yaml.NewDecoder(bytes.NewReader(data)); wholeErr == nil; {
		var document yaml.Node
		if wholeErr = decoder.Decode(&document); wholeErr == nil {
			if built += count(document.Content[0]); err == nil {
				describe(&want, document.Content[0])
			}
		}
	}
	s, _ := scan(data, limit, pieceSize)
	switch valid = errors.Is(wholeErr, io.EOF); {
	case s.nodes < built:
		t.Fatalf("%q: the scanner counts %d nodes, and the library builds %d", data, s.nodes, built)
	case valid != (err == nil):
		t.Fatalf("%q in pieces of %d gives %v, and as a whole %v", data, pieceSize, err, wholeErr)
	case valid && got.String() != want.String():
		t.Fatalf("%q in pieces of %d is\n%s\nand as a whole\n%s", data, pieceSize, &got, &want)
	}
	return valid
}

// FuzzPieces holds that the scanner's count bounds the library's nodes, and that cutting a text changes nothing.
func FuzzPieces(f *testing.F) {
	for _, sample := range samples {
		f.Add([]byte(sample), uint8(0))
		f.Add([]byte(sample), uint8(4))
	}
	f.Fuzz(func(t *testing.T, text []byte, pieceSize uint8) { checkPieces(t, text, 1+int(pieceSize%8)) })
}

func TestEachSampleIsValidAndIsCut(t *testing.T) {
	for _, sample := range samples {
		s, err := scan([]byte(sample), allowance{freeNodes, bytesPerNode, 0, false}, 1)
		if !checkPieces(t, []byte(sample), 1) || err != nil || len(s.pieces) < 2 {
			t.Errorf("%q is not valid, or is not cut: %v", sample, err)
		}
	}
}

func TestMixedSamplesReadTheSameInPieces(t *testing.T) {
	random := rand.New(rand.NewPCG(*seed, 0))
	words := []string{"\n", "\n", "\n ", "\n  ", " ", "- ", "? ", ": ", ":", "a", "b: ", ",", ",\n", "[", "]", "{", "}",
		"#", " #", "|", ">", "'", `"`, `\`, "&x ", "*x", "!t ", "---\n", "...\n", "\t", "\r", "%"}
	valid := 0
	for range *rounds {
		text := samples[random.IntN(len(samples)-1)]
		if random.IntN(2) == 0 {
			text = ""
		}
		for range 1 + random.IntN(max(12-len(text), 3)) {
			at := random.IntN(len(text) + 1)
			text = text[:at] + words[random.IntN(len(words))] + text[min(at+random.IntN(2)*random.IntN(4), len(text)):]
		}
		if checkPieces(t, []byte(text), 1+random.IntN(4)) {
			valid++
		}
	}
	if valid < *rounds/10 {
		t.Errorf("only %d texts are valid", valid)
	}
}
