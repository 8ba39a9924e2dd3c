package evidence

import (
	"crypto/ed25519"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"golang.org/x/mod/sumdb/note"
)

const (
	keyName       = "purser"
	privatePrefix = "PRIVATE+KEY+"
)

// Key is the public key that verifies a server's signatures.
type Key struct {
	verifier note.Verifier
	text     string
}

// ReadKey reads what Key.String wrote.
func ReadKey(r io.Reader) (*Key, error) {
	text, err := readSmall(r, "a key")
	if err != nil {
		return nil, err
	}
	if strings.HasPrefix(text, privatePrefix) {
		return nil, unreadablef("the file is the private signing key, which must stay with the server: " +
			"use what purser audit key prints")
	}
	verifier, err := note.NewVerifier(text)
	if err != nil {
		return nil, unreadablef("the file is not a verifier key: use what purser audit key prints without -o")
	}
	return &Key{verifier, text}, nil
}

func (k *Key) String() string { return k.text }

// ID is the short name by which signatures refer to the key.
func (k *Key) ID() string { return keyID(k.verifier.Name(), k.verifier.KeyHash()) }

func keyID(name string, hash uint32) string { return fmt.Sprintf("%s+%08x", name, hash) }

// Signer holds a private signing key, in a form that does not print.
type Signer struct {
	sign func(text string) ([]byte, error)
	key  *Key
	// private returns the lines of the key's file: the key, and then those that it has replaced, newest first.
	private func() []string
}

// maxRetired is how many replacements a cluster may miss, and still have its seals opened and its agents moved on.
const maxRetired = 3

// CreateSigner writes a new key to a new file with mode 0600, and syncs the file. It never leaves a partial file.
func CreateSigner(path string) (*Signer, error) { return (*Signer)(nil).CreateSuccessor(path) }

// CreateSuccessor is CreateSigner with a file that also keeps s, which may be nil, as a retired key.
func (s *Signer) CreateSuccessor(path string) (*Signer, error) {
	private, _, err := note.GenerateKey(rand.Reader, keyName)
	if err != nil {
		return nil, err
	}
	if s != nil {
		retired := s.private()
		private += "\n" + strings.Join(retired[:min(len(retired), maxRetired)], "\n")
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600) //nolint:gosec // the user names it
	if err != nil {
		return nil, err
	}
	_, err = fmt.Fprintln(file, private)
	if err := errors.Join(err, file.Sync(), file.Close()); err != nil {
		return nil, errors.Join(err, os.Remove(path))
	}
	return ReadSigner(strings.NewReader(private))
}

// ReadSigner reads what CreateSigner wrote. Its errors never quote the input.
func ReadSigner(r io.Reader) (*Signer, error) {
	text, err := readSmall(r, "a key")
	if err != nil {
		return nil, err
	}
	lines := strings.Fields(text)
	var first *Signer
	for _, line := range slices.Backward(lines) {
		if first, err = parseSigner(line); err != nil {
			return nil, err
		}
	}
	if first == nil {
		return nil, errNoSigningKey
	}
	first.private = func() []string { return lines }
	return first, nil
}

var errNoSigningKey = unreadablef("it is not a signing key")

// seedOf takes a key that note.NewSigner accepts. Its text is PRIVATE+KEY+NAME+HASH+BASE64,
// and BASE64 holds one byte for the algorithm, and then the seed.
func seedOf(private string) []byte {
	data, _ := base64.StdEncoding.DecodeString(strings.SplitN(private, "+", 5)[4])
	return data[1:]
}

func parseSigner(private string) (*Signer, error) {
	signer, err := note.NewSigner(private)
	if err != nil {
		return nil, errNoSigningKey
	}
	pair := ed25519.NewKeyFromSeed(seedOf(private))
	public, err := note.NewEd25519VerifierKey(signer.Name(), ed25519.PublicKey(pair[ed25519.SeedSize:]))
	if err != nil {
		return nil, err
	}
	key, err := ReadKey(strings.NewReader(public))
	sign := func(text string) ([]byte, error) { return note.Sign(&note.Note{Text: text}, signer) }
	return &Signer{key: key, sign: sign}, err
}

// Key returns the public key.
func (s *Signer) Key() *Key { return s.key }
