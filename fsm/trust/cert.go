// Package trust is the vocabulary that the class and revocation machines share with their adapter: certificates, what
// was observed of a class, and the effects that can be asked for. It never holds a private key.
package trust

import (
	"bytes"
	"crypto/sha256"
	"crypto/x509"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/purser/purser/fsm"
	pb "github.com/purser/purser/proto/purser/v1"
)

// Cert is a parsed certificate with its two identities.
type Cert struct {
	*x509.Certificate
	// KeyID names the public key. Trust is judged by it, never by name or time.
	KeyID string
	// Fingerprint names this certificate of that key.
	Fingerprint string
}

// NewCert computes the identities of c.
func NewCert(c *x509.Certificate) *Cert {
	whole := sha256.Sum256(c.Raw)
	return &Cert{Certificate: c, KeyID: KeyID(c.RawSubjectPublicKeyInfo), Fingerprint: hex.EncodeToString(whole[:])}
}

// KeyID names the public key in a SubjectPublicKeyInfo.
func KeyID(publicKeyInfo []byte) string {
	sum := sha256.Sum256(publicKeyInfo)
	return hex.EncodeToString(sum[:])
}

// Each snapshot has the same few certificates again, and parsing and verifying them would be most of its work.
// These caches have room for all classes that are at work at one time.
var (
	certificates, _ = lru.New[[sha256.Size]byte, *Cert](512)
	// signatures goes by the fingerprints of a certificate and of a CA.
	signatures, _ = lru.New[[2]string, bool](512)
)

// maxRemembered keeps a caller's large certificates from staying in memory.
const maxRemembered = 8 << 10

// ParseCert parses one DER certificate. The result is shared, and nobody may change it.
func ParseCert(der []byte) (*Cert, error) {
	key := sha256.Sum256(der)
	if cert, ok := certificates.Get(key); ok {
		return cert, nil
	}
	c, err := x509.ParseCertificate(bytes.Clone(der))
	if err != nil {
		return nil, err
	}
	cert := NewCert(c)
	if len(der) <= maxRemembered {
		certificates.Add(key, cert)
	}
	return cert, nil
}

// ParseLogged drops what does not parse. The log's certificates were parsed before they were written.
func ParseLogged(logged ...*pb.Certificate) (certs Certs) {
	for _, each := range logged {
		if c, err := ParseCert(each.GetDer()); err == nil {
			certs = append(certs, c)
		}
	}
	return certs
}

// Proto returns the certificate as the log holds it.
func (c *Cert) Proto() *pb.Certificate {
	return &pb.Certificate{
		KeyId:       c.KeyID,
		Fingerprint: c.Fingerprint,
		Subject:     c.Name(),
		NotAfter:    fsm.Timestamp(c.NotAfter),
		Der:         c.Raw,
	}
}

// Name returns the subject as valid UTF-8.
func (c *Cert) Name() string { return strings.ToValidUTF8(c.Subject.String(), "\uFFFD") }

// IssuerName returns the issuer as valid UTF-8.
func (c *Cert) IssuerName() string { return strings.ToValidUTF8(c.Issuer.String(), "\uFFFD") }

// String names the certificate for people.
func (c *Cert) String() string { return Describe(c.Proto()) }

// Describe names a logged certificate for people.
func Describe(c *pb.Certificate) string {
	return fmt.Sprintf("%s (key %s)", c.GetSubject(), Short(c.GetKeyId()))
}

// Short abbreviates a key id or a fingerprint.
func Short(id string) string { return id[:min(len(id), 12)] }

// ValidAt reports whether now is within the certificate's validity.
func (c *Cert) ValidAt(now time.Time) bool {
	return !now.Before(c.NotBefore) && !now.After(c.NotAfter)
}

// SignedBy reports whether the key of ca signed c, whatever the names say.
func (c *Cert) SignedBy(ca *Cert) bool {
	key := [2]string{c.Fingerprint, ca.Fingerprint}
	signed, known := signatures.Get(key)
	if !known {
		signed = ca.CheckSignature(c.SignatureAlgorithm, c.RawTBSCertificate, c.Signature) == nil
		signatures.Add(key, signed)
	}
	return signed
}

// IssuedBy reports whether c chains to ca, by name and by signature.
func (c *Cert) IssuedBy(ca *Cert) bool {
	return bytes.Equal(c.RawIssuer, ca.RawSubject) && c.SignedBy(ca)
}

// SelfSigned reports whether c is a root, not an intermediate.
func (c *Cert) SelfSigned() bool { return c.IssuedBy(c) }

// MaxIntermediates bounds the CAs in a Path.
const MaxIntermediates = 8

// Path returns c, and then each CA that issued it or another of them. above offers the CAs to try for a certificate.
func (c *Cert) Path(above func(*Cert) Certs) Certs {
	path := Certs{c}
	for i := 0; i < len(path); i++ {
		for _, ca := range above(path[i]) {
			if len(path) <= MaxIntermediates && ca.CanSign() && !path.Has(ca.Fingerprint) && path[i].IssuedBy(ca) {
				path = append(path, ca)
			}
		}
	}
	return path
}

// CanSign reports whether c may issue certificates.
func (c *Cert) CanSign() bool {
	return c.IsCA && (c.KeyUsage == 0 || c.KeyUsage&x509.KeyUsageCertSign != 0)
}

// ForClients reports whether an API server would take c as a client certificate.
func (c *Cert) ForClients() bool {
	if len(c.ExtKeyUsage) == 0 && len(c.UnknownExtKeyUsage) == 0 {
		return true
	}
	return slices.Contains(c.ExtKeyUsage, x509.ExtKeyUsageClientAuth) ||
		slices.Contains(c.ExtKeyUsage, x509.ExtKeyUsageAny)
}

// Life returns how long the certificate is valid, capped at lifetime so that backdating does not age it at once.
func (c *Cert) Life(lifetime time.Duration) time.Duration {
	return min(lifetime, c.NotAfter.Sub(c.NotBefore))
}

// RenewAt returns when a third of its Life is left.
func (c *Cert) RenewAt(lifetime time.Duration) time.Time {
	return c.NotAfter.Add(-c.Life(lifetime) / 3)
}

// Certs is a list of certificates.
type Certs []*Cert

// HasKey reports whether one of the certificates has this key.
func (cs Certs) HasKey(keyID string) bool {
	return slices.ContainsFunc(cs, func(c *Cert) bool { return c.KeyID == keyID })
}

// Has reports whether one of the certificates has this fingerprint.
func (cs Certs) Has(fingerprint string) bool {
	return slices.ContainsFunc(cs, func(c *Cert) bool { return c.Fingerprint == fingerprint })
}

// Where returns the certificates that keep selects, each once.
func (cs Certs) Where(keep func(*Cert) bool) (kept Certs) {
	seen := map[string]bool{}
	for _, c := range cs {
		if keep(c) && !seen[c.Fingerprint] {
			kept, seen[c.Fingerprint] = append(kept, c), true
		}
	}
	return kept
}

// KeyIDs returns the key of each certificate.
func (cs Certs) KeyIDs() (keys []string) {
	for _, c := range cs {
		keys = append(keys, c.KeyID)
	}
	return keys
}

// Distinct returns each certificate once.
func (cs Certs) Distinct() Certs { return cs.Where(func(*Cert) bool { return true }) }

// SignerOf returns the first certificate whose key signed c, or nil.
func (cs Certs) SignerOf(c *Cert) *Cert {
	for _, ca := range cs {
		if c.SignedBy(ca) {
			return ca
		}
	}
	return nil
}

// IssuerOf returns the CA that issued a certificate of the path, or that is itself in the path. The signature decides.
// Comparing names first only saves work, and no API server accepts a certificate whose issuer name differs.
func (cs Certs) IssuerOf(path Certs) *Cert {
	for _, cert := range path {
		issued := func(ca *Cert) bool { return ca.KeyID == cert.KeyID || cert.IssuedBy(ca) }
		if i := slices.IndexFunc(cs, issued); i >= 0 {
			return cs[i]
		}
	}
	return nil
}

// MaxNameBytes bounds the names of the CAs in one client CA file. Each TLS handshake has them all in
// one message of at most 64 KiB, and the rest of that is left for the front proxies' CAs.
const MaxNameBytes = 62 << 10

// NameBytes returns the room that the certificates' names take in a TLS handshake.
func (cs Certs) NameBytes() (n int) {
	const lengthPrefix = 2
	for _, c := range cs.Distinct() {
		n += lengthPrefix + len(c.RawSubject)
	}
	return n
}

// Protos returns the certificates as the log holds them.
func (cs Certs) Protos() (out []*pb.Certificate) {
	for _, c := range cs {
		out = append(out, c.Proto())
	}
	return out
}
