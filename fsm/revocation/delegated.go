package revocation

import (
	"fmt"
	"slices"

	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/class"
	"github.com/purser/purser/fsm/trust"
	pb "github.com/purser/purser/proto/purser/v1"
)

// This file has the steps that differ where the platform's operator mints and merges. Purser asks for a new certificate
// by annotation, only while the Secret holds an old one and no request is pending, and only on the version that it
// read. So no crash or delay makes it ask again once the certificate has changed.

func (d decider) awaitNewSigner() *fsm.Decision {
	c := d.Signer.Cert
	switch {
	case d.Signer.Usable() && !d.isTarget(c) && !d.now.After(c.NotAfter) && d.revocable(c) &&
		!class.DeadInCluster(d.Class, d.Observation.Observation, c.KeyID):
		regenerated := &pb.RevocationEvent{Certificate: c.Proto(), Delegated: true}
		return fsm.Emit(d.class.SeeSigner(c.Proto()), d.event(eventRegenerateSigner, regenerated))
	case follows(d.r) && !d.Signer.Asked:
		return d.awaitController("ask for a new signer in Secret " + d.Signer.Secret)
	case d.Signer.Empty() || d.Signer.Asked:
		return trust.AwaitOperator("put a new signer into Secret " + d.Signer.Secret)
	case !d.r.GetCommitted():
		return fsm.Emit(d.event(eventAskSigner, nil))
	}
	return fsm.Do(d.Signer.Ask())
}

// isOldStranger reports whether a CA that the class has never had is older than the request, as when a stale writer
// brings back a signer from before the adoption. The platform backdates, so it waits until the new signer is known.
func (d decider) isOldStranger(c *trust.Cert) bool {
	return !d.dated() && d.r.GetNewSigner() != nil && class.Find(d.Class, c.Fingerprint) == nil &&
		c.NotBefore.Before(d.r.GetCreateTime().AsTime())
}

func (d decider) awaitInBundle(bundle trust.Bundle) *fsm.Decision {
	if bundle.Certs.Has(d.Signer.Cert.Fingerprint) {
		return nil
	}
	return trust.AwaitOperator("add the new signer to ConfigMap " + bundle.ConfigMap)
}

// awaitLeaves asks for each configured leaf that a target signed, and then waits for them.
func (d decider) awaitLeaves() (decision *fsm.Decision) {
	for _, leaf := range d.Leaves {
		switch {
		case leaf.Cert == nil || d.targets.SignerOf(leaf.Cert) == nil:
		case !leaf.Asked && follows(d.r):
			return d.awaitController("ask for a new certificate in Secret " + leaf.Secret)
		case !leaf.Asked:
			return fsm.Do(leaf.Ask())
		case decision == nil:
			decision = trust.AwaitOperator("reissue Secret " + leaf.Secret)
		}
	}
	return decision
}

// askForOtherLeaves covers the platform's leaves that the config does not list. Such a leaf may be a copy that no
// operator maintains, so it counts as a copy until it changes.
func askForOtherLeaves(stranded trust.Holdings) *fsm.Decision {
	for _, h := range stranded {
		if h.Askable && !h.Asked {
			return fsm.Do(trust.AskRegeneration{Secret: h.Secret, Version: h.Version})
		}
	}
	return nil
}

func askedNote(stranded trust.Holdings) string {
	if !slices.ContainsFunc(stranded, func(h trust.Holding) bool { return h.Askable && h.Asked }) {
		return ""
	}
	return "; it is also waiting for the platform's operator, which was asked to reissue those that have its annotations"
}

// pruneClassBundle leaves the total bundle, and the class bundle's other CAs, to the platform.
func (d decider) pruneClassBundle() *fsm.Decision {
	if wait := d.awaitInBundle(d.Bundle); wait != nil {
		return wait
	}
	if d.needsPruneIntent() {
		return d.intendPrune()
	}
	if wait := d.awaitPrune(); wait != nil {
		return wait
	}
	edit := d.Bundle.Edit(d.activeWitness(), d.spent)
	if edit.DropDamaged = d.Bundle.Damaged > 0; edit.Changes() {
		return fsm.Do(edit)
	}
	// Until this is on record, a target in the total bundle is only late in leaving. After it, it has come back.
	if !d.r.GetPrune().GetTotalCleared() && !slices.ContainsFunc(d.Total.Certs, d.isTarget) {
		return fsm.Emit(d.event(eventClearTotal, &pb.RevocationEvent{ClearedVersion: d.Total.Version}))
	}
	return nil
}

func (d decider) awaitTotalPruned() *fsm.Decision {
	if slices.ContainsFunc(d.Total.Certs, d.isTarget) {
		return trust.AwaitOperator(fmt.Sprintf("take the old signers out of ConfigMap %s, as they are out of %s",
			d.Total.ConfigMap, d.Bundle.ConfigMap))
	}
	return d.awaitInBundle(d.Total)
}
