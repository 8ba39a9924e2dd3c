package signing

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/purser/purser/fsm/trust"
)

// This file follows each version of a bundle, since a replica may load one that no snapshot has seen.

const (
	// maxRevisions bounds a history. If a history is lost, the proof needs a witness.
	maxRevisions  = 256
	replayTimeout = 2 * time.Second
)

func (c *Class) revision(configMap *corev1.ConfigMap) trust.Revision {
	certs, _ := c.parseBundle(configMap)
	return trust.Revision{Version: configMap.ResourceVersion, Keys: certs.KeyIDs()}
}

// follow brings a bundle's history up to the version that was read, and drops what is before since.
func (c *Class) follow(ctx context.Context, configMap *corev1.ConfigMap, since string) {
	history, now := c.histories[configMap.Name], c.revision(configMap)
	if i := slices.IndexFunc(history, func(r trust.Revision) bool { return r.Version == since }); i >= 0 {
		history = history[i:]
	} else if since != "" {
		history = []trust.Revision{{Version: since}}
	}
	switch {
	case len(history) > 0 && history[len(history)-1].Version == now.Version:
	case since == "" || now.Version == "" || len(history) > maxRevisions:
		history = []trust.Revision{now}
	default:
		history = c.replay(ctx, configMap.Name, slices.Clip(history), now)
	}
	c.histories[configMap.Name] = history
}

func (c *Class) replay(ctx context.Context, name string, past []trust.Revision, now trust.Revision) []trust.Revision {
	ctx, cancel := context.WithTimeout(ctx, replayTimeout)
	defer cancel()
	last, whole := past[len(past)-1], past
	resume := func() error {
		return c.objects.ReplayConfigMap(ctx, name, whole[len(whole)-1].Version, now.Version, func(m *corev1.ConfigMap) {
			whole = append(whole, c.revision(m))
		})
	}
	err := resume()
	if err != nil && !apierrors.IsResourceExpired(err) && whole[len(whole)-1].Version != now.Version {
		err = resume() // an agent may just have closed the connection
	}
	switch merged := c.spec.Delegated && name == c.spec.TotalBundleConfigMap || name == c.spec.MountedConfigMap(); {
	case err == nil:
		return whole
	case apierrors.IsResourceExpired(err) && merged && last.Keys != nil && !slices.Equal(last.Keys, now.Keys):
		// A busy API server compacts its history within minutes, and a kubelet may take that long to deliver a witness. If
		// the platform's merge that removes the witness called for another witness, this would never end. So the gap counts
		// as one write.
		return append(past, now)
	}
	return []trust.Revision{now}
}

// wrote adds a write of the class's own, which needs no replay.
func (c *Class) wrote(from string, configMap *corev1.ConfigMap) {
	history := c.histories[configMap.Name]
	if len(history) == 0 || len(history) > maxRevisions || history[len(history)-1].Version != from {
		history = []trust.Revision{{Version: from}}
	}
	c.histories[configMap.Name] = append(slices.Clip(history), c.revision(configMap))
	if watch := &c.delegatedAuth; configMap.Name == c.spec.TotalBundleConfigMap && watch.total == from {
		watch.total = configMap.ResourceVersion
	}
}
