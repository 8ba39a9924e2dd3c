package class

import (
	"slices"

	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/trust"
	pb "github.com/purser/purser/proto/purser/v1"
)

// Learn decides on the event that brings a class's record up to what was
// observed, or returns nil. No revocation may hold the class.
func Learn(c *pb.Class, o trust.Observation) *fsm.Decision {
	id := Events(o.Spec.ID())
	if c.GetNamespaceUid() != o.NamespaceUID || c.GetAdoptSeq() < o.RestoreSeq {
		var events []*pb.Record
		if needsReset(c, o) {
			events = resetLeafIDs(c)
		}
		return fsm.Emit(append(events, id.event(eventAdopt, adoption(c, o)))...)
	}
	if adopt := AdoptBaseline(c, o); adopt != nil {
		return adopt
	}
	signer := o.Signer.Cert
	if !o.Signer.Usable() || signer.Fingerprint == c.GetSigner().GetFingerprint() || DeadInCluster(c, o, signer.KeyID) {
		return nil
	}
	switch {
	case slices.Contains(c.GetIntendedKeys(), signer.KeyID):
		return fsm.Emit(id.MintSigner(signer.Proto()))
	case owns(c, signer.KeyID) || len(c.GetSigners()) == 0 || o.Spec.Delegated && !Borrowed(c, o, signer.KeyID):
		return fsm.Emit(id.SeeSigner(signer.Proto()))
	}
	return nil
}

// adoption takes what is there, apart from keys that are known to be revoked.
func adoption(c *pb.Class, o trust.Observation) *pb.ClassEvent {
	roster := NewRoster(c, o)
	adoptable := func(cert *trust.Cert) bool {
		// A restore must not launder a planted CA. A new signer may be in no order yet, but only Purser can seal one.
		ownSigner := o.Signer.Usable() && cert.KeyID == o.Signer.Cert.KeyID &&
			(o.Signer.Seal != trust.Clear || !o.APIServers.HoldsSigner)
		vouched := o.Orders.Vouches(cert)
		if c.GetNamespaceUid() != o.NamespaceUID { // a new namespace has no order yet
			vouched = o.Spec.Delegated || !hasBaseline(c, o) || roster.Admits(cert)
		}
		planted := !vouched && !ownSigner && !owns(c, cert.KeyID)
		return !planted && !DeadInCluster(c, o, cert.KeyID) && !IsWitness(c, cert.KeyID)
	}
	e := &pb.ClassEvent{NamespaceUid: o.NamespaceUID, Baseline: newBaseline(c, o)}
	if o.Signer.Usable() && adoptable(o.Signer.Cert) {
		e.Signer = o.Signer.Cert.Proto()
	}
	e.Certificates = slices.Concat(o.Bundle.Certs, halfPruned(c, o)).Where(func(cert *trust.Cert) bool {
		return adoptable(cert) && cert.Fingerprint != e.GetSigner().GetFingerprint()
	}).Protos()
	return e
}
