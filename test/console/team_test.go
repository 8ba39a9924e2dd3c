package console

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/purser/purser/test/lab"
	"github.com/purser/purser/test/lab/browser"
)

func TestATeamLogsInAndApproves(t *testing.T) {
	t.Parallel()
	s, issuer := newSite(t), lab.StartIssuer()
	defer issuer.Stop()
	ca, caErr := lab.NewCA("team")
	serving, servingErr := ca.Server()
	ports, err := lab.FreePorts(2)
	s.must(errors.Join(caErr, servingErr, err, serving.Save(s.Path("tls")),
		os.WriteFile(s.Path("oidc.secret"), []byte(issuer.Secret), 0o600)))
	address := fmt.Sprint("127.0.0.1:", ports[0])
	s.serve(prod + issuer.ConsoleConfig(address) + fmt.Sprintf(`grpc: {address: "127.0.0.1:%d", certFile: tls.crt, keyFile: tls.key, %s}
access: [{role: operator, groups: ["oidc:sre"]}, {role: viewer, groups: ["oidc:leads"]}]
approvals: [{actions: [revocation], clusterSelector: env=prod}]
`, ports[1], issuer.Config()))
	home := "https://" + address
	logIn := func(email, group, path string) *browser.Tab {
		issuer.LogInAs(lab.Person(email, group))
		tab := s.tab(home+"/", issuer.URL+"/")
		tab.Go(home + path)
		tab.WaitText("oidc:" + email)
		return tab
	}

	lead := logIn("lee@example.com", "leads", "/")
	lead.WaitText("Nothing needs you")
	lead.WaitNoText("Contain a leak")
	ann := logIn("ann@example.com", "sre", "/do/revoke?cluster=prod&class=on-call&order=routine")
	confirm(ann, markup, "Revoke it")
	awaitState(ann, "Pending")
	ann.Wait(`document.querySelector('a[href*="/do/reject"]') && !document.querySelector('a[href*="/do/approve"]')`)
	lead.WaitText("Needs approval", "Asked by oidc:ann@example.com: "+markup)

	// The sessions and the request outlast the server.
	s.Server.Kill()
	ann.WaitText("The server does not answer")
	s.must(s.Serve(s.ctx))
	ann.WaitNoText("The server does not answer")

	bob := logIn("bob@example.com", "sre", "/")
	bob.ClickText("Review it")
	bob.ClickText("Approve")
	bob.WaitText("class on-call", markup)
	bob.Type(`input[name="reason"]`, "as agreed")
	bob.Click("main form button")
	awaitState(ann, "Done")
	ann.ClickText("Follow revocation/")
	awaitState(ann, "Revoked")
	ann.WaitText("oidc:ann@example.com", "Approved by", "oidc:bob@example.com", "as agreed")
	lead.WaitText("Nothing needs you")

	if status := lead.Go(home + "/do/revoke?cluster=prod&class=on-call"); status != 403 {
		t.Errorf("a viewer's dry run gives %d", status)
	}
	s.fitsAPhone(bob, home, "/approval", strings.TrimPrefix(bob.URL(), home))
	ann.ClickText("Log out")
	ann.WaitText("logged out")
}
