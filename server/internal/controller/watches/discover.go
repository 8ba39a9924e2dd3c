package watches

import (
	"context"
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
	guard *Manager
	stop  context.CancelFunc
	// These are guarded by the guard's lock.
	matching map[string]labels.Set
	// inherited names those that only the source before this one has seen.
	inherited map[string]labels.Set
	// unlisted says why its namespaces are not known. It is empty while they are.
	unlisted string
	failing  bool
}

// replaceSources keeps each source that the plan still has, with what it has found. It needs the lock.
func (g *Manager) replaceSources() {
	old := g.sources
	g.sources = nil
	for _, d := range g.plan.discover {
		i := slices.IndexFunc(old, func(s *source) bool { return s.selector == d.selector && s.client == d.client })
		if i < 0 {
			g.startDiscovery(d, inheritance(old, d))
			continue
		}
		old[i].discovery, g.sources = d, append(g.sources, old[i])
		old = slices.Delete(old, i, i+1)
	}
	for _, s := range old {
		s.stop()
	}
}

// inheritance returns what the same entry has found with its old kubeconfig. So a new one, even a bad one, drops no cluster.
func inheritance(old []*source, d discovery) map[string]labels.Set {
	found := map[string]labels.Set{}
	for _, s := range old {
		if s.selector == d.selector && s.client.Host() == d.client.Host() {
			maps.Copy(found, s.matching)
		}
	}
	return found
}

// startDiscovery needs the lock.
func (g *Manager) startDiscovery(d discovery, inherited map[string]labels.Set) {
	ctx, stop := context.WithCancel(g.ctx)
	s := &source{discovery: d, guard: g, stop: stop, matching: maps.Clone(inherited), inherited: inherited}
	s.unlisted = fmt.Sprintf("the namespaces that match %s are not listed yet", d.selector)
	g.sources = append(g.sources, s)
	g.noteUnlisted()
	g.running.Go(func() { d.client.WatchNamespaces(ctx, d.selector, s) })
}

// noteUnlisted needs the lock.
func (g *Manager) noteUnlisted() {
	var reasons []string
	for _, s := range g.sources {
		if s.unlisted != "" {
			reasons = append(reasons, s.unlisted)
		}
	}
	if g.node.Fleet.SetIncomplete(strings.Join(reasons, "; ")); len(reasons) == 0 {
		g.markListed()
	}
}

// AwaitDiscovery returns once each discovery has listed its namespaces, or after the limit.
func (g *Manager) AwaitDiscovery(limit time.Duration) {
	select {
	case <-g.listed.Done():
	case <-time.After(limit):
	}
}

func (s *source) Listed(err error) {
	s.guard.mu.Lock()
	defer s.guard.mu.Unlock()
	var unlisted string
	if err != nil {
		unlisted = fmt.Sprintf("the namespaces that match %s cannot be listed or watched: %v", s.selector, err)
	}
	if unlisted == s.unlisted || !slices.Contains(s.guard.sources, s) {
		return
	}
	if err != nil {
		s.guard.log.Warn().Str("selector", s.selector).Err(err).Msg("discovery is failing")
	} else if s.failing {
		s.guard.log.Info().Str("selector", s.selector).Msg("discovery works again")
	}
	if s.unlisted, s.failing = unlisted, err != nil; err == nil {
		for name := range s.inherited {
			delete(s.matching, name)
			s.guard.settle(name)
		}
		clear(s.inherited)
	}
	s.guard.noteUnlisted()
}

func (s *source) Matches(name string, set labels.Set) {
	s.guard.mu.Lock()
	defer s.guard.mu.Unlock()
	_, known := s.matching[name]
	s.matching[name] = set
	delete(s.inherited, name)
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
func (g *Manager) settle(name string) {
	if g.ctx.Err() != nil || slices.ContainsFunc(g.plan.clusters, func(e entry) bool { return e.Name == name }) {
		return
	}
	c, candidates := g.guarded[name], g.sources
	if c != nil && slices.Contains(g.sources, c.source) {
		candidates = slices.Concat([]*source{c.source}, g.sources)
	}
	switch i := slices.IndexFunc(candidates, func(s *source) bool { return s.wants(name) }); {
	case i >= 0:
		s := candidates[i]
		e := s.entry
		e.Cluster = s.ForNamespace(name, s.matching[name])
		if g.put(e, s); c == nil {
			g.log.Info().Str("cluster", name).Msg("discovered a cluster")
		}
	case c != nil:
		g.remove(c)
		g.log.Info().Str("cluster", name).Msg("no longer guarding a cluster")
	}
}
