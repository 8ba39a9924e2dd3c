package class

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/trust"
	pb "github.com/purser/purser/proto/purser/v1"
)

// This file is about revoked keys that come back.

const (
	reasonKeyPresent = "RevokedKeyPresent"
	// A key that has returned may have reached a replica. A removed one has not, or is proven gone again.
	reasonKeyReturned = "RevokedKeyReturned"
	reasonKeyRemoved  = "RevokedKeyRemoved"

	cameBack           = "a revoked signer came back "
	messageReturned    = cameBack + "for a time, and it is not proven yet that the cluster refuses it again"
	messageProvenAgain = cameBack + "for a time, and every replica is proven to refuse it again: find what wrote it"
	messageNotMerged   = cameBack +
		"to the class's own objects, and was taken out without being merged: find what wrote it"

	// driftShown is how long a removal is reported, so that someone looks for the writer.
	driftShown = 24 * time.Hour
)

// The results of Drift.
const (
	DriftPresent = "present"
	DriftRemoved = "removed"
)

func hasFinding(c *pb.Class, reasons ...string) bool {
	matches := func(f *pb.Finding) bool { return slices.Contains(reasons, f.GetReason()) }
	return slices.ContainsFunc(c.GetFindings(), matches)
}

// Drift says whether a revoked key is back in the class's objects, or has been lately. Otherwise it returns "".
func Drift(c *pb.Class) string {
	switch {
	case hasFinding(c, reasonKeyPresent):
		return DriftPresent
	case hasFinding(c, reasonKeyReturned, reasonKeyRemoved):
		return DriftRemoved
	}
	return ""
}

// Exposed reports whether a revoked key may have reached a replica since the last proof, even if it was removed since.
func Exposed(c *pb.Class) bool { return hasFinding(c, reasonKeyReturned) }

func applyReport(c *pb.Class, r *pb.Record) {
	wasPresent := hasFinding(c, reasonKeyPresent)
	isNew := func(f *pb.Finding) bool { return isTampering(f) && !lists(c.GetFindings(), f) }
	if slices.ContainsFunc(r.GetClass().GetFindings(), isNew) {
		c.TamperTime = r.GetTime()
	}
	c.Findings, c.ReturnedKeys = r.GetClass().GetFindings(), append(c.ReturnedKeys, r.GetClass().GetKeyIds()...)
	if wasPresent {
		c.DriftTime = r.GetTime()
	}
	if Exposed(c) && len(c.GetReturnedKeys()) == 0 { // a record that names no key may mean any
		for _, s := range c.GetSigners() {
			if Pruned(s) {
				c.ReturnedKeys = append(c.ReturnedKeys, s.GetCertificate().GetKeyId())
			}
		}
	}
}

// endReturns counts each return, so that an incident which did not look meanwhile still learns of it.
func endReturns(c *pb.Class) {
	for _, s := range c.GetSigners() {
		if Revoked(s) && slices.Contains(c.GetReturnedKeys(), s.GetCertificate().GetKeyId()) {
			s.Returns++
		}
	}
	c.ReturnedKeys = nil
}

// Returns counts how often the signers that a revocation has ended were back, and were then proven gone again.
func Returns(c *pb.Class, revocation string) (count uint32) {
	for _, s := range c.GetSigners() {
		if s.GetRevocation() == revocation {
			count += s.GetReturns()
		}
	}
	return count
}

// drift returns a finding for each pruned key that counts selects, and the keys that may newly have reached a replica.
func (d decider) drift(counts func(*pb.Finding, *trust.Cert) bool) (found []*pb.Finding, returned []string) {
	expose := func(cert *trust.Cert) {
		if Dead(d.class, cert.KeyID) && !slices.Contains(slices.Concat(d.class.GetReturnedKeys(), returned), cert.KeyID) {
			returned = append(returned, cert.KeyID)
		}
	}
	judge := func(place string, cert *trust.Cert, published bool, wayOut string) {
		message := fmt.Sprintf("%s holds the revoked signer %s%s", place, cert, wayOut)
		f := &pb.Finding{Reason: reasonKeyPresent, Message: message}
		if !counts(f, cert) {
			return
		}
		if found = append(found, f); published {
			expose(cert)
		}
	}
	// The platform may merge what is in the class's own objects at any moment.
	if c := d.Signer.Cert; c != nil && d.dead(c) {
		judge("Secret "+d.Signer.Secret, c, d.Spec.Delegated, "")
	}
	for _, c := range d.Bundle.Certs.Where(d.dead) {
		judge("ConfigMap "+d.Bundle.ConfigMap, c, d.Spec.Delegated, "")
	}
	for _, bundle := range []trust.Bundle{d.Total, d.Mounted} {
		for _, c := range bundle.Certs.Where(d.ownDead) {
			judge("ConfigMap "+bundle.ConfigMap, c, true, "")
		}
	}
	// An API server adds every CA it has trusted to this ConfigMap, so it also shows returns that Purser has missed.
	for _, c := range d.DelegatedAuth.CAs().Where(d.ownDead) {
		if denied := d.DelegatedAuth.ReadOnly; denied != "" {
			judge("ConfigMap "+trust.DelegatedAuthName, c, false, fmt.Sprintf(": take it out, or let Purser do so (%s)", denied))
		} else if counts(nil, c) {
			expose(c)
		}
	}
	switch {
	case Exposed(d.class) || len(returned) > 0:
		found = append(found, &pb.Finding{Reason: reasonKeyReturned, Message: messageReturned})
	case len(found) == 0:
		found = d.removal()
	}
	return found, returned
}

// removal returns the finding about a key that has gone again, for as long as that is shown.
func (d decider) removal() []*pb.Finding {
	inOwnObjects := func(f *pb.Finding) bool {
		return f.GetReason() == reasonKeyPresent && !strings.Contains(f.GetMessage(), trust.DelegatedAuthName)
	}
	if slices.ContainsFunc(d.class.GetFindings(), inOwnObjects) {
		return []*pb.Finding{{Reason: reasonKeyRemoved, Message: messageNotMerged}}
	}
	return slices.DeleteFunc(slices.Clone(d.class.GetFindings()), func(f *pb.Finding) bool {
		return f.GetReason() != reasonKeyRemoved || !d.now.Before(d.class.GetDriftTime().AsTime().Add(driftShown))
	})
}

// proven is false for a key that is only pruned, which may still be on its way out.
func (d decider) proven(cert *trust.Cert) bool {
	revoked := func(c *pb.Class) bool { return hasKey(c, cert.KeyID, Revoked) }
	return revoked(d.class) || slices.ContainsFunc(d.Siblings, revoked)
}

// ReportDrift records a change in drift while a revocation holds the class, or returns nil. It keeps other findings.
func ReportDrift(c *pb.Class, o trust.Observation) *fsm.Decision {
	d := decider{Observation: o, class: c, id: Events(c.GetId())}
	found, returned := d.drift(func(f *pb.Finding, cert *trust.Cert) bool {
		return d.proven(cert) || lists(c.GetFindings(), f)
	})
	for _, f := range c.GetFindings() {
		if !slices.Contains([]string{reasonKeyPresent, reasonKeyReturned, reasonKeyRemoved}, f.GetReason()) {
			found = append(found, f)
		}
	}
	return d.reportChange(found, returned)
}

func lists(findings []*pb.Finding, f *pb.Finding) bool {
	return slices.ContainsFunc(findings, func(other *pb.Finding) bool { return proto.Equal(other, f) })
}

// RemoveDrift takes revoked keys out of the bundles that Purser may write, while a revocation holds the class. It
// returns nil if there is nothing to remove.
func RemoveDrift(c *pb.Class, o trust.Observation) *fsm.Decision {
	d := decider{Observation: o, class: c}
	bundles := []trust.Bundle{o.Total, o.Bundle}
	if o.Spec.Delegated {
		if o.Signer.Cert != nil && d.dead(o.Signer.Cert) {
			return nil // the platform would only put it back
		}
		bundles = bundles[1:]
	}
	for _, bundle := range bundles {
		if edit := bundle.Edit(nil, d.dead); slices.ContainsFunc(edit.Drop, d.proven) && writable(edit, bundle) {
			return fsm.Do(edit)
		}
	}
	return nil
}
