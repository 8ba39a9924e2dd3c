// Package yamlread reads YAML and JSON as people save them. Every error names its line and key.
package yamlread

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

var lenient = []jsontext.Options{jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true)}

// Documents reads each document of a file that is not empty.
func Documents(name string, data []byte, read Reader) error {
	data, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil || !utf8.Valid(data) {
		return fmt.Errorf("%s is not valid YAML: the text is not in UTF-8, or in UTF-16 with a byte order mark", name)
	}
	// Concatenated files may each start with a byte order mark.
	data = bytes.ReplaceAll(data, []byte("\n\uFEFF"), []byte("\n"))
	root := Value{file: &file{name: name}}
	visit := func(node *yaml.Node) error {
		if root.node = node; root.IsNull() {
			return nil
		}
		return read(root)
	}
	// The YAML parser refuses JSON that has tabs, surrogate pairs or several top-level values.
	values, broken := jsonValues(data)
	for _, node := range values {
		if err := visit(node); err != nil {
			return err
		}
	}
	for decoder := yaml.NewDecoder(bytes.NewReader(data)); values == nil; {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return syntaxError(name, data, err, broken)
		}
		if err := visit(document.Content[0]); err != nil {
			return err
		}
	}
	return nil
}

// jsonValues returns no values unless all of data is JSON. broken is set for a syntax error inside a value.
func jsonValues(data []byte) (values []*yaml.Node, broken *jsontext.SyntacticError) {
	if text := bytes.TrimSpace(data); !bytes.HasPrefix(text, []byte("{")) && !bytes.HasPrefix(text, []byte("[")) {
		return nil, nil
	}
	decoder := jsontext.NewDecoder(bytes.NewBuffer(data), lenient...)
	open := []*yaml.Node{{}} // the file, and each object and list that has not ended
	for line := 1; ; {
		start := decoder.InputOffset()
		token, err := decoder.ReadToken()
		if errors.Is(err, io.EOF) {
			return open[0].Content, nil
		} else if err != nil {
			if len(open) > 1 {
				errors.As(err, &broken)
			}
			return nil, broken
		}
		line += bytes.Count(data[start:decoder.InputOffset()], []byte("\n"))
		node, parent := &yaml.Node{Kind: yaml.ScalarNode, Line: line}, open[len(open)-1]
		switch token.Kind() {
		case '}', ']':
			open = open[:len(open)-1]
			continue
		case '{':
			node.Kind, open = yaml.MappingNode, append(open, node)
		case '[':
			node.Kind, open = yaml.SequenceNode, append(open, node)
		case '"':
			node.Tag, node.Value, node.Style = "!!str", token.String(), yaml.DoubleQuotedStyle
		case 'n':
			node.Tag = "!!null"
		default:
			node.Value = token.String()
		}
		parent.Content = append(parent.Content, node)
	}
}
