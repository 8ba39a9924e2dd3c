// Package yamlread reads YAML and JSON as people save them. Every error names its line and key.
package yamlread

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const maxJSONDepth = 100

// Documents reads each document of a file that is not empty.
func Documents(name string, data []byte, read Reader) error {
	data, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil || !utf8.Valid(data) {
		return fmt.Errorf("%s is not valid YAML: it is not text in UTF-8, or in UTF-16 with a byte order mark", name)
	}
	// Concatenated files may each start with a byte order mark.
	data = bytes.ReplaceAll(data, []byte("\n\uFEFF"), []byte("\n"))
	root := Value{file: &file{name: name}}
	next := yamlDocuments(data)
	if values, ok := jsonValues(data); ok {
		next = func() (node *yaml.Node, err error) {
			if len(values) == 0 {
				return nil, io.EOF
			}
			node, values = values[0], values[1:]
			return node, nil
		}
	}
	for {
		if root.node, err = next(); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return syntaxError(name, data, err)
		}
		if root.IsNull() {
			continue
		}
		if err := read(root); err != nil {
			return err
		}
	}
}

func yamlDocuments(data []byte) func() (*yaml.Node, error) {
	decoder := yaml.NewDecoder(bytes.NewReader(data))
	return func() (*yaml.Node, error) {
		var document yaml.Node
		if err := decoder.Decode(&document); err != nil {
			return nil, err
		}
		return document.Content[0], nil
	}
}

// jsonValues parses JSON, which the YAML parser refuses if it has tabs, surrogate pairs or several top-level values.
func jsonValues(data []byte) (values []*yaml.Node, ok bool) {
	if text := bytes.TrimSpace(data); !bytes.HasPrefix(text, []byte("{")) && !bytes.HasPrefix(text, []byte("[")) {
		return nil, false
	}
	r := &jsonReader{Decoder: json.NewDecoder(bytes.NewReader(data)), data: data, line: 1}
	r.UseNumber()
	for r.More() {
		node, err := r.node(0)
		if err != nil {
			return nil, false
		}
		values = append(values, node)
	}
	_, err := r.Token()
	return values, errors.Is(err, io.EOF)
}

type jsonReader struct {
	*json.Decoder
	data    []byte
	counted int64
	line    int
}

func (r *jsonReader) node(depth int) (*yaml.Node, error) {
	token, err := r.Token()
	if err != nil || depth > maxJSONDepth {
		return nil, errors.Join(err, errors.New("it is not JSON"))
	}
	r.line += bytes.Count(r.data[r.counted:r.InputOffset()], []byte("\n"))
	r.counted = r.InputOffset()
	node := &yaml.Node{Kind: yaml.ScalarNode, Line: r.line}
	switch token := token.(type) {
	case string:
		node.Tag, node.Value, node.Style = "!!str", token, yaml.DoubleQuotedStyle
	case nil:
		node.Tag = "!!null"
	case json.Delim:
		if node.Kind = yaml.MappingNode; token == '[' {
			node.Kind = yaml.SequenceNode
		}
		for r.More() {
			child, err := r.node(depth + 1)
			if err != nil {
				return nil, err
			}
			node.Content = append(node.Content, child)
		}
		_, err = r.Token()
	default:
		node.Value = fmt.Sprint(token)
	}
	return node, err
}
