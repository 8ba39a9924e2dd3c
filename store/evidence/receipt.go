package evidence

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/revocation"
	"github.com/purser/purser/fsm/rotation"
	pb "github.com/purser/purser/proto/purser/v1"
	"github.com/purser/purser/store"
)

// ErrReceiptTooLarge says that a stream is too long for a receipt.
var ErrReceiptTooLarge = fmt.Errorf("its receipt would be larger than %d MiB: use an export", maxReceiptSize>>20)

// statement says where a stream ends in a tree. Inclusion proofs alone cannot show that nothing follows.
type statement struct {
	stream           string
	version, lastSeq uint64
}

const statementFormat = "purser stream head\n%s\n%d\n%d\n"

func (s statement) text(tree store.Tree) string {
	return fmt.Sprintf(statementFormat, s.stream, s.version, s.lastSeq) + treeText(tree)
}

// WriteReceipt writes the evidence of a stream whose last record within tree is at lastSeq.
func (s *Signer) WriteReceipt(
	ctx context.Context, w io.Writer, journal *store.Journal, tree store.Tree, lastSeq uint64,
) error {
	receipt := &pb.Receipt{}
	var head statement
	for r, err := range journal.History(ctx, 0, lastSeq) {
		var proof tlog.RecordProof
		if err == nil {
			proof, err = journal.Prove(ctx, tree, r)
		}
		if err != nil {
			return err
		}
		entry := &pb.ReceiptRecord{Record: r.Record, Bytes: r.Data}
		for _, hash := range proof {
			entry.Proof = append(entry.Proof, hash[:])
		}
		receipt.Records, head = append(receipt.Records, entry), statement{r.GetStream(), r.GetStreamVersion(), r.GetSeq()}
	}
	checkpoint, err := s.Checkpoint(tree)
	if err != nil {
		return err
	}
	signedHead, err := s.sign(head.text(tree))
	if err != nil {
		return err
	}
	receipt.Checkpoint, receipt.Statement = checkpoint.Note, string(signedHead)
	compact, err := AppendJSON(nil, receipt)
	if err != nil {
		return err
	}
	var indented bytes.Buffer
	if err := json.Indent(&indented, append(compact, '\n'), "", "  "); err != nil {
		return err
	}
	if indented.Len() > maxReceiptSize {
		return ErrReceiptTooLarge
	}
	_, err = indented.WriteTo(w)
	return err
}

func (v *verifier) receipt(r io.Reader) error {
	data, err := readAll(r, maxReceiptSize, "a receipt")
	if err != nil {
		return err
	}
	var receipt pb.Receipt
	if err := unmarshal(data, &receipt); err != nil {
		return err
	}
	if v.Checkpoint, err = openCheckpoint(receipt.GetCheckpoint(), v.Key); err != nil {
		return fmt.Errorf("the checkpoint: %w", err)
	}
	head, err := v.openStatement(receipt.GetStatement())
	if err != nil {
		return fmt.Errorf("the statement: %w", err)
	}
	v.Receipt = head.stream
	var last *pb.Record
	for i, entry := range receipt.GetRecords() {
		if last, err = v.receiptRecord(entry, last); err != nil {
			return fmt.Errorf("records[%d] (version %d of the stream): %w", i, i+1, err)
		}
	}
	if last == nil || last.GetStreamVersion() != head.version || last.GetSeq() != head.lastSeq {
		return fmt.Errorf("records[%d]: the records end at version %d and the signed statement at version %d, "+
			"so the end was cut off or changed", len(receipt.GetRecords()), last.GetStreamVersion(), head.version)
	}
	if v.Since != nil && v.Since.LogID == v.Checkpoint.LogID && v.Since.Size < v.Checkpoint.Size {
		return unreadablef("a receipt holds too little of the log to show that it extends an earlier checkpoint: " +
			"check an export against that")
	}
	return v.checkSince(v.Checkpoint.Root)
}

func (v *verifier) openStatement(text string) (head statement, err error) {
	s, ok := parseSigned(text)
	if !ok {
		return head, errors.New("the text is not a signed note")
	}
	if v.Key != nil {
		if err := s.Check(v.Key); err != nil {
			return head, err
		}
	}
	body := strings.Join(s.lines, "\n") + "\n"
	_, err = fmt.Sscanf(body, statementFormat, &head.stream, &head.version, &head.lastSeq)
	if err != nil || head.text(v.Checkpoint.Tree) != body {
		return head, errors.New("the note is not about a stream at this checkpoint")
	}
	if machine, _ := fsm.SplitStream(head.stream); machine != revocation.Machine.Name() &&
		machine != rotation.Machine.Name() {
		return head, errors.New("the note is not about a revocation or a rotation")
	}
	return head, nil
}

func (v *verifier) receiptRecord(entry *pb.ReceiptRecord, before *pb.Record) (*pb.Record, error) {
	r, err := decodeBoth(entry.GetRecord(), entry.GetBytes())
	if err != nil {
		return nil, err
	}
	proof := make(tlog.RecordProof, len(entry.GetProof()))
	for i, hash := range entry.GetProof() {
		if len(hash) != tlog.HashSize {
			return nil, errors.New("the record's proof is malformed")
		}
		proof[i] = tlog.Hash(hash)
	}
	tree, leaf := v.Checkpoint.Tree, tlog.RecordHash(entry.GetBytes())
	size, index := int64(tree.Size), int64(r.GetSeq())-1 //nolint:gosec // CheckRecord refuses what is out of range
	isLinked := r.GetPrevSeq() == before.GetSeq() && r.GetSeq() > before.GetSeq()
	switch {
	case r.GetLogId() != tree.LogID || tlog.CheckRecord(proof, size, tree.Root, index, leaf) != nil:
		return nil, errors.New("the proof does not lead to the checkpoint's root, so the record or the proof was edited")
	case r.GetStream() != v.Receipt:
		return nil, fmt.Errorf("the record belongs to stream %.200q", r.GetStream())
	case r.GetStreamVersion() != before.GetStreamVersion()+1 || !isLinked:
		return nil, fmt.Errorf("the record is version %d, at record %d, and does not follow the one before it",
			r.GetStreamVersion(), r.GetSeq())
	}
	return r, v.replay(r, store.Entry{Data: entry.GetBytes()})
}
