package diagnosis

import (
	"fmt"
	"slices"
	"time"

	"github.com/purser/purser/fsm/class"
	"github.com/purser/purser/fsm/trust"
	"github.com/purser/purser/fsm/words"
	pb "github.com/purser/purser/proto/purser/v1"
)

// Cluster is what was examined of one cluster.
type Cluster struct {
	Name    string
	Classes []Class
	// Access has what is wrong with Purser's own access now.
	Access []*pb.Finding
	// Ping is in the report of each live agent, as the first class has read them.
	Ping        string
	PingFailure error
	// Canary has the replicas' verdicts on trust.Canary, and Blocks the blocks that have not ended.
	Canary trust.Verdicts
	Blocks []*pb.Block
}

// Class is what was examined of one class.
type Class struct {
	// State is nil for a class with no records, and Observation for one that could not be read.
	State       *pb.Class
	Observation *trust.Observation
	Preview     *pb.Preview
}

// harmless has the findings that keep no revocation from finishing.
var harmless = []string{
	"RevokedKeyRemoved", "RequestsNotServed", "CredentialExpiring", "KubeconfigUnusable",
	class.ReasonOrderAltered, class.ReasonReportForged, class.ReasonAgentProblem,
}

// Diagnose checks the cluster.
func (cluster Cluster) Diagnose(now time.Time) *pb.Diagnosis {
	c := &checks{cluster: cluster.Name}
	c.findings("access", cluster.Access)
	if cluster.PingFailure != nil {
		c.add(Failed, "agents", fmt.Sprintf("cannot ping the agents: %v", cluster.PingFailure))
	} else if first := cluster.Classes[0]; first.Observation != nil {
		for _, replica := range first.Preview.GetReplicas() {
			if replica.GetPod() == "" {
				c.agent(first, replica, cluster.Ping, now)
			}
		}
	}
	if o := cluster.Classes[0].Observation; o != nil {
		c.blocks(cluster, *o)
	}
	if first := cluster.Classes[0].State; first != nil && first.GetLastDrill() == nil {
		c.add(Warning, "drill", "no drill has shown that each replica loads a changed bundle: run purser doctor --drill")
	}
	for _, each := range cluster.Classes {
		c.class(each)
	}
	return Of(c.all)
}

func (c *checks) findings(subject string, findings []*pb.Finding) {
	for _, f := range findings {
		switch {
		case f.GetReason() == class.ReasonAgentSilent: // the ping decides
		case slices.Contains(harmless, f.GetReason()):
			c.add(Warning, subject, f.GetMessage())
		default:
			c.add(Failed, subject, f.GetMessage())
		}
	}
}

func (c *checks) class(each Class) {
	p, subject := each.Preview, "class "+each.Preview.GetSignerClass()
	if p.GetRejection() != "" {
		c.add(Failed, subject, "a revocation would be rejected: "+p.GetRejection())
	}
	for _, why := range slices.Concat(p.GetBlockers(), p.GetMissingRights(), p.GetPurserExposed()) {
		c.add(Failed, subject, why)
	}
	c.findings(subject, each.State.GetFindings())
	if p.GetRejection() == "" && len(p.GetBlockers()) == 0 {
		c.add(OK, subject, "Purser may make each write, and the signer is accepted by "+
			words.Count(len(p.GetReplicas()), "replica"))
	}
	for _, warning := range p.GetWarnings() {
		if warning != p.GetOtherClassesExposed() { // true of each healthy cluster with two classes
			c.add(Warning, subject, warning)
		}
	}
	if running := class.Ahead(each.State); running != "" {
		c.add(Warning, subject, fmt.Sprintf("revocation %s is running: see purser revocation explain %[1]s", running))
	}
	if drill := each.State.GetLastDrill(); drill.GetFailure() != "" {
		c.add(Warning, "drill", fmt.Sprintf("the last drill failed at %s, so run purser doctor --drill: %s",
			drill.GetEndTime().AsTime().Format(time.RFC3339), drill.GetFailure()))
	}
	if each.Observation != nil {
		c.keys(subject, each.State, *each.Observation)
	}
}

func (c *checks) keys(subject string, state *pb.Class, o trust.Observation) {
	secret := "the signer's key in Secret " + o.Signer.Secret
	switch {
	case !o.Signer.Usable():
	case !o.APIServers.HoldsSigner:
		c.add(OK, subject, "its Secrets are not in the guarded cluster")
	case o.Spec.Delegated:
		c.add(Warning, subject, secret+" is the platform's, and is in the clear in the guarded cluster: "+
			"after a leak, revoke twice")
	case o.Spec.ClearKey:
		c.add(Warning, subject, secret+" is in the clear, so whoever reads it can make any credential: "+
			"take sealKey: false out of the config, and revoke the class once")
	case o.Signer.Seal != trust.Sealed || class.HasExposedSigner(state, o.Total):
		c.add(Warning, subject, fmt.Sprintf("%s has been in the clear, or under a replaced key, and may have been read: "+
			"run purser revoke --cluster %s --class %s once", secret, o.Spec.Cluster, o.Spec.Name))
	default:
		c.add(OK, subject, secret+" is sealed")
	}
}
