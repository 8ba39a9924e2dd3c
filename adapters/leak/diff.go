package leak

import "strings"

// sides returns the old and the new text of a diff in which base64 has changed, and otherwise the text alone. The two
// versions of a certificate share some lines, so neither can be gathered from the diff itself.
func sides(text string) []string {
	var before, after strings.Builder
	done := 0
	for at := 0; at < len(text); {
		first, _, _ := strings.Cut(text[at:], "\n")
		column := removedBase64(first)
		if column < 0 {
			at += len(first) + 1
			continue
		}
		start, adds := at, false
		for line := range strings.Lines(text[start:]) {
			if column >= len(line) || line[column] != '-' && line[column] != '+' ||
				strings.HasPrefix(line[column:], dashes+"E") {
				break
			}
			at, adds = at+len(line), adds || line[column] == '+'
		}
		if !adds {
			at = max(at, start+len(first)+1)
			continue
		}
		before.WriteString(text[done:start])
		after.WriteString(text[done:start])
		for line := range strings.Lines(text[start:at]) {
			has, lacks := &before, &after
			if line[column] == '+' {
				has, lacks = lacks, has
			}
			has.WriteString(line[:column] + " " + line[column+1:])
			lacks.WriteByte('\n')
		}
		done = at
	}
	if done == 0 {
		return []string{text}
	}
	return []string{before.String() + text[done:], after.String() + text[done:]}
}

// removedBase64 returns the column of a - that only base64 follows, or -1.
func removedBase64(line string) int {
	line = strings.TrimRight(line, "= ")
	rest := strings.TrimRightFunc(line, func(c rune) bool { return isDigit(c) && c != '-' })
	before, marked := strings.CutSuffix(strings.TrimRight(rest, " "), "-")
	if !marked || len(line)-len(rest) < minWidth || before != "" && !strings.HasSuffix(before, " ") {
		return -1
	}
	return len(before)
}
