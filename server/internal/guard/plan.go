// Package guard puts the configured and the discovered clusters on the real
// adapters, and takes them off again.
package guard

import (
	"k8s.io/client-go/rest"

	"github.com/purser/purser/adapters/kube"
	"github.com/purser/purser/server/internal/config"
)

// looksAtOnce keeps the start of a large fleet from flooding its API server, and the memory.
const looksAtOnce = 32

// Plan is a config whose kubeconfigs have been read.
type Plan struct {
	clusters []entry
	discover []discovery
}

// entry is a cluster, or the pattern of discovered ones, with the means to reach it.
type entry struct {
	config.Cluster
	client  *kube.Client
	guarded *rest.Config
	turns   chan struct{}
}

type discovery struct {
	entry
	selector string
}

// connection is a kubeconfig that has been read, with its client.
type connection struct {
	config *rest.Config
	client *kube.Client
	turns  chan struct{}
}

// connections lets all clusters behind one kubeconfig share a client.
type connections map[string]connection

func (cs connections) get(file config.File) (c connection, err error) {
	if known, ok := cs[file.Path]; ok {
		return known, nil
	}
	if c.config, err = kube.LoadKubeconfig(file.Path); err == nil {
		c.client, err = kube.NewClient(c.config)
	}
	if err != nil {
		return c, file.Wrap(err)
	}
	c.turns = make(chan struct{}, looksAtOnce)
	cs[file.Path] = c
	return c, nil
}

func (cs connections) entry(c config.Cluster) (entry, error) {
	management, err := cs.get(c.Kubeconfig)
	guarded := management
	if err == nil && c.APIServers.Kubeconfig.Path != "" {
		guarded, err = cs.get(c.APIServers.Kubeconfig)
	}
	if err != nil {
		return entry{}, err
	}
	if config := kube.WithFailover(management.config, c.APIServers.Addresses); config != nil {
		if management.client, err = kube.NewClient(config); err != nil {
			return entry{}, c.Kubeconfig.Wrap(err)
		}
	}
	return entry{Cluster: c, client: management.client, guarded: guarded.config, turns: management.turns}, nil
}

// Connect reads the kubeconfigs. It makes no call, so a cluster that is down stops nothing.
func Connect(cfg *config.Config) (*Plan, error) {
	plan, known := &Plan{}, connections{}
	for _, c := range cfg.Clusters {
		e, err := known.entry(c)
		if err != nil {
			return nil, err
		}
		plan.clusters = append(plan.clusters, e)
	}
	for _, d := range cfg.Discover {
		e, err := known.entry(d.Pattern)
		if err != nil {
			return nil, err
		}
		plan.discover = append(plan.discover, discovery{e, d.Selector})
	}
	return plan, nil
}
