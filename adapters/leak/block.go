package leak

import (
	"bytes"
	"math"
	"unicode/utf8"
)

// block is wrapped base64 that is being joined.
type block struct {
	// lines has what the block takes from the text, repeated lines included. count is without those.
	lines  []span
	count  int
	digits []byte
	// size is how many digits a block of DER has in all, and 0 for text.
	size int
	// Each full line has width digits, after a prefix of about glue digits, such as the + of a diff.
	width, glue int
	// last is the whole run of the latest line.
	last span
	// kin reports whether a run may belong to the block, by what precedes it.
	kin func(span) bool
}

func (b *block) missing() int {
	if b.size == 0 {
		return math.MaxInt
	}
	return b.size - len(b.digits)
}

// holds reports whether a run has so many digits after its prefix, which a line number may widen.
func (b *block) holds(run span, digits int) bool {
	extra := run.len() - digits
	return extra == 0 || b.glue > 0 && extra > 0 && b.glue-1 <= extra && extra <= b.glue+1
}

func (b *block) goesOnWith(digits []byte) bool {
	if b.size > 0 { // a SHA-256 id is as wide as a line of PEM
		return len(digits) < 2*minWidth || !isHex(string(digits))
	}
	return isText(decode(string(b.digits[len(b.digits)&^3:]) + string(digits)))
}

// isText allows a character to be cut in two at either end of a long line.
func isText(data []byte) bool {
	whole := bytes.TrimFunc(data, func(r rune) bool { return r == utf8.RuneError })
	return len(data)-len(whole) <= len(data)/10 && !bytes.ContainsFunc(whole, unprintable)
}
