package e2e

import (
	"bytes"
	"encoding/pem"
	"errors"
	"fmt"
	"strings"
	"syscall"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/purser/purser/test/lab"
)

const pkiOperator = "control-plane-pki-operator"

// besideHyperShift returns a site whose request objects are served by the double of HyperShift's controller.
func besideHyperShift(t *testing.T, flags ...string) *hosted {
	h := newHosted(t, append(flags, "-revocations")...)
	h.addDeployment(pkiOperator, 1)
	return h
}

// statusWriters checks who has written an object's status.
func (h *hosted) statusWriters(name, want string) {
	h.t.Helper()
	var writers []string
	for _, entry := range h.object(name).ManagedFields {
		if entry.Subresource == "status" {
			writers = append(writers, entry.Manager)
		}
	}
	if strings.Join(writers, " ") != want {
		h.t.Errorf("the status of %s is by %q, want %q", name, writers, want)
	}
}

// awaitRevoked returns the result of a revocation that may not be in the log yet.
func (h *hosted) awaitRevoked(id string) string {
	h.t.Helper()
	h.awaitSaid("revocation get "+id, id)
	return h.out(0, "revocation wait "+id)
}

func (h *hosted) awaitEvents(uid, want string) {
	h.t.Helper()
	h.eventually(func() error {
		if events := h.eventReasons(uid); events != want {
			return errors.New("the Events are " + events)
		}
		return nil
	})
}

func (h *hosted) awaitLeafAfter(old lab.Pair) lab.Pair {
	h.t.Helper()
	h.eventually(func() error {
		if bytes.Equal(h.pair(customerLeaf).Cert, old.Cert) {
			return errors.New("the leaf is not reissued")
		}
		return nil
	})
	return h.pair(customerLeaf)
}

// renewSigner is the platform's own renewal. It needs a request object, which then reissues the leaf.
func (h *hosted) renewSigner() {
	const ask = `{"metadata": {"annotations": {"auth.openshift.io/certificate-not-after": "force-regeneration"}}}`
	old := h.pair(customerLeaf)
	_, err := h.Lab.Core.Secrets(h.Namespace).Patch(h.ctx, customerSigner, types.MergePatchType, []byte(ask),
		metav1.PatchOptions{})
	h.must(err)
	h.awaitLeafAfter(old)
}

func TestARequestThatHyperShiftServesIsFollowedAndProven(t *testing.T) {
	t.Parallel()
	h := besideHyperShift(t)
	h.serve(hostedConfig)
	leaked := h.pair(customerLeaf)
	h.write("leaked.crt", string(leaked.Cert))
	uid := h.request("leak", customer)
	h.lacks(h.awaitRevoked(uid), "too early")
	h.must(h.answers(refused, leaked, h.pods()...))
	h.awaitCondition("leak", revoked, "True")
	h.statusWriters("leak", "hypershift")
	h.says("revocation get "+uid, "Purser observes and proves, since the namespace has Deployment "+pkiOperator)
	h.lacks(h.out(0, "history revocation/"+uid), "ask-signer")
	h.save("key", "audit key")
	h.save("receipt.json", "audit receipt "+uid)
	h.says("audit verify receipt.json --key key --cert leaked.crt", "Revoked")
	h.awaitEvents(uid, "Proven")

	t.Run("an unknown class", func(t *testing.T) {
		needAnyClassName(t)
		h := *h
		h.t = t
		typo := h.request("typo", "customer")
		h.awaitSaid("revocation get "+typo, "is Rejected")
		h.statusWriters("typo", "")
	})
	h.regenerated(1)
}

// HyperShift asks for signers until one is newer than the request, which takes more than a second.
func TestTheLastOfHyperShiftsSignersIsProven(t *testing.T) {
	t.Parallel()
	h := besideHyperShift(t, "-hasty")
	h.serve(hostedConfig)
	leaked, uid := h.pair(customerLeaf), h.request("leak", customer)
	h.awaitRevoked(uid)
	h.must(errors.Join(h.answers(refused, leaked, h.pods()...), h.answers(accepted, h.pair(customerLeaf), h.pods()...)))
	h.lacks(h.out(0, "history revocation/"+uid), "ask-signer")
	last, _ := pem.Decode(h.pair(customerSigner).Cert)
	if !bytes.Equal(last.Bytes, h.revocation(uid).GetNewSigner().GetDer()) {
		t.Errorf("of %d signers, the proof is not about the last", h.written(customerSigner))
	}
}

func TestAnEarlyReportIsDisputed(t *testing.T) {
	t.Parallel()
	h := besideHyperShift(t, "-credulous")
	ports, err := lab.FreePorts(1)
	h.must(err)
	h.serve(hostedConfig + fmt.Sprintf("metrics: {address: '127.0.0.1:%d'}\n", ports[0]))
	leaked, lagging := h.pair(customerLeaf), h.Lab.Replicas[1]
	h.StopAgent(lagging)
	uid := h.request("leak", customer)
	h.awaitCondition("leak", revoked, "True")
	const dispute = "HyperShift reported the old certificates revoked too early: replica "
	h.awaitHeld(uid, dispute+lagging.Address()+" (pod b) still accepts the old signer")
	h.must(h.answers(accepted, leaked, lagging))
	h.contains(h.get(ports[0], "/metrics"), "purser_early_reports_total 1\n", "purser_disputed_revocations 1\n")
	h.awaitEvents(uid, "Disputed")
	h.Server.Kill()
	h.must(h.Serve(h.ctx))
	h.contains(h.get(ports[0], "/metrics"), "purser_disputed_revocations 1\n")

	h.must(h.StartAgent(lagging))
	h.contains(h.awaitRevoked(uid), dispute)
	h.must(h.answers(refused, leaked, h.pods()...))
	h.contains(h.get(ports[0], "/metrics"), "purser_disputed_revocations 0\n")
	h.statusWriters("leak", "hypershift")
	h.regenerated(1)
}

func TestAnEarlyReportIsDisputedWhileAnotherRevocationHasTheClass(t *testing.T) {
	t.Parallel()
	t.Run("queued", func(t *testing.T) {
		h := besideHyperShift(t, "-credulous")
		h.serve(hostedConfig)
		h.StopAgent(h.Lab.Replicas[1])
		h.revoke(0, "r1", customer)
		h.awaitHeld("r1", "(pod b) does not accept")
		uid := h.request("leak", customer)
		h.awaitEvents(uid, "Disputed")
		h.must(h.StartAgent(h.Lab.Replicas[1]))
		h.contains(h.awaitRevoked(uid), "revoked too early")
	})
	t.Run("superseded", func(t *testing.T) {
		h := besideHyperShift(t, "-credulous")
		h.serve(hostedConfig)
		h.StopAgent(h.Lab.Replicas[1])
		h.putSigner("stray", h.pair(customerLeaf))
		uid := h.request("leak", customer)
		h.awaitSaid("revocation explain "+uid, "(pod b) does not accept")
		h.revoke(0, "r1", customer)
		h.awaitSaid("revocation explain "+uid, "is Superseded")
		h.must(h.Lab.Core.Secrets(h.Namespace).Delete(h.ctx, "stray", metav1.DeleteOptions{}))
		h.awaitHeld("r1", "revoked too early")
		h.awaitEvents(uid, "Disputed")
	})
}

func TestAForcedRequestKeepsTheTargetsThatItTakesOver(t *testing.T) {
	t.Parallel()
	h := besideHyperShift(t)
	h.serve(hostedConfig)
	h.putSigner("stray", h.pair(customerLeaf))
	h.awaitSaid("revocation explain "+h.request("stuck", customer), "Secret stray")
	before := h.pair(customerLeaf)
	queued := h.request("queued", customer)
	leaked := h.awaitLeafAfter(before)
	h.revoke(0, "routine", customer, "--routine")
	h.revoke(0, "r1", customer) // it passes all three
	h.awaitHeld("r1", "grace period")
	h.out(0, "revocation cancel routine")
	h.out(0, "revocation force "+queued+" --reason urgent")
	h.awaitRevoked(queued)
	h.must(h.answers(refused, leaked, h.pods()...))
}

func TestAnOperatorThatIsScaledToZeroIsWaitedFor(t *testing.T) {
	t.Parallel()
	h := servingHosted(t)
	h.addDeployment(pkiOperator, 0)
	leaked, uid := h.pair(customerLeaf), h.request("leak", customer)
	h.awaitSaid("revocation explain "+uid, "waiting for HyperShift's revocation controller to start", "requests: drive")
	h.statusWriters("leak", "")
	h.regenerated(0)
	h.startOperator(0, "-revocations")
	h.awaitRevoked(uid)
	h.must(h.answers(refused, leaked, h.pods()...))
	h.regenerated(1)
}

func TestAStuckRequestHoldsUpNoRevocation(t *testing.T) {
	t.Parallel()
	h := besideHyperShift(t)
	h.serve(hostedConfig)
	leaked := h.pair(customerLeaf)
	h.putSigner("stray", leaked)
	uid := h.request("leak", customer)
	h.awaitSaid("revocation explain "+uid, "which it does not do while an old certificate is in Secret stray", "force")
	h.out(0, "revocation force "+uid+" --reason urgent")
	h.awaitRevoked(uid)
	h.must(h.answers(refused, leaked, h.pods()...))
	h.statusWriters("leak", "hypershift")
	h.regenerated(1)

	// With no controller, a request waits unserved, and purser revoke passes it.
	h.startOperator(0)
	leaked, uid = h.pair(customerLeaf), h.request("unserved", customer)
	h.awaitSaid("revocation explain "+uid, "controller to start")
	h.revoke(0, "r1", customer, "--wait")
	h.must(h.answers(refused, leaked, h.pods()...))
	h.statusWriters("unserved", "")
	h.regenerated(2)
}

func TestWhoServesARequest(t *testing.T) {
	t.Parallel()
	h := newHosted(t)
	h.grant(", "+pkiOperator, "")
	h.awaitDenied("get", "apps", "deployments", pkiOperator)
	h.serve(hostedConfig)
	reload := func(key string) {
		h.must(errors.Join(h.Configure(strings.Replace(hostedConfig, "watchRequests: true", key, 1)),
			h.Server.Signal(syscall.SIGHUP)))
	}
	h.awaitSaid("class list", "cannot tell whether HyperShift's controller runs")
	uid := h.request("in-doubt", customer)
	h.awaitSaid("revocation explain "+uid, "it cannot read Deployment "+pkiOperator)
	h.statusWriters("in-doubt", "")
	h.grant()
	h.awaitCondition("in-doubt", revoked, "True")

	h.Server.Kill()
	h.serve(strings.Replace(hostedConfig, "watchRequests: true", "requests: observe", 1))
	uid = h.request("configured", customer)
	h.awaitSaid("revocation explain "+uid, "the config says requests: observe")
	h.addDeployment(pkiOperator, 1)
	reload("requests: drive")
	h.awaitCondition("configured", revoked, "True")
	h.statusWriters("configured", "purser")
	h.regenerated(2)
}

func TestARequestThatFinishedWhilePurserWasDownIsProven(t *testing.T) {
	t.Parallel()
	h := besideHyperShift(t)
	before := h.request("before", customer)
	h.awaitCondition("before", revoked, "True")
	h.serve(hostedConfig)
	h.Server.Kill()
	leaked, uid := h.pair(customerLeaf), h.request("leak", customer)
	h.awaitCondition("leak", revoked, "True")
	h.must(h.Serve(h.ctx))
	h.contains(h.awaitRevoked(uid), "a witness that was added after the prune")
	h.must(h.answers(refused, leaked, h.pods()...))
	h.out(1, "revocation get "+before)
	if h.stopOperator(); h.written(customerSigner) != 3 {
		t.Errorf("two requests made %d signers", h.written(customerSigner)-1)
	}
}

// A finished request goes on pruning each CA that is older than itself.
func TestRevokeAndDrillBesideAFinishedRequest(t *testing.T) {
	t.Parallel()
	h := besideHyperShift(t)
	h.serve(hostedConfig)
	h.awaitRevoked(h.request("finished", customer))
	h.contains(h.purser(1, "doctor", "--drill").Stdout, "accepted a throwaway CA")

	// A signer whose key and probe are gone needs a witness.
	leaked := h.pair(customerLeaf)
	h.Server.Kill()
	h.must(h.Lab.Core.Secrets(h.Namespace).DeleteCollection(h.ctx, metav1.DeleteOptions{},
		metav1.ListOptions{LabelSelector: "purser/probe-of"}))
	h.must(h.Lab.Core.Secrets(h.Namespace).Delete(h.ctx, customerSigner, metav1.DeleteOptions{}))
	h.awaitLeafAfter(leaked)
	h.must(h.Serve(h.ctx))
	h.contains(h.revoke(0, "r1", customer, "--wait").Stdout, "a witness that was added after the prune")
	h.must(h.answers(refused, leaked, h.pods()...))

	signers := h.written(customerSigner)
	for i, flags := range [][]string{{"--wait"}, {"--wait", "--emergency"}} {
		leaked = h.pair(customerLeaf)
		h.revoke(0, fmt.Sprint("again-", i), customer, flags...)
		h.must(errors.Join(h.answers(refused, leaked, h.pods()...), h.answers(accepted, h.pair(customerLeaf), h.pods()...)))
	}
	if h.stopOperator(); h.written(customerSigner) != signers+2 {
		t.Errorf("two revocations made %d signers", h.written(customerSigner)-signers)
	}
}
