package setup

import (
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"

	"go.yaml.in/yaml/v3"
	"golang.org/x/mod/sumdb/note"

	"github.com/purser/purser/agent"
	"github.com/purser/purser/agent/install"
)

// writeNode writes the directory that purser node install reads.
func (r *run) writeNode(ctx context.Context, replica replica) (node Node, err error) {
	dir := r.path(nodesDir, replica.node)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return node, err
	}
	node.Name = replica.node
	keyChange, err := ensureNodeKey(filepath.Join(dir, install.NodeKeyFile))
	if err != nil {
		return node, err
	}
	if node.Key, err = r.Keys.PublicKey(filepath.Join(dir, install.NodeKeyFile)); err != nil {
		return node, inputErrorf("%w: delete it, and init writes a new one", err)
	}
	kubeconfig := filepath.Join(dir, install.KubeconfigFile)
	if node.Files, err = r.writeKubeconfig(ctx, kubeconfig, agentAccount, []string{replica.url()}); err != nil {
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
	text, readErr := os.ReadFile(path) //nolint:gosec // the user names the directory
	if err := yaml.Unmarshal(text, &config); err != nil {
		return Unchanged, inputErrorf("%s is not an agent's config: delete it, and init writes it again", path)
	}
	earlier := config
	config.Name, config.APIServerPort = replica.node, replica.port
	config.Cluster, config.PurserKey = r.Cluster, r.result.PurserKey
	if readErr == nil && config == earlier {
		return Unchanged, nil
	}
	text, err := yaml.Marshal(config)
	if err != nil {
		return Unchanged, fmt.Errorf("cannot write %s: %w", path, err)
	}
	return writeFile(path, text)
}
