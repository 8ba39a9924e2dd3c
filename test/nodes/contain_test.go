//go:build linux

package nodes

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"

	"github.com/purser/purser/test/lab"
	"github.com/purser/purser/test/nodelab"
)

// status asks a server of the cluster, from a node. It verifies no serving certificate, since a kubelet signs its own.
func (s story) status(n *nodelab.Node, pair lab.Pair, address string) int {
	s.t.Helper()
	cert, err := tls.X509KeyPair(pair.Cert, pair.Key)
	s.must(err)
	client := s.client(n, &cert)
	client.Transport.(*http.Transport).TLSClientConfig.InsecureSkipVerify = true
	response, err := client.Get("https://" + address)
	s.must(err)
	s.must(response.Body.Close())
	return response.StatusCode
}

func (s story) adminPair(n *nodelab.Node) lab.Pair {
	config := s.adminConfig(n)
	return lab.Pair{Cert: config.CertData, Key: config.KeyData}
}

// everywhere checks the answer of each API server and each kubelet.
func (s story) everywhere(pair lab.Pair, want int) {
	s.t.Helper()
	for _, n := range s.Nodes {
		for _, address := range []string{n.APIServer() + "/api/v1/nodes", n.IP() + ":10250/pods"} {
			if got := s.status(n, pair, address); got != want {
				s.t.Errorf("%s answers %d, want %d", address, got, want)
			}
		}
	}
}

func (s story) checkAdmins() {
	s.t.Helper()
	pod := s.runPod()
	for _, n := range s.Nodes {
		s.everywhere(s.adminPair(n), http.StatusOK)
		s.run(n, 0, "kubectl auth whoami", "kubernetes-admin-"+n.Name(), "kubeadm:cluster-admins")
		s.await(n, "kubectl logs "+pod)
		s.eventually(func() error { // an API server that loads a renewed certificate closes its connections to the kubelets
			result := s.try(n, "kubectl --server https://"+n.APIServer()+" exec "+pod+" -- /bin/busybox echo inside")
			return errors.Join(result.Err(), contains(result.Stdout, "inside"))
		})
	}
	s.everywhere(s.leakedAdmin, http.StatusForbidden)
}

func (s story) containAdmin() {
	first, pod := s.Nodes[0], s.runPod()
	s.leakedAdmin = s.adminPair(first)
	s.must(errors.Join(s.leakedAdmin.Save(s.Path("admin")),
		os.WriteFile(s.Path("admin.conf"), []byte(s.read(first, nodelab.AdminKubeconfig)), 0o600)))
	s.everywhere(s.leakedAdmin, http.StatusOK) // which each kubelet now remembers

	node := s.run(first, 0, "kubectl get pod "+pod+" -o jsonpath={.status.hostIP}")
	container := s.run(first, 0, "kubectl get pod "+pod+" -o jsonpath={.spec.containers[0].name}")
	kubectl := "kubectl --kubeconfig /dev/null --client-certificate admin.crt --client-key admin.key "
	sessions := []*nodelab.Process{
		s.spawn(first, "kubectl --kubeconfig admin.conf exec "+pod+" -- /bin/busybox tail -f /etc/hostname"),
		s.spawn(first, fmt.Sprintf("%s--insecure-skip-tls-verify --server https://%s:10250 get -v 6 --raw "+
			"/containerLogs/default/%s/%s?follow=true", kubectl, node, pod, container)),
	}
	s.eventually(func() error {
		return errors.Join(contains(sessions[0].Output(), pod+"\n"), contains(sessions[1].Output(), "200 OK"))
	})
	if slices.ContainsFunc(sessions, func(p *nodelab.Process) bool { return !p.Running() }) {
		s.t.Fatal("a session ended by itself")
	}
	const restarts = "kubectl get pods -o jsonpath={.items[*].status.containerStatuses[*].containerID}"
	containers := s.run(first, 0, restarts)

	s.run(first, 1, "purser contain /etc/kubernetes/super-admin.conf --dry-run", "system:masters")
	s.run(first, 0, "purser contain admin.conf --dry-run", "first gets a new admin.conf")
	out := s.run(first, 0, "purser contain admin.conf --id admin --wait", "Contained")
	if strings.Count(out, "403 refused") != 2*len(s.Nodes) {
		s.t.Error("the file was not tried on each API server and each kubelet")
	}
	s.everywhere(s.leakedAdmin, http.StatusForbidden)
	s.eventually(func() error {
		if i := slices.IndexFunc(sessions, (*nodelab.Process).Running); i >= 0 {
			return fmt.Errorf("session %d is still open", i)
		}
		return nil
	})
	if now := s.run(first, 0, restarts); now != containers {
		s.t.Errorf("the containers were %s, and are %s", containers, now)
	}
	s.checkAdmins()
	s.run(first, 0, "purser incident report admin")
}

func (s story) renewAdmin() {
	s.checkAdmins()
	for _, n := range s.Nodes {
		before := s.read(n, nodelab.AdminKubeconfig)
		if s.run(n, 0, "kubeadm certs renew all"); s.read(n, nodelab.AdminKubeconfig) == before {
			s.t.Error("kubeadm did not renew admin.conf")
		}
	}
	s.checkAdmins()
	s.run(s.Nodes[0], 0, "purser incident wait admin", "Contained")
}
