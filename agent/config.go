package agent

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/purser/purser/adapters/input"
	"github.com/purser/purser/adapters/orders"
	"github.com/purser/purser/agent/rotate"
)

// DefaultPort is the API server's port, unless another is configured.
const DefaultPort = 6443

// ConfigLimit is so small that its nodes need no limit.
var ConfigLimit = input.Limit{Size: 64 << 10, Of: "an agent's config", WayOut: "use the one that purser init writes"}

// Config is the agent's YAML file, or its flags.
type Config struct {
	// Name tells the agent from the others of its cluster. The default is the host's name.
	Name string `yaml:"name,omitempty"`
	// Cluster and PurserKey say whose orders to follow. Without them, the agent takes those of the first order.
	Cluster   string `yaml:"cluster,omitempty"`
	PurserKey string `yaml:"purserKey,omitempty"`
	// NodeKeyFile has the key that signs the agent's reports. Without it, they are only hints.
	NodeKeyFile   string `yaml:"nodeKeyFile,omitempty"`
	Kubeconfig    string `yaml:"kubeconfig,omitempty"`
	Namespace     string `yaml:"namespace"`
	ConfigMap     string `yaml:"configMap"`
	BaseCA        string `yaml:"baseCA,omitempty"`
	Out           string `yaml:"out,omitempty"`
	APIServerPort uint16 `yaml:"apiServerPort,omitempty"`
	// AuthzOut, if set, is the API server's --authorization-config. Authorizers follow Purser's there: a value of
	// --authorization-mode, or the absolute path of such a file. The default is those that AuthzOut has.
	AuthzOut    string `yaml:"authzOut,omitempty"`
	Authorizers string `yaml:"authorizers,omitempty"`
	// Kubeadm lets the agent change the node's certificates and restart its components, for a block or a rotation.
	Kubeadm bool `yaml:"kubeadm,omitempty"`
	// Worker is for a node with no API server. It needs neither BaseCA nor Out.
	Worker bool `yaml:"worker,omitempty"`
}

// LoadConfig reads a file. Relative paths in it start at its folder.
func LoadConfig(path string) (c Config, err error) {
	data, err := ConfigLimit.ReadFile(path)
	if err != nil {
		return c, fmt.Errorf("cannot read the agent's config: %w", err)
	}
	decoder := yaml.NewDecoder(bytes.NewReader(data))
	for decoder.KnownFields(true); err == nil; {
		err = decoder.Decode(&c)
	}
	if !errors.Is(err, io.EOF) {
		return c, fmt.Errorf("%s is not an agent's config, as purser init writes it: %w", path, err)
	}
	for _, name := range []*string{&c.NodeKeyFile, &c.Kubeconfig, &c.BaseCA, &c.Out, &c.AuthzOut} {
		if *name != "" && !filepath.IsAbs(*name) {
			*name = filepath.Join(filepath.Dir(path), *name)
		}
	}
	if c.Namespace == "" || c.ConfigMap == "" || !c.Worker && (c.BaseCA == "" || c.Out == "") {
		return c, fmt.Errorf("%s must set namespace, configMap, baseCA and out", path)
	}
	return c, nil
}

// complete fills in the defaults, and checks the names.
func (c *Config) complete() (err error) {
	if c.APIServerPort == 0 && !c.Worker {
		c.APIServerPort = DefaultPort
	}
	if c.Name == "" {
		if c.Name, err = os.Hostname(); err != nil {
			return fmt.Errorf("the host has no name, so give the agent one: %w", err)
		}
	}
	switch {
	case len(validation.IsDNS1123Label(c.Namespace))+len(validation.IsDNS1123Subdomain(c.ConfigMap)) > 0:
		return fmt.Errorf("--namespace %.70q and --configmap %.260q must be Kubernetes names", c.Namespace, c.ConfigMap)
	case len(validation.IsConfigMapKey(c.id())) > 0:
		return fmt.Errorf("the name %.260q must be up to 240 letters, digits, '.', '_' or '-': set --name", c.Name)
	}
	return nil
}

func (c *Config) id() string { return orders.AgentID(c.Name, uint32(c.APIServerPort)) }

// StateFile is where the agent keeps its last good order, and whose orders it follows.
func (c *Config) StateFile() string { return c.stem() + ".state" }

// OrderFile is where a person can put a signed order.
func (c *Config) OrderFile() string { return c.stem() + ".order" }

func (c *Config) stem() string {
	if c.Worker {
		return rotate.StateDir + "/worker"
	}
	return c.Out
}
