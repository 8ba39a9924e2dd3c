package guard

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
	"github.com/purser/purser/server/internal/fleet"
	"github.com/purser/purser/server/internal/node"
	"github.com/purser/purser/server/internal/requests"
)

const watchesASecond, watchesAtOnce = 50, 10

// Guard is the clusters of a running server.
type Guard struct {
	ctx  context.Context
	node *node.Node
	plan *Plan
	log  zerolog.Logger

	running sync.WaitGroup
	// newWatches keeps a large fleet from opening a connection for each at once.
	newWatches *rate.Limiter
	// listed is closed once each discovery has had its first list.
	listed chan struct{}

	mu      sync.Mutex
	guarded map[string]*guarded
	sources []*source
}

// guarded is one cluster, with the watches that serve it.
type guarded struct {
	*fleet.Cluster
	// source is nil for a cluster of the config.
	source   *source
	requests *requests.Controller
	stop     context.CancelFunc
}

// Start guards the plan's clusters until ctx ends. Call it before the engine runs,
// so that no revocation finds its cluster missing.
func Start(ctx context.Context, plan *Plan, n *node.Node, log zerolog.Logger) *Guard {
	g := &Guard{ctx: ctx, node: n, plan: plan, log: log, newWatches: rate.NewLimiter(watchesASecond, watchesAtOnce), listed: make(chan struct{}), guarded: map[string]*guarded{}}
	n.Ledger.Listen(g.onRecord)
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, e := range plan.clusters {
		g.add(e, nil)
	}
	for _, d := range plan.discover {
		g.startDiscovery(d)
	}
	return g
}

// Wait returns once the context has ended, and all watches with it.
func (g *Guard) Wait() {
	<-g.ctx.Done()
	g.running.Wait()
}

// add needs the lock.
func (g *Guard) add(e entry, from *source) {
	namespace := e.client.Namespace(e.Namespace)
	servers := namespace.APIServers(kube.Guest{Addresses: e.APIServers.Addresses, Config: e.guarded, KubeconfigSecret: e.APIServers.KubeconfigSecret})
	cluster := fleet.NewCluster(e.Name, e.Classes, namespace, servers, signing.Env{Entropy: pki.SystemEntropy{}, Now: time.Now, Turns: e.turns})
	cluster.Labels = e.Labels
	ctx, stop := context.WithCancel(g.ctx)
	c := &guarded{Cluster: cluster, source: from, stop: stop}
	g.guarded[e.Name] = c
	if e.WatchRequests {
		c.requests = requests.New(e.Name, cluster.ClassNames(), namespace, g.node.Ledger, g.log)
		cluster.RequestsProblem = c.requests.Problem
		g.running.Go(func() { c.requests.Run(ctx, func() { g.node.Wake(cluster) }) })
	}
	g.node.Add(cluster)
	g.running.Go(func() {
		// A watch begins with all that is there, so one that starts late misses nothing.
		if g.newWatches.Wait(ctx) == nil {
			namespace.Watch(ctx, func(object string) { g.node.Changed(cluster, object) })
		}
	})
}

// remove needs the lock.
func (g *Guard) remove(c *guarded) {
	c.stop()
	delete(g.guarded, c.Name)
	g.node.Remove(c.Cluster)
}

func (g *Guard) onRecord(record *pb.Record) {
	r, ok := g.node.Ledger.Peek(record.GetStream()).Snapshot.(*pb.Revocation)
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
