package e2e

import (
	"errors"
	"os"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/purser/purser/test/lab"
)

// In each of these tests, the API servers trust a signer in a way that no prune can end.

func (s site) putSigner(name string, signer lab.Pair) {
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: name},
		Data: map[string][]byte{"tls.crt": signer.Cert, "tls.key": signer.Key}}
	_, err := s.Lab.Core.Secrets(s.Namespace).Create(s.ctx, secret, metav1.CreateOptions{})
	s.must(err)
}

func (s site) putBundle(name string, cas []byte) {
	configMap := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: name},
		Data: map[string]string{"ca-bundle.crt": string(cas)}}
	_, err := s.Lab.Core.ConfigMaps(s.Namespace).Create(s.ctx, configMap, metav1.CreateOptions{})
	s.must(err)
}

// setBaseCA adds CAs to the agents' base file, and restarts them so that they read it at once.
func (s site) setBaseCA(extra []byte) {
	s.must(os.WriteFile(s.Lab.Path("base-ca.crt"), slices.Concat(s.Lab.BaseCA.Cert, extra), 0o600))
	s.t.Cleanup(func() { s.must(os.WriteFile(s.Lab.Path("base-ca.crt"), s.Lab.BaseCA.Cert, 0o600)) })
	for _, r := range s.Lab.Replicas {
		s.StopAgent(r)
		s.must(s.StartAgent(r))
	}
}

func withChain(leaf, signer lab.Pair) lab.Pair {
	return lab.Pair{Cert: slices.Concat(leaf.Cert, signer.Cert), Key: leaf.Key}
}

func TestIntermediateOfTheBaseCAIsRejected(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	signer, err := s.Lab.BaseCA.Intermediate("intermediate")
	s.must(err)
	s.putSigner("ci-signer", signer)
	s.serve(plain)
	s.contains(s.revoke(1, "r1", "ci", "--wait").Stderr, "is Rejected", "would still work when sent with it",
		"Secret ci-signer")
}

func TestIntermediateIsSentWithItsProbe(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	root, rootErr := lab.NewCA("company root")
	signer, err := root.Intermediate("intermediate")
	s.must(errors.Join(rootErr, err))
	s.putSigner("ci-signer", signer)
	s.serve(plain)
	leaked := withChain(s.pair("ci-user"), signer)

	// The root becomes trusted once the revocation has started.
	s.StopAgent(s.Lab.Replicas[0])
	s.revoke(0, "r1", "ci", "--routine")
	s.awaitExplained("r1", "does not accept the new signer yet")
	s.setBaseCA(root.Cert)
	s.awaitExplained("r1", s.Lab.Replicas[0].Address()+" still accepts the old signer")
	s.must(s.answers(accepted, leaked, s.Lab.Replicas[0]))

	s.setBaseCA(nil)
	s.contains(s.purser(0, "revocation", "wait", "r1").Stdout, "is an intermediate CA")
	s.must(s.answers(refused, leaked))
}

func TestSignerWithNoProbeInTheBaseCAFile(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	old, oldErr := lab.NewCA("old signer")
	leaked, err := old.Client("thief")
	s.must(errors.Join(oldErr, err))
	s.setBaseCA(old.Cert)
	s.putBundle("ci-ca", old.Cert)
	s.serve(plain)

	s.revoke(0, "r1", "ci")
	s.awaitExplained("r1", "still names the old signer CN=old signer")
	s.eventually(func() error { return s.answers(accepted, leaked) }) // the agents close connections while it waits
	s.setBaseCA(nil)
	s.purser(0, "revocation", "wait", "r1")
	s.must(s.answers(refused, leaked))
}

func TestClassThatOnceHeldTheClustersCA(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.putBundle("ci-ca", s.Lab.ServingCA.Cert)
	s.serve(plain)
	leaked := s.pair("ci-user")
	s.contains(s.purser(0, "class", "list").Stdout, "is the cluster's own CA")
	s.contains(s.revoke(1, "r1", "ci", "--wait").Stderr, "serving certificate chains to", "take it out of ConfigMap ci-ca")

	s.must(s.Lab.Core.ConfigMaps(s.Namespace).Delete(s.ctx, "ci-ca", metav1.DeleteOptions{}))
	s.contains(s.revoke(0, "r2", "ci", "--wait").Stdout, "CN=lab-serving-ca", "was not revoked")
	s.must(s.answers(refused, leaked))
}
