package class

import (
	"cmp"
	"slices"
	"time"

	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/trust"
	pb "github.com/purser/purser/proto/purser/v1"
)

// Prepare returns the decision that needs no snapshot of the cluster, or nil. c is nil for a class with no records.
func Prepare(c *pb.Class, spec trust.Spec, now time.Time) *fsm.Decision {
	switch {
	case c == nil:
		return fsm.Emit(Events(spec.ID()).event(eventRegister, nil))
	case c.GetHolder() != "":
		return &fsm.Decision{}
	}
	return scheduleDrill(c, spec, now)
}

// Yield returns a rest, or nil. A healthy class delays its reconcile after a revocation in the same cluster has made
// progress, since each write of that revocation would wake the class again. all has the cluster's classes.
func Yield(c *pb.Class, all []*pb.Class, now time.Time) *fsm.Decision {
	if c.GetState() != string(Trusted) || c.GetWait() != nil || len(c.GetFindings()) > 0 {
		return nil
	}
	for _, other := range all {
		moved, delay := other.GetUpdateTime().AsTime(), 250*time.Millisecond
		if other.GetId() == c.GetId() { // a reconcile would cost its own revocation, on a slow cluster, its snapshot
			delay = 2 * time.Second
		}
		if Ahead(other) != "" && now.Sub(moved).Abs() < delay {
			return &fsm.Decision{RestUntil: moved.Add(delay)}
		}
	}
	return nil
}

// Needs returns what the class's next step wants read.
func Needs(c *pb.Class) trust.Needs {
	needs := trust.Needs{DelegatedAuth: slices.ContainsFunc(c.GetSigners(), Pruned), Since: repairedAt(c.GetRecheck())}
	for _, signer := range append(Returned(c), c.GetSigner()) {
		if signer != nil {
			needs.Probes = append(needs.Probes, signer.GetFingerprint())
		}
	}
	return needs
}

// Decide returns the class's next step, where Prepare had none.
func Decide(c *pb.Class, o trust.Observation, now time.Time) *fsm.Decision {
	if o.NamespaceUID == "" {
		return fsm.Await(trust.ReasonClusterGone, o.NoNamespace())
	}
	d := decider{Observation: o, class: c, id: Events(c.GetId()), now: now}
	step := fsm.First(d.rules()...)
	if step.Effect == nil && len(step.Events) == 0 { // tidying goes before a wait, and after all other work
		step = cmp.Or(KeepOrder(c, o, now), d.sealSigner(), d.TidyProbes(now), step)
	}
	step = WithOrder(step, c, o, now)
	// A cached snapshot serves only to find that there is nothing to do.
	step.CacheOK = step.Wait == nil && step.Effect == nil && len(step.Events) == 0
	return step
}

func (d decider) rules() []func() *fsm.Decision {
	type rules = []func() *fsm.Decision
	observe := rules{
		func() *fsm.Decision { return Learn(d.class, d.Observation) },
		func() *fsm.Decision { return SeeLinks(d.class, d.Observation, d.Certificates(), d.now) },
		d.report,
	}
	if d.Spec.Delegated {
		return append(observe, d.keepProbe, d.keepRevokedKeysOut, d.awaitSigner, d.trustSigner, d.recheck,
			d.drill, d.rest)
	}
	return append(observe, d.mintSigner, d.keepProbe, d.mergeBundles, d.createLeaves,
		d.trustSigner, d.renewLeaves, d.recheck, d.drill, d.replaceBlockedLeaves, d.rest)
}

type decider struct {
	trust.Observation
	class *pb.Class
	id    Events
	now   time.Time
}

func (d decider) dead(c *trust.Cert) bool { return DeadInCluster(d.class, d.Observation, c.KeyID) }

// ownDead is dead without the keys that other classes have pruned.
func (d decider) ownDead(c *trust.Cert) bool { return Dead(d.class, c.KeyID) }

func (d decider) expired(c *trust.Cert) bool { return d.now.After(c.NotAfter) }

// signer returns the signer if it is the class's own and can issue, and otherwise nil.
func (d decider) signer() *trust.Cert {
	c := d.Signer.Cert
	if !d.Signer.Usable() || c.Fingerprint != d.class.GetSigner().GetFingerprint() || d.dead(c) || d.expired(c) {
		return nil
	}
	return c
}

// mintSigner replaces a signer that is missing, revoked or due. A planted or
// unreadable one is left as evidence, for a revocation to replace.
func (d decider) mintSigner() *fsm.Decision {
	current := d.Signer.Cert
	due := d.Signer.Usable() && owns(d.class, current.KeyID) && !d.now.Before(current.RenewAt(d.Spec.SignerLifetime))
	if !due && !d.Signer.Empty() && (current == nil || !d.dead(current)) {
		return nil
	}
	if len(d.class.GetQueue()) > 0 && len(d.class.GetSigners()) > 0 {
		return nil // the revocation that is about to start mints the one new signer
	}
	draft := d.SignerDraft
	switch {
	case draft == nil || Find(d.class, draft.Fingerprint) != nil || !d.now.Before(draft.RenewAt(d.Spec.SignerLifetime)):
		return fsm.Do(trust.DraftSigner{})
	case !slices.Contains(d.class.GetIntendedKeys(), draft.KeyID):
		return fsm.Emit(d.id.event(eventIntendSigner, &pb.ClassEvent{Signer: draft.Proto()}))
	}
	return fsm.Do(trust.WriteSigner{Secret: d.Signer.Secret, Clear: d.Spec.ClearKey})
}

func (d decider) keepProbe() *fsm.Decision {
	if d.signer() == nil {
		return nil
	}
	return d.KeepProbe(d.now)
}

// mergeBundles puts the signer into the class bundle, and the class's own keys from there into the total bundle. It
// adds no other key to the class bundle, so one that was taken out never comes back.
func (d decider) mergeBundles() *fsm.Decision {
	var signer trust.Certs
	if c := d.signer(); c != nil {
		signer = trust.Certs{c}
	}
	spent := func(c *trust.Cert) bool {
		return Dead(d.class, c.KeyID) || d.spentWitness(c) || Find(d.class, c.Fingerprint) != nil && d.expired(c)
	}
	unwanted := func(c *trust.Cert) bool { return spent(c) || d.dead(c) }
	own := d.Bundle.Certs.Where(func(c *trust.Cert) bool { return owns(d.class, c.KeyID) && !unwanted(c) })
	own = append(own, d.activeWitness()...)

	edit, bundle := d.Bundle.Edit(signer, unwanted), d.Bundle
	if !writable(edit, bundle) && d.Total.Edit(own, spent).Changes() {
		// Another class's revoked key is no cause to write, but is never written.
		edit, bundle = d.Total.Edit(own, unwanted), d.Total
	}
	switch {
	case !writable(edit, bundle):
		return nil
	case d.class.GetState() == string(Trusted) && signer != nil && edit.Add.Has(signer[0].Fingerprint):
		return fsm.Emit(d.id.event(eventRepublish, nil))
	}
	return fsm.Do(edit)
}

// writable reports whether the edit changes the bundle without emptying it.
func writable(edit trust.EditBundle, b trust.Bundle) bool {
	left := b.Certs.Where(func(c *trust.Cert) bool { return !edit.Drop.Has(c.Fingerprint) })
	return edit.Changes() && len(left)+len(edit.Add) > 0
}

// createLeaves does not wait for the replicas: there is no working leaf to lose.
func (d decider) createLeaves() *fsm.Decision {
	for i, leaf := range d.Leaves {
		if leaf.Empty() && d.signer() != nil {
			return IssueLeaf(d.class, d.Spec.Leaves[i])
		}
	}
	return nil
}

func (d decider) trustSigner() *fsm.Decision {
	if d.signer() == nil || d.class.GetState() == string(Trusted) {
		return nil
	}
	probe := trust.Probe{Accept: d.signer(), Patient: d.class.GetWait() != nil}
	answers, decision := d.AwaitAcceptance(probe, "the signer", d.now)
	if decision != nil {
		return decision
	}
	return fsm.Emit(d.id.event(eventTrustSigner, &pb.ClassEvent{Round: answers.Round, KeyIds: d.lapsed(answers)}))
}

func (d decider) renewLeaves() *fsm.Decision {
	for i := range d.Leaves {
		if at, ok := d.leafDue(i); ok && !d.now.Before(at) {
			return IssueLeaf(d.class, d.Spec.Leaves[i])
		}
	}
	return nil
}

// leafDue returns when to reissue a leaf, and false if that would gain nothing.
func (d decider) leafDue(i int) (time.Time, bool) {
	signer, leaf := d.signer(), d.Leaves[i]
	if signer == nil {
		return time.Time{}, false
	}
	if !leaf.Usable() || !d.matches(i) {
		return d.now, true
	}
	issuers := d.Total.Certs.Where(func(ca *trust.Cert) bool { return owns(d.class, ca.KeyID) && leaf.Cert.IssuedBy(ca) })
	switch {
	case len(issuers) == 0:
		return d.now, true
	case issuers.Has(signer.Fingerprint):
		// A leaf never outlives its signer, so a leaf that expires with its signer waits for the next signer.
		return leaf.Cert.RenewAt(d.Spec.LeafLifetime), leaf.Cert.NotAfter.Before(signer.NotAfter)
	}
	renewals := []time.Time{leaf.Cert.RenewAt(d.Spec.LeafLifetime), issuers[0].RenewAt(d.Spec.LeafLifetime)}
	return slices.MinFunc(renewals, time.Time.Compare), true
}

// rest lasts until the next renewal, expiry or resync.
func (d decider) rest() *fsm.Decision {
	const resync = 10 * time.Minute // bounds how long a lost watch event can go unnoticed
	until := d.now.Add(resync)
	consider := func(t time.Time) {
		if t.After(d.now) && t.Before(until) {
			until = t
		}
	}
	if signer := d.signer(); signer != nil {
		consider(signer.RenewAt(d.Spec.SignerLifetime))
	}
	for i := range d.Leaves {
		if at, ok := d.leafDue(i); ok {
			consider(at)
		}
	}
	for _, s := range d.class.GetSigners() {
		consider(s.GetCertificate().GetNotAfter().AsTime().Add(time.Second))
	}
	if slices.ContainsFunc(d.class.GetSigners(), Pruned) {
		consider(d.DelegatedAuthDue)
	}
	if Drift(d.class) == DriftRemoved {
		consider(d.class.GetDriftTime().AsTime().Add(driftShown))
	}
	consider(drillDue(d.class, d.Spec))
	return &fsm.Decision{RestUntil: until}
}
