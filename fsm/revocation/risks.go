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
	riskDelegatedAuth = "DelegatedAuthentication"
	maxNamedCAs       = 50
)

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
	add("RunningWatches", "A watch opened with an old certificate keeps streaming, Secrets included. "+
		"Only a restart of the API servers ends it.")
	add("CreatedCredentials", "Tokens, role bindings and workloads that were created with an old certificate stay. "+
		"Look for them in the cluster's audit log.")
	if d.APIServers.HoldsSigner {
		add("SignerInGuardedCluster", "Secret %s/%s is in the guarded cluster, so a running watch may have read the new "+
			"key. Restart the API servers, then revoke again.", d.Spec.Namespace, d.Signer.Secret)
	}
	isOtherCA := func(c *trust.Cert) bool {
		isWitness := func(of *pb.Class) bool { return class.IsWitness(of, c.KeyID) }
		return c.KeyID != d.Signer.Cert.KeyID && !isWitness(d.Class) && !slices.ContainsFunc(d.Siblings, isWitness)
	}
	if others := d.Total.Certs.Where(isOtherCA); len(others) > 0 {
		add("OtherAuthorities", "Certificates from the other CAs in ConfigMap %s still work: %s.",
			d.Total.ConfigMap, d.nameCAs(others))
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
