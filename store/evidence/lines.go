package evidence

import (
	"bufio"
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"iter"
	"sync"

	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/mod/sumdb/tlog"

	pb "github.com/purser/purser/proto/purser/v1"
)

// line is one line of an export, with the result of the checks that need no other line.
type line struct {
	number int
	text   []byte

	record     *pb.Record
	data       []byte
	leaf       tlog.Hash
	checkpoint string
	err        error
}

// maxBatchLines is more than honest lines reach. A line of two bytes takes far more memory than its text.
const maxBatchLines = 2048

// batch is a run of lines. Their texts share one buffer, which is used again once they are parsed.
type batch struct {
	lines []line
	texts *bytes.Buffer
}

var buffers = sync.Pool{New: func() any { return bytes.NewBuffer(make([]byte, 0, bufferSize)) }}

func newBatch(lines int) *batch {
	texts, _ := buffers.Get().(*bytes.Buffer)
	texts.Reset()
	return &batch{make([]line, 0, lines), texts}
}

// splitLines yields the lines that are not blank. It stops after a line that cannot be read.
func splitLines(r io.Reader) iter.Seq[*batch] {
	return func(yield func(*batch) bool) {
		scanner := bufio.NewScanner(r)
		scanner.Buffer(make([]byte, bufferSize), maxLineSize)
		b, number := newBatch(0), 0
		for scanner.Scan() {
			number++
			text := bytes.TrimSpace(scanner.Bytes())
			if lines := len(b.lines); lines == maxBatchLines || lines > 0 && b.texts.Len()+len(text) > bufferSize {
				if !yield(b) {
					return
				}
				b = newBatch(lines + lines/8)
			}
			if start := b.texts.Len(); len(text) > 0 {
				b.texts.Write(text)
				b.lines = append(b.lines, line{number: number, text: b.texts.Bytes()[start:]})
			}
		}
		if err := scanner.Err(); err != nil {
			if errors.Is(err, bufio.ErrTooLong) {
				err = fmt.Errorf("the line is longer than %d MiB, the limit for a line", maxLineSize>>20)
			}
			b.lines = append(b.lines, line{number: number + 1, err: unreadable{err}})
		}
		yield(b)
	}
}

// parse stops after the first bad line.
func (b *batch) parse() []line {
	defer buffers.Put(b.texts)
	var scratch []byte
	for i := range b.lines {
		l := &b.lines[i]
		if l.err == nil && !l.parseAsWritten(&scratch) {
			l.err = l.parse()
		}
		if l.text, l.leaf = nil, tlog.RecordHash(l.data); l.err != nil {
			return b.lines[:i+1]
		}
	}
	return b.lines
}

// parseAsWritten is the fast path, for a line that is exactly what WriteExport would write for its bytes.
// Writing JSON is several times faster than parsing it.
func (l *line) parseAsWritten(scratch *[]byte) bool {
	inner, starts := bytes.CutPrefix(l.text, []byte(lineStart))
	inner, ends := bytes.CutSuffix(inner, []byte(lineEnd))
	middle := bytes.LastIndexByte(inner, ',')
	if !starts || !ends || middle < 0 || !bytes.HasPrefix(inner[middle:], []byte(lineMiddle)) {
		return false
	}
	var err error
	if l.data, err = base64.StdEncoding.AppendDecode(nil, inner[middle+len(lineMiddle):]); err == nil {
		l.record, err = decodeRecord(l.data, middle+len(l.data))
	}
	if err == nil {
		*scratch, err = appendRecord((*scratch)[:0], l.record, l.data)
	}
	return err == nil && bytes.Equal(*scratch, inner[:middle])
}

// parse accepts any equivalent JSON, such as what jq or another release writes.
func (l *line) parse() error {
	var readable jsontext.Value
	scan := newScanner(bytes.NewReader(l.text))
	l.record, l.data = nil, nil
	err := scan.whole(fields{
		"record": scan.compact(&readable), "bytes": scan.bytes(&l.data), "checkpoint": scan.note(&l.checkpoint),
	})
	switch {
	case err != nil:
	case l.checkpoint == "":
		l.record, err = decodeBoth(readable, l.data)
	case readable != nil || l.data != nil:
		err = errors.New("the line has both a record and a checkpoint")
	}
	return err
}
