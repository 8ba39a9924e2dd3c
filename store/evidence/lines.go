package evidence

import (
	"bufio"
	"bytes"
	"encoding/base64"
	"errors"
	"io"
	"iter"

	"golang.org/x/mod/sumdb/tlog"

	pb "github.com/purser/purser/proto/purser/v1"
	"github.com/purser/purser/store/internal/chain"
	"github.com/purser/purser/store/internal/parallel"
)

// line is one line of an export, as far as it can be checked alone.
type line struct {
	number int
	text   []byte

	record     *pb.Record
	data       []byte
	leaf       tlog.Hash
	checkpoint string
	err        error
}

// readLines yields each line that is not blank. It ends after one that cannot be read.
func readLines(r io.Reader) iter.Seq[*line] {
	return func(yield func(*line) bool) {
		for batch := range parallel.Map(splitLines(r), parseLines) {
			for i := range batch {
				if !yield(&batch[i]) {
					return
				}
			}
		}
	}
}

func splitLines(r io.Reader) iter.Seq[[]line] {
	return func(yield func([]line) bool) {
		scanner := bufio.NewScanner(r)
		scanner.Buffer(make([]byte, bufferSize), maxLineSize)
		var batch []line
		var number int
		texts := make([]byte, 0, bufferSize)
		for scanner.Scan() {
			number++
			text := bytes.TrimSpace(scanner.Bytes())
			if len(batch) > 0 && len(texts)+len(text) > bufferSize {
				if !yield(batch) {
					return
				}
				batch, texts = make([]line, 0, len(batch)), make([]byte, 0, bufferSize)
			}
			if len(text) > 0 {
				texts = append(texts, text...)
				batch = append(batch, line{number: number, text: texts[len(texts)-len(text):]})
			}
		}
		switch err := scanner.Err(); {
		case errors.Is(err, bufio.ErrTooLong):
			batch = append(batch, line{number: number + 1, err: unreadablef("it is longer than %d MiB, the limit for a line", maxLineSize>>20)})
		case err != nil:
			batch = append(batch, line{number: number + 1, err: unreadable{err}})
		}
		yield(batch)
	}
}

func parseLines(batch []line) []line {
	var scratch []byte
	for i := range batch {
		l := &batch[i]
		if l.err == nil && !l.parseAsWritten(&scratch) {
			l.err = l.parse()
		}
		l.leaf = tlog.RecordHash(l.data)
	}
	return batch
}

// parseAsWritten takes a line that is exactly what WriteExport makes of its bytes.
// To write JSON is several times quicker than to parse it.
func (l *line) parseAsWritten(scratch *[]byte) bool {
	inner, starts := bytes.CutPrefix(l.text, []byte(lineStart))
	inner, ends := bytes.CutSuffix(inner, []byte(lineEnd))
	middle := bytes.LastIndexByte(inner, ',')
	if !starts || !ends || middle < 0 || !bytes.HasPrefix(inner[middle:], []byte(lineMiddle)) {
		return false
	}
	var err error
	if l.data, err = base64.StdEncoding.AppendDecode(nil, inner[middle+len(lineMiddle):]); err == nil {
		l.record, err = chain.Decode(l.data)
	}
	if err == nil {
		*scratch, err = AppendJSON((*scratch)[:0], l.record)
	}
	return err == nil && bytes.Equal(*scratch, inner[:middle])
}

// parse takes any JSON that means the same, such as what jq or another release writes.
func (l *line) parse() error {
	var parsed pb.ExportLine
	err := unmarshal(l.text, &parsed)
	l.record, l.data, l.checkpoint = nil, parsed.GetBytes(), parsed.GetCheckpoint()
	switch {
	case err != nil:
		return err
	case l.checkpoint == "":
		l.record, err = decodeBoth(parsed.GetRecord(), l.data)
	case parsed.GetRecord() != nil || len(l.data) > 0:
		err = errors.New("it has both a record and a checkpoint")
	}
	return err
}
