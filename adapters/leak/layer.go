package leak

import (
	"fmt"
	"slices"
	"strings"
)

// layer is the text of a file, or of something encoded in it.
type layer struct {
	// text has no escapes, and each block of base64 on one line. It has as many lines as the original.
	text   string
	breaks []int32
	// source is the layer's place in the file, and member the file of an archive that it is in. Both may be empty.
	source, member string
	// known has the lines of the users that parsed. certAt has the lines on which a certificate starts.
	known, certAt map[int]bool
	// pemBodies has the offsets, in order, of the base64 that readPEM has answered for.
	pemBodies []int
}

func (s *search) newLayer(text, source string, known map[int]bool) *layer {
	l := &layer{text: gather(text), source: source, member: s.member, known: known}
	l.certAt, l.breaks = map[int]bool{}, make([]int32, 0, strings.Count(l.text, "\n"))
	for i := range len(l.text) {
		if l.text[i] == '\n' {
			l.breaks = append(l.breaks, int32(i))
		}
	}
	return l
}

func (l *layer) line(offset int) int {
	before, _ := slices.BinarySearch(l.breaks, int32(offset)) //nolint:gosec // MaxUnpacked bounds it
	return before + 1
}

// place names an offset by its line in the outermost file.
func (l *layer) place(offset int) string {
	switch {
	case l.source != "":
		return l.source
	case l.member != "":
		return fmt.Sprint(l.member, ", line ", l.line(offset))
	}
	return fmt.Sprint("line ", l.line(offset))
}

func (l *layer) hasPEMBody(run span) bool {
	i, _ := slices.BinarySearch(l.pemBodies, run.start)
	return i < len(l.pemBodies) && l.pemBodies[i] < run.end
}
