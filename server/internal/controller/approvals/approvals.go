// Package approvals has the approval rules in force, and the driver that expires approvals.
package approvals

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/approval"
	pb "github.com/purser/purser/proto/purser/v1"
	"github.com/purser/purser/server/internal/config"
	"github.com/purser/purser/server/internal/controller/clusters"
	"github.com/purser/purser/server/internal/engine"
	"github.com/purser/purser/server/internal/projection"
)

// Rules is the config's rules, applied to the clusters' current labels.
type Rules struct {
	fleet *clusters.Fleet

	mu    sync.RWMutex
	rules []config.ApprovalRule
}

// NewRules returns rules that hold nothing.
func NewRules(fleet *clusters.Fleet) *Rules { return &Rules{fleet: fleet} }

// Replace puts rules into force. No request is judged while relabel runs, so new rules never meet old labels.
func (r *Rules) Replace(rules []config.ApprovalRule, relabel func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.rules = rules
	relabel()
}

// Holds returns the actions by which rules hold the deeds of one request, and the shortest of those rules' expiries.
func (r *Rules) Holds(deeds []*pb.Deed) (actions []string, expireAfter time.Duration) {
	r.mu.RLock()
	defer r.mu.RUnlock()
	for _, rule := range r.rules {
		for _, deed := range deeds {
			if !r.selects(rule, deed.GetClusters()) {
				continue
			}
			for _, action := range deed.GetActions() {
				if slices.Contains(rule.Actions, action) {
					actions, expireAfter = append(actions, action), min(cmp.Or(expireAfter, rule.ExpireAfter), rule.ExpireAfter)
				}
			}
		}
	}
	slices.Sort(actions)
	return slices.Compact(actions), expireAfter
}

// selects is true where there are no labels to go by: for an account, and for a cluster that is not known now.
func (r *Rules) selects(rule config.ApprovalRule, names []string) bool {
	return len(names) == 0 || slices.ContainsFunc(names, func(name string) bool {
		cluster := r.fleet.Cluster(name)
		return cluster == nil || rule.Selector.Matches(cluster.Labels)
	})
}

// Driver expires approvals.
var Driver = engine.Driver{Observe: func(_ context.Context, req engine.Request) (engine.Observation, error) {
	a := projection.Read[*pb.Approval](req.Log, approval.Machine, req.ID)
	decide := func(_ fsm.Feedback, now time.Time) *fsm.Decision { return approval.Decide(a, now) }
	return engine.Observation{Decide: decide}, nil
}}
