package leak

import "strings"

// sides returns the old and the new text of a diff in which base64 has changed, and otherwise the text alone. The two
// versions of a certificate share some lines, so neither can be gathered from the diff itself.
func sides(text string) []string {
	lines := strings.Split(text, "\n")
	var before, after []string
	for i := 0; i < len(lines); i++ {
		column := removedBase64(lines[i])
		if column < 0 {
			continue
		}
		mark := func(i int) byte {
			if i < len(lines) && column < len(lines[i]) && !strings.HasPrefix(lines[i][column:], dashes+"E") {
				return lines[i][column]
			}
			return 0
		}
		start, adds := i, false
		for ; mark(i) == '-' || mark(i) == '+'; i++ {
			adds = adds || mark(i) == '+'
		}
		if adds && before == nil {
			before, after = strings.Split(text, "\n"), strings.Split(text, "\n")
		}
		for j := start; adds && j < i; j++ {
			unmarked := lines[j][:column] + " " + lines[j][column+1:]
			if before[j], after[j] = unmarked, ""; mark(j) == '+' {
				before[j], after[j] = "", unmarked
			}
		}
	}
	if before == nil {
		return []string{text}
	}
	return []string{strings.Join(before, "\n"), strings.Join(after, "\n")}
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
