package evidence_test

import (
	"crypto/rand"
	"errors"
	"strings"
	"testing"

	cosignature "github.com/transparency-dev/formats/note"
	"golang.org/x/mod/sumdb/note"

	"github.com/purser/purser/fsm/logbook"
	"github.com/purser/purser/store/evidence"
)

// witness cosigns whatever it is given, as one that was fooled would.
type witness struct {
	*evidence.Witness
	private string
}

func newWitness(t testing.TB, name string) witness {
	private, public, err := note.GenerateKey(rand.Reader, name)
	must(t, err)
	public, err = cosignature.VKeyToCosignatureV1(public)
	must(t, err)
	key, err := evidence.ParseWitness(public)
	must(t, err)
	return witness{key, private}
}

// cosigned returns the log's export, under an origin.
func (s *server) cosigned(origin string, witnesses ...witness) string {
	head, err := s.CheckpointAs(origin, s.journal.Tree())
	must(s.t, err)
	text, _, _ := strings.Cut(head.Note, "\n—")
	for _, w := range witnesses {
		signer, err := cosignature.NewSignerForCosignatureV1(w.private)
		must(s.t, err)
		signed, err := note.Sign(&note.Note{Text: text}, signer)
		must(s.t, err)
		head.Note += string(signed[len(text)+1:])
	}
	var out strings.Builder
	must(s.t, evidence.WriteExport(s.t.Context(), &out, s.journal, head))
	return out.String()
}

func (s *server) require(file, origin string, witnesses ...witness) error {
	options := evidence.Options{Key: s.Key(), Origin: origin}
	for _, w := range witnesses {
		options.Witnesses = append(options.Witnesses, w.Witness)
	}
	_, err := evidence.Verify(strings.NewReader(file), options)
	return err
}

func TestEachWitnessMustHaveCosigned(t *testing.T) {
	s, one, two := newServer(t, newSigner(t), story(t)), newWitness(t, "one"), newWitness(t, "two")
	must(t, s.require(s.cosigned("purser/test", two, one), "purser/test", one, two, one))
	refuses(t, s.require(s.cosigned("purser/test", one), "", one, two), two.ID(), "has not cosigned")
	refuses(t, s.require(s.cosigned("purser/test", newWitness(t, "one")), "", one), one.ID(), "has not cosigned")
	refuses(t, s.require(s.export(), "purser/other"), "another log")
}

func TestTheLargestCheckpointCanBeRead(t *testing.T) {
	s := newServer(t, newSigner(t), story(t))
	var all []witness
	for range evidence.MaxWitnesses {
		private, public, err := cosignature.GenerateMLDSAKey(strings.Repeat("w", 255))
		must(t, err)
		key, err := evidence.ParseWitness(public)
		must(t, err)
		all = append(all, witness{key, private})
	}
	file := s.cosigned("purser/test", all...)
	_, err := evidence.LastCheckpoint(strings.NewReader(file), int64(len(file)))
	must(t, errors.Join(err, s.require(file, "", all...)))
}

func TestAnOriginNamesTheLastRestore(t *testing.T) {
	s, w := newServer(t, newSigner(t), story(t)[:15]), newWitness(t, "one")
	refuses(t, s.require(s.cosigned("purser/test/restore-9-0123456789abcdef"), ""), "the log has none")
	restore := func(from string) string {
		record := opening(logbook.Restore(s.journal.Tree().Proto(), nil))
		record.FromState = from
		s.add(record)
		for r, err := range s.journal.Range(t.Context(), s.journal.Size()-1, s.journal.Size()) {
			must(t, err)
			return evidence.OriginAfter(r)
		}
		return ""
	}
	first, second := restore(""), restore("Open")
	must(t, errors.Join(s.require(s.export(), ""), s.require(s.cosigned(second, w), ""),
		s.require(s.cosigned(second, w), second, w)))
	refuses(t, s.require(s.cosigned(second, w), "", w), "restore at record 17", second)
	refuses(t, s.require(s.cosigned(second, w), first, w), "restore at record 17", second)
	foreign := s.require(s.cosigned(second, w), "purser/other", w)
	if refuses(t, foreign, "it is of another log"); foreign != nil && strings.Contains(foreign.Error(), "--origin") {
		t.Errorf("the auditor is told how to accept another log: %v", foreign)
	}
	for _, earlier := range []string{"purser/test", first} {
		refuses(t, s.require(s.cosigned(earlier, w), earlier, w), "hides the log's last restore", "record 17")
	}
}

func TestWitnessFiles(t *testing.T) {
	w := newWitness(t, "one.example.com/#1")
	one, two := w.String(), newWitness(t, "two").String()
	for _, file := range []string{
		one + "\n" + two,
		"\uFEFF# ours\r\n  " + one + "  # since May\r\n\r\n\uFEFF" + two + "\r\n",
		"# ours\r" + one + "\r" + two,
	} {
		keys, err := evidence.ReadWitnesses(strings.NewReader(file))
		if err != nil || len(keys) != 2 || keys[0].String() != one || keys[1].String() != two {
			t.Errorf("%q gives %v, %v", file, keys, err)
		}
	}
	for file, want := range map[string]string{
		"# " + one:                             "has no key",
		one + "\n\n" + two[:len(two)-4]:        "line 3: it is not a log witness's verifier key",
		strings.Replace(one, "one", "eno", 1):  "does not match its hash",
		strings.Replace(one, "one", "\x1b", 1): "it is not a log witness's",
		w.private:                              "it is a private key",
		newSigner(t).Key().String():            "it is Purser's own key",
		strings.Repeat(one+"\n", 9):            "line 9: the file has more than 8 keys",
		strings.Repeat("#\n", 40_000):          "larger than 64 KiB",
	} {
		_, err := evidence.ReadWitnesses(strings.NewReader(file))
		if !errors.Is(err, evidence.ErrUnreadable) || !strings.Contains(err.Error(), want) ||
			strings.Contains(err.Error(), "+") != strings.Contains(want, "is not a") {
			t.Errorf("%.200q gives %v, want %q", file, err, want)
		}
	}
}

func FuzzWitnesses(f *testing.F) {
	_, plain, err := note.GenerateKey(rand.Reader, "plain")
	must(f, err)
	_, quantum, err := cosignature.GenerateMLDSAKey("quantum")
	must(f, err)
	commented := "\uFEFF# ours\r\n" + newWitness(f, "one").String() + " # new\n" + plain
	for _, seed := range []string{plain, quantum, commented} {
		_, err := evidence.ReadWitnesses(strings.NewReader(seed))
		must(f, err) // the target passes on any file that is refused
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, file string) {
		keys, err := evidence.ReadWitnesses(strings.NewReader(file))
		if (err == nil) != (len(keys) > 0) || err != nil && !errors.Is(err, evidence.ErrUnreadable) {
			t.Fatalf("got %v, %v", keys, err)
		}
		for _, key := range keys {
			if again, err := evidence.ParseWitness(key.String()); err != nil || again.ID() != key.ID() ||
				strings.ContainsFunc(key.ID(), evidence.Steers) {
				t.Errorf("the key is %q (%v)", key, err)
			}
		}
	})
}
