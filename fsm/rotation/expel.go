package rotation

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/block"
	"github.com/purser/purser/fsm/revocation"
	"github.com/purser/purser/fsm/trust"
	pb "github.com/purser/purser/proto/purser/v1"
)

// This file gets the holder out before the new CA signs. A holder who is still in would approve a CSR of its own.

// retryAfter is the pause before a block or a revocation that did not finish is requested again.
const retryAfter = time.Minute

func (d *decider) newID(suffix string, taken ...string) string {
	id := d.r.GetId() + "." + suffix
	for n := 2; d.log.Block(id) != nil || d.log.Pin(id) != nil || slices.Contains(taken, id); n++ {
		id = fmt.Sprintf("%s.%s.%d", d.r.GetId(), suffix, n)
	}
	return id
}

// latest follows a revocation to the one that has taken it over.
func (d *decider) latest(id string) *pb.Revocation {
	r := d.log.Pin(id)
	for r.GetSuccessor() != "" {
		r = d.log.Pin(r.GetSuccessor())
	}
	return r
}

// revokedApart reports whether each class is revoked, but one only by a later request than another. The holder could
// then read the new leaves of the first with the old leaf of the second.
func (d *decider) revokedApart() bool {
	var requested []time.Time
	for _, id := range d.r.GetRevocations() {
		if !fsm.In(d.latest(id), revocation.Revoked) {
			return false
		}
		requested = append(requested, d.log.Pin(id).GetCreateTime().AsTime())
	}
	return slices.ContainsFunc(requested, func(at time.Time) bool { return !at.Equal(requested[0]) })
}

// expel starts the block and all revocations in one commit, so that none writes a leaf while a session is open.
func (d *decider) expel() *fsm.Decision {
	if len(d.r.GetSessions()) > 0 {
		return nil
	}
	started, reason := &pb.RotationEvent{Revocations: map[string]string{}}, "rotation "+d.r.GetId()
	var events []*pb.Record
	var waits []string
	b := d.log.Block(d.r.GetBlock())
	if d.r.GetBlock() == "" || block.Ended(b) && !block.Settled(b) {
		started.Block = d.newID("sessions")
		events = block.Request(&pb.Block{
			Id: started.GetBlock(), Cluster: d.r.GetCluster(), Target: &pb.BlockTarget{Kind: block.Sessions}, Reason: reason,
		}, block.Ruling{})
	} else if !block.Settled(b) {
		waits = append(waits, awaiting("block "+b.GetId(), b.GetWait()))
	}
	finished := &pb.RotationEvent{Sessions: b.GetSessions()}
	again := d.revokedApart()
	for _, name := range d.r.GetPlan().GetSignerClasses() {
		id := d.r.GetRevocations()[name]
		if again {
			id = ""
		}
		switch r := d.latest(id); {
		case fsm.In(r, revocation.Revoked):
			if why := revocation.WayBack(r); why != "" {
				finished.Risks = append(finished.Risks, &pb.Risk{Reason: riskWayBack, Message: why})
			}
		case id != "" && !revocation.Machine.Final(fsm.State(r.GetState())):
			waits = append(waits, awaiting("revocation "+r.GetId(), r.GetWait()))
		case id != "" && d.now.Sub(r.GetEndTime().AsTime()) < retryAfter:
			waits = append(waits, fmt.Sprintf("revocation %s is %s, and is requested again each minute: %s",
				r.GetId(), r.GetState(), r.GetEndMessage()))
		default:
			started.Revocations[name] = d.newID(name, started.GetBlock())
			request := &pb.RevocationRequest{Cluster: d.r.GetCluster(), SignerClass: name, Reason: reason}
			events = append(events, revocation.Request(started.Revocations[name], request,
				d.log.Class(trust.ClassID(d.r.GetCluster(), name)))...)
		}
	}
	switch {
	case len(events) > 0:
		return fsm.Emit(append(fsm.Under(d.r.GetConsent(), events), event(d.r, eventExpel, started))...)
	case len(waits) > 0:
		return fsm.Await(reasonWaitingForHolder, list(waits))
	}
	return cmp.Or(d.awaitSkipped(), d.cleanSharedTrust(), d.emit(eventFinishSessions, finished))
}

func awaiting(what string, wait *pb.Wait) string {
	if wait == nil {
		return "waiting for " + what
	}
	return what + ": " + wait.GetMessage()
}

// cleanSharedTrust leaves the scheduler and the aggregated servers only what the API servers trust. The holder may have
// added a CA of its own there.
func (d *decider) cleanSharedTrust() *fsm.Decision {
	answers, missing := d.census(d.now)
	if missing != "" {
		return fsm.Await(trust.ReasonWaitingForAvailable, missing)
	}
	shared, old := answers.Inspection.DelegatedAuth, d.r.GetPlan().GetOldCa().GetKeyId()
	drop := shared.CAs().Where(func(ca *trust.Cert) bool {
		ordered := slices.Contains(d.Orders.Current.GetCas(), ca.Fingerprint)
		return ca.KeyID == old ||
			!ordered && !shared.FrontProxyCAs.Has(ca.Fingerprint) && ca.KeyID != d.r.GetNewCa().GetCertificate().GetKeyId()
	})
	if denied, _ := d.Last.Result.(trust.Denied); len(drop) > 0 && denied != "" {
		return fsm.Await(fsm.ReasonCallFailed, fmt.Sprintf("cannot write ConfigMap %s: %s", trust.DelegatedAuthName, denied))
	}
	if len(drop) == 0 {
		return nil
	}
	return fsm.Do(trust.CleanDelegatedAuth{Answers: answers, Drop: drop})
}

func (d *decider) purge() *fsm.Decision {
	report := d.report(d.order.GetHelper())
	purged := report.GetPurge()
	if purged == nil || report.GetPurgeRound() != d.order.GetPurge() {
		return d.awaitHelper("delete the unsigned CSRs and the bootstrap tokens")
	}
	return d.emit(eventPurge, &pb.RotationEvent{Purge: purged})
}
