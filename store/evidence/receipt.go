package evidence

import (
	"context"
	"fmt"
	"io"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/catalog"
	"github.com/purser/purser/store"
)

// ErrReceiptTooLarge says that a stream is too long for a receipt.
var ErrReceiptTooLarge = fmt.Errorf("its receipt would be larger than %d GiB: use an export", maxReceiptSize>>30)

// statement says where a stream ends in a tree. Inclusion proofs alone cannot show that nothing follows.
type statement struct {
	stream           string
	version, lastSeq uint64
}

const statementFormat = "purser stream head\n%s\n%d\n%d\n"

func (s statement) text(tree store.Tree) string {
	return fmt.Sprintf(statementFormat, s.stream, s.version, s.lastSeq) + treeText(Origin(tree.LogID), tree)
}

// WriteReceipt writes the evidence of a stream and its parts, as of one of the journal's checkpoints. lastSeq returns
// the last record of a stream by now, or an error for one that the receipt may not have. After that error, nothing is
// written. Memory grows with the parts, not with their records.
func (s *Signer) WriteReceipt(ctx context.Context, w io.Writer, journal *store.Journal, at *Checkpoint,
	stream string, lastSeq func(stream string) (uint64, error),
) error {
	heads, err := findHeads(ctx, journal, at.Size, stream, lastSeq)
	if err != nil {
		return err
	}
	out := &receiptWriter{Signer: s, journal: journal, tree: at.Tree, prover: journal.Prover(ctx, at.Tree),
		encoder: jsontext.NewEncoder(w, jsontext.WithIndent("  "), jsontext.PreserveRawStrings(true))}
	// The checkpoint comes before the parts, so that a verifier need not hold them.
	out.tokens(jsontext.BeginObject)
	out.stream(ctx, heads[0])
	out.tokens(jsontext.String("checkpoint"), jsontext.String(at.Note))
	if parts := heads[1:]; len(parts) > 0 {
		out.tokens(jsontext.String("parts"), jsontext.BeginArray)
		for _, head := range parts {
			out.tokens(jsontext.BeginObject)
			out.stream(ctx, head)
			out.tokens(jsontext.EndObject)
		}
		out.tokens(jsontext.EndArray)
	}
	out.tokens(jsontext.EndObject)
	return out.err
}

// findHeads returns where a receipt's own stream, and then each part, ends within the log's first size records.
func findHeads(ctx context.Context, journal *store.Journal, size uint64, own string,
	lastSeq func(stream string) (uint64, error),
) (heads []statement, _ error) {
	machines := catalog.All()
	read := func(stream string) (fsm.Snapshot, error) {
		last, err := lastSeq(stream)
		if err != nil {
			return nil, err
		}
		var state fsm.Stream
		head := statement{stream: stream}
		for r, err := range journal.History(ctx, 0, last) {
			if err == nil && r.GetSeq() > size {
				break
			}
			if head.version, head.lastSeq = r.GetStreamVersion(), r.GetSeq(); err == nil && hasParts(own) {
				state, err = machines.Advance(state, r.Record)
			}
			if err != nil {
				return nil, err
			}
		}
		heads = append(heads, head)
		return state.Snapshot, nil
	}
	state, err := read(own)
	if err == nil {
		err = eachPart(own, state, read)
	}
	return heads, err
}

// receiptWriter writes a pb.Receipt as protojson would. After an error, it does nothing.
type receiptWriter struct {
	*Signer
	journal *store.Journal
	tree    store.Tree
	prover  *store.Prover
	encoder *jsontext.Encoder
	entry   []byte
	err     error
}

func (w *receiptWriter) tokens(tokens ...jsontext.Token) {
	for _, token := range tokens {
		if w.err == nil {
			w.err = w.encoder.WriteToken(token)
		}
	}
	if w.err == nil && w.encoder.OutputOffset() > maxReceiptSize {
		w.err = ErrReceiptTooLarge
	}
}

// stream writes the keys "records" and "statement".
func (w *receiptWriter) stream(ctx context.Context, head statement) {
	if w.tokens(jsontext.String("records"), jsontext.BeginArray); w.err != nil {
		return
	}
	for r, err := range w.journal.History(ctx, 0, head.lastSeq) {
		if w.err = err; err == nil {
			w.err = w.record(r)
		}
		if w.err != nil {
			return
		}
	}
	var signed []byte
	signed, w.err = w.sign(head.text(w.tree))
	w.tokens(jsontext.EndArray, jsontext.String("statement"), jsontext.String(string(signed)))
}

func (w *receiptWriter) record(r store.Stored) error {
	proof, err := w.prover.Includes(r)
	if err == nil {
		w.entry, err = appendBoth(w.entry[:0], r)
	}
	if err != nil {
		return err
	}
	before := `,"proof":[`
	for _, hash := range proof {
		w.entry, before = fmt.Appendf(w.entry, `%s"%s"`, before, hash), ","
	}
	if len(proof) > 0 {
		w.entry = append(w.entry, ']')
	}
	return w.encoder.WriteValue(append(w.entry, '}'))
}
