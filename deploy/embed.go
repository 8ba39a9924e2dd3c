// Package deploy holds the manifests that the binary applies or installs by itself.
package deploy

import _ "embed" // for go:embed

// RBAC has the namespace purser-system, and the server's rights.
//
//go:embed rbac.yaml
var RBAC string

// AgentRBAC has the agents' rights.
//
//go:embed agent-rbac.yaml
var AgentRBAC string

// NodeAgentUnit is the systemd unit that purser node install writes.
//
//go:embed systemd/purser-node-agent.service
var NodeAgentUnit string
