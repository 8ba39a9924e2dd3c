package class

import (
	"fmt"
	"slices"

	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/trust"
	"github.com/purser/purser/fsm/words"
	pb "github.com/purser/purser/proto/purser/v1"
)

// This file tells the CAs that belong in the total bundle from those that someone has planted there.

// newBaseline returns the baseline to record, or nil if the class has one or needs none. A new class takes that of
// the cluster's other classes, so that adding a class admits no CA.
func newBaseline(c *pb.Class, o trust.Observation) *pb.BundleBaseline {
	if o.Spec.Delegated || o.NamespaceUID == "" || hasBaseline(c, o) {
		return nil
	}
	for _, other := range slices.Concat(o.Siblings, o.Former) {
		if hasBaseline(other, o) {
			return other.GetBaseline()
		}
	}
	baseline := &pb.BundleBaseline{NamespaceUid: o.NamespaceUID}
	for _, ca := range o.Total.Certs.Where(o.Orders.Vouches) {
		baseline.Cas = append(baseline.Cas, &pb.Certificate{KeyId: ca.KeyID, Fingerprint: ca.Fingerprint})
	}
	return baseline
}

// hasBaseline holds a baseline over to a new namespace in the guarded cluster, since an intruder may have made that.
func hasBaseline(c *pb.Class, o trust.Observation) bool {
	return c.GetBaseline() != nil && (c.GetBaseline().GetNamespaceUid() == o.NamespaceUID || o.APIServers.HoldsSigner)
}

// AdoptBaseline decides to record the baseline of a class that was adopted without one, or returns nil.
func AdoptBaseline(c *pb.Class, o trust.Observation) *fsm.Decision {
	if baseline := newBaseline(c, o); baseline != nil {
		return fsm.Emit(Events(c.GetId()).event(eventAdoptBaseline, &pb.ClassEvent{Baseline: baseline}))
	}
	return nil
}

// Roster is what the log and the config say of the CAs in one cluster's total bundle.
type Roster struct {
	// By key id, ours has the signers and witnesses of all classes, and barred those that no order may have.
	ours, barred, otherKeys map[string]bool
	// others has the fingerprints of the baseline and of otherCAs.
	others map[string]bool
	// complete is false under delegated signing, and until there is a baseline.
	complete bool
}

// NewRoster costs time in proportion to the signers that the cluster has had.
func NewRoster(c *pb.Class, o trust.Observation) Roster {
	r := Roster{ours: map[string]bool{}, barred: map[string]bool{}, otherKeys: map[string]bool{},
		others: map[string]bool{}}
	r.complete = !o.Spec.Delegated && hasBaseline(c, o)
	for _, each := range slices.Concat([]*pb.Class{c}, o.Siblings, o.Former) {
		for _, s := range each.GetSigners() {
			if key := s.GetCertificate().GetKeyId(); Pruned(s) {
				r.barred[key] = true
			} else if s.GetStanding() == pb.ClassSigner_STANDING_ACTIVE {
				r.ours[key] = true
			}
		}
		for _, key := range each.GetWitnessKeys() {
			r.ours[key] = true
		}
		for _, key := range each.GetWithdrawnKeys() {
			r.barred[key] = true
		}
		for _, ca := range each.GetBaseline().GetCas() {
			if hasBaseline(each, o) {
				r.others[ca.GetFingerprint()], r.otherKeys[ca.GetKeyId()] = true, true
			}
		}
	}
	for _, fingerprint := range o.Spec.OtherCAs {
		r.others[fingerprint] = true
	}
	for _, ca := range o.Total.Certs {
		if r.others[ca.Fingerprint] {
			r.otherKeys[ca.KeyID] = true
		}
	}
	return r
}

// Admits reports whether an order may have the CA.
func (r Roster) Admits(ca *trust.Cert) bool {
	return !r.barred[ca.KeyID] && (r.ours[ca.KeyID] || r.others[ca.Fingerprint])
}

// Unknown reports whether a key is neither a class's, present or revoked, nor that of a permitted CA.
func (r Roster) Unknown(keyID string) bool {
	return r.complete && !r.ours[keyID] && !r.barred[keyID] && !r.otherKeys[keyID]
}

const maxNamedUnknown = 5

// DescribeUnknown names CAs that have appeared in the total bundle, and gives the way out.
func DescribeUnknown(cas trust.Certs, configMap string) string {
	name := func(ca *trust.Cert) string { return fmt.Sprintf("%.200s (SHA-256 %s)", ca.Name(), ca.Fingerprint) }
	return fmt.Sprintf("ConfigMap %s holds %s, which Purser did not put there, and which is not in otherCAs: "+
		"take it out, and find who wrote it; if it is yours, add its SHA-256 to otherCAs, and reload",
		configMap, words.List(cas, maxNamedUnknown, ", ", name))
}
