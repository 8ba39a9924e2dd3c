package setup

import (
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/purser/purser/adapters/setup/yamledit"
)

const firstConfig = `# You may edit this file. When purser init runs again, it only adds new nodes and their keys.
store: {signingKeyFile: ` + signingKeyFile + `}
clusters:
  - name: %q
    kubeconfig: ` + kubeconfigFile + `
    namespace: ` + namespace + `
    signerClasses:
      - name: on-call
        signerSecret: on-call-signer
        bundleConfigMap: on-call-ca
        leaves: [{secret: on-call-admin, commonName: on-call, groups: [on-call]}]
`

// serverConfig is purser.yaml, with whatever its owner has made of it.
type serverConfig struct {
	// text stays as it was read until there is something to add.
	text    string
	file    *yamledit.File
	cluster *yaml.Node
}

func newServerConfig(cluster string) (*serverConfig, error) {
	return parseServerConfig(fmt.Sprintf(firstConfig, cluster), cluster)
}

func parseServerConfig(text, cluster string) (*serverConfig, error) {
	file, err := yamledit.Parse(text)
	if err != nil {
		return nil, err
	}
	var others []string
	for _, root := range file.Roots() {
		for _, entry := range yamledit.Items(root, "clusters") {
			if name := yamledit.Value(entry, "name"); name != cluster {
				others = append(others, name)
				continue
			}
			if other := yamledit.Value(entry, "namespace"); other != "" && other != namespace {
				return nil, fmt.Errorf("cluster %s has the namespace %.70q, and init sets up only %s: choose another --dir",
					cluster, other, namespace)
			}
			return &serverConfig{text, file, entry}, nil
		}
	}
	if len(others) == 0 {
		return nil, fmt.Errorf("it has no cluster %s: delete the file, or choose another --dir", cluster)
	}
	return nil, fmt.Errorf("it belongs to cluster %.200s, not %s: correct --name, or choose another --dir",
		strings.Join(others, ", "), cluster)
}

func (c *serverConfig) signingKeyFile() string {
	for _, root := range c.file.Roots() {
		if store := yamledit.Get(root, "store"); store != nil {
			return yamledit.Value(store, "signingKeyFile")
		}
	}
	return ""
}

func (c *serverConfig) endpoints() (urls []string) {
	for _, item := range yamledit.Items(yamledit.Get(c.cluster, "apiServers"), "endpoints") {
		urls = append(urls, strings.TrimSuffix(item.Value, "/"))
	}
	return urls
}

// add lists each node's agent and endpoint. It removes nothing, and keeps an endpoint that the owner has changed.
func (c *serverConfig) add(nodes []Node) (warnings []string, err error) {
	warnf := func(format string, args ...any) { warnings = append(warnings, fmt.Sprintf(format, args...)) }
	edited := false
	for _, node := range nodes {
		agents := yamledit.Items(c.cluster, "agents")
		i := slices.IndexFunc(agents, func(entry *yaml.Node) bool { return yamledit.Value(entry, "name") == node.Name })
		if node.Worker {
			node.Endpoint = ""
		}
		endpoint := node.Endpoint
		if i < 0 {
			edited = true
		} else {
			if endpoint = strings.TrimSuffix(yamledit.Value(agents[i], "endpoint"), "/"); endpoint != node.Endpoint {
				warnf("node %s is at %s, and %s has %s for it: correct the file, unless both are the same replica",
					node.Name, node.Endpoint, ConfigFile, endpoint)
			}
			if yamledit.Value(agents[i], "key") != node.Key {
				yamledit.Set(agents[i], "key", node.Key)
				edited = true
				warnf("node %s has a new key: Purser ignores its reports until you run purser node install there", node.Name)
			}
		}
		if endpoint != "" && !slices.Contains(c.endpoints(), endpoint) {
			if edited, err = true, c.addEndpoint(endpoint); err != nil {
				return nil, err
			}
		}
		if i < 0 {
			if err := c.addAgent(node); err != nil {
				return nil, err
			}
		}
	}
	for _, entry := range yamledit.Items(c.cluster, "agents") {
		name := yamledit.Value(entry, "name")
		if !slices.ContainsFunc(nodes, func(n Node) bool { return n.Name == name }) {
			warnf("agent %s in %s is on no node: if its node is gone, remove the agent and its endpoint, "+
				"since a revocation waits for each endpoint", name, ConfigFile)
		}
	}
	if len(c.endpoints()) == 0 {
		return nil, fmt.Errorf("line %d: apiServers.endpoints must list each replica", c.cluster.Line)
	}
	if edited {
		c.text, err = c.file.Text()
	}
	return warnings, err
}

func (c *serverConfig) addEndpoint(url string) error {
	apiServers, err := yamledit.Ensure(c.cluster, "apiServers", yaml.MappingNode)
	if err != nil {
		return err
	}
	endpoints, err := yamledit.Ensure(apiServers, "endpoints", yaml.SequenceNode)
	if err == nil {
		endpoints.Content = append(endpoints.Content, yamledit.Scalar(url))
	}
	return err
}

func (c *serverConfig) addAgent(node Node) error {
	agents, err := yamledit.Ensure(c.cluster, "agents", yaml.SequenceNode)
	if err != nil {
		return err
	}
	entry := &yaml.Node{Kind: yaml.MappingNode}
	yamledit.Set(entry, "name", node.Name)
	if !node.Worker {
		yamledit.Set(entry, "endpoint", node.Endpoint)
	}
	yamledit.Set(entry, "key", node.Key)
	agents.Content = append(agents.Content, entry)
	return nil
}
