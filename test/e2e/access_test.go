package e2e

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/google/renameio/v2"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/purser/purser/test/lab"
)

// monitored is a site that serves metrics.
type monitored struct {
	site
	port int
}

func newMonitored(t *testing.T) monitored {
	m := monitored{site: newSite(t)}
	ports, err := lab.FreePorts(1)
	m.must(err)
	m.port = ports[0]
	return m
}

func (m monitored) withMetrics(config string) string {
	return config + fmt.Sprintf("metrics: {address: '127.0.0.1:%d'}\n", m.port)
}

func (m monitored) awaitMetric(line string) {
	m.t.Helper()
	m.eventually(func() error {
		if !strings.Contains(m.get(m.port, "/metrics"), "\npurser_"+line+"\n") {
			return fmt.Errorf("the metrics lack %s", line)
		}
		return nil
	})
}

// awaitClasses waits until class list has each text in so many rows.
func (s site) awaitClasses(rows int, texts ...string) {
	s.t.Helper()
	s.eventually(func() error {
		out := s.out(0, "class list")
		for _, text := range texts {
			var found int
			for line := range strings.Lines(out) {
				if strings.Contains(line, text) {
					found++
				}
			}
			if found != rows {
				return fmt.Errorf("%d rows have %q, want %d:\n%s", found, text, rows, out)
			}
		}
		return nil
	})
}

// awaitNoNotes waits until every class is Trusted, with nothing to add.
func (s site) awaitNoNotes() {
	s.t.Helper()
	s.eventually(func() error {
		classes := decode[[]struct {
			ID, State string
			Wait      *struct{ Message string }
			Findings  []struct{ Message string }
		}](s, "class", "list")
		if len(classes) == 0 {
			return errors.New("there is no class")
		}
		for _, c := range classes {
			if c.State != "Trusted" || c.Wait != nil || len(c.Findings) > 0 {
				return fmt.Errorf("class %s is %s: %v %v", c.ID, c.State, c.Wait, c.Findings)
			}
		}
		return nil
	})
}

// awaitRepair shows that the server hears of changes.
func (s site) awaitRepair() {
	s.t.Helper()
	s.must(s.Lab.Core.Secrets(s.Namespace).Delete(s.ctx, "ci-user", metav1.DeleteOptions{}))
	s.eventually(func() error { _, err := s.ReadPair(s.ctx, "ci-user"); return err })
}

// grantPlain applies the shipped RBAC, with each old text replaced by the new.
func (s site) grantPlain(oldNew ...string) {
	rbac, err := lab.Manifest("rbac.yaml")
	s.must(errors.Join(err,
		s.Lab.Apply(s.ctx, strings.NewReplacer(append(oldNew, "purser-system", s.Namespace)...).Replace(rbac))))
}

func (s site) kubeconfig(user *clientcmdapi.AuthInfo) string {
	text, err := s.Lab.Kubeconfig(user)
	s.must(err)
	return string(text)
}

func (s site) replaceFile(name, text string) {
	s.must(renameio.WriteFile(s.Path(name), []byte(text), 0o600))
}

// revocableToken returns a token that stops working once end is called.
func (s site) revocableToken(serviceAccount string) (token string, end func()) {
	secrets := s.Lab.Core.Secrets(s.Namespace)
	anchor, err := secrets.Create(s.ctx, &corev1.Secret{ObjectMeta: metav1.ObjectMeta{GenerateName: "anchor-"}},
		metav1.CreateOptions{})
	s.must(err)
	request := &authenticationv1.TokenRequest{}
	request.Spec.BoundObjectRef = &authenticationv1.BoundObjectReference{APIVersion: "v1", Kind: "Secret",
		Name: anchor.Name}
	request, err = s.Lab.Core.ServiceAccounts(s.Namespace).CreateToken(s.ctx, serviceAccount, request,
		metav1.CreateOptions{})
	s.must(err)
	return request.Status.Token, func() { s.must(secrets.Delete(s.ctx, anchor.Name, metav1.DeleteOptions{})) }
}

func (s site) keepsSecret(token string) {
	s.t.Helper()
	if strings.Contains(s.read("serve.log")+s.read("data/log.db"), token[len(token)-60:len(token)-20]) {
		s.t.Error("a token is in a log")
	}
}

func TestALostVerbShowsUnderAnOpenWatch(t *testing.T) {
	t.Parallel()
	m := newMonitored(t)
	m.serve(m.withMetrics(plain))
	m.awaitRepair()
	for _, c := range []struct{ verbs, less, says string }{
		{"get, list, watch, create, update, delete]", "get, list, create, update, delete]",
			`cannot watch resource "secrets"`},
		{"get, list, watch, create, update]", "get, watch, create, update]", `cannot list resource "configmaps"`},
	} {
		m.grantPlain(c.verbs, c.less)
		m.awaitClasses(2, " Unknown ", c.says, "deploy/rbac.yaml")
		m.awaitMetric(`classes_without_access{to="objects"} 2`)
		m.contains(m.out(0, "class list -o json"), `"state": "Trusted"`, "WatchFailing")
		m.contains(m.Server.Output(), `"reason":"WatchFailing"`)

		m.grantPlain()
		m.awaitNoNotes()
		m.awaitMetric(`classes_without_access{to="objects"} 0`)
		if history := m.out(0, "history class/prod/ci"); strings.Count(history, c.says) != 1 {
			t.Errorf("one cause is not recorded once:\n%s", history)
		}
	}
	m.awaitRepair()
}

func TestATokenThatEndsShowsOnAFollowerAndIsReplaced(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	token, end := s.revocableToken("purser")
	s.write("purser.kubeconfig", s.kubeconfig(&clientcmdapi.AuthInfo{Token: token}))
	r := newReplicas(s)
	r.configure(plain)
	r.serve()
	leader, follower := r.roles()
	follower.awaitNoNotes()

	end()
	follower.awaitClasses(2, " Unknown ", "refuses Purser's credentials",
		"renew the token or client certificate of kubeconfig "+s.Path("purser.kubeconfig"))
	s.replaceFile("purser.kubeconfig", s.kubeconfig(&clientcmdapi.AuthInfo{Token: s.token("purser")}))
	follower.awaitNoNotes()
	leader.awaitRepair()
	follower.out(0, "revoke --cluster prod --class ci --dry-run") // with its own client
}

func TestExpiryIsWarnedOfUntilRenewal(t *testing.T) {
	t.Parallel()
	m := newMonitored(t)
	stamp := func(t time.Time) string { return t.UTC().Format(time.RFC3339) }
	ends := time.Now().Add(48 * time.Hour)
	token, err := m.Lab.SignToken(m.ctx, m.Namespace, "purser", ends.AddDate(-1, 0, 0), ends)
	m.must(err)
	m.write("purser.kubeconfig", m.kubeconfig(&clientcmdapi.AuthInfo{Token: token}))
	m.serve(m.withMetrics(plain))
	m.awaitClasses(2, " Trusted ", "token in kubeconfig "+m.Path("purser.kubeconfig")+" expires at "+stamp(ends))
	m.awaitMetric(`kubeconfig_problems{problem="expiring"} 1`)
	m.awaitMetric(fmt.Sprint("credential_expiry_timestamp_seconds ", float64(ends.Unix())))
	m.awaitLog(`"reason":"CredentialExpiring"`, 1)
	m.keepsSecret(token)

	// The server starts with a certificate that has expired, so no class can record that.
	user, ended := "system:serviceaccount:"+m.Namespace+":purser", time.Now().Add(-time.Minute)
	expired, expiredErr := m.Lab.BaseCA.Until(ended, user)
	renewed, err := m.Lab.BaseCA.Client(user)
	m.must(errors.Join(expiredErr, err, expired.Save(m.Path("client"))))
	m.Server.Terminate()
	m.write("purser.kubeconfig",
		m.kubeconfig(&clientcmdapi.AuthInfo{ClientCertificate: "client.crt", ClientKey: "client.key"}))
	m.must(m.Serve(m.ctx))
	m.awaitClasses(2, " Unknown ", "client certificate in "+m.Path("client.crt")+" expired at "+stamp(ended))
	m.awaitClasses(0, "expires at")
	m.awaitMetric(`kubeconfig_problems{problem="expired"} 1`)

	m.must(renewed.Save(m.Path("client")))
	m.awaitNoNotes()
	m.awaitMetric(`kubeconfig_problems{problem="expired"} 0`)
	m.awaitRepair()
}

func TestFilesOfASecretVolumeAreTakenUnlessBroken(t *testing.T) {
	t.Parallel()
	m := newMonitored(t)
	other, err := lab.NewCA("other")
	m.must(err)
	ca, token := string(m.Lab.ServingCA.Cert), m.token("purser")
	project := func(ca, token string) {
		m.must(lab.Project(m.Path("volume"), map[string]string{"ca.crt": ca, "token": token}))
	}
	project(string(other.Cert), token)
	m.write("purser.kubeconfig", fmt.Sprintf(`{contexts: [{name: c, context: {cluster: c, user: u}}],
  clusters: [{name: c, cluster: {server: %q, certificate-authority: volume/ca.crt}}], users: [{name: u, user: {tokenFile: volume/token}}]}`,
		m.Lab.Replicas[0].URL()))
	m.must(errors.Join(m.Configure(m.withMetrics(plain)), m.Serve(m.ctx)))
	m.awaitClasses(2, "unknown authority")
	project(ca, token)
	m.awaitNoNotes()

	for _, c := range []struct{ ca, token, says string }{
		{ca[:len(ca)/2], token, "volume/ca.crt is cut short"},
		{ca, token[:len(token)-9], "refuses Purser's credentials"},
		{string(other.Cert), token, "unknown authority"},
	} {
		project(c.ca, c.token)
		m.awaitClasses(2, " Trusted ", "keeps the last good version", c.says)
		m.awaitMetric(`kubeconfig_problems{problem="unusable"} 1`)
		m.awaitRepair()
	}
	m.must(os.Remove(m.Path("volume/ca.crt")))
	m.awaitClasses(2, " Trusted ", "no such file")
	m.revoke(0, "r1", "ci", "--wait")
	project(ca, token)
	m.awaitNoNotes()
	m.keepsSecret(token)

	// A routine rotation records nothing, and keeps the connection.
	history := m.out(0, "history --machine class")
	project(ca, m.token("purser"))
	m.awaitLog(`"reconnected":false`, 1)
	m.awaitRepair()
	if after := m.out(0, "history --machine class"); after != history {
		t.Errorf("a rotation has changed the history from:\n%s\nto:\n%s", history, after)
	}
}

func TestTheSharedWatchAndDiscoveryShowALossOfRights(t *testing.T) {
	t.Parallel()
	const clusters = 12
	m := newMonitored(t)
	grant := func(namespaces, objects string) {
		m.must(m.Lab.Apply(m.ctx,
			fmt.Sprintf(`{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: %s-fleet}, rules: [
  {apiGroups: [""], resources: [namespaces], verbs: [%s]}, {apiGroups: [""], resources: [secrets, configmaps], verbs: [%s]}]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: %[1]s-fleet},
  roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: %[1]s-fleet}, subjects: [{kind: ServiceAccount, name: purser, namespace: %[1]s}]}`,
				m.Namespace, namespaces, objects)))
	}
	add := func(i int) {
		m.must(m.Lab.Apply(m.ctx,
			fmt.Sprintf("{apiVersion: v1, kind: Namespace, metadata: {name: %s-d%d, labels: {fleet: %[1]s}}}", m.Namespace, i)))
	}
	const all, noWatch = "get, list, watch", "get, list"
	grant(all, all)
	for i := range clusters {
		add(i)
	}
	// With no platform to mint their signers, the classes only read.
	m.must(m.Configure(m.withMetrics(`discover:
  - {kubeconfig: purser.kubeconfig, namespaceSelector: fleet=$NAMESPACE, signing: delegated, apiServers: {endpoints: $ENDPOINTS},
     signerClasses: [{name: ops, signerSecret: signer, bundleConfigMap: ca}]}
`)))
	m.must(m.Serve(m.ctx))
	m.awaitClasses(clusters, " Publishing ")
	m.eventually(func() error {
		watched, err := m.Watched()
		if err == nil && len(watched) < 10+1 {
			err = fmt.Errorf("only %q are watched", watched)
		}
		return err
	})

	grant(noWatch, noWatch)
	m.awaitClasses(clusters, `cannot watch resource "secrets" in API group "" in the namespace`,
		"deploy/hypershift-rbac.yaml")
	m.awaitMetric("discovery_complete 0")
	m.contains(m.purser(0, "class", "list").Stderr, "clusters may be missing", `cannot watch resource "namespaces"`,
		"deploy/hypershift-rbac.yaml")
	m.awaitLog("discovery is failing", 1)

	grant(all, all)
	m.awaitClasses(0, "cannot watch")
	m.awaitMetric("discovery_complete 1")
	add(clusters)
	m.awaitClasses(clusters+1, " Publishing ")
}

func TestTheKubeconfigOfTheAPIServersIsCheckedAndReplaced(t *testing.T) {
	t.Parallel()
	m := newMonitored(t)
	// Its own server is never called.
	guest := func(token string) {
		m.replaceFile("guest.kubeconfig", strings.Replace(m.kubeconfig(&clientcmdapi.AuthInfo{Token: token}),
			m.Lab.Replicas[0].Address(), "127.0.0.1:1", 1))
	}
	guest("stale")
	m.serve(m.withMetrics(strings.Replace(plain, "apiServers: {", "apiServers: {kubeconfig: guest.kubeconfig, ", 1)))
	m.awaitClasses(2, "apiServers.kubeconfig does not work", "refuses Purser's credentials", m.Path("guest.kubeconfig"))
	m.awaitMetric(`classes_without_access{to="api_servers"} 2`)
	guest(m.token("purser"))
	m.awaitNoNotes()
	guest("stale")
	m.awaitClasses(2, "keeps the last good version of kubeconfig "+m.Path("guest.kubeconfig"))
	m.grantPlain("verbs: [get, update]", "verbs: [update]")
	m.awaitClasses(2, "apiServers.kubeconfig does not work", `cannot get resource "configmaps"`, "deploy/rbac.yaml")
}

func TestAgentsAndTokenReviewTakeRenewedFiles(t *testing.T) {
	t.Parallel()
	m := newTeam(t)
	stale := m.kubeconfig(&clientcmdapi.AuthInfo{Token: "stale"})
	m.write("agent.kubeconfig", stale)
	m.write("review.kubeconfig", stale)
	for _, r := range m.Lab.Replicas {
		m.StopAgent(r)
		m.must(m.StartAgent(r))
	}
	m.must(m.Configure(plain + m.grpc(", tokenReview: {kubeconfig: review.kubeconfig}") +
		"access: [{role: viewer, groups: ['system:serviceaccounts']}]"))
	m.must(m.Serve(m.ctx))
	m.write("token", m.token("purser-agent"))
	whoami := fmt.Sprintf("whoami --server %s --cacert ca.crt --token-file token", m.address)
	m.contains(m.out(1, whoami), "cannot check tokens now")
	m.eventually(func() error {
		if strings.Count(m.read("agents.log"), "refuses Purser's credentials") < len(m.Lab.Replicas) {
			return errors.New("an agent has not tried its token")
		}
		return nil
	})

	// A certificate in place of a token needs a new connection.
	admin, err := m.Lab.BaseCA.Client("admin", "system:masters")
	m.must(errors.Join(err, m.Lab.WriteKubeconfig(m.Path("agent.kubeconfig"), admin),
		m.Lab.WriteKubeconfig(m.Path("review.kubeconfig"), admin)))
	m.awaitNoNotes()
	m.eventually(func() error { return m.Run(m.ctx, strings.Fields(whoami)...).Err() })
}
