package leak

import (
	"encoding/hex"
	"strconv"
	"strings"
)

// This file reads bytes that were printed as numbers: hex, or a program's list such as [45 45 66].

// minNumbers is less than one line of xxd -p, so that even the start of a certificate is noticed.
const minNumbers = 24

func appendDecimal(data []byte, word string) ([]byte, bool) {
	if len(word) > 4 || strings.Trim(word, "-0123456789") != "" {
		return data, false
	}
	n, err := strconv.Atoi(word)
	return append(data, byte(n)), err == nil && -128 <= n && n <= 255 //nolint:gosec // Java prints bytes with a sign
}

func appendHex(data []byte, word string) ([]byte, bool) {
	digits, marked := strings.CutPrefix(word, "0x")
	digits = strings.TrimPrefix(digits, "x") // PostgreSQL's \x
	if marked && len(digits) == 1 {
		digits = "0" + digits
	}
	data, err := hex.AppendDecode(data, []byte(digits))
	return data, err == nil
}

// readNumbers searches each list of words that parse as bytes. gaps may stand between them.
func (s *search) readNumbers(l *layer, gaps string, parse func(data []byte, word string) ([]byte, bool)) {
	var data []byte
	start, signed := 0, !strings.Contains(gaps, "-")
	inWord := func(c rune) bool { return isDigit(c) && c != '/' && c != '_' && (c != '-' || signed) }
	flush := func() {
		if len(data) >= minNumbers && meaningful(data) {
			s.read(data, l.place(start))
		}
		data = data[:0]
	}
	for offset := 0; offset < len(l.text); {
		rest := l.text[offset:]
		word := rest[:len(rest)-len(strings.TrimLeftFunc(rest, inWord))]
		if word == "" {
			if strings.IndexByte(gaps, l.text[offset]) < 0 {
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
