package config

import "github.com/purser/purser/server/internal/files/yamlread"

// ApprovalRule is an entry of the approvals section.
type ApprovalRule struct{}

func (p *parser) approvalRule(v yamlread.Value) error { return v.Mapping(yamlread.Keys{}) }
