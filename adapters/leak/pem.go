package leak

import (
	"regexp"
	"strings"
)

const (
	dashes   = "-----"
	beginPEM = dashes + "BEGIN "
)

// pemMarker allows + for a space, as in a URL's query.
var pemMarker = regexp.MustCompile(dashes + `(BEGIN|END)[ +][A-Z0-9 +]*(CERTIFICATE|PRIVATE[ +]KEY)` + dashes)

func (s *search) readPEM(l *layer) {
	open, previous := false, 0
	for _, at := range pemMarker.FindAllStringSubmatchIndex(l.text, -1) {
		begins, isCert := l.text[at[2]:at[3]] == "BEGIN", l.text[at[4]:at[5]] == "CERTIFICATE"
		if begins {
			s.readPEMBody(l, span{at[0], at[1]}, isCert)
		} else if !open {
			// The start is cut off. If only the first marker is, readBase64 finds the rest.
			if _, size := derStart(l.text[previous:at[0]]); size == 0 {
				s.unreadable(l.place(at[0]), isCert)
			}
		}
		open, previous = begins, at[1]
	}
}

func (s *search) readPEMBody(l *layer, marker span, isCert bool) {
	body, _, _ := strings.Cut(l.text[marker.end:], dashes)
	var candidates []string
	if start, size := derStart(body); size > 0 {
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
