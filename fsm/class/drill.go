package class

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/trust"
	pb "github.com/purser/purser/proto/purser/v1"
)

// A drill puts a witness into the bundles, sees each replica accept it, takes it out, and sees each refuse it.

// How long a drill may make no progress. An agent delivers within a second, and a kubelet within two minutes.
const (
	AgentPatience   = 15 * time.Second
	KubeletPatience = 3 * time.Minute
)

// retryDrillAfter lets the alert of a failed drill end soon after its cause.
const retryDrillAfter = time.Hour

// RequestDrill returns the records that start a drill: none if one is running.
func RequestDrill(c *pb.Class, patience time.Duration) ([]*pb.Record, error) {
	switch {
	case Ahead(c) != "":
		return nil, fmt.Errorf("revocation %s is running", Ahead(c))
	case !fsm.In(c, free...):
		return nil, errors.New("the cluster has never been read")
	case c.GetDrill() != nil:
		return nil, nil
	}
	drill := &pb.Drill{Patience: durationpb.New(patience)}
	return []*pb.Record{Events(c.GetId()).event(eventRequestDrill, &pb.ClassEvent{Drill: drill})}, nil
}

// drillDue returns the zero time if the config asks for no drill.
func drillDue(c *pb.Class, spec trust.Spec) time.Time {
	last := c.GetLastDrill()
	switch {
	case spec.DrillEvery == 0 || last == nil && !fsm.In(c, Trusted):
		return time.Time{}
	case last.GetFailure() != "":
		return last.GetEndTime().AsTime().Add(min(spec.DrillEvery, retryDrillAfter))
	}
	return last.GetEndTime().AsTime().Add(spec.DrillEvery)
}

// scheduleDrill starts and fails drills. It needs no snapshot, so a cluster that cannot be read fails its drill too.
func scheduleDrill(c *pb.Class, spec trust.Spec, now time.Time) *fsm.Decision {
	if drill, wait := c.GetDrill(), c.GetWait(); drill != nil {
		if wait == nil || now.Sub(wait.GetSince().AsTime()) < drill.GetPatience().AsDuration() {
			return nil
		}
		failed := &pb.ClassEvent{Drill: &pb.Drill{Failure: wait.GetMessage()}}
		return fsm.Emit(Events(c.GetId()).event(eventFailDrill, failed))
	}
	if due := drillDue(c, spec); !due.IsZero() && !now.Before(due) {
		if records, err := RequestDrill(c, KubeletPatience); err == nil {
			return fsm.Emit(records...)
		}
	}
	return nil
}

// drilling reports whether the witness in memory is that of the drill in progress.
func (d decider) drilling() bool {
	draft := d.WitnessDraft
	return draft != nil && draft.KeyID == d.class.GetDrill().GetWitnessKeyId() && !d.expired(draft)
}

func (d decider) drill() *fsm.Decision {
	draft := d.WitnessDraft
	probe := trust.Probe{Accept: draft, Identify: true, Inspect: true, Patient: d.class.GetWait() != nil}
	switch {
	case d.class.GetDrill() == nil:
		return nil
	case !d.CanProbe(d.signer(), d.now):
		return fsm.Await(trust.ReasonWaitingForAvailable, "the class has no usable signer: see purser class list")
	case d.drilling() && d.class.GetDrill().GetDelivered():
		probe.Accept, probe.Refuse = d.signer(), trust.Certs{draft}
		return d.finishDrill(probe)
	case d.drilling():
		answers, wait := d.AwaitAcceptance(probe, "the drill's throwaway CA", d.now)
		if wait != nil {
			return wait
		}
		return d.emitIfAllAnswered(eventConfirmDrill, answers)
	case draft == nil || IsWitness(d.class, draft.KeyID) || d.expired(draft):
		return fsm.Do(trust.DraftWitness{})
	}
	return fsm.Emit(d.id.event(eventBeginDrill, &pb.ClassEvent{Drill: &pb.Drill{WitnessKeyId: draft.KeyID}}))
}

func (d decider) finishDrill(probe trust.Probe) *fsm.Decision {
	answers, ask := d.Ask(probe, d.now)
	if ask != nil {
		return ask
	}
	signer := probe.Accept.Fingerprint
	gaps := trust.Gaps(answers.Round, func(replica *pb.ReplicaAnswers) string {
		switch a := trust.AnswerTo(replica, probe.Refuse[0].Fingerprint); {
		case trust.Authenticated(a):
			return fmt.Sprintf("replica %s still accepts the drill's throwaway CA", trust.ReplicaName(replica.GetReplica()))
		case a.GetHttpStatus() == trust.StatusUnauthorized:
			return trust.NotAccepting(replica, signer, "the signer")
		default:
			return cmp.Or(trust.NotAccepting(replica, signer, "the signer"), trust.Unclear(replica, a))
		}
	})
	if gaps != "" {
		return d.AwaitReplicas(gaps, answers.Round, signer, d.now)
	}
	return d.emitIfAllAnswered(eventPassDrill, answers)
}

// emitIfAllAnswered counts the replicas as a revocation would, or a drill could pass where that must wait.
func (d decider) emitIfAllAnswered(event string, answers *trust.Answers) *fsm.Decision {
	if answers.Inspection == nil {
		return fsm.Await(trust.ReasonWaitingForAvailable, "the guarded cluster was not inspected")
	}
	if missing := answers.Census(d.now).Missing; missing != "" {
		return fsm.Await(trust.ReasonWaitingForAvailable, missing)
	}
	return fsm.Emit(d.id.event(event, &pb.ClassEvent{Round: answers.Round}))
}

func applyDrill(c *pb.Class, r *pb.Record) error {
	event, given := r.GetEvent(), r.GetClass().GetDrill()
	if (event == eventRequestDrill) != (c.GetDrill() == nil) || event == eventPassDrill && !c.GetDrill().GetDelivered() {
		return errors.New("the drill is not at that step")
	}
	switch event {
	case eventRequestDrill:
		c.Drill = &pb.Drill{Patience: given.GetPatience()}
	case eventBeginDrill:
		// The witness of a drill that has passed is in no bundle. Forgetting it keeps the class from growing.
		if last := c.GetLastDrill(); last.GetFailure() == "" {
			c.WitnessKeys = slices.DeleteFunc(c.WitnessKeys, func(key string) bool { return key == last.GetWitnessKeyId() })
		}
		c.Drill.WitnessKeyId, c.Drill.Delivered = given.GetWitnessKeyId(), false
		c.WitnessKeys = append(c.WitnessKeys, given.GetWitnessKeyId())
	case eventConfirmDrill:
		c.Drill.Delivered = true
	default:
		c.Drill.EndTime, c.Drill.Failure = r.GetTime(), given.GetFailure()
		c.Drill, c.LastDrill = nil, c.Drill
	}
	return nil
}
