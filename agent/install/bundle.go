package install

import (
	"cmp"
	"fmt"
	"net"
	"net/netip"
	"path/filepath"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	"golang.org/x/mod/sumdb/note"

	"github.com/purser/purser/adapters/input"
	"github.com/purser/purser/adapters/setup/kubeconfig"
	"github.com/purser/purser/agent"
)

// bundle is a node's directory, as purser init writes it.
type bundle struct {
	dir                 string
	config              agent.Config
	kubeconfig, nodeKey []byte
	// server is the node's replica, with the agent's credentials.
	server apiServer
}

func readBundle(dir string) (*bundle, error) {
	b := &bundle{dir: dir}
	if err := b.read(); err != nil {
		return nil, InputError{fmt.Errorf("--from must be a directory DIR/nodes/NODE of purser init: %w", err)}
	}
	return b, nil
}

func (b *bundle) read() (err error) {
	path := filepath.Join(b.dir, ConfigFile)
	if b.config, err = agent.LoadConfig(path); err != nil {
		return err
	}
	c := &b.config
	if !c.Worker {
		c.APIServerPort = cmp.Or(c.APIServerPort, agent.DefaultPort)
	}
	switch {
	case c.Name == "" || c.Kubeconfig == "" || c.NodeKeyFile == "":
		return fmt.Errorf("%s must set name, kubeconfig and nodeKeyFile", path)
	case c.Out != Out && !c.Worker:
		return fmt.Errorf("out in %s must be %s", path, Out)
	}
	if b.nodeKey, err = input.Credential.ReadFile(c.NodeKeyFile); err != nil {
		return err
	}
	if _, err := note.NewSigner(strings.Trim(string(b.nodeKey), "\uFEFF \t\r\n")); err != nil {
		return fmt.Errorf("%s is not a node's key", c.NodeKeyFile)
	}
	if b.server.config, err = kubeconfig.Load(c.Kubeconfig); err != nil {
		return err
	}
	if s := b.server.config; len(s.CAData) == 0 || cmp.Or(s.CAFile, s.CertFile, s.KeyFile, s.BearerTokenFile) != "" {
		return fmt.Errorf("%s must hold the cluster's CA and the agent's token, and name no other file", c.Kubeconfig)
	}
	b.kubeconfig, err = kubeconfig.Limit.ReadFile(c.Kubeconfig)
	return err
}

// checkIsFor goes by the API server's address, since a Node's name need not be its host's.
func (b *bundle) checkIsFor(m *manifest) error {
	own, _ := netip.ParseAddrPort(m.address())
	named, err := netip.ParseAddrPort(b.server.address())
	port := cmp.Or(m.lastFlag("secure-port"), "6443")
	if err == nil && fmt.Sprint(named.Port()) == port && (named == own || isLocal(named.Addr())) {
		return nil
	}
	return fmt.Errorf("%s is for node %s, whose API server is %s, and this node's is %s: use this node's directory",
		b.dir, b.config.Name, b.server.address(), m.address())
}

func isLocal(ip netip.Addr) bool {
	addresses, _ := net.InterfaceAddrs() // after an error, no address is local
	return slices.ContainsFunc(addresses, func(address net.Addr) bool {
		prefix, err := netip.ParsePrefix(address.String())
		return err == nil && prefix.Addr() == ip
	})
}

// files returns the bundle as it goes into configDir.
func (b *bundle) files() ([]file, error) {
	config := b.config
	config.Kubeadm = true
	config.Kubeconfig, config.NodeKeyFile = filepath.Join(configDir, KubeconfigFile), filepath.Join(configDir, NodeKeyFile)
	text, err := yaml.Marshal(config)
	private := ownedByRoot(0o600)
	return []file{
		{config.Kubeconfig, b.kubeconfig, private}, {config.NodeKeyFile, b.nodeKey, private},
		{InstalledConfig, text, private},
	}, err
}
