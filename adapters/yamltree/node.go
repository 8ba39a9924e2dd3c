package yamltree

import (
	"iter"
	"strings"

	"go.yaml.in/yaml/v3"
)

// tree has a file's nodes in the order of its text, so a collection's content follows the collection.
type tree struct {
	nodes []record
	text  strings.Builder
}

// record takes an eighth of the memory of a yaml.Node.
type record struct {
	line int32
	// A scalar's value is text[from:to], a collection's content is nodes[from:to], and an alias stands for nodes[from].
	from, to         int32
	column           uint16
	kind, style, tag uint8
}

// tags has those that change a value's meaning. The last stands for any other.
var tags = []string{"", "!!str", "!!int", "!!bool", "!!null", "!!float", "!!merge", "!!timestamp", "!!binary", "!other"}

// Node is a scalar, a list or a mapping. An alias appears as the node that it stands for. The zero Node is none.
type Node struct {
	tree *tree
	at   int32
}

func (t *tree) node(at int32) Node {
	if r := t.nodes[at]; yaml.Kind(r.kind) == yaml.AliasNode {
		at = r.from
	}
	return Node{t, at}
}

func (n Node) record() *record { return &n.tree.nodes[n.at] }

// Kind is yaml.ScalarNode, yaml.SequenceNode or yaml.MappingNode.
func (n Node) Kind() yaml.Kind { return yaml.Kind(n.record().kind) }

// Style says how the node is written.
func (n Node) Style() yaml.Style { return yaml.Style(n.record().style) }

// Line counts from 1.
func (n Node) Line() int { return int(n.record().line) }

// Column counts from 1. It is 0 in JSON, and at most 65,535.
func (n Node) Column() int { return int(n.record().column) }

// Value is a scalar's text, and otherwise "".
func (n Node) Value() string {
	if n.Kind() != yaml.ScalarNode {
		return ""
	}
	return n.tree.text.String()[n.record().from:n.record().to]
}

// Tag is a scalar's type, such as !!int.
func (n Node) Tag() string {
	if tag := tags[n.record().tag]; tag != "" {
		return tag
	}
	return n.Bare().ShortTag()
}

// Bare returns the node without its content, so that the YAML library can decode a scalar.
func (n Node) Bare() *yaml.Node {
	return &yaml.Node{Kind: n.Kind(), Style: n.Style(), Tag: tags[n.record().tag], Value: n.Value(), Line: n.Line()}
}

// Items yields a list's items, or a mapping's keys and values in turn.
func (n Node) Items() iter.Seq2[int, Node] {
	return func(yield func(int, Node) bool) {
		if n.Kind() == yaml.ScalarNode {
			return
		}
		for i, at := 0, n.record().from; at < n.record().to && yield(i, n.tree.node(at)); i++ {
			if r := n.tree.nodes[at]; yaml.Kind(r.kind)&(yaml.SequenceNode|yaml.MappingNode) != 0 {
				at = r.to
			} else {
				at++
			}
		}
	}
}

// Pairs yields a mapping's keys and values as they are written, with no merges.
func (n Node) Pairs() iter.Seq2[Node, Node] {
	return func(yield func(key, value Node) bool) {
		if n.Kind() != yaml.MappingNode {
			return
		}
		var key Node
		for i, item := range n.Items() {
			if i%2 == 0 {
				key = item
			} else if !yield(key, item) {
				return
			}
		}
	}
}

// Whole returns the node with its content, in the library's costly form.
func (n Node) Whole() *yaml.Node {
	whole := n.Bare()
	for _, item := range n.Items() {
		whole.Content = append(whole.Content, item.Whole())
	}
	return whole
}
