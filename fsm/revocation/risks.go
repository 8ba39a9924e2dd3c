package revocation

import (
	"fmt"
	"slices"

	"github.com/purser/purser/fsm/class"
	"github.com/purser/purser/fsm/trust"
	"github.com/purser/purser/fsm/words"
	pb "github.com/purser/purser/proto/purser/v1"
)

const (
	riskDelegatedAuth  = "DelegatedAuthentication"
	riskRunningWatches = "RunningWatches"
	riskSignerExposed  = "SignerInGuardedCluster"
	riskOtherLeaves    = "OtherClassesExposed"
	riskPurserExposed  = "PurserInGuardedCluster"

	maxNamedCAs = 50
)

// Caveats returns the risks by which a holder may still be in the cluster. They belong in a result's first line.
func Caveats(r *pb.Revocation) (caveats []*pb.Risk) {
	for _, reason := range []string{
		riskPurserExposed, riskRequestServed, riskRunningWatches, riskSignerExposed, riskOtherLeaves,
	} {
		if i := slices.IndexFunc(r.GetRisks(), func(risk *pb.Risk) bool { return risk.GetReason() == reason }); i >= 0 {
			caveats = append(caveats, r.GetRisks()[i])
		}
	}
	return caveats
}

// SessionsRemain reports whether a Revoked revocation has left sessions open.
func SessionsRemain(r *pb.Revocation) bool { return hasRisk(r, riskRunningWatches) }

// WayBack says how a holder may get back in although sessions have ended, or returns "". Other classes do not count.
func WayBack(r *pb.Revocation) string {
	for _, risk := range Caveats(r) {
		if risk.GetReason() != riskRunningWatches && risk.GetReason() != riskOtherLeaves {
			return risk.GetMessage()
		}
	}
	return ""
}

func hasRisk(r *pb.Revocation, reason string) bool {
	return slices.ContainsFunc(r.GetRisks(), func(risk *pb.Risk) bool { return risk.GetReason() == reason })
}

func delegatedAuthRisk(denied trust.Denied) *pb.Risk {
	return &pb.Risk{Reason: riskDelegatedAuth, Message: fmt.Sprintf(
		"kube-controller-manager, kube-scheduler and aggregated API servers may still accept the old certificates. "+
			"Remove the old signers from client-ca-file in ConfigMap kube-system/extension-apiserver-authentication. "+
			"Purser could not: %s", denied)}
}

// risks lists what outlives this revocation.
func (d decider) risks(answers *trust.Answers, census trust.Census) (risks []*pb.Risk) {
	add := func(reason, format string, args ...any) {
		risks = append(risks, &pb.Risk{Reason: reason, Message: fmt.Sprintf(format, args...)})
	}
	if remain := d.remainingSessions(); remain != "" {
		add(riskRunningWatches, "%s A watch or an exec that was opened with an old certificate keeps running, "+
			"and can read Secrets.", remain)
	}
	add("CreatedCredentials", "Tokens, role bindings and workloads that were created with an old certificate stay. "+
		"Look for them in the cluster's audit log.")
	risks = append(risks, d.exposures()...)
	if Disputed(d.r) {
		add("ReportedEarly", "%s. The old certificates worked for longer than the request object's status says.",
			d.r.GetReportCheck().GetContradiction())
	}
	d.requestRisks(add)
	isOtherCA := func(c *trust.Cert) bool {
		isWitness := func(of *pb.Class) bool { return class.IsWitness(of, c.KeyID) }
		return c.KeyID != d.Signer.Cert.KeyID && !isWitness(d.Class) && !slices.ContainsFunc(d.Siblings, isWitness) &&
			!d.roster.Unknown(c.KeyID)
	}
	if others := d.Total.Certs.Where(isOtherCA); len(others) > 0 {
		add("OtherAuthorities", "Certificates from the other CAs in ConfigMap %s still work: %s.",
			d.Total.ConfigMap, d.nameCAs(others))
	}
	if unknown := d.unknownCAs(); len(unknown) > 0 {
		add(class.ReasonUnknownCA, "No replica trusts it, but %s.", class.DescribeUnknown(unknown, d.Total.ConfigMap))
	}
	if census.Unsure != "" {
		add("ReplicasUncounted", "Purser could not check that its list of replicas is complete: %s", census.Unsure)
	}
	for _, replica := range census.Lapsed {
		add("ReplicaSilent", "An API server is known only by its Lease, and was not asked: %s. "+
			"If it runs again, it accepts the old certificates until it has the new bundle.", replica)
	}
	if d.APIServers.Unverified {
		add("ReplicasUnverified",
			"The kubeconfig has insecure-skip-tls-verify, so nothing shows that the answers came from the real replicas.")
	}
	d.reachRisks(answers.Inspection.DelegatedAuth.CAs(), add)
	return risks
}

func (d decider) nameCAs(cas trust.Certs) string {
	return words.List(cas, maxNamedCAs, "; ", func(c *trust.Cert) string {
		if sibling := class.SiblingOf(d.Observation.Observation, c.KeyID); sibling != nil {
			return c.String() + " of class " + sibling.GetName()
		}
		return c.String()
	})
}

// remainingSessions returns "" if all have ended.
func (d decider) remainingSessions() string {
	open := trust.KubeAPIServers(d.r.GetReplicaSet())
	if d.r.GetSessions().GetFinished() {
		open = nil
		for _, end := range openSessions(d.r) {
			open = append(open, end.GetReplica())
		}
	}
	switch {
	case d.r.GetScope().GetSessionPolicy() == policyLeave:
		return "This routine rotation does not stop a holder, since open sessions remain: after a leak, " +
			"revoke without --routine."
	case len(open) == 0:
		return ""
	}
	return fmt.Sprintf("Open sessions remain until you restart %s.", words.Join(open, ", ", trust.ReplicaName))
}
