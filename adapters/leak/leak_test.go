package leak

import (
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/cryptotest"

	"golang.org/x/text/encoding/unicode"

	"github.com/purser/purser/test/lab"
)

func filesAsPeopleHaveThem(t *testing.T, find finder) {
	cryptotest.SetGlobalRandom(t, *seed)
	ca, caErr := lab.NewCA("ca")
	alice, aliceErr := ca.Client("alice")
	bob, bobErr := ca.Client("bob")
	dir := t.TempDir()
	if err := errors.Join(caErr, aliceErr, bobErr,
		os.WriteFile(filepath.Join(dir, "bob.crt"), bob.Cert, 0o600)); err != nil {
		t.Fatal(err)
	}
	encode := base64.StdEncoding.EncodeToString
	block, _ := pem.Decode(alice.Cert)
	one := fmt.Sprintf("clusters:\n- cluster: {certificate-authority-data: %s}\nusers:\n- name: a\n  user:\n"+
		"    client-certificate-data: %s\n    client-key-data: %s\n", encode(ca.Cert), encode(alice.Cert), encode(alice.Key))
	asJSON, _ := json.MarshalIndent(map[string]any{"users": []any{map[string]any{"name": "a",
		"user": map[string]any{"client-certificate-data": alice.Cert}}}}, "", "\t")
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
		"a TLS Secret": {fmt.Sprintf("data:\n  ca.crt: %s\n  tls.crt: %s\n  tls.key: %s", encode(ca.Cert),
			encode(alice.Cert), encode(alice.Key)), "alice"},
		"broken": {one + "- name: b\n  user:\n    token: abc\n\t[", "line 10 token, alice"},
		"redacted": {"users: [{name: a, user: {client-certificate-data: DATA+OMITTED}}]",
			`user "a" unreadable certificate`},
		"every user": {one + "---\nusers: [{name: b, user: {client-certificate: bob.crt, token: t}}, " +
			"{name: c, user: {exec: {command: x}}}, {name: d, user: {client-certificate: " + os.DevNull + "}}]",
			`user "a" alice, user "b" bob, user "b" token, user "c" exec plugin, user "d" unreadable certificate`},
		"a key":   {string(alice.Key), "line 1 private key"},
		"a token": {"eyJhbGciOiJSUzI1NiJ9.eyJzdWIiOiJhbGljZSJ9.c2ln\n", "line 1 token"},
		"nothing": {"# notes\nusers: 3\n", ""},
	} {
		if got := describe(find(name, c[0], dir)); got != c[1] {
			t.Errorf("%s has %q, want %q", name, got, c[1])
		}
	}
}

func describe(credentials []Credential) string {
	var found []string
	for _, credential := range credentials {
		what := string(credential.Kind)
		if credential.Cert != nil {
			what = credential.Cert.Subject.CommonName
		}
		for _, ca := range credential.Chain {
			what += " under " + ca.Subject.CommonName
		}
		found = append(found, strings.TrimSpace(credential.Source+" "+what))
	}
	return strings.Join(found, ", ")
}

func wrap(text, indent string, width int) string {
	var lines string
	for line := range slices.Chunk([]byte(base64.StdEncoding.EncodeToString([]byte(text))), width) {
		lines += indent + string(line) + "\n"
	}
	return lines
}

func marked(mark, text string) string {
	return mark + strings.ReplaceAll(strings.TrimSpace(text), "\n", "\n"+mark) + "\n"
}

func noCredentialHidesAnother(t *testing.T, find finder) {
	cryptotest.SetGlobalRandom(t, *seed)
	root, rootErr := lab.NewCA("ca")
	middle, middleErr := root.Intermediate("middle")
	a, aErr := root.Client("alice")
	b, bErr := root.Client("bob")
	c, cErr := middle.Client("carol")
	dir := t.TempDir()
	if err := errors.Join(rootErr, middleErr, aErr, bErr, cErr,
		os.WriteFile(filepath.Join(dir, "bob.crt"), b.Cert, 0o600)); err != nil {
		t.Fatal(err)
	}
	encode := base64.StdEncoding.EncodeToString
	der := func(text []byte) string { block, _ := pem.Decode(text); return string(block.Bytes) }
	config := func(name string, p lab.Pair) string {
		return fmt.Sprintf(
			"kind: Config\nusers:\n- name: %s\n  user:\n    client-certificate-data: %s\n    client-key-data: %s\n", name,
			encode(p.Cert), encode(p.Key))
	}
	alice, bob, one, two := string(a.Cert), string(b.Cert), config("a", a), config("b", b)
	more := one + "- name: p\n  user:\n    password: x\n- name: o\n  user:\n    auth-provider:\n      name: oidc\n" +
		"- name: f\n  user:\n    client-certificate: bob.crt\n"
	quoted, _ := json.Marshal(more)
	keystore := "\x30\x82\x09\x00\x02\x01\x03\x30\x82\x08\x00\x06\x09\x2a\x86\x48\x86\xf7\x0d\x01\x07\x01" +
		"\x30\x81\xec\x30\x57" + encryptedKey + strings.Repeat("\x99", 99)
	locked := string(pem.EncodeToMemory(&pem.Block{Type: "ENCRYPTED PRIVATE KEY", Bytes: []byte("locked")}))
	cases := map[string][2]string{
		"a signer with its key": {string(root.Cert) + string(root.Key) + alice, "ca, alice"},
		"a signer's Secret": {fmt.Sprintf("tls.crt: %s\ntls.key: %s\nkubeconfig: %s", encode(root.Cert),
			encode(root.Key), encode([]byte(one))), `user "a" alice, ca`},
		"a signer in DER":         {der(root.Cert) + der(root.Key) + der(a.Cert), "ca, alice"},
		"a CA and a locked key":   {locked + string(root.Cert) + alice, "ca, alice, line 1 private key"},
		"a key of something else": {string(root.Key) + alice, "alice, line 1 private key"},
		"a user with another's key": {config("a", lab.Pair{Cert: a.Cert, Key: b.Key}),
			`user "a" alice, user "a" private key`},
		"PEM, then base64":     {alice + "KUBECONFIG=" + encode([]byte(two)), `user "b" bob, alice`},
		"base64 in a comment":  {one + "# " + encode([]byte(two)), `user "a" alice, user "b" bob`},
		"a token, then base64": {"token: YWJj\nkubeconfig: " + encode([]byte(one)), `user "a" alice, line 1 token`},
		"a token in a comment": {"users: [{name: t, user: {token: x}}]\n# token: y", `user "t" token, line 2 token`},
		"a cut certificate":    {bob[:200] + "\n" + alice, "line 1 unreadable certificate, alice"},
		"a cut one in a kubeconfig": {one + config("b", lab.Pair{Cert: b.Cert[:300]}),
			`user "a" alice, user "b" unreadable certificate`},
		"two kubeconfigs joined": {one + two, `user "a" alice, user "b" bob`},
		"in Markdown": {"```yaml\n" + more + "```\n",
			"line 10 password, line 13 auth provider, line 17 bob, alice"},
		"with tabs": {strings.ReplaceAll(more, "    ", "\t"),
			"line 9 password, line 12 auth provider, line 16 bob, alice"},
		"in a diff": {marked("+", more), "line 9 password, line 12 auth provider, line 16 bob, alice"},
		"in a JSON string": {`{"config": ` + string(quoted) + "}",
			"line 1 password, line 1 auth provider, line 1 bob, alice"},
		"redacted, in Markdown": {"```\n" + one + "    client-certificate-data: REDACTED\n",
			"line 8 unreadable certificate, alice"},
		"a field that has slipped": {one + "  token: x\n", `user "a" alice, line 7 token`},
		"a wrapped field":          {"```\nclient-certificate-data: |\n" + wrap(alice, "  ", 76), "alice"},
		"PEM in diffs":             {marked("+", alice) + marked("-", bob), "alice, bob"},
		"PEM in comments":          {marked("# ", alice) + marked("// ", bob), "alice, bob"},
		"PEM on one line":          {strings.ReplaceAll(alice, "\n", " "), "alice"},
		"base64 wrapped in a diff": {marked("+", wrap(one, "", 76)), `user "a" alice`},
		"base64 after a path":      {"cat /home/someone/kubeconfigs\n" + wrap(one, "", 76), `user "a" alice`},
		"base64 with spaces":       {strings.ReplaceAll(wrap(one, "", 76), "\n", " "), `user "a" alice`},
		"DER with a newline":       {der(a.Cert) + "\r\n", "alice"},
		"one long line of fields":  {strings.Repeat("token:", 100_000), "line 1 token"},
		"a keystore":               {keystore, "PKCS #12 keystore"},
		"a keystore in a Secret": {"keystore.p12: " + encode([]byte(keystore)) + "\ntls.crt: " + encode(a.Cert),
			"line 1 PKCS #12 keystore, alice"},
		"a chain": {string(c.Cert) + string(middle.Cert) + string(root.Cert), "carol under middle"},
		"a chain in a kubeconfig": {config("c", lab.Pair{Cert: slices.Concat(c.Cert, middle.Cert), Key: c.Key}),
			`user "c" carol under middle`},
		"PEM after a tar":           {tarred(alice) + bob, "alice, bob"},
		"PEM after a zip":           {zipped(alice) + bob, "alice, bob"},
		"UTF-8 after UTF-16":        {"\xff\xfea\x00\n\x00" + alice, "alice"},
		"a chain that is another's": {alice + string(middle.Cert), "alice"},
	}
	const response = "200 OK\r\n\r\n"
	padded := func(text string) string { return stored(fmt.Sprintf("%-999s", text)) }
	maps.Copy(cases, map[string][2]string{
		"two zips":             {zipped(alice) + zipped(bob), "alice, bob"},
		"two zips of one size": {padded(alice) + padded(bob), "alice, bob"},
		"a zip in a zip":       {stored(zipped(alice)) + bob, "alice, bob"},
		"zips amid text":       {response + zipped(alice) + response + zipped(bob) + "\r\n", "alice, bob"},
		"a cut zip amid text":  {bob + zipped(alice)[:200], "unread archive, bob"},
		"a zip with no index":  {strings.Split(zipped(alice), "PK\x01\x02")[0] + zipped(bob), "unread archive, bob"},
		"a zip in stored gzip": {gzippedAsIs(tarred(stored(alice + strings.Repeat("\n", 1<<17)))), "alice"},
	})
	// Each ending of base64, at widths that do and do not divide it.
	for _, width := range []int{64, 70, 76} {
		for extra := range 3 {
			one, name := one+strings.Repeat("\n", extra), fmt.Sprint(" ", width, " ", extra)
			cases["a manifest"+name] = [2]string{"data:\n  a: |\n" + wrap(one, "    ", width) + "  b: >-\n" + wrap(two, "    ",
				width), `user "a" alice, user "b" bob`}
			cases["a heredoc"+name] = [2]string{"base64 -d <<EOF\n" + wrap(one, "", width) + "EOF\nexport A=b\n",
				`user "a" alice`}
		}
	}
	for name, c := range cases {
		if got := describe(find(name, c[0], dir)); got != c[1] {
			t.Errorf("%s has %q, want %q", name, got, c[1])
		}
	}
}

func TestManySignsOfACredentialAreSummedUp(t *testing.T) {
	alice := seeded(t, "alice")
	found := Find([]byte(strings.Repeat("token: a\n", 5*maxWarnings)+alice.cert), "")
	if len(found) != maxWarnings+2 || describe(found[maxWarnings:]) != "other places too token, alice" {
		t.Errorf("%d are found, and the last are %q", len(found), describe(found[len(found)-2:]))
	}
}

func TestAKubeconfigPastTheLimitOnNodesIsSearchedAsText(t *testing.T) {
	text := seeded(t, "alice").kubeconfig() + "x: [" + strings.Repeat("1,", 200_000) + "]"
	if got := describe(Find([]byte(text), "")); got != "alice" {
		t.Errorf("it has %q", got)
	}
}
