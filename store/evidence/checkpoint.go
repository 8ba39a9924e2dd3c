package evidence

import (
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"

	"golang.org/x/mod/sumdb/note"
	"golang.org/x/mod/sumdb/tlog"

	pb "github.com/purser/purser/proto/purser/v1"
	"github.com/purser/purser/store"
)

// originPrefix starts a checkpoint's first line, and never a statement's.
const originPrefix = "purser/"

// signed is a note whose signature may not have been checked yet.
type signed struct {
	// Note is the whole text, with its signature.
	Note string
	// KeyID names the key that the note claims as its signer.
	KeyID string
	lines []string
}

func parseSigned(text string) (signed, bool) {
	var unverified *note.UnverifiedNoteError
	if _, err := note.Open([]byte(text), note.VerifierList()); !errors.As(err, &unverified) {
		return signed{}, false
	}
	first, body := unverified.Note.UnverifiedSigs[0], strings.TrimSuffix(unverified.Note.Text, "\n")
	return signed{Note: text, KeyID: keyID(first.Name, first.Hash), lines: strings.Split(body, "\n")}, true
}

// ErrOtherKey says that a note was signed by a different key than the expected key.
var ErrOtherKey = errors.New("another key")

// Check verifies the signature.
func (s signed) Check(key *Key) error {
	_, err := note.Open([]byte(s.Note), note.VerifierList(key.verifier))
	switch {
	case errors.As(err, new(*note.UnverifiedNoteError)):
		return fmt.Errorf("the note is signed by %w: %.80s, not %s", ErrOtherKey, s.KeyID, key.ID())
	case err != nil:
		return errors.New("the signature is wrong")
	}
	return nil
}

// Checkpoint is a signed head of a log, in the C2SP tlog-checkpoint layout.
type Checkpoint struct {
	store.Tree
	signed
}

// Message returns the checkpoint as the API shows it.
func (c *Checkpoint) Message() *pb.Checkpoint {
	return &pb.Checkpoint{Note: c.Note, LogId: c.LogID, Size: c.Size, Root: c.Root[:]}
}

// Checkpoint signs a tree.
func (s *Signer) Checkpoint(tree store.Tree) (*Checkpoint, error) {
	text, err := s.sign(treeText(tree))
	if err != nil {
		return nil, err
	}
	return parseCheckpoint(string(text))
}

func treeText(tree store.Tree) string {
	return fmt.Sprintf("%s%s\n%d\n%s\n", originPrefix, tree.LogID, tree.Size, tree.Root)
}

// ReadCheckpoint reads a checkpoint, and does not check its signature.
func ReadCheckpoint(r io.Reader) (*Checkpoint, error) {
	text, err := readSmall(r, "a checkpoint")
	if err != nil {
		return nil, err
	}
	c, err := parseCheckpoint(text + "\n")
	if err != nil {
		return nil, unreadablef("%w: use what purser audit checkpoint prints without -o", err)
	}
	return c, nil
}

var errNoCheckpoint = errors.New("the text is not a signed checkpoint")

func parseCheckpoint(text string) (*Checkpoint, error) {
	s, ok := parseSigned(text)
	if !ok || len(s.lines) != 3 {
		return nil, errNoCheckpoint
	}
	logID, ours := strings.CutPrefix(s.lines[0], originPrefix)
	size, sizeErr := strconv.ParseUint(s.lines[1], 10, 62)
	root, rootErr := tlog.ParseHash(s.lines[2])
	if !ours || sizeErr != nil || rootErr != nil {
		return nil, errNoCheckpoint
	}
	return &Checkpoint{store.Tree{LogID: logID, Size: size, Root: root}, s}, nil
}

// openCheckpoint parses a file's checkpoint, and checks it if there is a key.
func openCheckpoint(text string, key *Key) (*Checkpoint, error) {
	c, err := parseCheckpoint(text)
	if err == nil && key != nil {
		err = c.Check(key)
	}
	return c, err
}
