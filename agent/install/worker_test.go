package install

import (
	"os"
	"strings"
	"testing"

	"github.com/purser/purser/agent"
	"github.com/purser/purser/agent/rotate"
)

func TestAWorkerGetsOnlyTheAgent(t *testing.T) {
	n := newNode(t)
	n.replace("/root/n1/"+ConfigFile, "baseCA: "+ClusterCA+", out: "+Out, "worker: true")
	n.fails(n.install, "this is a control plane node")
	must(t, os.Remove(n.path(manifestPath)))
	n.locked(func() { n.deadKubelet = true }) // the API server is another node's
	n.fails(n.install, "after kubeadm join")
	for _, name := range []string{"n2", "n1"} {
		n.fails(n.install, "use this node's directory")
		kubelet, err := n.ca.Client("system:node:"+name, "system:nodes")
		must(t, err)
		n.put("/var/lib/kubelet/pki/kubelet-client-current.pem", string(kubelet.Cert))
	}
	n.crashes = true
	n.fails(n.install, "does not stay up")
	n.crashes = false

	before := n.state()
	n.succeeds(n.install)
	config, err := agent.LoadConfig(n.path(InstalledConfig))
	if must(t, err); !config.Worker || !config.Kubeadm || !n.unit.Active || n.has(outDir) {
		t.Errorf("it has %+v\n%s", config, strings.Join(n.state(), "\n"))
	}
	n.changesNothing(n.install)

	n.put(rotate.StateDir+"/rotation.json", `{"run": "r", "touched": true}`)
	n.fails(n.uninstall, "purser node restore")
	n.put(rotate.StateDir+"/rotation.json", `{"run": "r"}`)
	n.succeeds(n.uninstall)
	if n.checkState(before); !strings.Contains(n.reportPatch, `"n1.0"`) {
		t.Errorf("the report is deleted by %q", n.reportPatch)
	}
	n.changesNothing(n.uninstall)
}
