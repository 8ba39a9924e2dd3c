package leak

import (
	"regexp"
	"strings"
)

const (
	dashes   = "-----"
	beginPEM = dashes + "BEGIN "
)

var pemMarker = regexp.MustCompile(dashes + `(BEGIN|END) [A-Z0-9 ]*(CERTIFICATE|PRIVATE KEY)` + dashes)

func (s *search) readPEM(l *layer) {
	// open counts the END markers that are due.
	open, repeats, previous := 0, 0, 0
	markers := pemMarker.FindAllStringSubmatchIndex(l.text, -1)
	for i, at := range markers {
		isCert := l.text[at[4]:at[5]] == "CERTIFICATE"
		switch {
		case l.text[at[2]:at[3]] == "END" && open > 0:
			open--
		case l.text[at[2]:at[3]] == "END":
			// The start is cut off. If only the first marker is, readBase64 finds the rest.
			if _, size := derStart(l.text[previous:at[0]]); size == 0 {
				s.unreadable(l.place(at[0]), isCert)
			}
		case i+1 < len(markers) && l.isRepeat(span{at[0], at[1]}, span{markers[i+1][0], markers[i+1][1]}):
			repeats++
		default:
			s.readPEMBody(l, span{at[0], at[1]}, isCert)
			open, repeats = repeats+1, 0
		}
		previous = at[1]
	}
}

// isRepeat reports whether a marker follows the same marker with no body, as in a log that has each line twice.
func (l *layer) isRepeat(a, b span) bool {
	_, size := derStart(l.text[a.end:b.start])
	return l.text[a.start:a.end] == l.text[b.start:b.end] && l.line(b.start) <= l.line(a.start)+1 && size == 0
}

// readDescriptions finds what openssl prints with -text. A certificate's text usually precedes its PEM.
func (s *search) readDescriptions(l *layer, hasCert bool) {
	if at := strings.Index(l.text, "Private-Key: ("); at >= 0 && len(s.keys) == 0 {
		s.unreadable(l.place(at), false)
	}
	if at := strings.Index(l.text, "Serial Number:"); at >= 0 && !hasCert && strings.Contains(l.text, "Not After :") {
		s.unreadable(l.place(at), true)
	}
}

func (s *search) readPEMBody(l *layer, marker span, isCert bool) {
	body, _, _ := strings.Cut(l.text[marker.end:], dashes)
	var candidates []string
	// With no END marker, the body may run on into something else.
	if start, size := derStart(body); size > 0 && (resembles(decode(digitsAt(body[start:]))) != PrivateKey) == isCert {
		l.pemBodies = append(l.pemBodies, marker.end+start)
		candidates = append(candidates, digitsAt(body[start:]))
	}
	// Lines of different widths were not gathered. These two marks of a diff and a comment are digits of base64.
	for _, mark := range []string{"+", "//"} {
		if strings.HasSuffix(strings.TrimRight(l.text[:marker.start], " \t"), mark) {
			body = strings.ReplaceAll(body, "\n"+mark, "\n")
		}
	}
	place := l.place(marker.start)
	if isCert {
		l.certAt[l.line(marker.start)] = true
	}
	for _, digits := range append(candidates, strings.ReplaceAll(body, "-", "")) {
		der := decode(onlyBase64(digits))
		if certs, keys, _ := inDER(der); isCert && len(certs) > 0 || !isCert && len(keys) > 0 {
			s.readDER(der, place)
			return
		}
	}
	s.unreadable(place, isCert)
}
