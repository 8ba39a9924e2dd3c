//go:build linux

package nodes

import (
	"encoding/json"
	"errors"
	"net/http"
	"os"
	"strings"
	"syscall"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/purser/purser/adapters/orders"
	"github.com/purser/purser/test/nodelab"
)

const initLine = "purser init --kubeconfig " + nodelab.AdminKubeconfig + " --name prod --dir site"

const ownAuthz, kubeadmAuthz = "--authorization-config=/etc/kubernetes/pki/purser/authorization.yaml",
	"--authorization-mode=Node,RBAC"

var (
	installed   = strings.NewReplacer(flagText+clusterCA, flagText+agentFile, kubeadmAuthz, ownAuthz)
	uninstalled = strings.NewReplacer(flagText+agentFile, flagText+clusterCA, ownAuthz, kubeadmAuthz)
)

// installLine is for nodes without systemd, whose agents the test starts and kills.
func installLine(n *nodelab.Node) string {
	return "purser node install --no-systemd --from site/nodes/" + n.Name()
}

func (s story) initialize() {
	s.run(s.Nodes[0], 0, initLine, "https://"+s.Nodes[0].APIServer(), "https://"+s.Nodes[1].APIServer(), "site/nodes/n2")
	s.original = map[*nodelab.Node]snapshot{}
	for _, n := range s.Nodes {
		s.await(n, "kubectl get --raw /readyz --server https://"+n.APIServer())
		s.original[n] = s.snapshot(n)
	}
}

func (s story) refuseWrongNode() {
	first, second := s.Nodes[0], s.Nodes[1]
	s.run(second, 1, installLine(first), "is for node n1")
	s.run(second, 1, "purser node install --from site/nodes/n2", "--no-systemd")
	s.run(second, 2, "purser node install --from site", "agent.yaml")
	s.isStill(second, s.original[second])
}

// startInstall returns once the install has edited the manifest.
func (s story) startInstall(n *nodelab.Node, flags string) *nodelab.Process {
	install := s.spawn(n, installLine(n)+flags)
	s.eventually(func() error { return contains(install.Output(), "Waiting") })
	s.must(contains(s.read(n, manifest), flagText+agentFile))
	return install
}

func (s story) rollBack() {
	n := s.Nodes[1]
	before := s.process(n)
	install := s.startInstall(n, " --timeout 60s")
	s.must(os.Remove(n.Path(agentFile))) // so the new API server exits
	exit := install.Wait()
	if s.t.Log(install.Output()); exit != 1 {
		s.t.Fatalf("install exits %d", exit)
	}
	s.must(contains(install.Output(), "did not return within 1m0s", "Everything was put back\n"))
	if s.isStill(n, s.original[n]); s.process(n) == before {
		s.t.Error("the API server never stopped")
	}
}

func (s story) interrupt() {
	n := s.Nodes[1]
	install := s.startInstall(n, "")
	if exit := install.Stop(syscall.SIGTERM); exit != 1 {
		s.t.Fatalf("install exits %d\n%s", exit, install.Output())
	}
	s.must(contains(install.Output(), "interrupted. Everything was put back\n"))
	s.process(n)
	s.isStill(n, s.original[n])
}

func (s story) installAfterKill() {
	n := s.Nodes[1]
	before := s.process(n)
	s.startInstall(n, "").Stop(syscall.SIGKILL)
	s.run(n, 0, installLine(n), "restarted the API server", "Install on n1 too")
	if s.process(n) == before {
		s.t.Error("install did not wait for a new API server")
	}
	if s.kubeadmKeepsFlag() {
		s.t.Error("kubeadm would give the flag to n1, which lacks the file")
	}
}

func (s story) installLast() {
	s.run(s.Nodes[0], 0, installLine(s.Nodes[0]), "restarted the API server", "--before-join")
	if !s.kubeadmKeepsFlag() {
		s.t.Error("kubeadm-config lacks the flag")
	}
	for _, n := range s.Nodes {
		if s.read(n, manifest) != installed.Replace(s.original[n].Manifest) {
			s.t.Errorf("more or less than the flags has changed on %s:\n%s", n.Name(), s.read(n, manifest))
		}
	}
}

// changesNothing runs a command that must leave the node, kubeadm-config and the API server's process alone.
func (s story) changesNothing(n *nodelab.Node, line string) {
	s.t.Helper()
	before, process, version := s.snapshot(n), s.process(n), s.kubeadmConfig().ResourceVersion
	s.run(n, 0, line+" -o json", `"changes": []`)
	if s.isStill(n, before); s.process(n) != process || s.kubeadmConfig().ResourceVersion != version {
		s.t.Errorf("%s restarted the API server, or wrote kubeadm-config", line)
	}
}

func (s story) installAgain() {
	if out := s.run(s.Nodes[0], 0, initLine); strings.Count(out, " unchanged ") != 3 {
		s.t.Error("a second init changed files")
	}
	for _, n := range s.Nodes {
		s.changesNothing(n, installLine(n))
	}
}

// startAgent gives the agent only the capability that its unit would.
func (s story) startAgent(n *nodelab.Node) {
	const confined = "setpriv --bounding-set -all,+net_admin --inh-caps -all --no-new-privs "
	s.agents[n] = s.spawn(n, confined+s.Purser+" agent --config /etc/purser/agent.yaml")
}

func (s story) awaitGreen() {
	s.await(s.Nodes[0], "purser doctor")
	s.run(s.Nodes[0], 0, "purser doctor")
}

func (s story) serve() {
	for _, n := range s.Nodes {
		s.startAgent(n)
	}
	s.run(s.Nodes[0], 0, "kubectl create clusterrolebinding on-call --clusterrole cluster-admin --group on-call")
	s.startServer()
	s.awaitGreen()
}

func (s story) startServer() {
	s.server = s.spawn(s.Nodes[0], "purser serve --config site/purser.yaml --data-dir "+s.Path("data"))
}

func (s story) upgrade() {
	for _, n := range s.Nodes {
		// kubeadm skips a manifest that it would write the same.
		stale := strings.Replace(s.read(n, manifest), "  labels:\n", "  labels:\n    stale: label\n", 1)
		s.must(os.WriteFile(n.Path("/etc/kubernetes/next"), []byte(stale), 0o600))
		s.must(os.Rename(n.Path("/etc/kubernetes/next"), n.Path(manifest)))
		s.await(n, "kubectl -n kube-system wait --for=jsonpath={.metadata.labels.stale}=label pod/kube-apiserver-"+n.Name())
		s.await(n, "kubectl get --raw /readyz --server https://"+n.APIServer())
		s.must(n.Upgrade(s.ctx))
		if now := s.read(n, manifest); strings.Contains(now, "stale") || installed.Replace(now) != now {
			s.t.Fatalf("kubeadm did not write the manifest, or dropped the flag:\n%s", now)
		}
		s.await(n, "kubectl get --raw /readyz --server https://"+n.APIServer())
		s.changesNothing(n, installLine(n))
	}
	s.awaitGreen()
}

func (s story) join() {
	n, err := s.Boot(s.ctx)
	s.must(err)
	s.run(n, 1, installLine(s.Nodes[0]), "--before-join")
	s.run(n, 0, installLine(s.Nodes[0])+" --before-join", "wrote "+agentFile, "first copy "+nodelab.AdminKubeconfig)
	s.must(os.WriteFile(n.Path(nodelab.AdminKubeconfig), []byte(s.read(s.Nodes[0], nodelab.AdminKubeconfig)), 0o600))
	s.must(n.JoinControlPlane(s.ctx))
	s.must(contains(s.read(n, manifest), flagText+agentFile))
	s.await(n, "kubectl get --raw /readyz --server https://"+n.APIServer())

	if status := s.status(n, s.leakedAdmin, n.APIServer()+"/api"); status < http.StatusBadRequest {
		s.t.Errorf("a new replica with no agent answers %d to the leaked admin.conf", status)
	}

	before := s.process(n)
	s.run(s.Nodes[0], 0, initLine, "https://"+n.APIServer())
	if s.run(n, 0, installLine(n), "annotated Node n3"); s.process(n) != before {
		s.t.Error("install restarted an API server that had the flag")
	}
	s.startAgent(n)
	s.must(s.server.Signal(syscall.SIGHUP))
	s.eventually(func() error { return contains(s.read(n, agentFile), s.read(s.Nodes[0], agentFile)) })
	s.awaitGreen()
}

func (s story) liftBlocks() {
	var blocks []struct{ ID string }
	s.must(json.Unmarshal([]byte(s.run(s.Nodes[0], 0, "purser block list --state Blocked -o json")), &blocks))
	for _, b := range blocks {
		s.run(s.Nodes[0], 0, "purser block lift "+b.ID)
	}
	for _, n := range s.Nodes {
		s.eventually(func() error {
			if strings.Contains(s.read(n, strings.TrimPrefix(ownAuthz, "--authorization-config=")), "purser:credential:") {
				return errors.New("a block is still in force")
			}
			return nil
		})
	}
}

func (s story) uninstall() {
	s.run(s.Nodes[0], 0, "purser incident wait admin", "Contained")
	s.run(s.Nodes[0], 1, "purser node uninstall", "block admin.1")
	s.liftBlocks()
	s.server.Stop(syscall.SIGTERM)
	reports := func() int {
		configMaps := s.core(s.Nodes[0]).ConfigMaps("purser-system")
		configMap, err := configMaps.Get(s.ctx, "total-client-ca-reports", metav1.GetOptions{})
		s.must(err)
		delete(configMap.Data, orders.PingKey)
		return len(configMap.Data)
	}
	for i, n := range s.Nodes {
		s.agents[n].Stop(syscall.SIGTERM)
		if left := reports(); left != len(s.Nodes)-i {
			s.t.Fatalf("%d reports are left before the uninstall of %s", left, n.Name())
		}
		current, before := s.read(n, manifest), s.process(n)
		if s.run(n, 0, "purser node uninstall", "restarted the API server"); s.process(n) == before {
			s.t.Error("uninstall did not wait for a new API server")
		}
		if s.kubeadmKeepsFlag() {
			s.t.Error("kubeadm would give the flag to a node that lacks the file")
		}
		if want, ok := s.original[n]; ok {
			want.Manifest = uninstalled.Replace(current) // the upgrade's stays
			s.isStill(n, want)
		} else if _, err := os.Stat(n.Path(agentFile)); !errors.Is(err, os.ErrNotExist) {
			s.t.Errorf("%s still has the agent's file (%v)", n.Name(), err)
		}
		s.changesNothing(n, "purser node uninstall")
	}
	if left := reports(); left != 0 {
		s.t.Errorf("%d reports are left", left)
	}
	s.checkWorks()
}
