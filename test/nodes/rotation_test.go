//go:build linux

package nodes

import (
	"context"
	"crypto/tls"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/client-go/tools/clientcmd"

	"github.com/purser/purser/test/lab"
	"github.com/purser/purser/test/nodelab"
)

func TestRotations(t *testing.T) {
	tell(t, nodelab.Supervisor, []step{
		{"set up", story.setUpRotation},
		{"what could not finish is rejected", story.rejectRotations},
		{"a leaked admin.conf is ended on the worker too", story.containAdminWithWorker},
		{"a leaked super-admin.conf is contained", story.containSuperAdmin},
		{"kubeadm and the kubelet renew with the new CA", story.renewAfterRotation},
		{"a second rotation outlasts kill -9 at each step", story.rotateWithKills},
		{"cancel and restore leave the files as they were", story.cancelRotations},
		{"dead nodes are skipped, and one comes back", story.skipNodes},
		{"a control plane node joins, and refuses the old CAs", story.joinAfterRotation},
	})
}

// BenchmarkRotation times the whole command, on two control plane nodes and a worker.
func BenchmarkRotation(b *testing.B) {
	s := story{newWorld(b, nodelab.Supervisor), b}
	s.setUpRotation()
	s.installWorker()
	for b.Loop() {
		stop := s.timeOutages()
		s.run(s.Nodes[0], 0, "purser rotation start --cluster prod --wait --timeout 6m", "Rotated")
		b.ReportMetric(stop().Seconds(), "s-with-no-API-server")
	}
}

const (
	superAdminConf = "/etc/kubernetes/super-admin.conf"
	clusterKey     = "/etc/kubernetes/pki/ca.key"
	kubeletPair    = "/var/lib/kubelet/pki/kubelet-client-current.pem"
)

// setUpRotation leaves the worker without its agent.
func (s story) setUpRotation() {
	worker, err := s.Boot(s.ctx)
	s.must(err)
	s.must(worker.JoinWorker(s.ctx))
	s.run(s.Nodes[0], 0, initLine, "site/nodes/n3")
	s.run(s.Nodes[0], 0, "cp -r site/nodes/n1 with-the-first-ca")
	for _, n := range s.Nodes[:2] {
		s.run(n, 0, installLine(n), "restarted the API server")
		s.startAgent(n)
	}
	s.run(s.Nodes[0], 0, "kubectl create clusterrolebinding on-call --clusterrole cluster-admin --group on-call")
	s.startServer()
	s.awaitGreen()
}

func (s story) installWorker() {
	worker := s.Nodes[2]
	s.run(s.Nodes[1], 1, installLine(worker), "control plane node")
	s.run(worker, 0, installLine(worker), "wrote /etc/purser/agent.yaml")
	s.run(worker, 0, installLine(worker)+" -o json", `"changes": []`)
	s.startAgent(worker)
	s.awaitRotatable()
}

func (s story) awaitRotatable() {
	s.await(s.Nodes[0], "purser rotation start --cluster prod --dry-run")
}

// certificateFiles returns the checksum of each file that a rotation could change, on each node.
func (s story) certificateFiles() (all string) {
	for _, n := range s.Nodes {
		const list = `find /etc/kubernetes /var/lib/kubelet/pki ! -type d ! -path '*/purser/*' -printf '%m %l ' -exec sha256sum {} ';'`
		result := n.Run(s.ctx, "sh", "-c", list+" | sort")
		s.must(errors.Join(result.Err(), contains(result.Stdout, kubeletPair)))
		all += result.Stdout
	}
	return all
}

func (s story) rejectRotations() {
	first, before := s.Nodes[0], s.certificateFiles()
	s.run(first, 1, "purser rotation start --cluster prod --wait", "Rejected", "node n3 has no live agent")
	s.installWorker()
	for path, want := range map[string]string{clusterKey: "the CA is external",
		"/etc/kubernetes/scheduler.conf": "has no"} {
		s.must(os.Rename(s.Nodes[1].Path(path), s.Nodes[1].Path(path+".away")))
		s.run(first, 1, "purser rotation start --cluster prod --dry-run", "node n2", want)
		s.run(first, 1, "purser rotation start --cluster prod --wait", "Rejected", "node n2", want)
		s.must(os.Rename(s.Nodes[1].Path(path+".away"), s.Nodes[1].Path(path)))
	}
	s.run(first, 0, "purser rotation start --cluster prod --dry-run", "Node n3", kubeletPair, "kube-scheduler",
		superAdminConf)
	if s.certificateFiles() != before {
		s.t.Error("files have changed")
	}
}

func (s story) containAdminWithWorker() {
	first, worker := s.Nodes[0], s.Nodes[2]
	leaked := s.pairIn(first, nodelab.AdminKubeconfig)
	s.must(errors.Join(leaked.Save(s.Path("admin")), s.eachServer(leaked, http.StatusOK, worker)))
	s.run(first, 0, "purser contain admin.crt --wait", "Contained")
	s.must(s.eachServer(leaked, http.StatusForbidden, worker))
}

func (s story) pairIn(n *nodelab.Node, path string) lab.Pair {
	config, err := clientcmd.BuildConfigFromFlags("", n.Path(path))
	s.must(err)
	return lab.Pair{Cert: config.CertData, Key: config.KeyData}
}

// forge makes an administrator with the CA's key.
func (s story) forge() lab.Pair {
	ca := lab.Pair{Cert: []byte(s.read(s.Nodes[0], clusterCA)), Key: []byte(s.read(s.Nodes[0], clusterKey))}
	forged, err := ca.Client("forger", "system:masters")
	s.must(err)
	return forged
}

// eachServer checks the answer of each server on the nodes, from the node itself.
func (s story) eachServer(pair lab.Pair, want int, nodes ...*nodelab.Node) (err error) {
	cert, err := tls.X509KeyPair(pair.Cert, pair.Key)
	s.must(err)
	for _, n := range nodes {
		addresses := []string{"10250/pods"}
		if _, err := os.Stat(n.Path(manifest)); err == nil {
			addresses = append(addresses, "6443/api/v1/nodes", "10257/metrics", "10259/metrics")
		}
		client := s.client(n, &cert)
		client.Transport.(*http.Transport).TLSClientConfig.InsecureSkipVerify = true
		for _, address := range addresses {
			if response, failure := client.Get("https://127.0.0.1:" + address); failure != nil {
				err = errors.Join(err, failure)
			} else if s.must(response.Body.Close()); response.StatusCode != want {
				err = errors.Join(err, fmt.Errorf("%s:%s answers %d, want %d", n.Name(), address, response.StatusCode, want))
			}
		}
	}
	return err
}

// checkRotated shows that the cluster works, and that each retired CA is refused.
func (s story) checkRotated() {
	s.t.Helper()
	for _, pair := range s.retired {
		s.must(s.eachServer(pair, http.StatusUnauthorized, s.Nodes...))
	}
	for _, n := range s.Nodes[:2] {
		s.must(s.eachServer(s.pairIn(n, superAdminConf), http.StatusOK, s.Nodes...))
		// An API server closes its connections to the kubelets when it first sees its new certificate.
		s.await(n, "kubectl --server https://"+n.APIServer()+" exec caller -- /bin/busybox true")
	}
	s.checkWorks()
	s.awaitCalls()
	s.awaitGreen()
}

// timeOutages returns what stops it, and returns the longest time in which no replica was ready.
func (s story) timeOutages() (stop func() time.Duration) {
	clients := map[*nodelab.Node]*http.Client{}
	for _, n := range s.Nodes[:2] {
		clients[n] = s.client(n, new(tls.Certificate))
	}
	isReady := func(n *nodelab.Node) bool {
		response, err := clients[n].Get("https://" + n.APIServer() + "/readyz")
		return err == nil && response.Body.Close() == nil && response.StatusCode == http.StatusOK
	}
	ctx, cancel := context.WithCancel(s.t.Context())
	result := make(chan time.Duration, 1)
	go func() {
		var longest time.Duration
		for last, tick := time.Now(), time.Tick(50*time.Millisecond); ctx.Err() == nil; <-tick {
			if slices.ContainsFunc(s.Nodes[:2], isReady) {
				last = time.Now()
			} else {
				longest = max(longest, time.Since(last))
			}
		}
		result <- longest
	}()
	return func() time.Duration {
		cancel()
		return <-result
	}
}

const thiefsObjects = `{apiVersion: v1, kind: Secret, type: kubernetes.io/service-account-token,
  metadata: {name: thief-token, annotations: {kubernetes.io/service-account.name: default}}}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: thief-binding},
  subjects: [{kind: User, name: thief}], roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: view}}`

func (s story) containSuperAdmin() {
	first, worker := s.Nodes[0], s.Nodes[2]
	s.startCaller(worker)
	s.runPod()
	leaked, forged := s.pairIn(first, superAdminConf), s.forge()
	s.must(errors.Join(leaked.Save(s.Path("super")),
		os.WriteFile(s.Path("super.conf"), []byte(s.read(first, superAdminConf)), 0o600)))
	s.must(errors.Join(s.eachServer(leaked, http.StatusOK, s.Nodes...), s.eachServer(forged, http.StatusOK, s.Nodes...)))
	s.apply(thiefsObjects)
	token := strings.TrimSpace(s.run(first, 0, "kubeadm token create"))
	stopThief := s.startThief(leaked)
	containers := s.workloads()
	s.run(first, 1, "purser contain super.conf --wait", "--rotate-ca")
	s.run(first, 0, "purser contain super.conf --rotate-ca --dry-run", "Replace the cluster's own CA")

	// The thief opens its sessions again after each restart, for as long as it can.
	const kubectl = "kubectl --kubeconfig /dev/null --client-certificate super.crt --client-key super.key " +
		"--insecure-skip-tls-verify"
	var sessions []*nodelab.Process
	for _, line := range []string{
		"--server https://" + first.APIServer() + " get secrets -A --watch",
		"--server https://" + s.Nodes[1].APIServer() + " exec caller -- /bin/busybox tail -f /etc/hostname",
		"--server https://" + worker.IP() + ":10250 get --raw /containerLogs/default/caller/caller?follow=true",
	} {
		session, err := first.Spawn(s.ctx, "sh", "-c", fmt.Sprintf(
			"until %s %s 2>&1 | tee /dev/stderr | grep -qi 'unauthorized\\|logged in'; do sleep 1; done", kubectl, line))
		s.must(err)
		s.eventually(func() error { return contains(session.Output(), "\n") })
		sessions = append(sessions, session)
	}

	calls, processes, stopTiming := len(s.awaitCalls()), s.process(first)+s.process(s.Nodes[1]), s.timeOutages()
	if slices.ContainsFunc(sessions, func(p *nodelab.Process) bool { return !p.Running() }) {
		s.t.Fatal("a session ended by itself")
	}
	out := s.run(first, 0, "purser contain super.conf --rotate-ca --id super --wait --timeout 8m", "is Contained",
		"is Rotated",
		"default/thief-token", "default/thief-binding", "purser incident trace", "bootstrap-token-"+token[:6])
	s.t.Log("the longest time with no API server:", stopTiming())
	if strings.Count(out, "401 refused\n") != 4 || s.process(first)+s.process(s.Nodes[1]) != processes {
		s.t.Error("the file was not tried on each API server and its kubelet, or an API server has restarted")
	}
	s.eventually(func() error {
		if i := slices.IndexFunc(sessions, (*nodelab.Process).Running); i >= 0 {
			return fmt.Errorf("session %d is still open: %s", i, lab.Tail(sessions[i].Output()))
		}
		return nil
	})
	s.retired = append(s.retired, leaked, forged)
	s.checkCallsSince(calls)
	if now := s.workloads(); now != containers {
		s.t.Errorf("the containers were %s, and are %s", containers, now)
	}
	s.checkRotated()
	s.checkThiefIsOut(stopThief())
	s.checkNoKeyLeaked()

	s.must(errors.Join(
		os.WriteFile(s.Path("receipt.json"), []byte(s.try(first, "purser audit receipt rotation/super.1").Stdout), 0o600),
		os.WriteFile(s.Path("purser.pub"), []byte(s.try(first, "purser audit key").Stdout), 0o600)))
	s.run(first, 0, "purser audit verify receipt.json --key purser.pub --cert super.conf",
		"which rotation super.1 replaced")
	s.run(first, 1, "purser audit verify receipt.json --key purser.pub --cert "+superAdminConf, "may still work")
	s.run(first, 0, "purser contain super.crt --wait", "Contained")
	s.run(first, 1, "purser contain "+superAdminConf+" --dry-run", "--rotate-ca")
	s.run(first, 0, "purser contain "+nodelab.AdminKubeconfig+" --dry-run", "first gets a new admin.conf")
}

func (s story) workloads() string {
	return s.run(s.Nodes[0], 0, "kubectl get pods -o jsonpath={.items[*].status.containerStatuses[*].containerID}")
}

func (s story) checkThiefIsOut(stolen, signed []lab.Pair) {
	if s.t.Logf("the thief has %d certificates from Secrets, and %d from CSRs", len(stolen)-1,
		len(signed)); len(stolen) < 2 ||
		len(signed) < 10 {
		s.t.Fatal("that is too few for this test to show anything")
	}
	// The controller manager may have signed one that the thief has not fetched.
	for _, text := range strings.Fields(s.run(s.Nodes[0], 0,
		"kubectl get csr -l thief -o jsonpath={.items[*].status.certificate}")) {
		cert, err := base64.StdEncoding.DecodeString(text)
		s.must(err)
		signed = append(signed, lab.Pair{Cert: cert, Key: signed[0].Key})
	}
	for _, n := range s.Nodes[:2] {
		if s.opens(n, append(stolen, signed...)) {
			s.t.Errorf("a certificate of the thief's works on %s", n.Name())
		}
	}
}

// checkNoKeyLeaked looks for the new CA's key in the log and in etcd's files, which have each version of each object.
func (s story) checkNoKeyLeaked() {
	key := s.read(s.Nodes[0], clusterKey)
	lines := strings.Split(key, "\n")
	needles := []string{lines[len(lines)-6]} // the first lines are the public key
	for offset := range 3 {                  // a report is in base64
		needles = append(needles, base64.StdEncoding.EncodeToString([]byte(needles[0][offset:offset+48])))
	}
	for _, needle := range needles {
		if result := s.Nodes[0].Run(s.ctx, "grep", "-rlF", "--", needle, "/var/lib/etcd", s.Path("data")); result.Exit != 1 {
			s.t.Errorf("the key is in %s%s", result.Stdout, result.Stderr)
		}
	}
	for _, n := range s.Nodes {
		s.eventually(func() error {
			if _, err := os.Stat(n.Path("/var/lib/purser-agent/rotation.json")); err == nil {
				return errors.New(n.Name() + " still has the backup")
			}
			return nil
		})
	}
}
