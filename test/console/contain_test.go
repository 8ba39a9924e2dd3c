package console

import (
	"encoding/base64"
	"errors"
	"net/url"
	"os"
	"strings"
	"testing"

	authentication "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/purser/purser/test/lab"
	"github.com/purser/purser/test/lab/browser"
)

func (s site) pairIn(kubeconfig string) lab.Pair {
	config, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
	s.must(err)
	return lab.Pair{Cert: config.CertData, Key: config.KeyData}
}

// sent returns all that a tab has sent.
func (s site) sent(tab *browser.Tab) string {
	var all strings.Builder
	for _, request := range tab.Requests() {
		body, err := url.QueryUnescape(request.Body)
		if s.must(err); request.Partial {
			s.t.Errorf("a file was sent to %s", request.URL)
		}
		all.WriteString(request.URL + "\n" + body + "\n")
	}
	return all.String()
}

func TestContainALeak(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.serve(prod)
	s.must(errors.Join(s.MakeAdmin(s.ctx, "on-call"), s.AwaitCanBlock(s.ctx)))
	leak := s.issue("alice")
	alice, bob := s.pairIn(leak), s.pairIn(s.issue("bob"))
	content, err := os.ReadFile(leak)
	s.must(errors.Join(err, os.WriteFile(leak, append(content, "# the rest of the file\n"...), 0o600)))
	tab, home := s.ui()
	tab.WaitText("Nothing needs you")

	tab.ClickText("Contain a leak")
	tab.Wait(`"ready" in document.getElementById("drop").dataset`)
	tab.Type("#leak-text", "nothing secret")
	tab.ClickText("See what it holds")
	tab.WaitText("no credential")
	tab.ChooseFile("#leak-file", leak)
	tab.WaitText("Dry run", "CN=alice", "Planned", "Replace a leaf", "purser contain FILE")
	s.answers(201, alice)
	confirm(tab, markup, "Contain it")
	awaitState(tab, "Contained")
	tab.WaitText(markup, "Denied", s.Lab.Replicas[0].Address(), s.Lab.Replicas[1].Address(), "purser incident trace")
	s.answers(403, alice)
	s.answers(201, bob)
	incident := strings.TrimPrefix(tab.URL(), home)
	tab.Go(home + "/block" + strings.TrimPrefix(incident, "/incident") + ".1")
	awaitState(tab, "Blocked")
	tab.WaitText("Each replica's answers", "Open sessions", "Risks that remain")
	tab.Wait(`document.querySelector("svg").ariaLabel.endsWith("Requested, then Published, then Enforced, then Blocked")`)

	s.must(s.Lab.Apply(s.ctx, "{apiVersion: v1, kind: ServiceAccount, metadata: {name: runner, namespace: "+s.Namespace+
		"}}"))
	issued, err := s.Lab.Core.ServiceAccounts(s.Namespace).CreateToken(s.ctx, "runner", &authentication.TokenRequest{},
		metav1.CreateOptions{})
	s.must(err)
	token := issued.Status.Token
	tab.Go(home + "/contain")
	tab.Wait(`"ready" in document.getElementById("drop").dataset`)
	tab.Type("#leak-text", "12:00:01 + curl -H 'Authorization: Bearer "+token+"'\n12:00:02 the rest of the log")
	tab.ClickText("See what it holds")
	tab.WaitText("service account " + s.Namespace + "/runner")
	confirm(tab, "a token in a log", "Contain it")
	awaitState(tab, "Contained")

	sent := s.sent(tab)
	keyLine := strings.Split(string(alice.Key), "\n")[2]
	secrets := []string{keyLine, base64.StdEncoding.EncodeToString(alice.Key)[60:120], "the rest of"}
	secrets = append(secrets, strings.Split(token, ".")[1:]...)
	for _, secret := range secrets {
		if strings.Contains(sent, secret) {
			t.Errorf("the browser has sent %.12s…", secret)
		}
	}
	if certLine := strings.Split(string(alice.Cert), "\n")[1]; !strings.Contains(sent, certLine) {
		t.Error("the requests that were searched lack the certificate")
	}
	s.fitsAPhone(tab, home, "/", incident, "/incident", "/block", "/contain", "/cluster/prod", "/history")
}
