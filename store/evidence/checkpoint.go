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

// signed is a note whose signature may not have been checked yet.
type signed struct {
	// Note is the whole text, with its signature.
	Note string
	// KeyID names the key that the note claims as its signer.
	KeyID string
	// text is what the signatures cover.
	text       string
	signatures int
}

func parseSigned(text string) (signed, bool) {
	var unverified *note.UnverifiedNoteError
	if _, err := note.Open([]byte(text), note.VerifierList()); !errors.As(err, &unverified) {
		return signed{}, false
	}
	body, all := unverified.Note.Text, unverified.Note.UnverifiedSigs
	return signed{Note: text, KeyID: keyID(all[0].Name, all[0].Hash), text: body, signatures: len(all)}, true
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
	Origin string
	// RestoreSeq is the record of the restore that the origin names, or 0.
	RestoreSeq uint64
	signed
}

// Message returns the checkpoint as the API shows it.
func (c *Checkpoint) Message() *pb.Checkpoint {
	return &pb.Checkpoint{Note: c.Note, LogId: c.LogID, Size: c.Size, Root: c.Root[:]}
}

// Checkpoint signs a tree, under its log's first origin.
func (s *Signer) Checkpoint(tree store.Tree) (*Checkpoint, error) {
	return s.CheckpointAs(Origin(tree.LogID), tree)
}

// CheckpointAs signs a tree, under an origin of its log.
func (s *Signer) CheckpointAs(origin string, tree store.Tree) (*Checkpoint, error) {
	text, err := s.sign(treeText(origin, tree))
	if err != nil {
		return nil, err
	}
	return parseCheckpoint(string(text))
}

func treeText(origin string, tree store.Tree) string {
	return fmt.Sprintf("%s\n%d\n%s\n", origin, tree.Size, tree.Root)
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
	if !ok || strings.Count(s.text, "\n") != 3 {
		return nil, errNoCheckpoint
	}
	lines := strings.Split(s.text, "\n")
	logID, restoreSeq, ours := parseOrigin(lines[0])
	size, sizeErr := strconv.ParseUint(lines[1], 10, 62)
	root, rootErr := tlog.ParseHash(lines[2])
	if !ours || sizeErr != nil || rootErr != nil {
		return nil, errNoCheckpoint
	}
	return &Checkpoint{store.Tree{LogID: logID, Size: size, Root: root}, lines[0], restoreSeq, s}, nil
}

// openCheckpoint parses a file's checkpoint, and checks it if there is a key.
func openCheckpoint(text string, key *Key) (*Checkpoint, error) {
	c, err := parseCheckpoint(text)
	if err == nil && key != nil {
		err = c.Check(key)
	}
	return c, err
}
