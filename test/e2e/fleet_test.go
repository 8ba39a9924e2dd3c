package e2e

import (
	"context"
	"encoding/csv"
	"encoding/pem"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/purser/purser/test/lab"
)

// issue saves a new kubeconfig, and returns its certificate with its key.
func (s site) issue(file, cluster, class string) lab.Pair {
	s.t.Helper()
	s.save(file, "credential issue --user alice --group sre --group dev --cluster "+cluster+" --class "+class)
	config, err := clientcmd.BuildConfigFromFlags("", s.Path(file))
	s.must(err)
	if config.Host != s.Lab.Replicas[0].URL() || string(config.CAData) != string(s.Lab.ServingCA.Cert) {
		s.t.Errorf("the kubeconfig is for %s, or has another CA", config.Host)
	}
	pair := lab.Pair{Cert: config.CertData, Key: config.KeyData}
	s.must(s.answers(accepted, pair))
	return pair
}

func TestFromALeakedFileToAProvenFleet(t *testing.T) {
	t.Parallel()
	const clusters, reason = 21, "=cmd() <script>alert(1)</script> \x1b[2J"
	s := newSite(t)
	for _, r := range s.Lab.Replicas {
		s.StopAgent(r)
	}
	delivering, stop := context.WithCancel(s.ctx)
	defer stop()
	// a failure shows as a replica that lags
	fleet, err := s.NewFleet(delivering, clusters, func(f *lab.Fleet, _ string) { _ = f.Deliver(s.Lab) })
	s.must(err)
	config, outside := "clusters:\n", fleet.Names[clusters-1]
	for _, name := range fleet.Names {
		config += fmt.Sprintf(
			`  - {name: %s, namespace: %[1]s, labels: {selected: "%t"}, kubeconfig: purser.kubeconfig, apiServers: {endpoints: $ENDPOINTS},
     signerClasses: [{name: ops, signerSecret: signer, bundleConfigMap: ca, leaves: [{secret: admin, commonName: admin}]}]}
`, name, name != outside)
	}
	s.must(errors.Join(s.Configure(config), s.Serve(s.ctx), s.AwaitTrusted(s.ctx, "")))
	leaves := map[string]lab.Pair{}
	for _, name := range fleet.Names {
		secret, err := s.Lab.Core.Secrets(name).Get(s.ctx, "admin", metav1.GetOptions{})
		s.must(err)
		leaves[name] = lab.Pair{Cert: secret.Data["tls.crt"], Key: secret.Data["tls.key"]}
	}
	first := fleet.Names[0]
	oldBundle, untouched := fleet.Bundle(first), fleet.Bundle(outside)

	leaked := s.issue("leaked", first, "ops")
	s.contains(s.out(0, "identify leaked"), "CN=alice", "trusted now", "for alice",
		"purser revoke --cluster "+first+" --class ops")
	stranger, err := s.Lab.BaseCA.Client("mallory")
	s.must(errors.Join(err, s.Lab.WriteKubeconfig(s.Path("stranger"), stranger)))
	s.contains(s.out(1, "identify stranger"), "may still work", first+": an API server names a client CA", "CA replaced")
	s.contains(s.out(1, "identify purser.kubeconfig"), "token", "may still work")
	s.contains(s.out(2, "identify purser.yaml"), "has no credential")

	size := s.out(0, "audit checkpoint")
	preview := s.out(0, "revoke --selector selected=true --class ops --dry-run")
	if s.contains(preview, "the credential of alice", "Secret admin",
		s.Lab.Replicas[2].Address()); strings.Contains(preview, outside) || s.out(0, "audit checkpoint") != size {
		t.Errorf("the dry run has recorded something, or is:\n%s", preview)
	}
	s.contains(s.purser(2, "revoke", "--selector", "", "--class", "ops").Stderr, "never means all")
	s.contains(s.out(1, "revoke --selector selected=none --class ops"), "matches no cluster")

	s.purser(0, "revoke", "--selector", "selected=true", "--class", "ops", "--id", "x", "--canary", "2", "--concurrency",
		"4", "--routine", "--reason", reason) // no agent could end sessions
	s.out(0, "backup backup")
	s.out(0, "history --follow --machine revocation --limit 40")
	s.Server.Kill()
	s.must(s.Serve(s.ctx))
	result := s.purser(0, "campaign", "wait", "x", "--timeout", "100s")
	s.contains(result.Stderr+result.Stdout, "[##############################] 20/20 revoked", "is Complete")
	if all := decode[[]resource](s, "revocation", "list"); len(all) != clusters-1 {
		t.Errorf("there are %d revocations", len(all))
	}
	for name, leaf := range leaves {
		s.must(s.answers(map[bool]int{true: accepted, false: refused}[name == outside], leaf))
	}
	if s.must(s.answers(refused, leaked)); fleet.Bundle(outside) != untouched {
		t.Error("the cluster outside the selector has changed")
	}
	s.contains(s.out(0, "identify leaked -o json"), `"standing": "Revoked"`, `"revocation": "x.`+first)
	s.issue("new", first, "ops")
	s.save("key", "audit key")
	s.save("receipt", "audit receipt campaign/x")
	s.says("audit verify receipt --key key --cert leaked", "proven revoked on 20 of 20",
		"Revocation x."+fleet.Names[19], "refused the old signers", "which revocation x."+first+" revoked")
	s.contains(s.out(1, "audit verify receipt --key key --cert new"), "It may still work")

	page, terminal := s.out(0, "campaign report x -o html"), s.out(0, "campaign get x")+s.out(0, "campaign list")+s.out(0,
		"history campaign/x")
	s.contains(page, "&lt;script&gt;", "401 refused", fleet.Names[19])
	rows, err := csv.NewReader(strings.NewReader(s.out(0, "campaign report x -o csv"))).ReadAll()
	s.must(err)
	if len(rows) != clusters || !slices.Contains(rows[1], `'=cmd() <script>alert(1)</script> \x1b[2J`) ||
		strings.Contains(page, "<script") || strings.Contains(page+terminal, "\x1b") {
		t.Errorf("the reason is not text, or the CSV starts with %q", rows[:2])
	}

	// GitOps writes the old CA back.
	bundle, err := s.Lab.Core.ConfigMaps(first).Get(s.ctx, "ca", metav1.GetOptions{})
	s.must(err)
	clean := bundle.Data["ca-bundle.crt"]
	bundle.Data["ca-bundle.crt"] += oldBundle
	_, err = s.Lab.Core.ConfigMaps(first).Update(s.ctx, bundle, metav1.UpdateOptions{})
	s.must(err)
	s.eventually(func() error {
		bundle, err := s.Lab.Core.ConfigMaps(first).Get(s.ctx, "ca", metav1.GetOptions{})
		history := s.out(0, "history class/"+first+"/ops")
		if _, after, _ := strings.Cut(history, "ConfigMap ca holds the revoked signer"); err != nil ||
			bundle.Data["ca-bundle.crt"] != clean || !strings.Contains(after, "was taken out without being merged") {
			return errors.Join(err, errors.New(history))
		}
		return nil
	})
	s.contains(s.out(0, "class list --cluster "+first), " removed ")
	if strings.Contains(s.read("data/log.db")+s.read("serve.log"), strings.Split(string(leaked.Key), "\n")[1]) {
		t.Error("the server has the credential's key")
	}

	s.Server.Terminate()
	s.must(os.Remove(s.Path("data/log.db")))
	s.out(0, "restore backup --data-dir data")
	s.must(s.Serve(s.ctx))
	s.contains(s.out(1, "campaign wait x --timeout 100s"), "is Paused", "the log was restored", "purser campaign resume x")
}

func TestCredentialsAndDriftUnderDelegatedSigning(t *testing.T) {
	t.Parallel()
	h := servingHosted(t)
	h.contains(h.out(1, "credential issue --user alice --cluster prod --class "+customer), "set apiServers.publicURL")
	h.Server.Terminate()
	h.serve(strings.Replace(hostedConfig, "watchRequests: true", "apiServers: {publicURL: "+h.Lab.Replicas[0].URL()+"}",
		1))
	h.eventually(func() error { return h.answers(accepted, h.pair(customerLeaf)) }) // the third replica is not a pod
	leaked, oldSigner := h.issue("leaked", "prod", customer), h.pair(customerSigner)
	h.revoke(0, "r1", customer, "--wait")
	h.must(h.answers(refused, leaked, h.pods()...))

	h.stopOperator()
	total, err := h.Lab.Core.ConfigMaps(h.Namespace).Get(h.ctx, "total-client-ca", metav1.GetOptions{})
	h.must(err)
	total.Data["ca-bundle.crt"] += string(oldSigner.Cert)
	total, err = h.Lab.Core.ConfigMaps(h.Namespace).Update(h.ctx, total, metav1.UpdateOptions{})
	h.must(err)
	drift := func(want string) func() error {
		return func() error {
			if list := h.out(0, "class list"); !strings.Contains(list, want) {
				return errors.New(list)
			}
			return nil
		}
	}
	h.eventually(drift(" present"))
	h.Server.Terminate()
	h.must(h.Serve(h.ctx))
	h.lacks(h.says("identify leaked", "Only the platform's operator writes ConfigMap total-client-ca"), "purser revoke")
	later, err := h.Lab.Core.ConfigMaps(h.Namespace).Get(h.ctx, "total-client-ca", metav1.GetOptions{})
	if h.must(errors.Join(err, drift(" present")())); later.ResourceVersion != total.ResourceVersion {
		t.Error("Purser has written the platform's total bundle")
	}
	h.startOperator(0)
	h.eventually(drift(" removed"))
	h.eventually(drift("proven to refuse it again"))
	h.must(h.answers(refused, leaked, h.pods()...))
}

func TestIdentifyAsksTheReplicas(t *testing.T) {
	t.Parallel()
	s := serving(t, plain+clearKeys)
	signer := s.pair("ci-signer")
	middle, middleErr := signer.Intermediate("middle")
	leaf, err := middle.Client("mallory")
	s.must(errors.Join(middleErr, err, s.answers(accepted, withChain(leaf, middle))))
	s.write("chain", string(withChain(leaf, middle).Cert))
	s.contains(s.out(0, "identify chain"), "CN=mallory", "trusted now", "--class ci")
	s.write("dump", string(slices.Concat(s.pair("on-call-admin").Cert, signer.Cert, signer.Key)))
	s.contains(s.out(0, "identify dump"), "--class on-call", "this is the signer itself", "--class ci")
	s.write("keystore", "\x30\x82\x09\x00\x02\x01\x03\x30\x82\x08\x00\x06\x09\x2a\x86\x48\x86\xf7\x0d\x01\x07\x01")
	s.contains(s.out(2, "identify keystore"), "openssl pkcs12")
	logged := "job 7\n" + strings.ReplaceAll(string(s.pair("on-call-admin").Cert), "\n", "\n2026-01-02T03:04:05Z ")
	s.write("log", logged)
	s.contains(s.out(0, "identify log"), "--class on-call")
	s.write("cut", logged[:300])
	s.lacks(s.out(2, "identify cut"), "no class")
	s.contains(s.out(2, "identify cut"), "cannot tell who issued the unreadable certificate (line 2)")
	damaged, _ := pem.Decode(s.pair("on-call-admin").Cert)
	damaged.Bytes[len(damaged.Bytes)-1]++
	s.write("damaged", string(pem.EncodeToMemory(damaged)))
	s.lacks(s.out(1, "identify damaged"), "no class")
	s.contains(s.out(1, "identify damaged"), "names the signer of prod/on-call", "cannot tell who issued")

	s.revoke(0, "r1", "ci", "--wait")
	if out := s.out(0, "identify chain"); !strings.Contains(out, "r1 ended its signer") ||
		strings.Contains(out, "purser revoke") {
		t.Errorf("it is not shown as revoked:\n%s", out)
	}
	s.setBaseCA(signer.Cert) // no bundle shows it
	s.eventually(func() error { return s.answers(accepted, withChain(leaf, middle)) })
	s.lacks(s.says("identify chain", "has come back", "accepts it", "--base-ca"), "purser revoke")
}

func TestTheReportOfACancelledCampaign(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	dead := httptest.NewServer(http.NotFoundHandler()) // it speaks no TLS
	t.Cleanup(dead.Close)
	address := dead.Listener.Addr().String()
	s.write("dead.kubeconfig", strings.ReplaceAll(s.read("purser.kubeconfig"), s.Lab.Replicas[0].Address(), address))
	s.serve(strings.Replace(plain, "    namespace:", "    labels: {env: prod}\n    namespace:",
		1) + `  - {name: second, namespace: second, labels: {env: prod}, kubeconfig: dead.kubeconfig,
     apiServers: {endpoints: ["https://` + address +
		`"]}, signerClasses: [{name: ci, signerSecret: signer, bundleConfigMap: ca}]}
`)
	s.contains(s.out(1, "revoke --selector env=prod --class ci --dry-run"), "Secret ci-user",
		"1 cluster could not be read")
	s.contains(s.out(2, "revoke --selector env=prod --class ci --dry-run --id a/b"), "must start with a letter")

	s.StopAgent(s.Lab.Replicas[2])
	s.out(0, "revoke --selector env=prod --class ci --id x --canary 1 --routine")
	s.eventually(func() error {
		if list := s.out(0, "revocation list"); !strings.Contains(list, "SignerRegenerated") {
			return errors.New(list)
		}
		return nil
	})
	s.contains(s.out(1, "revoke --selector env=prod --class ci --id x --canary 1 --emergency --dry-run"),
		"purser campaign force x")
	s.out(0, "campaign cancel x")
	s.revoke(0, "urgent", "ci", "--emergency")
	s.awaitExplained("x.prod", "Superseded")
	s.must(s.StartAgent(s.Lab.Replicas[2]))
	s.out(0, "revocation wait urgent")
	page := s.out(0, "campaign report x -o html")
	s.contains(page, "is Cancelled: class ci is proven revoked on 1 of 2 clusters", "Revocation urgent is Revoked",
		"<b>second:</b> No revocation has started")
}
