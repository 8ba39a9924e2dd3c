package e2e

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/purser/purser/test/lab"
)

const twoPeople = `access:
  - {role: admin, users: [ada]}
  - {role: operator, users: [olga, otto]}
  - {role: member, users: [mia, max], classes: [on-call], kubernetesGroups: [on-call], maxTTL: 30m}
  - {role: member, users: [brief], classes: [on-call], kubernetesGroups: [on-call], maxTTL: 10m}
  - {role: member, users: [groupless], classes: [on-call], maxTTL: 30m}
approvals: [{actions: [revocation, block, issue], clusterSelector: env=prod}]
`

// held runs a command line that a rule must hold, and returns its approval's id.
func (s site) held(line string) string {
	s.t.Helper()
	stderr := s.purser(1, strings.Fields(line)...).Stderr
	_, id, found := strings.Cut(stderr, "purser approve ")
	s.must(failUnless(found, "it should be held, and says "+stderr))
	return strings.TrimSpace(id)
}

// whileWaiting runs a command line with --wait, and decides on the one approval that is then pending.
func (s site) whileWaiting(exit int, line, verb, flags string) string {
	s.t.Helper()
	ended := make(chan lab.Result, 1)
	go func() { ended <- s.Run(s.ctx, strings.Fields(line+" --wait")...) }()
	var pending []struct{ ID string }
	s.eventually(func() error {
		pending = decode[[]struct{ ID string }](s, "approval", "list", "--state", "Pending")
		return failUnless(len(pending) == 1, fmt.Sprint("these are pending: ", pending))
	})
	s.out(0, verb+" "+pending[0].ID+flags)
	result := <-ended
	if result.Exit != exit {
		s.t.Fatalf("purser %s exits %d, want %d\n%s%s", line, result.Exit, exit, result.Stdout, result.Stderr)
	}
	if exit != 0 {
		return result.Stderr
	}
	return result.Stdout
}

func TestTwoPeopleEndALeak(t *testing.T) {
	t.Parallel()
	lab.Need(t, lab.AgentsEndSessions())
	m := newTeam(t)
	m.serve(m.grpc("") + twoPeople + onCall)
	m.bind("on-call", "cluster-admin")
	m.awaitCanBlock()
	ada, olga, otto, mia := m.as("ada"), m.as("olga"), m.as("otto"), m.as("mia")

	// A member is approved by a peer whose grants give as much.
	exec := "credential exec --cluster prod --class on-call" + mia
	id := m.held(exec)
	m.must(failUnless(m.held(exec) == id, "a new key has made a new approval"))
	m.contains(m.out(1, "approve "+id+mia), "nobody approves their own")
	m.contains(m.out(1, "approve "+id+olga), "could have made the request")
	m.contains(m.out(1, "approve "+id+m.as("brief"))+m.out(1, "approve "+id+m.as("groupless")), "there is no approval")
	m.lacks(m.says("approve "+id+m.as("max"), "once mia repeats it", "for 30m0s"), "CERTIFICATE")
	m.says(exec, "BEGIN CERTIFICATE")

	m.write("leaked", m.whileWaiting(0, issueOnCall+"eve --group on-call"+ada, "approve", ""))
	leaked := m.with(m.pairIn("leaked"))
	m.says("contain leaked --dry-run"+olga, "Block credential")
	m.contains(m.whileWaiting(1, "contain leaked"+olga, "reject", " --reason unsure"+otto), "Rejected by otto: unsure")
	m.must(leaked.works())
	out := m.whileWaiting(0, "contain leaked --id i"+olga, "approve", otto)
	m.must(errors.Join(leaked.denied(),
		failUnless(strings.Count(out, "403 refused") == len(m.Lab.Replicas), "the file was not tried: "+out)))
	const both = "asked by olga and approved by otto"
	m.says("incident get i", both)
	m.says("block get i.1", both)
	m.contains(m.whileWaiting(0, "block create -l env=prod --user eve"+olga, "approve", otto), "is Blocked")

	m.contains(m.whileWaiting(0, "revoke -l env=prod --class on-call --id x"+olga, "approve", otto), "Complete")
	m.save("key", "audit key")
	m.save("receipt", "audit receipt x.prod")
	for _, line := range []string{
		"audit verify receipt --key key", "campaign get x", "campaign report x -o html", "campaign report x -o csv",
	} {
		m.says(line, both)
	}

	// The second command follows the revocation that the first has named.
	revoke := "revoke --cluster prod --class on-call --routine" + ada
	id = m.held(revoke)
	m.contains(m.out(1, revoke+" --wait --timeout 1ms"), "purser approval wait "+id)
	m.says("approval get "+id+ada, "as a routine rotation", "--override")
	m.out(2, "approve --override "+id+ada)
	stream := decode[struct{ Stream string }](m.site,
		strings.Fields("approve --override --reason alone "+id+ada)...).Stream
	m.says("approval wait "+id, "is Done")
	m.out(0, "revocation wait "+strings.TrimPrefix(stream, "revocation/"))
	m.save("receipt", "audit receipt "+stream)
	m.says("audit verify receipt --key key", "override by ada", ": alone")
	m.says("approval list", "ada (override)")
	m.save("export", "audit export")
	m.out(0, "audit verify export --key key")
}

func TestARuleHoldsRequestObjects(t *testing.T) {
	t.Parallel()
	const rule = "approvals: [{actions: [revocation]}]\n"
	h := newHosted(t)
	h.serve(rule + hostedConfig)
	leaked := h.pair(customerLeaf)
	uids := map[string]string{}
	for _, name := range []string{"approved", "rejected", "deleted"} {
		uids[name] = h.request(name, customer)
		h.awaitCondition(name, revoked, "False WaitingForApproval")
	}
	h.awaitCondition("approved", revoked, "purser approve "+uids["approved"])
	h.must(h.requests.Delete(h.ctx, "deleted", metav1.DeleteOptions{}))
	h.awaitSaid("approval get "+uids["deleted"], "Rejected", "was deleted")
	h.out(0, "reject --reason no "+uids["rejected"])
	h.awaitCondition("rejected", revoked, "False ApprovalRejected")
	h.awaitEvents(uids["rejected"], "Invalid NeedsApproval")

	h.Server.Kill()
	h.serve(strings.Replace(rule, "}", ", expireAfter: 1s}", 1) + hostedConfig)
	h.request("expired", customer)
	h.awaitCondition("expired", revoked, "False ApprovalExpired")
	h.must(failUnless(len(decode[[]struct{}](h.site, "approval", "list")) == 4, "a restart has asked again"))

	h.must(h.answers(accepted, leaked, h.pods()...))
	h.out(0, "approve "+uids["approved"])
	h.awaitCondition("approved", revoked, "True")
	h.must(h.answers(refused, leaked, h.pods()...))
	h.says("revocation get "+uids["approved"], "/approved (unverified) and approved by")

	// An object that Purser only observes needs no approval, until Purser would serve it.
	h.Server.Kill()
	h.serve(rule + strings.Replace(hostedConfig, "}", ", requests: observe}", 1))
	for _, name := range []string{"served", "unserved"} {
		uids[name] = h.request(name, customer)
		h.awaitSaid("revocation get "+uids[name], "another controller")
		h.out(1, "approval get "+uids[name])
	}
	h.reload(rule + hostedConfig)
	h.awaitCondition("served", revoked, "False WaitingForApproval")
	h.awaitCondition("unserved", revoked, "False WaitingForApproval")
	h.out(0, "reject "+uids["unserved"])
	h.awaitCondition("unserved", revoked, "False ApprovalRejected")
	h.awaitSaid("revocation get "+uids["unserved"], "Cancelled")
	h.out(0, "approve "+uids["served"])
	h.awaitCondition("served", revoked, "True")
	h.regenerated(2)
}
