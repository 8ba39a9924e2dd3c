package revocation

import (
	"cmp"
	"fmt"
	"time"

	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/class"
	"github.com/purser/purser/fsm/trust"
	"github.com/purser/purser/fsm/words"
	pb "github.com/purser/purser/proto/purser/v1"
)

// maxCopies bounds a record. A wait's message names fewer still.
const (
	maxCopies      = 200
	maxNamedCopies = 10
)

func (d decider) reissueLeaves() *fsm.Decision {
	if d.Spec.Delegated {
		return d.awaitLeaves()
	}
	for i, leaf := range d.Leaves {
		// The class renews nothing while it is held, and a revocation may wait for days.
		due := leaf.Usable() && !d.now.Before(leaf.Cert.RenewAt(d.Spec.LeafLifetime)) &&
			leaf.Cert.NotAfter.Before(d.Signer.Cert.NotAfter)
		if due || !leaf.Usable() || !leaf.Cert.IssuedBy(d.Signer.Cert) {
			return cmp.Or(d.releaseLeaves(), class.IssueLeaf(d.Class, d.Spec.Leaves[i]))
		}
	}
	return nil
}

// finishLeaves looks for certificates that Purser cannot reissue. In the
// graceful order they hold the prune until the grace period ends.
func (d decider) finishLeaves() *fsm.Decision {
	scan, scanned := d.Last.Result.(*trust.Scan)
	if !scanned {
		return fsm.Do(d.scan())
	}
	if see := d.seeLinks(scan.Links); see != nil {
		return see
	}
	if risk := d.ownKeyRisk(scan); risk != nil && !hasRisk(d.r, risk.GetReason()) {
		return d.noteRisk(risk)
	}
	stranded := d.stranded(scan.Holdings)
	if ask := askForOtherLeaves(stranded); ask != nil && !follows(d.r) {
		return ask
	}
	copies := leafCopies(stranded)
	since := d.r.GetCopiesSince()
	deadline := since.AsTime().Add(d.Spec.LeafGracePeriod)

	var outcome pb.CopiesOutcome
	switch {
	case len(copies) == 0 && since == nil:
		outcome = pb.CopiesOutcome_COPIES_OUTCOME_NONE_FOUND
	case len(copies) == 0:
		outcome = pb.CopiesOutcome_COPIES_OUTCOME_FIXED
	case d.r.GetEmergency() || withholds(d.r):
		outcome = pb.CopiesOutcome_COPIES_OUTCOME_EMERGENCY
	case follows(d.r):
		outcome = pb.CopiesOutcome_COPIES_OUTCOME_OBSERVED
	case d.r.GetForced() != nil:
		outcome = pb.CopiesOutcome_COPIES_OUTCOME_FORCED
	case since == nil:
		return fsm.Emit(d.event(eventFindCopies, &pb.RevocationEvent{Copies: copies}))
	case d.now.Before(deadline):
		return fsm.Await(reasonLeafCopies, fmt.Sprintf(
			"Purser cannot reissue the certificates in %s, which would stop working: replace or delete them, "+
				"force the revocation, or let the grace period end at %s%s",
			nameCopies(copies), deadline.UTC().Format(time.RFC3339), askedNote(stranded))).Forcible(true)
	default:
		outcome = pb.CopiesOutcome_COPIES_OUTCOME_GRACE_PERIOD_ENDED
	}
	return fsm.Emit(d.event(eventRegenerateLeaves, &pb.RevocationEvent{Copies: copies, CopiesOutcome: outcome}))
}

func leafCopies(stranded trust.Holdings) (copies []*pb.LeafCopy) {
	for _, h := range stranded[:min(len(stranded), maxCopies)] {
		asked := h.Askable && h.Asked
		copies = append(copies, &pb.LeafCopy{Secret: h.Secret, Key: h.Key, Subject: h.Certs[0].Name(), Asked: asked})
	}
	return copies
}

// scan looks for the leaves of the targets that lose trust now, and for links.
func (d decider) scan() trust.ScanSecrets {
	losing := d.targets.Where(func(ca *trust.Cert) bool { return !class.Revoked(class.Find(d.Class, ca.Fingerprint)) })
	return trust.ScanSecrets{Signers: losing, Lineage: class.Lineage(d.Class, d.Observation.Observation)}
}

// stranded returns the places that hold a client certificate which works now and will not after the prune.
func (d decider) stranded(holdings trust.Holdings) (stranded trust.Holdings) {
	for _, h := range holdings {
		h.Certs = h.Certs.Where(func(c *trust.Cert) bool {
			return !d.isTarget(c) && c.ForClients() && !d.now.After(c.NotAfter)
		})
		if len(h.Certs) > 0 {
			stranded = append(stranded, h)
		}
	}
	return stranded
}

func nameCopies(copies []*pb.LeafCopy) string {
	name := func(c *pb.LeafCopy) string { return fmt.Sprintf("Secret %s (%s)", c.GetSecret(), c.GetKey()) }
	return words.List(copies, maxNamedCopies, ", ", name)
}
