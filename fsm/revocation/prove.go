package revocation

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/class"
	"github.com/purser/purser/fsm/trust"
	pb "github.com/purser/purser/proto/purser/v1"
)

// checkTotal waits while the total bundle, or its mounted copy, may hold a target that Purser cannot see or remove.
func (d decider) checkTotal() *fsm.Decision {
	if d.Total.Damaged > 0 {
		return fsm.Await(reasonDamagedBundle, d.Total.Damage())
	}
	if d.Spec.Delegated {
		if wait := d.awaitTotalPruned(); wait != nil {
			return wait
		}
	}
	if slices.ContainsFunc(d.Mounted.Certs, d.isTarget) {
		return d.AwaitMounted("", fmt.Sprintf("take the old signers out of ConfigMap %s, as they are out of %s",
			d.Mounted.ConfigMap, d.Total.ConfigMap))
	}
	return nil
}

// prove ends the revocation when one round, with live reads before and after it, shows all that is needed.
// If sessions are yet to end, it only confirms the refusal.
func (d decider) prove() *fsm.Decision {
	if denied, ok := d.Last.Result.(trust.Denied); ok {
		return d.noteRisk(delegatedAuthRisk(denied))
	}
	answers, ask := d.Ask(trust.Probe{
		Accept: d.Signer.Cert, Refuse: d.probedTargets(), Links: d.links(),
		Identify: true, Inspect: true, Patient: d.patient(),
	}, d.now)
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
	isUsable := func(a *pb.Answer) bool { return seenAccepted(usable[a.GetSigner()], a.GetProbe()) }
	round := judge(answers.Round, d.Signer.Cert.Fingerprint, isUsable)
	if wait := d.watchRefusal(answers); wait != nil {
		return wait
	}
	if err := refused(d.r, round); err != nil {
		return cmp.Or(d.dropStaleWitness(round), d.awaitSwitch(err.Error(), answers))
	}
	if answers.Inspection == nil {
		return fsm.Await(trust.ReasonWaitingForAvailable, "the guarded cluster was not inspected")
	}
	census := answers.Census(d.now)
	if decision := d.inspect(answers, census); decision != nil {
		return decision
	}

	if d.mustEndSessions() {
		return fsm.Emit(d.event(eventConfirmRefusal, &pb.RevocationEvent{Round: census.Into(round)}))
	}
	var keys []string
	for _, t := range d.r.GetTargets() {
		if t.GetRevokedBy() == "" {
			keys = append(keys, t.GetCertificate().GetKeyId())
		}
	}
	proof := &pb.RevocationEvent{Round: census.Into(round), MissingProbes: missing, Risks: d.risks(answers, census)}
	return fsm.Emit(
		d.class.RevokeKeys(d.r.GetId(), keys),
		d.class.Leave(d.Class, d.r.GetId()),
		d.class.TrustSigner(only(round, d.Signer.Cert.Fingerprint)),
		d.event(eventProve, proof),
	)
}

// awaitSwitch waits for the replicas. If an accepted target chains to a trusted CA, the wait blames that chain rather
// than a late bundle.
func (d decider) awaitSwitch(gaps string, answers *trust.Answers) *fsm.Decision {
	for _, route := range d.routes(answers) {
		if trust.AcceptedProbe(answers.Round, route.Signer.Fingerprint) != "" {
			return fsm.Await(trust.ReasonWaitingForAvailable, gaps+". "+route.String())
		}
	}
	return d.AwaitReplicas(gaps, answers.Round, d.Signer.Cert.Fingerprint, d.now)
}

// inspect checks that no target is trusted in a way that its probe cannot show, and that no replica was missed.
// Then it takes the targets out of the ConfigMap that the cluster's other servers trust.
func (d decider) inspect(answers *trust.Answers, census trust.Census) *fsm.Decision {
	shared, cas := answers.Inspection.DelegatedAuth, d.authorities(answers)
	if see := d.seeLinks(shared.CAs()); see != nil {
		return see
	}
	if why := cmp.Or(cas.Remains(d.targets, d.links(), d.now), census.Missing); why != "" {
		return fsm.Await(trust.ReasonWaitingForAvailable, why)
	}
	switch add := d.addTargets(class.Resurfaced(d.Class, cas, d.now)); {
	case add != nil:
		return add
	case hasRisk(d.r, riskDelegatedAuth):
		return d.CannotClean(answers, d.isTarget)
	case shared.Denied != "":
		return d.noteRisk(delegatedAuthRisk(shared.Denied))
	}
	return d.CleanUp(answers, d.isTarget, func(c *trust.Cert) bool { return class.IsWitness(d.Class, c.KeyID) }, d.now)
}

func (d decider) probedTargets() trust.Certs {
	return d.targets.Where(func(c *trust.Cert) bool { return d.CanProbe(c, d.now) })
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
