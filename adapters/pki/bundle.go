package pki

import (
	"crypto/x509"
	"encoding/base64"
	"errors"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/purser/purser/fsm/trust"
)

const (
	beginCert = "-----BEGIN CERTIFICATE-----"
	endCert   = "-----END CERTIFICATE-----"
)

// piece is part of a bundle's text: a certificate block, or the text between blocks.
type piece struct {
	text    string
	cert    *trust.Cert
	damaged bool
}

// split finds every block, including those that encoding/pem would silently
// skip, since a CA that is missed here could stay trusted.
func split(text string) []piece {
	var pieces []piece
	for text != "" {
		start := strings.Index(text, beginCert)
		if start < 0 {
			return append(pieces, piece{text: text})
		}
		if start > 0 {
			pieces = append(pieces, piece{text: text[:start]})
		}
		text = text[start:]
		body := text[len(beginCert):]
		if next := strings.Index(body, "-----BEGIN"); next >= 0 {
			body = body[:next]
		}
		encoded, after, closed := strings.Cut(body, endCert)
		length := len(beginCert) + len(body) - len(strings.TrimPrefix(strings.TrimPrefix(after, "\r"), "\n"))
		p := piece{text: text[:length], damaged: true}
		if der, err := base64.StdEncoding.DecodeString(strings.Join(strings.Fields(encoded), "")); closed && err == nil {
			if cert, err := trust.ParseCert(der); err == nil {
				p.cert, p.damaged = cert, false
			}
		}
		pieces, text = append(pieces, p), text[length:]
	}
	return pieces
}

// ParseBundle returns the certificates in PEM text, and the number of blocks that cannot be read.
func ParseBundle(text string) (certs trust.Certs, damaged int) {
	for _, p := range split(text) {
		switch {
		case p.cert != nil:
			certs = append(certs, p.cert)
		case p.damaged:
			damaged++
		}
	}
	return certs, damaged
}

// EditBundle applies an edit, and keeps comments and other certificates as they
// are written. It refuses to leave a bundle with no certificate.
func EditBundle(text string, edit trust.EditBundle) (string, error) {
	var b strings.Builder
	kept := len(edit.Add)
	for _, p := range split(withoutBOM(text)) {
		if p.damaged && edit.DropDamaged || p.cert != nil && edit.Drop.Has(p.cert.Fingerprint) {
			continue
		}
		if p.cert != nil {
			kept++
		}
		b.WriteString(p.text)
		if !strings.HasSuffix(p.text, "\n") {
			b.WriteByte('\n') // Go's parser finds a block only at the start of a line
		}
	}
	if kept == 0 {
		return "", errors.New("the bundle would be empty")
	}
	for _, c := range edit.Add {
		b.Write(EncodeCert(c))
	}
	return b.String(), nil
}

// withoutBOM removes every byte order mark, since concatenated files may each have one.
func withoutBOM(text string) string { return strings.ReplaceAll(text, "\uFEFF", "") }

// BundleIn returns the PEM text under a ConfigMap's key, in data or binaryData. binaryData may also hold DER.
func BundleIn(configMap *corev1.ConfigMap, key string) string {
	data, binary := configMap.BinaryData[key]
	if !binary {
		return configMap.Data[key]
	}
	certs, err := x509.ParseCertificates(data)
	if err != nil {
		return string(data)
	}
	var parsed trust.Certs
	for _, c := range certs {
		parsed = append(parsed, trust.NewCert(c))
	}
	return EncodeCerts(parsed)
}

// SetBundleIn writes the text to whichever of data and binaryData has the key, since a key may not be in both.
func SetBundleIn(configMap *corev1.ConfigMap, key, text string) {
	if _, binary := configMap.BinaryData[key]; binary {
		configMap.BinaryData[key] = []byte(text)
		return
	}
	if configMap.Data == nil {
		configMap.Data = map[string]string{}
	}
	configMap.Data[key] = text
}
