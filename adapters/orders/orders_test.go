package orders_test

import (
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"golang.org/x/mod/sumdb/note"

	"github.com/purser/purser/adapters/orders"
	"github.com/purser/purser/fsm/trust"
	pb "github.com/purser/purser/proto/purser/v1"
)

type key struct {
	note.Signer
	public string
}

func newKey(t *testing.T) key {
	private, public, err := note.GenerateKey(rand.Reader, "purser")
	signer, signerErr := note.NewSigner(private)
	if err := errors.Join(err, signerErr); err != nil {
		t.Fatal(err)
	}
	return key{signer, public}
}

func TestWhichOrdersAnAgentTakes(t *testing.T) {
	ours, next, theirs := newKey(t), newKey(t), newKey(t)
	sign := func(cluster string, counter uint64, named key, signers ...note.Signer) string {
		text := orders.Text(&pb.Order{Cluster: cluster, Counter: counter, Key: named.public})
		signed, err := note.Sign(&note.Note{Text: text}, signers...)
		if err != nil {
			t.Fatal(err)
		}
		return string(signed)
	}
	good := sign("prod", 9, ours, ours)
	spliced := strings.SplitAfter(sign("prod", 99, ours, theirs), "\n\n")[0] + strings.SplitAfter(good, "\n\n")[1]
	var f orders.Follower
	for _, step := range []struct{ what, signed, refusal string }{
		{"an unsigned first", orders.Text(&pb.Order{Cluster: "prod", Key: ours.public}), "unsigned"},
		{"the first", sign("prod", 5, ours, ours), ""},
		{"a later", good, ""},
		{"the same", good, ""},
		{"a replay", sign("prod", 5, ours, ours), "older"},
		{"another cluster's", sign("dev", 10, ours, ours), "for cluster"},
		{"another key's", sign("prod", 10, theirs, theirs), "another key"},
		{"one that only names our key", sign("prod", 10, ours, theirs), "unsigned"},
		{"another order's signature", spliced, "unsigned"},
		{"a hand-over that the new key has not signed", sign("prod", 10, next, ours), "unsigned"},
		{"a hand-over", sign("prod", 10, next, next, ours), ""},
		{"the retired key's", sign("prod", 11, ours, ours), "another key"},
	} {
		before := f.Signed
		err := f.Offer(step.signed, nil)
		if step.refusal == "" && (err != nil || f.Signed != step.signed) ||
			step.refusal != "" && (!strings.Contains(fmt.Sprint(err), step.refusal) || f.Signed != before) {
			t.Errorf("%s gives %v", step.what, err)
		}
	}
}

func TestWhichReportsAreAuthenticated(t *testing.T) {
	node, other := newKey(t), newKey(t)
	report := func(name string, signer note.Signer) string {
		text, err := orders.SignReport(&pb.AgentReport{Name: name, ApiServerPort: 1}, signer)
		if err != nil {
			t.Fatal(err)
		}
		return text
	}
	var configured []trust.AgentSpec
	for _, name := range []string{"good", "unsigned", "wrong-key", "moved", "garbled"} {
		configured = append(configured, trust.AgentSpec{Name: name, Key: node.public})
	}
	var got []string
	for _, a := range orders.ReadReports(map[string]string{
		"good.1": report("good", node), "unsigned.1": report("unsigned", nil), "wrong-key.1": report("wrong-key", other),
		"moved.1": report("good", node), "garbled.1": "?", "hint.1": report("hint", other), "junk": "?", orders.PingKey: "1",
	}, configured) {
		got = append(got, fmt.Sprintf("%s %t %t", a.ID, a.Authenticated, a.Forged))
	}
	want := []string{"garbled.1 false true", "good.1 true false", "hint.1 false false", "moved.1 false true",
		"unsigned.1 false true", "wrong-key.1 false true"}
	if !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}
