package evidence

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"reflect"
	"strings"

	"golang.org/x/mod/sumdb/tlog"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	pb "github.com/purser/purser/proto/purser/v1"
	"github.com/purser/purser/store"
	"github.com/purser/purser/store/internal/chain"
)

const (
	lineStart  = `{"record":`
	lineMiddle = `,"bytes":"`
	lineEnd    = `"}`
)

// WriteExport writes the log as it is now, with a checkpoint at the end. It holds
// one page of records at a time, and signs only what still matches the journal's root.
func (s *Signer) WriteExport(ctx context.Context, w io.Writer, journal *store.Journal) error {
	head := journal.Tree()
	var tree chain.Tree
	var line []byte
	for r, err := range journal.Range(ctx, 0, head.Size) {
		if err == nil {
			line, err = appendRecord(append(line[:0], lineStart...), r.Record, r.Data)
		}
		if err == nil {
			line = append(base64.StdEncoding.AppendEncode(append(line, lineMiddle...), r.Data), lineEnd+"\n"...)
			_, err = w.Write(line)
		}
		if err != nil {
			return err
		}
		tree.Add(tlog.RecordHash(r.Data))
	}
	if tree.Root() != head.Root {
		return fmt.Errorf("%w: its records have changed since they were verified", store.ErrDamaged)
	}
	checkpoint, err := s.Checkpoint(head)
	if err == nil {
		line, err = AppendJSON(line[:0], &pb.ExportLine{Checkpoint: checkpoint.Note})
	}
	if err == nil {
		_, err = w.Write(append(line, '\n'))
	}
	return err
}

// decodeBoth decodes the record in data, and checks that it equals the readable copy.
func decodeBoth(readable *pb.Record, data []byte) (*pb.Record, error) {
	r, err := chain.Decode(data)
	if err == nil && !proto.Equal(r, readable) {
		err = errors.New("the record's readable part and its bytes differ, so one was edited")
	}
	return r, err
}

// unmarshal refuses unknown and repeated keys, and other spellings of keys and
// values, which could show a reader what was never signed, or hide what was.
func unmarshal(data []byte, m proto.Message) error {
	if err := protojson.Unmarshal(data, m); err != nil {
		return fmt.Errorf("the JSON is cut short, edited, or from a newer Purser (%.200w)", err)
	}
	usual, err := AppendJSON(nil, m)
	var got, want any
	if errors.Join(err, json.Unmarshal(data, &got), json.Unmarshal(usual, &want)) != nil || !reflect.DeepEqual(got, want) {
		return errors.New("a key or a value is not spelt as Purser writes it, so it was edited")
	}
	return nil
}

// LastCheckpoint returns the checkpoint that an export ends with, and checks nothing else.
func LastCheckpoint(file io.ReaderAt, size int64) (*Checkpoint, error) {
	end, err := readSmall(io.NewSectionReader(file, max(0, size-maxNoteSize/2), maxNoteSize/2), "a checkpoint")
	if err != nil {
		return nil, err
	}
	var last pb.ExportLine
	if unmarshal([]byte(end[strings.LastIndexByte(end, '\n')+1:]), &last) != nil {
		return nil, errNoCheckpoint
	}
	return parseCheckpoint(last.GetCheckpoint())
}
