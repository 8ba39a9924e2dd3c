// Package yamlread reads YAML and JSON as people save them. Every error names its line and key.
package yamlread

import (
	"errors"
	"fmt"

	"github.com/purser/purser/adapters/input"
	"github.com/purser/purser/adapters/yamltree"
)

// Documents reads each document of a file that is not empty.
func Documents(name string, data []byte, read Reader) error {
	return (&file{name: name, embeddable: 2*len(data) + 1<<20}).documents(data, read)
}

// Documents reads a text that is embedded in the value's file, within that file's limits.
func (v Value) Documents(text []byte, read Reader) error {
	if v.file.embeddable -= len(text); v.file.embeddable < 0 {
		return fmt.Errorf("%s: %w", v.file.name, &input.LimitError{
			Problem: "texts within texts add up to more than twice the file and 1 MiB, the limit: check them by themselves"})
	}
	return v.file.documents(text, read)
}

func (f *file) documents(data []byte, read Reader) error {
	var readErr error
	err := f.parser.Parse(data, func(node yamltree.Node) error {
		if root := (Value{node: node, file: f}); !root.IsNull() {
			readErr = read(root)
		}
		return readErr
	})
	switch {
	case err == nil || readErr != nil:
		return readErr
	case errors.As(err, new(*yamltree.SyntaxError)):
		return fmt.Errorf("%s is %w", f.name, err)
	}
	return fmt.Errorf("%s: %w", f.name, err)
}
