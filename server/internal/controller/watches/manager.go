package watches

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/rs/zerolog"
	"golang.org/x/time/rate"

	"github.com/purser/purser/adapters/kube"
	"github.com/purser/purser/adapters/pki"
	"github.com/purser/purser/adapters/signing"
	pb "github.com/purser/purser/proto/purser/v1"
	"github.com/purser/purser/server/internal/controller"
	"github.com/purser/purser/server/internal/controller/clusters"
	"github.com/purser/purser/server/internal/transport/requests"
)

// Manager starts and stops the watches of each cluster.
type Manager struct {
	ctx        context.Context
	controller *controller.Controller
	log        zerolog.Logger

	running sync.WaitGroup
	// guestChecks rate-limits the checks of all apiServers.kubeconfig files.
	guestChecks *rate.Limiter
	// listed ends once each discovery has had its first list.
	listed     context.Context
	markListed context.CancelFunc

	mu      sync.Mutex
	plan    *Plan
	guarded map[string]*guarded
	sources []*source
	// stopFollowing stops polling the plan's kubeconfigs.
	stopFollowing context.CancelFunc
	// term is nil unless this replica leads.
	term *term
}

// term is one period as leader, with the watches started in it.
type term struct {
	ctx     context.Context
	running sync.WaitGroup
}

// guarded is one cluster, with the watches that serve it.
type guarded struct {
	*clusters.Cluster
	entry entry
	// source is nil for a cluster of the config.
	source    *source
	namespace *kube.Namespace
	servers   *kube.APIServers
	access    *access
	requests  *requests.Controller
	stop      context.CancelFunc
}

// Start guards the plan's clusters until ctx ends. Call it before the engine runs,
// so that no revocation finds its cluster missing.
func Start(ctx context.Context, plan *Plan, c *controller.Controller, log zerolog.Logger) *Manager {
	m := &Manager{ctx: ctx, controller: c, log: log, guarded: map[string]*guarded{}, stopFollowing: func() {}}
	m.plan = plan // Replace does nothing if the server is already stopping
	m.guestChecks = rate.NewLimiter(guestChecksASecond, 1)
	m.listed, m.markListed = context.WithCancel(ctx)
	c.Projection.Listen(m.onRecord)
	m.Replace(plan)
	return m
}

// Replace switches to another plan. A cluster whose entry is unchanged keeps its watches, and a cluster
// in both plans is never missing.
func (m *Manager) Replace(plan *Plan) {
	m.mu.Lock()
	m.stopFollowing()
	m.mu.Unlock()
	for _, k := range plan.kept {
		k.Reload()
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.ctx.Err() != nil {
		return
	}
	m.plan = plan
	m.apply()
	m.follow()
}

// apply starts and stops clusters to match the plan and its kubeconfigs' current clients. It needs the lock.
func (m *Manager) apply() {
	m.plan.takeClients()
	m.replaceSources()
	names := slices.Collect(maps.Keys(m.guarded))
	for _, s := range m.sources {
		names = slices.AppendSeq(names, maps.Keys(s.matching))
	}
	for _, e := range m.plan.clusters {
		m.put(e, nil)
	}
	for _, name := range names {
		m.settle(name)
	}
	m.noteUnlisted()
}

// put adds a cluster, or replaces the cluster of the same name. It needs the lock.
func (m *Manager) put(e entry, from *source) {
	c := m.guarded[e.Name]
	switch {
	case c == nil:
		m.add(e, from)
	case !c.entry.same(e):
		c.stop()
		m.add(e, from)
	default:
		if c.source = from; !maps.Equal(e.Labels, c.Labels) {
			c.Cluster = c.WithLabels(e.Labels)
			m.controller.Fleet.Add(c.Cluster)
		}
	}
}

// Wait returns once the context has ended and discovery has stopped.
func (m *Manager) Wait() {
	<-m.ctx.Done()
	m.mu.Lock() // the current holder of the lock may still start a watch
	m.markListed()
	m.mu.Unlock()
	m.running.Wait()
}

// add needs the lock.
func (m *Manager) add(e entry, from *source) {
	namespace := e.client.Namespace(e.Namespace).WithRights(e.rights)
	servers := namespace.APIServers(kube.Guest{
		Addresses: e.APIServers.Addresses, Credentials: e.guestClient, KubeconfigSecret: e.APIServers.KubeconfigSecret,
	})
	env := signing.Env{Entropy: pki.SystemEntropy{}, Keys: m.controller.Keys, Now: time.Now, Turns: e.management.turns}
	cluster := clusters.NewCluster(e.Name, e.Classes, namespace, servers, env)
	a := &access{management: e.management.Kubeconfig, guest: e.guest.Kubeconfig}
	a.log, a.changed = m.log.With().Str("cluster", e.Name).Logger(), func() { m.controller.Wake(cluster) }
	cluster.Labels, cluster.AccessFindings, cluster.AmendFindings = e.Labels, a.findings, a.amend
	c := &guarded{Cluster: cluster, entry: e, source: from, namespace: namespace, servers: servers, access: a}
	c.stop = func() {}
	m.guarded[e.Name] = c
	if e.WatchRequests {
		c.requests = requests.New(e.Name, cluster.ClassNames(), e.Requests, namespace, m.controller.Projection, m.log)
		cluster.RequestsProblem = c.requests.Problem
	}
	if m.controller.Add(cluster); m.term != nil {
		m.watch(c)
	}
}

// Lead watches the clusters' objects, and serves their request objects, until ctx ends. Only the leader may call it.
func (m *Manager) Lead(ctx context.Context) {
	t := &term{ctx: ctx}
	m.mu.Lock()
	m.term = t
	for _, c := range m.guarded {
		m.watch(c)
	}
	m.mu.Unlock()
	<-ctx.Done()
	m.mu.Lock()
	m.term = nil
	m.mu.Unlock()
	t.running.Wait()
}

// watch needs the lock.
func (m *Manager) watch(c *guarded) {
	ctx, stop := context.WithCancel(m.term.ctx)
	cluster := c.Cluster
	if c.stop = stop; c.requests != nil {
		m.term.running.Go(func() { c.requests.Run(ctx, func() { m.controller.Wake(cluster) }) })
	}
	m.term.running.Go(func() {
		defer c.access.forget()
		var checking sync.WaitGroup
		defer checking.Wait()
		if c.entry.APIServers.Kubeconfig.Path != "" {
			checking.Go(func() { c.access.checkGuest(ctx, c.servers, m.guestChecks) })
		}
		changed := func(object, version string) { m.controller.Changed(cluster, object, version) }
		c.namespace.Watch(ctx, changed, c.access.setWatch)
	})
}

// remove needs the lock.
func (m *Manager) remove(c *guarded) {
	c.stop()
	delete(m.guarded, c.Name)
	m.controller.Remove(c.Cluster)
}

func (m *Manager) onRecord(record *pb.Record) {
	var cluster string
	switch state := m.controller.Projection.Peek(record.GetStream()).Snapshot.(type) {
	case *pb.Revocation:
		cluster = state.GetCluster()
	case *pb.Approval:
		if state.GetRequester().GetKind() != pb.Actor_KIND_KUBERNETES_OBJECT || len(state.GetClusters()) == 0 {
			return
		}
		cluster = state.GetClusters()[0]
	default:
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	candidates := []*guarded{m.guarded[cluster]}
	if candidates[0] == nil { // its namespace may be guarded under another name now
		candidates = slices.Collect(maps.Values(m.guarded))
	}
	for _, c := range candidates {
		if c.requests != nil {
			c.requests.Wake()
		}
	}
}
