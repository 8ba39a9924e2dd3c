//go:build linux

package nodes

import (
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"net/http"
	"os"
	"syscall"
	"time"

	"github.com/purser/purser/test/nodelab"
)

// This file checks what happens to a cluster in the year after a rotation.

func (s story) renewAfterRotation() {
	for _, n := range s.Nodes[:2] {
		s.run(n, 0, "kubeadm certs renew all")
	}
	s.awaitCalls()
	s.must(s.Nodes[1].Upgrade(s.ctx))
	s.renewKubelet(s.Nodes[2])
	s.eventually(func() error { return s.eachServer(s.pairIn(s.Nodes[0], superAdminConf), http.StatusOK, s.Nodes...) })
	s.checkRotated()
	s.run(s.Nodes[0], 0, initLine, "updated")
	s.awaitGreen()
}

// renewKubelet gives the kubelet a certificate that is about to expire, and sees it get the next through a CSR.
func (s story) renewKubelet(n *nodelab.Node) {
	ca, caErr := tls.X509KeyPair([]byte(s.read(s.Nodes[0], clusterCA)), []byte(s.read(s.Nodes[0], clusterKey)))
	current, err := tls.LoadX509KeyPair(n.Path(kubeletPair), n.Path(kubeletPair))
	s.must(errors.Join(caErr, err))
	aged := *current.Leaf
	aged.NotBefore, aged.NotAfter = time.Now().Add(-300*24*time.Hour), time.Now().Add(time.Hour)
	der, certErr := x509.CreateCertificate(rand.Reader, &aged, ca.Leaf, aged.PublicKey, ca.PrivateKey)
	key, keyErr := x509.MarshalPKCS8PrivateKey(current.PrivateKey)
	s.must(errors.Join(certErr, keyErr))
	text := append(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}),
		pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})...)
	s.must(os.WriteFile(n.Path(kubeletPair), text, 0o600))
	s.restartKubelet(n)
	s.eventually(func() error {
		// Its link is absolute, and so makes sense only on the node.
		text := []byte(s.run(n, 0, "cat "+kubeletPair))
		renewed, err := tls.X509KeyPair(text, text)
		if err != nil || renewed.Leaf.NotAfter.Before(time.Now().Add(24*time.Hour)) {
			return errors.Join(err, errors.New("the kubelet has not renewed its certificate"))
		}
		return renewed.Leaf.CheckSignatureFrom(ca.Leaf)
	})
}

// restartKubelet signals only that node's kubelet, since each node has its own processes.
func (s story) restartKubelet(n *nodelab.Node) {
	const stop = `for p in /proc/[0-9]*; do [ "$(cat $p/comm 2>&1)" = kubelet ] && kill ${p#/proc/}; done; true`
	s.must(n.Run(s.ctx, "sh", "-c", stop).Err())
}

func (s story) joinAfterRotation() {
	first := s.Nodes[0]
	n, err := s.Boot(s.ctx)
	s.must(err)
	s.run(n, 0, "purser node install --before-join --from with-the-first-ca", "wrote "+agentFile)
	s.must(os.WriteFile(n.Path(nodelab.AdminKubeconfig), []byte(s.read(first, nodelab.AdminKubeconfig)), 0o600))
	s.must(n.JoinControlPlane(s.ctx))
	admin := s.forge()
	s.eventually(func() error { return s.eachServer(admin, http.StatusOK, n) })
	for _, pair := range s.retired {
		s.eventually(func() error { return s.eachServer(pair, http.StatusUnauthorized, n) })
	}
	s.run(first, 0, initLine, "https://"+n.APIServer())
	s.run(n, 0, installLine(n), "annotated Node n4")
	s.startAgent(n)
	s.must(s.server.Signal(syscall.SIGHUP))
	s.await(first, "kubectl --kubeconfig with-the-first-ca/agent.kubeconfig --server https://"+n.APIServer()+
		" get --raw /api")
	s.awaitGreen()
	s.awaitRotatable()
}
