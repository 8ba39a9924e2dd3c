package config

import (
	"crypto/rand"
	"encoding/base64"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/purser/purser/adapters/hook"
)

// readReceivers reads a list of receivers, and their files.
func readReceivers(t *testing.T, list string, files map[string]string) ([]Receiver, []hook.Endpoint, error) {
	dir := t.TempDir()
	for name, content := range files {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	c, err := Parse(filepath.Join(dir, "c.yaml"), []byte("notifications: ["+list+"]"))
	if err != nil {
		return nil, nil, err
	}
	endpoints := make([]hook.Endpoint, len(c.Notifications))
	for i := 0; i < len(endpoints) && err == nil; i++ {
		endpoints[i], err = c.Notifications[i].Endpoint()
	}
	return c.Notifications, endpoints, err
}

func TestReceivers(t *testing.T) {
	key := rand.Text()
	receivers, endpoints, err := readReceivers(t, `{name: on-call, url: https://hooks.example.com/x, secretFile: secret},
  {name: chat, urlFile: url, format: slack, events: ["approval.*", drill.failed], clusterSelector: env=prod},
  {name: local, url: "http://[::1]:8080/x", format: slack}`, map[string]string{
		"secret": "\uFEFFwhsec_" + base64.StdEncoding.EncodeToString([]byte(key)) + "\r\n",
		"url":    "\uFEFFhttps://hooks.example.com/y\r\n",
	})
	if err != nil {
		t.Fatal(err)
	}
	if !slices.Equal(endpoints, []hook.Endpoint{
		{URL: "https://hooks.example.com/x", Format: hook.JSON, Key: key},
		{URL: "https://hooks.example.com/y", Format: hook.Slack}, {URL: "http://[::1]:8080/x", Format: hook.Slack},
	}) {
		t.Errorf("the endpoints are %v", endpoints)
	}
	all, chat := receivers[0], receivers[1]
	if !all.Clusters.Empty() || !slices.Contains(all.Types, "revocation.ended") ||
		chat.Clusters.Matches(labels.Set{"env": "dev"}) ||
		strings.Join(chat.Types, " ") != "approval.requested approval.overridden approval.ended drill.failed" {
		t.Errorf("the filters are %v, %v and %v, %v", all.Types, all.Clusters, chat.Types, chat.Clusters)
	}
}

func TestAReceiversMistakesQuoteNoURL(t *testing.T) {
	const good = "name: a, format: slack, url: $URL"
	for entry, want := range map[string]string{
		"name: a, format: slack, url: http://hush.example/x": "url: must start with https://, unless",
		"name: a, format: slack, url: hush.example/x":        "url: must be one URL",
		"name: a, format: slack, url: 'https://hush:port/x'": "url: must be one URL",
		"name: a, format: slack, url:$URL":                   "unknown key",
		"name: a, format: slack, url: $URL,hush":             "unknown key",
		"name: a, format: slack, urlFile: $URL":              "urlFile: cannot read the file that this key names: no such",
		"name: a, format: slack, urlFile: two-urls":          "urlFile: the file's content must be one URL",
		"name: a, format: slack":                             "give url or urlFile",
		"name: $URL":                                         "name: must be",
		"url: $URL":                                          "name is required",
		"name: a, format: $URL":                              "format: must be json or slack",
		"name: a, url: $URL":                                 "secretFile is required",
		"name: a, url: $URL, secretFile: whsec_hush":         "secretFile: cannot read",
		"name: a, url: $URL, secretFile: short":              "secretFile: the file's content must be whsec_",
		good + ", urlFile: two-urls":                         "and not both",
		good + ", events: [$URL]":                            "events[0]: must be a pattern",
		good + ", events: []":                                "events is empty",
		good + ", stallAfter: $URL":                          "stallAfter: must be a duration",
		good + ", clusterSelector: $URL":                     "clusterSelector: must be a label selector",
		good + ", clusterSelector: ":                         "clusterSelector: it is empty",
		good + "}, {" + good:                                 `the receiver "a" is also used`,
	} {
		const url = "https://hush.example/x"
		_, _, err := readReceivers(t, "{"+strings.ReplaceAll(entry, "$URL", url)+"}",
			map[string]string{"two-urls": url + "\n" + url, "short": "whsec_hush"})
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hush") ||
			!strings.Contains(err.Error(), "c.yaml:1: notifications[") {
			t.Errorf("%s gives %v, want %q", entry, err, want)
		}
	}
}
