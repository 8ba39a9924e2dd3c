package watches

import (
	"context"
	"strings"

	"github.com/purser/purser/adapters/kube"
)

// snapshotsAtOnce limits concurrent snapshots per kubeconfig, so that startup floods neither the API server nor memory.
const snapshotsAtOnce = 32

// connection is a kubeconfig, with the clients made from it.
type connection struct {
	*kube.Kubeconfig
	turns chan struct{}

	// The Manager's lock protects these.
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

// follow reloads the plan's kubeconfigs when they change, until stopFollowing is called. It needs the lock.
func (m *Manager) follow() {
	ctx, stop := context.WithCancel(m.ctx)
	m.stopFollowing = stop
	for c, trial := range m.plan.trials {
		m.running.Go(func() { c.Follow(ctx, trial, func() { m.onKubeconfigChange(c) }) })
	}
}

func (m *Manager) onKubeconfigChange(changed *connection) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.ctx.Err() != nil {
		return
	}
	if changed.client != changed.Client() {
		m.apply()
	}
	for _, c := range m.guarded {
		if c.entry.management == changed || c.entry.guest == changed {
			m.controller.Wake(c.Cluster)
		}
	}
}

// Kubeconfigs returns the kubeconfigs of all clusters.
func (m *Manager) Kubeconfigs() (all []*kube.Kubeconfig) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, c := range m.plan.known {
		all = append(all, c.Kubeconfig)
	}
	return all
}
