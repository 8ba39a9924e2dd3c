package account

import (
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/organization"
	pb "github.com/purser/purser/proto/purser/v1"
)

// A leader that freezes in the middle of a call may finish it after another has taken over. AWS has no
// conditional writes, so that late call could delete the next tenant's resources, or remove the next claim's tag.

// signatureLife is how long AWS accepts a request after it was signed.
const signatureLife = 15 * time.Minute

const reasonLateCall, reasonCoolingDown = "LateCall", "CoolingDown"

// inheritable has the states in which calls go into the account itself.
var inheritable = []fsm.State{
	Creating, OptingInRegions, OptInRegionsEnabled, InitializingRegions, PendingVerification, Ready, Claimed, Cleaning,
}

// afterTakeover returns the record for an account on which the last leader may have been working.
func afterTakeover(a *pb.Account, now time.Time) []*pb.Record {
	if !fsm.In(a, inheritable...) || fsm.In(a, Creating) && a.GetAwsAccountId() == "" || Customer(a) || workless(a) {
		return nil
	}
	// An account that is only waiting for a late call has no call in flight.
	waiting := a.GetWait().GetReason() == reasonLateCall
	if cooling := a.GetWait().GetReason() == reasonCoolingDown; cooling &&
		now.Add(organization.SettleTime).Before(a.GetCoolDownTime().AsTime()) {
		return nil
	}
	if waiting && now.Add(organization.SettleTime).Before(a.GetLateCallTime().AsTime()) {
		return nil
	}
	// No call begins during a pause, and an import begins with one.
	paused := a.GetPauseTime().AsTime()
	sinceImport := paused.Equal(a.GetCreateTime().AsTime())
	if a.GetPaused() && (sinceImport || now.Sub(paused) > signatureLife+organization.SettleTime) {
		return nil
	}
	return []*pb.Record{event(a, eventInherit, &pb.AccountEvent{Reason: "a new leader takes over the account"})}
}

// inherit lets an account go to its first claim at once: that tenant has what a late call of the set-up would make.
func inherit(a *pb.Account, until *timestamppb.Timestamp) {
	if fsm.In(a, provisioning...) {
		a.LateSetupTime = until
	} else {
		a.LateCallTime = until
	}
}

func (d *decider) awaitLateCalls() *fsm.Decision {
	until := d.a.GetLateCallTime().AsTime()
	if fsm.In(d.a, Cleaning) {
		until = fsm.Later(d.a.GetLateCallTime(), d.a.GetLateSetupTime())
	}
	if !d.now.Before(until) {
		return nil
	}
	return fsm.Await(reasonLateCall, "the work is done, but a call of an earlier leader can reach AWS until "+
		until.Format(time.RFC3339)+", and must not affect the next tenant").Until(until)
}

func (d *decider) outlast() *fsm.Decision {
	if d.a.GetLateCallTime() == nil {
		return nil
	}
	return d.emit(eventOutlast, &pb.AccountEvent{Reason: "no call of an earlier leader can reach AWS any more"})
}
