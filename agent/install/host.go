// Package install puts the agent on a kubeadm control plane node, and takes it off again.
//
// Both directions record what they are about to do before they do it. So a failure is rolled back, and after a crash
// either command starts from where the node is.
package install

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/purser/purser/adapters/input"
)

// The files of a node's directory, as purser init writes it.
const (
	ConfigFile     = "agent.yaml"
	KubeconfigFile = "agent.kubeconfig"
	NodeKeyFile    = "node.key"
)

// Paths on a node.
const (
	AdminKubeconfig = "/etc/kubernetes/admin.conf"
	ClusterCA       = "/etc/kubernetes/pki/ca.crt"
	// Out is the agent's file, and becomes the API server's --client-ca-file.
	Out = outDir + "/client-ca.crt"
	// AuthzOut is the agent's other file, and becomes the API server's --authorization-config.
	AuthzOut = outDir + "/authorization.yaml"
	// InstalledConfig is the agent's config.
	InstalledConfig = configDir + "/" + ConfigFile

	outDir       = "/etc/kubernetes/pki/purser"
	configDir    = "/etc/purser"
	manifestPath = "/etc/kubernetes/manifests/kube-apiserver.yaml"
	binaryPath   = "/usr/local/bin/purser"
	unitPath     = "/etc/systemd/system/" + unitName
	recordDir    = "/var/lib/purser-node"
)

// DefaultTimeout is how long kubeadm, too, waits for a static pod.
const DefaultTimeout = 5 * time.Minute

// Host is the node that this process runs on.
type Host struct {
	// Root is put before each path of the node. It is empty outside tests.
	Root string
	// Kubeconfig is the path of an administrator's, for the Node's annotation and the ConfigMap kubeadm-config.
	Kubeconfig string
	// Timeout limits the wait for a new API server process.
	Timeout   time.Duration
	Systemctl func(ctx context.Context, args ...string) error
	Progress  func(line string)
}

// Result says what a command did.
type Result struct {
	Node string `json:"node,omitempty"`
	// Changes is empty if the node and the cluster were as they should be.
	Changes []string `json:"changes"`
	// Notes say what is left for a person to do.
	Notes []string `json:"notes,omitempty"`
}

// InputError is a file that cannot be read.
type InputError struct{ error }

// job is one command at work.
type job struct {
	Host
	record record
	result Result
}

// do runs a command, and lets only one run at a time.
func (h Host) do(command func(*job) error) (*Result, error) {
	if h.Root == "" && os.Geteuid() != 0 {
		return nil, errors.New("this changes the node's system files: run it as root")
	}
	// A lock on a directory that is always there leaves no file behind.
	lock, err := os.Open(h.path("/etc"))
	if err != nil {
		return nil, err
	}
	defer func() { _ = lock.Close() }()
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err != nil {
		return nil, fmt.Errorf("another purser node command is running, so wait until it ends: cannot lock /etc: %w", err)
	}
	j := &job{Host: h, result: Result{Changes: []string{}}}
	if err := j.loadRecord(); err != nil {
		return nil, err
	}
	if err := command(j); err != nil {
		return nil, err
	}
	return &j.result, nil
}

func (h Host) path(onNode string) string { return filepath.Join(h.Root, onNode) }

func (h Host) read(onNode string) ([]byte, error) {
	if onNode == binaryPath || onNode == (saved{Path: binaryPath}).copyPath() {
		return os.ReadFile(h.path(onNode)) // the program is far larger than any other file
	}
	return input.NodeFile.ReadFile(h.path(onNode))
}

func (h Host) has(onNode string) bool {
	_, err := os.Lstat(h.path(onNode))
	return err == nil
}

func (j *job) changedf(format string, args ...any) {
	j.result.Changes = append(j.result.Changes, fmt.Sprintf(format, args...))
}

func (j *job) notef(format string, args ...any) {
	j.result.Notes = append(j.result.Notes, fmt.Sprintf(format, args...))
}
