package leak

import (
	"bytes"
	"encoding/base64"
	"iter"
	"math"
	"slices"
	"strings"
	"unicode/utf8"
)

// This file joins the lines of wrapped base64, whatever stands between them: timestamps, JSON, markup or other lines.
// It knows no format. A block's lines have one width, DER states its own length, and text decodes to text.

const (
	// maxGap and maxSkipped bound the bytes, and the other long runs, between two lines of a block.
	maxGap, maxSkipped = 32 << 10, 64
	// minTextLines keeps unrelated values of one length apart.
	minTextLines = 3
)

type span struct{ start, end int }

func (s span) len() int { return s.end - s.start }

// gatherer blanks each line that a block has taken.
type gatherer struct {
	text []byte
	// runs has each run of digits that is as wide as a wrapped line.
	runs []span
}

// block is wrapped base64 that is being joined.
type block struct {
	lines  []span
	digits []byte
	// size is how many digits a block of DER has in all, and 0 for text.
	size int
	// Each full line has width digits, after a prefix of about glue digits, such as the + of a diff.
	width, glue int
	// last is the whole run of the latest line.
	last span
}

// gather moves the lines of each block to its first line. The number of lines in text stays the same.
func gather(text string) string {
	g := gatherer{text: []byte(text)}
	for run := range g.runsIn(span{0, len(text)}) {
		if minWidth <= run.len() && run.len() <= maxWidth {
			g.runs = append(g.runs, run)
		}
	}
	var out strings.Builder
	done := 0
	for i := range g.runs {
		b := g.blockAt(i)
		if b == nil {
			continue
		}
		for _, line := range b.lines {
			copy(g.text[line.start:], bytes.Repeat([]byte(" "), line.len()))
		}
		out.Write(g.text[done:b.lines[0].start])
		out.WriteString(" " + string(b.digits) + ";")
		done = b.lines[0].end
	}
	out.Write(g.text[done:])
	return out.String()
}

// runsIn yields the runs of the standard alphabet, since - and _ more often end a prefix than stand in wrapped base64.
func (g *gatherer) runsIn(region span) iter.Seq[span] {
	return func(yield func(span) bool) {
		for at := region.start; at < region.end; at++ {
			start := at
			for at < len(g.text) && isDigit(rune(g.text[at])) && g.text[at] != '-' && g.text[at] != '_' {
				at++
			}
			if at > start && !yield(span{start, at}) {
				return
			}
		}
	}
}

func (g *gatherer) of(s span) []byte { return g.text[s.start:s.end] }

func (g *gatherer) taken(run span) bool { return g.text[run.end-1] == ' ' }

func (g *gatherer) padded(run span) bool { return run.end < len(g.text) && g.text[run.end] == '=' }

// blockAt returns the block that starts in a run, or nil.
func (g *gatherer) blockAt(i int) *block {
	run := g.runs[i]
	if g.taken(run) || g.padded(run) {
		return nil
	}
	glue, size := derStart(string(g.of(run)))
	if size == 0 {
		const marks = 2 // + and //
		for glue = 0; glue <= marks && !isText(decode(string(g.of(run)[glue:]))); {
			glue++
		}
		if glue > marks {
			return nil
		}
	}
	first := span{run.start + glue, run.end}
	size = base64.RawStdEncoding.EncodedLen(size)
	if size > 0 && size <= first.len() {
		return nil
	}
	try := func(width, glue int) *block {
		b := &block{size: size, width: width, glue: glue}
		if g.add(b, run, first.len()); g.complete(b, i) {
			return b
		}
		return nil
	}
	b, tried := try(first.len(), glue), []int{first.len()}
	// The first line is short where a name precedes it.
	for _, next := range g.runs[i+1 : min(i+5, len(g.runs))] {
		if b == nil && next.len() > first.len() && !slices.Contains(tried, next.len()) {
			b, tried = try(next.len(), 0), append(tried, next.len())
		}
	}
	return b
}

// add appends the last digits of a run.
func (g *gatherer) add(b *block, run span, digits int) {
	line := span{run.end - digits, run.end}
	b.lines, b.digits, b.last = append(b.lines, line), append(b.digits, g.of(line)...), run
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

// complete adds the lines that follow the run i, and reports whether they make a block.
func (g *gatherer) complete(b *block, i int) bool {
	for {
		next, until := g.nextLine(b, i)
		if next < 0 || b.size == 0 && len(b.lines) > 1 {
			if run, digits := g.lastLine(b, until); digits > 0 {
				g.add(b, run, digits)
				break
			}
		}
		if next < 0 {
			break
		}
		i = next
		g.add(b, g.runs[i], b.width)
	}
	if b.size == 0 {
		return len(b.lines) >= minTextLines
	}
	certs, keyIDs, damaged := inDER(decode(string(b.digits)))
	return len(certs)+len(keyIDs) > 0 && len(damaged) == 0
}

// nextLine returns the index of the block's next full line, or -1, and the offset at which the search ended.
func (g *gatherer) nextLine(b *block, i int) (next, until int) {
	until = min(b.last.end+maxGap, len(g.text))
	for next = i + 1; next < len(g.runs) && g.runs[next].start < until; next++ {
		run := g.runs[next]
		if next > i+maxSkipped {
			return -1, run.start
		}
		if b.size > 0 {
			if _, size := derStart(string(g.of(run))); size > 0 {
				return -1, run.start
			}
		}
		if b.missing() > b.width && b.holds(run, b.width) && !g.taken(run) && !g.padded(run) &&
			b.goesOnWith(g.text[run.end-b.width:run.end]) {
			return next, run.start
		}
	}
	return -1, until
}

func (b *block) goesOnWith(digits []byte) bool {
	if b.size > 0 { // a SHA-256 id is as wide as a line of PEM
		return len(digits) < 2*minWidth || len(bytes.Trim(digits, "0123456789abcdef")) > 0
	}
	return isText(decode(string(b.digits[len(b.digits)&^3:]) + string(digits)))
}

// lastLine returns the run that ends the block, and how many of its digits do. A short line looks like any word, so
// the run whose surroundings are most like the previous line's wins.
func (g *gatherer) lastLine(b *block, until int) (best span, digits int) {
	if b.size > 0 && b.missing() > b.width || b.size == 0 && len(b.lines) < 2 {
		return best, 0
	}
	if end := bytes.Index(g.text[b.last.end:until], []byte(dashes)); end >= 0 {
		until = b.last.end + end
	}
	bestLikeness := 0
	for run := range g.runsIn(span{b.last.end, until}) {
		count, whole := b.missing(), true
		before, after := g.likeness(b.last, run)
		if b.size == 0 {
			count = run.len() - b.glue
			whole = count > 0 && count < b.width && (g.padded(run) || after > 0 && (len(b.digits)+count)%4 == 0)
		}
		if whole && before > 0 && before+after > bestLikeness && b.holds(run, count) &&
			b.goesOnWith(g.text[run.end-count:run.end]) {
			best, digits, bestLikeness = run, count, before+after
		}
	}
	return best, digits
}

// likeness counts the bytes that are alike before two runs, and after them. All numerals are alike.
func (g *gatherer) likeness(a, b span) (before, after int) {
	const reach = 4 // further away, timestamps and ids differ by chance
	class := func(at int) byte {
		switch {
		case at < 0 || at >= len(g.text):
			return '\n'
		case '0' <= g.text[at] && g.text[at] <= '9' || g.text[at] == '.':
			return '0'
		}
		return g.text[at]
	}
	for g.padded(b) && after < 2 {
		b.end, after = b.end+1, after+1
	}
	padding := after
	for before < reach && class(a.start-1-before) == class(b.start-1-before) {
		before++
	}
	for after < reach && class(a.end+after-padding) == class(b.end+after-padding) {
		after++
	}
	return before, after
}

// isText allows a character to be cut in two at either end of a long line.
func isText(data []byte) bool {
	whole := bytes.TrimFunc(data, func(r rune) bool { return r == utf8.RuneError })
	return len(data)-len(whole) <= len(data)/10 && !bytes.ContainsFunc(whole, unprintable)
}
