package e2e

import (
	"bytes"
	"errors"
	"flag"
	"os"
	"path/filepath"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/purser/purser/test/lab"
)

var released = flag.String("released", "", "a checkout of the last release, with its binary built as ./purser")

// releasedSite has the last release's RBAC and agents. serveWith starts either server on the same data and config.
func releasedSite(t *testing.T) (s site, old string, serveWith func(binary string)) {
	if *released == "" {
		t.Skip("make check-upgrade runs this")
	}
	s, old = newSite(t), filepath.Join(*released, "purser")
	for _, name := range []string{"rbac.yaml", "agent-rbac.yaml"} {
		text, err := os.ReadFile(filepath.Join(*released, "deploy", name))
		s.must(errors.Join(err, s.Lab.Apply(s.ctx, strings.ReplaceAll(string(text), "purser-system", s.Namespace))))
	}
	for _, r := range s.Lab.Replicas {
		s.must(s.StartAgentAs(r, append([]string{old}, s.AgentCommand(r)[1:]...)...))
	}
	reports := s.Lab.Core.ConfigMaps(s.Namespace).Delete(s.ctx, "total-client-ca-reports", metav1.DeleteOptions{})
	if !apierrors.IsNotFound(reports) {
		s.must(reports)
	}
	s.must(s.Configure(plain))
	return s, old, func(binary string) {
		s.Server.Kill()
		defer func(built string) { s.Lab.Purser = built }(s.Lab.Purser)
		s.Lab.Purser = binary
		s.must(s.Serve(s.ctx))
	}
}

func TestUpgradeOfTheServerFirst(t *testing.T) {
	t.Parallel()
	s, old, serveWith := releasedSite(t)
	serveWith(old)
	s.must(s.AwaitTrusted(s.ctx, "prod"))
	last, first := s.Lab.Replicas[2], s.pair("on-call-admin")
	s.StopAgent(last)
	s.revoke(0, "r1", "on-call")
	s.awaitHeld("r1", last.Address())

	serveWith(s.Lab.Purser)
	s.must(s.StartAgentAs(last, append([]string{old}, s.AgentCommand(last)[1:]...)...))
	s.contains(firstLine(s.purser(0, "revocation", "wait", "r1").Stdout), "Open sessions remain", "revoke again")
	s.must(errors.Join(s.answers(refused, first), s.answers(accepted, s.pair("on-call-admin"))))
	missing := []string{"restart replica " + last.Address(), "deploy/agent-rbac.yaml", "purser-agent.service"}
	s.unwell(append(missing, "--class on-call once")...)
	s.awaitSaid("revoke --cluster prod --class on-call --dry-run", missing...)

	// With the old agents, the old signer is refused at once, and restarts do the rest.
	s.eventually(func() error {
		if bytes.Contains(s.pair("ci-signer").Key, []byte("PRIVATE")) ||
			bytes.Contains(s.pair("on-call-signer").Key, []byte("PRIVATE")) {
			return errors.New("a signer is in the clear")
		}
		return nil
	})
	holder, second := s.leak(), s.pair("on-call-admin")
	s.revoke(0, "r2", "on-call")
	for _, r := range s.Lab.Replicas {
		s.awaitHeld("r2", "restart replica "+r.Address())
		s.must(s.answers(refused, second))
		s.restart(r)
	}
	s.purser(0, "revocation", "wait", "r2")
	s.isOut(holder, "Secret ci-user")

	// The new agents under the old role take orders, and cannot report.
	for _, r := range s.Lab.Replicas {
		s.must(s.StartAgent(r))
	}
	s.revoke(0, "r3", "on-call", "--routine", "--wait")
	s.unwell(missing...)
	s.must(s.Grant(s.ctx))
	s.well()
	s.revoke(0, "r4", "on-call", "--wait")
}

func TestUpgradeOfTheAgentsFirst(t *testing.T) {
	t.Parallel()
	s, old, serveWith := releasedSite(t)
	for _, r := range s.Lab.Replicas[1:] {
		s.must(s.StartAgent(r))
	}
	serveWith(old)
	s.must(s.AwaitTrusted(s.ctx, "prod"))
	first := s.pair("on-call-admin")
	s.revoke(0, "r1", "on-call", "--wait")
	s.must(errors.Join(s.answers(refused, first), s.answers(accepted, s.pair("on-call-admin"))))

	// The one old agent delivers a planted CA, so a revocation waits until that is gone.
	serveWith(s.Lab.Purser)
	s.must(s.Grant(s.ctx))
	s.awaitSaid("doctor", "agent "+s.Lab.Replicas[2].AgentName()+" answers", "has been in the clear")
	ca := s.need(lab.NewCA("planted"))
	planted := s.need(ca.Client("holder"))
	s.editData("total-client-ca", func(data map[string]string) { data["ca-bundle.crt"] += string(ca.Cert) })
	s.revoke(0, "r2", "on-call")
	s.awaitHeld("r2", "replica "+s.Lab.Replicas[0].Address()+" trusts a CA")
	s.must(s.answers(refused, planted, s.Lab.Replicas[1:]...))
	s.must(s.StartAgent(s.Lab.Replicas[0]))
	s.purser(0, "revocation", "wait", "r2")
	s.must(s.answers(refused, planted))
}
