package revocation

import (
	"cmp"
	"slices"

	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/class"
	"github.com/purser/purser/fsm/trust"
	pb "github.com/purser/purser/proto/purser/v1"
)

// regenerateSigner drafts a signer, logs its key id, and writes it. A crash loses the draft, and the next one is
// written only if the Secret is unchanged, so one new signer reaches the cluster however often this is cut short.
func (d decider) regenerateSigner() *fsm.Decision {
	if d.Spec.Delegated {
		return d.awaitNewSigner()
	}
	intended := func(c *trust.Cert) bool { return slices.Contains(d.r.GetIntendedKeys(), c.KeyID) }
	fit := func(c *trust.Cert) bool { return !d.isTarget(c) && !d.now.After(c.NotAfter) }
	draft := d.SignerDraft
	switch {
	case d.Signer.Usable() && intended(d.Signer.Cert) && fit(d.Signer.Cert):
		signer := d.Signer.Cert.Proto()
		return fsm.Emit(d.class.MintSigner(signer), d.event(eventRegenerateSigner, &pb.RevocationEvent{Certificate: signer}))
	case draft == nil || !fit(draft):
		return fsm.Do(trust.DraftSigner{})
	case !intended(draft):
		return fsm.Emit(d.event(eventIntendSigner, &pb.RevocationEvent{Certificate: draft.Proto()}))
	}
	return fsm.Do(trust.WriteSigner{Secret: d.Signer.Secret, Clear: d.Spec.ClearKey && !withholds(d.r)})
}

func (d decider) keepProbe() *fsm.Decision { return d.KeepProbe(d.now) }

// publishSigner adds the new signer to both bundles, beside the targets.
func (d decider) publishSigner() *fsm.Decision {
	if d.Spec.Delegated {
		return cmp.Or(d.awaitInBundle(d.Bundle), d.awaitInBundle(d.Total))
	}
	for _, bundle := range []trust.Bundle{d.Bundle, d.Total} {
		if edit := bundle.Edit(trust.Certs{d.Signer.Cert}, d.spent); len(edit.Add) > 0 {
			return fsm.Do(edit)
		}
	}
	return nil
}

// spent selects the keys that no write may keep: those pruned before, and witnesses that have done their work.
func (d decider) spent(c *trust.Cert) bool {
	return class.DeadInCluster(d.Class, d.Observation.Observation, c.KeyID) ||
		class.IsWitness(d.Class, c.KeyID) && !d.activeWitness().HasKey(c.KeyID)
}

func (d decider) trustSigner() *fsm.Decision {
	answers, wait := d.AwaitAcceptance(trust.Probe{Accept: d.Signer.Cert, Patient: d.patient()}, "the new signer", d.now)
	if wait != nil {
		// A prune closes the leak only on replicas that get new bundles.
		return wait.Forcible(answers != nil && trust.AcceptedProbe(answers.Round, d.Signer.Cert.Fingerprint) != "")
	}
	return fsm.Emit(d.event(eventTrustSigner, &pb.RevocationEvent{Round: answers.Round}))
}

// trustAfterPrune asks about the targets too, so that its wait says where the leak is still open.
func (d decider) trustAfterPrune() *fsm.Decision {
	probe := trust.Probe{Accept: d.Signer.Cert, Refuse: d.probedTargets(), Links: d.links(), Patient: d.patient()}
	answers, ask := d.Ask(probe, d.now)
	if ask != nil {
		return ask
	}
	if drop := d.dropRefusal(answers.Round); drop != nil {
		return drop
	}
	if acceptedByAll(d.r, answers.Round, d.r.GetNewSigner()) == nil {
		return fsm.Emit(d.event(eventTrustSigner, &pb.RevocationEvent{Round: only(answers.Round, d.Signer.Cert.Fingerprint)}))
	}
	gaps := trust.Gaps(answers.Round, func(replica *pb.ReplicaAnswers) string { return switchGap(d.r, replica) })
	return d.awaitSwitch(gaps, answers)
}
