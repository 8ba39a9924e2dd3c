package e2e

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/purser/purser/adapters/auditlog"
	"github.com/purser/purser/adapters/orders"
	"github.com/purser/purser/test/lab"
)

const blockUser = "block create --cluster prod --user "

func TestABlockNeedsEachAgentAndOutlastsRestarts(t *testing.T) {
	t.Parallel()
	s := blocking(t, onCall)
	first, last := s.Lab.Replicas[0], s.Lab.Replicas[2]
	mallory, alice := s.issueTo("mallory", " --group on-call"), s.issueTo("alice", "")
	closed := mallory.watch()
	s.StopAgent(last)
	s.says(blockUser+"mallory --id b1", "not proven yet")
	s.awaitSaid("block explain b1", "is Published", "replica "+last.Address()+" does not deny it", last.AgentName())
	s.must(errors.Join(mallory.gets(http.StatusForbidden, "/api", first), mallory.gets(http.StatusOK, "/api", last)))
	s.contains(s.out(1, "block wait b1 --timeout 1s"), "not proven")
	s.must(s.StartAgent(last))
	s.says("block wait b1", "is Blocked: proven on 3 replicas")
	s.eventually(closed)
	s.contains(s.out(1, issueOnCall+"mallory"), "block lift b1")

	s.Server.Kill()
	s.StopAgent(last)
	s.restart(last)
	if err := mallory.gets(http.StatusOK, "/api", last); err == nil {
		t.Error("with the webhook down, the blocked user gets in")
	}
	s.must(errors.Join(alice.works(), s.with(lab.Pair{}).gets(http.StatusOK, "/readyz")))
	s.must(errors.Join(os.Remove(last.ClientCAFile()+".state"), s.StartAgent(last), s.Serve(s.ctx)))
	s.eventually(mallory.denied)
	s.awaitCanBlock()
	s.lacks(s.says("history block/b1", "prove"), "lapse")
}

func TestTheHolderCannotLiftABlock(t *testing.T) {
	t.Parallel()
	s := blocking(t, onCall)
	mallory := s.issueTo("mallory", "")
	before := s.configMap("total-client-ca").Data[orders.Key]
	s.says(blockUser+"mallory --id b1 --wait", "Blocked")
	s.Server.Kill()
	for _, order := range []string{before, "", "garbage"} {
		s.editData("total-client-ca", func(data map[string]string) { data[orders.Key] = order })
	}
	s.awaitAgentsLog("ignored the order", len(s.Lab.Replicas))
	s.must(s.Lab.Core.ConfigMaps(s.Namespace).Delete(s.ctx, "total-client-ca", metav1.DeleteOptions{}))
	for _, r := range s.Lab.Replicas {
		s.must(s.StartAgent(r))
	}
	s.eventually(mallory.denied)
	s.must(s.Serve(s.ctx))
	s.eventually(func() error {
		total, err := s.Lab.Core.ConfigMaps(s.Namespace).Get(s.ctx, "total-client-ca", metav1.GetOptions{})
		if err != nil {
			return err
		}
		order, err := orders.Open(total.Data[orders.Key])
		return errors.Join(err, failUnless(len(order.GetDenials()) == 1, "the new order lacks the block"))
	})
	s.must(mallory.denied())
}

func (s site) awaitAgentsLog(text string, times int) {
	s.t.Helper()
	s.eventually(func() error {
		return failUnless(strings.Count(s.read("agents.log"), text) >= times, "no agent logs "+text)
	})
}

func TestAReplicaThatStopsDenyingReopensTheIncident(t *testing.T) {
	t.Parallel()
	s := blocking(t, onCall)
	last, mallory := s.Lab.Replicas[2], s.issueTo("mallory", " --group on-call")
	s.says("contain mallory.kubeconfig --id i1 --wait", "Contained")
	s.StopAgent(last)
	s.must(last.ResetAuthz())
	s.eventually(func() error { return mallory.gets(http.StatusOK, "/api", last) })
	read := s.pair("on-call-admin")
	s.awaitSaid("incident explain i1", "is Open", "replica "+last.Address()+" does not deny it")
	s.must(s.StartAgent(last))
	s.says("incident wait i1", "is Contained")
	s.must(errors.Join(mallory.denied(), s.with(read).denied(), s.with(s.pair("on-call-admin")).works()))
}

func TestBlocksByHandAndAfterARestore(t *testing.T) {
	t.Parallel()
	s := blocking(t, onCall)
	mallory := s.issueTo("mallory", "")
	s.out(0, "backup before.db")
	s.must(s.Lab.Core.RESTClient().Delete().AbsPath("/apis/rbac.authorization.k8s.io/v1/namespaces", s.Namespace,
		"rolebindings/purser").Do(s.ctx).Error())
	s.awaitSaid("class list", "cannot")
	s.out(0, blockUser+"mallory --id b1")
	s.awaitSaid("block explain b1", "deploy/rbac.yaml")
	order := s.out(0, "order --cluster prod")
	for _, r := range s.Lab.Replicas {
		s.must(os.WriteFile(r.ClientCAFile()+".order", []byte(order), 0o600))
		t.Cleanup(func() { _ = os.Remove(r.ClientCAFile() + ".order") })
	}
	s.eventually(mallory.denied)
	s.must(s.Grant(s.ctx))
	s.says("block wait b1", "Blocked")

	s.Server.Terminate()
	s.must(errors.Join(os.Rename(s.Path("data"), s.Path("lost")), os.Mkdir(s.Path("data"), 0o700)))
	s.write("data/signing.key", s.read("lost/signing.key"))
	s.out(0, "restore before.db --data-dir data")
	s.must(s.Serve(s.ctx))
	s.awaitSaid("block get b1", "is Blocked", "not in the log")
	s.must(mallory.denied())
	s.out(0, "block lift b1")
	s.eventually(mallory.works)
}

func TestNamesStayTextAndSomeCannotBeBlocked(t *testing.T) {
	t.Parallel()
	s := blocking(t, plain)
	alice := s.with(s.need(s.Lab.BaseCA.Client("alice")))
	names := []string{`a'] || true || request.user in ['b`, `back\slash\`, "two\nlines\r", `"quoted"`, "Zoë 名前 🙂", "\x1b[2J"}
	for i, name := range names {
		s.purser(0, "block", "create", "--cluster", "prod", "--user", name, "--id", fmt.Sprint("b", i))
	}
	for i, name := range names {
		s.lacks(s.says(fmt.Sprint("block wait b", i), "is Blocked"), "\x1b")
		s.must(errors.Join(s.with(s.need(s.Lab.BaseCA.Client(name))).denied(),
			s.with(s.need(s.Lab.BaseCA.Client(name+"x"))).works()))
	}
	s.must(alice.works())
	account := "system:serviceaccount:" + s.Namespace + ":"
	for user, says := range map[string]string{
		account + "purser": "identity of Purser", account + "purser-agent": "identity of Purser",
		"system:kube-controller-manager": "control plane", "system:node:n1": "control plane",
		"system:anonymous":              "control plane",
		"kube-apiserver-kubelet-client": "control plane", "purser:probe:control": "probes",
		"system:serviceaccount:kube-system:deployment-controller": "controller",
		"on-call": "system:masters", "kubernetes-super-admin": "system:masters", "kubernetes-admin": "admin.conf",
	} {
		s.contains(s.out(1, blockUser+user+" --dry-run"), "would be rejected", says)
		s.contains(s.out(1, blockUser+user+" --wait"), "Rejected", says)
	}

	bob := s.issueTo("bob", "")
	var listed []struct{ ID string }
	s.must(json.Unmarshal([]byte(s.out(0, "credential list --user bob -o json")), &listed))
	s.says("block create --cluster prod --wait --credential "+listed[0].ID, "Blocked")
	s.must(errors.Join(bob.denied(), s.issueTo("bob", "").works()))
	s.contains(s.out(1, "block create --cluster prod --credential 0123456789abcdef"), "no valid credential")
	var brief string
	seconds := 2
	s.eventually(func() error { // on a busy machine, a block may expire before it is proven
		seconds *= 2
		brief = fmt.Sprint("brief-", seconds)
		line := fmt.Sprintf("%salice --id %s --until %ds --wait", blockUser, brief, seconds)
		return s.Run(s.ctx, strings.Fields(line)...).Err()
	})
	s.awaitSaid("block get "+brief, "Expired")
	s.eventually(alice.works)
}

func newCSR(t *testing.T, name, user string) string {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		t.Fatal(err)
	}
	der, err := x509.CreateCertificateRequest(rand.Reader, &x509.CertificateRequest{Subject: pkix.Name{CommonName: user}},
		key)
	request, jsonErr := json.Marshal(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE REQUEST", Bytes: der}))
	if err := errors.Join(err, jsonErr); err != nil {
		t.Fatal(err)
	}
	return fmt.Sprintf(`{apiVersion: certificates.k8s.io/v1, kind: CertificateSigningRequest, metadata: {name: %s},
spec: {request: %s, signerName: kubernetes.io/kube-apiserver-client, usages: [client auth]}}`, name, request)
}

func TestTraceOnARealAuditLog(t *testing.T) {
	t.Parallel()
	s := blocking(t, onCall)
	s.newAccount("builder")
	const groups = " --group on-call --group audited"
	namesake := s.issueTo("mallory", groups)
	copies, err := s.issueTo("mallory", groups).pair.Reencoded()
	s.must(err)
	mallory, alice := s.with(copies[0]), s.issueTo("alice", groups)
	s.eventually(func() error { return mallory.gets(http.StatusOK, "/api/v1/nodes") })
	namespaced := "/api/v1/namespaces/" + s.Namespace
	bind := func(c caller, name, query string) {
		c.create("/apis/rbac.authorization.k8s.io/v1/namespaces/"+s.Namespace+"/rolebindings"+query, `{kind: RoleBinding,
apiVersion: rbac.authorization.k8s.io/v1, metadata: {name: `+name+`}, subjects: [{kind: ServiceAccount, name: builder}],
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}}`)
	}
	mint := func(c caller) caller {
		var request authenticationv1.TokenRequest
		answer := c.create(namespaced+"/serviceaccounts/builder/token",
			"{apiVersion: authentication.k8s.io/v1, kind: TokenRequest}")
		s.must(json.Unmarshal([]byte(answer), &request))
		return s.withToken(request.Status.Token)
	}
	const csrs = "/apis/certificates.k8s.io/v1/certificatesigningrequests"
	for prefix, c := range map[string]caller{"bad": mallory, "good": alice, "namesake": namesake} {
		bind(c, prefix+"-plain", "")
		bind(c.as("root"), prefix+"-as-root", "")
		bind(c, prefix+"-dry", "?dryRun=All")
		c.as("root").create(csrs, newCSR(t, s.Namespace+"-"+prefix, prefix+"-user"))
		token := mint(c.as("root"))
		s.eventually(func() error { return token.gets(http.StatusOK, namespaced+"/configmaps") })
		token.create(namespaced+"/serviceaccounts",
			"{apiVersion: v1, kind: ServiceAccount, metadata: {name: "+prefix+"-child}}")
	}
	bind(alice.as("mallory"), "good-as-mallory", "")
	t.Cleanup(func() { _ = s.Lab.Core.RESTClient().Delete().AbsPath(csrs).Do(context.WithoutCancel(s.ctx)) })
	s.says("contain mallory.kubeconfig --id i1 --wait", "Contained")

	line := "incident trace i1 --audit-log"
	for _, r := range s.Lab.Replicas {
		line += " " + r.AuditLog()
	}
	t.Log(s.says(line, "ClusterRole cluster-admin to ServiceAccount builder", "as root", "for user bad-user"))
	var trace auditlog.Trace
	s.must(json.Unmarshal([]byte(s.out(0, line+" -o json")), &trace))
	var got []string
	for _, f := range trace.Findings {
		got = append(got, strings.ReplaceAll(f.Object, s.Namespace, "NS"))
	}
	want := []string{"rolebindings NS/bad-plain", "rolebindings NS/bad-as-root", "certificatesigningrequests NS-bad",
		"serviceaccounts/token NS/builder", "serviceaccounts NS/bad-child"}
	if !slices.Equal(got, want) {
		t.Errorf("the trace has %q, want %q", got, want)
	}
	s.contains(s.out(2, "incident trace i1 --audit-log purser.yaml"), "has no Kubernetes audit event")
}

// A third watch that ends in its first second would make the API server's own caches pause for longer and longer.
func TestARunOfBlocksLeavesWatchesASecond(t *testing.T) {
	t.Parallel()
	s := blocking(t, onCall)
	const blocks = 5
	for i := range blocks {
		s.says(fmt.Sprint(blockUser, "user-", i, " --wait"), "Blocked")
	}
	var closings, hurried int
	var last time.Time
	for line := range strings.Lines(s.read("agents.log")) {
		var logged struct {
			Time time.Time
			Port int
		}
		if json.Unmarshal([]byte(line), &logged) == nil && logged.Port == s.Lab.Replicas[0].Port {
			if closings++; logged.Time.Sub(last) < time.Second {
				hurried++
			}
			last = logged.Time
		}
	}
	if closings < blocks || hurried > 2 {
		t.Errorf("of %d closings, %d came within a second of the one before", closings, hurried)
	}
}
