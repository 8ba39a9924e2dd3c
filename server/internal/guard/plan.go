// Package guard puts the configured and the discovered clusters on the real
// adapters, and takes them off again.
package guard

import (
	"reflect"
	"slices"

	"github.com/purser/purser/adapters/kube"
	"github.com/purser/purser/server/internal/config"
)

// looksAtOnce keeps the start of a large fleet from flooding its API server, and the memory.
const looksAtOnce = 32

// Plan is a config whose kubeconfigs have been read.
type Plan struct {
	clusters []entry
	discover []discovery
	known    map[string]*connection
}

// entry is a cluster, or the pattern of discovered ones, with the means to reach it.
type entry struct {
	config.Cluster
	// management holds its objects, and guest has the guarded cluster's credentials.
	management, guest *connection
	client            *kube.Client
}

// same reports whether two entries differ in nothing but their labels.
func (e entry) same(other entry) bool {
	return e.management == other.management && e.guest == other.guest && e.WatchRequests == other.WatchRequests && reflect.DeepEqual(e.Classes, other.Classes) &&
		slices.Equal(e.APIServers.Addresses, other.APIServers.Addresses) && e.APIServers.KubeconfigSecret == other.APIServers.KubeconfigSecret
}

type discovery struct {
	entry
	selector string
}

// connection is a kubeconfig that has been read, with its client.
type connection struct {
	client *kube.Client
	turns  chan struct{}
}

// connections lets all clusters behind one kubeconfig share a client.
type connections struct{ now, before map[string]*connection }

func (cs connections) get(file config.File) (c *connection, err error) {
	if known, ok := cs.now[file.Path]; ok {
		return known, nil
	}
	c = &connection{turns: make(chan struct{}, looksAtOnce)}
	if c.client, err = kube.Connect(file.Path); err != nil {
		return nil, file.Wrap(err)
	}
	if old := cs.before[file.Path]; old != nil && old.client.Same(c.client) {
		c = old
	}
	cs.now[file.Path] = c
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
	e := entry{Cluster: c, management: management, guest: guarded}
	if e.client, err = management.client.WithFailover(c.APIServers.Addresses); err != nil {
		return entry{}, c.Kubeconfig.Wrap(err)
	}
	return e, nil
}

// Connect reads the kubeconfigs. It makes no call, so a cluster that is down stops nothing.
// It keeps the connections of before, which may be nil, where their files have not changed.
func Connect(cfg *config.Config, before *Plan) (*Plan, error) {
	known := connections{now: map[string]*connection{}}
	if before != nil {
		known.before = before.known
	}
	plan := &Plan{known: known.now}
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
