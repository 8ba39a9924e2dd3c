package e2e

import (
	"errors"
	"fmt"
	"net"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/purser/purser/test/lab"
)

// TestPods changes the pods while a revocation has only its proof left.
func TestPods(t *testing.T) {
	t.Parallel()
	h := servingHosted(t)
	leaked := h.pair(customerLeaf)
	b, c := h.Lab.Replicas[1], h.Lab.Replicas[2]
	h.putSigner("stray", leaked)
	h.revoke(0, "r1", customer)
	h.awaitExplained("r1", "Secret stray")
	h.eventually(func() error { return h.answers(accepted, h.pair(customerLeaf), c) })
	h.StopAgent(b)
	h.StopAgent(c)
	h.terminatePod("b")
	h.addPod("pending", 0)
	h.must(h.Lab.Core.Secrets(h.Namespace).Delete(h.ctx, "stray", metav1.DeleteOptions{}))
	h.awaitExplained("r1", b.Address()+" (terminating pod b) still accepts the old signer")

	h.removePod("b")
	h.awaitExplained("r1", "replica pod pending does not answer: it has no IP address yet")
	h.removePod("pending")
	h.awaitExplained("r1", "a pod is missing: Deployment kube-apiserver asks for 2 and has 1")

	// A terminating pod that no longer listens holds nothing up, and does not count.
	closed, err := lab.FreePorts(1)
	h.must(err)
	h.addPod("stopped", closed[0])
	h.awaitExplained("r1", "(pod stopped) does not answer")
	h.terminatePod("stopped")
	h.awaitExplained("r1", "asks for 2 and has 1")

	h.addPod("c", c.Port)
	h.awaitExplained("r1", c.Address()+" (pod c) still accepts the old signer")
	h.must(h.StartAgent(c))
	h.contains(h.out(0, "revocation wait r1"), "proven on 2 replicas", "(pod a)", "(pod c)")
	h.must(h.answers(refused, leaked, h.Lab.Replicas[0], c))
}

func TestRollingRestart(t *testing.T) {
	t.Parallel()
	h := servingHosted(t)
	leaked := h.pair(customerLeaf)
	h.stopOperator()
	uid := h.request("leak", customer)
	h.awaitCondition("leak", "SignerClassValid", "True")
	// Each new pod takes the replica that the last one gave up.
	for i, old := range []string{"a", "b", "new-0", "new-1"} {
		h.addPod(fmt.Sprint("new-", i), h.Lab.Replicas[(i+2)%3].Port)
		h.terminatePod(old)
		h.removePod(old)
		if i == 0 {
			h.startOperator(30 * time.Millisecond)
		}
	}
	h.awaitCondition("leak", revoked, "True")
	h.contains(h.out(0, "history revocation/"+uid), "change-replicas")
	h.eventually(func() error { return h.answers(refused, leaked, h.Lab.Replicas[1:]...) })
	h.regenerated(1)
}

func TestKillWithASlowOperator(t *testing.T) {
	t.Parallel()
	h := servingHosted(t)
	leaked := h.pair(customerLeaf)
	h.stopOperator()
	h.startOperator(700 * time.Millisecond)
	h.killAtEachStep()
	h.must(h.answers(refused, leaked, h.pods()...))
	h.regenerated(1)
}

func TestOperatorDownAndStale(t *testing.T) {
	t.Parallel()
	h := servingHosted(t)
	leaked, configMaps := h.pair(customerLeaf), h.Lab.Core.ConfigMaps(h.Namespace)
	stale, err := configMaps.Get(h.ctx, customerSigner+"-ca", metav1.GetOptions{})
	h.must(err)
	h.stopOperator()
	h.StopAgent(h.Lab.Replicas[1])
	h.revoke(0, "r1", customer, "--emergency")
	h.awaitExplained("r1", "waiting for the platform's operator to put a new signer into Secret "+customerSigner)
	h.startOperator(0)
	h.awaitExplained("r1", "(pod b) still accepts the old signer")

	stale.ResourceVersion = ""
	_, err = configMaps.Update(h.ctx, stale, metav1.UpdateOptions{})
	h.must(err)
	h.eventually(func() error {
		if r := h.revocation("r1"); r.GetPruneCount() < 2 {
			return fmt.Errorf("it has pruned once, and waits for %v", r.GetWait())
		}
		return nil
	})
	h.must(h.StartAgent(h.Lab.Replicas[1]))
	h.contains(h.out(0, "revocation wait r1"), "a witness that was added after the prune")
	h.must(h.answers(refused, leaked, h.pods()...))
	h.regenerated(1)
}

func TestKubeconfigFromASecretRunsAndReadsNothing(t *testing.T) {
	t.Parallel()
	h := servingHosted(t)
	proxy, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	h.must(err)
	defer func() { h.must(proxy.Close()) }()
	// To open a pipe that has no writer blocks for ever, so a server that reads this file never answers.
	pipe, marker := h.Path("pipe"), h.Path("ran")
	h.must(syscall.Mkfifo(pipe, 0o600))
	user, cluster := "  user:\n", "- cluster:\n"
	for i, c := range []struct{ says, at, add string }{
		{"an exec plugin", user, "    exec: {apiVersion: client.authentication.k8s.io/v1, command: touch, args: [" + marker +
			"], interactiveMode: Never}\n"},
		{"an auth provider", user, "    auth-provider: {name: oidc}\n"},
		{"a file path", user, "    tokenFile: " + pipe + "\n"},
		{"a file path", user, "    client-key: " + pipe + "\n"},
		{"a file path", cluster, "    certificate-authority: " + pipe + "\n"},
		{"a proxy", cluster, "    proxy-url: http://" + proxy.Addr().String() + "\n"},
	} {
		h.setGuestKubeconfig("\n"+c.at, "\n"+c.at+c.add)
		h.contains(h.revoke(1, fmt.Sprint("r", i), customer, "--wait").Stderr, "is Rejected",
			"Secret "+guestSecret+" has "+c.says)
	}
	h.must(proxy.SetDeadline(time.Now().Add(10 * time.Millisecond)))
	_, dialed := proxy.Accept()
	if _, ran := os.Stat(marker); !errors.Is(ran, os.ErrNotExist) || !errors.Is(dialed, os.ErrDeadlineExceeded) {
		t.Errorf("the plugin ran (%v), or the proxy was called (%v)", ran, dialed)
	}
	h.regenerated(0)
}

func TestMissingVerbIsNamed(t *testing.T) {
	t.Parallel()
	h := servingHosted(t)
	for i, c := range []struct{ resource, verbs, verb string }{
		{"secrets", "get, list, watch, create, update, delete", "update"},
		{"configmaps", "get, list, watch, update", "update"},
		{"pods", "list", "list"},
	} {
		h.takeAway(c.verb, c.resource, c.verbs)
		id := fmt.Sprint("r", i)
		h.revoke(0, id, customer)
		h.awaitExplained(id, fmt.Sprintf("cannot %s resource %q", c.verb, c.resource))
		h.grant()
		h.out(0, "revocation wait "+id)
	}
	h.regenerated(3)
}

func TestMissingVerbOnRequestsIsNamed(t *testing.T) {
	t.Parallel()
	h := newHosted(t)
	h.takeAway("list, watch", "certificaterevocationrequests", "list, watch")
	uid := h.request("leak", customer)
	h.serve(hostedConfig)
	says := func(line, text string) {
		t.Helper()
		h.eventually(func() error {
			if result := h.Run(h.ctx, strings.Fields(line)...); !strings.Contains(result.Stdout+result.Stderr, text) {
				return fmt.Errorf("%s says %v", line, result)
			}
			return nil
		})
	}
	says("class list", "cannot watch CertificateRevocationRequest objects")
	says("revocation explain "+uid, `resource "certificaterevocationrequests"`)
	h.grant("verbs: [patch]", "verbs: [none]")
	says("revocation explain "+uid, `cannot patch resource "certificaterevocationrequests/status"`)
	h.grant()
	h.awaitCondition("leak", revoked, "True")
}
