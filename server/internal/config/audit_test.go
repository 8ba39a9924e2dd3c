package config

import (
	"crypto/rand"
	"fmt"
	"strings"
	"testing"

	"golang.org/x/mod/sumdb/note"
)

func TestLogWitnesses(t *testing.T) {
	private, one, _ := note.GenerateKey(rand.Reader, "one.example.com")
	_, two, _ := note.GenerateKey(rand.Reader, "two.example.com")
	keys := strings.NewReplacer("$ONE", one, "$TWO", two, "$PRIVATE", private)
	parse := func(text string) (*Config, error) { return Parse("c.yaml", []byte(keys.Replace(text))) }
	c, err := parse("audit: {witnesses: [{url: https://one.example.com/w/, key: $ONE}]}\n---\n" +
		"audit:\n  witnesses:\n  - url: http://two:7380/add-checkpoint\n    key: |\n      $TWO\n")
	want := keys.Replace("[{https://one.example.com/w $ONE} {http://two:7380 $TWO}]")
	if err != nil || fmt.Sprint(c.LogWitnesses) != want {
		t.Fatalf("got %v, %v", c, err)
	}
	var nine []string
	for i := range 9 {
		_, key, _ := note.GenerateKey(rand.Reader, "many")
		nine = append(nine, fmt.Sprintf("url: https://w%d, key: %s", i, key))
	}
	for entry, want := range map[string]string{
		"url: https://w":                "url and key are required",
		"key: $ONE":                     "url and key are required",
		"url: w.example.com, key: $ONE": "url: must be one URL",
		"url: 'https://me:hush@w'":      "url: must have no user",
		"url: 'https://w?token=hush'":   "url: must have no user, query",
		"key: witness.pub":              "key: it is not a log witness's verifier key",
		"key: $PRIVATE":                 "key: it is a private key",
		strings.Join(nine, "}, {"):      "more than 8 log witnesses",
		"url: https://a, key: $ONE}, {url: https://b, key: $ONE": "it may be used once",
	} {
		_, err := parse("audit: {witnesses: [{" + entry + "}]}")
		if err == nil || !strings.Contains(err.Error(), want) ||
			!strings.Contains(err.Error(), "c.yaml:1: audit.witnesses[") ||
			strings.Contains(err.Error(), "hush") || strings.Contains(err.Error(), "PRIVATE") {
			t.Errorf("%s gives %v, want %q", entry, err, want)
		}
	}
}
