package leak

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"compress/zlib"
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"encoding/pem"
	"errors"
	"flag"
	"fmt"
	"html"
	"io"
	"mime/quotedprintable"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/cryptotest"
	"time"
)

var seed = flag.Uint64("seed", 1, "the seed of the keys and certificates")

func must(t testing.TB, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

type leaked struct{ der, cert, key string }

func (l leaked) kubeconfig() string {
	return fmt.Sprintf("users:\n- name: a\n  user:\n    client-certificate-data: %s\n    client-key-data: %s\n",
		b64(l.cert), b64(l.key))
}

func b64(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }

func asPEM(kind string, der []byte) string {
	return string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}))
}

// leakedBy returns a certificate whose length depends on that of the name.
func leakedBy(t testing.TB, key crypto.Signer, name string) leaked {
	template := &x509.Certificate{Subject: pkix.Name{CommonName: name}, NotAfter: time.Unix(2e9, 0)}
	der, certErr := x509.CreateCertificate(rand.Reader, template, &x509.Certificate{Subject: pkix.Name{CommonName: "ca"}},
		key.Public(), key)
	keyDER, keyErr := x509.MarshalPKCS8PrivateKey(key)
	must(t, certErr, keyErr)
	return leaked{string(der), asPEM("CERTIFICATE", der), asPEM("PRIVATE KEY", keyDER)}
}

func ecKey(t testing.TB) crypto.Signer {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(t, err)
	return key
}

func eachLine(format func(n int, line string) string) func(string) string {
	return func(text string) (out string) {
		for n, line := range strings.Split(strings.TrimSpace(text), "\n") {
			out += format(n+7, line) + "\n"
		}
		return out
	}
}

func around(before, after string) func(string) string {
	return eachLine(func(_ int, line string) string { return before + line + after })
}

func stamp(n int) string {
	return time.Date(2026, 1, 2, 3, 4, n, n*125_000_000, time.UTC).Format(time.RFC3339Nano)
}

func asJSON(value any) string { text, _ := json.Marshal(value); return string(text) }

func through(w func(io.Writer) io.WriteCloser, text string) string {
	var out bytes.Buffer
	inner := w(&out)
	_, _ = io.WriteString(inner, text)
	_ = inner.Close()
	return out.String()
}

func gzipped(text string) string {
	return through(func(w io.Writer) io.WriteCloser { return gzip.NewWriter(w) }, text)
}

func gzippedAsIs(text string) string {
	return through(func(w io.Writer) io.WriteCloser { z, _ := gzip.NewWriterLevel(w, gzip.NoCompression); return z }, text)
}

func zipped(text string) string { return zippedBy(zip.Deflate, text) }

func stored(text string) string { return zippedBy(zip.Store, text) }

func zippedBy(method uint16, text string) string {
	var out bytes.Buffer
	archive := zip.NewWriter(&out)
	file, _ := archive.CreateHeader(&zip.FileHeader{Name: "job/1.txt", Method: method})
	_, _ = io.WriteString(file, text)
	_ = archive.Close()
	return out.String()
}

func tarred(text string) string {
	return through(func(w io.Writer) io.WriteCloser {
		archive := tar.NewWriter(w)
		_ = archive.WriteHeader(&tar.Header{Name: "log.gz", Size: int64(len(text))})
		return archive
	}, text)
}

func inLines(text string, width int) string {
	return string(bytes.Join(slices.Collect(slices.Chunk([]byte(text), width)), []byte("\n"))) + "\n"
}

func dumped(offset string, littleEndian bool) func(string) string {
	return func(text string) (out string) {
		for i, word := range slices.Collect(slices.Chunk([]byte(text+"\n"), 2))[:(len(text)+1)/2] {
			if i%8 == 0 {
				out += "\n" + fmt.Sprintf(offset, 2*i)
			}
			if littleEndian {
				slices.Reverse(word)
			}
			out += fmt.Sprintf("%x ", word)
		}
		return out
	}
}

// logs are the ways in which each line of a text is surrounded.
var logs = map[string]func(string) string{
	"timestamps": eachLine(func(n int, line string) string { return stamp(n) + " " + line }),
	"syslog":     around("Jan  2 03:04:05 node-1 deploy[4711]: ", ""),
	"cat -n":     eachLine(func(n int, line string) string { return fmt.Sprintf("%6d\t%s", n, line) }),
	"grep -n":    eachLine(func(n int, line string) string { return fmt.Sprintf("certs/admin.pem-%d-%s", n, line) }),
	"no gap":     around("+", "$"),
	"compose":    around("averyveryverylongservicename-1  | ", ""),
	"colours":    eachLine(func(n int, line string) string { return stamp(n) + " \x1b[36;1m" + line + "\x1b[0m" }),
	"logfmt":     eachLine(func(n int, line string) string { return fmt.Sprintf("ts=%s msg=%q n=%d", stamp(n), line, n) }),
	"CSV":        eachLine(func(n int, line string) string { return fmt.Sprintf("%d,%s,stdout", 1767000000+n, line) }),
	"a table":    around("| web | ", " | info |"),
	"HTML":       eachLine(func(_ int, line string) string { return "<p><b>" + html.EscapeString(line) + "</b></p>" }),
	"source":     around(`    "`, `\n" +`),
	"echo":       around("+ echo '", "' >> /tmp/file"),
	"Docker": eachLine(func(n int, line string) string {
		return asJSON(map[string]string{"log": line + "\r\n", "stream": "stdout", "time": stamp(n)})
	}),
	"JSON with ids": eachLine(func(n int, line string) string {
		id := fmt.Sprintf("%x", sha256.Sum256([]byte{byte(n)}))
		return asJSON(map[string]any{"container": id, "level": "info", "message": "\x1b[1m" + line, "trace": id[:32]})
	}),
	"among other lines": eachLine(func(n int, line string) string {
		return fmt.Sprintf("%s [deploy] %s\n%[1]s [cache] GET /v2/library/busybox/manifests/latest took %[3]d ms",
			stamp(n), line, n)
	}),
}

// encodings change all of a text.
var encodings = map[string]func(string) string{
	"none":               func(text string) string { return text },
	"CRLF":               strings.NewReplacer("\n", "\r\n").Replace,
	"a path":             func(text string) string { return "GET /" + url.PathEscape(text) + " HTTP/1.1" },
	"a query":            func(text string) string { return "cert=" + url.QueryEscape(text) + "&a=b" },
	"a query in a query": func(text string) string { return url.QueryEscape("cert=" + url.QueryEscape(text)) },
	"JSON in JSON":       func(text string) string { return asJSON(asJSON(asJSON(text))) },
	"code points": func(text string) string {
		return strings.NewReplacer(`\n`, `\u000A`, "+", `\u002B`, "/", `\/`, "=", `\u003d`).Replace(asJSON(text))
	},
	"entities":          strings.NewReplacer("\n", "&#xA;", "+", "&#43;", "/", "&sol;").Replace,
	"one syslog line":   strings.NewReplacer("\n", "#012").Replace,
	"base64":            b64,
	"base64 in a path":  func(text string) string { return "POST /api/v1/x/" + b64(text) },
	"base64, six times": func(text string) string { return b64(b64(b64(b64(b64(b64(text)))))) },
	"hex":               func(text string) string { return inLines(hex.EncodeToString([]byte(text)), 60) },
	"hexdump -C":        func(text string) string { return hex.Dump([]byte(text)) },
	"a dump in a log":   func(text string) string { return logs["timestamps"](strings.ToUpper(hex.Dump([]byte(text)))) },
	"tcpdump -X":        dumped("\t0x%04x:  ", false),
	"hexdump":           dumped("%07x ", true),
	"bytea":             func(text string) string { return fmt.Sprintf(`key_%x | \x%x`, "a", text) },
	"hex with dashes":   func(text string) string { return strings.ReplaceAll(fmt.Sprintf("% X", text), " ", "-") },
	"an HTTP response":  func(text string) string { return "200 OK\r\n\r\n" + gzipped("a") + gzipped(text) + "\r\n" },
	"a Git object": func(text string) string {
		return through(func(w io.Writer) io.WriteCloser { return zlib.NewWriter(w) }, "blob 1\x00\n"+text)
	},
	"a byte slice":      func(text string) string { return fmt.Sprintf("config: {Data:%v}", []byte(text)) },
	"a Go literal":      func(text string) string { return fmt.Sprintf("%#v", []byte(text)) },
	"a Go string":       func(text string) string { return fmt.Sprintf("%+q", text) },
	"a Helm release":    func(text string) string { return "release: " + b64(b64(gzipped(asJSON(text)))) },
	"zip":               zipped,
	"gzip in a tarball": func(text string) string { return gzipped(tarred(gzipped(text))) },
	"mail": func(text string) string {
		return "Content-Transfer-Encoding: quoted-printable\n\n" +
			through(func(w io.Writer) io.WriteCloser { return quotedprintable.NewWriter(w) }, text)
	},
}

// only compares every byte, since a certificate with a wrong signature still parses.
func (find finder) only(t *testing.T, name, file string, want ...leaked) {
	t.Helper()
	found := find(name, file, "")
	same := func(c Credential, l leaked) bool { return c.Cert != nil && string(c.Cert.Raw) == l.der }
	if !slices.EqualFunc(found, want, same) {
		t.Errorf("%s has %q", name, describe(found))
	}
}

func eachLogInEachEncoding(t *testing.T, find finder) {
	cryptotest.SetGlobalRandom(t, *seed)
	alice := leakedBy(t, ecKey(t), "alice")
	for encoding, encode := range encodings {
		find.only(t, "a kubeconfig in "+encoding, encode(alice.kubeconfig()), alice)
		for log, write := range logs {
			find.only(t, log+" in "+encoding, encode(write(alice.cert+alice.key)), alice)
		}
	}
	for _, encoding := range []string{"a path", "base64", "hex", "hexdump -C", "a byte slice", "a Go literal", "zip",
		"a dump in a log", "bytea", "hex with dashes"} {
		find.only(t, "DER in "+encoding, encodings[encoding](alice.der), alice)
	}
}

func eachEndingOfABlockInEachLog(t *testing.T, find finder) {
	cryptotest.SetGlobalRandom(t, *seed)
	_, edKey, edErr := ed25519.GenerateKey(rand.Reader)
	rsaKey, rsaErr := rsa.GenerateKey(rand.Reader, 2048)
	must(t, edErr, rsaErr)
	bob := leakedBy(t, rsaKey, "bob")
	for length := range 57 { // the bytes of the widest line
		alice := leakedBy(t, edKey, strings.Repeat("a", length+1))
		for log, write := range logs {
			name := fmt.Sprint(log, " ", length)
			if length%8 == 0 {
				find.only(t, name+": two", write(alice.cert+bob.key+bob.cert), alice, bob)
			}
			find.only(t, name+": PEM", write(alice.cert+alice.key), alice)
			find.only(t, name+": DER", write(wrap(alice.der, "", 76)+"done"), alice)
			padding := strings.Repeat("#", length) + "\n"
			find.only(t, name+": a kubeconfig", write(wrap(padding+alice.kubeconfig(), "", 76)+"done"), alice)
		}
	}
}

func aKubeconfigThatATerminalFolded(t *testing.T, find finder) {
	cryptotest.SetGlobalRandom(t, *seed)
	alice := leakedBy(t, ecKey(t), "alice")
	for _, width := range []int{79, 80, 120} {
		var folded string
		for line := range strings.Lines(alice.kubeconfig()) {
			folded += inLines(strings.TrimSuffix(line, "\n"), width)
		}
		for _, log := range []string{"timestamps", "Docker", "syslog"} {
			find.only(t, fmt.Sprint(log, " ", width), logs[log](folded), alice)
		}
	}
}

func linesOfTheSameWidthThatDoNotBelong(t *testing.T, find finder) {
	cryptotest.SetGlobalRandom(t, *seed)
	key := ecKey(t)
	shared := fmt.Sprintf("%X", sha256.Sum256(nil)) + b64(stamp(1)+stamp(2))
	alice, carol := leakedBy(t, key, shared+"alice"), leakedBy(t, key, shared+"carol")
	var interleaved, diff, plan string
	old, other := strings.Split(carol.cert, "\n"), b64(strings.Repeat(rand.Text(), 2))[:64]
	lines := strings.Split(alice.cert, "\n")
	for i := range max(len(lines), len(old)) {
		a, c := lines[min(i, len(lines)-1)], old[min(i, len(old)-1)]
		interleaved += "web-1 | " + c + "\nweb-2 | " + a + "\n"
		if a == c {
			diff, plan = diff+" "+a+"\n", plan+"      "+a+"\n"
		} else {
			diff, plan = diff+"-"+c+"\n+"+a+"\n", plan+"    - "+c+"\n    + "+a+"\n"
		}
	}
	for name, file := range map[string]string{"two containers": interleaved, "a diff": diff, "a plan": plan} {
		find.only(t, name, file, carol, alice)
	}
	for name, write := range map[string]func(int, string) string{
		"set -x":        func(_ int, line string) string { return "+ echo " + line + "\n" + line },
		"shipped twice": func(n int, line string) string { return fmt.Sprintf("%s %s\n%[1]s %s", stamp(n), line) },
		"two fields":    func(_ int, line string) string { return asJSON(map[string]string{"a": line, "b": line}) },
		"a trace id":    func(_ int, line string) string { return asJSON(map[string]string{"msg": line, "trace": other}) },
		"a digest":      func(_ int, line string) string { return fmt.Sprintf("%s\n%X", line, sha256.Sum256([]byte(line))) },
		"Markdown":      func(_ int, line string) string { return strings.ReplaceAll(line, "-", `\-`) },
	} {
		find.only(t, name, eachLine(write)(alice.cert), alice)
	}
	var split string
	for line := range strings.Lines(alice.kubeconfig()) {
		split += inLines(strings.TrimSuffix(line, "\n"), 400)
	}
	find.only(t, "long lines that a logger split", logs["syslog"](split), alice)
}

func whatCannotBeReadIsNamedWithItsLine(t *testing.T, find finder) {
	cryptotest.SetGlobalRandom(t, *seed)
	key := ecKey(t)
	alice, bob := leakedBy(t, key, "alice"), leakedBy(t, ecKey(t), "bob")
	lines, stamped := strings.SplitAfter(alice.cert, "\n"), logs["timestamps"]
	without := func(from, to int) string { return strings.Join(slices.Delete(slices.Clone(lines), from, to), "") }
	keyBlock, _ := pem.Decode([]byte(alice.key))
	request, requestErr := x509.CreateCertificateRequest(rand.Reader, &x509.CertificateRequest{}, key)
	public, publicErr := x509.MarshalPKIXPublicKey(key.Public())
	beside := filepath.Join(t.TempDir(), "bob.crt")
	must(t, requestErr, publicErr, os.WriteFile(beside, []byte(bob.cert), 0o600))
	const unreadable = "line 2 unreadable certificate"
	for name, c := range map[string][2]string{
		"a line is lost":       {"\n" + stamped(without(2, 3)), unreadable},
		"a line is masked":     {"\n" + stamped(strings.Replace(alice.cert, lines[3], "***\n", 1)), unreadable},
		"all is masked":        {"\n" + stamped(without(1, len(lines)-2)), unreadable},
		"the start is cut off": {stamped(without(0, len(lines)-3)), unreadable},
		"the marker is lost":   {stamped(without(0, 1)), "alice"},
		"cut base64 of DER":    {"\ncert: " + b64(alice.der)[:100], unreadable},
		"cut base64 of PEM":    {"\ncert: " + b64(alice.cert)[:100], unreadable},
		"cut hex":              {"dump\n" + hex.EncodeToString([]byte(alice.der))[:60], unreadable},
		"cut DER":              {alice.der[:100], "unreadable certificate"},
		"a cut key":            {"\nkey: " + b64(string(keyBlock.Bytes))[:80], "line 2 private key"},
		"beside a whole one":   {"\n" + stamped(without(2, 3)+bob.cert), unreadable + ", bob"},
		"in a mail": {encodings["mail"](strings.Repeat("a ", 99) + "\n" + without(2, 3)),
			"line 6 unreadable certificate"},
		"in a zip":             {zipped("\n" + without(2, 3)), `file "job/1.txt", ` + unreadable},
		"a cut zip":            {zipped(alice.cert)[:200], "unread archive"},
		"a cut gzip":           {strings.TrimRight(gzipped(alice.cert), "\x00"), "unread archive, alice"},
		"xz in base64":         {"\ndata: " + b64("\xfd7zXZ\x00"+strings.Repeat("\x99", 40)), "line 2 unread archive"},
		"a header":             {"curl -H 'Authorization: Bearer " + rand.Text() + "'", "line 1 token"},
		"a flag":               {"\nkubeadm join --token " + strings.ToLower(rand.Text()), "line 2 token"},
		"a wrapped token":      {inLines(b64(`{"alg":"RS256","kid":"`+rand.Text()+`"}`), 30), "line 1 token"},
		"a key's marker alone": {beginPEM + "PRIVATE KEY-----\ncert: " + b64(bob.der), "bob, line 1 private key"},
		"an encrypted key": {b64("\x30\x81\xec\x30\x57" + encryptedKey + strings.Repeat("\x99", 40)),
			"line 1 private key"},
		"a key as text": {"\nPrivate-Key: (256 bit)\npriv:\n    00:e9", "line 2 private key"},
		"a path in an archive": {zipped("users: [{name: a, user: {client-certificate: " + beside + "}}]"),
			`user "a" unreadable certificate`},
		"Purser's own plugin": {"users: [{name: a, user: {exec: {args: [credential, exec, --class=c]}}}]",
			`user "a" Purser credential plugin`},
		"a masked field": {"token: ***\npassword: ${{ secrets.A }}", ""},
		"a masked token": {"Authorization: Bearer <masked>\n--token=$TOKEN", ""},
		"nothing secret": {stamped(asPEM("CERTIFICATE REQUEST", request) + asPEM("PUBLIC KEY", public)), ""},
	} {
		if got := describe(find(name, c[0], "")); got != c[1] {
			t.Errorf("%s has %q, want %q", name, got, c[1])
		}
	}
}

func noLostLineHidesACertificate(t *testing.T, find finder) {
	cryptotest.SetGlobalRandom(t, *seed)
	alice := leakedBy(t, ecKey(t), "alice")
	for log, write := range logs {
		for _, text := range []string{alice.cert, wrap(alice.cert, "", 76)} {
			lines := strings.SplitAfter(write(text), "\n")
			for i := range lines {
				name := fmt.Sprint(log, " without line ", i+1)
				found := find(name, strings.Join(slices.Delete(slices.Clone(lines), i, i+1), ""), "")
				// The server tells a wrong signature by the issuer's name.
				noticed := func(c Credential) bool {
					return c.Kind == Unreadable || c.Cert != nil && c.Cert.Issuer.CommonName == "ca"
				}
				if !slices.ContainsFunc(found, noticed) {
					t.Errorf("%s has %q", name, describe(found))
				}
			}
		}
	}
}

func TestArchivesHaveALimit(t *testing.T) {
	cryptotest.SetGlobalRandom(t, *seed)
	s := newSearch("")
	s.unpacked = MaxUnpacked - 2*minMember
	s.read([]byte(gzipped(strings.Repeat("\n", 3*minMember)+leakedBy(t, ecKey(t), "alice").cert)), "")
	if got := describe(s.credentials()); got != "unread archive" || s.unpacked != MaxUnpacked {
		t.Errorf("it has %q, after %d bytes", got, s.unpacked)
	}
}

// largestFiles has an ordinary log, and files that make each search for a next line, or for an end, fail.
func largestFiles(b *testing.B) map[string]string {
	alice := leakedBy(b, ecKey(b), "alice")
	files := map[string]string{
		"log":     logs["JSON with ids"](strings.Repeat("the request took too long\n", 500) + alice.cert),
		"starts":  b64(alice.der)[:16] + ",",
		"cut":     logs["timestamps"](alice.cert[:200]),
		"text":    b64("some readable text")[:17] + ",",
		"escapes": `%25\\&#`,
		"numbers": "45 ",
		"digits":  "4",
		"spaces":  " ",
		"fields":  "token:",
		"plugins": "exec:{credential",
		"tokens":  "eyJ",
		"markers": beginPEM + "CERTIFICATE-----",
		"DER":     alice.der[:16],
	}
	for name, part := range files {
		files[name] = strings.Repeat(part, MaxSize/len(part))
	}
	return files
}

func BenchmarkLargestFile(b *testing.B) {
	for name, file := range largestFiles(b) {
		data := []byte(file)
		b.Run(name, func(b *testing.B) {
			for b.SetBytes(int64(len(data))); b.Loop(); {
				Find(data, "")
			}
		})
	}
}
