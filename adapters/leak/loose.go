package leak

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// This file reads text that need not parse: a log, a diff, a script, Markdown or a broken kubeconfig.

// layer is the text of a file, or of some base64 in it.
type layer struct {
	// text has a \r for each line break that was escaped, as in JSON, so that \n still counts the file's lines.
	text   string
	breaks []int
	source string
	depth  int
	// known has the lines of the users that parsed. certAt has the lines on which a certificate starts.
	known, certAt map[int]bool
}

var unescape = strings.NewReplacer(`\\r`, "", `\\n`, "\r", `\r`, "", `\n`, "\r", `\t`, "\t", `\"`, `"`, `\/`, "/",
	`\u002b`, "+", `\u002B`, "+", `\u003d`, "=")

func newLayer(text, source string, depth int, known map[int]bool) *layer {
	l := &layer{text: unescape.Replace(text), source: source, depth: depth, known: known, certAt: map[int]bool{}}
	for i := range len(l.text) {
		if l.text[i] == '\n' {
			l.breaks = append(l.breaks, i)
		}
	}
	return l
}

func (l *layer) line(offset int) int {
	before, _ := slices.BinarySearch(l.breaks, offset)
	return before + 1
}

// place names an offset by its line in the outermost file.
func (l *layer) place(offset int) string {
	if l.source != "" {
		return l.source
	}
	return fmt.Sprint("line ", l.line(offset))
}

const beginPEM = "-----BEGIN "

var pemHeader = regexp.MustCompile(beginPEM + `[A-Z0-9 ]*(CERTIFICATE|PRIVATE KEY)-----`)

func (s *search) readPEM(l *layer) {
	for _, at := range pemHeader.FindAllStringSubmatchIndex(l.text, -1) {
		body, _, _ := strings.Cut(l.text[at[1]:], "-----")
		// A diff or a comment puts the same mark before each line, and these two are digits of base64.
		for _, mark := range []string{"+", "//"} {
			if strings.HasSuffix(strings.TrimRight(l.text[:at[0]], " \t"), mark) {
				body = strings.ReplaceAll(body, "\n"+mark, "\n")
			}
		}
		text, isCert := onlyBase64(strings.ReplaceAll(body, "-", "")), l.text[at[2]:at[3]] == "CERTIFICATE"
		certs, keys := s.readDER(decode(text), l.place(at[0]))
		switch {
		case isCert && len(certs) == 0:
			s.warn(l.place(at[0]), Unreadable)
		case !isCert && len(keys) == 0:
			s.keys = append(s.keys, key{source: l.place(at[0])})
		}
		if s.seen[text] = isCert; isCert {
			l.certAt[l.line(at[0])] = true
		}
	}
}

var (
	fieldName = regexp.MustCompile(
		`(?:^|[^\w./-]|^-)(client-certificate(?:-data)?|tokenFile|token|password|exec|auth-provider)["']?[ \t]*:`)
	looseToken = regexp.MustCompile(`eyJ[\w-]{10,}\.[\w-]{10,}\.|sha256~[\w-]{40}`)
	fieldWords = []string{"client-certificate", "token", "password", "exec", "auth-provider"}
)

// readFields finds a kubeconfig's fields by their names, on each line outside the users that parsed.
func (s *search) readFields(l *layer) {
	for offset := 0; offset < len(l.text); {
		line, rest := cutLine(l.text[offset:])
		has := func(word string) bool { return !l.known[l.line(offset)] && strings.Contains(line, word) }
		if slices.ContainsFunc(fieldWords, has) {
			for _, at := range fieldName.FindAllStringSubmatchIndex(line, -1) {
				s.readField(l, offset, line[at[2]:at[3]], line[at[1]:], rest)
			}
		}
		if (has("eyJ") || has("sha256~")) && looseToken.MatchString(line) {
			s.warn(l.place(offset), Token)
		}
		offset += len(line) + 1
	}
}

func cutLine(text string) (line, rest string) {
	if i := strings.IndexAny(text, "\r\n"); i >= 0 {
		return text[:i], text[i+1:]
	}
	return text, ""
}

// readField reads one field. after is the rest of its line, and below is the text that follows.
func (s *search) readField(l *layer, offset int, name, after, below string) {
	const maxValue = 1024 // enough for a path, and a long line may have many fields
	after = strings.TrimSpace(after[:min(len(after), maxValue)])
	opens := after == "" || after[0] == '{' || after[0] == '#'
	value := scalar(after)
	if next, _ := cutLine(below); after == "" && !strings.Contains(next, ":") {
		value = scalar(strings.TrimSpace(next))
	}
	switch place, line := l.place(offset), l.line(offset); {
	case name == "exec" && opens:
		s.warn(place, ExecPlugin)
	case name == "auth-provider" && opens:
		s.warn(place, Provider)
	case value == "" || value == "null":
	case name == "token" || name == "tokenFile":
		s.warn(place, Token)
	case name == "password":
		s.warn(place, Password)
	case name == "client-certificate":
		s.readClientCert(readBeside(s.dir, value), place, false)
	case name == "client-certificate-data" && !l.certAt[line] && (strings.Trim(after, "|>+-") != "" || !l.certAt[line+1]):
		s.warn(place, Unreadable)
	}
}

// scalar returns the value that text starts with, without its quotes or a comment.
func scalar(text string) string {
	if text != "" && (text[0] == '"' || text[0] == '\'') {
		value, _, _ := strings.Cut(text[1:], text[:1])
		return value
	}
	if i := strings.IndexAny(text, ",{}#"); i >= 0 {
		text = text[:i]
	}
	return strings.TrimSpace(text)
}
