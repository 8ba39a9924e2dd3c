package block

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/trust"
	pb "github.com/purser/purser/proto/purser/v1"
)

const (
	reconcileEvery = 15 * time.Second
	// Each reconcile proves so many blocks again, in turn. They share one file, so they rarely lapse alone.
	maxProvenAgain = 32
	// countEvery is how often that includes a count of the replicas.
	countEvery = 2 * time.Minute
	// maxAtOnce bounds one commit.
	maxAtOnce = 256
)

// verdicts returns nil while they are yet to come.
func (d *decider) verdicts(t *pb.BlockTarget) trust.Verdicts {
	if t.GetKind() != Sessions {
		verdicts, _ := d.ask(trust.Review{Target: t, Patient: d.patient()}).(trust.Verdicts)
		return verdicts
	}
	var verdicts trust.Verdicts
	for _, h := range d.count().Handshakes {
		v := &pb.ReplicaVerdict{Replica: h.Replica, Verdict: pb.ReplicaVerdict_VERDICT_DENIED, Detail: "it has ended"}
		if isBehind(h, t) {
			v.Verdict, v.Detail = pb.ReplicaVerdict_VERDICT_UNSPECIFIED, "by its clock, the credential has not expired yet"
		}
		verdicts = append(verdicts, v)
	}
	return verdicts
}

func isBehind(h trust.Handshake, t *pb.BlockTarget) bool {
	return t.GetUntil() != nil && !h.Clock.IsZero() && !h.Clock.After(t.GetUntil().AsTime())
}

// count returns empty answers while they are yet to come, or if they have failed.
func (d *decider) count() *trust.Answers {
	answers, _ := d.ask(trust.Count{Patient: d.patient()}).(*trust.Answers)
	return cmp.Or(answers, &trust.Answers{})
}

// gaps says which replicas do not count as denying, with the way out, or returns "".
func (d *decider) gaps(t *pb.BlockTarget, verdicts trust.Verdicts) string {
	if len(verdicts) == 0 {
		return cmp.Or(d.APIServers.Refusal+d.APIServers.Problem, "no replica has answered")
	}
	var gaps []string
	for _, v := range verdicts {
		name := "replica " + trust.ReplicaName(v.GetReplica())
		switch v.GetVerdict() {
		case pb.ReplicaVerdict_VERDICT_DENIED:
		case pb.ReplicaVerdict_VERDICT_UNSPECIFIED:
			gaps = append(gaps, fmt.Sprintf("%s gives no verdict: %s", name, v.GetDetail()))
		case pb.ReplicaVerdict_VERDICT_DENIED_ON_ERROR:
			gaps = append(gaps, name+" cannot reach its agent's webhook: start the agent (systemctl start purser-agent)")
		default:
			gaps = append(gaps, fmt.Sprintf("%s does not deny it, since %s", name, d.whyNotDenied(t, v.GetReplica())))
		}
	}
	return strings.Join(gaps, "; ")
}

func (d *decider) whyNotDenied(t *pb.BlockTarget, replica *pb.Replica) string {
	switch a := d.AgentOf(replica); {
	case !ordered(t):
		return "Secret " + t.GetId() + " exists"
	case d.CannotBlock(replica) != "":
		return d.CannotBlock(replica)
	case a.GetError() != "":
		return fmt.Sprintf("agent %s says: %s", a.GetName(), a.GetError())
	case a.GetOrder() < d.Orders.Current.GetCounter():
		return fmt.Sprintf("agent %s has not taken the order: start it (systemctl start purser-agent), or see purser doctor",
			a.GetName())
	default:
		return fmt.Sprintf("it has not loaded the file %s of agent %s: see that the agent runs, and that the file is "+
			"the API server's --authorization-config", a.GetAuthzOut(), a.GetName())
	}
}

// census returns the round for a proof, or else why the replicas that answered may not be all.
func (d *decider) census() (round *pb.Round, missing string, stuck bool) {
	answers := d.count()
	if answers.Inspection == nil {
		failure, _ := d.ask(trust.Count{Patient: d.patient()}).(trust.Failure)
		return nil, "cannot count the replicas: " + cmp.Or(string(failure), "none answers"), false
	}
	census := answers.Census(d.now)
	return census.Into(answers.Round), census.Missing, census.Stuck
}

// proofFrom counts the replicas too, since one process may have answered for another. It also returns what is lacking.
func (d *decider) proofFrom(t *pb.BlockTarget, verdicts trust.Verdicts) (proof *pb.BlockProof, gaps string) {
	proof = &pb.BlockProof{Verdicts: verdicts}
	if gaps = d.gaps(t, verdicts); gaps == "" {
		proof.Round, gaps, _ = d.census()
	}
	if gaps == "" || proof.GetRound() != nil {
		gaps = cmp.Or(proofGaps(proof), gaps)
	}
	return proof, gaps
}

func (d *decider) enforce() *fsm.Decision {
	if d.awaitsAgent() {
		return nil // a later denial would start the sentinels over
	}
	var events []*pb.Record
	var stalled trust.Verdicts
	published := d.in(Published)
	for _, b := range published {
		t := b.GetTarget()
		if ordered(t) && stalled != nil || len(events) >= maxAtOnce || d.need != nil {
			continue
		}
		if t.GetKind() == TokenSecret && d.now.Sub(b.GetUpdateTime().AsTime()) < tokenCache {
			d.waitf(reasonWaitingForSecret, "Secret %s is gone, and the replicas remember its token for 10 s", t.GetId())
			continue
		}
		verdicts := d.verdicts(t)
		proof, gaps := d.proofFrom(t, verdicts)
		switch {
		case gaps == "":
			events = append(events, event(b.GetId(), eventEnforce, &pb.BlockEvent{Proof: proof}))
		case !ordered(t) && verdicts.With(pb.ReplicaVerdict_VERDICT_NOT_DENIED) != nil:
			events = append(events, lapse(b, gaps))
		default:
			if d.waitf(trust.ReasonWaitingForAvailable, "%s", gaps); ordered(t) {
				stalled = verdicts
			}
		}
	}
	if progress := d.emit(events...); progress != nil || stalled == nil {
		return progress
	}
	return d.endEarly(published[len(published)-1], stalled)
}

func lapse(b *pb.Block, why string) *pb.Record {
	return event(b.GetId(), eventLapse, &pb.BlockEvent{Message: why})
}

// lapsed says why the holder may have got in since the block was enforced, or returns "".
func (d *decider) lapsed(b *pb.Block, verdicts trust.Verdicts) string {
	if v := verdicts.With(pb.ReplicaVerdict_VERDICT_NOT_DENIED); v != nil {
		return d.gaps(b.GetTarget(), trust.Verdicts{v})
	}
	return ""
}

// finish proves the blocks whose sessions have ended.
func (d *decider) finish(enforced []*pb.Block) *fsm.Decision {
	var events []*pb.Record
	for _, b := range enforced {
		if len(withSessions(b)) > 0 || len(events) >= maxAtOnce || d.need != nil {
			continue
		}
		verdicts := d.verdicts(b.GetTarget())
		if why := d.lapsed(b, verdicts); why != "" {
			events = append(events, lapse(b, why))
		} else if _, gaps := d.proofFrom(b.GetTarget(), verdicts); gaps != "" {
			d.waitf(trust.ReasonWaitingForAvailable, "%s", gaps)
		} else {
			events = append(events, event(b.GetId(), eventProve, &pb.BlockEvent{Proof: &pb.BlockProof{Verdicts: verdicts}}))
		}
	}
	return d.emit(events...)
}

// proveAgain looks for a replica that has stopped denying. One that is down, or lacks its webhook, lets nobody in.
func (d *decider) proveAgain() *fsm.Decision {
	blocked := slices.DeleteFunc(d.in(Blocked), func(b *pb.Block) bool { return b.GetTarget().GetKind() == Sessions })
	if len(blocked) == 0 || len(d.waits) > 0 && !d.patient() {
		return nil
	}
	var unlisted string
	if d.now.Sub(d.now.Truncate(countEvery)) < reconcileEvery {
		if round, missing, stuck := d.census(); stuck && !slices.ContainsFunc(round.GetReplicas(), isSilent) {
			unlisted = missing
		}
	}
	var events []*pb.Record
	turn := int(d.now.Unix()/int64(reconcileEvery.Seconds())%int64(len(blocked))) * maxProvenAgain
	// Once one has lapsed, so may all have.
	for i := 0; i < len(blocked) && (i < maxProvenAgain || len(events) > 0) && len(events) < maxAtOnce; i++ {
		b := blocked[(turn+i)%len(blocked)]
		why := d.lapsed(b, d.verdicts(b.GetTarget()))
		if ordered(b.GetTarget()) {
			why = cmp.Or(why, unlisted)
		}
		if why != "" {
			events = append(events, lapse(b, why))
		} else if d.need != nil {
			break
		}
	}
	return d.emit(events...)
}

func isSilent(r *pb.ReplicaAnswers) bool {
	return len(r.GetAnswers()) == 0 || r.GetAnswers()[0].GetHttpStatus() == 0
}

// expire ends a block once its credential has expired by each replica's clock too.
func (d *decider) expire() *fsm.Decision {
	var events []*pb.Record
	for _, b := range d.Open {
		if !due(b, d.now) {
			continue
		}
		behind := func(h trust.Handshake) bool { return isBehind(h, b.GetTarget()) }
		if clocks := d.count().Handshakes; len(clocks) > 0 && !slices.ContainsFunc(clocks, behind) {
			events = append(events, end(b, eventExpire, "")...)
		}
	}
	return d.emit(events...)
}
