package leak

import (
	"bytes"
	"encoding/base64"
	"slices"
	"strings"
	"unicode/utf8"
)

const (
	// A line of wrapped base64 is within these widths, which tells it from a word or an unwrapped value.
	minWidth, maxWidth = 16, 256
	// minRun is the shortest run that is searched. No credential is shorter.
	minRun = 40
)

// isDigit reports whether c is a base64 digit, in the standard or the URL alphabet.
func isDigit(c rune) bool {
	return 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || '0' <= c && c <= '9' ||
		c == '+' || c == '/' || c == '-' || c == '_'
}

var fromURL = strings.NewReplacer("-", "+", "_", "/")

// onlyBase64 returns the digits in text, in the standard alphabet.
func onlyBase64(text string) string {
	return fromURL.Replace(string(slices.DeleteFunc([]byte(text), func(c byte) bool { return !isDigit(rune(c)) })))
}

// decode decodes as much as it can of digits that may be truncated.
func decode(digits string) []byte {
	data, _ := base64.RawStdEncoding.AppendDecode(nil, []byte(digits))
	return data
}

// readBase64 searches each run of base64, as in a Secret's manifest, a script or a log.
func (s *search) readBase64(l *layer) {
	for offset := 0; offset < len(l.text); {
		lines, length := wrapped(l.text[offset:])
		if length >= minRun && !l.hasPEMBody(span{offset, offset + length}) {
			digits := aligned(lines)
			isCert, seen := s.seen[digits]
			if before := s.sightings; !seen {
				s.read(decode(digits), l.place(offset))
				isCert = s.sightings > before
				s.seen[digits] = isCert
			}
			if isCert {
				l.certAt[l.line(offset)] = true
			}
		}
		offset += max(length, 1)
	}
}

func digitsAt(text string) string { return text[:len(text)-len(strings.TrimLeftFunc(text, isDigit))] }

// wrapped returns the lines of the run that text starts with, and the number of bytes that they span.
func wrapped(text string) (lines []string, length int) {
	last := digitsAt(text)
	lines, length = []string{last}, len(last)
	// The first line may be short, since a name precedes it. Any later short line ends the run.
	for len(last) >= minWidth && len(last) <= maxWidth && (len(lines) < 3 || len(last) == len(lines[1])) {
		rest := afterBreak(text[length:])
		next := digitsAt(rest)
		after := strings.TrimLeft(rest[len(next):], "=")
		isName := after != "" && !strings.ContainsAny(after[:1], " \t\r\n\\\"'`,;)<")
		if next == "" || isName || len(next) > maxWidth {
			break
		}
		lines, last, length = append(lines, next), next, len(text)-len(rest)+len(next)
	}
	return lines, length
}

// afterBreak skips white space, and the marks of a continued line, a comment, a quotation or a diff.
func afterBreak(text string) string {
	const gap = " \t\r\n\\#>"
	text = strings.TrimLeft(text, gap)
	for _, mark := range []string{"+ ", "- ", "// "} {
		text = strings.TrimPrefix(text, mark)
	}
	return strings.TrimLeft(text, gap)
}

// aligned joins a run's lines. The first line may be an unrelated word, or the real first line may be missing.
func aligned(lines []string) string {
	for _, mark := range []string{"+", "-"} { // the line prefixes of a diff
		unmarked := func(line string) bool { return !strings.HasPrefix(line, mark) }
		if len(lines) > 2 && !slices.ContainsFunc(lines[1:], unmarked) {
			for i := range lines {
				lines[i] = strings.TrimPrefix(lines[i], mark)
			}
		}
	}
	whole := onlyBase64(strings.Join(lines, ""))
	for _, skip := range []int{0, len(lines[0]), 1, 2, 3} {
		if skip < len(whole) && plausible(whole[skip:]) {
			return whole[skip:]
		}
	}
	// Something precedes the base64 with no gap, such as a path.
	for skip := range min(4, len(whole)) {
		if meaningful(decode(whole[skip:])) {
			return whole[skip:]
		}
	}
	return whole
}

// meaningful reports whether data is an archive, or has the start of a certificate or key, or a stretch of text.
func meaningful(data []byte) bool {
	const minText = 24
	stretch := 0
	for i, c := range data {
		if stretch++; c >= utf8.RuneSelf || unprintable(rune(c)) {
			stretch = 0
		}
		if stretch >= minText || resembles(data[i:]) != "" || isSigned(data[i:]) {
			return true
		}
	}
	return packed(data)
}

// derStart returns the offset of the first base64 in text that starts like a certificate or key, and the size that
// its DER states. The size is 0 if there is none.
func derStart(text string) (offset, size int) {
	const sample = 16
	for ; offset+sample <= len(text); offset++ {
		// A SEQUENCE of up to 64 KiB starts with MA to MI.
		if text[offset] != 'M' || text[offset+1] < 'A' || text[offset+1] > 'I' {
			continue
		}
		head := decode(onlyBase64(digitsAt(text[offset : offset+sample])))
		if header, length := sequenceHeader(head); resembles(head) != "" || isSigned(head) {
			return offset, header + length
		}
	}
	return 0, 0
}

// plausible reports whether digits decode to the start of DER or of text.
func plausible(digits string) bool {
	const sample = 24
	head := decode(digits[:min(len(digits), sample)])
	for _, start := range []string{"\x30\x80", "\x30\x81", "\x30\x82", "\xFF\xFE", "\xFE\xFF", "\uFEFF"} {
		if bytes.HasPrefix(head, []byte(start)) {
			return true
		}
	}
	return packed(head) || len(digits) >= sample && !bytes.ContainsFunc(head, unprintable)
}
