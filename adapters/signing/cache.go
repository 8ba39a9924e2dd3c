package signing

import (
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/purser/purser/fsm/trust"
)

// A revocation takes some twenty steps, and reading all again for each would be most of its time.
// To decide on the look of a moment ago is the same as to have been slow, which each rule must bear anyway.
// With a shorter moment, a campaign would answer a busy API server with more reads.
const moment = time.Second

type version struct{ name, resourceVersion string }

// notices has the version at which each object was last heard of.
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

// Notice hears of a change to an object, or with no name to any, and reports whether that can change a look. Any goroutine may call it.
func (c *Class) Notice(name, resourceVersion string) bool {
	concerns := name == "" || name == c.spec.SignerSecret || name == c.spec.BundleConfigMap || name == c.spec.TotalBundleConfigMap ||
		strings.HasPrefix(name, trust.ProbeSecretPrefix+c.spec.Name) ||
		slices.ContainsFunc(c.spec.Leaves, func(leaf trust.LeafSpec) bool { return leaf.Secret == name })
	if !concerns {
		return false
	}
	if strings.HasPrefix(name, trust.ProbeSecretPrefix) && trust.LooksLikeLeaf(name) {
		c.probeList.set(time.Time{})
	}
	c.notices.mu.Lock()
	defer c.notices.mu.Unlock()
	if c.notices.latest == nil {
		c.notices.latest = map[string]string{}
	}
	c.notices.latest[name] = resourceVersion
	return true
}

// Keep offers the look to the class's next step. An effect that leaves it behind the cluster takes the offer back.
func (l *Snapshot) Cache() { l.class.kept = l }

// Kept returns the look that the last step has kept, once, if it was
// taken a moment ago, has the probes that are needed, and no change but its own has been heard of since.
// mine says that this stream took it.
func (c *Class) Cached(stream string, needs trust.Needs) (l *Snapshot, mine bool) {
	l = c.kept
	unread := func(fingerprint string) bool { return !l.hasRead(fingerprint) }
	if c.kept = nil; l == nil || c.env.Now().Sub(l.taken).Abs() > moment || slices.ContainsFunc(needs.Probes, unread) {
		return nil, false
	}
	for name, resourceVersion := range c.notices.take() {
		if resourceVersion == "" || !l.versions[version{name, resourceVersion}] {
			return nil, false
		}
	}
	mine, l.stream = l.stream == stream, stream
	l.addDrafts()
	return l, mine
}
