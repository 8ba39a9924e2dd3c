package account

import (
	"slices"
	"strings"
)

// This file changes a resource's fate for the sake of another.

// references returns each way in which an owner may name a resource.
func (j *judge) references(v *verdict) []Reference {
	service, ids := j.Kinds[v.GetKind()].Service, []string{v.GetId(), v.GetName()}
	if arn := strings.SplitN(v.GetId(), ":", 6); v.GetKind() == KindOther && len(arn) == 6 {
		service, ids[1] = arn[2], arn[5][strings.LastIndexAny(arn[5], ":/")+1:]
	}
	var all []Reference
	for _, id := range slices.Compact(ids) {
		all = append(all, Reference{service, id})
	}
	return all
}

// takesMembers reports whether removing a resource removes its members.
func (j *judge) takesMembers(v *verdict) bool {
	return v.GetKind() == KindStack || j.Kinds[v.GetKind()].Respawns
}

// followOwners lets what belongs to a stack, a cluster or the like stay with it.
func (j *judge) followOwners(all []*verdict) {
	byReference := map[Reference][]*verdict{}
	for _, v := range all {
		for _, reference := range j.references(v) {
			byReference[reference] = append(byReference[reference], v)
		}
	}
	members := func(owner *verdict) (found []*verdict) {
		for _, reference := range owner.Members {
			found = append(found, byReference[reference]...)
		}
		return only(found, func(m *verdict) bool { return m != owner && near(owner, m) })
	}
	spareOwners(only(all, j.takesMembers), members)
	for _, stack := range only(all, func(v *verdict) bool { return v.GetKind() == KindStack && v.fate == FateDelete }) {
		for _, m := range only(members(stack), func(m *verdict) bool { return m.reason == reasonUndated }) {
			m.fate, m.reason = FateDelete, "it belongs to "+ResourceName(stack.AwsResource)
		}
	}
	staying := only(all, func(v *verdict) bool { return v.fate != FateDelete })
	for ; len(staying) > 0; staying = staying[1:] {
		owner := staying[0]
		for _, m := range members(owner) {
			if !m.settled && m.fate != FateKeep && m.fate != owner.fate {
				m.fate, m.reason = owner.fate, "it belongs to "+ResourceName(owner.AwsResource)
				m.newcomer, staying = m.fate == FateKeep, append(staying, m)
			}
		}
	}
}

// spareOwners puts up for review each owner that has taken in something that stays, at any depth.
func spareOwners(owners []*verdict, members func(*verdict) []*verdict) {
	stays := func(m *verdict) bool { return m.fate == FateKeep || m.settled && m.fate != FateDelete }
	for changed := true; changed; {
		changed = false
		for _, owner := range only(owners, func(v *verdict) bool { return v.fate == FateDelete && !v.settled }) {
			if found := only(members(owner), stays); len(found) > 0 {
				owner.fate, owner.reason = FateReview, "deleting it would delete "+ResourceName(found[0].AwsResource)
				owner.settled, found[0].shields, changed = true, true, true
			}
		}
	}
}

// near reports whether one resource could use the other.
func near(a, b *verdict) bool {
	return a.GetRegion() == b.GetRegion() || a.GetRegion() == "" || b.GetRegion() == ""
}

// spareRetained leaves what a rule that stays would put back into the Recycle Bin.
func (j *judge) spareRetained(all []*verdict) {
	rules := only(all, func(v *verdict) bool { return v.GetKind() == KindRecycleBinRule && v.fate != FateDelete })
	for _, rule := range rules {
		for _, v := range all {
			if j.Kinds[v.GetKind()].Recycled && v.fate == FateDelete && !v.settled && near(v, rule) {
				v.fate, v.reason, rule.shields = FateReview, ResourceName(rule.AwsResource)+" retains it", true
			}
		}
	}
}

// spareOrphans leaves what may belong to a stack that AWS does not let Purser list. Access goes regardless.
func (j *judge) spareOrphans(all []*verdict) {
	for _, g := range j.Gaps {
		if g.Kind != KindStack || transient(g.Err) || j.excused(g) {
			continue
		}
		for _, v := range all {
			if v.fate == FateDelete && !v.settled && j.Kinds[v.GetKind()].Stage != StageAccess &&
				(v.GetRegion() == "" || v.GetRegion() == g.Region) {
				v.fate, v.reason = FateReview, "it may belong to a stack in "+g.Region+", which Purser may not list"
			}
		}
	}
}
