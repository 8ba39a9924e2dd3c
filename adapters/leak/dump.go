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
	lines := strings.Split(text, "\n")
	for i := 0; i+1 < len(lines); i++ {
		offset, first := dumpLine(lines[i], func(_ string, data []byte) bool { return len(data) == dumpWidth })
		for j := i + 1; offset != "" && j < len(lines); j++ {
			previous := offset
			var data []byte
			offset, data = dumpLine(lines[j], func(offset string, _ []byte) bool { return follows(previous, offset) })
			if offset != "" {
				lines[i], lines[j] = hex.EncodeToString(first), hex.EncodeToString(data)
				i, first = j, data
			}
		}
	}
	return strings.Join(lines, "\n")
}

// dumpLine returns the first offset of a line that is wanted, and the bytes after it.
func dumpLine(line string, wanted func(offset string, data []byte) bool) (offset string, data []byte) {
	const minOffset, maxOffset, maxLine = 4, 8, 1024
	if len(line) > maxLine {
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
