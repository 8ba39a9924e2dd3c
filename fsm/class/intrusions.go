package class

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/trust"
	"github.com/purser/purser/fsm/words"
	pb "github.com/purser/purser/proto/purser/v1"
)

// This file reports what an intruder may have done to the total bundle, the order and the agents.

// The reasons of these findings.
const (
	ReasonUnknownCA    = "UnknownCA"
	ReasonOrderAltered = "OrderAltered"
	ReasonReportForged = "ReportForged"
	ReasonAgentIgnores = "AgentIgnoresPurser"
	ReasonAgentSilent  = "AgentSilent"
	ReasonAgentProblem = "AgentProblem"
)

const (
	// silentAfter is three of an agent's renewals.
	silentAfter    = 3 * time.Hour
	maxNamedAgents = 5
)

// isTampering selects the findings that stay for driftShown, since Purser and its agents undo their causes at once.
func isTampering(f *pb.Finding) bool {
	return f.GetReason() == ReasonOrderAltered || f.GetReason() == ReasonReportForged
}

// IntrusionReasons lists them all.
var IntrusionReasons = []string{
	ReasonUnknownCA, ReasonOrderAltered, ReasonReportForged, ReasonAgentIgnores, ReasonAgentSilent, ReasonAgentProblem,
}

func isIntrusion(f *pb.Finding) bool { return slices.Contains(IntrusionReasons, f.GetReason()) }

// ReportIntrusions records a change in these findings while a revocation holds the class, or returns nil.
func ReportIntrusions(c *pb.Class, o trust.Observation, now time.Time) *fsm.Decision {
	d := decider{Observation: o, class: c, id: Events(c.GetId()), now: now}
	return d.reportChange(append(slices.DeleteFunc(slices.Clone(c.GetFindings()), isIntrusion), d.intrusions()...), nil)
}

func (d decider) intrusions() (found []*pb.Finding) {
	add := func(reason, message string) {
		if message != "" {
			found = append(found, &pb.Finding{Reason: reason, Message: message})
		}
	}
	roster := NewRoster(d.class, d.Observation)
	if unknown := d.Total.Certs.Where(func(ca *trust.Cert) bool { return roster.Unknown(ca.KeyID) }); len(unknown) > 0 {
		add(ReasonUnknownCA, DescribeUnknown(unknown, d.Total.ConfigMap))
	}
	add(ReasonOrderAltered, cmp.Or(d.Orders.Altered, d.stillShown(ReasonOrderAltered)))
	add(ReasonReportForged, cmp.Or(d.forgedReports(), d.stillShown(ReasonReportForged)))
	for _, replica := range d.APIServers.Replicas.GetReplicas() {
		switch a := d.AgentOf(replica); {
		case a == nil:
		case d.Ignores(a) != "":
			add(ReasonAgentIgnores, d.Ignores(a))
		case d.now.Sub(a.GetTime().AsTime()) > silentAfter:
			add(ReasonAgentSilent, fmt.Sprintf("agent %s has not reported since %s: run purser doctor",
				a.GetName(), a.GetTime().AsTime().Format(time.RFC3339)))
		case a.GetError() != "":
			add(ReasonAgentProblem, fmt.Sprintf("agent %s says: %s", a.GetName(), a.GetError()))
		case a.GetCredentialExpiring():
			add(ReasonAgentProblem, DescribeExpiry(a, d.now))
		}
	}
	return found
}

// DescribeExpiry says when an agent's credential expires, and how to renew it.
func DescribeExpiry(a *trust.Agent, now time.Time) string {
	verb, expiry := "expires", a.GetCredentialExpiry().AsTime()
	if !now.Before(expiry) {
		verb = "expired"
	}
	return fmt.Sprintf("the token or client certificate of agent %s %s at %s: "+
		"run purser init and purser node install again, or renew it in the agent's kubeconfig",
		a.GetName(), verb, expiry.Format(time.RFC3339))
}

func (d decider) forgedReports() string {
	forged := slices.DeleteFunc(slices.Clone(d.Agents), func(a trust.Agent) bool { return !a.Forged })
	if len(forged) == 0 {
		return ""
	}
	return fmt.Sprintf("ConfigMap %s had a report as %s that the node's key did not sign, and Purser ignored it: "+
		"find who wrote it, or compare the agent's nodeKeyFile with agents in the config", d.Spec.ReportsConfigMap(),
		words.List(forged, maxNamedAgents, ", ", func(a trust.Agent) string { return a.ID }))
}

func (d decider) stillShown(reason string) string {
	for _, f := range d.class.GetFindings() {
		if f.GetReason() == reason && d.now.Before(d.class.GetTamperTime().AsTime().Add(driftShown)) {
			return f.GetMessage()
		}
	}
	return ""
}
