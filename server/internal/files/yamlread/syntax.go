package yamlread

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"go.yaml.in/yaml/v3"
)

var (
	// YAML may start with a bracket too, but seldom quotes its first key.
	startOfJSON   = regexp.MustCompile(`^[\s\[]*\{\s*"`)
	alias         = regexp.MustCompile(`\*[\w-]+`)
	unknownAnchor = regexp.MustCompile(`^yaml: unknown anchor '(.*)' referenced$`)
)

// syntaxError explains why the YAML parser refused data. It quotes none of the data, which may hold a secret.
func syntaxError(name string, data []byte, err error, broken *jsontext.SyntacticError) error {
	if broken != nil && startOfJSON.Match(data) {
		return fmt.Errorf("%s is not valid JSON: %s", name, jsonProblem(data, broken))
	}
	// This is the only error of the parser's that quotes the file.
	if anchor := unknownAnchor.FindStringSubmatch(err.Error()); anchor != nil {
		return fmt.Errorf("%s is not valid YAML: %sa value that starts with * is an alias, and this alias has no anchor: "+
			"put it in quotes, or define the anchor above it", name, aliasPlace(data, anchor[1]))
	}
	problem := strings.TrimPrefix(err.Error(), "yaml: ")
	switch {
	case strings.HasSuffix(problem, "cannot start any token"):
		problem += ": indent with spaces and not tabs, drop any ``` line, " +
			"and put quotes around a value that starts with @, % or `"
	case strings.HasSuffix(problem, "mapping values are not allowed in this context"):
		problem += ": on this line and the one above, check the indent, " +
			"and look for a no-break space, a // comment, or a colon in a value without quotes"
	}
	return fmt.Errorf("%s is not valid YAML: %s", name, problem)
}

func jsonProblem(data []byte, broken *jsontext.SyntacticError) string {
	before := data[:min(int(broken.ByteOffset), len(data))]
	line, column := 1+bytes.Count(before, []byte("\n")), len(before)-bytes.LastIndexByte(before, '\n')
	if errors.Is(broken, io.ErrUnexpectedEOF) {
		return fmt.Sprintf("line %d: the file ends too soon: close each bracket and quote, or save all of it again", line)
	}
	return fmt.Sprintf("line %d, column %d: unexpected character: "+
		"look for a comma, a quote or a bracket that is missing or one too many", line, column)
}

// aliasPlace finds the line of an unknown alias, which the parser omits. The same text may appear in a comment
// or a string, so each occurrence is renamed after its line, and the parser's next error names the real one.
func aliasPlace(data []byte, anchor string) string {
	const prefix = "purser-line-"
	var renamed []byte
	var number int
	for line := range bytes.Lines(data) {
		number++
		renamed = append(renamed, alias.ReplaceAllFunc(line, func(found []byte) []byte {
			if string(found[1:]) != anchor {
				return found
			}
			return fmt.Appendf(nil, "*%s%d", prefix, number)
		})...)
	}
	var err error
	for decoder := yaml.NewDecoder(bytes.NewReader(renamed)); err == nil; {
		err = decoder.Decode(new(yaml.Node))
	}
	if _, scanErr := fmt.Sscanf(err.Error(), "yaml: unknown anchor '"+prefix+"%d'", &number); scanErr != nil {
		return ""
	}
	return fmt.Sprintf("line %d: ", number)
}
