package config

import (
	"crypto/rand"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/mod/sumdb/note"

	"github.com/purser/purser/fsm/trust"
)

func TestContainmentKeys(t *testing.T) {
	private, public, err := note.GenerateKey(rand.Reader, "node")
	if err != nil {
		t.Fatal(err)
	}
	fingerprint := strings.Repeat("ab", 32)
	got, err := Parse("c.yaml",
		[]byte(plain+"    drillEvery: 24h\n    otherCAs: ['SHA256:"+strings.Repeat("AB:", 31)+"AB']\n"+
			"    agents: [{name: n1, endpoint: 'https://A.example', key: '"+public+"'}]\n---\n"+
			strings.Replace(platform, "signing:", "sealKey: false, drillEvery: 1h, signing:", 1)))
	if err != nil {
		t.Fatal(err)
	}
	own, layout := got.Clusters[0].Classes[0], got.Clusters[1].Classes
	if own.ClearKey || own.DrillEvery != 24*time.Hour || !slices.Equal(own.OtherCAs, []string{fingerprint}) ||
		!slices.Equal(own.Agents, []trust.AgentSpec{{Name: "n1", Address: "a.example:443", Key: public}}) {
		t.Errorf("the class is %+v", own)
	}
	if !layout[0].ClearKey || !layout[1].ClearKey || layout[0].DrillEvery != time.Hour || layout[1].DrillEvery != 0 {
		t.Errorf("the layout's classes are %+v", layout)
	}

	const agent = "agents: [{name: a, endpoint: 'https://a'"
	for line, want := range map[string]string{
		"otherCAs: [abc]":                    "otherCAs[0]: must be the SHA-256 of a certificate",
		"drillEvery: 5":                      "must be a duration with a unit",
		"sealKey: never":                     "sealKey: must be true or false",
		"agents: [{name: a}]":                "name and endpoint are required",
		agent + ", key: }]":                  "it is empty",
		agent + ", key: '" + private + "'}]": "must be the node's public key",
		agent + "}, {name: b, endpoint: 'https://a:443'}]": "is also used on line",
	} {
		_, err := Parse("c.yaml", []byte(plain+"    "+line+"\n"))
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), private) {
			t.Errorf("%s gives %v, want %q", line, err, want)
		}
	}
}
