package leak

import (
	"crypto/ed25519"
	"crypto/x509"
	"crypto/x509/pkix"
	"fmt"
	"maps"
	"math/big"
	"slices"
	"strings"
	"testing"

	"github.com/purser/purser/fsm/trust"
)

// seeded is the same in each process, since a fuzzer's workers share their inputs.
func seeded(t testing.TB, name string) leaked {
	key := ed25519.NewKeyFromSeed(fmt.Appendf(nil, "%32s", name))
	template := &x509.Certificate{SerialNumber: big.NewInt(1), Subject: pkix.Name{CommonName: name}}
	der, certErr := x509.CreateCertificate(nil, template, template, key.Public(), key)
	keyDER, keyErr := x509.MarshalPKCS8PrivateKey(key)
	must(t, certErr, keyErr)
	return leaked{string(der), asPEM("CERTIFICATE", der), asPEM("PRIVATE KEY", keyDER)}
}

// FuzzFind searches any bytes alone, and then with a certificate and a token after them, which they must not hide.
func FuzzFind(f *testing.F) {
	alice, planted := seeded(f, "alice"), seeded(f, "planted")
	jwt := func(claims string) string {
		return "eyJhbGciOiJSUzI1NiJ9.eyJzdWIi" + claims + "." + strings.Repeat("c2ln", 22)
	}
	token := jwt("OiJwbGFudGVk")
	for _, name := range slices.Sorted(maps.Keys(encodings)) {
		f.Add([]byte(encodings[name](alice.cert)))
	}
	for _, name := range slices.Sorted(maps.Keys(logs)) {
		f.Add([]byte(logs[name](alice.key + alice.cert)))
	}
	for _, seed := range []string{
		alice.der, alice.kubeconfig(), alice.cert[:150], tarred(alice.cert), zipped("a") + zipped("b"),
		marked("-", alice.cert) + marked("+", alice.key),
		"Bearer " + jwt("OiJhbGljZSJ9"), "\xff\xfeu\x00s\x00e\x00r\x00s\x00",
		"users:\n- &a {name: a, user: {token: x, exec: {args: [a]}, auth-provider: {name: b}}}\n- {<<: *a, name: b}\n",
	} {
		f.Add([]byte(seed))
	}
	dir := f.TempDir()
	f.Fuzz(func(t *testing.T, data []byte) {
		before := string(data)
		for _, c := range Find(data, dir) {
			checkCredential(t, c)
		}
		if string(data) != before {
			t.Fatal("the search has changed the file's bytes")
		}
		found := Find([]byte(before+"\n\n"+planted.cert+"\n"+token+"\n"), dir)
		isCert := func(c Credential) bool { return c.Kind.Unread() || c.Cert != nil && string(c.Cert.Raw) == planted.der }
		isToken := func(c Credential) bool { return c.Kind.Unread() || c.Secret != nil && c.Secret.Token == token }
		if !slices.ContainsFunc(found, isCert) || !slices.ContainsFunc(found, isToken) {
			t.Fatalf("a credential is hidden, with no warning: the file has %q", describe(found))
		}
	})
}

func checkCredential(t *testing.T, c Credential) {
	if (c.Kind == Certificate) != (c.Cert != nil) || len(c.Source) > 4<<10 || strings.ContainsAny(c.Source, "\n\x1b") {
		t.Fatalf("a %s at %q is not fit to be shown", c.Kind, c.Source)
	}
	if wholeJWT.MatchString(c.Source) {
		t.Fatal("a place's name shows a token")
	}
	if c.Cert == nil || c.Secret == nil {
		return
	}
	public, err := x509.MarshalPKIXPublicKey(c.Secret.Key.Public())
	if err != nil || trust.KeyID(public) != c.Cert.KeyID {
		t.Fatalf("a certificate is paired with another's key: %v", err)
	}
}
