package yamltree

import (
	"slices"
	"strings"
)

// This file follows the structure of YAML as the library's own scanner does, but builds nothing. It checks no syntax:
// where the text is wrong, the library stops at that place, and nothing after it matters.

// level is a collection that has not ended.
type level struct {
	flow, mapping bool
	// column is the indent of a block collection's entries. In a flow collection, any line may start there.
	column int
	// start and line are the place of a flow collection's bracket.
	start, line int
	entries     int
	// begun says that a flow collection's current entry has a token, colon that it has a colon, and explicit that the
	// current entry is a key after "?".
	begun, colon, explicit bool
}

// holdsValue reports whether the next level is a list's item or a key's value, which a preamble can open again.
func (l level) holdsValue() bool { return !l.explicit && (!l.flow || l.colon == l.mapping) }

const (
	// maxKeyBytes is above the 1,024 characters within which a key must reach its colon.
	maxKeyBytes = 4200
	// anchorNodes is what an anchor counts for, since it is kept by its name.
	anchorNodes = 4
)

type scanner struct {
	cursor
	// nodes is at least what the library builds.
	nodes, items, anchors int
	open                  []level
	// key is where a key has started, if a colon follows on its line. keyAllowed says that one may start here.
	key        mark
	keyAllowed bool
	// firstOnLine says that no token precedes the current one on its line.
	firstOnLine bool

	pieces []piece
	// A piece ends once its weight, in nodes and comments, has reached pieceSize.
	weight, pieceSize int
	// directive says that one has come since the last document's start.
	directive bool
	// uncut keeps a document whole: a later piece would lack its %TAG, or read the token after "[?" in another way.
	uncut bool
}

type mark struct {
	line, lineStart, column int
	// startsPiece says that a piece may start with this line.
	startsPiece bool
}

func scan(data []byte, limit allowance, pieceSize int) (*scanner, error) {
	s := &scanner{cursor: cursor{data: data, line: 1}, pieceSize: pieceSize, nodes: 1, keyAllowed: true}
	s.pieces, s.firstOnLine = []piece{{line: 1}}, true
	for most, mostItems := limit.nodes(), limit.items(); s.skipToToken(); s.firstOnLine = s.at == s.lineStart {
		s.token()
		switch top := s.top(); {
		case s.nodes+anchorNodes*s.anchors > most:
			return nil, limit.exceeded(s.line)
		case s.items > mostItems:
			return nil, limit.tooManyItems(s.line)
		case len(s.open) > maxDepth:
			return nil, tooDeep(s.line)
		case top.mapping && top.entries > maxKeys:
			return nil, tooWide(s.line)
		case s.weight > maxPieceNodes:
			return nil, s.tooHeavy()
		}
	}
	if s.weight > maxPieceNodes {
		return nil, s.tooHeavy()
	}
	return s, nil
}

func (s *scanner) tooHeavy() error {
	return pastLimit(s.line, "there are more than %d comments in a row, or nodes in one key or under %%TAG, the limit: "+
		"take some out", maxPieceNodes)
}

// outside stands for no collection. Nothing writes to it.
var outside = level{column: -1}

// top returns the innermost collection.
func (s *scanner) top() *level {
	if len(s.open) == 0 {
		return &outside
	}
	return &s.open[len(s.open)-1]
}

func (s *scanner) count(nodes int) { s.nodes, s.weight = s.nodes+nodes, s.weight+nodes }

// skipToToken reports whether there is another.
func (s *scanner) skipToToken() bool {
	for s.at < len(s.data) {
		switch c := s.data[s.at]; {
		case c == ' ' || c == '\t':
			s.at++
		case c == '#':
			s.weight++
			if s.skipLine(); s.weight > maxPieceNodes {
				return false
			}
		case mayBreak[c] && s.skipBreak():
			s.firstOnLine, s.keyAllowed = true, s.keyAllowed || !s.top().flow
		default:
			return true
		}
	}
	return false
}

func (s *scanner) token() {
	c, flow, spaced := s.data[s.at], s.top().flow, s.blankAt(s.at+1)
	if !flow {
		s.unindent(c == '-' && spaced)
	} else if top := s.top(); !top.begun && c != ']' && c != '}' && c != ',' {
		top.begun = true
		s.countEntry(top)
	}
	switch {
	case s.column() == 0 && c == '%':
		s.directive, s.uncut = true, s.uncut || s.has("%TAG")
		s.skipLine()
	case s.atDocumentMarker():
		s.documentMarker()
	case c == '[' || c == '{':
		s.mayStartKey()
		s.open = append(s.open, level{flow: true, mapping: c == '{', column: s.indent() + 1, start: s.at, line: s.line})
		s.at, s.keyAllowed = s.at+1, true
	case c == ']' || c == '}':
		if s.at, s.keyAllowed = s.at+1, false; flow {
			s.open = s.open[:len(s.open)-1]
		}
	case c == ',':
		s.comma()
	case c == '-' && spaced:
		if !flow {
			s.blockEntry(s.here(), false)
		}
		s.at, s.keyAllowed, s.key = s.at+1, true, mark{}
	case (c == '?' || c == ':') && (flow || spaced):
		s.keyOrValue(c == '?')
	case c == '&' || c == '*':
		s.mayStartKey()
		s.anchorOrAlias(c == '*')
	case c == '!':
		s.mayStartKey()
		s.skipWord()
	case (c == '|' || c == '>') && !flow:
		s.skipBlockScalar(s.indent())
		s.keyAllowed, s.key = true, mark{}
	case c == '"' || c == '\'':
		s.mayStartKey()
		s.skipQuoted(c)
	default:
		s.mayStartKey()
		s.skipPlain(s.indent(), flow)
	}
}

// indent is the column of the innermost block collection, or -1.
func (s *scanner) indent() int {
	if top := s.top(); top.flow {
		return top.column - 1
	}
	return s.top().column
}

// unindent ends the block collections that a token is outside of. A list may have the column of its key.
func (s *scanner) unindent(isItem bool) {
	for s.top().column > s.column() {
		s.open = s.open[:len(s.open)-1]
	}
	if n := len(s.open); !isItem && n > 1 && s.open[n-1].column == s.column() && s.open[n-2].column == s.column() {
		s.open = s.open[:n-1]
	}
}

func (s *scanner) here() mark { return mark{s.line, s.lineStart, s.column(), s.firstOnLine} }

func (s *scanner) mayStartKey() {
	if s.keyAllowed && !s.top().flow {
		s.key = s.here()
		// The cut is made at the colon, too late for a key that has anchors or entries.
		s.key.startsPiece = s.key.startsPiece && strings.IndexByte("&*![{", s.data[s.at]) < 0
	}
	s.keyAllowed = false
}

func (s *scanner) documentMarker() {
	s.open, s.key, s.keyAllowed = s.open[:0], mark{}, false
	if s.data[s.at] == '-' {
		if !s.directive {
			s.mayCut(piece{start: s.at, line: s.line})
			s.uncut = false
		}
		s.directive = false
		s.count(1)
	}
	s.at += len("---")
}

func (s *scanner) comma() {
	s.at, s.keyAllowed = s.at+1, true
	if !s.top().flow {
		return
	}
	top := s.top()
	top.begun, top.colon, top.explicit = false, false, false
	if top.line < s.line || s.at-top.start > maxKeyBytes { // it cannot turn out to be a key
		s.mayCut(piece{start: s.at, line: s.line, column: s.column()})
	}
}

func (s *scanner) countEntry(l *level) {
	l.entries++
	if s.count(1); l.mapping {
		s.count(1)
	} else {
		s.items++
	}
}

// blockEntry starts an entry, and its collection too if it is the first.
func (s *scanner) blockEntry(at mark, mapping bool) {
	if top := s.top(); top.column != at.column || top.mapping != mapping {
		s.open = append(s.open, level{mapping: mapping, column: at.column})
	} else if at.startsPiece {
		s.mayCut(piece{start: at.lineStart, line: at.line})
	}
	top := s.top()
	top.explicit = false
	s.countEntry(top)
}

func (s *scanner) keyOrValue(isKey bool) {
	switch top := s.top(); {
	case top.flow:
		if !top.mapping && !top.colon && !top.explicit { // the item is a mapping of one key
			s.count(2)
		}
		if s.top().colon = !isKey; isKey {
			s.top().explicit, s.uncut = true, s.uncut || !top.mapping
		}
	case !isKey && s.key.line == s.line:
		s.blockEntry(s.key, true)
		s.keyAllowed, s.key = false, mark{}
	default:
		s.blockEntry(mark{column: s.column()}, true)
		s.top().explicit, s.keyAllowed, s.key = isKey, true, mark{}
	}
	s.at++
}

func (s *scanner) anchorOrAlias(isAlias bool) {
	name, p := s.skipName(), &s.pieces[len(s.pieces)-1]
	switch {
	case !isAlias:
		s.anchors++
	case p.aliases == nil:
		p.aliases = map[string]int{string(name): s.line}
	case p.aliases[string(name)] == 0:
		p.aliases[string(name)] = s.line
		s.anchors++
	}
}

// mayCut starts a piece, if the current one is full and the collections can be opened again.
func (s *scanner) mayCut(p piece) {
	if s.weight < s.pieceSize || s.uncut ||
		slices.ContainsFunc(s.open[:max(len(s.open)-1, 0)], func(l level) bool { return !l.holdsValue() }) {
		return
	}
	p.within = slices.Clone(s.open)
	s.pieces, s.weight = append(s.pieces, p), 0
}
