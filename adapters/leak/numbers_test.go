package leak

import (
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"encoding/hex"
	"math/big"
	"slices"
	"testing"
)

// openssl x509 -req -set_serial 1 has made such certificates, which start like a revocation list.
func TestAVersion1CertificateWithAShortSerial(t *testing.T) {
	key, template := ecKey(t), &x509.Certificate{SerialNumber: big.NewInt(1), Subject: pkix.Name{CommonName: "ann"}}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	must(t, err)
	var whole struct{ Signed, Algorithm, Signature asn1.RawValue }
	_, err = asn1.Unmarshal(der, &whole)
	must(t, err)
	const versionLength = 5
	whole.Signed.FullBytes, whole.Signed.Bytes = nil, whole.Signed.Bytes[versionLength:]
	der, err = asn1.Marshal(whole)
	must(t, err)
	for name, file := range map[string]string{"hex": inLines(hex.EncodeToString(der), 60), "base64": b64(string(der))} {
		if found := Find([]byte(file), ""); len(found) != 1 || found[0].Cert == nil || !slices.Equal(found[0].Cert.Raw, der) {
			t.Errorf("in %s, it finds %s", name, describe(found))
		}
	}
}
