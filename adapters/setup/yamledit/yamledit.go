// Package yamledit changes a YAML file that belongs to someone else, and keeps its comments and its order.
package yamledit

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/purser/purser/adapters/yamltree"
)

// File is a parsed file.
type File struct {
	documents []*yaml.Node
	crlf      bool
}

// Parse reads all documents of a file.
func Parse(text string) (*File, error) {
	if err := yamltree.Config.Check([]byte(text)); err != nil {
		return nil, err
	}
	f := &File{crlf: strings.Contains(text, "\r\n")}
	// The parser would take the CR after a comment for an empty line.
	decoder := yaml.NewDecoder(strings.NewReader(strings.ReplaceAll(text, "\r\n", "\n")))
	for {
		document := new(yaml.Node)
		if err := decoder.Decode(document); errors.Is(err, io.EOF) {
			return f, nil
		} else if err != nil {
			return nil, err
		}
		f.documents = append(f.documents, document)
	}
}

// Roots returns the top node of each document.
func (f *File) Roots() (roots []*yaml.Node) {
	for _, document := range f.documents {
		roots = append(roots, document.Content...)
	}
	return roots
}

// Text returns the file as it is now.
func (f *File) Text() (string, error) {
	var out bytes.Buffer
	encoder := yaml.NewEncoder(&out)
	encoder.SetIndent(2)
	var err error
	for _, document := range f.documents {
		err = errors.Join(err, encoder.Encode(document))
	}
	err = errors.Join(err, encoder.Close())
	if f.crlf {
		return strings.ReplaceAll(out.String(), "\n", "\r\n"), err
	}
	return out.String(), err
}

func index(mapping *yaml.Node, key string) int {
	for i := 0; mapping != nil && mapping.Kind == yaml.MappingNode && i < len(mapping.Content); i += 2 {
		if mapping.Content[i].Value == key {
			return i
		}
	}
	return -1
}

// Get returns the value of a key, or nil. mapping may be nil.
func Get(mapping *yaml.Node, key string) *yaml.Node {
	if i := index(mapping, key); i >= 0 {
		return mapping.Content[i+1]
	}
	return nil
}

// Value returns the text of a key's scalar, or "".
func Value(mapping *yaml.Node, key string) string {
	node := Get(mapping, key)
	switch {
	case node == nil:
		return ""
	case node.Alias != nil:
		return node.Alias.Value
	}
	return node.Value
}

// Items returns the items of a key's list, if it has one.
func Items(mapping *yaml.Node, key string) []*yaml.Node {
	node := Get(mapping, key)
	if node != nil && node.Alias != nil {
		node = node.Alias
	}
	if node == nil || node.Kind != yaml.SequenceNode {
		return nil
	}
	return node.Content
}

// Ensure returns the mapping or list under a key, for editing. It adds an empty one if the key is missing or null.
func Ensure(mapping *yaml.Node, key string, kind yaml.Kind) (*yaml.Node, error) {
	node := Get(mapping, key)
	switch {
	case node == nil && Get(mapping, "<<") != nil, node != nil && node.Alias != nil:
		return nil, fmt.Errorf("line %d: %s comes from an alias, which others may share: write it out", mapping.Line, key)
	case node == nil:
		node = &yaml.Node{Kind: kind}
		mapping.Content = append(mapping.Content, Scalar(key), node)
	case node.Tag == "!!null":
		node.Kind, node.Tag, node.Value = kind, "", ""
	case node.Kind != kind && kind == yaml.SequenceNode:
		return nil, fmt.Errorf("line %d: %s must be a list", node.Line, key)
	case node.Kind != kind:
		return nil, fmt.Errorf("line %d: %s must be a mapping", node.Line, key)
	}
	if len(node.Content) == 0 {
		node.Style = 0 // {} and [] are the only ways to write an empty one, and say nothing of its owner's style
	}
	return node, nil
}

// Scalar returns a node for a string.
func Scalar(value string) *yaml.Node {
	return &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: value}
}

// Set gives a key a string.
func Set(mapping *yaml.Node, key, value string) {
	node := Get(mapping, key)
	if node == nil {
		mapping.Content = append(mapping.Content, Scalar(key), Scalar(value))
		return
	}
	node.Kind, node.Tag, node.Value, node.Alias, node.Content = yaml.ScalarNode, "!!str", value, nil, nil
}

// Delete removes a key, if the mapping has it.
func Delete(mapping *yaml.Node, key string) {
	if i := index(mapping, key); i >= 0 {
		mapping.Content = slices.Delete(mapping.Content, i, i+2)
	}
}
