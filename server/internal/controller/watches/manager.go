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

// Manager is the clusters of a running server.
type Manager struct {
	ctx  context.Context
	node *controller.Controller
	log  zerolog.Logger

	running sync.WaitGroup
	// guestChecks paces the checks of all apiServers.kubeconfig files.
	guestChecks *rate.Limiter
	// listed ends once each discovery has had its first list.
	listed     context.Context
	markListed context.CancelFunc

	mu      sync.Mutex
	plan    *Plan
	guarded map[string]*guarded
	sources []*source
	// stopFollowing ends the following of the plan's kubeconfigs.
	stopFollowing context.CancelFunc
	// term is nil unless this replica leads.
	term *term
}

// term is the time for which a replica leads, with the watches that it has started.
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
func Start(ctx context.Context, plan *Plan, n *controller.Controller, log zerolog.Logger) *Manager {
	g := &Manager{ctx: ctx, node: n, log: log, guarded: map[string]*guarded{}, stopFollowing: func() {}}
	g.guestChecks = rate.NewLimiter(guestChecksASecond, 1)
	g.listed, g.markListed = context.WithCancel(ctx)
	n.Projection.Listen(g.onRecord)
	g.Replace(plan)
	return g
}

// Replace goes over to another plan. A cluster whose entry is the same is not disturbed, and one that
// both plans list is never missing.
func (g *Manager) Replace(plan *Plan) {
	g.mu.Lock()
	g.stopFollowing()
	g.mu.Unlock()
	for _, k := range plan.kept {
		k.Reload()
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.ctx.Err() != nil {
		return
	}
	g.plan = plan
	g.apply()
	g.follow()
}

// apply puts the plan into force, on the clients that its kubeconfigs have now. It needs the lock.
func (g *Manager) apply() {
	g.plan.takeClients()
	g.replaceSources()
	names := slices.Collect(maps.Keys(g.guarded))
	for _, s := range g.sources {
		names = slices.AppendSeq(names, maps.Keys(s.matching))
	}
	for _, e := range g.plan.clusters {
		g.put(e, nil)
	}
	for _, name := range names {
		g.settle(name)
	}
	g.noteUnlisted()
}

// put guards a cluster, in place of any of its name. It needs the lock.
func (g *Manager) put(e entry, from *source) {
	c := g.guarded[e.Name]
	switch {
	case c == nil:
		g.add(e, from)
	case !c.entry.same(e):
		c.stop()
		g.add(e, from)
	default:
		if c.source = from; !maps.Equal(e.Labels, c.Labels) {
			c.Cluster = c.WithLabels(e.Labels)
			g.node.Fleet.Add(c.Cluster)
		}
	}
}

// Wait returns once the context has ended, and discovery with it.
func (g *Manager) Wait() {
	<-g.ctx.Done()
	g.mu.Lock() // whoever has it now may still start a watch
	g.markListed()
	g.mu.Unlock()
	g.running.Wait()
}

// add needs the lock.
func (g *Manager) add(e entry, from *source) {
	namespace := e.client.Namespace(e.Namespace).WithRights(e.rights)
	servers := namespace.APIServers(kube.Guest{Addresses: e.APIServers.Addresses, Credentials: e.guestClient, KubeconfigSecret: e.APIServers.KubeconfigSecret})
	cluster := clusters.NewCluster(e.Name, e.Classes, namespace, servers, signing.Env{Entropy: pki.SystemEntropy{}, Now: time.Now, Turns: e.management.turns})
	a := &access{management: e.management.Kubeconfig, guest: e.guest.Kubeconfig, log: g.log.With().Str("cluster", e.Name).Logger()}
	a.changed = func() { g.node.Wake(cluster) }
	cluster.Labels, cluster.AccessFindings, cluster.AmendFindings = e.Labels, a.findings, a.amend
	c := &guarded{Cluster: cluster, entry: e, source: from, namespace: namespace, servers: servers, access: a, stop: func() {}}
	g.guarded[e.Name] = c
	if e.WatchRequests {
		c.requests = requests.New(e.Name, cluster.ClassNames(), namespace, g.node.Projection, g.log)
		cluster.RequestsProblem = c.requests.Problem
	}
	if g.node.Add(cluster); g.term != nil {
		g.watch(c)
	}
}

// Lead watches the clusters' objects, and serves their request objects, until ctx ends. Only one replica may do that.
func (g *Manager) Lead(ctx context.Context) {
	t := &term{ctx: ctx}
	g.mu.Lock()
	g.term = t
	for _, c := range g.guarded {
		g.watch(c)
	}
	g.mu.Unlock()
	<-ctx.Done()
	g.mu.Lock()
	g.term = nil
	g.mu.Unlock()
	t.running.Wait()
}

// watch needs the lock.
func (g *Manager) watch(c *guarded) {
	ctx, stop := context.WithCancel(g.term.ctx)
	cluster := c.Cluster
	if c.stop = stop; c.requests != nil {
		g.term.running.Go(func() { c.requests.Run(ctx, func() { g.node.Wake(cluster) }) })
	}
	g.term.running.Go(func() {
		defer c.access.forget()
		var checking sync.WaitGroup
		defer checking.Wait()
		if c.entry.APIServers.Kubeconfig.Path != "" {
			checking.Go(func() { c.access.checkGuest(ctx, c.servers, g.guestChecks) })
		}
		c.namespace.Watch(ctx, func(object, version string) { g.node.Changed(cluster, object, version) }, c.access.setWatch)
	})
}

// remove needs the lock.
func (g *Manager) remove(c *guarded) {
	c.stop()
	delete(g.guarded, c.Name)
	g.node.Remove(c.Cluster)
}

func (g *Manager) onRecord(record *pb.Record) {
	r, ok := g.node.Projection.Peek(record.GetStream()).Snapshot.(*pb.Revocation)
	if !ok {
		return
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	candidates := []*guarded{g.guarded[r.GetCluster()]}
	if candidates[0] == nil { // its namespace may be guarded under another name now
		candidates = slices.Collect(maps.Values(g.guarded))
	}
	for _, c := range candidates {
		if c.requests != nil {
			c.requests.Wake()
		}
	}
}
