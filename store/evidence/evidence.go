// Package evidence writes and checks what an auditor gets: checkpoints, exports
// and receipts. Checking needs the file and a public key, and no database.
package evidence

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// ErrUnreadable is matched by the error for a file of the wrong kind, or over a
// size limit. Any other error from a check means that the evidence is invalid.
var ErrUnreadable = errors.New("unreadable")

type unreadable struct{ error }

func (unreadable) Is(target error) bool { return target == ErrUnreadable }

func unreadablef(format string, args ...any) error { return unreadable{fmt.Errorf(format, args...)} }

const (
	// maxNoteSize bounds a key or a checkpoint.
	maxNoteSize = 64 << 10
	// maxLineSize has room for the largest record, twice over and escaped. It also bounds a value in a receipt.
	maxLineSize    = 32 << 20
	maxReceiptSize = 2 << 30
	bufferSize     = 256 << 10
)

var errReceiptSize = unreadablef("the file is larger than %d GiB, the limit for a receipt", maxReceiptSize>>30)

// decodeText drops a byte order mark, and decodes the UTF-16 that Windows PowerShell writes.
func decodeText(r io.Reader) *bufio.Reader {
	text := bufio.NewReaderSize(r, bufferSize)
	if start, _ := text.Peek(1); len(start) == 1 && start[0] < utf8.RuneSelf {
		return text // the decoder reads in small pieces, and there is nothing for it to do
	}
	return bufio.NewReaderSize(transform.NewReader(text, unicode.BOMOverride(transform.Nop)), bufferSize)
}

func readAll(r io.Reader, limit int, what string) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(r, int64(limit)+1))
	switch {
	case err != nil:
		return nil, unreadable{err}
	case len(data) > limit:
		return nil, unreadablef("the file is larger than %d KiB, the limit for %s", limit>>10, what)
	}
	return data, nil
}

var lineEnds = regexp.MustCompile(`[ \t\r]+\n`)

// readSmall reads a short text, and trims the whitespace around it and at the ends of its lines.
func readSmall(r io.Reader, what string) (string, error) {
	data, err := readAll(decodeText(r), maxNoteSize, what)
	return lineEnds.ReplaceAllLiteralString(string(bytes.TrimSpace(data)), "\n"), err
}
