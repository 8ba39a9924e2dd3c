package leak

// These tests hold the console's reader, console/static/leak, against Find. They run it in Chromium.

import (
	"bytes"
	"cmp"
	"encoding/pem"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/cryptotest"
	"time"

	"github.com/go-jose/go-jose/v4"
	"google.golang.org/protobuf/encoding/protojson"

	"github.com/purser/purser/fsm/trust"
	pb "github.com/purser/purser/proto/purser/v1"
	"github.com/purser/purser/test/lab/browser"
)

// readInPage reads many files at once, since a request for each would take most of the time.
const readInPage = `(async sizes => {
	const { find } = await import("/leak/find.js");
	const [files, keys] = await Promise.all([(await fetch("/files")).arrayBuffer(), (await fetch("/keys")).json()]);
	const answers = [];
	let at = 0;
	for (const size of sizes) {
		const answer = { asked: false };
		await find(new Uint8Array(files, at, size), async () => { answer.asked = true; return keys }).then(
			credentials => { answer.request = JSON.stringify({ credentials }) },
			error => { if (error.name !== "Error") throw error; answer.refusal = error.message });
		answers.push(answer);
		at += size;
	}
	return answers;
})`

// answer is what the browser makes of a file.
type answer struct {
	Request, Refusal string
	Asked            bool
	credentials      []*pb.LeakedCredential
}

type page struct {
	tab      *browser.Tab
	clusters []*pb.TokenKeys
	files    atomic.Pointer[string]
}

func openPage(t testing.TB) *page {
	p := &page{tab: browser.New(t).Tab(t), clusters: clusterKeys()}
	keys, err := protojson.Marshal(&pb.ListTokenKeysResponse{Clusters: p.clusters})
	must(t, err)
	mux := http.NewServeMux()
	mux.Handle("/leak/", http.FileServer(http.Dir("../../console/static")))
	mux.HandleFunc("/keys", func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(keys) })
	mux.HandleFunc("/files", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, *p.files.Load()) })
	mux.HandleFunc("/{$}", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Security-Policy", "default-src 'self'")
		_, _ = io.WriteString(w, "<!doctype html>")
	})
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	p.tab.Go(server.URL)
	return p
}

func (p *page) readAll(t testing.TB, files []string) (answers []answer) {
	var sizes []int
	for _, file := range files {
		sizes = append(sizes, len(file))
	}
	all := strings.Join(files, "")
	p.files.Store(&all)
	p.tab.Eval(readInPage+"("+asJSON(sizes)+")", &answers)
	for i, a := range answers {
		request := &pb.CreateIncidentRequest{}
		must(t, protojson.Unmarshal([]byte(cmp.Or(a.Request, "{}")), request))
		answers[i].credentials = request.GetCredentials()
	}
	return answers
}

func (p *page) read(t testing.TB, file string) answer { return p.readAll(t, []string{file})[0] }

// staysOpen reports whether the answer has something for which Purser has no remedy, or starts no incident at all.
func (a answer) staysOpen() bool {
	return strings.Contains(a.Refusal, "purser contain") || slices.ContainsFunc(a.credentials,
		func(c *pb.LeakedCredential) bool {
			return c.GetCertificate() == nil && c.GetToken() == nil && c.GetKeyId() == ""
		})
}

// substance returns what the server makes of each credential, without places or repeats.
func substance(t *testing.T, credentials []*pb.LeakedCredential) []string {
	var all []string
	for _, c := range credentials {
		what := c.GetKind() + " " + c.GetKeyId()
		if c.GetToken() != nil {
			what += asJSON(c.GetToken())
		}
		if c.GetCertificate() != nil {
			cert, err := trust.ParseCert(c.GetCertificate().GetDer())
			must(t, err)
			for _, each := range cert.Path(func(*trust.Cert) trust.Certs { return trust.ParseLogged(c.GetIntermediates()...) }) {
				what += fmt.Sprintf("%.20s/%.8s ", each.Subject.CommonName, each.Fingerprint)
			}
		}
		all = append(all, strings.TrimSpace(what))
	}
	slices.Sort(all)
	return slices.Compact(all)
}

// sentByCommand returns what purser contain sends.
func sentByCommand(found []Credential, clusters []*pb.TokenKeys) (sent []*pb.LeakedCredential) {
	for _, c := range found {
		part := &pb.LeakedCredential{Kind: string(c.Kind), KeyId: c.KeyID, Token: c.Secret.Claims(clusters)}
		if c.Cert != nil {
			part.Certificate, part.Intermediates = c.Cert.Proto(), c.Chain.Protos()
		}
		if c.Cert == nil || !c.Cert.IsCA || c.Secret != nil || c.Source != "" {
			sent = append(sent, part)
		}
	}
	return sent
}

type verdict string

const (
	alike   verdict = "read alike"
	flagged verdict = "flagged"
	missed  verdict = "missed"
)

var lineNumber = regexp.MustCompile(`^(line \d+)?$`)

// judge also checks that each byte which the browser sends is one that the command line would send.
func (p *page) judge(t *testing.T, name string, a answer, found []Credential) verdict {
	t.Helper()
	sent := sentByCommand(found, p.clusters)
	got, want := substance(t, a.credentials), substance(t, sent)
	for _, c := range a.credentials {
		if !lineNumber.MatchString(c.GetSource()) || Kind(c.GetKind()).Advice(nil, time.Now()) == "" {
			t.Errorf("%s: the browser sends the source %q and the kind %q", name, c.GetSource(), c.GetKind())
		}
		// The key of a certificate that the browser has not read is named by its id.
		fits := slices.ContainsFunc(found, func(f Credential) bool { return f.Cert != nil && f.Cert.KeyID == c.GetKeyId() })
		if what := substance(t, []*pb.LeakedCredential{c})[0]; what != c.GetKind() && !fits && !slices.Contains(want, what) {
			t.Errorf("%s: the browser sends %s, and the command line %q", name, what, want)
		}
		if len(trust.ParseLogged(c.GetIntermediates()...)) != len(c.GetIntermediates()) {
			t.Errorf("%s: the browser sends an intermediate that is no certificate", name)
		}
	}
	if strings.Contains(a.Request+a.Refusal, password) {
		t.Errorf("%s: the browser gives away a secret: %+v", name, a)
	}
	if a.Asked && !slices.ContainsFunc(found, func(c Credential) bool { return c.Kind == Token }) {
		t.Errorf("%s: the browser asks for keys, but there is no token", name)
	}
	refuses := len(sent) > 0 && !slices.ContainsFunc(sent, func(c *pb.LeakedCredential) bool {
		return !Kind(c.GetKind()).Unread()
	})
	switch {
	case len(want) == 0 && !strings.Contains(a.Refusal, "no credential"):
		t.Errorf("%s is clean, but the browser has %q %s", name, got, a.Refusal)
	case slices.Equal(got, want), refuses && a.Refusal != "" && a.staysOpen():
		return alike
	case !a.staysOpen():
		t.Errorf("%s: the browser has %q %s, and the command line %q", name, got, a.Refusal, want)
		return missed
	}
	t.Logf("%s is flagged: %s", name, cmp.Or(a.Refusal, fmt.Sprint(got, " for ", want)))
	return flagged
}

// leftToCommand matches the cases that the browser may flag. It must read all others.
var leftToCommand = regexp.MustCompile(strings.Join([]string{
	// Archives, dumps, and gzip amid other bytes.
	` in (gzip in a tarball|an HTTP response|hexdump( -C)?|a dump in a log|tcpdump -X)$`,
	`^PEM after a tar$`, `\bzips?\b`,
	// A certificate that other bytes may follow, or that has lost a line.
	`^DER in a path$`, `: DER$`, ` without line \d+$`,
	// Blocks whose lines are mixed.
	`^(two containers|a diff|a plan|set -x|shipped twice|two fields|long lines that a logger split)$`,
	// A kubeconfig that names another file.
	`^(every user|in Markdown|with tabs|in a diff|in a JSON string)$`,
}, "|"))

func TestTheBrowserMissesNothing(t *testing.T) {
	p, counts := openPage(t), map[verdict]int{}
	for _, group := range slices.Sorted(maps.Keys(corpus)) {
		var names, files []string
		var found [][]Credential
		t.Run(group, func(t *testing.T) {
			corpus[group](t, func(name, file, dir string) []Credential {
				names, files, found = append(names, name), append(files, file), append(found, Find([]byte(file), dir))
				return found[len(found)-1]
			})
		})
		var answers []answer
		for batch := range slices.Chunk(files, 200) {
			answers = append(answers, p.readAll(t, batch)...)
		}
		for i, name := range names {
			v := p.judge(t, name, answers[i], found[i])
			if counts[v]++; v == flagged && !leftToCommand.MatchString(name) {
				t.Errorf("the browser does not read %s", name)
			}
		}
	}
	t.Logf("%d read alike, %d flagged, %d missed", counts[alike], counts[flagged], counts[missed])
	if problems := p.tab.Problems(); len(problems) > 0 {
		t.Errorf("the page has the problems %q", problems)
	}
}

// A certificate that is cut within its signature still parses, with whatever follows it in place of the rest.
func TestTheBrowserSendsNothingThatFollowsACutCertificate(t *testing.T) {
	p := openPage(t)
	cryptotest.SetGlobalRandom(t, *seed)
	alice, bob := leakedBy(t, signers()[jose.RS256], "alice"), leakedBy(t, ecKey(t), "bob")
	key, _ := pem.Decode([]byte(bob.key))
	lines := strings.SplitAfter(alice.cert, "\n")
	files := map[string]string{}
	for _, cut := range []int{1, 8, 30, len(key.Bytes), 200} {
		start := alice.der[:len(alice.der)-cut]
		files[fmt.Sprint("a key after ", cut)] = start + string(key.Bytes)
		files[fmt.Sprint("text after ", cut)] = start + strings.Repeat(password, 9)
		files[fmt.Sprint("base64 of a key after ", cut)] = wrap(start+string(key.Bytes), "", 64)
	}
	for lost := 2; lost < 8; lost++ {
		start := strings.Join(lines[:len(lines)-1-lost], "")
		files[fmt.Sprint("a key's PEM after ", lost)] = start + alice.key
		files[fmt.Sprint("a key's middle after ", lost)] = start + strings.Join(strings.SplitAfter(alice.key, "\n")[9:], "")
	}
	files["text that fills it"] = alice.der[:len(alice.der)-len(password)] + password
	files["a lookalike"] = asPEM("CERTIFICATE", bytes.Join([][]byte{
		[]byte(alice.der[:13]), bytes.Repeat([]byte(password), 99)[:len(alice.der)-13]}, nil))
	for name, file := range files {
		a := p.read(t, file)
		if !a.staysOpen() || strings.Contains(a.Request, `"der"`) {
			t.Errorf("%s: the browser sends %s %s", name, a.Request, a.Refusal)
		}
	}
}

func TestTheBrowserNamesLinesAndLimits(t *testing.T) {
	p := openPage(t)
	alice := leakedBy(t, ecKey(t), "alice")
	var places []string
	for _, c := range p.read(t, "\uFEFF"+strings.ReplaceAll(asJSON("a\nb")+"\n"+alice.kubeconfig()+"    password: x\n"+
		"data: "+b64("\n\n\n\n\n\n\n\ntoken: "+password), "\n", "\r\n")).credentials {
		places = append(places, c.GetSource()+" "+c.GetKind())
	}
	if want := []string{"line 5 certificate", "line 7 password", "line 8 token"}; !slices.Equal(places, want) {
		t.Errorf("the places are %q, want %q", places, want)
	}
	for want, file := range map[string]string{
		"larger than 16 MiB":              strings.Repeat("\n", MaxSize+1),
		"more than 500 credentials":       strings.Repeat("token: x\n", 501),
		"unread archive (in the file)":    gzipped(strings.Repeat("\n", MaxUnpacked+1) + alice.cert),
		"unreadable certificate (line 2)": "\nclient-certificate: admin.crt",
	} {
		if a := p.read(t, file); !strings.Contains(a.Refusal, want) {
			t.Errorf("the refusal is %q, want %q", a.Refusal, want)
		}
	}
	// An expression that keeps a place for each character overflows its stack on this line.
	line := "eyJ" + strings.Repeat("A", MaxSize-len(alice.cert)-4) + " "
	if a := p.read(t, line+alice.cert); len(a.credentials) != 1 || a.staysOpen() {
		t.Errorf("after the longest line, the browser has %s %s", a.Request, a.Refusal)
	}
}

func BenchmarkLargestFileInBrowser(b *testing.B) {
	p := openPage(b)
	for name, file := range largestFiles(b) {
		b.Run(name, func(b *testing.B) {
			for b.SetBytes(int64(len(file))); b.Loop(); {
				p.read(b, file)
			}
		})
	}
}
