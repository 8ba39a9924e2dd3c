package watches

import (
	"context"
	"strings"

	"github.com/purser/purser/adapters/kube"
)

// looksAtOnce keeps the start of a large fleet from flooding its API server, and the memory.
const looksAtOnce = 32

// connection is a kubeconfig, with the clients that clusters have of it.
type connection struct {
	*kube.Kubeconfig
	turns chan struct{}

	// These are guarded by the guard's lock.
	client *kube.Client
	// failover has a client for each set of replicas, so that their clusters share its watches and checks.
	failover map[string]*kube.Client
}

func (c *connection) takeClient() {
	if client := c.Client(); client != c.client {
		c.client, c.failover = client, map[string]*kube.Client{}
	}
}

func (c *connection) clientFor(replicas []string) *kube.Client {
	key := strings.Join(replicas, " ")
	if c.failover[key] == nil {
		client, err := c.client.WithFailover(replicas)
		if err != nil { // not expected, since client-go has accepted the same config
			client = c.client
		}
		c.failover[key] = client
	}
	return c.failover[key]
}

// follow takes up changes to the plan's kubeconfigs until stopFollowing is called. It needs the lock.
func (g *Manager) follow() {
	ctx, stop := context.WithCancel(g.ctx)
	g.stopFollowing = stop
	for c, trial := range g.plan.trials {
		g.running.Go(func() { c.Follow(ctx, trial, func() { g.onKubeconfigChange(c) }) })
	}
}

func (g *Manager) onKubeconfigChange(changed *connection) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.ctx.Err() != nil {
		return
	}
	if changed.client != changed.Client() {
		g.apply()
	}
	for _, c := range g.guarded {
		if c.entry.management == changed || c.entry.guest == changed {
			g.node.Wake(c.Cluster)
		}
	}
}

// Kubeconfigs returns those of the clusters.
func (g *Manager) Kubeconfigs() (all []*kube.Kubeconfig) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, c := range g.plan.known {
		all = append(all, c.Kubeconfig)
	}
	return all
}
