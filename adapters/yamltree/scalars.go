package yamltree

// cursor skips scalars and comments, in which no bracket or colon counts.
type cursor struct {
	data                []byte
	at, line, lineStart int
}

func (c *cursor) column() int { return c.at - c.lineStart }

func (c *cursor) hasAt(at int, text string) bool {
	return at+len(text) <= len(c.data) && string(c.data[at:at+len(text)]) == text
}

func (c *cursor) has(text string) bool { return c.hasAt(c.at, text) }

// peek returns 0 at the end.
func (c *cursor) peek() byte {
	if c.at < len(c.data) {
		return c.data[c.at]
	}
	return 0
}

// mayBreak has the first bytes of line breaks, which include three of Unicode's in YAML 1.1.
var mayBreak = setOf("\n\r\xc2\xe2")

// breakAt returns the length of a line break, or 0.
func (c *cursor) breakAt(at int) int {
	if at < len(c.data) && mayBreak[c.data[at]] {
		if c.data[at] == '\n' {
			return 1
		}
		for _, each := range [...]string{"\r\n", "\r", "\u0085", "\u2028", "\u2029"} {
			if c.hasAt(at, each) {
				return len(each)
			}
		}
	}
	return 0
}

var blank = setOf(" \t\n\r")

func (c *cursor) blankAt(at int) bool {
	return at >= len(c.data) || blank[c.data[at]] || c.data[at] >= 0xc2 && c.breakAt(at) > 0
}

func (c *cursor) skipBreak() bool {
	length := c.breakAt(c.at)
	if length > 0 {
		c.at += length
		c.line, c.lineStart = c.line+1, c.at
	}
	return length > 0
}

// skipLine stops before the line break.
func (c *cursor) skipLine() {
	for c.at < len(c.data) && (!mayBreak[c.data[c.at]] || c.breakAt(c.at) == 0) {
		c.at++
	}
}

func (c *cursor) skipWord() {
	for !c.blankAt(c.at) {
		c.at++
	}
}

func (c *cursor) atDocumentMarker() bool {
	return c.column() == 0 && (c.has("---") || c.has("...")) && c.blankAt(c.at+3)
}

// skipName returns the name of an anchor or an alias.
func (c *cursor) skipName() []byte {
	isName := func(b byte) bool {
		return 'a' <= b|0x20 && b|0x20 <= 'z' || '0' <= b && b <= '9' || b == '_' || b == '-'
	}
	c.at++
	start := c.at
	for isName(c.peek()) {
		c.at++
	}
	return c.data[start:c.at]
}

func (c *cursor) skipQuoted(quote byte) {
	for c.at++; c.at < len(c.data); {
		switch b := c.data[c.at]; {
		case b == quote && quote == '\'' && c.has("''"), b == '\\' && quote == '"' && c.breakAt(c.at+1) == 0:
			c.at = min(c.at+2, len(c.data))
		case b == quote:
			c.at++
			return
		case !mayBreak[b] || !c.skipBreak():
			c.at++
		}
	}
}

var endsPlainInFlow, mayEndPlain = setOf(",?[]{}"), setOf(",?[]{}: \t\n\r\xc2\xe2")

func setOf(members string) (set [256]bool) {
	for _, b := range []byte(members) {
		set[b] = true
	}
	return set
}

// skipPlain stops after the last word of a scalar without quotes, which may go on in lines that are indented further.
func (c *cursor) skipPlain(indent int, flow bool) {
	for at, line, lineStart := c.at, c.line, c.lineStart; ; {
		start := c.at
		for c.at < len(c.data) && (!mayEndPlain[c.data[c.at]] || !c.endsPlainWord(flow)) {
			c.at++
		}
		if c.at > start {
			at, line, lineStart = c.at, c.line, c.lineStart
		}
		spaced := c.at
		for c.at < len(c.data) && c.blankAt(c.at) {
			if !c.skipBreak() {
				c.at++
			}
		}
		if c.at == spaced || !flow && c.column() <= indent || c.peek() == '#' || c.atDocumentMarker() {
			c.at, c.line, c.lineStart = at, line, lineStart
			return
		}
	}
}

func (c *cursor) endsPlainWord(flow bool) bool {
	b := c.data[c.at]
	return flow && endsPlainInFlow[b] || c.blankAt(c.at) || b == ':' && c.blankAt(c.at+1)
}

// skipBlockScalar stops at the start of the first line that is no part of a scalar after | or >.
func (c *cursor) skipBlockScalar(parent int) {
	indent := 0
	for c.at++; c.peek() == '+' || c.peek() == '-' || '1' <= c.peek() && c.peek() <= '9'; c.at++ {
		if c.peek() >= '1' {
			indent = max(parent, 0) + int(c.peek()-'0')
		}
	}
	c.skipLine()
	for widest := 0; c.skipBreak(); c.skipLine() {
		for c.peek() == ' ' && (indent == 0 || c.column() < indent) {
			c.at++
		}
		if widest = max(widest, c.column()); c.breakAt(c.at) > 0 {
			continue
		}
		if indent == 0 {
			indent = max(widest, parent+1, 1)
		}
		if c.column() < indent {
			c.at = c.lineStart
			return
		}
	}
}
