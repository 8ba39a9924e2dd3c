package config

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/purser/purser/fsm/approval"
	"github.com/purser/purser/server/internal/files/yamlread"
)

const (
	defaultApprovalExpiry = time.Hour
	maxApprovalExpiry     = 7 * 24 * time.Hour
)

// ApprovalRule is an entry of the approvals section.
type ApprovalRule struct {
	Actions []string
	// Selector matches every cluster if the rule has none.
	Selector    labels.Selector
	ExpireAfter time.Duration
}

func (p *parser) approvalRule(v yamlread.Value) error {
	rule := ApprovalRule{ExpireAfter: defaultApprovalExpiry}
	var selector string
	err := cmp.Or(v.Mapping(yamlread.Keys{
		"actions":         set(&rule.Actions, yamlread.OneOf(approval.Actions...)),
		"clusterSelector": yamlread.Text(&selector, selecting(noClusterSelector)),
		"expireAfter":     yamlread.Duration(&rule.ExpireAfter, time.Second, maxApprovalExpiry),
	}), refuseNull(v, "clusterSelector", noClusterSelector))
	switch {
	case err != nil:
		return err
	case len(rule.Actions) == 0:
		return v.Errorf("actions is required: one or more of %s", strings.Join(approval.Actions, ", "))
	case selector != "" && slices.Equal(rule.Actions, []string{approval.CloseAccount}):
		return v.Errorf("an account is in no cluster, so the rule would hold every close: take clusterSelector out")
	}
	rule.Selector, err = labels.Parse(selector)
	p.config.Approvals = append(p.config.Approvals, rule)
	return err
}
