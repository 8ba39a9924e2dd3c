package install

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/purser/purser/adapters/input"
	"github.com/purser/purser/agent"
	"github.com/purser/purser/deploy"
	"github.com/purser/purser/test/lab"
)

func (n *node) install() (*Result, error)   { return n.Install(n.t.Context(), n.options) }
func (n *node) uninstall() (*Result, error) { return n.Uninstall(n.t.Context()) }

func (n *node) succeeds(command func() (*Result, error)) (changes []string) {
	n.t.Helper()
	result, err := command()
	must(n.t, err)
	return result.Changes
}

// fails also checks that the command has left no trace.
func (n *node) fails(command func() (*Result, error), parts ...string) {
	n.t.Helper()
	before := n.state()
	_, err := command()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			n.t.Errorf("got %v, want %q", err, part)
		}
	}
	n.checkState(before)
}

func (n *node) changesNothing(command func() (*Result, error)) {
	n.t.Helper()
	before, restarts, starts := n.state(), n.restarts, n.unitStarts
	if changes := n.succeeds(command); len(changes) > 0 || n.restarts != restarts || n.unitStarts != starts {
		n.t.Errorf("it restarted something, or changed %q", changes)
	}
	n.checkState(before)
}

// killed ends a command as kill -9 would, once it has edited the manifest.
func (n *node) killed(command func() (*Result, error)) {
	quiet := n.Progress
	defer func() {
		if n.Progress = quiet; recover() == nil {
			n.t.Fatal("the command never waited")
		}
	}()
	n.Progress = func(string) { panic("killed") }
	n.succeeds(command)
}

func TestInstallAndUninstall(t *testing.T) {
	n := newNode(t)
	before := n.state()
	n.succeeds(n.install)
	config, err := agent.LoadConfig(n.path(InstalledConfig))
	must(t, err)
	if config.BaseCA != ClusterCA || n.text(config.NodeKeyFile) != n.text("/root/n1/node.key") ||
		n.text(Out) != string(n.ca.Cert) || n.text(binaryPath) != "the binary" || n.text(unitPath) != deploy.NodeAgentUnit {
		t.Errorf("a file is wrong: %+v\n%s", config, strings.Join(n.state(), "\n"))
	}
	if n.restarts != 1 || n.unit != (unitState{true, true}) || !strings.Contains(n.kubeadm.Data[clusterConfigKey], Out) {
		t.Errorf("%d restarts, unit %+v, kubeadm-config %v", n.restarts, n.unit, n.kubeadm.Data)
	}
	for _, secret := range []string{config.NodeKeyFile, config.Kubeconfig} {
		if got, _ := n.accessOf(secret); got.Mode != 0o600 {
			t.Errorf("%s has mode %s", secret, got.Mode)
		}
	}
	n.changesNothing(n.install)

	n.put("/root/purser", "a newer binary")
	changes := n.succeeds(n.install)
	if !slices.Equal(changes, []string{"wrote " + binaryPath, "started " + unitName}) || n.restarts != 1 {
		t.Errorf("a newer binary changes %q, with %d restarts", changes, n.restarts)
	}
	n.put("/root/purser", "the binary")

	n.succeeds(n.uninstall)
	if n.checkState(before); n.restarts != 2 || n.reportPatch != `{"data":{"n1.6443":null}}` {
		t.Errorf("%d restarts, and the reports' patch is %s", n.restarts, n.reportPatch)
	}
	n.changesNothing(n.uninstall)
}

func TestPreflight(t *testing.T) {
	const kubeconfig = "/root/n1/" + KubeconfigFile
	for says, damage := range map[string]func(*node){
		"is for node n1":           func(n *node) { n.replace(manifestPath, "--secure-port=", "--secure-port=1 #") },
		"run purser init again":    func(n *node) { n.replace(kubeconfig, "good", "expired") },
		"give an administrator's":  func(n *node) { n.replace(AdminKubeconfig, "good", "expired") },
		"is not a kubeconfig":      func(n *node) { n.put(kubeconfig, "[") },
		"is not a node's key":      func(n *node) { n.put("/root/n1/node.key", "x") },
		"must be " + Out:           func(n *node) { n.replace("/root/n1/agent.yaml", Out, "/elsewhere") },
		"annotate Node n2":         func(n *node) { n.replace("/root/n1/agent.yaml", "n1", "n2") },
		"must be ready":            func(n *node) { n.brokenCA = ClusterCA },
		"must hold PEM":            func(n *node) { n.put(ClusterCA, "x") },
		"one ClusterConfiguration": func(n *node) { n.kubeadm.Data = nil },
		"--no-systemd":             func(n *node) { must(t, os.RemoveAll(n.path("/run"))) },
		"--before-join":            func(n *node) { must(t, os.Remove(n.path(manifestPath))) },
		"is a link": func(n *node) {
			must(t, os.Symlink(n.path("/root/purser"), n.path(unitPath)))
		},
	} {
		t.Run(says, func(t *testing.T) {
			n := newNode(t)
			n.locked(func() { damage(n) })
			n.fails(n.install, says)
		})
	}
}

func TestInstallRollsBack(t *testing.T) {
	for says, damage := range map[string]func(*node){
		"/readyz answers 503":        func(n *node) { n.brokenCA = Out },
		"the old process still runs": func(n *node) { n.deadKubelet = true },
		"the agent does not stay up": func(n *node) { n.crashes = true },
	} {
		t.Run(says, func(t *testing.T) {
			t.Parallel()
			n := newNode(t)
			n.locked(func() { damage(n) })
			n.fails(n.install, says, "Everything was put back")
		})
	}
}

func TestASignalRollsBack(t *testing.T) {
	n := newNode(t)
	ctx, cancel := context.WithCancel(t.Context())
	n.Progress = func(string) { cancel() }
	n.fails(func() (*Result, error) { return n.Install(ctx, n.options) }, "interrupted. Everything was put back")
}

func TestUninstallRollsBack(t *testing.T) {
	n := newNode(t)
	n.succeeds(n.install)
	n.locked(func() { n.brokenCA = ClusterCA })
	n.fails(n.uninstall, "did not return", "Everything was put back")
}

func TestUninstallRescuesAnAPIServerAndKeepsAnUpgrade(t *testing.T) {
	n := newNode(t)
	want := n.text(manifestPath) + "# upgraded\n"
	n.succeeds(n.install)
	n.put(manifestPath, n.text(manifestPath)+"# upgraded\n")
	n.locked(func() { n.brokenCA = Out })
	if n.succeeds(n.uninstall); n.text(manifestPath) != want {
		t.Errorf("the manifest is:\n%s", n.text(manifestPath))
	}
}

func TestAfterAKill(t *testing.T) {
	for name, rest := range map[string]func(*node){
		"install finishes": func(n *node) {
			n.succeeds(n.install)
			n.changesNothing(n.install)
			n.killed(n.uninstall)
			n.succeeds(n.uninstall)
		},
		"install does not take the old process for a new one": func(n *node) {
			n.locked(func() { n.deadKubelet = true })
			if _, err := n.install(); err == nil {
				n.t.Error("it succeeded")
			}
		},
		"uninstall takes over": func(n *node) { n.succeeds(n.uninstall) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			n := newNode(t)
			before := n.state()
			n.killed(n.install)
			rest(n)
			n.checkState(before)
		})
	}
}

func TestACustomCAIsTheBase(t *testing.T) {
	const custom = "/etc/kubernetes/pki/clients.crt"
	n := newNode(t)
	other, err := lab.NewCA("other")
	must(t, err)
	n.put(custom, string(n.ca.Cert)+string(other.Cert))
	n.replace(manifestPath, "- --client-ca-file="+ClusterCA, "- --client-ca-file="+custom)
	before := n.state()
	if n.succeeds(n.install); n.text(Out) != n.text(custom) || !strings.Contains(n.text(InstalledConfig), custom) {
		t.Errorf("the config is:\n%s", n.text(InstalledConfig))
	}
	n.changesNothing(n.install)
	n.succeeds(n.uninstall)
	n.checkState(before)
}

func TestInstallOverAnAgentThatRunsByFlags(t *testing.T) {
	n := newNode(t)
	signer, err := lab.NewCA("signer")
	must(t, err)
	n.put(Out, string(n.ca.Cert)+string(signer.Cert))
	n.put(Out+".state", "the agent's")
	n.put(unitPath, "the earlier unit")
	n.put(binaryPath, "the earlier binary")
	n.replace(manifestPath, "- --client-ca-file="+ClusterCA, "- --client-ca-file="+Out)
	if os.Geteuid() == 0 {
		must(t, errors.Join(os.Chown(n.path(outDir), 999, 999), os.Chown(n.path(Out), 999, 999)))
	}
	n.unit, n.running = unitState{true, true}, n.text(manifestPath)
	n.fails(n.uninstall, "run it first")

	systemctl := n.Systemctl
	n.Systemctl = func(ctx context.Context, args ...string) error {
		n.crashes = n.text(binaryPath) == "the binary"
		return systemctl(ctx, args...)
	}
	n.fails(n.install, "does not stay up")
	n.Systemctl, n.crashes = systemctl, false
	n.succeeds(n.install)
	// Each of the two installs, and the rollback, has changed the flag of the authorizers.
	if owner, _ := n.accessOf(outDir); n.restarts != 3 || owner.UID != os.Geteuid() ||
		!strings.Contains(n.text(Out), string(signer.Cert)) || !strings.Contains(n.text(InstalledConfig), ClusterCA) {
		t.Errorf("%d restarts, and the node has:\n%s", n.restarts, strings.Join(n.state(), "\n"))
	}
	if n.succeeds(n.uninstall); !n.has(binaryPath) || n.has(outDir) {
		t.Error("uninstall removed a binary that it did not bring, or left the agent's directory")
	}
}

func TestTheUnitIsValid(t *testing.T) {
	analyze, err := lab.Find(t.Context(), "systemd-analyze", "")
	if err != nil {
		t.Skip(err)
	}
	// It checks that the program exists.
	path := t.TempDir() + "/" + unitName
	must(t, os.WriteFile(path, []byte(strings.Replace(deploy.NodeAgentUnit, binaryPath, analyze, 1)), 0o600))
	if out, err := exec.CommandContext(t.Context(), analyze, "verify", path).CombinedOutput(); err != nil ||
		strings.Contains(string(out), unitName) {
		t.Errorf("systemd-analyze verify: %v\n%s", err, out)
	}
}

func TestABinaryOfItsRealSizeIsReplacedAndPutBack(t *testing.T) {
	n := newNode(t)
	large := strings.Repeat("x", input.NodeFile.Size+1)
	n.put("/root/purser", large)
	n.succeeds(n.install)
	if changes := n.succeeds(n.install); len(changes) > 0 {
		t.Errorf("a second install changes %q", changes)
	}

	n.put("/root/purser", "a binary that crashes")
	systemctl := n.Systemctl
	n.Systemctl = func(ctx context.Context, args ...string) error {
		n.crashes = !strings.HasPrefix(n.text(binaryPath), "x")
		return systemctl(ctx, args...)
	}
	if n.fails(n.install, "does not stay up"); n.text(binaryPath) != large {
		t.Error("the earlier binary is not back")
	}
}
