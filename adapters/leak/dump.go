package leak

import (
	"encoding/hex"
	"slices"
	"strconv"
	"strings"
)

// dumpWidth is the bytes in a line of xxd, hexdump, od, tcpdump and Wireshark.
const dumpWidth = 16

// undump leaves only the hex of a dump's lines. A dump is told by its offsets, whatever precedes them.
func undump(text string) string {
	var out strings.Builder
	out.Grow(len(text))
	offset := ""
	for more := true; more; {
		var line string
		var data []byte
		line, text, more = strings.Cut(text, "\n")
		if previous := offset; previous != "" {
			offset, data = dumpLine(line, func(offset string, _ []byte) bool { return follows(previous, offset) })
		}
		if offset == "" {
			offset, data = dumpLine(line, func(_ string, data []byte) bool { return len(data) == dumpWidth })
			if offset != "" && !goesOn(offset, text) {
				offset = ""
			}
		}
		if offset != "" {
			line = hex.EncodeToString(data)
		}
		if out.WriteString(line); more {
			out.WriteByte('\n')
		}
	}
	return out.String()
}

// goesOn reports whether a text starts with the line of a dump that follows the offset.
func goesOn(offset, text string) bool {
	line, _, _ := strings.Cut(text, "\n")
	next, _ := dumpLine(line, func(next string, _ []byte) bool { return follows(offset, next) })
	return next != ""
}

// dumpLine returns the first offset of a line that is wanted, and the bytes after it.
func dumpLine(line string, wanted func(offset string, data []byte) bool) (offset string, data []byte) {
	const minOffset, maxOffset, maxLine = 4, 8, 1024
	if len(line) > maxLine || len(line) < minOffset {
		return "", nil
	}
	words := strings.Fields(line)
	for i, word := range words[:max(len(words)-1, 0)] {
		offset = strings.TrimPrefix(strings.TrimSuffix(word, ":"), "0x")
		if len(offset) < minOffset || len(offset) > maxOffset || !isHex(offset) {
			continue
		}
		data = nil
		for _, group := range words[i+1:] {
			bytes, err := hex.DecodeString(group)
			if err != nil || len(group) > len(words[i+1]) || len(data)+len(bytes) > dumpWidth {
				break
			}
			if word == offset && len(word) == len("0000010") && len(bytes) == 2 { // plain hexdump prints little-endian words
				slices.Reverse(bytes)
			}
			data = append(data, bytes...)
		}
		if len(data) > 0 && wanted(offset, data) {
			return offset, data
		}
	}
	return "", nil
}

func isHex(text string) bool { return strings.Trim(text, "0123456789abcdefABCDEF") == "" }

func follows(previous, offset string) bool {
	return slices.ContainsFunc([]int{16, 8}, func(base int) bool {
		a, aErr := strconv.ParseUint(previous, base, 64)
		b, bErr := strconv.ParseUint(offset, base, 64)
		return aErr == nil && bErr == nil && b == a+dumpWidth
	})
}
