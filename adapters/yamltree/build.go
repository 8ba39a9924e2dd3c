package yamltree

import (
	"math"
	"slices"

	"go.yaml.in/yaml/v3"
)

// builder appends nodes to a tree.
type builder struct {
	*tree
	// root is the latest document, and open has its collections that have not ended.
	root int32
	open []*anchor
	// anchors has the latest node of each name.
	anchors map[string]*anchor
	// total is the text so far with its aliases followed, and added is the part of that which aliases have added.
	total extent
	added *extent
}

// anchor is a node that an alias may stand for.
type anchor struct {
	at    int32
	ended bool
	// Until the node has ended, the nodes and the text are the totals at its start.
	extent
}

func newBuilder(nodes, size int, added *extent) *builder {
	b := &builder{tree: &tree{nodes: make([]record, 0, nodes)}, anchors: map[string]*anchor{}, added: added}
	b.text.Grow(size)
	return b
}

//nolint:gosec // the limits on a file's size keep its offsets small
func (b *builder) append(n *yaml.Node) *record {
	at := int32(len(b.nodes))
	if len(b.open) == 0 {
		b.root = at
	}
	tag := slices.Index(tags, n.Tag)
	if tag < 0 {
		tag = len(tags) - 1
	}
	r := record{line: int32(n.Line), column: uint16(min(n.Column, math.MaxUint16)), from: at + 1,
		kind: uint8(n.Kind), style: uint8(n.Style), tag: uint8(tag)}
	if n.Kind == yaml.ScalarNode {
		r.from, r.to = int32(b.text.Len()), int32(b.text.Len()+len(n.Value))
		b.text.WriteString(n.Value)
	}
	b.nodes = append(b.nodes, r)
	return &b.nodes[at]
}

// begin adds a scalar, or starts a collection.
func (b *builder) begin(n *yaml.Node) {
	at, before := int32(len(b.nodes)), b.total //nolint:gosec // as above
	b.append(n)
	b.total.nodes, b.total.text = b.total.nodes+1, b.total.text+len(n.Value)
	switch {
	case n.Kind != yaml.ScalarNode:
		b.open = append(b.open, &anchor{at: at, extent: extent{before.nodes, before.text, 1}})
		if n.Anchor != "" {
			b.anchors[n.Anchor] = b.open[len(b.open)-1]
		}
	case n.Anchor != "":
		b.anchors[n.Anchor] = &anchor{at, true, extent{1, len(n.Value), 0}}
	}
}

// end ends the innermost collection.
func (b *builder) end() {
	a := b.open[len(b.open)-1]
	b.open = b.open[:len(b.open)-1]
	b.nodes[a.at].to = int32(len(b.nodes)) //nolint:gosec // as above
	a.ended, a.nodes, a.text = true, b.total.nodes-a.nodes, b.total.text-a.text
	b.deepen(a.depth)
}

func (b *builder) deepen(below int) {
	if len(b.open) > 0 {
		parent := b.open[len(b.open)-1]
		parent.depth = max(parent.depth, below+1)
	}
}

func (b *builder) alias(n *yaml.Node) error {
	a := b.anchors[n.Value]
	if !a.ended {
		return pastLimit(n.Line, "an alias stands for a value that holds it, so values are nested more than %d deep: "+
			"take the alias out", maxDepth)
	}
	b.append(n).from = a.at
	b.deepen(a.depth)
	b.total.nodes, b.total.text = b.total.nodes+a.nodes, b.total.text+a.text
	b.added.nodes, b.added.text = b.added.nodes+a.nodes, b.added.text+a.text
	switch {
	case len(b.open)+a.depth > maxDepth:
		return tooDeep(n.Line)
	case b.added.nodes > maxAliasNodes || b.added.text > maxAliasText:
		return pastLimit(n.Line, "the file grows by more than %d nodes or %d MiB once its aliases are followed, the limit: "+
			"split it, or use fewer aliases", maxAliasNodes, maxAliasText>>20)
	}
	return nil
}
