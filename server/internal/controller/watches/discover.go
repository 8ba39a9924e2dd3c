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

// source is one running discover entry. It is a kube.NamespaceWatcher.
type source struct {
	discovery
	manager *Manager
	stop    context.CancelFunc
	// The Manager's lock protects these.
	matching map[string]labels.Set
	// inherited has the namespaces that the previous source found, and this source has not yet seen.
	inherited map[string]labels.Set
	// unlisted says why the namespaces are not known. It is empty once they are.
	unlisted string
	failing  bool
}

// replaceSources keeps each source that the plan still has, with what it has found. It needs the lock.
func (m *Manager) replaceSources() {
	old := m.sources
	m.sources = nil
	for _, d := range m.plan.discover {
		i := slices.IndexFunc(old, func(s *source) bool { return s.selector == d.selector && s.client == d.client })
		if i < 0 {
			m.startDiscovery(d, inheritance(old, d))
			continue
		}
		old[i].discovery, m.sources = d, append(m.sources, old[i])
		old = slices.Delete(old, i, i+1)
	}
	for _, s := range old {
		s.stop()
	}
}

// inheritance returns what the entry found with its old kubeconfig, so that even a bad new one drops no cluster.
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
func (m *Manager) startDiscovery(d discovery, inherited map[string]labels.Set) {
	ctx, stop := context.WithCancel(m.ctx)
	s := &source{discovery: d, manager: m, stop: stop, matching: maps.Clone(inherited), inherited: inherited}
	s.unlisted = fmt.Sprintf("the namespaces that match %s are not listed yet", d.selector)
	m.sources = append(m.sources, s)
	m.noteUnlisted()
	m.running.Go(func() { d.client.WatchNamespaces(ctx, d.selector, s) })
}

// noteUnlisted needs the lock.
func (m *Manager) noteUnlisted() {
	var reasons []string
	for _, s := range m.sources {
		if s.unlisted != "" {
			reasons = append(reasons, s.unlisted)
		}
	}
	if m.controller.Fleet.SetIncomplete(strings.Join(reasons, "; ")); len(reasons) == 0 {
		m.markListed()
	}
}

// AwaitDiscovery returns once each discovery has listed its namespaces, or after the limit.
func (m *Manager) AwaitDiscovery(limit time.Duration) {
	select {
	case <-m.listed.Done():
	case <-time.After(limit):
	}
}

func (s *source) Listed(err error) {
	s.manager.mu.Lock()
	defer s.manager.mu.Unlock()
	var unlisted string
	if err != nil {
		unlisted = fmt.Sprintf("the namespaces that match %s cannot be listed or watched: %v", s.selector, err)
	}
	if unlisted == s.unlisted || !slices.Contains(s.manager.sources, s) {
		return
	}
	if err != nil {
		s.manager.log.Warn().Str("selector", s.selector).Err(err).Msg("discovery is failing")
	} else if s.failing {
		s.manager.log.Info().Str("selector", s.selector).Msg("discovery works again")
	}
	if s.unlisted, s.failing = unlisted, err != nil; err == nil {
		for name := range s.inherited {
			delete(s.matching, name)
			s.manager.settle(name)
		}
		clear(s.inherited)
	}
	s.manager.noteUnlisted()
}

func (s *source) Matches(name string, set labels.Set) {
	s.manager.mu.Lock()
	defer s.manager.mu.Unlock()
	_, known := s.matching[name]
	s.matching[name] = set
	delete(s.inherited, name)
	s.manager.settle(name)
	if c := s.manager.guarded[name]; !known && (c == nil || c.source != s) {
		s.manager.log.Warn().Str("namespace", name).
			Msg("not guarding a namespace that matches, since another entry has it or its name")
	}
}

func (s *source) Gone(name string) {
	s.manager.mu.Lock()
	defer s.manager.mu.Unlock()
	delete(s.matching, name)
	s.manager.settle(name)
}

// wants is false for a namespace that the config lists under any name: two clusters would undo each other's writes.
func (s *source) wants(name string) bool {
	_, matches := s.matching[name]
	isConfigured := func(e entry) bool { return e.Namespace == name && e.client.Host() == s.client.Host() }
	return matches && !slices.ContainsFunc(s.manager.plan.clusters, isConfigured)
}

// settle assigns a cluster name to its current source, or else to the first source that wants it. It needs the lock.
func (m *Manager) settle(name string) {
	if m.ctx.Err() != nil || slices.ContainsFunc(m.plan.clusters, func(e entry) bool { return e.Name == name }) {
		return
	}
	c, candidates := m.guarded[name], m.sources
	if c != nil && slices.Contains(m.sources, c.source) {
		candidates = slices.Concat([]*source{c.source}, m.sources)
	}
	switch i := slices.IndexFunc(candidates, func(s *source) bool { return s.wants(name) }); {
	case i >= 0:
		s := candidates[i]
		e := s.entry
		e.Cluster = s.ForNamespace(name, s.matching[name])
		if m.put(e, s); c == nil {
			m.log.Info().Str("cluster", name).Msg("discovered a cluster")
		}
	case c != nil:
		m.remove(c)
		m.log.Info().Str("cluster", name).Msg("no longer guarding a cluster")
	}
}
