package yamltree

import (
	"fmt"

	"github.com/purser/purser/adapters/input"
)

const (
	maxDepth = 100
	maxKeys  = 100_000
	// Any file may have freeNodes, and one more for each bytesPerNode of its size. kubectl's YAML has about 15 bytes for
	// a node, and JSON with no spaces about 10.
	freeNodes, bytesPerNode = 100_000, 5
	// The libraries of Kubernetes and the editor of manifests hold a whole file, at up to 1,000 bytes for a node.
	freeWholeNodes, bytesPerWholeNode = 250_000, 64
	// These bound what aliases add to a file.
	maxAliasNodes, maxAliasText = 2_000_000, 32 << 20
)

// allowance is how many nodes a file may have.
type allowance struct{ free, bytesPerNode, size int }

func (a allowance) nodes() int { return a.free + a.size/a.bytesPerNode }

func (a allowance) exceeded(line int) error {
	return pastLimit(line, "the file has more than %d nodes, the limit for its size (%d, and one for each %d bytes): "+
		"split it, or take out its longest lists", a.nodes(), a.free, a.bytesPerNode)
}

func tooDeep(line int) error {
	return pastLimit(line, "values are nested more than %d deep, the limit: check the file's brackets and indents",
		maxDepth)
}

func tooWide(line int) error {
	return pastLimit(line, "a mapping has more than %d keys, the limit: split it", maxKeys)
}

func pastLimit(line int, format string, args ...any) error {
	return &input.LimitError{Problem: fmt.Sprintf("line %d: ", line) + fmt.Sprintf(format, args...)}
}

// extent is how much a node holds once its aliases are followed.
type extent struct{ nodes, text, depth int }
