package evidence

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	cosignature "github.com/transparency-dev/formats/note"
	"golang.org/x/mod/sumdb/note"
	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/purser/purser/proto/purser/v1"
)

const (
	// MaxWitnesses keeps a checkpoint within half of maxNoteSize, even if each cosignature is ML-DSA.
	MaxWitnesses   = 8
	maxWitnessName = 255
)

// Witness is the public key of a log witness, which verifies C2SP tlog-cosignatures.
type Witness struct {
	verifier note.Verifier
	text     string
}

// ParseWitness parses a verifier key. Its errors never quote the text, which may be a private key.
func ParseWitness(text string) (*Witness, error) {
	text = strings.TrimSpace(text)
	verifier, err := cosignature.NewVerifierForCosignatureV1(text)
	switch {
	case strings.HasPrefix(text, privatePrefix):
		return nil, errors.New("it is a private key: use the log witness's verifier key")
	case err != nil || len(verifier.Name()) > maxWitnessName || strings.ContainsFunc(text, Steers):
		return nil, errors.New("it is not a log witness's verifier key, which has the form NAME+HASH+KEY")
	case verifier.Name() == keyName:
		return nil, errors.New("it is Purser's own key: get the log witness's key from the witness's operator")
	}
	w := &Witness{verifier, text}
	// Some witnesses publish their key as a plain Ed25519 key, whose hash is not that of their cosignatures.
	if _, err := note.NewVerifier(text); err != nil && !strings.HasPrefix(text, w.ID()+"+") {
		return nil, errors.New("the key does not match its hash: copy it again")
	}
	return w, nil
}

// ReadWitnesses reads a file with one verifier key a line. A word that starts with # starts a comment.
func ReadWitnesses(r io.Reader) (witnesses []*Witness, _ error) {
	data, err := readAll(decodeText(r), maxNoteSize, "log witnesses' keys")
	if err != nil {
		return nil, err
	}
	// Joining files that were saved on Windows leaves a byte order mark before each.
	lines := strings.NewReplacer("\uFEFF", "", "\r\n", "\n", "\r", "\n").Replace(string(data))
	number := 0
	for line := range strings.Lines(lines) {
		number++
		for word := range strings.FieldsSeq(line) {
			if strings.HasPrefix(word, "#") {
				break
			}
			w, err := ParseWitness(word)
			if err != nil {
				return nil, unreadablef("line %d: %w", number, err)
			}
			if witnesses = append(witnesses, w); len(witnesses) > MaxWitnesses {
				return nil, unreadablef("line %d: the file has more than %d keys, the limit", number, MaxWitnesses)
			}
		}
	}
	if len(witnesses) == 0 {
		return nil, unreadablef("the file has no key: put a log witness's verifier key in it")
	}
	return witnesses, nil
}

func (w *Witness) String() string { return w.text }

// ID is the short name by which cosignatures refer to the key.
func (w *Witness) ID() string { return keyID(w.verifier.Name(), w.verifier.KeyHash()) }

// Cosignature is a witness's verified signature of one checkpoint.
type Cosignature struct {
	*pb.Cosignature
	line string
}

var errNotCosigned = errors.New("there is no cosignature")

// Cosignature finds and verifies a witness's signature, in the checkpoint or in the signature lines that follow.
func (c *Checkpoint) Cosignature(w *Witness, lines string) (*Cosignature, error) {
	opened, err := note.Open([]byte(c.Note+lines), note.VerifierList(w.verifier))
	if errors.As(err, new(*note.UnverifiedNoteError)) {
		return nil, errNotCosigned
	} else if err != nil {
		return nil, errors.New("the cosignature is wrong")
	}
	signature := opened.Sigs[0]
	when, err := cosignature.CoSigV1Timestamp(signature)
	stamp := timestamppb.New(when)
	switch {
	case opened.Text != c.text:
		return nil, errors.New("the cosignature is of another text")
	case err != nil || when.Unix() <= 0 || !stamp.IsValid():
		return nil, errors.New("the cosignature has no valid time")
	}
	line := fmt.Sprintf("— %s %s\n", signature.Name, signature.Base64)
	return &Cosignature{&pb.Cosignature{Witness: w.ID(), Time: stamp}, line}, nil
}

// With returns the checkpoint with one more cosignature.
func (c *Checkpoint) With(s *Cosignature) *Checkpoint {
	with := *c
	with.Note += s.line
	with.signatures++
	return &with
}

// checkWitnesses requires a cosignature of each witness. The checkpoint covers every record of the file.
func (v *verifier) checkWitnesses() error {
	var seen []string
	for _, w := range v.Witnesses {
		s, err := v.Checkpoint.Cosignature(w, "")
		switch {
		case errors.Is(err, errNotCosigned):
			return fmt.Errorf("log witness %s has not cosigned the file: the witness was down or not set up when the file "+
				"was made, or it refused a rewritten log. Ask the operator for a new file, and for the output of "+
				"purser audit witnesses. Trust the records only once a file has the cosignature", w.ID())
		case err != nil:
			return fmt.Errorf("log witness %s has not cosigned these records: %w, so the log was rewritten and signed "+
				"again, or the checkpoint was edited. Do not trust the file", w.ID(), err)
		case !slices.Contains(seen, w.ID()):
			seen, v.Cosignatures = append(seen, w.ID()), append(v.Cosignatures, s.Cosignature)
		}
	}
	v.UncheckedSignatures = max(0, v.Checkpoint.signatures-1-len(seen))
	return nil
}
