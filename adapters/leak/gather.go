package leak

import (
	"bytes"
	"encoding/base64"
	"iter"
	"slices"
	"strings"
)

// This file joins the lines of wrapped base64, whatever stands between them: timestamps, JSON, markup or other lines.
// It knows no format. A block's lines have one width, DER states its own length, and text decodes to text.

const (
	// maxGap and maxSkipped bound the bytes, and the other long runs, between two lines of a block.
	maxGap, maxSkipped = 32 << 10, 64
	// minTextLines keeps unrelated values of one length apart.
	minTextLines = 3
	// reach is how far likeness looks. Further away, timestamps and ids differ by chance.
	reach = 4
)

type span struct{ start, end int }

func (s span) len() int { return s.end - s.start }

// gatherer blanks each line that a block has taken.
type gatherer struct {
	text []byte
	// runs has each run of digits that is too long for a word.
	runs []span
}

// gather moves the lines of each block to its first line. The number of lines in text stays the same.
func gather(text string) string {
	g := gatherer{text: []byte(text)}
	// The parts of several tokens may be as wide as each other, and decode to text.
	tokens := wholeJWT.FindAllStringIndex(text, -1)
	for run := range g.runsIn(span{0, len(text)}) {
		for len(tokens) > 0 && tokens[0][1] <= run.start {
			tokens = tokens[1:]
		}
		if run.len() >= minWidth && (len(tokens) == 0 || run.end <= tokens[0][0]) {
			g.runs = append(g.runs, run)
		}
	}
	var blocks []*block
	for _, der := range []bool{true, false} { // a line of DER that has a long name is text too
		for i := range g.runs {
			if b := g.blockAt(i, der); b != nil {
				blocks = append(blocks, b)
				for _, line := range b.lines {
					copy(g.text[line.start:], bytes.Repeat([]byte(" "), line.len()))
				}
			}
		}
	}
	slices.SortFunc(blocks, func(a, b *block) int { return a.lines[0].start - b.lines[0].start })
	if len(blocks) == 0 {
		return text
	}
	var out strings.Builder
	out.Grow(len(text) + 2*len(blocks))
	done := 0
	for _, b := range blocks {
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

// blockAt returns the block of DER, or else of text, that starts in a run, or nil.
func (g *gatherer) blockAt(i int, der bool) *block {
	run := g.runs[i]
	if g.taken(run) || g.padded(run) {
		return nil
	}
	glue, size := derStart(string(g.of(run)))
	if der != (size > 0) {
		return nil
	}
	if !der {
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
	if first.len() > maxWidth && size == 0 {
		return g.splitPEM(i, first)
	}
	widths := []int{first.len()}
	// The first line is short where a name precedes it.
	for _, next := range g.runs[i+1 : min(i+5, len(g.runs))] {
		if next.len() > first.len() && next.len() <= maxWidth && !slices.Contains(widths, next.len()) {
			widths = append(widths, next.len())
		}
	}
	// Other lines may be as wide, as where two containers log at once, so those with the same prefix come first.
	kins := []func(span) bool{
		func(other span) bool { return bytes.Equal(g.lead(run), g.lead(other)) },
		func(other span) bool { before, _ := g.likeness(run, other); return before == reach },
		func(span) bool { return true },
	}
	if size == 0 { // text is checked by its content
		kins = kins[len(kins)-1:]
	}
	for _, kin := range kins {
		for n, width := range widths {
			b := &block{size: size, width: width, kin: kin}
			if n == 0 {
				b.glue = glue
			}
			if g.add(b, run, first.len()); g.complete(b, i) {
				return b
			}
		}
	}
	return nil
}

// lead returns the bytes before a run, on its line.
func (g *gatherer) lead(run span) []byte {
	const size = 12
	lead := g.text[max(run.start-size, 0):run.start]
	return lead[bytes.LastIndexByte(lead, '\n')+1:]
}

// splitPEM joins the parts of one long line of base64 of PEM, which a logger has split at any width.
func (g *gatherer) splitPEM(i int, first span) *block {
	b := &block{}
	g.add(b, g.runs[i], first.len())
	ends := func() bool {
		const sample = 32
		tail := decode(string(b.digits[max(len(b.digits)-sample, 0)&^3:]))
		return g.padded(b.last) || bytes.Contains(tail, []byte(dashes+"\n"))
	}
	if !bytes.HasPrefix(decode(string(b.digits[:maxWidth])), []byte(beginPEM)) {
		return nil
	}
	for next := i + 1; next < len(g.runs) && next <= i+maxSkipped && !ends(); next++ {
		run := g.runs[next]
		head := g.of(run)[:minWidth]
		if run.start > b.last.end+maxGap || bytes.HasPrefix(decode(string(head)), []byte(beginPEM)) {
			break
		}
		if !g.taken(run) && b.goesOnWith(head) {
			g.add(b, run, run.len())
			i = next
		}
	}
	if b.count == 1 {
		return nil
	}
	return b
}

// add appends the last digits of a run.
func (g *gatherer) add(b *block, run span, digits int) {
	line := span{run.end - digits, run.end}
	b.lines, b.digits, b.last = append(b.lines, line), append(b.digits, g.of(line)...), run
	b.count++
}

// complete adds the lines that follow the run i, and reports whether they make a block.
func (g *gatherer) complete(b *block, i int) bool {
	for {
		next, until := g.nextLine(b, i)
		if next < 0 || b.size == 0 && b.count > 1 {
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
		return b.count >= minTextLines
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
		if !b.kin(run) {
			continue
		}
		if b.size > 0 && bytes.Equal(g.of(run), g.of(b.last)) { // logged twice
			b.lines = append(b.lines, run)
			continue
		}
		if b.size > 0 {
			if _, size := derStart(string(g.text[run.start:min(run.end, run.start+maxWidth)])); size > 0 {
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

// lastLine returns the run that ends the block, and how many of its digits do. A short line looks like any word, so
// the run whose surroundings are most like the previous line's wins.
func (g *gatherer) lastLine(b *block, until int) (best span, digits int) {
	if b.size > 0 && b.missing() > b.width || b.size == 0 && b.count < 2 {
		return best, 0
	}
	for at := b.last.end; at < until; at++ {
		if g.text[at] == '-' && bytes.HasPrefix(g.text[at:], []byte(dashes)) && b.kin(span{at, at}) {
			until = at
		}
	}
	bestLikeness := 0
	for run := range g.runsIn(span{b.last.end, until}) {
		count, whole := b.missing(), true
		before, after := g.likeness(b.last, run)
		if b.size == 0 {
			count = run.len() - b.glue
			whole = count > 0 && count < b.width && (g.padded(run) || after > 0 && (len(b.digits)+count)%4 == 0)
		}
		if whole && before > 0 && before+after > bestLikeness && b.holds(run, count) && b.kin(run) &&
			b.goesOnWith(g.text[run.end-count:run.end]) {
			best, digits, bestLikeness = run, count, before+after
		}
	}
	return best, digits
}

// likeness counts the bytes that are alike before two runs, and after them, on their lines. All numerals are alike.
func (g *gatherer) likeness(a, b span) (before, after int) {
	class := func(at int) byte {
		switch {
		case at < 0 || at >= len(g.text):
			return '\n'
		case '0' <= g.text[at] && g.text[at] <= '9' || g.text[at] == '.':
			return '0'
		}
		return g.text[at]
	}
	alike := func(a, b, step int) (n int) {
		for ; n < reach && class(a+n*step) == class(b+n*step); n++ {
			if c := class(a + n*step); c == '\n' || c == '\r' {
				return reach
			}
		}
		return n
	}
	padding := 0
	for ; g.padded(b) && padding < 2; padding++ {
		b.end++
	}
	return alike(a.start-1, b.start-1, -1), padding + alike(a.end, b.end, 1)
}
