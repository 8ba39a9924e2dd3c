package e2e

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/purser/purser/test/lab"
)

// team is a site that also listens on TCP.
type team struct {
	site
	ca      lab.Pair
	address string
}

func newTeam(t *testing.T) team {
	m := team{site: newSite(t)}
	ports, portErr := lab.FreePorts(1)
	ca, caErr := lab.NewCA("operators")
	serving, err := ca.Server()
	m.must(errors.Join(portErr, caErr, err, ca.Save(m.Path("ca")), serving.Save(m.Path("tls"))))
	m.ca, m.address = ca, fmt.Sprintf("127.0.0.1:%d", ports[0])
	return m
}

func (m team) grpc(more string) string {
	return fmt.Sprintf("grpc: {address: %q, certFile: tls.crt, keyFile: tls.key, clientCAFile: ca.crt%s}\n", m.address,
		more)
}

// as returns the flags of a caller with a new certificate.
func (m team) as(user string, groups ...string) string {
	pair, err := m.ca.Client(user, groups...)
	m.must(errors.Join(err, pair.Save(m.Path(user))))
	return fmt.Sprintf(" --server %s --cacert ca.crt --cert %s.crt --key %[2]s.key", m.address, user)
}

func (s site) token(serviceAccount string, audiences ...string) string {
	request := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{Audiences: audiences}}
	token, err := s.Lab.Core.ServiceAccounts(s.Namespace).CreateToken(s.ctx, serviceAccount, request,
		metav1.CreateOptions{})
	s.must(err)
	return token.Status.Token
}

func (m team) hangUp(config, outcome string) {
	before := strings.Count(m.Server.Output(), outcome)
	m.must(errors.Join(m.Configure(config), m.Server.Signal(syscall.SIGHUP)))
	m.awaitLog(outcome, before+1)
}

// The answers are compared with those from before the production cluster existed.
func TestAnOperatorOfDevCannotLearnOfProduction(t *testing.T) {
	t.Parallel()
	m := newTeam(t)
	for _, r := range m.Lab.Replicas {
		m.StopAgent(r)
	}
	delivering, stop := context.WithCancel(m.ctx)
	defer stop()
	// a failure shows as a replica that lags
	fleet, err := m.NewFleet(delivering, 2, func(f *lab.Fleet, _ string) { _ = f.Deliver(m.Lab) })
	m.must(err)
	cluster := func(name, env, namespace string) string {
		return fmt.Sprintf(
			`  - {name: %s, labels: {env: %s}, namespace: %s, kubeconfig: purser.kubeconfig, apiServers: {endpoints: $ENDPOINTS},
     signerClasses: [{name: ops, signerSecret: signer, bundleConfigMap: ca}]}
`, name, env, namespace)
	}
	config := m.grpc("") + "access: [{role: operator, groups: [devs], clusterSelector: env=dev}]\nclusters:\n" +
		cluster("sandbox", "dev", fleet.Names[0])
	m.must(errors.Join(m.Configure(config), m.Serve(m.ctx), m.AwaitTrusted(m.ctx, "sandbox")))
	dana := m.as("dana", "devs")
	m.contains(m.out(0, "whoami"+dana), "dana", "a client certificate", "operator", "group devs", "clusters env=dev")
	follower := m.Command(m.ctx, strings.Fields("history --follow -o json"+dana)...)
	followed, err := follower.StdoutPipe()
	m.must(errors.Join(err, follower.Start()))

	answers := func() (all []string) {
		for _, line := range []string{
			"revoke --cluster vault --class ops", "revoke --cluster vault --class nope",
			"revoke --cluster vault --class ops --dry-run", "revoke --cluster nope --class ops",
			"revoke --selector env=prod --class ops", "revoke --selector env=prod --class ops --dry-run",
			"revoke --selector env --class nope",
			"revocation get hidden", "revocation wait hidden", "revocation explain hidden", "revocation cancel hidden",
			"revocation force hidden --reason r",
			"revocation list", "revocation list --cluster vault", "class list --cluster vault", "class list --selector env=prod",
			"campaign list",
			"campaign get sweep", "campaign wait sweep", "campaign pause sweep", "campaign resume sweep",
			"campaign cancel sweep", "campaign force sweep --reason r",
			"campaign report sweep -o csv", "history campaign/sweep", "history revocation/hidden",
			"history revocation/hidden --follow", "history class/vault/ops",
			"history access/main", "history --machine revocation", "history --machine campaign", "history --machine access",
			"audit receipt hidden", "audit export", "backup b", "account list",
			"credential issue --cluster vault --class ops --user x",
		} {
			result := m.Run(m.ctx, strings.Fields(line+dana)...)
			// A command that the client refuses would give the same answer both times.
			for _, mistake := range []string{"unknown command", "unknown flag", "not set"} {
				m.lacks(result.Stderr, mistake)
			}
			all = append(all, fmt.Sprintf("%s: %+v", line, result))
		}
		return all
	}
	before := answers()
	m.hangUp(config+cluster("vault", "prod", fleet.Names[1]), "reloaded the config")
	m.must(m.AwaitTrusted(m.ctx, "vault"))
	m.out(0, "revoke --cluster vault --class ops --id hidden --routine --wait")
	m.out(0, "revoke --selector env=prod --class ops --id sweep --routine --wait")
	leaked := m.issue("leaked", "vault", "ops")
	for i, after := range answers() {
		if after != before[i] {
			t.Errorf("before the cluster was there:\n%s\nand after:\n%s", before[i], after)
		}
	}

	for _, taken := range []string{"revoke --cluster sandbox --class ops --id hidden",
		"revoke --selector env=dev --class ops --id sweep"} {
		if got := m.purser(1, strings.Fields(taken+dana)...).Stderr; got != "error: the id is taken: choose another\n" {
			t.Errorf("%s gives %q", taken, got)
		}
	}
	m.contains(m.out(0, "identify leaked"), "--cluster vault")
	m.write("leaked.crt", string(leaked.Cert))
	// The file itself has its issuer's name.
	seen := strings.Replace(m.out(1, "identify leaked.crt"+dana), "CN="+fleet.Names[1], "", 1) + m.out(0,
		"revoke --selector env --class ops --dry-run"+dana) + m.out(0,
		"revoke --selector env --class ops --id mine --routine --wait"+dana) +
		m.out(0, "campaign report mine -o html"+dana) + m.out(0, "class list -o json"+dana) + m.out(0, "history -o json"+dana)
	for lines := bufio.NewScanner(followed); !strings.Contains(lines.Text(),
		`"toState":"Complete"`); seen += lines.Text() {
		if !lines.Scan() {
			t.Fatal("the follower has ended")
		}
	}
	for _, word := range []string{"vault", "hidden", "sweep", fleet.Names[1]} {
		if strings.Contains(seen, word) {
			t.Errorf("she has seen %q in:\n%s", word, seen)
		}
	}
	m.must(m.answers(accepted, leaked))
	m.contains(m.out(0, "history campaign/mine"), "dana")
	m.contains(m.out(0, "history access/main"), "CreateRevocation of cluster vault, class ops was denied")

	m.hangUp(strings.Replace(config, "groups: [devs]", "groups: [others]", 1), "reloaded the config")
	if err := follower.Wait(); err == nil {
		t.Error("the follower has ended as if all were well")
	}
	m.contains(m.out(0, "whoami"+dana), "You have no grant")
}

func TestTokensAreReviewedByARealAPIServer(t *testing.T) {
	t.Parallel()
	m := newTeam(t)
	m.must(m.Lab.Apply(m.ctx,
		fmt.Sprintf(`{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: %s-reviews},
  roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "system:auth-delegator"}, subjects: [{kind: ServiceAccount, name: purser, namespace: %[1]s}]}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: pipeline, namespace: %[1]s}}`, m.Namespace)))
	m.serve(plain + m.grpc(", tokenReview: {kubeconfig: purser.kubeconfig, audiences: [purser]}") +
		"access: [{role: operator, groups: ['system:serviceaccounts:$NAMESPACE']}, {role: viewer, users: [vera]}]")
	with, token := fmt.Sprintf(" --server %s --cacert ca.crt --token-file token", m.address),
		m.token("purser-agent", "purser")

	m.write("token", "\uFEFF"+token+"\r\n")
	m.out(0, "revoke --cluster prod --class ci --id r1 --wait"+with)
	if by := m.revocation("r1").GetRequester(); by.GetName() != "system:serviceaccount:"+m.Namespace+":purser-agent" ||
		by.GetKind().String() != "KIND_TOKEN" {
		t.Errorf("the requester is %v", by)
	}
	for _, bad := range []string{token[:len(token)-9], m.token("purser-agent")} {
		m.write("token", bad)
		m.contains(m.out(1, "whoami"+with), "the token is not valid")
	}

	m.write("token", m.token("pipeline", "purser"))
	follower := m.Command(m.ctx, strings.Fields("history --follow"+with)...)
	followed, err := follower.StdoutPipe()
	m.must(errors.Join(err, follower.Start()))
	m.must(failUnless(bufio.NewScanner(followed).Scan(), "the follower has printed nothing"))
	m.must(m.Lab.Core.ServiceAccounts(m.Namespace).Delete(m.ctx, "pipeline", metav1.DeleteOptions{}))
	if err := follower.Wait(); err == nil {
		t.Error("the stream of a deleted account has ended as if all were well")
	}

	m.write("token", token)
	m.Lab.Replicas[0].Stop()
	m.contains(m.out(1, "class list"+with), "cannot check tokens now")
	m.contains(m.out(0, "class list"+m.as("vera")), "on-call")
	m.must(m.Lab.Replicas[0].Start(m.ctx))
	m.eventually(func() error { return m.Run(m.ctx, strings.Fields("class list"+with)...).Err() })
	if strings.Contains(m.read("serve.log")+m.read("data/log.db"), token[len(token)-60:len(token)-20]) {
		t.Error("the token is in a log")
	}
}

func TestAClientSaysWhyItCannotGetIn(t *testing.T) {
	t.Parallel()
	m := newTeam(t)
	m.must(errors.Join(m.Configure(m.grpc("")+"access: [{role: viewer, users: [vera]}]"), m.Serve(m.ctx)))
	vera := m.as("vera")
	other, otherErr := lab.NewCA("other")
	foreign, foreignErr := other.Client("vera")
	expired, err := m.ca.Until(time.Now().Add(-time.Hour), "vera")
	m.must(errors.Join(otherErr, foreignErr, err, other.Save(m.Path("other")), foreign.Save(m.Path("foreign")),
		expired.Save(m.Path("expired"))))
	m.write("token", "two words")
	for _, c := range []struct {
		old, with string
		exit      int
		says      string
	}{
		{"ca.crt", "other.crt", 1, "name the server's CA with --cacert"},
		{"127.0.0.1", "localhost", 1, "has another name"},
		{m.address, "127.0.0.1:1", 1, "no Purser answers at 127.0.0.1:1"},
		{m.address, "https://" + m.address, 2, "must be host:port"},
		{m.address, m.Address(), 2, "are for a server on TCP"},
		{"vera.", "foreign.", 1, "not from a CA in the server's grpc.clientCAFile"},
		{"vera.", "expired.", 1, "expired at"},
		{"vera.key", "other.key", 2, "must be a certificate and its key"},
		{"vera.key", "missing", 2, "cannot read the file of --key"},
		{" --cert vera.crt --key vera.key", "", 2, "must know who you are"},
		{"--cert vera.crt --key vera.key", "--token-file token", 2, "must hold one token"},
	} {
		m.contains(m.out(c.exit, "class list"+strings.ReplaceAll(vera, c.old, c.with)), c.says)
	}
	m.contains(m.out(1, "backup b"+vera), `permission denied to "vera"`, "see purser whoami")
	if _, err := os.Stat(m.Path("b")); err == nil {
		t.Error("a backup that was refused has left a file")
	}

	m.hangUp("access: [{role: viewer}]", "the old one stays")
	fromEnvironment := m.Command(m.ctx, "whoami", "-o", "json")
	fromEnvironment.Env = append(fromEnvironment.Env, "PURSER_SERVER="+m.address, "PURSER_CACERT=ca.crt",
		"PURSER_CERT=vera.crt", "PURSER_KEY=vera.key")
	out, err := fromEnvironment.Output()
	m.must(err)
	m.contains(string(out), `"role": "viewer"`)
	m.contains(m.out(0, "whoami"), "the socket", "admin")
}
