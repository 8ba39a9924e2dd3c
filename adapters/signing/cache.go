package signing

import (
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/purser/purser/fsm/trust"
)

// A revocation takes some twenty steps, and a fresh snapshot for each would be most of its time. Deciding on a recent
// snapshot is the same as being slow, which each rule must tolerate anyway.
const minLifetime, maxLifetime = time.Second, 10 * time.Second

// lifetime is how long a stream may reuse the snapshot. One that was slow to read lasts longer, or a campaign would
// answer a busy API server with more reads. One that a proof may rest on does not.
func (s *Snapshot) lifetime(stream string) time.Duration {
	if s.afterPrune && s.stream == stream {
		return minLifetime
	}
	return min(max(30*s.readTook, minLifetime), maxLifetime)
}

type version struct{ name, resourceVersion string }

// notices has the latest resourceVersion that a watch has reported for each object.
type notices struct {
	mu     sync.Mutex
	latest map[string]string
}

func (n *notices) take() map[string]string {
	n.mu.Lock()
	defer n.mu.Unlock()
	latest := n.latest
	n.latest = nil
	return latest
}

// Notice reports whether a changed object concerns the class, and if so remembers the change. An empty name stands for
// any object. Any goroutine may call Notice.
func (c *Class) Notice(name, resourceVersion string) bool {
	concerns := name == "" || name == c.spec.SignerSecret || name == c.spec.BundleConfigMap ||
		name == c.spec.TotalBundleConfigMap || name == c.spec.OrderConfigMap() || name == c.spec.ReportsConfigMap() ||
		name == c.spec.MountedConfigMap() || strings.HasPrefix(name, trust.ProbeSecretPrefix+c.spec.Name) ||
		slices.ContainsFunc(c.spec.Leaves, func(leaf trust.LeafSpec) bool { return leaf.Secret == name })
	if !concerns {
		return false
	}
	if strings.HasPrefix(name, trust.ProbeSecretPrefix) && trust.LooksLikeLeaf(name) {
		c.probeList.Store(0)
	}
	c.notices.mu.Lock()
	defer c.notices.mu.Unlock()
	if c.notices.latest == nil {
		c.notices.latest = map[string]string{}
	}
	c.notices.latest[name] = resourceVersion
	return true
}

// Cache offers the snapshot to the class's next step. An effect that makes the snapshot stale withdraws the offer.
func (s *Snapshot) Cache() { s.class.cached = s }

// Cached returns the previous step's snapshot, once. It returns nil if the snapshot is too old, lacks a needed probe,
// or if a watch has reported a change that the snapshot does not show. mine says that this stream took the snapshot.
func (c *Class) Cached(stream string, needs trust.Needs) (s *Snapshot, mine bool) {
	s = c.cached
	c.sentinels.closeUnlessOf(stream)
	unread := func(fingerprint string) bool { return !s.hasRead(fingerprint) }
	if c.cached = nil; s == nil || c.env.Now().Sub(s.taken).Abs() > s.lifetime(stream) ||
		slices.ContainsFunc(needs.Probes, unread) {
		return nil, false
	}
	for name, resourceVersion := range c.notices.take() {
		if resourceVersion == "" || !s.versions[version{name, resourceVersion}] {
			return nil, false
		}
	}
	mine, s.stream = s.stream == stream, stream
	s.addDrafts()
	return s, mine
}
