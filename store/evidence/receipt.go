package evidence

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	"golang.org/x/mod/sumdb/tlog"
	"google.golang.org/protobuf/proto"

	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/catalog"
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

// WriteReceipt writes the evidence of a stream and its parts, as of the log's present head. lastSeq returns the last
// record of a stream by now, or an error for one that the receipt may not have.
func (s *Signer) WriteReceipt(
	ctx context.Context, w io.Writer, journal *store.Journal, stream string, lastSeq func(stream string) (uint64, error),
) error {
	// The tree is read first, so that no record of a stream within the tree is missed.
	writer := &receiptWriter{Signer: s, journal: journal, tree: journal.Tree(), lastSeq: lastSeq, machines: catalog.All(),
		replays: hasParts(stream)}
	own, state, err := writer.part(ctx, stream)
	if err != nil {
		return err
	}
	checkpoint, err := s.Checkpoint(writer.tree)
	if err != nil {
		return err
	}
	receipt := &pb.Receipt{Records: own.GetRecords(), Statement: own.GetStatement(), Checkpoint: checkpoint.Note}
	err = eachPart(stream, state, func(stream string) (fsm.Snapshot, error) {
		part, state, err := writer.part(ctx, stream)
		receipt.Parts = append(receipt.Parts, part)
		return state, err
	})
	if err != nil {
		return err
	}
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

type receiptWriter struct {
	*Signer
	journal  *store.Journal
	tree     store.Tree
	lastSeq  func(stream string) (uint64, error)
	machines fsm.Catalog
	// replays is set if the states are needed, to find the parts.
	replays bool
	// size is a lower bound, which stops the work on a receipt that will be too large.
	size int
}

// part returns a stream's records within the tree, and, if the writer replays, the state that they add up to.
func (w *receiptWriter) part(ctx context.Context, stream string) (*pb.ReceiptPart, fsm.Snapshot, error) {
	last, err := w.lastSeq(stream)
	if err != nil {
		return nil, nil, err
	}
	part := &pb.ReceiptPart{}
	var state fsm.Stream
	head := statement{stream: stream}
	for r, err := range w.journal.History(ctx, 0, last) {
		if err == nil && r.GetSeq() > w.tree.Size {
			break
		}
		var proof tlog.RecordProof
		if err == nil {
			proof, err = w.journal.Prove(ctx, w.tree, r)
		}
		if err == nil && w.replays {
			state, err = w.machines.Advance(state, proto.CloneOf(r.Record))
		}
		if w.size += 2*len(r.Data) + len(proof)*tlog.HashSize; err == nil && w.size > maxReceiptSize {
			err = ErrReceiptTooLarge
		}
		if err != nil {
			return nil, nil, err
		}
		entry := &pb.ReceiptRecord{Record: r.Record, Bytes: r.Data}
		for _, hash := range proof {
			entry.Proof = append(entry.Proof, hash[:])
		}
		part.Records = append(part.Records, entry)
		head.version, head.lastSeq = r.GetStreamVersion(), r.GetSeq()
	}
	signed, err := w.sign(head.text(w.tree))
	part.Statement = string(signed)
	return part, state.Snapshot, err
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
	if err := v.part(receipt.GetStatement(), receipt.GetRecords()); err != nil {
		return err
	}
	for i, part := range receipt.GetParts() {
		if err := v.part(part.GetStatement(), part.GetRecords()); err != nil {
			return fmt.Errorf("parts[%d]: %w", i, err)
		}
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

// part checks that the records are all that a stream had at the checkpoint. The first stream is the receipt's own.
func (v *verifier) part(signed string, records []*pb.ReceiptRecord) error {
	head, err := v.openStatement(signed)
	if err != nil {
		return fmt.Errorf("the statement: %w", err)
	}
	if _, repeated := v.Streams[head.stream]; repeated {
		return fmt.Errorf("the receipt has %s twice", head.stream)
	}
	v.Receipt = cmp.Or(v.Receipt, head.stream)
	var last *pb.Record
	for i, entry := range records {
		if last, err = v.receiptRecord(head.stream, entry, last); err != nil {
			return fmt.Errorf("records[%d] (version %d of the stream): %w", i, i+1, err)
		}
	}
	if last == nil || last.GetStreamVersion() != head.version || last.GetSeq() != head.lastSeq {
		return fmt.Errorf("records[%d]: the records end at version %d and the signed statement at version %d, "+
			"so the end was cut off or changed", len(records), last.GetStreamVersion(), head.version)
	}
	return nil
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
	if machine, _ := fsm.SplitStream(head.stream); !HasReceipt(machine) {
		return head, errors.New("the note is about a stream that has no receipt")
	}
	return head, nil
}

func (v *verifier) receiptRecord(stream string, entry *pb.ReceiptRecord, before *pb.Record) (*pb.Record, error) {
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
	case r.GetStream() != stream:
		return nil, fmt.Errorf("the record belongs to stream %.200q", r.GetStream())
	case r.GetStreamVersion() != before.GetStreamVersion()+1 || !isLinked:
		return nil, fmt.Errorf("the record is version %d, at record %d, and does not follow the one before it",
			r.GetStreamVersion(), r.GetSeq())
	}
	return r, v.replay(r, store.Entry{Data: entry.GetBytes()})
}
