// Package pki mints and parses certificates, keys and bundles.
package pki

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"math/big"
	"time"

	"github.com/purser/purser/fsm/trust"
)

// Backdate lets a replica whose clock is behind accept a new certificate at once.
const Backdate = time.Hour

// Entropy is where keys and serial numbers come from. A simulation seeds it.
type Entropy interface {
	io.Reader
	NewKey(trust.KeyType) (crypto.Signer, error)
}

// SystemEntropy is the operating system's random source.
type SystemEntropy struct{}

func (SystemEntropy) Read(p []byte) (int, error) { return rand.Read(p) }

// NewKey makes a key.
func (SystemEntropy) NewKey(t trust.KeyType) (crypto.Signer, error) {
	if t == trust.RSA2048 {
		return rsa.GenerateKey(rand.Reader, 2048)
	}
	return ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
}

// SealedKeyBlock is the PEM type of a key that Purser has encrypted.
const SealedKeyBlock = "PURSER SEALED KEY"

// Pair is a certificate with its private key.
type Pair struct {
	Cert *trust.Cert
	key  crypto.Signer
}

// Format prints the certificate's name under every verb, so that the key cannot reach a log line.
func (p Pair) Format(f fmt.State, _ rune) { _, _ = fmt.Fprint(f, p.Cert) }

// NewCA mints a self-signed CA.
func NewCA(e Entropy, commonName string, keyType trust.KeyType, now time.Time, lifetime time.Duration) (Pair, error) {
	return NewCABetween(e, commonName, keyType, now.Add(-Backdate), now.Add(lifetime))
}

// NewCABetween mints a self-signed CA with exactly this validity.
func NewCABetween(e Entropy, commonName string, keyType trust.KeyType, notBefore, notAfter time.Time) (Pair, error) {
	return mint(e, keyType, nil, &x509.Certificate{
		Subject:               pkix.Name{CommonName: commonName},
		NotBefore:             notBefore,
		NotAfter:              notAfter,
		KeyUsage:              x509.KeyUsageCertSign | x509.KeyUsageDigitalSignature,
		BasicConstraintsValid: true,
		IsCA:                  true,
	})
}

// Leaf describes a client certificate. Its validity is cut to that of its
// signer, which is also the default.
type Leaf struct {
	CommonName string
	Groups     []string
	KeyType    trust.KeyType
	Now        time.Time
	Lifetime   time.Duration
	// PublicKey is set if the holder generated its own key. The issued Pair then has no private key.
	PublicKey crypto.PublicKey
}

// Issue mints a client certificate under the CA p. It generates a key unless leaf has a PublicKey.
func (p Pair) Issue(e Entropy, leaf Leaf) (Pair, error) {
	template := &x509.Certificate{
		Subject:               pkix.Name{CommonName: leaf.CommonName, Organization: leaf.Groups},
		NotBefore:             p.Cert.NotBefore,
		NotAfter:              p.Cert.NotAfter,
		KeyUsage:              x509.KeyUsageDigitalSignature,
		ExtKeyUsage:           []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
		BasicConstraintsValid: true,
	}
	if leaf.Lifetime > 0 {
		if from := leaf.Now.Add(-Backdate); from.After(template.NotBefore) {
			template.NotBefore = from
		}
		if until := leaf.Now.Add(leaf.Lifetime); until.Before(template.NotAfter) {
			template.NotAfter = until
		}
	}
	if leaf.PublicKey == nil {
		return mint(e, leaf.KeyType, &p, template)
	}
	cert, err := sign(e, template, p.Cert.Certificate, leaf.PublicKey, p.key)
	return Pair{Cert: cert}, err
}

func mint(e Entropy, keyType trust.KeyType, issuer *Pair, template *x509.Certificate) (Pair, error) {
	key, err := e.NewKey(keyType)
	if err != nil {
		return Pair{}, fmt.Errorf("making a key: %w", err)
	}
	parent, parentKey := template, key
	if issuer != nil {
		parent, parentKey = issuer.Cert.Certificate, issuer.key
	}
	cert, err := sign(e, template, parent, key.Public(), parentKey)
	return Pair{Cert: cert, key: key}, err
}

func sign(e Entropy, template, parent *x509.Certificate, key crypto.PublicKey, by crypto.Signer) (*trust.Cert, error) {
	serial := make([]byte, 16)
	if _, err := io.ReadFull(e, serial); err != nil {
		return nil, fmt.Errorf("making a serial number: %w", err)
	}
	template.SerialNumber = new(big.Int).SetBytes(serial)
	der, err := x509.CreateCertificate(e, template, parent, key, by)
	if err != nil {
		return nil, fmt.Errorf("signing a certificate: %w", err)
	}
	return trust.ParseCert(der)
}

// ParsePair reads a certificate and its key. On an error, which never quotes
// the input, the pair still has the certificate if that could be read.
func ParsePair(certPEM, keyPEM []byte) (Pair, error) {
	certs, _ := ParseBundle(string(certPEM))
	if len(certs) == 0 {
		return Pair{}, errors.New("has no readable certificate in tls.crt")
	}
	p := Pair{Cert: certs[0]}
	parsed, err := tls.X509KeyPair(EncodeCert(p.Cert), []byte(withoutBOM(string(keyPEM))))
	key, ok := parsed.PrivateKey.(crypto.Signer)
	if err != nil || !ok {
		return p, errors.New("has no key in tls.key that fits its certificate")
	}
	p.key = key
	return p, nil
}

// PEM returns the certificate and the key as a Secret holds them.
func (p Pair) PEM() (certPEM, keyPEM []byte, err error) {
	block := &pem.Block{Type: "PRIVATE KEY"}
	if key, ok := p.key.(*rsa.PrivateKey); ok {
		block.Type, block.Bytes = "RSA PRIVATE KEY", x509.MarshalPKCS1PrivateKey(key) // as HyperShift writes it
	} else if block.Bytes, err = x509.MarshalPKCS8PrivateKey(p.key); err != nil {
		return nil, nil, fmt.Errorf("encoding a key: %w", err)
	}
	return EncodeCert(p.Cert), pem.EncodeToMemory(block), nil
}

// TLS returns the pair as a client presents it.
func (p Pair) TLS() *tls.Certificate {
	return &tls.Certificate{Certificate: [][]byte{p.Cert.Raw}, PrivateKey: p.key, Leaf: p.Cert.Certificate}
}

// EncodeCert returns a certificate in PEM.
func EncodeCert(c *trust.Cert) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: c.Raw})
}

// EncodeCerts returns a bundle in PEM.
func EncodeCerts(certs trust.Certs) string {
	var text []byte
	for _, c := range certs {
		text = append(text, EncodeCert(c)...)
	}
	return string(text)
}
