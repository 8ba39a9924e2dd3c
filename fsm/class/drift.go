package class

import (
	"fmt"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/trust"
	pb "github.com/purser/purser/proto/purser/v1"
)

// This file is about revoked keys that come back.

const (
	reasonKeyPresent = "RevokedKeyPresent"
	// These two last until the next proof. A key that has returned may have reached a replica, and a removed one has not.
	reasonKeyReturned = "RevokedKeyReturned"
	reasonKeyRemoved  = "RevokedKeyRemoved"
)

// The results of Drift.
const (
	DriftPresent = "present"
	DriftRemoved = "removed"
)

func hasFinding(c *pb.Class, reasons ...string) bool {
	return slices.ContainsFunc(c.GetFindings(), func(f *pb.Finding) bool { return slices.Contains(reasons, f.GetReason()) })
}

// Drift says whether a revoked key is back in the class's objects, or has been since the last proof. Otherwise it returns "".
func Drift(c *pb.Class) string {
	switch {
	case hasFinding(c, reasonKeyPresent):
		return DriftPresent
	case hasFinding(c, reasonKeyReturned, reasonKeyRemoved):
		return DriftRemoved
	}
	return ""
}

// Exposed reports whether a revoked key may have reached a replica since the last proof. Taking it out again does not undo that.
func Exposed(c *pb.Class) bool { return hasFinding(c, reasonKeyReturned) }

// drift returns the findings about the pruned keys that count.
func (d decider) drift(counts func(*pb.Finding, *trust.Cert) bool) (found []*pb.Finding) {
	exposed := Exposed(d.class)
	judge := func(place string, cert *trust.Cert, published bool) {
		f := &pb.Finding{Reason: reasonKeyPresent, Message: fmt.Sprintf("%s holds the revoked signer %s", place, cert)}
		if counts(f, cert) {
			found, exposed = append(found, f), exposed || published && Dead(d.class, cert.KeyID)
		}
	}
	// The platform may merge what is in the class's own objects at any moment.
	if c := d.Signer.Cert; c != nil && d.dead(c) {
		judge("Secret "+d.Signer.Secret, c, d.Spec.Delegated)
	}
	for _, c := range d.Bundle.Certs.Where(d.dead) {
		judge("ConfigMap "+d.Bundle.ConfigMap, c, d.Spec.Delegated)
	}
	for _, c := range d.Total.Certs.Where(func(c *trust.Cert) bool { return Dead(d.class, c.KeyID) }) {
		judge("ConfigMap "+d.Total.ConfigMap, c, true)
	}
	switch {
	case exposed:
		found = append(found, &pb.Finding{Reason: reasonKeyReturned,
			Message: "a revoked signer came back for a time, and other servers of the cluster may still trust it: revoke the class again"})
	case len(found) == 0 && Drift(d.class) != "":
		found = append(found, &pb.Finding{Reason: reasonKeyRemoved,
			Message: "a revoked signer came back to the class's own objects, and was taken out without being merged: find what wrote it"})
	}
	return found
}

// proven is false for a key that is only pruned, which may still be on its way out.
func (d decider) proven(cert *trust.Cert) bool {
	revoked := func(c *pb.Class) bool {
		return hasKey(c, cert.KeyID, func(s *pb.ClassSigner) bool { return s.GetStanding() == pb.ClassSigner_STANDING_REVOKED })
	}
	return revoked(d.class) || slices.ContainsFunc(d.Siblings, revoked)
}

// ReportDrift records a change in drift for the revocation that holds the class, or returns nil. Other findings stay as they are.
func ReportDrift(c *pb.Class, o trust.Observation) *fsm.Decision {
	d := decider{Observation: o, class: c, id: Events(c.GetId())}
	found := d.drift(func(f *pb.Finding, cert *trust.Cert) bool {
		return d.proven(cert) || slices.ContainsFunc(c.GetFindings(), func(old *pb.Finding) bool { return proto.Equal(old, f) })
	})
	for _, f := range c.GetFindings() {
		if !slices.Contains([]string{reasonKeyPresent, reasonKeyReturned, reasonKeyRemoved}, f.GetReason()) {
			found = append(found, f)
		}
	}
	return d.reportChange(found)
}

// RemoveDrift takes revoked keys out of the bundles that Purser may write, for the revocation that holds the class, or returns nil.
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
