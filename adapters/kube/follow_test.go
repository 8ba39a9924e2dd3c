package kube

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rs/zerolog"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func kubeconfigText(proxy, token string) []byte {
	return fmt.Appendf(nil, `{contexts: [{name: c, context: {cluster: c, user: u}}],
clusters: [{name: c, cluster: {server: "https://127.0.0.1:1", proxy-url: %q, insecure-skip-tls-verify: true}}], users: [{name: u, user: {token: %q}}]}`, proxy, token)
}

func TestWhichChangesKeepTheClient(t *testing.T) {
	const proxy = "http://u:hunter2@127.0.0.1:2"
	path := filepath.Join(t.TempDir(), "kubeconfig")
	must(t, os.WriteFile(path, kubeconfigText(proxy, "first"), 0o600))
	k, err := Open(path, zerolog.Nop())
	must(t, err)
	for _, c := range []struct {
		name           string
		text           []byte
		keeps, reports bool
		token          string
	}{
		{"a comment", append(kubeconfigText(proxy, "first"), " # new"...), true, false, "first"},
		{"a token", kubeconfigText(proxy, "second"), true, false, "second"},
		{"half a file", kubeconfigText(proxy, "hunter2")[:190], true, true, "second"},
		{"an empty file", nil, true, true, "second"},
		{"a wrong proxy", kubeconfigText("ftp://u:hunter2@127.0.0.1:2", "third"), true, true, "second"},
		{"another proxy", kubeconfigText("http://127.0.0.1:3", "third"), false, false, "third"},
	} {
		before := k.Client()
		must(t, os.WriteFile(path, c.text, 0o600))
		k.poll(t.Context(), func(context.Context, *Client) error { return nil })
		found := k.Findings()
		if keeps, token := k.Client() == before, k.Client().token.current.Load().text; keeps != c.keeps || token != c.token ||
			(len(found) > 0) != c.reports {
			t.Errorf("after %s, the client is kept: %t, the token is %q, and the findings are %v", c.name, keeps, token, found)
		}
		if strings.Contains(fmt.Sprint(found), "hunter2") {
			t.Errorf("after %s, a secret is in %v", c.name, found)
		}
	}
}
