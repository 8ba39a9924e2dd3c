package pki_test

import (
	"encoding/base64"
	"fmt"
	"strings"
	"testing"
	"time"

	"k8s.io/client-go/util/cert"

	"github.com/purser/purser/adapters/pki"
	"github.com/purser/purser/fsm/trust"
)

func newCA(t *testing.T, name string, keyType trust.KeyType) pki.Pair {
	ca, err := pki.NewCA(pki.SystemEntropy{}, name, keyType, time.Now(), time.Hour)
	if err != nil {
		t.Fatal(err)
	}
	return ca
}

func pem(p pki.Pair) string { return string(pki.EncodeCert(p.Cert)) }

func TestEditKeepsWhatOthersWrote(t *testing.T) {
	theirs, old, added := newCA(t, "theirs", trust.ECDSAP256), newCA(t, "old", trust.ECDSAP256),
		newCA(t, "new", trust.ECDSAP256)
	crlf := func(s string) string { return strings.ReplaceAll(s, "\n", "\r\n") }
	edit := trust.EditBundle{Add: trust.Certs{added.Cert}, Drop: trust.Certs{old.Cert}}
	for name, text := range map[string]string{
		"comments":         "# theirs\n" + pem(theirs) + "\n" + pem(old),
		"BOM and CRLF":     "\uFEFF" + crlf(pem(old)+"# theirs\n"+pem(theirs)),
		"no last newline":  pem(old) + "# theirs\n" + strings.TrimSpace(pem(theirs)),
		"joined on a line": "# theirs\n" + strings.TrimSpace(pem(theirs)) + pem(old),
		"a repeat":         pem(old) + "# theirs\n" + pem(theirs) + pem(old),
	} {
		edited, err := pki.EditBundle(text, edit)
		if err != nil {
			t.Fatal(err)
		}
		// The API server's own parser judges the result.
		certs, err := cert.ParseCertsPEM([]byte(edited))
		if err != nil || len(certs) != 2 || !certs[0].Equal(theirs.Cert.Certificate) ||
			!certs[1].Equal(added.Cert.Certificate) || !strings.Contains(edited, "# theirs") {
			t.Errorf("%s: %v:\n%s", name, err, edited)
		}
	}
	if _, err := pki.EditBundle(pem(old), trust.EditBundle{Drop: edit.Drop}); err == nil {
		t.Error("a bundle was made empty")
	}
	if certs, damaged := pki.ParseBundle(pem(old)[:200] + "\n" + pem(theirs) + pem(old)[:100]); len(certs) != 1 ||
		damaged != 2 {
		t.Errorf("a bundle with two cut blocks has %s, and %d damaged", certs, damaged)
	}
}

func TestFindCerts(t *testing.T) {
	ca := newCA(t, "ca", trust.ECDSAP256)
	encoded := base64.StdEncoding.EncodeToString([]byte(pem(ca)))
	for name, text := range map[string]string{
		"PEM":          "text\n" + pem(ca),
		"DER":          string(ca.Cert.Raw),
		"YAML":         "    client-certificate-data: " + encoded + "\n    client-key-data: abc\n",
		"JSON":         `{"client-certificate-data":"` + encoded + `"}`,
		"JSON in JSON": fmt.Sprintf("%q", `{"client-certificate-data": "`+encoded+`"}`),
		"folded":       "client-certificate-data: >-\r\n  " + encoded[:76] + "\r\n  " + encoded[76:] + "\r\n",
	} {
		if found := pki.FindCerts([]byte(text)); !found.Has(ca.Cert.Fingerprint) {
			t.Errorf("%s: it found %s", name, found)
		}
	}
}

func TestPairs(t *testing.T) {
	for _, keyType := range []trust.KeyType{trust.ECDSAP256, trust.RSA2048} {
		certPEM, keyPEM, err := newCA(t, "ca", keyType).PEM()
		if err != nil {
			t.Fatal(err)
		}
		ca, err := pki.ParsePair(certPEM, keyPEM)
		if err != nil {
			t.Fatal(err)
		}
		leaf, err := ca.Issue(pki.SystemEntropy{}, pki.Leaf{CommonName: "me", Now: time.Now(), Lifetime: 24 * time.Hour})
		if err != nil || !leaf.Cert.IssuedBy(ca.Cert) || !leaf.Cert.NotAfter.Equal(ca.Cert.NotAfter) || leaf.Cert.CanSign() {
			t.Errorf("%s: the leaf must be the CA's, and not outlive it: %v", keyType, err)
		}
		if _, err := pki.ParsePair([]byte(pem(leaf)), keyPEM); err == nil {
			t.Errorf("%s: another certificate's key was taken", keyType)
		}
		if printed := fmt.Sprintf("%+v|%#v", ca, ca); printed != ca.Cert.String()+"|"+ca.Cert.String() {
			t.Errorf("%s: a pair prints as %s", keyType, printed)
		}
	}
}
