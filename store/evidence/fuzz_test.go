package evidence_test

import (
	"bytes"
	"math/rand/v2"
	"strings"
	"testing"

	"golang.org/x/mod/sumdb/note"
	"google.golang.org/protobuf/proto"

	"github.com/purser/purser/fsm"
	pb "github.com/purser/purser/proto/purser/v1"
	"github.com/purser/purser/store"
	"github.com/purser/purser/store/evidence"
)

// seededSigner gives each of the fuzzer's processes the same key.
func seededSigner(f *testing.F) *evidence.Signer {
	private, _, err := note.GenerateKey(rand.NewChaCha8([32]byte{}), "fuzz")
	must(f, err)
	signer, err := evidence.ReadSigner(strings.NewReader(private))
	must(f, err)
	return signer
}

func FuzzExport(f *testing.F) { fuzzFile(f, (*server).export) }

func FuzzReceipt(f *testing.F) { fuzzFile(f, (*server).receipt) }

// fuzzFile checks that whatever verifies has the signed records.
func fuzzFile(f *testing.F, write func(*server) string) {
	s := newServer(f, seededSigner(f), story(f))
	read := func(file []byte) (records []byte, err error) {
		_, err = evidence.Verify(bytes.NewReader(file),
			evidence.Options{Key: s.Key(), Visit: func(_ *pb.Record, entry store.Entry, _ fsm.Stream) error {
				records = append(records, entry.Data...)
				return nil
			}})
		return records, err
	}
	signed, err := read([]byte(write(s)))
	must(f, err)
	f.Add([]byte(write(s)))
	f.Fuzz(func(t *testing.T, file []byte) {
		if records, err := read(file); err == nil && !bytes.Equal(records, signed) {
			t.Error("other records verify")
		}
	})
}

// FuzzSignedRecord reaches what lies behind the signature: the machines, with a record that a lying server signed.
func FuzzSignedRecord(f *testing.F) {
	records, signer := story(f), newSigner(f)
	for i, r := range records {
		data, err := proto.Marshal(r)
		must(f, err)
		f.Add(uint8(i), data)
	}
	truthful := newServer(f, signer, records)
	must(f, truthful.verify(truthful.export(), nil)) // the target passes on any export that is refused
	f.Fuzz(func(t *testing.T, position uint8, data []byte) {
		r := &pb.Record{}
		if int(position) >= len(records) || proto.Unmarshal(data, r) != nil {
			t.Skip()
		}
		s := newServer(t, signer, records[:position])
		s.add(r)
		s.add(records[position+1:]...)
		report, err := evidence.Verify(strings.NewReader(s.export()),
			evidence.Options{Key: s.Key(), Whole: func(string) bool { return true }})
		if err != nil {
			return
		}
		if r, _ := report.Streams["revocation/r1"].Snapshot.(*pb.Revocation); r.GetState() == "Revoked" &&
			(!r.GetPruned() || len(r.GetProof().GetReplicas()) == 0) {
			t.Error("it is Revoked with no prune or no answers")
		}
	})
}

func FuzzCheckpoint(f *testing.F) {
	s := newServer(f, seededSigner(f), story(f))
	seed, err := evidence.ReadCheckpoint(strings.NewReader(s.checkpoint().Note))
	must(f, err)
	must(f, seed.Check(s.Key())) // the target passes on any checkpoint that is refused
	f.Add(s.checkpoint().Note)
	f.Fuzz(func(t *testing.T, text string) {
		if c, err := evidence.ReadCheckpoint(strings.NewReader(text)); err == nil && c.Check(s.Key()) == nil &&
			c.Tree != s.journal.Tree() {
			t.Errorf("the tree %+v verifies", c.Tree)
		}
	})
}

func FuzzQuickJSON(f *testing.F) {
	var quick int
	for i, r := range story(f) {
		r.Time.Nanos = []int32{0, 5, 120_000, 7_000_000, 999_999_999}[i%5]
		data, err := proto.Marshal(r)
		must(f, err)
		f.Add(data)
		if _, ok := evidence.QuickJSON(data); ok {
			quick++
		}
	}
	if quick < 20 {
		f.Errorf("only %d records take the short cut", quick)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		got, ok := evidence.QuickJSON(data)
		if !ok {
			return
		}
		r := &pb.Record{}
		must(t, proto.Unmarshal(data, r))
		if want, err := evidence.AppendJSON(nil, r); err != nil || !bytes.Equal(got, want) {
			t.Errorf("got  %s\nwant %s (%v)", got, want, err)
		}
	})
}
