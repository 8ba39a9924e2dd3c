package revocation

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/purser/purser/fsm/trust"
	"github.com/purser/purser/fsm/words"
	pb "github.com/purser/purser/proto/purser/v1"
)

// describe says in one line what a record of this machine means.
func describe(r *pb.Record) string {
	e := r.GetRevocation()
	switch r.GetEvent() {
	case eventRequest:
		if why := e.GetObserved().GetWhy(); why != "" {
			return describeRequest(e.GetRequest()) + "; Purser only observes, since " + why
		}
		return describeRequest(e.GetRequest())
	case eventObserve, eventInheritReport:
		return describeObserved(e.GetObserved())
	case eventServe:
		return "Purser now serves the request object itself"
	case eventCheckReport:
		return cmp.Or(e.GetReportCheck().GetContradiction(), "no replica contradicts the report")
	case eventCloseRequests:
		return "about to deny or delete the waiting CertificateSigningRequest " + strings.Join(e.GetSigningRequests(), ", ")
	case eventSettleRequests:
		return "CertificateSigningRequest " + strings.Join(e.GetSigningRequests(), ", ") + " can get no lasting certificate"
	case eventStart:
		text := fmt.Sprintf("%s to revoke, on %s",
			words.Count(len(e.GetTargets()), "signer"), words.Count(len(e.GetReplicaSet().GetReplicas()), "replica"))
		if e.GetScope().GetSessionPolicy() == policyEndBeforeLeaves {
			text += "; the new leaves are withheld until open sessions have ended"
		}
		return text
	case eventConfirmRefusal:
		return "the old signers are refused by " + trust.NameReplicas(e.GetRound())
	case eventEvict:
		return "about to evict " + trust.ReplicaName(e.GetSessionEnd().GetReplica())
	case eventEndSessions:
		return trust.ReplicaName(e.GetSessionEnd().GetReplica()) + ": " + trust.DescribeSessionEnd(e.GetSessionEnd())
	case eventFinishSessions:
		return "the old signers are still refused by " + trust.NameReplicas(e.GetRound())
	case eventIntendSigner:
		return "about to write the signer with key " + trust.Short(e.GetCertificate().GetKeyId())
	case eventAskSigner:
		return "about to ask the platform's operator for a new signer"
	case eventClearTotal:
		return "the total bundle has no old signer"
	case eventRegenerateSigner:
		return "the new signer is " + trust.Describe(e.GetCertificate())
	case eventTrustSigner:
		return "the new signer is accepted by " + trust.NameReplicas(e.GetRound())
	case eventFindCopies:
		return "Purser cannot reissue " + nameCopies(e.GetCopies())
	case eventReleaseLeaves:
		return "no other class's revocation holds the new leaves back"
	case eventRegenerateLeaves:
		return describeLeaves(e)
	case eventIntendPrune:
		if len(e.GetPrune().GetRemoved()) == 0 {
			return "the total bundle shows no old signer now, but a replica may still load one"
		}
		return "about to prune; the total bundle has " + words.Count(len(e.GetPrune().GetRemoved()), "old signer")
	case eventPrune, eventPruneEarly:
		return "the old signers are pruned"
	case eventAddWitness:
		return "refusals alone cannot prove it, so a throwaway CA marks the pruned bundle"
	case eventConfirmWitness:
		return "the throwaway CA is accepted by " + trust.NameReplicas(e.GetRound())
	case eventProve:
		return "the old signers are gone from, and the new one is accepted by, " + trust.NameReplicas(e.GetRound())
	case eventNoteRisk:
		return words.Join(e.GetRisks(), ", ", (*pb.Risk).GetMessage)
	case eventAddTargets:
		name := func(t *pb.Target) string { return trust.Describe(t.GetCertificate()) }
		return "also revoking " + words.Join(e.GetTargets(), ", ", name)
	case eventChangeReplicas:
		return "the replicas are now " + words.Join(e.GetReplicaSet().GetReplicas(), ", ", trust.ReplicaName)
	case eventFindCluster:
		return "the cluster is back"
	case eventSupersede:
		return "taken over by revocation " + e.GetSuccessor()
	}
	return e.GetMessage()
}

func describeRequest(request *pb.RevocationRequest) string {
	text := "class " + trust.ClassID(request.GetCluster(), request.GetSignerClass())
	if request.GetEmergency() {
		text += ", as an emergency"
	}
	if request.GetRoutine() {
		text += ", as a routine rotation"
	}
	if request.GetReason() != "" {
		text += ": " + request.GetReason()
	}
	return text
}

func describeObserved(o *pb.Observed) string {
	switch {
	case o.GetDeleted():
		return "the request object was deleted"
	case o.GetReportedRevoked():
		return "HyperShift's controller reports that the old certificates are revoked"
	case o.GetPreviousSigner() != nil:
		return "HyperShift's controller is replacing " + trust.Describe(o.GetPreviousSigner())
	case o.GetRevocationTime() != nil:
		at := o.GetRevocationTime().AsTime().Format(time.RFC3339)
		return "HyperShift's controller revokes the signers from before " + at
	}
	return "Purser only observes, since " + o.GetWhy()
}

func describeLeaves(e *pb.RevocationEvent) string {
	const reissued = "the leaves are reissued"
	var why string
	switch e.GetCopiesOutcome() {
	case pb.CopiesOutcome_COPIES_OUTCOME_FIXED:
		return reissued + ", and the copies were fixed"
	case pb.CopiesOutcome_COPIES_OUTCOME_GRACE_PERIOD_ENDED:
		why = "the grace period has ended"
	case pb.CopiesOutcome_COPIES_OUTCOME_FORCED:
		why = "the revocation was forced"
	case pb.CopiesOutcome_COPIES_OUTCOME_EMERGENCY:
		why = "this is an emergency"
	case pb.CopiesOutcome_COPIES_OUTCOME_OBSERVED:
		why = "HyperShift's controller decides when to prune"
	default:
		return reissued
	}
	return fmt.Sprintf("%s; %s, so it goes on without %s", reissued, why, nameCopies(e.GetCopies()))
}
