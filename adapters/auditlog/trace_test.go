package auditlog

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	pb "github.com/purser/purser/proto/purser/v1"
)

const (
	leaked = `{"username":"system:serviceaccount:ci:bot","extra":{"authentication.kubernetes.io/credential-id":["JTI=one"]}}`
	// sibling has another token of the same service account.
	sibling = `{"username":"system:serviceaccount:ci:bot","extra":{"authentication.kubernetes.io/credential-id":["JTI=one2"]}}`
	minted  = `{"username":"system:serviceaccount:ci:root","extra":{"authentication.kubernetes.io/credential-id":["JTI=two"]}}`
	created = `{"username":"system:serviceaccount:ci:backdoor"}`
)

func line(second int, user, verb, resource, name string, code int, more string) string {
	resource, subresource, _ := strings.Cut(resource, "/")
	return fmt.Sprintf(`{"kind":"Event","auditID":"id-%d","verb":%q,"user":%s,"sourceIPs":["203.0.113.9","192.0.2.1"],`+
		`"objectRef":{"resource":%q,"subresource":%q,"namespace":"ci","name":%q},"responseStatus":{"code":%d},`+
		`"requestReceivedTimestamp":"2030-01-01T00:00:%02d.000000Z"%s}`+"\n",
		second, verb, user, resource, subresource, name, code, second, more)
}

var (
	older = line(1, created, "create", "pods", "before-the-holder", 201, "") +
		line(2, leaked, "create", "serviceaccounts/token", "root", 201,
			`,"annotations":{"authentication.kubernetes.io/issued-credential-id":"JTI=two"}`) +
		line(3, sibling, "create", "rolebindings", "of-a-sibling", 201, "") +
		line(4, leaked, "create", "rolebindings", "refused", 403, "") +
		line(5, leaked, "create", "rolebindings", "dry", 201, `,"requestURI":"/apis?dryRun=All"`) +
		line(6, `{"username":"bob"}`, "create", "rolebindings", "JTI=one", 201, `,"impersonatedUser":`+leaked)
	newer = line(7, minted, "patch", "serviceaccounts", "backdoor", 201, `,"impersonatedUser":{"username":"bob"}`) +
		line(8, created, "get", "secrets", "db", 200, `,"responseObject":{"data":{"password":"hunter2"}}`) +
		line(9, created, "get", "pods/exec", "db-0", 101, `,"requestURI":"/exec?command=hunter2"`) +
		line(10, created, "get", "configmaps", "harmless", 200, "")
	made = []string{
		"token: serviceaccounts/token ci/root", "service account: serviceaccounts ci/backdoor as bob",
		"Secret: secrets ci/db", "exec: pods/exec ci/db-0",
	}
)

func zipped(text string) string {
	var b bytes.Buffer
	z := gzip.NewWriter(&b)
	_, _ = z.Write([]byte(text))
	_ = z.Close()
	return b.String()
}

func traceOf(t *testing.T, texts ...string) (*Trace, error) {
	var files []File
	for i, text := range texts {
		file := File{Name: fmt.Sprint("file", i), Path: filepath.Join(t.TempDir(), "audit")}
		if err := os.WriteFile(file.Path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		files = append(files, file)
	}
	token := &pb.TokenClaims{Namespace: "ci", ServiceAccount: "bot", Jti: "one"}
	return Run(t.Context(), files, Identities(&pb.Incident{Credentials: []*pb.LeakedCredential{{Token: token}}}))
}

func TestLogsAsPeopleHaveThem(t *testing.T) {
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(older + newer)
	padded := zipped(older + newer + strings.Repeat(line(11, sibling, "get", "pods", "x", 200, ""), 20_000))
	for name, c := range map[string]struct {
		files      []string
		warning    string
		incomplete bool
	}{
		"plain":                {files: []string{older + newer}},
		"rotated":              {files: []string{newer, zipped(older)}},
		"given twice":          {files: []string{older, newer, older}},
		"joined gzip members":  {files: []string{zipped(newer) + zipped(older)}},
		"BOM and CRLF":         {files: []string{"\ufeff" + strings.ReplaceAll(older+"\n"+newer, "\n", "\r\n")}},
		"quoted numbers":       {files: []string{strings.NewReplacer(":201", `:"201"`, ":200", `:"200"`).Replace(older + newer)}},
		"numbers with a point": {files: []string{strings.ReplaceAll(older+newer, ":201", ":201.0")}},
		"other times":          {files: []string{strings.NewReplacer("01T00", "01 01", `Z"`, `+0100"`).Replace(older + newer)}},
		"commas at line ends":  {files: []string{strings.ReplaceAll(older+newer, "\n", ",\n")}},
		"UTF-16":               {files: []string{utf16}},
		"no last line end":     {files: []string{strings.TrimSpace(older + newer)}},
		"an empty file":        {files: []string{older, "", newer}, warning: "file1 is empty"},
		"a cut last line":      {files: []string{older + newer + older[:150]}, warning: "last line of file0 is cut"},
		"a cut inner line":     {files: []string{older + older[:150] + "\n" + newer}, warning: "line 7", incomplete: true},
		"a cut gzip":           {files: []string{padded[:len(padded)/2]}, warning: "cut or damaged", incomplete: true},
		"a huge line": {
			files: []string{older + strings.Repeat("x", maxLine+1) + "\n" + newer}, warning: "line 7", incomplete: true,
		},
	} {
		t.Run(name, func(t *testing.T) {
			trace, err := traceOf(t, c.files...)
			if err != nil {
				t.Fatal(err)
			}
			var got []string
			for _, f := range trace.Findings {
				got = append(got, strings.TrimSuffix(fmt.Sprintf("%s: %s as %s", f.Kind, f.Object, f.As), " as "))
				if f.SourceIP != "192.0.2.1" || strings.Contains(fmt.Sprint(f), "hunter2") {
					t.Errorf("it has a made-up address, or a secret: %v", f)
				}
			}
			warnings := strings.Join(trace.Warnings, "; ")
			if !slices.Equal(got, made) || trace.Incomplete != c.incomplete || !strings.Contains(warnings, c.warning) ||
				c.warning == "" && warnings != "" {
				t.Errorf("it finds %q; incomplete: %t; warnings: %q", got, trace.Incomplete, warnings)
			}
		})
	}
}

func TestAFileThatIsNoAuditLog(t *testing.T) {
	array := "[" + strings.ReplaceAll(strings.TrimSpace(older), "\n", ",") + "]"
	for _, text := range []string{"I0101 a log of another kind\n", `{"level":"info"}`, array, "\x1f\x8bx"} {
		if _, err := traceOf(t, older, text); !errors.As(err, new(InputError)) || !strings.Contains(err.Error(), "file1") {
			t.Errorf("%.30q gives %v", text, err)
		}
	}
}

func TestLogsWithNothingOfTheHolder(t *testing.T) {
	if _, err := traceOf(t, "", ""); !errors.As(err, new(InputError)) {
		t.Errorf("empty files give %v", err)
	}
	if trace, err := traceOf(t, newer); err != nil || len(trace.Findings) > 0 || len(trace.Warnings) != 1 {
		t.Errorf("it gives %v and %v", trace, err)
	}
}

func TestABusyHolderCannotCrowdOutARoleBinding(t *testing.T) {
	var log strings.Builder
	for i := range maxFindings {
		log.WriteString(line(1, leaked, "create", "configmaps", fmt.Sprint("noise-", i), 201, ""))
	}
	trace, err := traceOf(t, log.String()+line(2, leaked, "create", "rolebindings", "way-back", 201, ""))
	if err != nil || !trace.Incomplete || trace.Findings[len(trace.Findings)-1].Kind != KindBinding {
		t.Errorf("it ends with %v, and warns %q", err, trace.Warnings)
	}
}

func TestABindingNamesItsFirstSubjects(t *testing.T) {
	const bob = `{"kind":"User","name":"bob"}`
	crowd := "[" + strings.Repeat(bob+",", 100_004) + bob + "]"
	for subjects, want := range map[string]string{
		"[" + bob + "]":     "Role admin to User bob",
		crowd:               "Role admin to " + strings.Repeat("User bob, ", 5) + "and 100000 more",
		`"of another type"`: "Role admin to ",
	} {
		trace, err := traceOf(t, line(1, leaked, "create", "rolebindings", "b", 201,
			`,"requestObject":{"subjects":`+subjects+`,"roleRef":{"kind":"Role","name":"admin"}}`))
		if err != nil || len(trace.Findings) != 1 || trace.Findings[0].Detail != want {
			t.Errorf("%.40s gives %v and %v", subjects, trace, err)
		}
	}
}

func TestAFileWithoutEndIsRefused(t *testing.T) {
	zeros, err := os.Open("/dev/zero")
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = zeros.Close() }()
	t.Setenv("TMPDIR", t.TempDir())
	_, spoolErr := Spool(t.Context(), zeros)
	_, fileErr := Run(t.Context(), []File{{Name: "zeros", Path: "/dev/zero"}}, nil)
	_, bombErr := traceOf(t, strings.Repeat(zipped(strings.Repeat("x", 1<<20)), 100))
	for _, err := range []error{spoolErr, fileErr, bombErr} {
		if !errors.Is(err, errNoEvent) {
			t.Errorf("got %v", err)
		}
	}
}

func TestALongPipeIsSpooledWhole(t *testing.T) {
	t.Setenv("TMPDIR", t.TempDir())
	text := strings.Repeat(older, maxLead/len(older)+2)
	path, err := Spool(t.Context(), strings.NewReader(text))
	if spooled, _ := os.ReadFile(path); err != nil || string(spooled) != text {
		t.Errorf("%d of %d bytes are spooled: %v", len(spooled), len(text), err)
	}
}

func TestPaddedListsHideNoEvent(t *testing.T) {
	padding := strings.Repeat(`"203.0.113.9",0,null,["x"],`, 100_000)
	padded := strings.NewReplacer(`"sourceIPs":[`, `"sourceIPs":[`+padding, `["JTI=one"]`, `[`+padding+`"JTI=one"]`)
	trace, err := traceOf(t, padded.Replace(line(1, leaked, "create", "rolebindings", "back", 201, "")))
	if err != nil || trace.Incomplete || len(trace.Findings) != 1 || trace.Findings[0].SourceIP != "192.0.2.1" {
		t.Errorf("got %+v, %v", trace, err)
	}
}
