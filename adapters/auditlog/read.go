package auditlog

import (
	"bufio"
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/purser/purser/adapters/input"
)

const (
	// maxLine has room for an event with a request and a response of the largest size that etcd stores.
	maxLine = 8 << 20
	// maxLead is how far a file is read for its first event.
	maxLead = 2 * maxLine
	// maxSpool keeps a pipe without end from filling the disk.
	maxSpool = 64 << 30
)

var errNoEvent = &input.LimitError{Problem: fmt.Sprintf("its first %d MiB have no Kubernetes audit event, the limit: "+
	"give the file of --audit-log-path, which has one JSON event on each line", maxLead>>20)}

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
	lead, found := 0, false
	next := func() ([]byte, error) {
		line, err := lines.ReadSlice('\n')
		if !found {
			if lead, found = lead+len(line), bytes.Contains(line, eventMark); !found && lead >= maxLead {
				return nil, errNoEvent
			}
		}
		return line, cmp.Or(ctx.Err(), err)
	}
	for number := 1; ; number++ {
		line, err := next()
		if errors.Is(err, bufio.ErrBufferFull) && d.longLine == 0 {
			d.longLine = number
		}
		for line = bytes.TrimSpace(line); errors.Is(err, bufio.ErrBufferFull); line = nil {
			_, err = next()
		}
		if len(line) > 0 {
			visit(number, line)
		}
		switch {
		case err == nil:
		case errors.Is(err, io.EOF):
			return d, nil
		case compressed && !errors.As(err, new(*os.PathError)) && !input.PastLimit(err) && ctx.Err() == nil:
			d.cut = true
			return d, nil
		default:
			return d, err
		}
	}
}

// Spool copies a pipe to a private temporary file, since a trace reads its input several times.
func Spool(ctx context.Context, pipe io.Reader) (path string, _ error) {
	file, err := os.CreateTemp("", "purser-audit-")
	if err != nil {
		return "", err
	}
	if _, err = io.CopyN(file, pipe, maxLead); err == nil {
		_, err = eachLine(ctx, file.Name(), func(int, []byte) {})
	}
	if err == nil {
		if _, err = io.CopyN(file, pipe, maxSpool-maxLead+1); err == nil {
			err = &input.LimitError{Problem: fmt.Sprintf("it is larger than %d GiB, the limit for a pipe: name the files",
				maxSpool>>30)}
		}
	}
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return file.Name(), errors.Join(err, file.Close())
}
