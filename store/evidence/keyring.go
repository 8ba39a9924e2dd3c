package evidence

import (
	"crypto/hkdf"
	"crypto/sha256"

	"golang.org/x/mod/sumdb/note"
)

// Keyring is the signing key with those that it has replaced, for uses other than evidence. It does not print.
// Its methods list the present key first.
type Keyring struct {
	public  []string
	signers func() []note.Signer
	seeds   func() [][]byte
}

// Keyring returns the keys of the signer's file.
func (s *Signer) Keyring() *Keyring {
	var signers []note.Signer
	var seeds [][]byte
	k := &Keyring{signers: func() []note.Signer { return signers }, seeds: func() [][]byte { return seeds }}
	for _, private := range s.private() { // ReadSigner has checked each
		parsed, _ := parseSigner(private)
		signer, _ := note.NewSigner(private)
		k.public, signers, seeds = append(k.public, parsed.key.text), append(signers, signer), append(seeds, seedOf(private))
	}
	return k
}

// Public returns the verifier keys.
func (k *Keyring) Public() []string { return k.public }

// Sign returns a note with a signature of each key. The text's first line must tell it from a checkpoint.
func (k *Keyring) Sign(text string) ([]byte, error) {
	return note.Sign(&note.Note{Text: text}, k.signers()...)
}

// Derive returns a 256-bit secret of each key, for one purpose.
func (k *Keyring) Derive(purpose string) (secrets [][]byte) {
	for _, seed := range k.seeds() {
		secret, _ := hkdf.Key(sha256.New, seed, nil, purpose, sha256.Size) // it fails only for a wrong length
		secrets = append(secrets, secret)
	}
	return secrets
}
