package e2e

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/google/renameio/v2"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/purser/purser/test/lab"
)

// In these tests, a signer's key is trusted in another way than by the certificate that Purser prunes.

func (s site) need(pair lab.Pair, err error) lab.Pair {
	s.t.Helper()
	s.must(err)
	return pair
}

var nextWeek = time.Now().Add(7 * 24 * time.Hour)

func (s site) editSecret(name string, edit func(*corev1.Secret)) {
	s.t.Helper()
	secrets := s.Lab.Core.Secrets(s.Namespace)
	secret, err := secrets.Get(s.ctx, name, metav1.GetOptions{})
	s.must(err)
	edit(secret)
	_, err = secrets.Update(s.ctx, secret, metav1.UpdateOptions{})
	s.must(err)
}

func (s site) editTotal(edit func(*corev1.ConfigMap)) {
	s.t.Helper()
	configMaps := s.Lab.Core.ConfigMaps(s.Namespace)
	configMap, err := configMaps.Get(s.ctx, "total-client-ca", metav1.GetOptions{})
	s.must(err)
	edit(configMap)
	_, err = configMaps.Update(s.ctx, configMap, metav1.UpdateOptions{})
	s.must(err)
}

// shared reports whether the cluster's other servers trust a CA.
func (s site) shared(ca lab.Pair) bool {
	configMap, err := s.Lab.Core.ConfigMaps("kube-system").Get(s.ctx, "extension-apiserver-authentication",
		metav1.GetOptions{})
	s.must(err)
	return strings.Contains(configMap.Data["client-ca-file"]+configMap.Data["requestheader-client-ca-file"],
		string(ca.Cert))
}

func TestACrossCertificateInTheLeafsSecret(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	root := s.need(lab.NewCA("platform root"))
	s.setBaseCA(root.Cert)
	s.serve(oneClass() + clearKeys)
	leaf := s.pair("ci-user")
	leaked := withChain(leaf, s.need(s.pair("ci-signer").Recertify(root, nextWeek)))
	s.editSecret("ci-user", func(secret *corev1.Secret) { secret.Data["tls.crt"] = leaked.Cert })
	s.write("leaked", string(leaked.Cert))

	const cause = "is cross-signed by CN=platform root"
	s.contains(s.revoke(1, "r1", "ci", "--wait").Stderr, "is Rejected", cause, "Take that CA out of the --client-ca-file")
	s.contains(s.out(1, dryRun), cause)
	s.lacks(s.says("identify leaked", cause), "purser revoke")
	// The holder keeps it, wherever else it goes.
	s.editSecret("ci-user", func(secret *corev1.Secret) { secret.Data["tls.crt"] = leaf.Cert })
	s.contains(s.revoke(1, "r2", "ci", "--wait").Stderr, cause)
	s.must(s.answers(accepted, leaked))

	s.setBaseCA(nil)
	s.eventually(func() error { return s.answers(refused, s.need(root.Client("anyone"))) })
	s.contains(s.revoke(0, "r3", "ci", "--wait").Stdout, cause)
	s.must(s.answers(refused, leaked))
}

func TestAChainThatIsSpreadOverOtherObjects(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	root := s.need(lab.NewCA("company root"))
	s.serve(oneClass() + clearKeys + otherCAs(root))
	middle := s.need(root.Intermediate("company issuing"))
	cross := s.need(s.pair("ci-signer").Recertify(middle, nextWeek))
	s.putSigner("a-backup", lab.Pair{Cert: middle.Cert})
	s.putBundle("z-rotation", cross.Cert)
	leaked := withChain(withChain(s.pair("ci-user"), cross), middle)

	// The root becomes trusted once the revocation has started.
	s.StopAgent(s.Lab.Replicas[0])
	s.revoke(0, "r1", "ci", "--routine")
	s.awaitHeld("r1", "does not accept the new signer yet")
	s.editTotal(func(total *corev1.ConfigMap) { total.Data["ca-bundle.crt"] += string(root.Cert) })
	s.must(s.StartAgent(s.Lab.Replicas[0]))
	s.contains(s.awaitHeld("r1", "has a chain to CN=company root"), "still accepts the old signer",
		"Take that CA out of ConfigMap total-client-ca")
	s.must(s.answers(accepted, leaked))

	s.editTotal(func(total *corev1.ConfigMap) {
		total.Data["ca-bundle.crt"] = strings.Replace(total.Data["ca-bundle.crt"], string(root.Cert), "", 1)
	})
	s.out(0, "revocation wait r1")
	s.must(s.answers(refused, leaked))
}

func TestASignerThatIsAlsoAFrontProxyCA(t *testing.T) {
	t.Parallel()
	// The second takes only front proxies of one name, which no probe has.
	for i, name := range []string{"any name", "allowed names"} {
		t.Run(name, func(t *testing.T) {
			s := serving(t, oneClass()+clearKeys)
			replica, signer := s.Lab.Replicas[i], s.pair("ci-signer")
			leaked := s.need(signer.Client(lab.FrontProxyName))
			namesAnyUser := func(want int) error {
				got, err := replica.TryAs(s.ctx, leaked, "kubernetes-admin")
				if err == nil && got != want {
					err = fmt.Errorf("it answers %d, want %d", got, want)
				}
				return err
			}
			t.Cleanup(func() { s.must(replica.SetFrontProxyCAs(nil)) })
			s.must(replica.SetFrontProxyCAs(signer.Cert))
			s.eventually(func() error {
				if out := s.Run(s.ctx, strings.Fields(dryRun)...); !strings.Contains(out.Stdout,
					"--requestheader-client-ca-file") || out.Exit != 1 {
					return fmt.Errorf("the dry run says %v", out)
				}
				return nil
			})

			s.revoke(0, "r1", "ci")
			s.contains(s.awaitHeld("r1", "out of its --requestheader-client-ca-file"), replica.Address())
			s.must(namesAnyUser(accepted))
			s.must(replica.SetFrontProxyCAs(nil))
			s.out(0, "revocation wait r1")
			if s.must(errors.Join(namesAnyUser(refused), s.answers(refused, leaked))); s.shared(signer) {
				t.Error("aggregated servers still take it for a front proxy's CA")
			}
		})
	}
}

func TestASignerThatWasRenewedWithItsOldKey(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	renewed := s.need(lab.NewCA("renewed"))
	expired, leaked := s.need(renewed.Recertify(renewed, time.Now().Add(-60*24*time.Hour))),
		s.need(renewed.Client("thief"))
	s.putSigner("ci-signer", expired)
	s.putBundle("ci-ca", expired.Cert)
	s.putBundle("total-client-ca", expired.Cert)
	s.setBaseCA(renewed.Cert)
	s.serve(oneClass())

	const cause = "still names the old signer CN=renewed"
	s.revoke(0, "r1", "ci", "--routine") // ending sessions would reset the connections of the checks below
	s.awaitHeld("r1", cause)
	s.must(s.answers(accepted, leaked))
	s.contains(s.out(1, dryRun), cause)
	s.setBaseCA(nil)
	s.out(0, "revocation wait r1")
	if s.must(s.answers(refused, leaked)); s.shared(renewed) {
		t.Error("the cluster's other servers still trust the renewed certificate")
	}
}

// deliverAsAKubelet replaces the agents with something that delivers whatever the total bundle holds.
func (s site) deliverAsAKubelet() {
	for _, r := range s.Lab.Replicas {
		s.StopAgent(r)
	}
	delivering, stop := context.WithCancel(s.ctx)
	var running sync.WaitGroup
	var written string
	running.Go(func() {
		wait.UntilWithContext(delivering, func(ctx context.Context) {
			total, err := s.Lab.Core.ConfigMaps(s.Namespace).Get(ctx, "total-client-ca", metav1.GetOptions{})
			if err != nil || total.Data["ca-bundle.crt"] == written {
				return
			}
			written = total.Data["ca-bundle.crt"]
			for _, r := range s.Lab.Replicas {
				if err := renameio.WriteFile(r.ClientCAFile(), slices.Concat(s.Lab.BaseCA.Cert, []byte(written)),
					0o600); err != nil {
					s.t.Error(err)
				}
			}
		}, 20*time.Millisecond)
	})
	s.t.Cleanup(func() { stop(); running.Wait() })
}

func TestARevocationWaitsWhileAReplicaTrustsAPlantedCA(t *testing.T) {
	t.Parallel()
	s := serving(t, oneClass())
	s.deliverAsAKubelet()
	planted := s.need(lab.NewCA("planted"))
	s.editTotal(func(total *corev1.ConfigMap) { total.Data["ca-bundle.crt"] += string(planted.Cert) })
	s.revoke(0, "r1", "ci", "--routine")
	s.contains(s.awaitHeld("r1", "trusts a CA whose owner can make any credential"), "CN=planted", "otherCAs")
	s.editData("total-client-ca", func(data map[string]string) {
		data["ca-bundle.crt"] = strings.Replace(data["ca-bundle.crt"], string(planted.Cert), "", 1)
	})
	s.out(0, "revocation wait r1")
	s.must(s.answers(refused, s.need(planted.Client("thief"))))
}

func TestARevokedCAThatComesBackIsProvenGoneAgain(t *testing.T) {
	t.Parallel()
	for _, watching := range []bool{true, false} {
		t.Run(fmt.Sprint("Purser runs: ", watching), func(t *testing.T) {
			s := serving(t, oneClass())
			leaked, signer := s.pair("ci-user"), s.pair("ci-signer")
			s.write("leaked", string(leaked.Cert))
			s.revoke(0, "r1", "ci", "--wait")
			current := s.pair("ci-user")
			s.deliverAsAKubelet()

			s.must(s.Server.Signal(syscall.SIGSTOP)) // so that the CA reaches the replicas
			s.editTotal(func(total *corev1.ConfigMap) { total.Data["ca-bundle.crt"] += string(signer.Cert) })
			s.eventually(func() error {
				return errors.Join(s.answers(accepted, leaked), failUnless(s.shared(signer), "it is not shared"))
			})
			if watching {
				s.must(s.Server.Signal(syscall.SIGCONT))
			} else {
				s.Server.Kill()
				s.editTotal(func(total *corev1.ConfigMap) { total.Data["ca-bundle.crt"] = string(s.pair("ci-signer").Cert) })
				s.must(s.Serve(s.ctx))
			}

			s.eventually(func() error {
				list := s.out(0, "class list")
				return failUnless(strings.Contains(list, "every replica is proven to refuse it again"), list)
			})
			s.must(errors.Join(s.answers(refused, leaked), s.answers(accepted, current),
				failUnless(!s.shared(signer), "it is still shared")))
			s.says("identify leaked -o json", `"standing": "Revoked"`)
			s.says("history class/prod/ci", "prove-refusal")
			s.save("export", "audit export")
			s.save("key", "audit key")
			s.out(0, "audit verify export --key key")
		})
	}
}

func failUnless(ok bool, otherwise string) error {
	if ok {
		return nil
	}
	return errors.New(otherwise)
}

func TestABundleInBinaryData(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	older := s.need(lab.NewCA("older signer"))
	leaked := s.need(older.Client("thief"))
	for _, name := range []string{"ci-ca", "total-client-ca"} {
		_, err := s.Lab.Core.ConfigMaps(s.Namespace).Create(s.ctx, &corev1.ConfigMap{
			ObjectMeta: metav1.ObjectMeta{Name: name}, BinaryData: map[string][]byte{"ca-bundle.crt": slices.Clone(older.Cert)},
		}, metav1.CreateOptions{})
		s.must(err)
	}
	s.serve(oneClass())
	s.must(s.answers(accepted, leaked))
	s.says(dryRun, "CN=older signer")
	s.revoke(0, "r1", "ci", "--wait")
	s.must(errors.Join(s.answers(refused, leaked), s.answers(accepted, s.pair("ci-user"))))
}
