package leak

import (
	"html"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"
)

// maxEscapings bounds escapes within escapes, such as JSON in a JSON log line in a URL.
const maxEscapings = 6

var colour = regexp.MustCompile("\x1b\\[[0-9;]*[A-Za-z]")

// uncolour copies only a text that may have colours.
func uncolour(text string) string {
	if !strings.Contains(text, "\x1b") {
		return text
	}
	return colour.ReplaceAllString(text, "")
}

// unescape undoes the escapes of JSON, source code, URLs, HTML, mail and syslog. An escaped line break becomes \r, so
// that \n still counts the file's lines.
func unescape(text string) string {
	if strings.Contains(strings.ToLower(text), "quoted-printable") {
		text = unquoteMail(text)
	}
	for range maxEscapings {
		before := len(text)
		text = unplus(unplus(text, "%2B"), dashes+"BEGIN+")
		text = uncolour(replaceEscapes(text, `\%&#`, escapedText))
		if len(text) == before {
			break
		}
	}
	return text
}

// replaceEscapes calls read at each of the marks. read returns the length 0 where no escape starts.
func replaceEscapes(text, marks string, read func(string) (value string, length int)) string {
	var out strings.Builder
	for i := strings.IndexAny(text, marks); i >= 0; i = strings.IndexAny(text, marks) {
		value, length := read(text[i:])
		if length == 0 {
			value, length = text[i:i+1], 1
		}
		if out.Cap() == 0 {
			out.Grow(len(text))
		}
		out.WriteString(text[:i])
		out.WriteString(value)
		text = text[i+length:]
	}
	return out.String() + text
}

// escapedText is escaped, apart from the bytes that no text has: in C:\bob, \b is no backspace.
func escapedText(text string) (value string, length int) {
	switch value, length = escaped(text); value {
	case "\n":
		return "\r", length
	case "\r":
		return "", length
	case "\u00A0":
		return " ", length
	case "\x1b":
		return value, length
	}
	if strings.ContainsFunc(value, unprintable) {
		return "", 0
	}
	return value, length
}

// escaped returns what the escape at the start of text stands for.
func escaped(text string) (value string, length int) {
	const maxEntity = 10
	switch head := text[:min(len(text), maxEntity)]; {
	case len(head) < 2:
	case strings.HasPrefix(text, `\x`) && len(text) > minRun && isHex(text[2:minRun]): // all of it is hex
	case head[0] == '\\' && strings.ContainsRune(`/"'=:+_-`, rune(head[1])):
		return head[1:2], 2
	case head[0] == '\\':
		r, multibyte, rest, err := strconv.UnquoteChar(text, 0)
		if err == nil && multibyte {
			return string(utf8.AppendRune(nil, r)), len(text) - len(rest)
		} else if err == nil {
			return string([]byte{byte(r)}), len(text) - len(rest) //nolint:gosec // it is a single byte
		}
	case head[0] == '%' && len(head) > 2:
		if n, err := strconv.ParseUint(head[1:3], 16, 8); err == nil {
			return string([]byte{byte(n)}), 3
		}
	case strings.HasPrefix(head, "#012"):
		return "\n", 4
	case strings.HasPrefix(head, "#015"):
		return "\r", 4
	case head[0] == '&':
		entity := head[:strings.IndexByte(head, ';')+1]
		if value := html.UnescapeString(entity); utf8.RuneCountInString(value) == 1 {
			return value, len(entity)
		}
	}
	return "", 0
}

// unplus turns + into a space in each word that has a sign of a URL's query.
func unplus(text, sign string) string {
	var out strings.Builder
	const gaps = " \t\r\n\"'"
	for i := strings.Index(text, sign); i >= 0; i = strings.Index(text, sign) {
		start, end := strings.LastIndexAny(text[:i], gaps)+1, len(text)
		if gap := strings.IndexAny(text[i:], gaps); gap >= 0 {
			end = i + gap
		}
		out.WriteString(text[:start] + strings.ReplaceAll(text[start:end], "+", " "))
		text = text[end:]
	}
	return out.String() + text
}

// unquoteMail joins the lines that quoted-printable broke, and puts their breaks after the joined line. Unlike
// mime/quotedprintable, it keeps the count of lines, and the text around the mail's body.
func unquoteMail(text string) string {
	var out strings.Builder
	joined := 0
	for line := range strings.Lines(text) {
		start, broken := strings.CutSuffix(line, "=\n")
		if out.WriteString(start); broken {
			joined++
		} else {
			out.WriteString(strings.Repeat("\n", joined))
			joined = 0
		}
	}
	return replaceEscapes(out.String(), "=", func(text string) (string, int) {
		return escapedText("%" + text[1:min(len(text), 3)])
	})
}
