package evidence

import (
	"errors"
	"fmt"
	"io"

	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/mod/sumdb/tlog"

	"github.com/purser/purser/fsm"
	pb "github.com/purser/purser/proto/purser/v1"
	"github.com/purser/purser/store"
	"github.com/purser/purser/store/internal/chain"
)

// maxProofSize is the height of the largest tree.
const maxProofSize = 63

// claimed is a stream of a receipt that is read and not yet checked. It takes less memory than its text.
type claimed struct {
	// place starts each error. It is empty for the receipt's own stream.
	place     string
	statement string
	records   []claimedRecord
}

type claimedRecord struct {
	data  []byte
	proof tlog.RecordProof
}

func recordError(i int, err error) error {
	return fmt.Errorf("records[%d] (version %d of the stream): %w", i, i+1, err)
}

// receiptReader takes a receipt's keys in any order. It checks each stream as soon as it has the checkpoint.
type receiptReader struct {
	*verifier
	scan     *scanner
	waiting  []*claimed
	parts    int
	readable jsontext.Value
}

func (v *verifier) receipt(file io.Reader) error {
	r, own := &receiptReader{verifier: v, scan: newScanner(file)}, &claimed{}
	keys := r.streamFields(own)
	keys["checkpoint"] = r.readCheckpoint
	keys["parts"] = func() error { return r.scan.array(r.readPart) }
	if err := r.scan.whole(keys); err != nil {
		return err
	}
	if v.Checkpoint == nil {
		return fmt.Errorf("the checkpoint: %w", errNoCheckpoint)
	}
	r.waiting = append(r.waiting, own)
	if err := r.checkWaiting(); err != nil {
		return err
	}
	if err := v.checkStrays(); err != nil && v.Past == nil { // a state in the past has fewer parts
		return err
	}
	if v.Since != nil && v.Since.LogID == v.Checkpoint.LogID && v.Since.Size < v.Checkpoint.Size {
		return unreadablef("a receipt holds too little of the log to show that it extends an earlier checkpoint: " +
			"check an export against that")
	}
	return v.checkSince(v.Checkpoint.Root)
}

func (r *receiptReader) readCheckpoint() error {
	var text string
	err := r.scan.note(&text)()
	if err == nil {
		r.Checkpoint, err = openCheckpoint(text, r.Key)
	}
	if err != nil {
		return fmt.Errorf("the checkpoint: %w", err)
	}
	return nil
}

func (r *receiptReader) readPart() error {
	part := &claimed{place: fmt.Sprintf("parts[%d]: ", r.parts)}
	err := r.scan.object(r.streamFields(part))
	if _, ok := parseSigned(part.statement); err == nil && !ok {
		err = fmt.Errorf("the statement: %w", errNoNote)
	}
	if err != nil {
		return fmt.Errorf("%s%w", part.place, err)
	}
	if r.parts, r.waiting = r.parts+1, append(r.waiting, part); r.Checkpoint == nil {
		return nil
	}
	return r.checkWaiting()
}

func (r *receiptReader) streamFields(c *claimed) fields {
	read := func() error {
		record, err := r.readRecord()
		if err != nil {
			return recordError(len(c.records), err)
		}
		c.records = append(c.records, record)
		return nil
	}
	return fields{"statement": r.scan.note(&c.statement), "records": func() error { return r.scan.array(read) }}
}

var errMalformedProof = errors.New("the record's proof is malformed")

func (r *receiptReader) readRecord() (c claimedRecord, _ error) {
	readHash := func() error {
		var hash []byte
		if err := r.scan.bytes(&hash)(); err != nil {
			return err
		}
		if len(hash) != tlog.HashSize || len(c.proof) == maxProofSize {
			return errMalformedProof
		}
		c.proof = append(c.proof, tlog.Hash(hash))
		return nil
	}
	r.readable = r.readable[:0]
	if err := r.scan.object(fields{
		"record": r.scan.compact(&r.readable), "bytes": r.scan.bytes(&c.data),
		"proof": func() error { return r.scan.array(readHash) },
	}); err != nil {
		return c, err
	}
	record, err := decodeBoth(r.readable, c.data)
	if err == nil && record.GetSeq() == 0 {
		err = errors.New("the record has no sequence number")
	}
	return c, err
}

func (r *receiptReader) checkWaiting() error {
	for _, c := range r.waiting {
		if err := r.checkStream(c); err != nil {
			return fmt.Errorf("%s%w", c.place, err)
		}
	}
	r.waiting = nil
	return nil
}

// checkStream checks that the records are all that a stream had at the checkpoint.
func (v *verifier) checkStream(c *claimed) error {
	head, err := v.openStatement(c.statement)
	if err != nil {
		return fmt.Errorf("the statement: %w", err)
	}
	if _, repeated := v.Streams[head.stream]; repeated {
		return fmt.Errorf("the receipt has %s twice", head.stream)
	}
	if c.place == "" {
		v.Receipt = head.stream
	}
	v.stopped = false // each stream is replayed up to Past by itself
	var last *pb.Record
	for i, entry := range c.records {
		if last, err = v.checkRecord(head.stream, entry, last); err != nil {
			return recordError(i, err)
		}
	}
	if last == nil || last.GetStreamVersion() != head.version || last.GetSeq() != head.lastSeq {
		return fmt.Errorf("records[%d]: the records end at version %d and the signed statement at version %d, "+
			"so the end was cut off or changed", len(c.records), last.GetStreamVersion(), head.version)
	}
	return nil
}

var errNoNote = errors.New("the text is not a signed note")

func (v *verifier) openStatement(text string) (head statement, err error) {
	s, ok := parseSigned(text)
	if !ok {
		return head, errNoNote
	}
	if v.Key != nil {
		if err := s.Check(v.Key); err != nil {
			return head, err
		}
	}
	_, err = fmt.Sscanf(s.text, statementFormat, &head.stream, &head.version, &head.lastSeq)
	if err != nil || head.text(v.Checkpoint.Tree) != s.text {
		return head, errors.New("the note is not about a stream at this checkpoint")
	}
	if machine, _ := fsm.SplitStream(head.stream); !HasReceipt(machine) {
		return head, errors.New("the note is about a stream that has no receipt")
	}
	return head, nil
}

func (v *verifier) checkRecord(stream string, entry claimedRecord, before *pb.Record) (*pb.Record, error) {
	r, err := chain.Decode(entry.data)
	if err != nil {
		return nil, err
	}
	tree, leaf := v.Checkpoint.Tree, tlog.RecordHash(entry.data)
	size, index := int64(tree.Size), int64(r.GetSeq())-1 //nolint:gosec // CheckRecord refuses what is out of range
	isLinked := r.GetPrevSeq() == before.GetSeq() && r.GetSeq() > before.GetSeq()
	switch {
	case r.GetLogId() != tree.LogID || tlog.CheckRecord(entry.proof, size, tree.Root, index, leaf) != nil:
		return nil, errors.New("the proof does not lead to the checkpoint's root, so the record or the proof was edited")
	case r.GetStream() != stream:
		return nil, fmt.Errorf("the record belongs to stream %.200q", r.GetStream())
	case r.GetStreamVersion() != before.GetStreamVersion()+1 || !isLinked:
		return nil, fmt.Errorf("the record is version %d, at record %d, and does not follow the one before it",
			r.GetStreamVersion(), r.GetSeq())
	}
	return r, v.replay(r, store.Entry{Data: entry.data})
}
