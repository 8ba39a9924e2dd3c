package signing

import (
	"bytes"
	"context"
	"crypto/aes"
	"crypto/cipher"
	"encoding/pem"
	"errors"
	"io"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/purser/purser/adapters/pki"
	"github.com/purser/purser/fsm/trust"
)

// A sealed key is a PEM block with a random nonce, and then the key's own PEM under AES-256-GCM. The AES key
// is derived from Purser's signing key, the cluster's name and the class's name, so a seal opens nowhere else.

var errSealed = errors.New("has a sealed key that Purser cannot open, since it is damaged, " +
	"or was sealed under another signing key, cluster name or class")

func (c *Class) ciphers() (all []cipher.AEAD) {
	for _, secret := range c.env.Keys.Derive("purser sealed key v1 " + c.spec.ID()) {
		block, _ := aes.NewCipher(secret) // these fail only for a wrong size
		aead, _ := cipher.NewGCM(block)
		all = append(all, aead)
	}
	return all
}

func (c *Class) seal(keyPEM []byte) ([]byte, error) {
	aead := c.ciphers()[0]
	nonce := make([]byte, aead.NonceSize())
	if _, err := io.ReadFull(c.env.Entropy, nonce); err != nil {
		return nil, err
	}
	return pem.EncodeToMemory(&pem.Block{Type: pki.SealedKeyBlock, Bytes: aead.Seal(nonce, nonce, keyPEM, nil)}), nil
}

// unseal returns a key that is not sealed as it is.
func (c *Class) unseal(stored []byte) (keyPEM []byte, _ trust.Seal, _ error) {
	block, _ := pem.Decode(stored)
	if block == nil || block.Type != pki.SealedKeyBlock {
		return stored, trust.Clear, nil
	}
	seal := trust.Sealed
	for _, aead := range c.ciphers() {
		if n := aead.NonceSize(); len(block.Bytes) > n {
			if keyPEM, err := aead.Open(nil, block.Bytes[:n], block.Bytes[n:], nil); err == nil {
				return keyPEM, seal, nil
			}
		}
		seal = trust.SealedByRetiredKey
	}
	return nil, trust.Sealed, errSealed
}

func (s *Snapshot) reseal(ctx context.Context, e trust.Reseal) error {
	secret, err := s.withKey(s.secrets[e.Secret], s.pairs[e.Secret], !e.Clear)
	if err != nil {
		return err
	}
	return s.putSecret(ctx, secret)
}

// withKey returns a copy of the Secret with the pair's private key.
func (s *Snapshot) withKey(secret *corev1.Secret, pair pki.Pair, sealed bool) (*corev1.Secret, error) {
	_, keyPEM, err := pair.PEM()
	if err == nil && sealed {
		keyPEM, err = s.class.seal(keyPEM)
	}
	if err != nil {
		return nil, err
	}
	if secret = secret.DeepCopy(); secret.Data == nil {
		secret.Data = map[string][]byte{}
	}
	if sealed { // kubectl apply keeps a copy of the data there
		delete(secret.Annotations, corev1.LastAppliedConfigAnnotation)
	}
	_, keyKey := pairKeys(secret.Name)
	secret.Data[keyKey] = keyPEM
	return secret, nil
}

// holdsOwnKey reports whether data has Purser's signing key, whose text starts with the name and hash of its public
// key.
func (c *Class) holdsOwnKey(data []byte) bool {
	name, rest, _ := strings.Cut(c.env.Keys.Public()[0], "+")
	hash, _, _ := strings.Cut(rest, "+")
	return bytes.Contains(data, []byte("PRIVATE+KEY+"+name+"+"+hash+"+"))
}
