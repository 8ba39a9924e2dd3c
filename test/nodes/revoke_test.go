//go:build linux

package nodes

import (
	"bufio"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/purser/purser/test/lab"
	"github.com/purser/purser/test/nodelab"
)

const leafSecret = "on-call-admin"

func (s story) revoke() {
	s.checkWorks() // after an earlier step has stopped its API server, a node can be NotReady for two minutes
	pod, leaked := s.runPod(), s.leaf()
	s.must(leaked.Save(s.Path("leaked")))
	var watches, execs []*nodelab.Process
	var processes []string
	var bystanders []func() error
	for _, n := range s.Nodes {
		kubectl := "kubectl --kubeconfig /dev/null --client-certificate leaked.crt --client-key leaked.key " +
			"--certificate-authority " + clusterCA + " --server https://" + n.APIServer()
		watch := s.spawn(n, kubectl+" get secrets -A --watch -o json")
		exec := s.spawn(n, kubectl+" exec "+pod+" -- /bin/busybox tail -f /etc/hostname")
		s.eventually(func() error {
			return errors.Join(contains(watch.Output(), leafSecret), contains(exec.Output(), pod+"\n"))
		})
		if !s.opens(n, s.loot(watch)) {
			s.t.Fatal("nothing from the watch works before the revocation, so this test would show nothing")
		}
		watches, execs = append(watches, watch), append(execs, exec)
		processes, bystanders = append(processes, s.process(n)), append(bystanders, s.connectToEtcd(n))
	}
	sessions, readySince := slices.Concat(watches, execs), s.readySince()
	if slices.ContainsFunc(sessions, func(p *nodelab.Process) bool { return !p.Running() }) {
		s.t.Fatal("a session ended by itself")
	}

	stopPolling := s.pollReplicas()
	s.run(s.Nodes[0], 0, "purser revoke --cluster prod --class on-call --wait", "Revoked")
	s.must(stopPolling())

	s.eventually(func() error {
		if i := slices.IndexFunc(sessions, (*nodelab.Process).Running); i >= 0 {
			return fmt.Errorf("session %d of the watches and execs is still open", i)
		}
		return nil
	})
	for i, n := range s.Nodes {
		if s.opens(n, s.loot(watches...)) {
			s.t.Errorf("something that a watch delivered works on %s", n.Name())
		}
		if !s.opens(n, []lab.Pair{s.leaf()}) {
			s.t.Errorf("the new leaf does not work on %s", n.Name())
		}
		if s.process(n) != processes[i] {
			s.t.Errorf("the API server of %s restarted", n.Name())
		}
		if err := bystanders[i](); err != nil {
			s.t.Errorf("a connection to etcd on %s was ended too: %v", n.Name(), err)
		}
	}
	if s.checkWorks(); !slices.Equal(readySince, s.readySince()) {
		events := s.run(s.Nodes[0], 0, "kubectl get events --field-selector involvedObject.kind=Node")
		s.t.Errorf("the nodes were Ready since %s, and are now since %s\n%s", readySince, s.readySince(), events)
	}
}

func (s story) leaf() lab.Pair {
	secret, err := s.core(s.Nodes[0]).Secrets("purser-system").Get(s.ctx, leafSecret, metav1.GetOptions{})
	s.must(err)
	return lab.Pair{Cert: secret.Data[corev1.TLSCertKey], Key: secret.Data[corev1.TLSPrivateKeyKey]}
}

// loot returns each certificate that the watches delivered with its key. For a CA, it also mints an administrator.
func (s story) loot(watches ...*nodelab.Process) (pairs []lab.Pair) {
	var values [][]byte
	for _, watch := range watches {
		decoder := json.NewDecoder(strings.NewReader(watch.Output()))
		for secret := new(corev1.Secret); decoder.Decode(secret) == nil; secret = new(corev1.Secret) {
			values = slices.AppendSeq(values, maps.Values(secret.Data))
		}
	}
	for _, cert := range values {
		for _, key := range values {
			parsed, err := tls.X509KeyPair(cert, key)
			if err != nil {
				continue
			}
			pair := lab.Pair{Cert: cert, Key: key}
			if pairs = append(pairs, pair); parsed.Leaf.IsCA {
				minted, err := pair.Client("holder", "system:masters")
				s.must(err)
				pairs = append(pairs, minted)
			}
		}
	}
	return pairs
}

// client makes a new connection for each request.
func (s story) client(n *nodelab.Node, cert *tls.Certificate) *http.Client {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM([]byte(s.read(n, clusterCA)))
	config := &tls.Config{
		MinVersion: tls.VersionTLS12, RootCAs: roots,
		GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return cert, nil },
	}
	transport := &http.Transport{DialContext: n.Dial, DisableKeepAlives: true, TLSClientConfig: config}
	return &http.Client{Transport: transport, Timeout: 10 * time.Second}
}

// opens reports whether a node's replica authenticates any of the certificates.
func (s story) opens(n *nodelab.Node, pairs []lab.Pair) bool {
	return slices.ContainsFunc(pairs, func(pair lab.Pair) bool {
		cert, err := tls.X509KeyPair(pair.Cert, pair.Key)
		s.must(err)
		response, err := s.client(n, &cert).Get("https://" + n.APIServer() + "/api")
		s.must(err)
		s.must(response.Body.Close())
		return response.StatusCode != http.StatusUnauthorized
	})
}

// connectToEtcd opens a connection to another port of the node, and returns a check that it still works.
func (s story) connectToEtcd(n *nodelab.Node) func() error {
	conn, err := n.Dial(s.ctx, "tcp", "127.0.0.1:2381") // its metrics
	s.must(err)
	s.t.Cleanup(func() { _ = conn.Close() })
	reader := bufio.NewReader(conn)
	check := func() error {
		if _, err := io.WriteString(conn, "GET /health HTTP/1.1\r\nHost: etcd\r\n\r\n"); err != nil {
			return err
		}
		response, err := http.ReadResponse(reader, nil)
		if err != nil {
			return err
		}
		return response.Body.Close()
	}
	s.must(check())
	return check
}

// pollReplicas looks for a ready replica again and again. stop returns an error if it ever found none.
func (s story) pollReplicas() (stop func() error) {
	clients := map[*nodelab.Node]*http.Client{}
	for _, n := range s.Nodes {
		clients[n] = s.client(n, new(tls.Certificate))
	}
	isReady := func(n *nodelab.Node) bool {
		response, err := clients[n].Get("https://" + n.APIServer() + "/readyz")
		return err == nil && response.Body.Close() == nil && response.StatusCode == http.StatusOK
	}
	ctx, cancel := context.WithCancel(s.t.Context())
	result := make(chan error, 1)
	go func() {
		for polls := 1; ; polls++ {
			if !slices.ContainsFunc(s.Nodes, isReady) {
				result <- fmt.Errorf("poll %d found no replica ready", polls)
				return
			}
			select {
			case <-ctx.Done():
				result <- nil
				return
			case <-time.After(5 * time.Millisecond):
			}
		}
	}()
	return func() error {
		cancel()
		return <-result
	}
}
