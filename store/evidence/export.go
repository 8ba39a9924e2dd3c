package evidence

import (
	"context"
	"encoding/base64"
	"fmt"
	"io"
	"strings"

	"golang.org/x/mod/sumdb/tlog"

	pb "github.com/purser/purser/proto/purser/v1"
	"github.com/purser/purser/store"
	"github.com/purser/purser/store/internal/chain"
)

const (
	lineStart  = `{"record":`
	lineMiddle = `,"bytes":"`
	lineEnd    = `"}`
)

// WriteExport writes the log up to one of its checkpoints, and then that checkpoint. It holds one
// page of records at a time, and adds the checkpoint only if the records still match its root.
func WriteExport(ctx context.Context, w io.Writer, journal *store.Journal, at *Checkpoint) error {
	var tree chain.Tree
	var line []byte
	for r, err := range journal.Range(ctx, 0, at.Size) {
		if err == nil {
			line, err = appendBoth(line[:0], r)
		}
		if err == nil {
			line = append(line, "}\n"...)
			_, err = w.Write(line)
		}
		if err != nil {
			return err
		}
		tree.Add(tlog.RecordHash(r.Data))
	}
	if tree.Root() != at.Root {
		return fmt.Errorf("%w: its records have changed since they were verified", store.ErrDamaged)
	}
	line, err := AppendJSON(line[:0], &pb.ExportLine{Checkpoint: at.Note})
	if err == nil {
		_, err = w.Write(append(line, '\n'))
	}
	return err
}

// appendBoth appends an object with a record and its bytes, and leaves the object open.
func appendBoth(out []byte, r store.Stored) ([]byte, error) {
	out, err := appendRecord(append(out, lineStart...), r.Record, r.Data)
	return append(base64.StdEncoding.AppendEncode(append(out, lineMiddle...), r.Data), '"'), err
}

// LastCheckpoint returns the checkpoint that an export ends with, and checks nothing else.
func LastCheckpoint(file io.ReaderAt, size int64) (*Checkpoint, error) {
	end, err := readSmall(io.NewSectionReader(file, max(0, size-maxNoteSize/2), maxNoteSize/2), "a checkpoint")
	if err != nil {
		return nil, err
	}
	last := line{text: []byte(end[strings.LastIndexByte(end, '\n')+1:])}
	if last.parse() != nil {
		return nil, errNoCheckpoint
	}
	return parseCheckpoint(last.checkpoint)
}
