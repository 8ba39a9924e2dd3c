package auditlog

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// maxLine has room for an event with a request and a response of the largest size that etcd stores.
const maxLine = 8 << 20

var gzipMagic = []byte{0x1f, 0x8b}

// lineReaders spares each file, in each pass, a buffer of its own.
var lineReaders = sync.Pool{New: func() any { return bufio.NewReaderSize(nil, maxLine) }}

// damage is what a file has that cannot be read.
type damage struct {
	// cut says that a compressed file ends early, or is damaged.
	cut      bool
	longLine int
}

// eachLine streams a file, which may be gzipped. A line is valid only during the call.
func eachLine(ctx context.Context, path string, visit func(number int, line []byte)) (d damage, err error) {
	file, err := os.Open(path) //nolint:gosec // the user names the file
	if err != nil {
		return d, err
	}
	defer func() { _ = file.Close() }()
	raw := bufio.NewReader(file)
	var source io.Reader = raw
	head, _ := raw.Peek(len(gzipMagic)) // a read below has the same error
	compressed := bytes.Equal(head, gzipMagic)
	if compressed {
		if source, err = gzip.NewReader(raw); err != nil {
			return d, fmt.Errorf("%s: %w", path, err)
		}
	}
	lines := lineReaders.Get().(*bufio.Reader)
	defer lineReaders.Put(lines)
	lines.Reset(transform.NewReader(source, unicode.BOMOverride(transform.Nop)))
	for number := 1; ctx.Err() == nil; number++ {
		line, err := lines.ReadSlice('\n')
		if errors.Is(err, bufio.ErrBufferFull) && d.longLine == 0 {
			d.longLine = number
		}
		for line = bytes.TrimSpace(line); errors.Is(err, bufio.ErrBufferFull); line = nil {
			_, err = lines.ReadSlice('\n')
		}
		if len(line) > 0 {
			visit(number, line)
		}
		switch {
		case err == nil:
		case errors.Is(err, io.EOF):
			return d, nil
		case compressed && !errors.As(err, new(*os.PathError)):
			d.cut = true
			return d, nil
		default:
			return d, err
		}
	}
	return d, ctx.Err()
}

// Spool copies a pipe to a private temporary file, since a trace reads its input several times.
func Spool(pipe io.Reader) (path string, _ error) {
	file, err := os.CreateTemp("", "purser-audit-")
	if err != nil {
		return "", err
	}
	_, err = io.Copy(file, pipe)
	return file.Name(), errors.Join(err, file.Close())
}
