package setup

import (
	"context"
	"crypto/rand"
	"fmt"
	"net"
	"net/url"
	"os"
	"path/filepath"

	"go.yaml.in/yaml/v3"
	"golang.org/x/mod/sumdb/note"

	"github.com/purser/purser/adapters/input"
	"github.com/purser/purser/agent"
	"github.com/purser/purser/agent/install"
	"github.com/purser/purser/fsm/rotation"
)

// writeWorkers gives their agents the administrator's server, which is the load balancer if there is one.
func (r *run) writeWorkers(ctx context.Context, replicas []replica) error {
	names, err := r.admin.findWorkers(ctx, replicas)
	if err != nil {
		return err
	}
	if len(names) > rotation.MaxNodes {
		r.warnf("the cluster has %d workers, and only %d nodes can have agents, so the workers get none",
			len(names), rotation.MaxNodes)
		return nil
	}
	var servers []string
	if server, _ := url.Parse(r.admin.config.Host); server.Hostname() != "localhost" &&
		!net.ParseIP(server.Hostname()).IsLoopback() {
		servers = append(servers, r.admin.config.Host)
	}
	for _, replica := range replicas {
		servers = append(servers, replica.url())
	}
	for _, name := range names {
		node, err := r.writeNode(ctx, replica{node: name}, servers...)
		if err != nil {
			return err
		}
		r.result.Nodes = append(r.result.Nodes, node)
	}
	return nil
}

// writeNode writes the directory that purser node install reads. A worker is a replica with no port.
func (r *run) writeNode(ctx context.Context, replica replica, servers ...string) (node Node, err error) {
	dir := r.path(nodesDir, replica.node)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return node, err
	}
	node.Name, node.Worker = replica.node, replica.port == 0
	keyChange, err := ensureNodeKey(filepath.Join(dir, install.NodeKeyFile))
	if err != nil {
		return node, err
	}
	if node.Key, err = r.Keys.PublicKey(filepath.Join(dir, install.NodeKeyFile)); err != nil {
		return node, inputErrorf("%w: delete it, and init writes a new one", err)
	}
	kubeconfig := filepath.Join(dir, install.KubeconfigFile)
	if node.Files, err = r.writeKubeconfig(ctx, kubeconfig, agentAccount, servers); err != nil {
		return node, err
	}
	configChange, err := r.writeAgentConfig(filepath.Join(dir, install.ConfigFile), replica)
	node.Change = configChange.and(keyChange, node.Change)
	return node, err
}

func ensureNodeKey(path string) (Change, error) {
	if !missing(path) {
		return Unchanged, nil
	}
	private, _, err := note.GenerateKey(rand.Reader, "purser-agent")
	if err != nil {
		return Unchanged, err
	}
	return writeFile(path, []byte(private+"\n"))
}

// writeAgentConfig keeps the paths of an earlier file, which differ on a cluster that is not kubeadm's.
func (r *run) writeAgentConfig(path string, replica replica) (Change, error) {
	config := agent.Config{
		NodeKeyFile: install.NodeKeyFile, Kubeconfig: install.KubeconfigFile,
		Namespace: namespace, ConfigMap: totalBundle, BaseCA: install.ClusterCA, Out: install.Out,
	}
	text, readErr := agent.ConfigLimit.ReadFile(path)
	if input.PastLimit(readErr) || yaml.Unmarshal(text, &config) != nil {
		return Unchanged, inputErrorf("%s is not an agent's config: delete it, and init writes it again", path)
	}
	earlier := config
	config.Name, config.APIServerPort = replica.node, replica.port
	config.Cluster, config.PurserKey = r.Cluster, r.result.PurserKey
	if config.Worker = replica.port == 0; config.Worker {
		config.BaseCA, config.Out, earlier.BaseCA, earlier.Out = "", "", "", ""
	}
	if readErr == nil && config == earlier {
		return Unchanged, nil
	}
	text, err := yaml.Marshal(config)
	if err != nil {
		return Unchanged, fmt.Errorf("cannot write %s: %w", path, err)
	}
	return writeFile(path, text)
}
