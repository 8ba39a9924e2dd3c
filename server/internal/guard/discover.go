package guard

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/labels"
)

// source is one discover entry at work. It is a kube.NamespaceWatcher.
type source struct {
	discovery
	guard *Guard
	// These are guarded by the guard's lock.
	matching map[string]labels.Set
	// unlisted says why its namespaces are not known yet. It is empty once they are.
	unlisted string
}

// startDiscovery needs the lock.
func (g *Guard) startDiscovery(d discovery) {
	s := &source{discovery: d, guard: g, matching: map[string]labels.Set{}}
	s.unlisted = fmt.Sprintf("the namespaces that match %s are not listed yet", d.selector)
	g.sources = append(g.sources, s)
	g.noteUnlisted()
	g.running.Go(func() { d.client.WatchNamespaces(g.ctx, d.selector, s) })
}

// noteUnlisted needs the lock.
func (g *Guard) noteUnlisted() {
	var reasons []string
	for _, s := range g.sources {
		if s.unlisted != "" {
			reasons = append(reasons, s.unlisted)
		}
	}
	if g.node.Fleet.SetIncomplete(strings.Join(reasons, "; ")); len(reasons) == 0 {
		close(g.listed)
	}
}

// AwaitDiscovery returns once each discovery has listed its namespaces, or after the limit.
func (g *Guard) AwaitDiscovery(limit time.Duration) {
	if len(g.plan.discover) == 0 {
		return
	}
	select {
	case <-g.listed:
	case <-time.After(limit):
	case <-g.ctx.Done():
	}
}

func (s *source) Listed(err error) {
	s.guard.mu.Lock()
	defer s.guard.mu.Unlock()
	if s.unlisted == "" {
		return
	}
	if s.unlisted = ""; err != nil {
		s.unlisted = fmt.Sprintf("the namespaces that match %s cannot be listed: %v", s.selector, err)
	}
	s.guard.noteUnlisted()
}

func (s *source) Matches(name string, set labels.Set) {
	s.guard.mu.Lock()
	defer s.guard.mu.Unlock()
	_, known := s.matching[name]
	s.matching[name] = set
	if s.guard.settle(name); !known && (s.guard.guarded[name] == nil || s.guard.guarded[name].source != s) {
		s.guard.log.Warn().Str("namespace", name).Msg("not guarding a namespace that matches, since another entry has it or its name")
	}
}

func (s *source) Gone(name string) {
	s.guard.mu.Lock()
	defer s.guard.mu.Unlock()
	delete(s.matching, name)
	s.guard.settle(name)
}

// wants is false for a namespace that the config lists under any name: two clusters would undo each other's writes.
func (s *source) wants(name string) bool {
	_, matches := s.matching[name]
	return matches && !slices.ContainsFunc(s.guard.plan.clusters, func(e entry) bool { return e.Namespace == name && e.client.Host() == s.client.Host() })
}

// settle gives a name to the entry that has it, else to the first that wants it. It needs the lock.
func (g *Guard) settle(name string) {
	switch c := g.guarded[name]; {
	case c == nil:
	case c.source == nil:
		return
	case c.source.wants(name):
		if set := c.source.ForNamespace(name, c.source.matching[name]).Labels; !maps.Equal(set, c.Labels) {
			c.Cluster = c.WithLabels(set)
			g.node.Fleet.Add(c.Cluster)
		}
		return
	default:
		g.remove(c)
		g.log.Info().Str("cluster", name).Msg("no longer guarding a cluster")
	}
	if i := slices.IndexFunc(g.sources, func(s *source) bool { return s.wants(name) }); i >= 0 && g.ctx.Err() == nil {
		s := g.sources[i]
		g.add(entry{s.ForNamespace(name, s.matching[name]), s.client, s.guarded, s.turns}, s)
		g.log.Info().Str("cluster", name).Msg("discovered a cluster")
	}
}
