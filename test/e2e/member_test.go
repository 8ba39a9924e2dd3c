package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/purser/purser/test/lab"
)

const members = `access:
  - {role: member, groups: [sre], clusterSelector: env=prod, classes: [ci], kubernetesGroups: [on-call], maxTTL: 30m}
`

func newMembers(t *testing.T) team {
	m := newTeam(t)
	m.serve(m.grpc("") + members + oneClass())
	return m
}

// credentials returns the fingerprints that credential list prints.
func (m team) credentials(flags string) (fingerprints []string) {
	var listed []struct{ Fingerprint string }
	m.must(json.Unmarshal([]byte(m.out(0, "credential list -o json"+flags)), &listed))
	for _, each := range listed {
		fingerprints = append(fingerprints, each.Fingerprint)
	}
	return fingerprints
}

func TestKubectlThroughCredentialExec(t *testing.T) {
	t.Parallel()
	kubectl, err := lab.Find(t.Context(), "kubectl", "kubernetes-client="+lab.KubernetesVersion)
	lab.Need(t, err)
	m := newMembers(t)
	ann, home := m.as("ann", "sre"), t.TempDir()
	m.save("ann.kubeconfig", "credential kubeconfig --cluster prod --class ci"+ann)
	if m.lacks(m.read("ann.kubeconfig"), "key-data"); len(m.credentials("")) > 0 {
		t.Error("printing the kubeconfig has issued a credential")
	}
	// kubectl runs elsewhere, and has none of Purser's variables.
	whoami := func() error {
		cmd := exec.CommandContext(m.ctx, kubectl, "--kubeconfig", m.Path("ann.kubeconfig"), "auth", "whoami")
		cmd.Dir, cmd.Env = home, append(lab.AWSEnv("http://127.0.0.1:1"), "HOME="+home, "XDG_CACHE_HOME="+home+"/cache")
		out, err := cmd.CombinedOutput()
		if text := string(out); err != nil || !strings.Contains(text, " ann\n") ||
			!strings.Contains(text, "[on-call purser:credential:") {
			return fmt.Errorf("kubectl says %s (%w)", out, err)
		}
		return nil
	}
	var parallel errgroup.Group
	for range 4 {
		parallel.Go(whoami)
	}
	m.must(errors.Join(parallel.Wait(), whoami()))
	first := m.credentials(ann)
	if len(first) != 1 {
		t.Fatalf("five commands got the credentials %q", first)
	}
	var private int
	m.must(filepath.Walk(home, func(path string, info os.FileInfo, err error) error {
		if err == nil && strings.Contains(path, "/purser/credentials") {
			private++
			err = failUnless(info.Mode().Perm()&0o077 == 0, path+" is open to others")
		}
		return err
	}))
	m.must(failUnless(private > 1, "there is no cache"))

	m.Server.Terminate()
	m.must(whoami())
	m.must(m.Serve(m.ctx))

	m.revoke(0, "r1", "ci", "--routine", "--wait")
	m.must(whoami())
	if second := m.credentials(" --user ann"); len(second) != 1 || second[0] == first[0] {
		t.Errorf("the credential %q was revoked, and now there is %q", first, second)
	}

	m.as("ann", "sre") // her identity is renewed
	if m.must(whoami()); len(m.credentials("")) != 1 {
		t.Error("a renewed identity has lost the cached credential")
	}
	m.contains(m.out(1, "identify ann.kubeconfig"), "gets a member's credentials from Purser")

	m.hangUp(m.grpc("")+oneClass(), "reloaded the config")
	m.revoke(0, "r2", "ci", "--routine", "--wait")
	if err := whoami(); err == nil || !strings.Contains(err.Error(), "permission denied") {
		t.Errorf("with no grant: %v", err)
	}
}

func TestThirtyMembersGetOnlyTheirOwn(t *testing.T) {
	t.Parallel()
	m := newMembers(t)
	const issue = "credential issue --cluster prod --class ci --user "
	var all errgroup.Group
	for i := range 30 {
		user := fmt.Sprint("user", i)
		line := issue + user + m.as(user, "sre")
		all.Go(func() error { return m.Run(m.ctx, strings.Fields(line)...).Err() })
	}
	m.must(all.Wait())
	ann := m.as("ann", "sre")
	m.says("whoami"+ann, "clusters env=prod, class ci, Kubernetes group on-call, maxTTL 30m0s")
	m.contains(m.out(1, issue+"user1"+ann), "only in its own name")
	m.contains(m.out(1, issue+"ann --group system:masters"+ann), "only the groups [on-call]")
	m.contains(m.out(1, "class list"+ann), "permission denied")
	m.says("history access/main", "IssueCredential of cluster prod, class ci was denied")
	for range 20 {
		m.contains(m.purser(0, strings.Fields(issue+"ann"+ann)...).Stderr, "less than --ttl")
	}
	m.contains(m.out(1, issue+"ann"+ann), "you have 20 valid credentials")
	m.out(0, issue+"ann")
	const another = " --user user1"
	for flags, want := range map[string]int{"": 51, another: 1, ann: 21, another + ann: 0} {
		if got := len(m.credentials(flags)); got != want {
			t.Errorf("credential list%s has %d credentials, want %d", flags, got, want)
		}
	}
}
