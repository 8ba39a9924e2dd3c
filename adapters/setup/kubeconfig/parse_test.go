package kubeconfig

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/client-go/tools/clientcmd"
)

const usual = `apiVersion: v1
kind: Config
current-context: a # a comment
clusters:
- name: a
  cluster:
    server: https://127.0.0.1:1
    insecure-skip-tls-verify: yes
    certificate-authority-data: QUJD
    extensions: [{name: x, extension: {z: 1, a: [2.5, 0x10, ~, a<b, 2030-01-01]}}]
contexts:
- {name: a, context: {cluster: a, user: "007"}}
users:
- name: "007"
  user:
    exec: {command: c, args: [a, "1"], env: [{name: A, value: b}]}
`

var kubeconfigs = map[string]string{
	"usual": usual, "empty": "", "a comment": "# none\n", "null": "---\n", "CRLF": strings.ReplaceAll(usual, "\n", "\r\n"),
	"a BOM":            "\uFEFF" + usual,
	"JSON":             `{"users": [{"name": "yes", "user": {"token": "1"}}], "preferences": {}}`,
	"two documents":    usual + "---\nusers: [\n",
	"concatenated":     usual + "users:\n- name: b\n  user: {token: t}\nclusters:\n- name: c\n",
	"binary":           "users:\n- user:\n    client-key-data: !!binary |\n      UVVK\n      RA==\n",
	"merges":           "x: [&a {token: a, as: a}, &b {token: b}]\nusers: [{user: {as: c, <<: [*a, *b]}}]",
	"a merge first":    "users: [{user: {<<: {token: a, as: a}, token: b}}]",
	"another case":     "Users: [{name: a}]\n",
	"another kind":     "kind: Pod\napiVersion: v1\n",
	"another version":  "kind: Config\napiVersion: v2\n",
	"one name twice":   "users: [{name: a}, {name: a}]\n",
	"a number as name": "users: [{name: 7}]\n",
	"a list as key":    "[a]: b\n",
	"a merged text":    "<<: a\n",
	"a text":           "users\n",
	"bad base64":       "users: [{user: {client-key-data: '*'}}]\n",
}

func TestAKubeconfigMeansWhatItDoesToKubectl(t *testing.T) {
	for name, text := range kubeconfigs {
		got, err := Parse([]byte(text))
		want, wantErr := clientcmd.Load([]byte(text))
		if (err == nil) != (wantErr == nil) {
			t.Errorf("%s: got %v, want %v", name, err, wantErr)
		} else if diff := cmp.Diff(want, got); err == nil && diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
	}
}

// bareTag makes a string of any value for kubectl. The YAML library drops it.
var bareTag = regexp.MustCompile(`!([^!\w]|$)`)

// FuzzKubeconfig holds that a file which both take has one meaning.
func FuzzKubeconfig(f *testing.F) {
	for _, text := range kubeconfigs {
		f.Add([]byte(text))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		if got, err := Parse(text); err == nil && !bareTag.Match(text) {
			if want, err := clientcmd.Load(text); err == nil && !cmp.Equal(want, got) {
				t.Fatalf("%q: %s", text, cmp.Diff(want, got))
			}
		}
	})
}

func TestThousandsOfShortContextsAreRead(t *testing.T) {
	const contexts = 20_000
	var text strings.Builder
	text.WriteString("contexts:\n")
	for i := range contexts {
		fmt.Fprintf(&text, "- context:\n    cluster: c%d\n    user: u%[1]d\n  name: c%[1]d\n", i)
	}
	file, err := Parse([]byte(text.String()))
	if err != nil || len(file.Contexts) != contexts || file.Contexts["c19999"].AuthInfo != "u19999" {
		t.Fatalf("got %v", err)
	}
}
