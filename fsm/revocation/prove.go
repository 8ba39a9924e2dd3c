package revocation

import (
	"fmt"
	"slices"

	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/class"
	"github.com/purser/purser/fsm/trust"
	pb "github.com/purser/purser/proto/purser/v1"
)

// checkTotal waits while the total bundle may hold a target that Purser cannot see or remove.
func (d decider) checkTotal() *fsm.Decision {
	if d.Total.Damaged > 0 {
		return fsm.Await(reasonDamagedBundle, d.Total.Damage())
	}
	if d.Spec.Delegated {
		return d.awaitTotalPruned()
	}
	return nil
}

// prove ends the revocation when one round, with live reads before and after it, shows all that is needed.
func (d decider) prove() *fsm.Decision {
	if denied, ok := d.Last.Result.(trust.Denied); ok {
		return d.noteRisk(delegatedAuthRisk(denied))
	}
	// Signers that were revoked before are asked about last, once nothing else is in the way.
	whole := trust.Probe{Replicas: d.APIServers.Replicas, Accept: d.Signer.Cert, Refuse: d.probedTargets(), Inspect: true, Patient: d.patient()}
	probe := whole
	if _, cleaned := d.Last.Effect.(trust.CleanDelegatedAuth); !cleaned && d.Answers(whole, d.now) == nil {
		probe.Refuse = whole.Refuse.Where(d.needsEvidence)
	}
	answers, ask := d.Ask(probe, d.now)
	if ask != nil {
		return ask
	}
	var missing []*pb.MissingProbe
	usable := map[string]*pb.Target{}
	for _, t := range d.r.GetTargets() {
		if why := d.whyNoProbe(t); why != "" {
			missing = append(missing, &pb.MissingProbe{Fingerprint: t.GetCertificate().GetFingerprint(), Reason: why})
		} else {
			usable[t.GetCertificate().GetFingerprint()] = t
		}
	}
	round := judge(answers.Round, d.Signer.Cert.Fingerprint, func(a *pb.Answer) bool { return seenAccepted(usable[a.GetSigner()], a.GetProbe()) })
	if err := proven(d.r, fsm.State(d.r.GetState()), round); err != nil {
		return fsm.Await(trust.ReasonWaitingForAvailable, err.Error())
	}
	unasked := whole.Refuse.Where(func(c *trust.Cert) bool { return !probe.Refuse.Has(c.Fingerprint) })
	if decision := d.inspect(answers, unasked); decision != nil {
		return decision
	}
	if len(unasked) > 0 {
		return fsm.Do(whole)
	}

	var keys []string
	for _, t := range d.r.GetTargets() {
		if t.GetRevokedBy() == "" {
			keys = append(keys, t.GetCertificate().GetKeyId())
		}
	}
	return fsm.Emit(
		d.class.RevokeKeys(d.r.GetId(), keys),
		d.class.Leave(d.Class, d.r.GetId()),
		d.class.TrustSigner(only(round, d.Signer.Cert.Fingerprint)),
		d.event(eventProve, &pb.RevocationEvent{Round: round, MissingProbes: missing, Risks: d.risks(answers.Inspection)}),
	)
}

// inspect checks that no replica was missed, and takes the targets out of the
// ConfigMap that the cluster's other servers trust. That sticks only now that
// every replica has dropped them, so those that the round did not ask about stay.
func (d decider) inspect(answers *trust.Answers, unasked trust.Certs) *fsm.Decision {
	dropped := func(c *trust.Cert) bool { return d.isTarget(c) && !unasked.HasKey(c.KeyID) }
	found, probed := answers.Inspection, len(answers.Round.GetReplicas())
	if found == nil {
		return fsm.Await(trust.ReasonWaitingForAvailable, "the guarded cluster was not inspected")
	}
	switch named := d.stillNamed(answers); {
	case named != "":
		return fsm.Await(trust.ReasonWaitingForAvailable, named)
	case found.Advertised > probed:
		return fsm.Await(trust.ReasonWaitingForAvailable, fmt.Sprintf(
			"the cluster's EndpointSlice default/kubernetes lists %d addresses, but %d were probed: list each replica in apiServers.endpoints, not a load balancer",
			found.Advertised, probed))
	case slices.ContainsFunc(d.r.GetRisks(), func(r *pb.Risk) bool { return r.GetReason() == riskDelegatedAuth }):
		return nil
	case found.DelegatedAuthDenied != "":
		return d.noteRisk(delegatedAuthRisk(found.DelegatedAuthDenied))
	case slices.ContainsFunc(found.DelegatedAuth, dropped):
		drop := found.DelegatedAuth.Where(func(c *trust.Cert) bool { return dropped(c) || class.IsWitness(d.Class, c.KeyID) })
		return fsm.Do(trust.CleanDelegatedAuth{Via: found.Via, Drop: drop})
	}
	return nil
}

func (d decider) needsEvidence(c *trust.Cert) bool {
	return slices.ContainsFunc(d.r.GetTargets(), func(t *pb.Target) bool { return hasFingerprint(c.Fingerprint)(t) && needsEvidence(d.r, t) })
}

func (d decider) probedTargets() trust.Certs {
	return d.targets.Where(func(c *trust.Cert) bool { return d.validProbe(c) != nil })
}

func (d decider) noteRisk(risk *pb.Risk) *fsm.Decision {
	return fsm.Emit(d.event(eventNoteRisk, &pb.RevocationEvent{Risks: []*pb.Risk{risk}}))
}

// only returns the part of a round that is about one signer.
func only(round *pb.Round, signer string) *pb.Round {
	part := &pb.Round{StartTime: round.GetStartTime(), Wanted: round.GetWanted()}
	for _, replica := range round.GetReplicas() {
		answers := &pb.ReplicaAnswers{Replica: replica.GetReplica()}
		if a := trust.AnswerTo(replica, signer); a != nil {
			answers.Answers = []*pb.Answer{a}
		}
		part.Replicas = append(part.Replicas, answers)
	}
	return part
}
