// Package yamltree parses YAML and JSON in memory that is a small multiple of the text.
//
// The YAML library takes hundreds of bytes for each node, and gives no document before its end. So a scanner first
// counts the nodes, and refuses a file that has too many. It also finds where the text can be cut. The library then
// parses one small piece at a time, and the pieces are joined in a compact tree.
package yamltree

import (
	"bytes"
	"errors"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/purser/purser/adapters/input"
)

// SyntaxError is a text that is neither YAML nor JSON. It quotes none of the text, which may hold a secret.
type SyntaxError struct {
	// Format is YAML or JSON.
	Format, Problem string
}

func (e *SyntaxError) Error() string { return "not valid " + e.Format + ": " + e.Problem }

// Parser parses a file, and any texts that are embedded in it. They share the limit on what aliases add.
type Parser struct {
	// CostlyItems also limits the items of lists, for a reader that keeps much of each.
	CostlyItems bool
	added       extent
}

// Parse visits each document as soon as it is whole. Its own errors are a SyntaxError or an input.LimitError.
func (p *Parser) Parse(data []byte, visit func(Node) error) error {
	limit := allowance{freeNodes, bytesPerNode, len(data), p.CostlyItems}
	data, err := asUTF8(data)
	if err != nil {
		return err
	}
	// The YAML library refuses JSON that has tabs, surrogate pairs or several top-level values.
	nodes, notJSON := countJSON(data, limit)
	switch {
	case notJSON == nil:
		return buildJSON(data, nodes, visit)
	case input.PastLimit(notJSON):
		return notJSON
	}
	err = p.parseYAML(data, limit, pieceNodes, visit)
	if syntax := new(*SyntaxError); errors.As(err, syntax) && errors.As(notJSON, syntax) {
		return notJSON
	}
	return err
}

// Check returns an input.LimitError for a text that is too costly for a parser which holds all of it, and which
// follows its aliases. It leaves any other problem to that parser.
func (free Whole) Check(data []byte) error {
	limit := allowance{free: int(free), bytesPerNode: bytesPerWholeNode, size: len(data)}
	if text, err := asUTF8(data); err == nil {
		data = text
	}
	s, err := scan(data, limit, pieceNodes)
	if err != nil || s.anchors == 0 {
		return err
	}
	var p Parser
	err = p.parseYAML(data, limit, pieceNodes, func(n Node) error {
		if len(n.tree.nodes)+p.added.nodes > limit.nodes() {
			return limit.exceeded(n.Line())
		}
		return nil
	})
	if input.PastLimit(err) {
		return err
	}
	return nil
}

const byteOrderMark = "\uFEFF"

func asUTF8(data []byte) (_ []byte, err error) {
	if !utf8.Valid(data) {
		data, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), data)
		if err != nil || !utf8.Valid(data) {
			return nil, &SyntaxError{"YAML", "the text is not in UTF-8, or in UTF-16 with a byte order mark"}
		}
	}
	// Concatenated files may each start with a byte order mark.
	if joint := []byte("\n" + byteOrderMark); bytes.Contains(data, joint) {
		data = bytes.ReplaceAll(data, joint, []byte("\n"))
	}
	return bytes.TrimLeft(data, byteOrderMark), nil
}
