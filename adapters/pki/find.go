package pki

import (
	"bytes"
	"encoding/base64"
	"regexp"

	"github.com/purser/purser/fsm/trust"
)

// embedded matches a kubeconfig's client certificate in YAML or JSON. It does
// not parse the document, so it also finds one in a broken or nested kubeconfig.
var embedded = regexp.MustCompile(`client-certificate-data\\?["']?\s*:\s*(?:!!binary\s*)?(?:[|>][-+]?\s*)?\\?["']?` +
	`([A-Za-z0-9+/]+=*(?:\r?\n[ \t]+[A-Za-z0-9+/]+=*)*)`)

// FindCerts returns the certificates in one value of a Secret: in PEM, in DER,
// or embedded in a kubeconfig.
func FindCerts(data []byte) trust.Certs {
	if c, err := trust.ParseCert(data); err == nil {
		return trust.Certs{c}
	}
	certs, _ := ParseBundle(string(data))
	for _, match := range embedded.FindAllSubmatch(data, -1) {
		// The match may include the next key's name. The bytes that decode before that are complete.
		decoded, _ := base64.StdEncoding.AppendDecode(nil, bytes.Join(bytes.Fields(match[1]), nil))
		found, _ := ParseBundle(string(decoded))
		certs = append(certs, found...)
	}
	return certs
}
