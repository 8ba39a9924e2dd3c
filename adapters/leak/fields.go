package leak

import (
	"regexp"
	"slices"
	"strings"
)

// This file finds fields and tokens in text that need not parse: a log, a diff, a script or a broken kubeconfig.

var (
	fieldName = regexp.MustCompile(
		`[^\w./-](client-certificate(?:-data)?|tokenFile|token|password|exec|auth-provider)["']?[ \t]*:`)
	looseToken = regexp.MustCompile(strings.Join([]string{
		`eyJ[\w-]{10,}\.[\w-]{10,}\.`,
		`eyJ(?:hbGciOi|0eXAiOi|raWQiOi)`, // the start of a JWT that is wrapped or cut
		`(?:sha256~|k8s-aws-v1\.|ya29\.)[\w-]{40}`,
		`\bA[KS]IA[A-Z0-9]{16}\b`,
		`(?:[Bb]earer |--token[= ]|TOKEN=)["']?[\w.~+:-]{16}`,
	}, "|"))
	// wholeJWT needs a signature that is as long as the shortest of ES256 and RS256.
	wholeJWT = regexp.MustCompile(`eyJ[\w-]{10,}\.[\w-]{10,}\.[\w-]{86,}`)
	// standIn matches a value that is masked, or is a template's variable.
	standIn = regexp.MustCompile(`^["']?(?:\*\*\*|\$\{|\{\{|<masked>)`)
	// tokenWords and fieldWords spare most lines the expressions above.
	tokenWords = []string{"eyJ", "sha256~", "k8s-aws-v1", "ya29", "AKIA", "ASIA", "earer ", "--token", "TOKEN="}
	fieldWords = []string{"client-certificate", "token", "password", "exec", "auth-provider"}
)

// readFields finds a kubeconfig's fields by their names, on each line outside the users that parsed.
func (s *search) readFields(l *layer) {
	for offset := 0; offset < len(l.text); {
		line, rest := cutLine(l.text[offset:])
		has := func(word string) bool { return strings.Contains(line, word) && !l.known[l.line(offset)] }
		if slices.ContainsFunc(fieldWords, has) {
			s.readFieldsOf(l, offset, line, rest)
		}
		if slices.ContainsFunc(tokenWords, has) && looseToken.MatchString(line) {
			s.readTokens(line, l.place(offset))
		}
		offset += len(line) + 1
	}
}

// readFieldsOf takes one match at a time, since a line has room for millions.
func (s *search) readFieldsOf(l *layer, offset int, line, below string) {
	for line = " " + strings.TrimPrefix(line, "-"); ; {
		at := fieldName.FindStringSubmatchIndex(line)
		if at == nil {
			return
		}
		s.readField(l, offset, line[at[2]:at[3]], line[at[1]:], below)
		line = line[at[1]:]
	}
}

// readTokens takes each whole JWT of a line, and warns of whatever else is like a token.
func (s *search) readTokens(line, place string) {
	for _, token := range wholeJWT.FindAllString(line, -1) {
		s.addToken(token, place)
	}
	if looseToken.MatchString(wholeJWT.ReplaceAllLiteralString(line, " ")) {
		s.warn(place, Token)
	}
}

func (s *search) addToken(token, source string) {
	if !s.tokens[token] {
		s.found = append(s.found, Credential{Source: source, Kind: Token, Secret: &Secret{Token: token}})
	}
	s.tokens[token], s.tokenAt[source] = true, true
}

// settleHints warns of each hint that has led to no whole token.
func (s *search) settleHints() {
	for _, place := range s.hints {
		if !s.tokenAt[place] {
			s.warn(place, Token)
		}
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
	if next, _ := cutLine(below[:min(len(below), maxValue)]); after == "" && !strings.Contains(next, ":") {
		value = scalar(strings.TrimSpace(next))
	}
	switch place, line := l.place(offset), l.line(offset); {
	case name == "exec" && opens:
		s.warn(place, ExecPlugin)
	case name == "auth-provider" && opens:
		s.warn(place, Provider)
	case value == "" || value == "null":
	case (name == "token" || name == "password") && standIn.MatchString(after):
	case name == "token" && (strings.HasPrefix(value, "eyJ") || strings.HasPrefix(value, "ZXlK")): // a JWT, or its base64
		s.hints = append(s.hints, place)
	case name == "token" || name == "tokenFile":
		s.warn(place, Token)
	case name == "password":
		s.warn(place, Password)
	case name == "client-certificate":
		s.readClientCert(s.readBeside(value), place, false)
	case name == "client-certificate-data" && !l.certAt[line] && !l.certAt[line+1]:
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
