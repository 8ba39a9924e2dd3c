package revocation

import (
	"cmp"
	"slices"

	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/class"
	"github.com/purser/purser/fsm/trust"
	pb "github.com/purser/purser/proto/purser/v1"
)

// pruneBundles brings both bundles to their final content, with the witness while one is active. Each has at most one
// write, which also adds the new signer where it is missing.
func (d decider) pruneBundles() *fsm.Decision {
	if d.Spec.Delegated {
		return d.pruneClassBundle()
	}
	if d.needsPruneIntent() {
		return d.intendPrune()
	}
	keep := append(trust.Certs{d.Signer.Cert}, d.activeWitness()...)
	edit := d.Bundle.Edit(keep, func(c *trust.Cert) bool { return !keep.Has(c.Fingerprint) })
	edit.DropDamaged = d.Bundle.Damaged > 0
	if !edit.Changes() {
		edit = d.Total.Edit(keep, d.spent)
	}
	if edit.Changes() {
		return fsm.Do(edit)
	}
	return nil
}

// needsPruneIntent reports whether the log lacks the intent for what is about to be removed. A target in a bundle that
// has changed since the last intent may have been written back, so that is a new prune.
func (d decider) needsPruneIntent() bool {
	intent := d.r.GetPrune()
	changed := func(b trust.Bundle, version string) bool {
		return b.Version != version && slices.ContainsFunc(b.Certs, d.isTarget)
	}
	late := d.Spec.Delegated && !intent.GetTotalCleared()
	return intent == nil || len(d.unpruned()) > 0 || d.disturbed() ||
		changed(d.Bundle, intent.GetClassBundleVersion()) || !late && changed(d.Total, intent.GetTotalBundleVersion())
}

// disturbed reports that a target may have come and gone between two reads, so that a replica may be
// about to load it. That counts as another prune, which needs a new witness.
func (d decider) disturbed() bool {
	intent := d.r.GetPrune()
	leaving := d.Spec.Delegated && !intent.GetTotalCleared() && len(intent.GetRemoved()) > 0
	return d.Regained(prunedAt(intent), func(keyID string) bool { return isTarget(d.r, keyID) }, leaving) ||
		d.unknownChanged()
}

// prunedAt returns the versions after which no bundle may gain a target.
func prunedAt(intent *pb.Prune) trust.Versions {
	total := cmp.Or(intent.GetClearedVersion(), intent.GetTotalBundleVersion())
	return trust.Versions{
		Bundle: intent.GetClassBundleVersion(), Total: total,
		Mounted: intent.GetMountedBundleVersion(), MountedLate: intent.GetMountedLate(),
	}
}

// unpruned returns the targets that the class does not yet know to be pruned.
func (d decider) unpruned() (certificates []*pb.Certificate) {
	for _, t := range d.r.GetTargets() {
		if c := t.GetCertificate(); !class.Pruned(class.Find(d.Class, c.GetFingerprint())) {
			certificates = append(certificates, c)
		}
	}
	return certificates
}

func newPrune(r *pb.Revocation, classBundleVersion string, total trust.Bundle) *pb.Prune {
	prune := &pb.Prune{ClassBundleVersion: classBundleVersion, TotalBundleVersion: total.Version}
	for _, c := range total.Certs.Where(func(c *trust.Cert) bool { return isTarget(r, c.KeyID) }) {
		prune.Removed = append(prune.Removed, c.Fingerprint)
	}
	return prune
}

func (d decider) intendPrune() *fsm.Decision {
	prune := newPrune(d.r, d.Bundle.Version, d.Total)
	prune.MountedBundleVersion, prune.MountedLate = d.Mounted.Version, slices.ContainsFunc(d.Mounted.Certs, d.isTarget)
	prune.UnknownKeys = d.unknownAmong(d.Total.Certs.KeyIDs())
	var events []*pb.Record
	if unpruned := d.unpruned(); len(unpruned) > 0 {
		events = append(events, d.class.PruneKeys(d.r.GetId(), unpruned))
	}
	return fsm.Emit(append(events, d.event(eventIntendPrune, &pb.RevocationEvent{Prune: prune}))...)
}

func (d decider) finishPrune() *fsm.Decision {
	var cleared *pb.RevocationEvent
	if !d.Spec.Delegated {
		cleared = &pb.RevocationEvent{ClearedVersion: d.Total.Version}
	}
	if InEmergency(d.r) {
		return fsm.Emit(d.event(eventPruneEarly, cleared))
	}
	return fsm.Emit(d.event(eventPrune, cleared))
}
