package leak

import (
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/purser/purser/test/lab"
)

func TestFilesAsPeopleHaveThem(t *testing.T) {
	ca, caErr := lab.NewCA("ca")
	alice, aliceErr := ca.Client("alice")
	bob, bobErr := ca.Client("bob")
	dir := t.TempDir()
	if err := errors.Join(caErr, aliceErr, bobErr, os.WriteFile(filepath.Join(dir, "bob.crt"), bob.Cert, 0o600)); err != nil {
		t.Fatal(err)
	}
	encode := base64.StdEncoding.EncodeToString
	block, _ := pem.Decode(alice.Cert)
	one := fmt.Sprintf("clusters:\n- cluster: {certificate-authority-data: %s}\nusers:\n- name: a\n  user:\n    client-certificate-data: %s\n    client-key-data: %s\n", encode(ca.Cert), encode(alice.Cert), encode(alice.Key))
	asJSON, _ := json.MarshalIndent(map[string]any{"users": []any{map[string]any{"name": "a", "user": map[string]any{"client-certificate-data": alice.Cert}}}}, "", "\t")
	quoted, _ := json.Marshal(string(alice.Cert))
	wide, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(one)
	for name, c := range map[string][2]string{
		"PEM with its key and chain": {string(alice.Key) + string(alice.Cert) + string(ca.Cert), "alice"},
		"two in PEM":                 {string(alice.Cert) + string(bob.Cert), "alice, bob"},
		"PEM in a JSON string":       {`{"cert": ` + string(quoted) + "}", "alice"},
		"a CA":                       {string(ca.Cert), "ca"},
		"DER":                        {string(block.Bytes), "alice"},
		"base64 of DER":              {encode(block.Bytes) + "\r\n", "alice"},
		"base64 of PEM":              {encode(alice.Cert), "alice"},
		"a kubeconfig":               {one, `user "a" alice`},
		"BOM and CRLF":               {"\uFEFF" + strings.ReplaceAll(one, "\n", "\r\n"), `user "a" alice`},
		"UTF-16":                     {wide, `user "a" alice`},
		"JSON":                       {string(asJSON), `user "a" alice`},
		"in a Secret":                {"kind: Secret\ndata:\n  kubeconfig: " + encode([]byte(one)), `user "a" alice`},
		"a TLS Secret":               {fmt.Sprintf("data:\n  ca.crt: %s\n  tls.crt: %s\n  tls.key: %s", encode(ca.Cert), encode(alice.Cert), encode(alice.Key)), "alice"},
		"broken":                     {one + "- name: b\n  user:\n    token: abc\n\t[", "alice, token"},
		"redacted":                   {"users: [{name: a, user: {client-certificate-data: DATA+OMITTED}}]", `user "a" unreadable certificate`},
		"every user":                 {one + "---\nusers: [{name: b, user: {client-certificate: bob.crt, token: t}}, {name: c, user: {exec: {command: x}}}, {name: d, user: {client-certificate: " + os.DevNull + "}}]", `user "a" alice, user "b" bob, user "b" token, user "c" exec plugin, user "d" unreadable certificate`},
		"a key":                      {string(alice.Key), "private key"},
		"a token":                    {"eyJhbGciOiJSUzI1NiJ9.eyJzdWIiOiJhbGljZSJ9.c2ln\n", "token"},
		"nothing":                    {"# notes\nusers: 3\n", ""},
	} {
		var found []string
		for _, credential := range Find([]byte(c[0]), dir) {
			what := string(credential.Kind)
			if credential.Cert != nil {
				what = credential.Cert.Subject.CommonName
			}
			found = append(found, strings.TrimSpace(credential.Source+" "+what))
		}
		if got := strings.Join(found, ", "); got != c[1] {
			t.Errorf("%s has %q, want %q", name, got, c[1])
		}
	}
}
