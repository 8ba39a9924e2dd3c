package yamltree

import (
	"fmt"
	"math"

	"github.com/purser/purser/adapters/input"
)

const (
	maxDepth = 100
	maxKeys  = 100_000
	// Any file may have freeNodes, and one more for each bytesPerNode of its size. kubectl's YAML has about 15 bytes for
	// a node, and JSON with no spaces about 10.
	freeNodes, bytesPerNode = 100_000, 5
	// The libraries of Kubernetes and the editor of configs hold a whole file, at up to 1,300 bytes for a node.
	bytesPerWholeNode = 64
	// These bound the items of all lists, for a reader that asks.
	freeItems, bytesPerItem = 10_000, 100
	// These bound what aliases add to a file.
	maxAliasNodes, maxAliasText = 2_000_000, 32 << 20
)

// Whole is how many nodes a kind of file may have, whatever its size, although its parser holds all of it.
type Whole int

// The kinds. Config has room for ten thousand clusters.
const (
	NodeFile Whole = 10_000
	Config   Whole = 250_000
)

// allowance is how many nodes a file may have.
type allowance struct {
	free, bytesPerNode, size int
	costlyItems              bool
}

func (a allowance) nodes() int { return a.free + a.size/a.bytesPerNode }

func (a allowance) exceeded(line int) error {
	return pastLimit(line, "the file has more than %d nodes, the limit for its size (%d, and one for each %d bytes): "+
		"split it, or take out its longest lists", a.nodes(), a.free, a.bytesPerNode)
}

func (a allowance) items() int {
	if a.costlyItems {
		return freeItems + a.size/bytesPerItem
	}
	return math.MaxInt
}

func (a allowance) tooManyItems(line int) error {
	return pastLimit(line, "its lists have more than %d items, the limit for its size (%d, and one for each %d bytes): "+
		"take out what is not used", a.items(), freeItems, bytesPerItem)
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
