package console

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/purser/purser/test/lab"
	"github.com/purser/purser/test/lab/browser"
)

func TestFollowARevocationAcrossARestart(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.serve(prod)
	alice, slow := s.pairIn(s.issue("alice")), s.Lab.Replicas[1]
	tab, home := s.ui()
	tab.ClickText("Fleet")
	tab.Type(`input[name="q"]`, "no such cluster")
	tab.Press(browser.Enter)
	tab.WaitText("No cluster matches")
	tab.Go(home + "/fleet?selector=env%3Dprod&q=ON-CALL")
	tab.WaitText("1 cluster", "env=prod")
	tab.Click(`td a[href$="/cluster/prod"]`)
	tab.WaitText("alice", slow.Address(), slow.AgentName(), "Nobody is blocked")
	tab.ClickText("Drill")
	tab.ClickText("Start the drill")
	tab.WaitText("Passed")
	tab.ClickText("Check it now")
	tab.WaitText("The cluster can block")
	tab.ClickText("Back to the cluster")

	tab.ClickText("Revoke")
	tab.ClickText("Show the dry run")
	tab.WaitText("Would end", "the credential of alice", "purser revoke --cluster prod --class on-call --reason TEXT")
	s.StopAgent(slow)
	tab.Type(`input[name="reason"]`, "a leak")
	tab.Press(browser.Enter)
	tab.WaitText("Why it waits", slow.Address(), "not proven yet")

	// The page is never loaded again, and keeps the focus.
	tab.Eval(`window.sameDocument = true; document.querySelector('a[href*="/receipt/"]').focus()`, nil)
	s.Server.Kill()
	tab.WaitText("The server does not answer", "Why it waits")
	s.must(errors.Join(s.StartAgent(slow), s.Serve(s.ctx)))
	awaitState(tab, "Revoked")
	tab.WaitNoText("The server does not answer")
	tab.WaitText("401 refused", "201 accepted", "Risks that remain", "Open sessions")
	tab.Wait(`window.sameDocument && document.activeElement.textContent === "Download the receipt"`)
	tab.Wait(`document.querySelector("svg .current").textContent.includes("Revoked")`)
	s.answers(401, alice)

	var receipt string
	tab.Eval(`fetch(document.activeElement.href).then((response) => response.text())`, &receipt)
	s.must(errors.Join(os.WriteFile(s.Path("receipt.json"), []byte(receipt), 0o600),
		os.WriteFile(s.Path("key.pub"), []byte(s.purser("audit", "key")), 0o600)))
	s.purser("audit", "verify", "receipt.json", "--key", "key.pub", "--cert", "alice.kubeconfig")

	revocation := strings.TrimPrefix(tab.URL(), home)
	tab.Go(home + "/history?machine=class&stream=prod/on-call&since=1h")
	tab.WaitText("revoke-keys", "purser history --machine class --stream-contains prod/on-call --since 1h")
	tab.WaitNoText("regenerate-signer")
	s.issue("carol")
	tab.WaitText("carol")

	// A page that is opened while the server is down recovers too.
	s.Server.Terminate()
	if status := tab.Go(home + revocation); status != 503 {
		t.Errorf("with no server, the page gives %d", status)
	}
	s.must(s.Serve(s.ctx))
	awaitState(tab, "Revoked")

	// A dry run does too, and then stands still. A request that finds no server can be sent again.
	s.Server.Terminate()
	tab.Go(home + "/do/revoke?cluster=prod&class=on-call&order=routine")
	s.must(s.Serve(s.ctx))
	tab.Wait(`document.querySelector('input[name="reason"]') && !("live" in document.body.dataset)`)
	s.Server.Terminate()
	confirm(tab, "once more", "Revoke it")
	tab.WaitText("may or may not have arrived")
	s.must(s.Serve(s.ctx))
	s.must(lab.Eventually(s.ctx, func() error { // purser ui connects again by itself
		var status int
		if tab.Eval(`fetch("`+home+`/me").then((response) => response.status)`, &status); status != 200 {
			return fmt.Errorf("a page gives %d", status)
		}
		return nil
	}))
	tab.ClickText("Send it again")
	awaitState(tab, "Revoked")
	tab.WaitText("once more")
	s.fitsAPhone(tab, home, revocation, "/revocation", "/fleet", "/new/revocation",
		"/do/revoke?cluster=prod&class=on-call", "/me")
}

func TestRunACampaign(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.must(os.WriteFile(s.Path("dead.kubeconfig"), []byte(
		`{clusters: [{name: c, cluster: {server: "https://127.0.0.1:1"}}], contexts: [{name: c, context: {cluster: c}}]}`), 0o600))
	const dead = `  - {<<: *prod, kubeconfig: dead.kubeconfig, apiServers: {endpoints: ["https://127.0.0.1:1"]}, `
	s.serve(prod + dead + "name: x-other, namespace: x, signerClasses: [{name: ci, signerSecret: s, " +
		"bundleConfigMap: b}]}\n" +
		dead + "name: y-dead, namespace: y}\n")
	tab, home := s.ui()
	tab.WaitText("2 things need a person", "Cluster y-dead", "Cannot reach")
	s.purser("revoke", "--selector", "env=prod", "--class", "on-call", "--routine", "--id", "c", "--canary", "1",
		"--concurrency", "1", "--stall-after", "1h", "--max-failures", "0")
	tab.ClickText("Campaign c")
	awaitState(tab, "Paused")
	tiles := func(want ...string) {
		t.Helper()
		tab.Wait(fmt.Sprintf(`[...document.querySelectorAll(".tiles a")].map((a) => a.innerText.replace(/\n\S /, " ")).join() === %q`,
			strings.Join(want, ",")))
	}
	tiles("x-other Failed", "y-dead Pending", "prod Revoked, with risks")
	tab.WaitText("Failed or stalled", "has no signer class")

	tab.ClickText("Force")
	tab.WaitText("It affects 1 cluster")
	confirm(tab, "no time", "Force the campaign")
	tab.WaitText("emergency")
	tab.ClickText("Resume")
	confirm(tab, "x-other has no such class", "Resume the campaign")
	tiles("x-other Failed", "y-dead Running", "prod Revoked, with risks")
	tab.Go(home + "/do/pause-campaign?id=c")
	confirm(tab, "the network is down", "Pause the campaign")
	awaitState(tab, "Paused")
	tab.Go(home)
	tab.WaitText("Campaign c", "It is paused: the network is down")
	if history := s.purser("history", "campaign/c"); slices.ContainsFunc([]string{"no time", "x-other has no such class"},
		func(part string) bool { return !strings.Contains(history, part) }) {
		t.Errorf("the log has:\n%s", history)
	}
	s.fitsAPhone(tab, home, "/campaign", "/campaign/c", "/do/revoke?selector=env%3Dprod&class=on-call")
}

func TestARotationThatCouldNotFinish(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.serve(prod)
	tab, home := s.ui()
	tab.Go(home + "/cluster/prod")
	tab.ClickText("Replace its own CA")
	tab.WaitText("It would be rejected")
	tab.Wait(`document.querySelector("main form") === null`)
	s.Run(s.ctx, "rotation", "start", "--cluster", "prod", "--id", "r") // the page has the result
	tab.Go(home + "/rotation/r")
	awaitState(tab, "Rejected")
	tab.WaitText("has changed nothing", "purser rotation get r")
	s.fitsAPhone(tab, home, "/rotation", "/rotation/r")
}

func TestHomeShowsDrift(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.serve(prod)
	bundles := s.Lab.Core.ConfigMaps(s.Namespace)
	before, err := bundles.Get(s.ctx, "total-client-ca", metav1.GetOptions{})
	s.must(err)
	s.purser("revoke", "--cluster", "prod", "--class", "on-call", "--routine", "--id", "r", "--wait")
	tab, home := s.ui()
	tab.WaitText("Nothing needs you", "Ended in the last 24 hours")
	proof := s.tab(home)
	proof.Go(home + "/revocation/r")
	s.StopAgent(s.Lab.Replicas[0]) // so that the refusal cannot be proven again
	before.ResourceVersion = ""
	_, err = bundles.Update(s.ctx, before, metav1.UpdateOptions{})
	s.must(err)
	tab.WaitText("Needs a person", "Drift", "See the cluster")
	proof.WaitText("An old signer has come back")
}
