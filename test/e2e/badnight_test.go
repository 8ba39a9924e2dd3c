package e2e

import (
	"bytes"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/purser/purser/test/lab"
)

// These tests are about what Purser tells the engineer, and what it leaves in the cluster for others.

func (s site) secrets(selector string) []corev1.Secret {
	list, err := s.Lab.Core.Secrets(s.Namespace).List(s.ctx, metav1.ListOptions{LabelSelector: selector})
	s.must(err)
	return list.Items
}

func TestNoProbeLooksLikeALeaf(t *testing.T) {
	t.Parallel()
	s := serving(t, oneClass())
	s.revoke(0, "r1", "ci", "--wait")
	opaque := func() error {
		probes := s.secrets("purser/probe-of")
		for _, probe := range probes {
			if _, leaf := probe.Data["tls.crt"]; leaf || probe.Type != corev1.SecretTypeOpaque {
				return fmt.Errorf("Secret %s looks like a leaf", probe.Name)
			}
		}
		return failUnless(len(probes) == 2, fmt.Sprint("there are ", len(probes), " probes"))
	}
	s.must(opaque())

	// Format 1 kept each in a Secret of type kubernetes.io/tls.
	s.Server.Kill()
	secrets := s.Lab.Core.Secrets(s.Namespace)
	for _, probe := range s.secrets("purser/probe-of") {
		_, err := secrets.Create(s.ctx, &corev1.Secret{
			ObjectMeta: metav1.ObjectMeta{Name: strings.TrimSuffix(probe.Name, "-v2"), Labels: probe.Labels},
			Type:       corev1.SecretTypeTLS,
			Data:       map[string][]byte{"tls.crt": probe.Data["probe-cert"], "tls.key": probe.Data["probe-key"]},
		}, metav1.CreateOptions{})
		s.must(errors.Join(err, secrets.Delete(s.ctx, probe.Name, metav1.DeleteOptions{})))
	}
	s.must(s.Serve(s.ctx))
	s.eventually(opaque)
	s.lacks(s.revoke(0, "r2", "ci", "--wait").Stdout, "witness")
}

func TestARepeatedIDSaysSoFirst(t *testing.T) {
	t.Parallel()
	s := serving(t, oneClass())
	for what, line := range map[string]string{"revocation": "--cluster prod", "campaign": "--selector env=prod"} {
		args := strings.Fields("revoke --class ci --id inc-1 --wait " + line)
		s.lacks(s.purser(0, args...).Stderr, "already")
		leaf := s.pair("ci-user")
		first, _, _ := strings.Cut(s.purser(0, args...).Stderr, "\n")
		s.contains(first, what+" inc-1 was already finished at 20", "Nothing was done now")
		s.must(s.answers(accepted, leaf))
	}
}

func TestNothingChangesUnlessEachWriteCan(t *testing.T) {
	t.Parallel()
	s := serving(t, oneClass())
	signer := s.pair("ci-signer")
	unchanged := func() {
		s.must(failUnless(bytes.Equal(s.pair("ci-signer").Cert, signer.Cert), "the signer was replaced"))
	}
	rbac, err := lab.Manifest("rbac.yaml")
	s.must(err)
	rbac = strings.ReplaceAll(rbac, "purser-system", s.Namespace)
	dryRunSays := func(exit int, text string) {
		t.Helper()
		s.eventually(func() error {
			out := s.Run(s.ctx, strings.Fields(dryRun)...)
			return failUnless(out.Exit == exit && strings.Contains(out.Stdout, text), fmt.Sprint(out))
		})
	}

	s.must(s.Lab.Apply(s.ctx, strings.Replace(rbac, "[get, list, watch, create, update]", "[get, list, watch]", 1)))
	dryRunSays(1, `cannot update resource "configmaps"`)
	s.revoke(0, "r1", "ci")
	s.lacks(s.awaitHeld("r1", `cannot update resource "configmaps"`), "revocation force")
	unchanged()
	s.out(0, "revocation cancel r1")
	s.must(s.Lab.Apply(s.ctx, strings.Replace(rbac, "[get, update]", "[get]", 1)))
	dryRunSays(0, "would go on accepting the old certificates")
	s.must(s.Lab.Apply(s.ctx, rbac))

	s.editSecret("ci-user", func(secret *corev1.Secret) { secret.Immutable = new(true) })
	s.editTotal(func(total *corev1.ConfigMap) { total.Immutable = new(true) })
	dryRunSays(1, "immutable: ConfigMap total-client-ca, Secret ci-user")
	s.contains(s.revoke(1, "r2", "ci", "--wait", "--emergency").Stderr, "is Rejected",
		"ConfigMap total-client-ca, Secret ci-user")
	unchanged()

	s.must(s.Lab.Core.Namespaces().Delete(s.ctx, s.Namespace, metav1.DeleteOptions{}))
	dryRunSays(1, "is being deleted")
	s.revoke(0, "r3", "ci")
	s.awaitHeld("r3", "is being deleted")
	unchanged()
}

// standIn returns the address of a TLS server with a certificate from ca.
func (s site) standIn(ca lab.Pair, handler http.HandlerFunc) string {
	serving := s.need(ca.Server())
	cert, err := tls.X509KeyPair(serving.Cert, serving.Key)
	s.must(err)
	server := httptest.NewUnstartedServer(handler)
	server.TLS = &tls.Config{Certificates: []tls.Certificate{cert}, ClientAuth: tls.RequestClientCert}
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	s.t.Cleanup(server.Close)
	return server.Listener.Addr().String()
}

func TestAnAPIServerThatIsTooOldIsRefused(t *testing.T) {
	t.Parallel()
	s := serving(t, oneClass())
	signer := s.pair("ci-signer")
	old := s.standIn(s.Lab.ServingCA, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/version" {
			w.WriteHeader(http.StatusForbidden)
		}
		_, _ = io.WriteString(w, `{"gitVersion": "v1.25.3"}`)
	})
	s.Server.Terminate()
	s.serve(oneClass(s.Lab.Replicas[0].Address(), old))
	const cause = "it runs Kubernetes 1.25.3, and the probe needs 1.28"
	s.contains(s.out(1, dryRun), "Would be rejected", cause)
	s.contains(s.revoke(1, "r1", "ci", "--wait").Stderr, "is Rejected", cause)
	s.must(failUnless(bytes.Equal(s.pair("ci-signer").Cert, signer.Cert), "the signer was replaced"))
}

// connects checks that a kubeconfig works as it is.
func (s site) connects(kubeconfig string) {
	s.t.Helper()
	config, err := clientcmd.RESTConfigFromKubeConfig([]byte(kubeconfig))
	s.must(err)
	client, err := corev1client.NewForConfig(config)
	s.must(err)
	s.must(client.RESTClient().Get().AbsPath("/api").Do(s.ctx).Error())
}

var issueForAlice = strings.Fields("credential issue --cluster prod --class ci --user alice")

func TestACredentialWhileADeadReplicaStallsARevocation(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	// The first endpoint is a kubeconfig's server by default.
	dead, live := s.Lab.Replicas[2], s.Lab.Replicas[:2]
	s.serve(oneClass(dead.Address(), live[0].Address(), live[1].Address()))
	dead.Stop()
	s.revoke(0, "r1", "ci", "--routine")
	s.contains(s.awaitHeld("r1", dead.Address()+" does not answer"), "take it out of apiServers.endpoints",
		"revocation force r1")

	var issued lab.Result
	s.eventually(func() error { issued = s.Run(s.ctx, issueForAlice...); return issued.Err() })
	s.contains(issued.Stderr, "replica "+dead.Address()+" does not answer, and has not been seen to accept")
	s.connects(issued.Stdout)
	s.write("leaked", string(s.pair("ci-user").Cert))
	s.lacks(s.says("identify leaked", "purser revocation wait r1"), "purser revoke")

	s.must(dead.Start(s.ctx))
	s.out(0, "revocation wait r1")
	s.connects(issued.Stdout)
}

func TestForceIsNoAdviceWhereNoReplicaGetsBundles(t *testing.T) {
	t.Parallel()
	s := serving(t, oneClass())
	for _, r := range s.Lab.Replicas {
		s.StopAgent(r)
	}
	s.revoke(0, "r1", "ci", "--routine")
	s.lacks(s.awaitHeld("r1", "does not accept the new signer yet"), "revocation force")
}

func TestAnIssuedKubeconfigCanConnect(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	public := s.need(lab.NewCA("public CA"))
	// It stands for an API server that has a second serving certificate.
	address := s.standIn(public, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(http.StatusCreated)
		_, _ = fmt.Fprintf(w, `{"status":{"userInfo":{"username":%q}}}`, r.TLS.PeerCertificates[0].Subject.CommonName)
	})
	config := strings.Replace(oneClass(), "apiServers: {", "apiServers: {publicURL: https://"+address+", ", 1)
	s.serve(config)
	s.contains(s.purser(1, issueForAlice...).Stderr, "no kubeconfig could connect to https://"+address,
		"certificate-authority")
	s.lacks(s.out(0, "history class/prod/ci"), "alice")

	kubeconfig, err := clientcmd.LoadFromFile(s.Path("purser.kubeconfig"))
	s.must(err)
	kubeconfig.Clusters["lab"].CertificateAuthorityData = append(kubeconfig.Clusters["lab"].CertificateAuthorityData,
		public.Cert...)
	s.Server.Terminate()
	s.must(errors.Join(clientcmd.WriteToFile(*kubeconfig, s.Path("purser.kubeconfig")), s.Serve(s.ctx)))
	s.connects(s.purser(0, issueForAlice...).Stdout)
}

// manyCAs returns more CAs than a TLS handshake can name.
func (s site) manyCAs() (bundle []byte, cas []lab.Pair) {
	for i := range 800 {
		cas = append(cas, s.need(lab.NewCA(fmt.Sprintf("%s-%d", strings.Repeat("tenant", 12), i))))
		bundle = append(bundle, cas[i].Cert...)
	}
	return bundle, cas
}

func TestTooManyPlantedCAsHoldNothingUp(t *testing.T) {
	t.Parallel()
	s := serving(t, oneClass())
	many, _ := s.manyCAs()
	s.editTotal(func(total *corev1.ConfigMap) { total.Data["ca-bundle.crt"] += string(many) })
	if out := s.revoke(0, "r1", "ci", "--wait").Stdout; len(out) > 20_000 {
		t.Errorf("the result has %d bytes:\n%.3000s", len(out), out)
	}
	s.must(s.answers(accepted, s.pair("ci-user")))
}

func TestTooManyCAsShutNobodyOut(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	many, cas := s.manyCAs()
	s.serve(oneClass() + otherCAs(cas...))
	leaked := s.pair("ci-user")
	s.editTotal(func(total *corev1.ConfigMap) { total.Data["ca-bundle.crt"] += string(many) })
	const cause = "do not fit into a TLS handshake"
	s.eventually(func() error {
		for _, r := range s.Lab.Replicas {
			if file, err := os.ReadFile(r.ClientCAFile()); err != nil || len(file) > len(many) {
				t.Fatalf("the agent has written %d bytes: %v", len(file), err)
			}
		}
		said := s.read("agents.log")
		return failUnless(strings.Count(said, cause) >= len(s.Lab.Replicas) &&
			strings.Contains(s.out(0, "class list"), cause), said)
	})
	s.must(s.answers(accepted, leaked))
	s.contains(s.out(1, dryRun), cause)

	// No CA can come, but one can still go.
	s.revoke(0, "r1", "ci", "--emergency")
	s.awaitHeld("r1", cause)
	s.eventually(func() error { return s.answers(refused, leaked) })
	s.editTotal(func(total *corev1.ConfigMap) { total.Data["ca-bundle.crt"] = string(s.pair("ci-signer").Cert) })
	s.out(0, "revocation wait r1")
}

func TestACopyIsFoundAmongManySecrets(t *testing.T) {
	t.Parallel()
	s := serving(t, oneClass())
	for i := range 120 { // more than a page
		s.putSigner(fmt.Sprint("other-", i), lab.Pair{Cert: bytes.Repeat([]byte{byte(i)}, 1000)})
	}
	s.putSigner("z-copy", s.pair("ci-user"))
	s.says(dryRun, "Secret z-copy (tls.crt)")
}

func TestASignerThatIsProvenGoneIsNoTargetAgain(t *testing.T) {
	t.Parallel()
	s := serving(t, oneClass())
	s.revoke(0, "r1", "ci", "--wait")
	s.revoke(0, "r2", "ci", "--wait")
	if r := s.revocation("r2"); len(r.GetTargets()) != 1 || len(r.GetProof().GetReplicas()[0].GetAnswers()) != 2 {
		t.Errorf("it has %d targets, and the proof %v", len(r.GetTargets()), r.GetProof())
	}
}
