package revocation

import (
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/purser/purser/fsm"
	pb "github.com/purser/purser/proto/purser/v1"
)

// Positions in Revocation.Conditions.
const (
	signerClassValid = iota
	rootCertificatesRegenerated
	newCertificatesTrusted
	leafCertificatesRegenerated
	previousCertificatesRevoked
	// sessionsEnded is there from the start event on, unless that has no session policy.
	sessionsEnded
)

const (
	statusTrue  = "True"
	statusFalse = "False"
)

// conditionKinds has HyperShift's names, so that its users' scripts keep working.
var conditionKinds = [...]struct{ name, reasonWhileFalse string }{
	signerClassValid:            {"SignerClassValid", "SignerClassUnknown"},
	rootCertificatesRegenerated: {"RootCertificatesRegenerated", "RootCertificatesStale"},
	newCertificatesTrusted:      {"NewCertificatesTrusted", "WaitingForAvailable"},
	leafCertificatesRegenerated: {"LeafCertificatesRegenerated", "LeafCertificatesStale"},
	previousCertificatesRevoked: {"PreviousCertificatesRevoked", "WaitingForAvailable"},
	sessionsEnded:               {"SessionsEnded", "SessionsOpen"},
}

func newCondition(which int, at *timestamppb.Timestamp) *pb.Condition {
	kind := conditionKinds[which]
	return &pb.Condition{Type: kind.name, Status: statusFalse, Reason: kind.reasonWhileFalse, LastTransitionTime: at}
}

func newConditions(at *timestamppb.Timestamp) (conditions []*pb.Condition) {
	for which := range sessionsEnded {
		conditions = append(conditions, newCondition(which, at))
	}
	return conditions
}

func addSessionsCondition(r *pb.Revocation, at *timestamppb.Timestamp) {
	if r.GetScope().GetSessionPolicy() != pb.SessionPolicy_SESSION_POLICY_UNSPECIFIED {
		r.Conditions = append(r.Conditions, newCondition(sessionsEnded, at))
	}
}

// explainOpenSessions gives the condition the reason of the risk that stands for it, once the revocation is proven.
func explainOpenSessions(r *pb.Revocation) {
	for _, risk := range r.GetRisks() {
		if len(r.GetConditions()) > sessionsEnded && risk.GetReason() == riskRunningWatches {
			r.Conditions[sessionsEnded].Message = risk.GetMessage()
		}
	}
}

func setCondition(r *pb.Revocation, which int, holds bool, at *timestamppb.Timestamp) {
	status, reason := statusFalse, conditionKinds[which].reasonWhileFalse
	if holds {
		status, reason = statusTrue, "AsExpected"
	}
	if c := r.GetConditions()[which]; c.GetStatus() != status {
		c.Status, c.Reason, c.Message, c.LastTransitionTime = status, reason, "", at
	}
}

// pendingCondition returns the condition that the current step works toward.
func pendingCondition(r *pb.Revocation) int {
	state, emergency := fsm.State(r.GetState()), InEmergency(r)
	switch {
	case state == Requested:
		return signerClassValid
	case state == Started:
		return rootCertificatesRegenerated
	case endingSessions(r):
		return sessionsEnded
	case leavesWithheld(r):
		return previousCertificatesRevoked
	case !emergency && state == SignerRegenerated, emergency && r.GetPruned() && state == LeavesRegenerated:
		return newCertificatesTrusted
	case !emergency && state == SignerTrusted, emergency && state == Pruned:
		return leafCertificatesRegenerated
	}
	return previousCertificatesRevoked
}

// showWait puts the wait's message on the condition that it holds up.
func showWait(r *pb.Revocation) {
	for _, c := range r.GetConditions() {
		c.Message = ""
	}
	c := r.GetConditions()[pendingCondition(r)]
	if c.GetStatus() == statusTrue { // a forced revocation passes some steps twice
		c = r.GetConditions()[previousCertificatesRevoked]
	}
	c.Message = r.GetWait().GetMessage()
}

// endUnproven gives each condition that is still False the reason for the end.
func endUnproven(r *pb.Revocation, reason, message string) {
	r.EndMessage = message
	for _, c := range r.GetConditions() {
		if c.GetStatus() == statusFalse {
			c.Reason, c.Message = reason, message
		}
	}
}
