package yamltree

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// The scanner ends a piece at the first chance after pieceNodes. maxPieceNodes is for a text that gives no chance.
const pieceNodes, maxPieceNodes = 2000, 100_000

// piece is a stretch of the text that starts with a document, or with an entry of a list or a mapping.
type piece struct {
	start, line, column int
	// within has the collections that are open at its start.
	within []level
	// aliases has the line of the first alias of each name.
	aliases map[string]int
}

func (p *Parser) parseYAML(data []byte, limit allowance, size int, visit func(Node) error) error {
	s, err := scan(data, limit, size)
	if err != nil {
		return err
	}
	b := newBuilder(s.nodes, len(data), &p.added)
	for i, each := range s.pieces {
		next := piece{start: len(data)}
		if i+1 < len(s.pieces) {
			next = s.pieces[i+1]
		}
		if err := b.read(data[each.start:next.start], each, next.within, visit); err != nil {
			return err
		}
	}
	return nil
}

// preamble makes a piece parse by itself. It has a document with the anchors of earlier pieces, and then opens the
// collections again.
func (b *builder) preamble(p piece) string {
	if p.start == 0 {
		return ""
	}
	text := []byte("[")
	for name := range p.aliases {
		if b.anchors[name] != nil {
			text = append(text, "&"+name+" ,"...)
		}
	}
	if text = append(text, "]\n"...); len(p.within) == 0 {
		return string(text)
	}
	text = append(text, "---\n"...)
	for i, l := range p.within {
		innermost := i == len(p.within)-1
		opener := strings.Repeat(" ", l.column)
		switch {
		case l.flow && l.mapping && !innermost:
			opener += "{k:"
		case l.flow && l.mapping:
			opener += "{"
		case l.flow:
			opener += "["
		case innermost: // the piece's first entry opens it
			return string(text)
		case l.mapping:
			opener += "k:"
		default:
			opener += "-"
		}
		text = append(text, opener+"\n"...)
	}
	return string(text) + " "
}

func closers(open []level) (text string) {
	for _, l := range slices.Backward(open) {
		if l.flow && l.mapping {
			text += "}"
		} else if l.flow {
			text += "]"
		}
	}
	return text
}

// joiner adds one piece to the tree.
type joiner struct {
	*builder
	piece
	// above counts the lines of the preamble.
	above int
}

// read parses a piece. open has the collections that go on in the next one.
func (b *builder) read(text []byte, p piece, open []level, visit func(Node) error) error {
	preamble := b.preamble(p)
	j := joiner{b, p, strings.Count(preamble, "\n")}
	decoder := yaml.NewDecoder(
		io.MultiReader(strings.NewReader(preamble), bytes.NewReader(text), strings.NewReader(closers(open))))
	// A document is added once the next has been parsed, since only the last can stay open.
	var held *yaml.Node
	for skip, continued := preamble != "", len(p.within); ; skip = false {
		var document yaml.Node
		err := decoder.Decode(&document)
		if held != nil {
			staying := 0
			if errors.Is(err, io.EOF) {
				staying = len(open)
			}
			if err := j.add(held, continued, staying); err != nil {
				return err
			}
			if continued = 0; staying == 0 {
				if err := visit(b.node(b.root)); err != nil {
					return err
				}
			}
		}
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return j.explain(err)
		case !skip:
			held = document.Content[0]
		}
	}
}

// add adds a node. The first so many collections on the way down have begun in an earlier piece, and the last so many
// stay open.
func (j joiner) add(n *yaml.Node, continued, staying int) error {
	if n.Line == j.above+1 && j.column > 0 {
		n.Column += j.column - 1
	}
	n.Line = j.lineOf(n.Line)
	content := n.Content
	isCollection := n.Kind == yaml.MappingNode || n.Kind == yaml.SequenceNode
	switch {
	case continued+staying > 0 && !isCollection, max(continued, staying) > 1 && len(content) == 0,
		continued > 0 && n.Kind != yaml.Kind(j.nodes[j.open[len(j.within)-continued].at].kind):
		return &SyntaxError{"YAML", fmt.Sprintf("line %d: check the brackets and the indent here", n.Line)}
	case n.Kind == yaml.AliasNode:
		return j.alias(n)
	case continued == 0:
		j.begin(n)
	case continued > 1 && n.Kind == yaml.MappingNode:
		content = content[1:] // the preamble's key
	}
	for i, child := range content {
		begun, stays := 0, 0
		if i == 0 {
			begun = max(continued-1, 0)
		}
		if i == len(content)-1 {
			stays = max(staying-1, 0)
		}
		if err := j.add(child, begun, stays); err != nil {
			return err
		}
	}
	if isCollection && staying == 0 {
		j.end()
	}
	return nil
}

func (j joiner) lineOf(inPiece int) int { return j.line + max(inPiece-j.above-1, 0) }

var (
	errorLine     = regexp.MustCompile(`^line (\d+): `)
	unknownAnchor = regexp.MustCompile(`^unknown anchor '(.*)' referenced$`)
)

// explain turns the library's error into one about the whole text.
func (j joiner) explain(err error) error {
	problem := strings.TrimPrefix(err.Error(), "yaml: ")
	if at := errorLine.FindStringSubmatch(problem); at != nil {
		line, _ := strconv.Atoi(at[1])
		problem = fmt.Sprintf("line %d: %s", j.lineOf(line), problem[len(at[0]):])
	}
	switch anchor := unknownAnchor.FindStringSubmatch(problem); {
	case anchor != nil: // this is the library's only error that quotes the text
		problem = fmt.Sprintf("line %d: a value that starts with * is an alias, and this alias has no anchor: "+
			"put it in quotes, or define the anchor above it", j.aliases[anchor[1]])
	case strings.HasSuffix(problem, "cannot start any token"):
		problem += ": indent with spaces and not tabs, drop any ``` line, " +
			"and put quotes around a value that starts with @, % or `"
	case strings.HasSuffix(problem, "mapping values are not allowed in this context"):
		problem += ": on this line and the one above, check the indent, " +
			"and look for a no-break space, a // comment, or a colon in a value without quotes"
	}
	return &SyntaxError{"YAML", problem}
}
