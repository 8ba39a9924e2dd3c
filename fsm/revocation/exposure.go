package revocation

import (
	"fmt"
	"slices"
	"strings"

	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/class"
	"github.com/purser/purser/fsm/trust"
	pb "github.com/purser/purser/proto/purser/v1"
)

// This file is about what else a holder could read, where the Secrets are in the guarded cluster.

func (d decider) exposures() (risks []*pb.Risk) {
	add := func(reason, message string) { risks = append(risks, &pb.Risk{Reason: reason, Message: message}) }
	if d.APIServers.HostsPurser && !hasRisk(d.r, riskPurserExposed) {
		add(riskPurserExposed, purserExposed("Purser's own pod runs"))
	}
	if !d.APIServers.HoldsSigner || d.r.GetScope().GetSessionPolicy() == policyLeave {
		return risks
	}
	if !withholds(d.r) {
		add(riskSignerExposed, fmt.Sprintf("Secret %s/%s is in the guarded cluster, so an open session may have read "+
			"the new key or leaves. Once sessions have ended, revoke again.", d.Spec.Namespace, d.Signer.Secret))
	}
	if exposed := d.exposedClasses(); exposed != "" {
		add(riskOtherLeaves, exposed)
	}
	return risks
}

func purserExposed(what string) string {
	return what + " in the guarded cluster, so a holder who was cluster-admin may have Purser's keys, and can then " +
		"still get in. Move Purser out of the cluster, run purser replace-key, and revoke each class again."
}

// ownKeyRisk returns nil unless the scan has found Purser's signing key in the guarded cluster.
func (d decider) ownKeyRisk(scan *trust.Scan) *pb.Risk {
	if scan.PurserKey == "" || !d.APIServers.HoldsSigner {
		return nil
	}
	what := fmt.Sprintf("Purser's signing key is in Secret %s/%s", d.Spec.Namespace, scan.PurserKey)
	return &pb.Risk{Reason: riskPurserExposed, Message: purserExposed(what)}
}

// exposedClasses names the other classes' keys that the holder could read, with the command that ends them, or
// returns "".
func (d decider) exposedClasses() string {
	var secrets []string
	classes := []string{d.Spec.Name}
	for _, spec := range d.SiblingSpecs {
		var c *pb.Class
		if i := slices.IndexFunc(d.Siblings, func(c *pb.Class) bool { return c.GetName() == spec.Name }); i >= 0 {
			c = d.Siblings[i]
		}
		if slices.Contains(d.r.GetWithClasses(), spec.Name) && d.r.GetScope() == nil || d.containedTogether(c) {
			continue
		}
		before := len(secrets)
		if spec.Delegated || spec.ClearKey || class.HasExposedSigner(c, d.Total) {
			secrets = append(secrets, spec.SignerSecret)
		}
		for _, leaf := range spec.Leaves {
			secrets = append(secrets, leaf.Secret)
		}
		if len(secrets) > before {
			classes = append(classes, spec.Name)
		}
	}
	if len(secrets) == 0 {
		return d.exposedFormer()
	}
	return strings.TrimSpace(d.exposedFormer() + " " +
		fmt.Sprintf("The keys of other classes may have been read, and still work (Secret %s). To end them: "+
			"purser revoke --cluster %s --class %s --wait", strings.Join(secrets, ", "), d.Spec.Cluster,
			strings.Join(classes, ",")))
}

// containedTogether reports whether each of two classes had its sessions ended before the other released its leaves.
func (d decider) containedTogether(other *pb.Class) bool {
	stillWithheld := other.GetLeavesSeq() < other.GetContainSeq() && fsm.In(other, class.Revoking)
	return other.GetContainSeq() > 0 && other.GetContainSeq() < d.r.GetLeavesSeq() &&
		(stillWithheld || other.GetLeavesSeq() > d.Class.GetContainSeq())
}

// exposedFormer names the classes that have left the config, and whose signers the replicas still get, or returns "".
func (d decider) exposedFormer() string {
	var names []string
	for _, c := range d.Former {
		trusted := func(s *pb.ClassSigner) bool {
			return !class.Pruned(s) && d.Total.Certs.HasKey(s.GetCertificate().GetKeyId())
		}
		if slices.ContainsFunc(c.GetSigners(), trusted) {
			names = append(names, c.GetName())
		}
	}
	if len(names) == 0 {
		return ""
	}
	return fmt.Sprintf("Class %s has left the config, but its leaves may have been read, and still work: configure it "+
		"again, and revoke it together with class %s.", strings.Join(names, ", "), d.Spec.Name)
}
