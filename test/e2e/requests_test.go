package e2e

import (
	"errors"
	"fmt"
	"strings"
	"syscall"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/purser/purser/adapters/pki"
)

func TestRequestObject(t *testing.T) {
	t.Parallel()
	h := servingHosted(t)
	leaked, other := h.pair(customerLeaf), h.pair(sreLeaf)
	uid := h.request("leak", customer)
	h.awaitCondition("leak", revoked, "True AsExpected")
	h.must(errors.Join(h.answers(refused, leaked, h.pods()...), h.answers(accepted, h.pair(customerLeaf), h.pods()...),
		h.answers(accepted, other, h.pods()...)))

	object := h.object("leak")
	for _, c := range object.Status.Conditions {
		// Purser may not evict these pods.
		if len(object.Status.Conditions) != 6 || (c.Status == "True") == (c.Type == "SessionsEnded") ||
			c.ObservedGeneration != object.Generation {
			t.Errorf("the conditions are %v", object.Status.Conditions)
		}
	}
	r := h.revocation(uid)
	if object.Status.RevocationTimestamp.Unix() != r.GetStartTime().GetSeconds() || !r.GetRequester().GetUnverified() {
		t.Errorf("the object has %v, and the log %v by %v", object.Status.RevocationTimestamp, r.GetStartTime(),
			r.GetRequester())
	}
	probe, _ := pki.ParseBundle(string(h.pair(object.Status.PreviousSigner.Name).Cert))
	if old, _ := pki.ParseBundle(string(leaked.Cert)); probe[0].Issuer.String() != old[0].Issuer.String() {
		t.Errorf("previousSigner has a certificate of %s", probe[0].Issuer)
	}
	h.contains(h.out(0, "revocation get "+uid), "CertificateRevocationRequest/"+h.Namespace+"/leak (unverified)",
		"(pod a)")
	const events = "Started Progressing Progressing Progressing Progressing Complete"
	if got := h.eventReasons(uid); got != events {
		t.Errorf("the Events are %s", got)
	}

	// A restart leaves it alone. Made again under its name, it is a new revocation.
	h.Server.Kill()
	h.must(h.Serve(h.ctx))
	h.request("barrier", "sre-break-glass")
	h.awaitCondition("barrier", revoked, "True")
	if h.object("leak").ResourceVersion != object.ResourceVersion || h.eventReasons(uid) != events {
		t.Error("a restart touched a complete object")
	}
	second := h.pair(customerLeaf)
	h.must(h.requests.Delete(h.ctx, "leak", metav1.DeleteOptions{}))
	again := h.request("leak", customer)
	h.awaitCondition("leak", revoked, "True")
	if h.must(h.answers(refused, second, h.pods()...)); again == uid || h.revocation(again).GetState() != "Revoked" {
		t.Error("it was not a new revocation")
	}
	h.regenerated(2, 1)
}

func TestRequestForAnUnknownClass(t *testing.T) {
	t.Parallel()
	needAnyClassName(t)
	h := servingHosted(t)
	uid := h.request("typo", "customer")
	h.awaitCondition("typo", "SignerClassValid",
		`False SignerClassUnknown cluster "prod" has no signer class "customer": it has customer-break-glass, sre`)
	if h.revocation(uid).GetState() != "Rejected" || h.eventReasons(uid) != "Invalid" {
		t.Errorf("it is %s, with the Events %s", h.revocation(uid).GetState(), h.eventReasons(uid))
	}
	h.regenerated(0)
}

func TestCompleteRequestIsLeftAlone(t *testing.T) {
	t.Parallel()
	h := newHosted(t)
	uid := h.request("old", customer)
	status := `{"status": {"conditions": [{"type": "` + revoked +
		`", "status": "True", "reason": "AsExpected", "message": "", "lastTransitionTime": "2020-01-01T00:00:00Z"}]}}`
	before, err := h.requests.Patch(h.ctx, "old", types.MergePatchType, []byte(status), metav1.PatchOptions{}, "status")
	h.must(err)
	h.serve(hostedConfig)
	h.request("young", customer)
	h.awaitCondition("young", revoked, "True")
	if h.out(1, "revocation get "+uid); h.object("old").ResourceVersion != before.GetResourceVersion() {
		t.Error("it was written")
	}
	h.regenerated(1)
}

func TestRequestsFollowTheLog(t *testing.T) {
	t.Parallel()
	h := servingHosted(t)
	leaked := h.pair(customerLeaf)
	h.putSigner("stray", leaked)
	first := h.request("first", customer)
	h.awaitCondition("first", "LeafCertificatesRegenerated",
		"False LeafCertificatesStale Purser cannot reissue the certificates in Secret stray")

	second := h.request("second", customer)
	h.awaitCondition("second", revoked, "revocation "+first+" of the same class goes first")
	h.out(0, "revocation cancel "+second+" --reason twice")
	h.awaitCondition("second", revoked, "False Cancelled")

	// Deleting an object stops nothing, and force ends the wait.
	h.must(errors.Join(h.answers(accepted, leaked, h.pods()...),
		h.requests.Delete(h.ctx, "first", metav1.DeleteOptions{})))
	h.out(0, "revocation force "+first+" --reason urgent")
	h.contains(h.out(0, "revocation wait "+first), "Secret stray")
	h.must(h.answers(refused, leaked, h.pods()...))

	// An object follows the emergency that takes over from it.
	h.putSigner("stray-2", h.pair(customerLeaf))
	third := h.request("third", customer)
	h.awaitCondition("third", "LeafCertificatesRegenerated", "stray-2")
	h.revoke(0, "urgent", customer, "--emergency")
	h.awaitCondition("third", revoked, "True AsExpected this follows the emergency revocation urgent")
	if state, events := h.revocation(third).GetState(), h.eventReasons(third); state != "Superseded" ||
		!strings.HasSuffix(events, "Complete") {
		t.Errorf("it is %s, with the Events %s", state, events)
	}
}

func TestDiscover(t *testing.T) {
	t.Parallel()
	h := newHosted(t)
	label := func(value string) {
		patch := fmt.Sprintf(`{"metadata":{"labels":{"hosted":%s,"env":"prod"}}}`, value)
		_, err := h.Lab.Core.Namespaces().Patch(h.ctx, h.Namespace, types.MergePatchType, []byte(patch),
			metav1.PatchOptions{})
		h.must(err)
	}
	listed := func(selector string, classes int) {
		t.Helper()
		h.eventually(func() error {
			if out := h.out(0, "class list --selector "+selector); strings.Count(out, h.Namespace) < classes || classes == 0 &&
				strings.Contains(out, h.Namespace) {
				return fmt.Errorf("with %s, the classes are:\n%s", selector, out)
			}
			return nil
		})
	}
	h.must(h.Configure("discover:\n  - {kubeconfig: purser.kubeconfig, namespaceSelector: hosted, labels: {site: lab}, " +
		"layout: hypershift, signing: delegated, watchRequests: true}\n"))
	h.must(h.Serve(h.ctx))
	h.contains(h.out(1, "revoke --class "+customer+" --cluster "+h.Namespace), "there is no cluster")

	label(`"yes"`)
	listed("env=prod,site=lab,hosted=yes", 2)
	label(`"still"`)
	listed("hosted=still", 2)
	listed("hosted=yes", 0)
	h.must(h.AwaitTrusted(h.ctx, h.Namespace))
	leaked := h.pair(customerLeaf)
	h.stopOperator()
	uid := h.request("leak", customer)
	h.awaitCondition("leak", "RootCertificatesRegenerated", "waiting for the platform's operator")

	// While the namespaces cannot be listed, a cluster is not taken for gone.
	h.Server.Kill()
	h.takeAway("list, watch", "namespaces", "get, list, watch")
	h.must(h.Serve(h.ctx))
	h.awaitExplained(uid, "discovery has not listed its namespaces")
	h.contains(h.purser(0, "class", "list").Stderr, `resource "namespaces"`)
	h.contains(h.out(1, "revocation cancel "+uid), "can no longer be cancelled")
	h.grant()
	h.awaitExplained(uid, "waiting for the platform's operator")

	// Nor is it while a new kubeconfig is refused.
	good := h.read("purser.kubeconfig")
	for _, c := range []struct {
		kubeconfig, says string
	}{{strings.Replace(good, "token: ", "token: x", 1), "clusters may be missing"}, {good, ""}} {
		h.write("purser.kubeconfig", c.kubeconfig)
		h.must(h.Server.Signal(syscall.SIGHUP))
		h.eventually(func() error {
			result := h.purser(0, "class", "list")
			if h.contains(result.Stdout, h.Namespace); !strings.Contains(result.Stderr, c.says) || c.says == "" &&
				result.Stderr != "" {
				return fmt.Errorf("class list says %q", result.Stderr)
			}
			return nil
		})
	}

	label("null")
	listed("env=prod", 0)
	h.awaitExplained(uid, "is no longer configured")
	label(`"again"`)
	h.startOperator(0)
	h.awaitCondition("leak", revoked, "True")
	h.must(h.answers(refused, leaked, h.pods()...))
	h.regenerated(1)
}

func TestStatusFollowsARenamedCluster(t *testing.T) {
	t.Parallel()
	h := servingHosted(t)
	h.stopOperator()
	uid := h.request("leak", customer)
	h.awaitCondition("leak", "RootCertificatesRegenerated", "waiting for the platform's operator")
	h.Server.Kill()
	h.must(errors.Join(h.Configure(strings.Replace(hostedConfig, "name: prod", "name: renamed", 1)), h.Serve(h.ctx)))
	h.awaitCondition("leak", "RootCertificatesRegenerated", "is no longer configured")
	h.out(0, "revocation cancel "+uid)
	h.awaitCondition("leak", revoked, "False Abandoned")
}
