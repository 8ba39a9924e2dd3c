package leak

import (
	"bytes"
	"crypto"
	"crypto/x509"

	"github.com/purser/purser/fsm/trust"
)

const tagInteger, tagSequence = 0x02, 0x30

var (
	pkcs12Version = []byte{tagInteger, 1, 3, tagSequence}
	pkcs7OID      = []byte{0x06, 0x09, 0x2a, 0x86, 0x48, 0x86, 0xf7, 0x0d, 0x01, 0x07}
)

func (s *search) readDER(data []byte, source string) (certs trust.Certs, keyIDs []string) {
	// The first bytes identify a keystore, even with BER's indefinite lengths.
	head := data[:min(len(data), 32)]
	if bytes.HasPrefix(head, []byte{tagSequence}) && bytes.Contains(head, pkcs12Version) &&
		bytes.Contains(head, pkcs7OID) {
		s.warn(source, Keystore)
	}
	certs, keyIDs = inDER(data)
	s.certs, s.sightings = append(s.certs, certs...), s.sightings+len(certs)
	for _, id := range keyIDs {
		s.keys = append(s.keys, key{source, id})
	}
	return certs, keyIDs
}

// inDER tries every offset, so that no newline or container around a certificate or key hides it.
func inDER(data []byte) (certs trust.Certs, keyIDs []string) {
	for len(data) > 0 {
		step := 1
		switch element, first := sequence(data); first {
		case tagSequence:
			if cert, err := trust.ParseCert(element); err == nil {
				certs, step = append(certs, cert), len(element)
			}
		case tagInteger:
			if id := keyID(element); id != "" {
				keyIDs, step = append(keyIDs, id), len(element)
			}
		}
		data = data[step:]
	}
	return certs, keyIDs
}

// sequence returns the SEQUENCE of up to 64 KiB that data starts with, and the first tag in it, or 0.
func sequence(data []byte) (element []byte, first byte) {
	if len(data) < 5 || data[0] != tagSequence || data[1] > 0x82 {
		return nil, 0
	}
	header, length := 2, int(data[1])
	switch length {
	case 0x81:
		header, length = 3, int(data[2])
	case 0x82:
		header, length = 4, int(data[2])<<8|int(data[3])
	}
	// The SEQUENCE tag is an ASCII "0". In text, neither a long-form length nor an INTEGER tag follows it.
	if header+length > len(data) || header == 2 && data[2] != tagInteger {
		return nil, 0
	}
	return data[:header+length], data[header]
}

// keyID returns the id of a private key's public half, or "".
func keyID(der []byte) string {
	var signer crypto.Signer
	if k, err := x509.ParsePKCS8PrivateKey(der); err == nil {
		signer, _ = k.(crypto.Signer)
	} else if k, err := x509.ParsePKCS1PrivateKey(der); err == nil {
		signer = k
	} else if k, err := x509.ParseECPrivateKey(der); err == nil {
		signer = k
	}
	if signer == nil {
		return ""
	}
	public, err := x509.MarshalPKIXPublicKey(signer.Public())
	if err != nil {
		return ""
	}
	return trust.KeyID(public)
}
