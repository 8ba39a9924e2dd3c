package e2e

import (
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/purser/purser/test/lab"
)

const (
	onCall = `clusters:
  - name: prod
    labels: {env: prod}
    kubeconfig: purser.kubeconfig
    namespace: $NAMESPACE
    signerClasses:
      - {name: on-call, signerSecret: on-call-signer, bundleConfigMap: on-call-ca,
         leaves: [{secret: on-call-admin, commonName: on-call, groups: [on-call]}]}
    apiServers: {endpoints: $ENDPOINTS}
`
	issueOnCall = "credential issue --cluster prod --class on-call --user "
)

var clusterRoleBindings = schema.GroupVersionResource{
	Group: "rbac.authorization.k8s.io", Version: "v1", Resource: "clusterrolebindings",
}

// bind gives a group a ClusterRole until the test ends.
func (s site) bind(group, role string) {
	s.plant(clusterRoleBindings, "", s.Namespace+"-"+role, fmt.Sprintf(`{apiVersion: rbac.authorization.k8s.io/v1,
kind: ClusterRoleBinding, metadata: {name: %s-%s}, subjects: [{kind: Group, name: %q}],
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: %[2]s}}`, s.Namespace, role, group))
}

func (s site) awaitCanBlock() {
	lab.Need(s.t, lab.AgentsEndSessions())
	s.must(s.AwaitCanBlock(s.ctx))
}

// blocking returns a site that can block, in which the group on-call is cluster-admin.
func blocking(t *testing.T, config string) site {
	s := serving(t, config)
	s.bind("on-call", "cluster-admin")
	s.awaitCanBlock()
	return s
}

func (s site) issueTo(user string, flags string) caller {
	s.save(user+".kubeconfig", issueOnCall+user+flags)
	return s.with(s.pairIn(user + ".kubeconfig"))
}

func TestOneOfThirtyIsContained(t *testing.T) {
	t.Parallel()
	s := blocking(t, onCall)
	var issuing errgroup.Group
	for i := range 30 {
		issuing.Go(func() error {
			result := s.Run(s.ctx, strings.Fields(fmt.Sprint(issueOnCall, "user", i, " --group on-call"))...)
			s.write(fmt.Sprint("user", i, ".kubeconfig"), result.Stdout)
			return result.Err()
		})
	}
	s.must(issuing.Wait())
	leaked, oldLeaf := s.pairIn("user0.kubeconfig"), s.pair("on-call-admin")
	copies, err := leaked.Reencoded()
	s.must(err)
	for _, pair := range append(copies, leaked) {
		s.must(s.with(pair).works())
	}
	closed := s.with(leaked).watch()
	s.must(s.with(leaked).as("root").gets(http.StatusOK, "/api/v1/nodes"))
	holder, err := s.Lab.NewHolder(s.ctx, leaked)
	s.must(err)
	defer holder.Stop()
	cas := s.configMap("total-client-ca").Data["ca-bundle.crt"]

	s.must(s.Lab.WriteKubeconfig(s.Path("copy.kubeconfig"), copies[1]))
	s.says("contain copy.kubeconfig --dry-run", "Step 1, Planned (prod): Block credential", "Secret on-call-admin")
	s.must(errors.Join(s.with(leaked).works(),
		failUnless(s.out(0, "incident list -o json") == "[]\n", "a dry run is logged")))
	out := s.says("contain user0.kubeconfig --id i1 --reason stolen --wait", "Incident i1 is Contained")
	t.Log(out)
	if strings.Count(out, "403 refused") != len(s.Lab.Replicas) {
		t.Error("the file was not tried on each replica")
	}

	newLeaf := s.pair("on-call-admin")
	for _, pair := range append(copies, leaked, oldLeaf) {
		c := s.with(pair)
		s.must(errors.Join(c.denied(), c.gets(http.StatusForbidden, watchPath),
			c.as("root").gets(http.StatusForbidden, "/api/v1/nodes")))
	}
	s.eventually(closed)
	s.eventually(func() error { return failUnless(len(holder.Watches()) == 0, "the holder has a watch") })
	if working, err := holder.Working(s.ctx); err != nil || len(working) > 0 {
		t.Errorf("the holder has %q (%v)", working, err)
	}
	s.must(s.with(newLeaf).gets(http.StatusOK, "/api/v1/nodes"))
	for i := 1; i < 30; i++ {
		s.must(s.with(s.pairIn(fmt.Sprint("user", i, ".kubeconfig"))).gets(http.StatusOK, "/api/v1/nodes"))
	}
	if s.configMap("total-client-ca").Data["ca-bundle.crt"] != cas || s.out(0, "revocation list -o json") != "[]\n" {
		t.Error("a CA has changed")
	}

	s.must(s.issueTo("user0", " --group on-call").works())
	s.says("contain copy.kubeconfig --id i2 --wait", "Incident i1 has contained this credential")
	s.must(failUnless(string(s.pair("on-call-admin").Cert) == string(newLeaf.Cert),
		"the same file disturbed the leaf twice"))
	t.Log(s.says("incident report i1", "Block i1.1 of credential", "has closed every connection", "block/i1.2"))
	s.save("export.jsonl", "audit export")
	s.save("key", "audit key")
	s.out(0, "audit verify export.jsonl --key key")
	s.save("receipt", "audit receipt incident/i2")
	s.says("audit verify receipt --key key --cert copy.kubeconfig", "Incident i1 is Contained",
		"Block i1.1 of credential", s.Lab.Replicas[2].Address(), "that incident i2 has contained")
	s.contains(s.out(1, "audit verify receipt --key key --cert user0.kubeconfig"), "It may still work") // the new one
	s.out(0, "block lift i1.1 --reason mistake")
	for _, stream := range []string{"incident/i2", "block/i1.1"} {
		s.save("receipt", "audit receipt "+stream)
		s.contains(s.out(1, "audit verify receipt --key key"), "is Lifted", "not proven")
	}
}

func TestAMembersLoginIsBlocked(t *testing.T) {
	t.Parallel()
	m := newTeam(t)
	m.serve(m.grpc("") + `access:
  - {role: member, groups: [sre], classes: [on-call], kubernetesGroups: [readers]}
  - {role: operator, users: [olga]}
` + onCall)
	m.awaitCanBlock()
	ann, olga := m.as("ann", "sre"), m.as("olga")
	other, bob := m.issueTo("ann", ann), m.issueTo("bob", m.as("bob", "sre"))
	leaked, leaf := m.issueTo("ann", ann), m.pair("on-call-admin")
	m.says("contain ann.kubeconfig --id i1 --wait"+olga, "Contained", `Block the member "ann"`)
	m.must(errors.Join(leaked.denied(), other.denied(), bob.works(), m.with(leaf).works()))
	m.contains(m.out(1, issueOnCall+"ann"+ann), "is blocked")
	m.contains(m.out(1, "block lift i1.2"+olga), "permission denied")

	m.says("block lift i1.2 --reason new-login", "Lifted")
	m.eventually(m.issueTo("ann", ann).works)
	m.must(errors.Join(leaked.denied(), other.denied())) // the thief may have asked for that one
	m.says("incident get i1", "is Contained")
	m.says("block lift i1.1")
	m.awaitSaid("incident get i1", "is Open", "was lifted")
}

// legacyToken does what the token controller would.
func (s site) legacyToken(secret string) string {
	const account = "ci"
	token, uid, err := s.Lab.SignLegacyToken(s.ctx, s.Namespace, account, secret)
	s.must(err)
	_, err = s.Lab.Core.Secrets(s.Namespace).Create(s.ctx, &corev1.Secret{
		Type: corev1.SecretTypeServiceAccountToken, StringData: map[string]string{"token": token},
		ObjectMeta: metav1.ObjectMeta{Name: secret, Annotations: map[string]string{
			corev1.ServiceAccountNameKey: account, corev1.ServiceAccountUIDKey: uid,
		}},
	}, metav1.CreateOptions{})
	s.must(err)
	s.eventually(s.withToken(token).works)
	return token
}

func (s site) newAccount(name string) {
	account := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: name}}
	_, err := s.Lab.Core.ServiceAccounts(s.Namespace).Create(s.ctx, account, metav1.CreateOptions{})
	s.must(err)
}

func TestTokensAreContained(t *testing.T) {
	t.Parallel()
	s := blocking(t, onCall)
	s.newAccount("ci")
	s.must(s.Lab.Apply(s.ctx, `{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: watcher},
rules: [{apiGroups: [""], resources: [configmaps], verbs: [watch]}]}`))
	s.bind("system:serviceaccounts:"+s.Namespace, "watcher")
	bound, sibling := s.token("ci"), s.token("ci")
	legacy, kept := s.legacyToken("ci-token"), s.legacyToken("ci-token-2")
	boundClosed, legacyClosed := s.withToken(bound).watch(), s.withToken(legacy).watch()
	s.write("ci.log", fmt.Sprintf("2030-01-01T00:00:00Z + curl -H 'Authorization: Bearer %s' https://k8s\n"+
		"2030-01-01T00:00:01Z   token: %s\n", bound, base64.StdEncoding.EncodeToString([]byte(legacy))))

	result := s.purser(0, "contain", "ci.log", "--id", "i1", "--wait")
	t.Log(result.Stderr, result.Stdout)
	s.contains(result.Stdout, "2 credentials ended", "403 refused", "401 refused")
	s.must(errors.Join(s.withToken(bound).denied(), s.withToken(legacy).gets(http.StatusUnauthorized, "/api"),
		s.withToken(sibling).works(), s.withToken(kept).works()))
	s.eventually(boundClosed)
	s.eventually(legacyClosed)
	if _, err := s.Lab.Core.Secrets(s.Namespace).Get(s.ctx, "ci-token", metav1.GetOptions{}); !apierrors.IsNotFound(err) {
		t.Errorf("the Secret is still there: %v", err)
	}
	for _, token := range []string{bound, legacy} {
		s.keepsSecret(token)
		s.lacks(result.Stdout+result.Stderr+s.read("agents.log"), token[len(token)-40:])
	}

	s.legacyToken("ci-token")
	s.editData("total-client-ca-reports", func(data map[string]string) { data["ping"] = "now" })
	s.awaitSaid("incident explain i1", "is Open", "is back")
	_, err := s.Lab.Core.Secrets(s.Namespace).Get(s.ctx, "ci-token", metav1.GetOptions{})
	s.must(err)
}

func TestOnlyATokensOwnSecretIsDeleted(t *testing.T) {
	t.Parallel()
	s := blocking(t, onCall)
	s.newAccount("ci")
	s.write("old.txt", s.legacyToken("reused"))
	secrets := s.Lab.Core.Secrets(s.Namespace)
	s.must(secrets.Delete(s.ctx, "reused", metav1.DeleteOptions{}))
	_, err := secrets.Create(s.ctx, &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "reused"}}, metav1.CreateOptions{})
	s.must(err)
	s.contains(s.out(1, "contain old.txt --wait"), "is not marked as a token of that service account")
	_, err = secrets.Get(s.ctx, "reused", metav1.GetOptions{})
	s.must(err)

	s.write("own.txt", s.token("purser"))
	s.contains(s.out(1, "contain own.txt --wait"), "identity of Purser")
	forged := strings.Split(s.token("ci"), ".")
	s.write("forged.txt", forged[0]+"."+forged[1]+"."+strings.Repeat("A", len(forged[2])))
	s.contains(s.out(1, "contain forged.txt --wait"), "Purser cannot end this token")
	s.must(failUnless(s.out(0, "block list -o json") == "[]\n", "there is a block"))
}

func TestEachOfThreeCredentialsMustEnd(t *testing.T) {
	t.Parallel()
	s := blocking(t, plain)
	s.newAccount("ci")
	masters, token := s.pair("on-call-admin"), s.token("ci")
	own := s.need(s.Lab.BaseCA.Client("dave", "developers"))
	pemOf := func(pair lab.Pair) string { return string(pair.Cert) + string(pair.Key) }
	three := pemOf(masters) + pemOf(own) + "TOKEN=" + token + "\n"
	s.write("three.txt", three)
	s.says("contain three.txt --dry-run", "Revoke class on-call, since the certificate is in system:masters",
		`Block user "dave"`, "Block token", "Secret ci-user")
	holder := s.leak()

	t.Log(s.says("contain three.txt --id i1 --wait", "3 credentials ended"))
	s.must(errors.Join(s.answers(refused, masters), s.with(own).denied(), s.withToken(token).denied(),
		s.with(s.pair("on-call-admin")).works(), s.with(s.pair("ci-user")).works()))
	s.isOut(holder)

	superAdmin := s.need(s.Lab.BaseCA.Client("root", "system:masters"))
	frontProxy := s.need(s.Lab.FrontProxyCA.Client(lab.FrontProxyName))
	stranger := s.need(s.need(lab.NewCA("lab-base-ca")).Client("namesake"))
	for says, text := range map[string]string{
		"only replacing the cluster's own CA": pemOf(superAdmin),
		"front proxy CA":                      pemOf(frontProxy),
		"make a certificate for any user":     pemOf(s.Lab.BaseCA),
		"Purser cannot end this certificate":  pemOf(stranger),
		"Purser cannot end this exec plugin": s.kubeconfig(
			&clientcmdapi.AuthInfo{Exec: &clientcmdapi.ExecConfig{Command: "aws"}}),
		"Purser cannot end this token": "AKIAIOSFODNN7EXAMPLE",
	} {
		s.write("more.txt", text+"\n---\n"+three)
		s.contains(s.out(1, "contain more.txt --wait"), "is Open", says, "What to do", "Incident i1 has contained")
	}
	s.must(s.with(superAdmin).works())
	s.write("ca.crt", string(s.Lab.BaseCA.Cert))
	s.contains(s.out(2, "contain ca.crt"), "has no credential")
	s.write("cut.pem", string(own.Cert[:300]))
	s.contains(s.out(2, "contain cut.pem"), "line 1", "may still work")

	s.write("root.pem", pemOf(superAdmin))
	s.out(1, "contain root.pem --id i2")
	s.says("incident close i2 --reason replaced", "is Closed")
	s.out(1, "incident wait i2")
}

func TestAClusterThatCannotBlockIsRevoked(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	last := s.Lab.Replicas[2]
	s.must(s.StartAgentAs(last, s.AgentCommand(last, last.AgentFlags()[:4]...)...))
	s.must(last.ResetAuthz())
	s.serve(onCall)
	lab.Need(t, lab.AgentsEndSessions())
	s.awaitSaid("doctor", "replica "+last.Address()+" cannot block", "writes no authorization file")
	s.contains(s.out(1, "block create --cluster prod --user alice --wait"), "Rejected", "purser revoke")
	alice := s.issueTo("alice", "")
	s.says("contain alice.kubeconfig --wait", "Contained", "Revoke class on-call, since it cannot be blocked")
	s.must(alice.gets(http.StatusUnauthorized, "/api"))
}

func TestAnExpiredCredentialsWatchIsClosed(t *testing.T) {
	t.Parallel()
	s := blocking(t, onCall)
	brief := s.issueTo("brief", " --ttl 8s --group on-call")
	closed := brief.watch()
	s.eventually(func() error { return brief.gets(http.StatusUnauthorized, "/api") })
	s.must(failUnless(closed() != nil, "the watch did not outlive its credential"))
	s.says("contain brief.kubeconfig --id i1 --wait", "Contained", "It has expired")
	s.eventually(closed)
	s.awaitSaid("block get i1.1", "Expired")
	s.says("incident get i1", "is Contained")
}
