package trust

import (
	"fmt"
	"slices"
	"strings"

	pb "github.com/purser/purser/proto/purser/v1"
)

// Orders is the state of the order in the cluster.
type Orders struct {
	// Current is nil unless the ConfigMap has an order for this cluster that Purser has signed.
	Current *pb.Order
	// Stale says that Current must be signed again: under a new key, or above a counter that an agent has seen.
	Stale bool
	// Altered says what someone else has done to the order, or is empty.
	Altered string
	// Keys are Purser's public keys: the present one, and then the retired ones.
	Keys []string
}

// Vouches is false for a CA that Purser's own order leaves out. After a restore, the order knows more than the log.
func (o Orders) Vouches(ca *Cert) bool {
	return o.Current == nil || o.Current.GetPlatformCas() || slices.Contains(o.Current.GetCas(), ca.Fingerprint)
}

// WriteOrder signs an order with the next counter, and puts it into its ConfigMap.
type WriteOrder struct {
	ConfigMap string
	Order     *pb.Order
	// Step names what needs the write, if that is not the class. Writes for different steps are no sign of a fight.
	Step string
}

func (e WriteOrder) String() string {
	if e.Step != "" {
		return fmt.Sprintf("write the agents' order for %s to ConfigMap %s", e.Step, e.ConfigMap)
	}
	return "write the agents' order to ConfigMap " + e.ConfigMap
}

// Agent is one report. Anyone who can write ConfigMaps can make one that is not Authenticated.
type Agent struct {
	*pb.AgentReport
	// ID is NAME.PORT.
	ID string
	// Forged says that the config has a key for the name, which has not signed the report.
	Authenticated, Forged bool
}

// AgentOf returns the agent beside a replica, or nil.
func (o Observation) AgentOf(replica *pb.Replica) *Agent {
	host, port := splitAddress(replica.GetAddress())
	serves := func(a Agent) bool {
		shortName, _, _ := strings.Cut(host, ".")
		return fmt.Sprint(a.GetApiServerPort()) == port && !o.isConfigured(a) &&
			(slices.Contains(a.GetHosts(), host) || slices.Contains(a.GetHosts(), shortName))
	}
	if spec := o.Spec.AgentAt(replica); spec != nil {
		serves = func(a Agent) bool {
			// Agents on one host may share a name. Otherwise a tunnel may give the replica another port.
			return a.GetName() == spec.Name && (fmt.Sprint(a.GetApiServerPort()) == port || o.countNamed(spec.Name) == 1)
		}
	}
	var found *Agent
	for i, a := range o.Agents {
		if !a.Forged && serves(a) && (found == nil || a.GetTime().AsTime().After(found.GetTime().AsTime())) {
			found = &o.Agents[i]
		}
	}
	return found
}

// AgentAt returns the configured agent of a replica, or nil.
func (s Spec) AgentAt(replica *pb.Replica) *AgentSpec {
	if i := slices.IndexFunc(s.Agents, func(a AgentSpec) bool { return a.Address == replica.GetAddress() }); i >= 0 &&
		replica.GetAddress() != "" {
		return &s.Agents[i]
	}
	return nil
}

func (o Observation) isConfigured(a Agent) bool {
	return slices.ContainsFunc(o.Spec.Agents, func(spec AgentSpec) bool { return spec.Name == a.GetName() })
}

func (o Observation) countNamed(name string) (n int) {
	for _, a := range o.Agents {
		if a.GetName() == name && !a.Forged {
			n++
		}
	}
	return n
}

func splitAddress(address string) (host, port string) {
	i := strings.LastIndex(address, ":")
	return strings.Trim(address[:max(i, 0)], "[]"), address[i+1:]
}

// Ignores says why an agent will not take Purser's orders, with the way out, or returns "".
func (o Observation) Ignores(a *Agent) string {
	const wayOut = "run purser init, in a directory that has this server's signing.key, and purser node install or, " +
		"for an agent that runs by flags, delete %s.state on its node and restart it"
	switch key := a.GetPurserKey(); {
	case key != "" && !slices.Contains(o.Orders.Keys, key):
		return fmt.Sprintf("agent %s follows another signing key (%.15s), and ignores Purser: "+wayOut,
			a.GetName(), key, a.GetOut())
	case a.GetCluster() != "" && a.GetCluster() != o.Spec.Cluster:
		return fmt.Sprintf("agent %s follows the orders for cluster %s, and ignores those for %s: "+wayOut,
			a.GetName(), a.GetCluster(), o.Spec.Cluster, a.GetOut())
	}
	return ""
}

// NoAgentMeans says why no agent can end a replica's sessions, with the way out, or returns "".
func (o Observation) NoAgentMeans(replica *pb.Replica) string {
	switch a := o.AgentOf(replica); {
	case a == nil:
		return "no agent reports for it (an agent needs this version of purser, deploy/agent-rbac.yaml, " +
			"deploy/systemd/purser-agent.service, and the replica's port as --apiserver-port; " +
			"if the cluster's config has agents, its name and key must be those)"
	case a.GetCannotEndSessions() != "":
		return fmt.Sprintf("agent %s cannot end sessions (%s)", a.GetName(), a.GetCannotEndSessions())
	default:
		return o.Ignores(a)
	}
}
