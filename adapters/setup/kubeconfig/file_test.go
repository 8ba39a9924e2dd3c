package kubeconfig

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/purser/purser/adapters/input"
)

func TestAKubeconfigPastALimitIsRefused(t *testing.T) {
	const start = "kind: Config\nclusters: [{name: a, cluster: {server: 'https://127.0.0.1:1'}}]\n" +
		"contexts: [{name: a, context: {cluster: a, user: a}}]\n"
	path := filepath.Join(t.TempDir(), "kubeconfig")
	for want, text := range map[string]string{
		"larger than 16 MiB":             strings.Repeat("\n", Limit.Size+1),
		"nodes, the limit":               start + strings.Repeat("a:\n", 90_000) + strings.Repeat("---\n", 90_000),
		"line 1: its lists have more":    `{"users": [` + strings.Repeat("{},", 20_000) + "{}]}",
		"items, the limit":               start + "x: [" + strings.Repeat("1234,", 300_000) + "]",
		"once its aliases are followed":  start + "x: [&a " + strings.Repeat("a", 1<<20) + strings.Repeat(", *a", 40) + "]",
		"/dev/zero is larger than 8 MiB": start + "users: [{name: a, user: {tokenFile: /dev/zero}}]",
	} {
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		if _, err := Load(path); !input.PastLimit(err) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}
