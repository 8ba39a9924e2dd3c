package rotation

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/purser/purser/fsm/trust"
	"github.com/purser/purser/fsm/words"
	pb "github.com/purser/purser/proto/purser/v1"
)

// The reasons of risks.
const (
	riskWayBack     = "WayBack"
	riskSkippedNode = "SkippedNode"
	riskTokens      = "Tokens"
	riskBindings    = "RoleBindings"
	riskNodeAccess  = "NodeAccess"
	riskServing     = "OldServingCA"
)

// Names words a listing.
func Names(l *pb.Listing) string {
	text := strings.Join(l.GetNames(), ", ")
	switch more := int(l.GetTotal()) - len(l.GetNames()); {
	case text == "":
		return "none"
	case more > 0:
		return fmt.Sprintf("%s, and %d older", text, more)
	}
	return text
}

func risks(r *pb.Rotation) (all []*pb.Risk) {
	add := func(reason, format string, args ...any) {
		all = append(all, &pb.Risk{Reason: reason, Message: fmt.Sprintf(format, args...)})
	}
	if skipped := Skipped(r); len(skipped) > 0 {
		add(riskSkippedNode, "A skipped node may accept the old CA if it comes back without its agent (%s). "+
			"Keep it off, or run kubeadm reset there and join it again.", list(skipped))
	}
	add(riskTokens, "Service account tokens still work, and one with an admin's rights can get a certificate of the new "+
		"CA. The holder could read these token Secrets: %s. Find the tokens that it asked for with purser incident trace.",
		Names(r.GetPurge().GetTokenSecrets()))
	add(riskBindings, "Role bindings stay. The newest are %s. Find the holder's with purser incident trace.",
		Names(r.GetPurge().GetRoleBindings()))
	add(riskNodeAccess, "A holder who ran a privileged pod, or a command in a system pod, on a control plane node may "+
		"have the new CA's key too. "+
		"The keys of service accounts, of etcd and of the front proxy are unchanged.")
	add(riskServing, "Whoever has the old CA's key can still pose as an API server to the pods and kubeconfigs that "+
		"trust the old CA. Restart pods in time, and run purser init and purser node install again.")
	return all
}

// Caveats returns the risks by which a holder of the old CA may still get in. They belong in a result's first line.
func Caveats(r *pb.Rotation) (messages []string) {
	for _, risk := range r.GetRisks() {
		if risk.GetReason() == riskWayBack || risk.GetReason() == riskSkippedNode {
			messages = append(messages, risk.GetMessage())
		}
	}
	return slices.Compact(messages)
}

var reached = map[pb.NodeStage]string{
	prepare: "has a backup", reissue: "uses its new certificates", confirm: "is ready",
	fence:    "refuses the old CA on its API server and its kubelet",
	switchCA: "has dropped the old CA",
	prove:    "refuses the old CA", restore: "has put its files back",
}

// Progress says how far a node has come.
func Progress(n *pb.RotationNode) string {
	switch {
	case n.GetSkipped():
		return "is skipped"
	case n.GetStage() < prepare:
		return "is unchanged"
	}
	return reached[n.GetStage()]
}

// describe says in one line what a record of a rotation or of a cluster's CA means.
func describe(r *pb.Record) string {
	e := r.GetRotation()
	servers := words.Join(e.GetProof().GetAnswers(), ", ", (*pb.ServerAnswer).GetServer)
	switch r.GetEvent() {
	case eventRequest:
		return strings.TrimSuffix(fmt.Sprintf("cluster %s: %s", e.GetCluster(), e.GetMessage()), ": ")
	case eventStart:
		return fmt.Sprintf("to replace %s on %s", trust.Describe(e.GetPlan().GetOldCa()),
			words.Count(len(e.GetPlan().GetNodes()), "node"))
	case eventReach:
		return fmt.Sprintf("node %s %s", e.GetNode(), reached[e.GetStage()])
	case eventCreateCA:
		return "the new CA is " + trust.Describe(e.GetNewCa().GetCertificate())
	case eventDrop:
		return "about to drop the old CA; both are accepted by " + servers
	case eventConfirmRefusal:
		return "the old CA is refused by " + servers
	case eventExpel:
		started := append([]string{e.GetBlock()}, slices.Sorted(maps.Values(e.GetRevocations()))...)
		return "ending the holder's sessions and the classes' leaves: " + strings.TrimSpace(strings.Join(started, " "))
	case eventFinishSessions:
		return "the holder's sessions and the classes' leaves have ended"
	case eventPurge:
		return fmt.Sprintf("deleted %s and %s",
			words.Count(int(e.GetPurge().GetSigningRequests().GetTotal()), "unsigned CSR"),
			words.Count(int(e.GetPurge().GetBootstrapTokens().GetTotal()), "bootstrap token"))
	case eventProve:
		return "the old CA is refused by each node's servers, and by " + servers
	case eventRelapse:
		return fmt.Sprintf("node %s was restored by hand, so the holder is put out again", e.GetNode())
	case eventLeave, eventSkip:
		return strings.TrimSuffix(fmt.Sprintf("node %s: %s", e.GetNode(), e.GetMessage()), ": ")
	case eventBegin, eventEnd:
		return "rotation " + e.GetRotation()
	case eventRetire:
		return trust.Describe(e.GetOldCa())
	}
	return e.GetMessage()
}
