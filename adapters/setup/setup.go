// Package setup is purser init. It prepares a plain cluster, and writes the files of its server and its agents.
package setup

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/purser/purser/adapters/input"
	"github.com/purser/purser/adapters/orders"
)

// The files in the directory.
const (
	ConfigFile     = "purser.yaml"
	signingKeyFile = "signing.key"
	kubeconfigFile = "purser.kubeconfig"
	nodesDir       = "nodes"
)

const (
	namespace     = "purser-system"
	totalBundle   = "total-client-ca"
	serverAccount = "purser"
	agentAccount  = "purser-agent"
)

var clusterName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]{0,127}$`)

// Keys handles files with a private key in the format of sumdb/note.
type Keys interface {
	// CreateSigningKey writes a new key for the server's log. It never replaces a file.
	CreateSigningKey(path string) error
	// PublicKey returns the verifier key of a file. An error names the file.
	PublicKey(path string) (string, error)
}

// Options says what to set up.
type Options struct {
	// Kubeconfig is an administrator's.
	Kubeconfig string
	Cluster    string
	Dir        string
	Keys       Keys
}

// InputError is wrong usage, or a file that cannot be read.
type InputError struct{ error }

func inputErrorf(format string, args ...any) error { return InputError{fmt.Errorf(format, args...)} }

// Change says what a run did to some files.
type Change string

// The changes, from the least to the most.
const (
	Unchanged Change = "unchanged"
	Updated   Change = "updated"
	Created   Change = "created"
)

// and returns the change of a group of files. The receiver is that of the group's main file.
func (c Change) and(others ...Change) Change {
	if c == Unchanged && slices.ContainsFunc(others, func(other Change) bool { return other != Unchanged }) {
		return Updated
	}
	return c
}

// Files describes the files of the server or of one agent.
type Files struct {
	Dir string `json:"dir"`
	// Endpoint is the replica that the kubeconfig names.
	Endpoint        string    `json:"endpoint"`
	TokenExpireTime time.Time `json:"tokenExpireTime"`
	Change          Change    `json:"change"`
}

// Node is a node, and its agent's files.
type Node struct {
	Name   string `json:"name"`
	Worker bool   `json:"worker,omitempty"`
	Files
	// Key verifies the agent's reports.
	Key string `json:"key"`
}

// Result is what the directory holds after a run.
type Result struct {
	Cluster   string   `json:"cluster"`
	PurserKey string   `json:"purserKey"`
	Server    Files    `json:"server"`
	Nodes     []Node   `json:"nodes"`
	Warnings  []string `json:"warnings,omitempty"`
}

// run is one call of Run.
type run struct {
	Options
	admin  *admin
	result Result
}

// Run applies the RBAC, and writes what the directory lacks. It is idempotent, also after a crash.
func Run(ctx context.Context, o Options) (*Result, error) {
	if !clusterName.MatchString(o.Cluster) {
		return nil, inputErrorf("--name %.140q must be 1 to 128 letters, digits, '.', '_' or '-', "+
			"and start with a letter or digit", o.Cluster)
	}
	r := &run{Options: o, result: Result{Cluster: o.Cluster}}
	var err error
	if r.admin, err = connect(o.Kubeconfig); err != nil {
		return nil, InputError{err}
	}
	config, err := r.readDir(ctx)
	if err != nil {
		return nil, InputError{err}
	}
	replicas, warnings, err := r.admin.findReplicas(ctx)
	if err != nil {
		return nil, r.admin.advise(err)
	}
	r.result.Warnings = warnings
	if err := r.checkOrder(ctx); err != nil {
		return nil, err
	}
	if err := os.MkdirAll(o.Dir, 0o700); err != nil {
		return nil, inputErrorf("cannot create --dir: %w", err)
	}
	if err := r.admin.applyRBAC(ctx); err != nil {
		return nil, r.admin.advise(err)
	}
	if err := r.write(ctx, config, replicas); err != nil {
		return nil, r.admin.advise(err)
	}
	return &r.result, nil
}

func (r *run) path(names ...string) string { return filepath.Join(r.Dir, filepath.Join(names...)) }

func (r *run) warnf(format string, args ...any) {
	r.result.Warnings = append(r.result.Warnings, fmt.Sprintf(format, args...))
}

// readDir returns the server's config, and refuses a directory that this run would damage.
func (r *run) readDir(ctx context.Context) (*serverConfig, error) {
	if err := r.admin.checkSameCluster(ctx, r.path(kubeconfigFile)); err != nil {
		return nil, err
	}
	text, err := input.NodeFile.ReadFile(r.path(ConfigFile))
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return newServerConfig(r.Cluster)
	case input.PastLimit(err):
		return nil, inputErrorf("%v", err)
	case err != nil:
		return nil, fmt.Errorf("cannot read the config: %w", err)
	}
	config, err := parseServerConfig(string(text), r.Cluster)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", r.path(ConfigFile), err)
	}
	// With a new key, the agents would ignore the server that has the old one.
	if missing(r.path(signingKeyFile)) {
		return nil, fmt.Errorf("%s has %s but no %s: copy the server's signing key there, or choose another --dir",
			r.Dir, ConfigFile, signingKeyFile)
	}
	if config.signingKeyFile() != signingKeyFile {
		r.warnf("store.signingKeyFile in %s is not %s. The agents follow only that key, so keep it equal to the server's",
			r.path(ConfigFile), signingKeyFile)
	}
	return config, nil
}

// checkOrder keeps a second directory from giving the agents a key that the running server does not have.
func (r *run) checkOrder(ctx context.Context) error {
	total, err := r.admin.core.ConfigMaps(namespace).Get(ctx, totalBundle, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil
	} else if err != nil {
		return r.admin.advise(err)
	}
	order, err := orders.Open(total.Data[orders.Key])
	if err != nil {
		return nil //nolint:nilerr // no server has signed an order
	}
	path := r.path(signingKeyFile)
	if missing(path) {
		return inputErrorf("a Purser server with the key %.15s guards this cluster, and its agents would ignore it under "+
			"a new key: copy the server's signing.key to %s or, if that key is lost, run purser new-key %[2]s",
			order.GetKey(), path)
	}
	if key, err := r.Keys.PublicKey(path); err == nil && key != order.GetKey() {
		r.warnf("the cluster's last order has the key %.15s, and %s has %.15s. The agents will follow only the latter, "+
			"so make sure that it is the server's", order.GetKey(), path, key)
	}
	return nil
}

// write leaves the config for last, so that the config never names a file or a key that does not exist.
func (r *run) write(ctx context.Context, config *serverConfig, replicas []replica) (err error) {
	if missing(r.path(signingKeyFile)) {
		if err := r.Keys.CreateSigningKey(r.path(signingKeyFile)); err != nil {
			return fmt.Errorf("cannot create the signing key: %w", err)
		}
	}
	if r.result.PurserKey, err = r.Keys.PublicKey(r.path(signingKeyFile)); err != nil {
		return InputError{err}
	}
	for _, replica := range replicas {
		node, err := r.writeNode(ctx, replica, replica.url())
		if err != nil {
			return err
		}
		r.result.Nodes = append(r.result.Nodes, node)
	}
	if err := r.writeWorkers(ctx, replicas); err != nil {
		return err
	}
	warnings, err := config.add(r.result.Nodes)
	if err != nil {
		return inputErrorf("%s: %w", r.path(ConfigFile), err)
	}
	r.result.Warnings = append(r.result.Warnings, warnings...)
	server, err := r.writeKubeconfig(ctx, r.path(kubeconfigFile), serverAccount, config.endpoints())
	if err != nil {
		return err
	}
	change, err := writeFile(r.path(ConfigFile), []byte(config.text))
	server.Change = change.and(server.Change)
	r.result.Server = server
	return err
}
