// Package class is the machine for the life of one signer class: its bootstrap,
// each signer that it has had, renewal, and which revocation holds it.
package class

import (
	"github.com/purser/purser/fsm"
	pb "github.com/purser/purser/proto/purser/v1"
)

// The states.
const (
	// New has not seen its cluster yet.
	New fsm.State = "New"
	// Publishing has no signer that every replica was seen to accept.
	Publishing fsm.State = "Publishing"
	// Trusted has a signer that every replica accepted.
	Trusted fsm.State = "Trusted"
	// Revoking is held by a revocation, which does all the writing.
	Revoking fsm.State = "Revoking"
)

const (
	eventRegister     = "register"
	eventAdopt        = "adopt"
	eventIntendSigner = "intend-signer"
	eventMintSigner   = "mint-signer"
	eventSeeSigner    = "see-signer"
	eventTrustSigner  = "trust-signer"
	eventRepublish    = "republish"
	eventReport       = "report"
	eventIssue        = "issue-credential"
	eventSeeLinks     = "see-links"
	eventBeginRecheck = "begin-recheck"
	eventProveRefusal = "prove-refusal"
	eventEnqueue      = "enqueue"
	eventDequeue      = "dequeue"
	eventHold         = "hold"
	eventPruneKeys    = "prune-keys"
	eventAddWitness   = "add-witness"
	eventRevokeKeys   = "revoke-keys"
	eventRelease      = "release"

	eventAdoptBaseline = "adopt-baseline"
	eventExposeKeys    = "expose-keys"
	eventWithdrawKeys  = "withdraw-keys"
	eventContain       = "contain"
	eventReleaseLeaves = "release-leaves"

	eventRetireLeaf   = "retire-leaf"
	eventReplaceLeaf  = "replace-leaf"
	eventResetLeafIDs = "reset-leaf-ids"

	eventRequestDrill = "request-drill"
	eventBeginDrill   = "begin-drill"
	eventConfirmDrill = "confirm-drill"
	eventPassDrill    = "pass-drill"
	eventFailDrill    = "fail-drill"
)

var free = []fsm.State{Publishing, Trusted}

// Machine is the transition table.
var Machine = fsm.Define("class", New,
	fsm.Edge(fsm.None, eventRegister, New),
	fsm.Edge(New, eventAdopt, Publishing),
	fsm.Join(free, eventAdopt, Publishing),

	fsm.Stay(eventIntendSigner, free...),
	fsm.Join(free, eventMintSigner, Publishing),
	fsm.Join(free, eventSeeSigner, Publishing),
	fsm.Edge(Publishing, eventTrustSigner, Trusted),
	fsm.Edge(Trusted, eventRepublish, Publishing),
	fsm.Stay(eventReport, free...),
	fsm.Stay(eventIssue, Publishing, Trusted, Revoking),
	fsm.Stay(eventSeeLinks, Publishing, Trusted, Revoking),

	fsm.Stay(eventAdoptBaseline, Publishing, Trusted, Revoking),
	fsm.Stay(eventExposeKeys, free...),
	fsm.Stay(eventWithdrawKeys, Publishing, Trusted, Revoking),

	// A blocked leaf gets a new credential id.
	fsm.Stay(eventRetireLeaf, free...),
	fsm.Stay(eventReplaceLeaf, free...),
	// So does each leaf after a restore.
	fsm.Stay(eventResetLeafIDs, New, Publishing, Trusted, Revoking),

	// A throwaway CA shows that bundles reach the replicas.
	fsm.Stay(eventRequestDrill, free...),
	fsm.Stay(eventBeginDrill, free...),
	fsm.Stay(eventConfirmDrill, free...),
	fsm.Stay(eventPassDrill, free...),
	fsm.Stay(eventFailDrill, free...),

	// A revoked signer came back, and was taken out again.
	fsm.Stay(eventBeginRecheck, free...),
	fsm.Stay(eventProveRefusal, free...),

	// Revocations append the rest, in the same commit as their own events.
	fsm.Stay(eventEnqueue, New, Publishing, Trusted, Revoking),
	fsm.Stay(eventDequeue, New, Publishing, Trusted, Revoking),
	fsm.Join(free, eventHold, Revoking),
	fsm.Stay(eventHold, Revoking),
	fsm.Stay(eventMintSigner, Revoking),
	fsm.Stay(eventSeeSigner, Revoking),
	fsm.Stay(eventReport, Revoking),
	fsm.Stay(eventPruneKeys, Revoking),
	fsm.Stay(eventAddWitness, Revoking),
	fsm.Stay(eventRevokeKeys, Revoking),
	fsm.Stay(eventContain, Revoking),
	fsm.Stay(eventReleaseLeaves, Revoking),
	fsm.Edge(Revoking, eventRelease, Publishing),
)

// Lifecycle is the table with its rules.
var Lifecycle = fsm.Bind(Machine, fsm.Rules[*pb.Class]{
	Apply: apply, Describe: describe, AfterRestore: resetLeafIDs, PackIdle: true,
})

// Events builds the events of the class with this id.
type Events string

func (id Events) event(name string, payload *pb.ClassEvent) *pb.Record {
	r := &pb.Record{Stream: Machine.Stream(string(id)), Event: name}
	if payload != nil {
		r.Payload = &pb.Record_Class{Class: payload}
	}
	return r
}

// Enqueue puts a revocation at the end of the queue. c is nil for a class with no records.
func (id Events) Enqueue(c *pb.Class, revocation string) []*pb.Record {
	enqueue := id.event(eventEnqueue, &pb.ClassEvent{Revocation: revocation})
	if c == nil {
		return []*pb.Record{id.event(eventRegister, nil), enqueue}
	}
	return []*pb.Record{enqueue}
}

// Hold gives the class to a queued revocation.
func (id Events) Hold(revocation string) *pb.Record {
	return id.event(eventHold, &pb.ClassEvent{Revocation: revocation})
}

// Leave takes a revocation that has ended out of the class, as holder or from the queue.
func (id Events) Leave(c *pb.Class, revocation string) *pb.Record {
	if c.GetHolder() == revocation {
		return id.event(eventRelease, &pb.ClassEvent{Revocation: revocation})
	}
	return id.event(eventDequeue, &pb.ClassEvent{Revocation: revocation})
}

// MintSigner records a signer that Purser has written.
func (id Events) MintSigner(signer *pb.Certificate) *pb.Record {
	return id.event(eventMintSigner, &pb.ClassEvent{Signer: signer})
}

// SeeSigner records a signer that someone else has written, and that the class takes for its own.
func (id Events) SeeSigner(signer *pb.Certificate) *pb.Record {
	return id.event(eventSeeSigner, &pb.ClassEvent{Signer: signer})
}

// TrustSigner records the round in which every replica accepted the signer.
func (id Events) TrustSigner(round *pb.Round) *pb.Record {
	return id.event(eventTrustSigner, &pb.ClassEvent{Round: round})
}

// PruneKeys records that the keys of these certificates must never be merged again.
func (id Events) PruneKeys(revocation string, certificates []*pb.Certificate) *pb.Record {
	return id.event(eventPruneKeys, &pb.ClassEvent{Revocation: revocation, Certificates: certificates})
}

// AddWitness records a witness's key, so that it is removed whatever becomes of the revocation.
func (id Events) AddWitness(revocation, keyID string) *pb.Record {
	return id.event(eventAddWitness, &pb.ClassEvent{Revocation: revocation, KeyIds: []string{keyID}})
}

// RevokeKeys records that every replica has dropped these keys.
func (id Events) RevokeKeys(revocation string, keyIDs []string) *pb.Record {
	return id.event(eventRevokeKeys, &pb.ClassEvent{Revocation: revocation, KeyIds: keyIDs})
}

// Contain records that the cluster's sessions have ended, and that the class's leaves are yet to be written.
func (id Events) Contain(revocation string) *pb.Record {
	return id.event(eventContain, &pb.ClassEvent{Revocation: revocation})
}

// ReleaseLeaves records that a revocation is about to write the leaves that it has withheld.
func (id Events) ReleaseLeaves(revocation string) *pb.Record {
	return id.event(eventReleaseLeaves, &pb.ClassEvent{Revocation: revocation})
}

// Ahead returns the revocation that holds the class, or else the first in its queue, or "".
func Ahead(c *pb.Class) string {
	if c.GetHolder() == "" && len(c.GetQueue()) > 0 {
		return c.GetQueue()[0]
	}
	return c.GetHolder()
}
