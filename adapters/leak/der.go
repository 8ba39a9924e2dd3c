package leak

import (
	"bytes"
	"crypto"
	"crypto/x509"
	"slices"

	"github.com/purser/purser/fsm/trust"
)

const tagInteger, tagSequence = 0x02, 0x30

var (
	pkcs12Version = []byte{tagInteger, 1, 3, tagSequence}
	pkcs7OID      = []byte{0x06, 0x09, 0x2a, 0x86, 0x48, 0x86, 0xf7, 0x0d, 0x01, 0x07}
)

func (s *search) readDER(data []byte, source string) {
	// The first bytes identify a keystore, even with BER's indefinite lengths.
	head := data[:min(len(data), 32)]
	certs, keys, damaged := inDER(data)
	if bytes.HasPrefix(head, []byte{tagSequence}) && bytes.Contains(head, pkcs12Version) &&
		bytes.Contains(head, pkcs7OID) {
		s.warn(source, Keystore)
		damaged = nil // its encrypted key is no second finding
	}
	s.certs, s.sightings = append(s.certs, certs...), s.sightings+len(certs)
	for _, k := range keys {
		s.keys = append(s.keys, key{source, k.id, k.signer})
	}
	for _, kind := range damaged {
		s.unreadable(source, kind == Certificate)
	}
}

// inDER tries every offset, so that no newline or container around a certificate or key hides it. damaged has each
// kind of which something starts there, but does not parse.
func inDER(data []byte) (certs trust.Certs, keys []key, damaged []Kind) {
	for len(data) > 0 {
		step := 1
		switch element, first := sequence(data); first {
		case tagSequence:
			if cert, err := trust.ParseCert(element); err == nil {
				certs, step = append(certs, cert), len(element)
			}
		case tagInteger:
			if k := parseKey(element); k.id != "" {
				keys, step = append(keys, k), len(element)
			}
		}
		if kind := resembles(data); step == 1 && kind != "" && !slices.Contains(damaged, kind) {
			damaged = append(damaged, kind)
		}
		data = data[step:]
	}
	return certs, keys, damaged
}

// sequenceHeader returns the sizes of the header and the content of a SEQUENCE of up to 64 KiB, or zeros.
func sequenceHeader(data []byte) (header, length int) {
	switch {
	case len(data) < 5 || data[0] != tagSequence || data[1] > 0x82:
		return 0, 0
	case data[1] == 0x81:
		return 3, int(data[2])
	case data[1] == 0x82:
		return 4, int(data[2])<<8 | int(data[3])
	}
	return 2, int(data[1])
}

// sequence returns the SEQUENCE that data starts with, and the first tag in it, or 0.
func sequence(data []byte) (element []byte, first byte) {
	header, length := sequenceHeader(data)
	// The SEQUENCE tag is an ASCII "0". In text, neither a long-form length nor an INTEGER tag follows it.
	if header == 0 || header+length > len(data) || header == 2 && data[2] != tagInteger {
		return nil, 0
	}
	return data[:header+length], data[header]
}

// signedPart returns the content of the long SEQUENCE within a long SEQUENCE that data starts with, or nil.
func signedPart(data []byte) []byte {
	outer, _ := sequenceHeader(data)
	if inner, _ := sequenceHeader(data[outer:]); outer > 2 && inner > 2 {
		return data[outer+inner:]
	}
	return nil
}

// isSigned reports whether data starts like a version 1 certificate, a certificate request or a revocation list.
func isSigned(data []byte) bool { return bytes.HasPrefix(signedPart(data), []byte{tagInteger}) }

// keyStarts has what follows the first header in PKCS #8 (by algorithm), PKCS #1 and SEC 1 (by size).
var keyStarts = []string{
	"\x02\x01\x00\x30\x0d\x06", "\x02\x01\x00\x30\x13\x06", "\x02\x01\x00\x30\x10\x06", "\x02\x01\x00\x30\x05\x06",
	"\x02\x01\x00\x02\x81", "\x02\x01\x00\x02\x82", "\x02\x01\x01\x04\x20", "\x02\x01\x01\x04\x30", "\x02\x01\x01\x04\x42",
}

// encryptedKey is the algorithm PBES2, with which an encrypted PKCS #8 key starts.
const encryptedKey = "\x06\x09\x2a\x86\x48\x86\xf7\x0d\x01\x05\x0d"

// resembles judges by the first bytes whether data starts with a Certificate or a PrivateKey, or returns "".
func resembles(data []byte) Kind {
	header, _ := sequenceHeader(data)
	if header == 0 {
		return ""
	}
	const version3, minSerial, maxSerial = "\xa0\x03\x02\x01", 2, 21
	signed := signedPart(data)
	if bytes.HasPrefix(signed, []byte(version3)) ||
		len(signed) > 1 && signed[0] == tagInteger && minSerial <= signed[1] && signed[1] <= maxSerial {
		return Certificate
	}
	if len(data) > header+2 && data[header] == tagSequence && bytes.HasPrefix(data[header+2:], []byte(encryptedKey)) ||
		slices.ContainsFunc(keyStarts, func(start string) bool { return bytes.HasPrefix(data[header:], []byte(start)) }) {
		return PrivateKey
	}
	return ""
}

// parseKey returns a key with no id if der is none.
func parseKey(der []byte) key {
	var signer crypto.Signer
	if k, err := x509.ParsePKCS8PrivateKey(der); err == nil {
		signer, _ = k.(crypto.Signer)
	} else if k, err := x509.ParsePKCS1PrivateKey(der); err == nil {
		signer = k
	} else if k, err := x509.ParseECPrivateKey(der); err == nil {
		signer = k
	}
	if signer == nil {
		return key{}
	}
	public, err := x509.MarshalPKIXPublicKey(signer.Public())
	if err != nil {
		return key{}
	}
	return key{id: trust.KeyID(public), signer: signer}
}
