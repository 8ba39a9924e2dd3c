package authz

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	pb "github.com/purser/purser/proto/purser/v1"
)

const owners = `apiVersion: apiserver.config.k8s.io/v1
kind: AuthorizationConfiguration
authorizers:
  - {type: Node, name: node}
  - {type: Webhook, name: opa, webhook: {timeout: 2s, failurePolicy: NoOpinion, subjectAccessReviewVersion: v1, authorizedTTL: 5m,
    connectionInfo: {type: KubeConfigFile, kubeConfigFile: /policy}}}
  - {type: RBAC, name: rbac}
`

func TestTheOwnersAuthorizersStayBehindTheBlocks(t *testing.T) {
	var denials []*pb.Denial
	for i := range 300 {
		target := &pb.BlockTarget{Kind: pb.BlockTarget_KIND_USER, User: fmt.Sprint(strings.Repeat("é", 200), i)}
		denials = append(denials, &pb.Denial{Target: target})
	}
	expressions := Expressions(denials)
	if len(expressions) < 4 || slices.ContainsFunc(expressions, func(e string) bool { return len(e) > 100_000 }) {
		t.Fatalf("there are %d expressions, and one may be too long", len(expressions))
	}
	base, _, err := Parse([]byte(owners))
	if err != nil {
		t.Fatal(err)
	}
	text, err := base.Render(expressions, "/webhook", "id")
	if err != nil {
		t.Fatal(err)
	}
	again, kept, err := Parse(text)
	if err != nil || len(again.Authorizers) != 3 || !slices.Equal(kept, expressions) || !again.Equal(base) {
		t.Errorf("it is read back as %v, with %d expressions: %v", again, len(kept), err)
	}
	if strings.LastIndex(string(text), ownPrefix) > strings.Index(string(text), "name: node") {
		t.Error("an authorizer that can allow comes before a block")
	}
}

func TestFilesThatWouldStopAnAPIServer(t *testing.T) {
	_, own, _ := strings.Cut(owners, "authorizers:\n")
	for old, broken := range map[string]string{
		"kind: Authorization":    "kind: Authentication",
		"io/v1":                  "io/v9",
		"timeout:":               "timeoutt:",
		"2s":                     "2",
		"NoOpinion":              "Allow",
		"5m":                     "-5m",
		"/policy":                "policy",
		"type: Node":             "type: Nodes",
		"name: node":             "name: rbac",
		"name: opa":              "name: O P A",
		"type: Node, name: node": "type: RBAC, name: other",
		"type: Webhook":          "type: ABAC",
		"authorizers:":           "authorisers:",
		own:                      "  - {type: Webhook, name: purser-blocks-1, webhook: {}}",
	} {
		if _, _, err := Parse([]byte(strings.Replace(owners, old, broken, 1))); err == nil {
			t.Errorf("%q is taken", broken)
		}
	}
	for _, modes := range []string{"", "Node,Node", "Node,Webhook", "ABAC"} {
		if _, err := FromModes(modes); err == nil {
			t.Errorf("the modes %q are taken", modes)
		}
	}
}
