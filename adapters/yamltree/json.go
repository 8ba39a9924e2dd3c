package yamltree

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"

	"github.com/go-json-experiment/json/jsontext"
	"go.yaml.in/yaml/v3"
)

var (
	lenient = []jsontext.Options{jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true)}
	// YAML may start with a bracket too, but seldom quotes its first key.
	startOfJSON = regexp.MustCompile(`^[\s\[]*\{\s*"`)
	errNotJSON  = errors.New("not JSON")
)

func lineAt(data []byte, offset int64) int { return 1 + bytes.Count(data[:offset], []byte("\n")) }

// countJSON returns an error unless all of data is JSON within the limits. It is a SyntaxError for broken JSON.
func countJSON(data []byte, limit allowance) (nodes int, _ error) {
	if text := bytes.TrimSpace(data); !bytes.HasPrefix(text, []byte("{")) && !bytes.HasPrefix(text, []byte("[")) {
		return 0, errNotJSON
	}
	var broken *jsontext.SyntacticError
	items := 0
	for decoder, most := jsontext.NewDecoder(bytes.NewBuffer(data), lenient...), limit.nodes(); ; {
		token, err := decoder.ReadToken()
		depth := decoder.StackDepth()
		switch kind, length := decoder.StackIndex(depth); {
		case errors.Is(err, io.EOF):
			return nodes, nil
		case err != nil && depth > 0 && errors.As(err, &broken) && startOfJSON.Match(data):
			return 0, jsonError(data, broken)
		case err != nil:
			return 0, errNotJSON
		case depth > maxDepth:
			return 0, tooDeep(lineAt(data, decoder.InputOffset()))
		case kind == '{' && length > 2*maxKeys:
			return 0, tooWide(lineAt(data, decoder.InputOffset()))
		case token.Kind() != '}' && token.Kind() != ']':
			if nodes++; nodes > most {
				return 0, limit.exceeded(lineAt(data, decoder.InputOffset()))
			}
			if token.Kind() == '{' || token.Kind() == '[' {
				kind, _ = decoder.StackIndex(depth - 1)
			}
			if kind == '[' {
				items++
			}
			if items > limit.items() {
				return 0, limit.tooManyItems(lineAt(data, decoder.InputOffset()))
			}
		}
	}
}

func jsonError(data []byte, broken *jsontext.SyntacticError) error {
	before := data[:min(int(broken.ByteOffset), len(data))]
	line, column := lineAt(before, int64(len(before))), len(before)-bytes.LastIndexByte(before, '\n')
	if errors.Is(broken, io.ErrUnexpectedEOF) {
		return &SyntaxError{"JSON",
			fmt.Sprintf("line %d: the file ends too soon: close each bracket and quote, or save all of it again", line)}
	}
	return &SyntaxError{"JSON", fmt.Sprintf("line %d, column %d: unexpected character: "+
		"look for a comma, a quote or a bracket that is missing or one too many", line, column)}
}

// buildJSON takes a text that countJSON has passed.
func buildJSON(data []byte, nodes int, visit func(Node) error) error {
	b := newBuilder(nodes, len(data), new(extent))
	for decoder, line := jsontext.NewDecoder(bytes.NewBuffer(data), lenient...), 1; ; {
		start := decoder.InputOffset()
		token, err := decoder.ReadToken()
		if err != nil {
			return nil //nolint:nilerr // it is the end
		}
		line += bytes.Count(data[start:decoder.InputOffset()], []byte("\n"))
		node := yaml.Node{Kind: yaml.ScalarNode, Line: line}
		switch token.Kind() {
		case '}', ']':
			node.Kind = 0
			b.end()
		case '{':
			node.Kind = yaml.MappingNode
		case '[':
			node.Kind = yaml.SequenceNode
		case '"':
			node.Tag, node.Value, node.Style = "!!str", token.String(), yaml.DoubleQuotedStyle
		case 'n':
			node.Tag = "!!null"
		default:
			node.Value = token.String()
		}
		if node.Kind != 0 {
			b.begin(&node)
		}
		if len(b.open) == 0 {
			if err := visit(b.node(b.root)); err != nil {
				return err
			}
		}
	}
}
