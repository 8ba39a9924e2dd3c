package evidence_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"unicode/utf16"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/purser/purser/fsm/logbook"
	pb "github.com/purser/purser/proto/purser/v1"
	"github.com/purser/purser/store/evidence"
)

// edits change the actor in a record's readable part, its bytes, or both.
var edits = map[string]func(t *testing.T, r *pb.Record, data *[]byte){
	"readable": func(_ *testing.T, r *pb.Record, _ *[]byte) { r.Actor.Name = "other" },
	"bytes":    func(t *testing.T, r *pb.Record, data *[]byte) { editBoth(t, proto.CloneOf(r), data) },
	"both":     editBoth,
}

func editBoth(t *testing.T, r *pb.Record, data *[]byte) {
	r.Actor.Name = "other"
	var err error
	*data, err = proto.Marshal(r)
	must(t, err)
}

func edited[M proto.Message](t *testing.T, text string, m M, edit func(M)) string {
	must(t, protojson.Unmarshal([]byte(text), m))
	edit(m)
	data, err := evidence.AppendJSON(nil, m)
	must(t, err)
	return string(data) + "\n"
}

func TestEachTamperingOfAnExport(t *testing.T) {
	s := newServer(t, newSigner(t), story(t))
	lines := slices.Collect(strings.Lines(s.export()))
	verify := func(parts ...[]string) error { return s.verify(strings.Join(slices.Concat(parts...), ""), nil) }
	must(t, verify(lines))
	records := len(lines) - 1
	at := func(i int) string { return fmt.Sprintf("line %d ", i+1) }
	for i := range records {
		before, it, after := lines[:i], lines[i:i+1], lines[i+1:]
		for name, edit := range edits {
			want := []string{at(i), "one was edited"}
			if name == "both" {
				want = []string{at(records), "do not hash to its root"}
			}
			line := edited(t, it[0], &pb.ExportLine{}, func(l *pb.ExportLine) { edit(t, l.GetRecord(), &l.Bytes) })
			refuses(t, verify(before, []string{line}, after), want...)
		}
		refuses(t, verify(before, after), at(i), fmt.Sprintf("record %d", i+1))
		refuses(t, verify(before, it, it, after), at(i+1))
		refuses(t, verify(before, after[:1], it, after[1:]), at(i))
		refuses(t, verify(before, it), fmt.Sprintf("ends after record %d with no checkpoint", i+1))
		refuses(t, verify(before, []string{it[0][:len(it[0])/2]}), at(i), "cut short")
		refuses(t, verify(before, lines[records:]), fmt.Sprintf("record %d and all after it were cut off", i+1))
		// It means the same to protojson, and hides the state from a query.
		refuses(t, verify(before, []string{strings.Replace(it[0], `"toState"`, `"to_state"`, 1)}, after), at(i), "spells")
		refuses(t, verify(before, []string{strings.Replace(it[0], `"record"`, `"recorx"`, 1)}, after), at(i))
		// jq would show the second.
		refuses(t, verify(before, []string{strings.Replace(it[0], `,"bytes"`, `,"record":{},"bytes"`, 1)}, after), at(i))
	}
	refuses(t, verify(lines, lines[:1]), at(records + 1)[:7], "after the checkpoint")
	refuses(t, verify(lines[:records], []string{strings.Replace(lines[records], `\n26\n`, `\n25\n`, 1)}),
		"signature is wrong")
	refuses(t, newServer(t, newSigner(t), nil).verify(s.export(), nil), "signed by another key: "+s.Key().ID())
}

func TestEachTamperingOfAReceipt(t *testing.T) {
	records := story(t)
	s := newServer(t, newSigner(t), records[:15])
	earlier := &pb.Receipt{}
	must(t, protojson.Unmarshal([]byte(s.receipt()), earlier))
	s.add(records[15:]...)
	text := s.receipt()
	verify := func(edit func(*pb.Receipt)) error { return s.verify(edited(t, text, &pb.Receipt{}, edit), nil) }
	var count int
	must(t, verify(func(r *pb.Receipt) { count = len(r.GetRecords()) }))
	if count != 9 || strings.Contains(text, "class/") {
		t.Fatalf("it has %d records, or some of another stream", count)
	}
	at := func(i int) string { return fmt.Sprintf("records[%d]", i) }
	for i := range count {
		for _, edit := range edits {
			refuses(t, verify(func(r *pb.Receipt) { edit(t, r.Records[i].GetRecord(), &r.Records[i].Bytes) }), at(i), "edited")
		}
		refuses(t, verify(func(r *pb.Receipt) { r.Records[i].Proof[0][0] ^= 1 }), at(i), "proof")
		refuses(t, verify(func(r *pb.Receipt) { r.Records = slices.Delete(r.Records, i, i+1) }), at(i))
		refuses(t, verify(func(r *pb.Receipt) { r.Records = slices.Insert(r.Records, i, r.Records[i]) }), at(i+1))
		refuses(t, verify(func(r *pb.Receipt) { r.Records = r.Records[:i] }), at(i), "cut off")
		if i > 0 {
			refuses(t, verify(func(r *pb.Receipt) { slices.Reverse(r.Records[i-1 : i+1]) }), at(i-1))
		}
	}
	refuses(t, verify(func(r *pb.Receipt) { r.Records, r.Statement = r.Records[:3], earlier.GetStatement() }),
		"the statement", "at this checkpoint")
	refuses(t, verify(func(r *pb.Receipt) { r.Statement = strings.Replace(r.GetStatement(), "\n9\n", "\n8\n", 1) }),
		"the statement", "signature is wrong")
	refuses(t, verify(func(r *pb.Receipt) { r.Statement = r.GetCheckpoint() }), "the statement")
	refuses(t, verify(func(r *pb.Receipt) { r.Checkpoint = r.GetStatement() }), "not a signed checkpoint")
	refuses(t, s.verify(text[:len(text)/2], nil), "cut short")
	refuses(t, newServer(t, newSigner(t), nil).verify(text, nil), "the checkpoint", "signed by another key")
}

func TestASignatureDoesNotMakeItLegal(t *testing.T) {
	for want, edit := range map[string]func(r *pb.Record) (keep bool){
		`"prove" cannot lead from "LeavesRegenerated" to "Revoked"`: func(r *pb.Record) bool {
			if r.GetEvent() == "prove" {
				r.FromState = "LeavesRegenerated"
			}
			return r.GetEvent() != "prune"
		},
		// The table has this edge, for the emergency order.
		"has not passed the prune": func(r *pb.Record) bool {
			if r.GetEvent() == "prove" {
				r.FromState = "SignerTrusted"
			}
			return !slices.Contains([]string{"regenerate-leaves", "intend-prune", "prune"}, r.GetEvent())
		},
	} {
		s := newServer(t, newSigner(t), slices.DeleteFunc(story(t), func(r *pb.Record) bool { return !edit(r) }))
		refuses(t, s.verify(s.export(), nil), fmt.Sprintf("(record %d)", s.journal.Size()), "illegal transition", want)
		refuses(t, s.verify(s.receipt(), nil), "illegal transition", want)
	}
}

// A newer Purser's field may qualify the result. Deleting it from the readable part needs no key.
func TestAReceiptCannotHideAFieldInItsBytes(t *testing.T) {
	for name, holder := range map[string]func(*pb.Record) proto.Message{
		"in the record": func(r *pb.Record) proto.Message { return r },
		"in a time":     func(r *pb.Record) proto.Message { return r.GetRevocation().GetRound().GetStartTime() },
		"in a list":     func(r *pb.Record) proto.Message { return r.GetRevocation().GetRound().GetReplicas()[0] },
	} {
		t.Run(name, func(t *testing.T) {
			records := story(t)
			prove := records[slices.IndexFunc(records, func(r *pb.Record) bool { return r.GetEvent() == "prove" })]
			holder(prove).ProtoReflect().SetUnknown(append(protowire.AppendTag(nil, 999, protowire.VarintType), 1))
			s := newServer(t, newSigner(t), records)
			refuses(t, s.verify(s.receipt(), nil), "records[8]", "from a newer Purser")
		})
	}
}

func opening(r *pb.Record) *pb.Record {
	r.Machine, r.ToState = "log", "Open"
	return r
}

func TestSince(t *testing.T) {
	records, signer := story(t), newSigner(t)
	s := newServer(t, signer, nil)
	empty := s.checkpoint()
	must(t, s.verify(s.export(), empty))
	s.add(records[:15]...)
	early, olderExport, olderReceipt := s.checkpoint(), s.export(), s.receipt()
	s.add(records[15:20]...)
	late := s.checkpoint()
	must(t, errors.Join(s.verify(s.export(), empty), s.verify(s.export(), early), s.verify(s.export(), late),
		s.verify(s.receipt(), late)))
	refuses(t, s.verify(olderExport, late), "ends at record 15", "the file is older")
	refuses(t, s.verify(olderReceipt, late), "the file is older")
	refuses(t, s.verify(s.export(), newServer(t, newSigner(t), records[:15]).checkpoint()), "the earlier checkpoint",
		"signed by another key")
	if err := s.verify(s.receipt(), early); !errors.Is(err, evidence.ErrUnreadable) {
		t.Errorf("a receipt cannot show that it extends a checkpoint, but got %v", err)
	}

	restored := newServer(t, signer, records[:15])
	restored.add(opening(logbook.Restore(early.Proto(), late.Proto())))
	refuses(t, restored.verify(restored.export(), late), "records were lost", "see record 16",
		"restored from a backup of size 15")
	restored.add(records[15:19]...)
	forked := restored.checkpoint()
	restored.add(records[19:]...)
	refuses(t, restored.verify(restored.export(), late), "has forked", "see record 16")
	must(t, restored.verify(restored.export(), early))

	s.add(opening(logbook.Restore(forked.Proto(), nil))) // of the right size, or the journal would not store it
	refuses(t, s.verify(s.export(), nil), "(record 21)", "not the records before it")

	rekeyed := newServer(t, newSigner(t), records[:15])
	rekeyed.add(opening(logbook.ReplaceKey(signer.Key().ID(), "", rekeyed.Key().String(), "")))
	must(t, rekeyed.verify(rekeyed.export(), early))
}

func TestFilesAsPeoplePassThemOn(t *testing.T) {
	s := newServer(t, newSigner(t), story(t))
	windows := func(text string) string { return "\uFEFF" + strings.ReplaceAll(text, "\n", "\r\n") }
	for name, save := range map[string]func(string) string{
		"BOM and CRLF":    windows,
		"trailing spaces": func(text string) string { return strings.ReplaceAll(text, "\n", " \n") },
		"no last newline": strings.TrimSpace,
		"blank lines":     func(text string) string { return "\n" + text + "\n\n" },
		"UTF-16": func(text string) string {
			var data []byte
			for _, unit := range utf16.Encode([]rune(windows(text))) {
				data = append(data, byte(unit), byte(unit>>8))
			}
			return string(data)
		},
	} {
		key, keyErr := evidence.ReadKey(strings.NewReader(save(s.Key().String() + "\n")))
		since, sinceErr := evidence.ReadCheckpoint(strings.NewReader(save(s.checkpoint().Note)))
		if err := errors.Join(keyErr, sinceErr, s.verify(save(s.export()), since),
			s.verify(save(s.receipt()), since)); err != nil || key.ID() != s.Key().ID() {
			t.Errorf("%s: %v", name, err)
		}
		for _, file := range []string{s.export(), s.receipt()} {
			refuses(t, s.verify(save(strings.Replace(file, "laptop stolen", "routine", 1)), since), "edited")
		}
	}
	for _, file := range []string{s.export(), s.receipt()} {
		var sorted strings.Builder // as by jq --sort-keys --compact-output
		for decoder := json.NewDecoder(strings.NewReader(file)); decoder.More(); {
			var value any
			must(t, decoder.Decode(&value))
			must(t, json.NewEncoder(&sorted).Encode(value))
		}
		must(t, s.verify(sorted.String(), nil))
		if strings.ContainsAny(file, "\u202e\x7f") {
			t.Error("the file can steer a terminal")
		}
	}
}

// endless is a file that a reader without a limit would never finish.
type endless struct{}

func (endless) Read(p []byte) (int, error) { return copy(p, strings.Repeat("A", len(p))), nil }

func TestWrongKindsAndLimits(t *testing.T) {
	s := newServer(t, newSigner(t), nil)
	path := filepath.Join(t.TempDir(), "key")
	_, err := evidence.CreateSigner(path)
	must(t, err)
	private, err := os.ReadFile(path)
	must(t, err)
	text := strings.NewReader
	verify := func(r io.Reader) error { _, err := evidence.Verify(r, evidence.Options{Key: s.Key()}); return err }
	key := func(r io.Reader) error { _, err := evidence.ReadKey(r); return err }
	checkpoint := func(r io.Reader) error { _, err := evidence.ReadCheckpoint(r); return err }
	for _, c := range []struct {
		err  error
		want string
	}{
		{verify(text("")), "neither an export nor a receipt"},
		{verify(endless{}), "neither"},
		{verify(text(`{"apiVersion": "v1"}`)), "neither"},
		{verify(text(s.checkpoint().Note)), "neither"},
		{verify(io.MultiReader(text(`{"record":"`), endless{})), "line 1 (record 1): the line is longer than 32 MiB"},
		{verify(io.MultiReader(text(`{"records":[{"record":"`), endless{})), "the limit for a receipt"},
		{key(endless{}), "the limit for a key"},
		{key(text(string(private))), "the file is the private signing key"},
		{key(text(s.export())), "not a verifier key"},
		{checkpoint(endless{}), "the limit for a checkpoint"},
		{checkpoint(text(string(private))), "not a signed checkpoint"},
	} {
		if !errors.Is(c.err, evidence.ErrUnreadable) || !strings.Contains(c.err.Error(), c.want) ||
			strings.Contains(c.err.Error(), "PRIVATE") {
			t.Errorf("got %v\nwant unreadable, with %q", c.err, c.want)
		}
	}
}
