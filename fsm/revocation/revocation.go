// Package revocation is the machine for one request to revoke a signer class: replace the signer, reissue the leaves,
// prune the bundles, and prove on every API server replica that the old certificates are refused.
package revocation

import (
	"github.com/purser/purser/fsm"
	pb "github.com/purser/purser/proto/purser/v1"
)

// The states. Only Revoked means proven.
const (
	Requested         fsm.State = "Requested"
	Started           fsm.State = "Started"
	SignerRegenerated fsm.State = "SignerRegenerated"
	SignerTrusted     fsm.State = "SignerTrusted"
	LeavesRegenerated fsm.State = "LeavesRegenerated"
	Pruned            fsm.State = "Pruned"
	Revoked           fsm.State = "Revoked"
	Rejected          fsm.State = "Rejected"
	Cancelled         fsm.State = "Cancelled"
	Superseded        fsm.State = "Superseded"
	Abandoned         fsm.State = "Abandoned"
)

const (
	eventRequest          = "request"
	eventStart            = "start"
	eventIntendSigner     = "intend-signer"
	eventAskSigner        = "ask-signer"
	eventRegenerateSigner = "regenerate-signer"
	eventTrustSigner      = "trust-signer"
	eventFindCopies       = "find-copies"
	eventRegenerateLeaves = "regenerate-leaves"
	eventIntendPrune      = "intend-prune"
	eventPrune            = "prune"
	eventPruneEarly       = "prune-early"
	eventClearTotal       = "clear-total"
	eventAddWitness       = "add-witness"
	eventConfirmWitness   = "confirm-witness"
	eventDropWitness      = "drop-witness"
	eventNoteRisk         = "note-risk"
	eventProve            = "prove"
	eventAddTargets       = "add-targets"
	eventChangeReplicas   = "change-replicas"
	eventLoseSigner       = "lose-signer"
	eventLoseCluster      = "lose-cluster"
	eventFindCluster      = "find-cluster"
	eventForce            = "force"
	eventReject           = "reject"
	eventCancel           = "cancel"
	eventSupersede        = "supersede"
	eventAbandon          = "abandon"
	eventConfirmRefusal   = "confirm-refusal"
	eventDropRefusal      = "drop-refusal"
	eventEvict            = "evict"
	eventEndSessions      = "end-sessions"
	eventFinishSessions   = "finish-sessions"
	eventReleaseLeaves    = "release-leaves"
	eventObserve          = "observe"
	eventServe            = "serve"
	eventCheckReport      = "check-report"
	eventCloseRequests    = "close-signing-requests"
	eventSettleRequests   = "settle-signing-requests"
	eventInheritReport    = "inherit-report"
)

var (
	running    = []fsm.State{Requested, Started, SignerRegenerated, SignerTrusted, LeavesRegenerated, Pruned}
	holding    = running[1:]
	withSigner = running[2:]
	// proving has the states that can follow the prune.
	proving = running[3:]
)

// Machine is the transition table. The two orders share states, so apply checks
// what the table cannot: which order is in force, and that the proof is whole.
var Machine = fsm.Define("revocation", Requested,
	fsm.Edge(fsm.None, eventRequest, Requested),
	fsm.Edge(Requested, eventStart, Started),
	fsm.Edge(Started, eventRegenerateSigner, SignerRegenerated),

	// The graceful order: a client that reloads its leaf never sees a 401.
	fsm.Edge(SignerRegenerated, eventTrustSigner, SignerTrusted),
	fsm.Edge(SignerTrusted, eventRegenerateLeaves, LeavesRegenerated),
	fsm.Edge(LeavesRegenerated, eventPrune, Pruned),
	fsm.Edge(Pruned, eventProve, Revoked),

	// The emergency order: close the leak first. A forced revocation joins it midway.
	fsm.Join([]fsm.State{SignerRegenerated, SignerTrusted, LeavesRegenerated}, eventPruneEarly, Pruned),
	fsm.Edge(Pruned, eventRegenerateLeaves, LeavesRegenerated),
	fsm.Edge(LeavesRegenerated, eventTrustSigner, SignerTrusted),
	fsm.Edge(SignerTrusted, eventProve, Revoked),

	// Someone else replaced the new signer.
	fsm.Join(withSigner, eventLoseSigner, Started),

	// The other ends.
	fsm.Edge(Requested, eventReject, Rejected),
	fsm.Join([]fsm.State{Requested, Started}, eventCancel, Cancelled),
	fsm.Join(holding, eventSupersede, Superseded),
	fsm.Join(running, eventAbandon, Abandoned),

	// Open sessions end once every replica refuses the old signers.
	fsm.Stay(eventConfirmRefusal, proving...),
	fsm.Stay(eventDropRefusal, proving...),
	fsm.Stay(eventEvict, proving...),
	fsm.Stay(eventEndSessions, proving...),
	fsm.Stay(eventFinishSessions, proving...),
	fsm.Stay(eventReleaseLeaves, proving...),

	// Another controller serves the request object.
	fsm.Stay(eventObserve, running...),
	fsm.Stay(eventServe, running...),
	fsm.Stay(eventInheritReport, holding...),
	fsm.Stay(eventCheckReport, running...),

	// Intents, and facts that the proof rests on.
	fsm.Stay(eventIntendSigner, Started),
	fsm.Stay(eventAskSigner, Started),
	fsm.Stay(eventCloseRequests, holding...),
	fsm.Stay(eventSettleRequests, holding...),
	fsm.Stay(eventClearTotal, withSigner...),
	fsm.Stay(eventFindCopies, SignerTrusted),
	fsm.Stay(eventIntendPrune, withSigner...),
	fsm.Stay(eventAddWitness, proving...),
	fsm.Stay(eventConfirmWitness, proving...),
	fsm.Stay(eventDropWitness, proving...),
	fsm.Stay(eventNoteRisk, proving...),
	fsm.Stay(eventAddTargets, holding...),
	fsm.Stay(eventChangeReplicas, holding...),
	fsm.Stay(eventLoseCluster, running...),
	fsm.Stay(eventFindCluster, running...),
	fsm.Stay(eventForce, Requested, Started, SignerRegenerated, SignerTrusted, LeavesRegenerated),
)

// Lifecycle is the table with its rules.
var Lifecycle = fsm.Bind(Machine, fsm.Rules[*pb.Revocation]{Apply: apply, Describe: describe, Summarize: summarize})

// summarize keeps what lists filter by.
func summarize(r *pb.Revocation) *pb.Revocation {
	return &pb.Revocation{
		State: r.GetState(), Cluster: r.GetCluster(), SignerClass: r.GetSignerClass(), Campaign: r.GetCampaign(),
	}
}

// Ended reports whether nothing can follow.
func Ended(r *pb.Revocation) bool { return Machine.Final(fsm.State(r.GetState())) }

// Proven reports whether the revocation is Revoked.
func Proven(r *pb.Revocation) bool { return fsm.In(r, Revoked) }

// InEmergency reports whether the revocation follows the emergency order.
func InEmergency(r *pb.Revocation) bool {
	return r.GetEmergency() || r.GetForced() != nil || withholds(r)
}

func event(id, name string, payload *pb.RevocationEvent) *pb.Record {
	r := &pb.Record{Stream: Machine.Stream(id), Event: name}
	if payload != nil {
		r.Payload = &pb.Record_Revocation{Revocation: payload}
	}
	return r
}
