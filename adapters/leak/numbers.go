package leak

import (
	"encoding/hex"
	"regexp"
	"strconv"
	"strings"
)

// This file reads bytes that were printed as numbers: hex, a hex dump, or a program's list such as [45 45 66].

// minNumbers is less than one line of xxd -p, so that even the start of a certificate is noticed.
const minNumbers = 24

// dumpLine matches a line of xxd or of hexdump -C.
var dumpLine = regexp.MustCompile(`(?m)^[0-9a-f]{8}(?:: ((?:[0-9a-f]{2,4} )+)|  ((?:[0-9a-f]{2} {1,2})+)).*$`)

// undump leaves only the hex of a dump's lines.
func undump(text string) string {
	if !strings.Contains(text, "10: ") && !strings.Contains(text, "10  ") { // the offset of some line
		return text
	}
	return dumpLine.ReplaceAllString(text, "$1$2")
}

func appendDecimal(data []byte, word string) ([]byte, bool) {
	if len(word) > 4 || strings.Trim(word, "-0123456789") != "" {
		return data, false
	}
	n, err := strconv.Atoi(word)
	return append(data, byte(n)), err == nil && -128 <= n && n <= 255 //nolint:gosec // Java prints bytes with a sign
}

func appendHex(data []byte, word string) ([]byte, bool) {
	digits, marked := strings.CutPrefix(word, "0x")
	if marked && len(digits) == 1 {
		digits = "0" + digits
	}
	data, err := hex.AppendDecode(data, []byte(digits))
	return data, err == nil
}

// readNumbers searches each list of words that parse as bytes.
func (s *search) readNumbers(l *layer, parse func(data []byte, word string) ([]byte, bool)) {
	var data []byte
	start := 0
	flush := func() {
		if len(data) >= minNumbers && meaningful(data) {
			s.read(data, l.place(start))
		}
		data = data[:0]
	}
	for offset := 0; offset < len(l.text); {
		word := digitsAt(l.text[offset:])
		if word == "" {
			if strings.IndexByte(" \t\r\n,:", l.text[offset]) < 0 {
				flush()
			}
			offset++
			continue
		}
		if len(data) == 0 {
			start = offset
		}
		if longer, ok := parse(data, word); ok {
			data = longer
		} else {
			flush()
		}
		offset += len(word)
	}
	flush()
}
