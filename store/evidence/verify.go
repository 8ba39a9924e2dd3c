package evidence

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"io/fs"

	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/catalog"
	pb "github.com/purser/purser/proto/purser/v1"
	"github.com/purser/purser/store"
)

// Options say what to check, and what to keep.
type Options struct {
	// Key must have signed the file. If Key is nil, everything but the signatures is checked.
	Key *Key
	// Witnesses must each have cosigned the file.
	Witnesses []*Witness
	// Origin, if set, must be the checkpoint's. With Witnesses, the origin of a restored log passes only if it is set.
	Origin string
	// Since is an earlier checkpoint that the log must extend.
	Since *Checkpoint
	// Past selects the first record that is not replayed. Hashes are checked to the end.
	Past func(*pb.Record) bool
	// Whole selects the finished streams whose whole state is kept. Others keep a summary.
	Whole func(stream string) bool
	// Visit sees each record that is replayed, and the state after it, which it must
	// not keep. Nothing that Visit sees can be trusted until Verify returns nil.
	// In an export, entry is the record as a backend stores it.
	Visit func(r *pb.Record, entry store.Entry, after fsm.Stream) error
}

// Report describes a file that has passed verification.
type Report struct {
	Checkpoint *Checkpoint
	// Cosignatures are those of Options.Witnesses. UncheckedSignatures counts the checkpoint's others, but for its first.
	Cosignatures        []*pb.Cosignature
	UncheckedSignatures int
	// Receipt names a receipt's own stream. It is empty for an export.
	Receipt string
	// Records is the number of records in the file.
	Records uint64
	Streams map[string]fsm.Stream
	// Logbook has the records of what happened to the log itself.
	Logbook []*pb.Record
}

// Verify checks an export or a receipt: signature, hashes, order, each stream's
// chain and every transition. It runs no effect. Its error names the first bad
// place. Its memory grows with streams, and with the records of a receipt's own stream and of one part.
func Verify(r io.Reader, o Options) (*Report, error) {
	text := decodeText(r)
	start, err := text.Peek(maxNoteSize)
	if err != nil && len(start) == 0 && !errors.Is(err, io.EOF) {
		return nil, unreadable{err}
	}
	v := &verifier{Options: o, Report: Report{Streams: map[string]fsm.Stream{}}, machines: catalog.All()}
	switch v.kind = kindOf(start); {
	case v.kind == anExport:
		err = v.export(text)
	case v.kind == aReceipt && sizeOf(r) > maxReceiptSize:
		err = errReceiptSize
	case v.kind == aReceipt:
		err = v.receipt(text)
	default:
		err = unreadablef("the file is neither an export nor a receipt: " +
			"use what purser audit export or purser audit receipt prints")
	}
	if err == nil {
		err = cmp.Or(v.checkWitnesses(), v.checkOrigin())
	}
	if err != nil {
		return nil, err
	}
	return &v.Report, nil
}

// sizeOf returns 0 unless r is a file.
func sizeOf(r io.Reader) int64 {
	if file, ok := r.(fs.File); ok {
		if info, err := file.Stat(); err == nil {
			return info.Size()
		}
	}
	return 0
}

type kind int

const (
	otherFile kind = iota
	anExport
	aReceipt
)

// kindOf tells an export from a receipt by the first object's keys, in any order.
func kindOf(start []byte) kind {
	decoder := json.NewDecoder(bytes.NewReader(start))
	if open, _ := decoder.Token(); open != json.Delim('{') {
		return otherFile
	}
	for onlyCheckpoint := false; ; {
		key, err := decoder.Token()
		switch {
		case key == "record" || key == "bytes" || key == json.Delim('}') && onlyCheckpoint:
			return anExport
		case key == "records" || key == "statement" || key == "parts":
			return aReceipt
		case err != nil || key == json.Delim('}') || decoder.Decode(new(json.RawMessage)) != nil:
			return otherFile
		}
		onlyCheckpoint = key == "checkpoint"
	}
}

type verifier struct {
	Options
	Report
	kind     kind
	machines fsm.Catalog
	stopped  bool
	// lastRestore has no record unless an export has a restore.
	lastRestore store.Stored
}

// replay applies one record, as the server did.
func (v *verifier) replay(r *pb.Record, entry store.Entry) error {
	v.Records++
	if v.stopped = v.stopped || v.Past != nil && v.Past(r); v.stopped {
		return nil
	}
	stream, err := v.machines.Advance(v.Streams[r.GetStream()], r)
	if err == nil && v.Visit != nil {
		err = v.Visit(r, entry, stream)
	}
	if err == nil && stream.Final && v.kind == anExport && (v.Whole == nil || !v.Whole(r.GetStream())) {
		stream = v.machines.Shrink(r.GetMachine(), stream)
	}
	v.Streams[r.GetStream()] = stream
	return err
}
