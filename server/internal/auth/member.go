package auth

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/labels"
)

func (p permit) isMember() bool { return p.GetRole() == Member }

// BesidesMember returns the reach of the grants that are not a member's.
func (r Reach) BesidesMember() Reach {
	return Reach{r.caller, slices.DeleteFunc(slices.Clone(r.permits), permit.isMember)}
}

// Membership is a member's grants for one class of one cluster.
type Membership []permit

// Membership returns nil if the caller is no member of the class in a cluster with these labels.
func (r Reach) Membership(set labels.Set, class string) (m Membership) {
	for _, p := range r.permits {
		if p.isMember() && p.coversCluster(set) && slices.Contains(p.GetClasses(), class) {
			m = append(m, p)
		}
	}
	return m
}

// Groups returns the Kubernetes groups of all the grants, sorted.
func (m Membership) Groups() (groups []string) {
	for _, p := range m {
		groups = append(groups, p.GetKubernetesGroups()...)
	}
	slices.Sort(groups)
	return slices.Compact(groups)
}

// MaxTTL returns the longest lifetime of a credential with these groups. No group outlasts every grant that gives it.
func (m Membership) MaxTTL(groups []string) time.Duration {
	longest := func(gives func(permit) bool) (ttl time.Duration) {
		for _, p := range m {
			if gives(p) {
				ttl = max(ttl, p.GetMaxTtl().AsDuration())
			}
		}
		return ttl
	}
	ttl := longest(func(permit) bool { return true })
	for _, group := range groups {
		ttl = min(ttl, longest(func(p permit) bool { return slices.Contains(p.GetKubernetesGroups(), group) }))
	}
	return ttl
}
