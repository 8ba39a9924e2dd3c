package account

import (
	"cmp"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/claim"
	"github.com/purser/purser/fsm/organization"
	"github.com/purser/purser/fsm/pool"
	"github.com/purser/purser/fsm/words"
	pb "github.com/purser/purser/proto/purser/v1"
)

// clean removes access first, since the tenant was an administrator.
func (d *decider) clean() *fsm.Decision {
	if d.a.GetTenancy().GetClean() {
		return fsm.First(d.quarantineOnTag, d.awaitLateCalls, d.untag, d.reuse)
	}
	rules := []func() *fsm.Decision{d.quarantineOnTag, d.secure, d.noteCutOff, d.lockOut, d.removeUser, d.restoreTrust}
	if d.a.GetTenancy().GetCutOff() {
		rules = append(rules, d.deleteSecret, d.endTest)
	}
	return fsm.First(append(rules, d.verifyClean)...)
}

// removeUser ends the sessions that the tenant began with its key. If AWS refuses, the sweep tries again, and says so.
func (d *decider) removeUser() *fsm.Decision {
	switch {
	case d.a.GetTenancy().GetUserRemoved():
		return nil
	case d.ran(RemoveOwn{}) && (d.Last.Err == nil || classOf(d.Last.Err) == Refused || classOf(d.Last.Err) == Denied):
		return d.emit(eventRemoveUser, &pb.AccountEvent{IamUser: AdminUser(d.a)})
	}
	return fsm.Do(RemoveOwn{})
}

func (d *decider) restoreTrust() *fsm.Decision {
	restore := RestoreTrust{d.a.GetTenancy().GetBaseline().GetTrustPolicy()}
	if restore.Policy == "" {
		return nil
	}
	const what = "the tenant's trust policy of the access role"
	switch policy, query := see[string](d, Query{At: AtTrust}); {
	case query != nil || policy == restore.Policy:
		return query
	case !d.succeeded(restore):
		return fsm.Do(restore)
	case d.waited(reasonRemoving, removalTime):
		return d.quarantine(willNotGo, "AWS still shows "+what, nil)
	}
	return fsm.Await(reasonRemoving, "AWS is removing "+what)
}

func (d *decider) noteCutOff() *fsm.Decision {
	cut, ran := d.Last.Effect.(CutOff)
	if !ran || d.Last.Err != nil || d.a.GetTenancy().GetCutOff() && len(cut.Disable) == 0 {
		return nil
	}
	return d.emit(eventCutOff, &pb.AccountEvent{Resources: cut.Disable})
}

// verifyClean quarantines the account unless a listing of everything shows only what may stay.
func (d *decider) verifyClean() *fsm.Decision {
	p, step := d.sweep()
	if step != nil {
		return step
	}
	unknown, settled := withFate(p.all, FateNotSwept), d.a.GetUpdateTime().AsTime().Add(organization.SettleTime)
	switch {
	case len(unknown) > 0 && d.now.Before(settled) && d.a.GetTenancy().GetSweepSize() > 0:
		return fsm.Await(reasonRemoving, "AWS's tagging API may still show what has just been deleted").Until(settled)
	case len(unknown) > 0:
		return d.quarantine(notSwept, "Purser has no sweeper for "+listOf(resourcesOf(unknown), ResourceName)+
			": delete that, or add it to aws.keep, and then retry", resourcesOf(unknown))
	}
	return cmp.Or(d.askForJudgement(p), d.awaitLateCalls(),
		d.emit(eventFindClean, &pb.AccountEvent{Thorough: true, Resources: p.newcomers()}))
}

func (p *plan) newcomers() []*pb.AwsResource {
	kept := resourcesOf(only(p.all, func(v *verdict) bool { return v.newcomer && v.fate == FateKeep }))
	return kept[:min(len(kept), maxListed)]
}

// askForJudgement quarantines the account if Purser cannot tell the tenant's resources from the organisation's.
func (d *decider) askForJudgement(p *plan) *fsm.Decision {
	doubts := append(withFate(p.all, FateReview), p.blindSpots()...)
	if len(doubts) == 0 {
		return nil
	}
	return d.quarantine(needsJudgement, "review "+words.List(doubts, 5, ", ", (*verdict).String)+
		"; then retry, which keeps what is left of them, or retry with --remove", resourcesOf(doubts))
}

func (d *decider) reuse() *fsm.Decision {
	message, payload := "the account is clean", &pb.AccountEvent{}
	if kept := d.a.GetTenancy().GetKept(); len(kept) > 0 {
		message += ", apart from what came during the claim and is kept: " + listOf(kept, ResourceName)
	}
	if coolDown := d.Pool.GetSpec().GetCoolDown().AsDuration(); coolDown > 0 && !d.closesOnRelease() {
		payload.CoolDownTime = timestamppb.New(d.now.Add(coolDown))
	}
	return d.emit(eventReuse, payload, d.afterRelease(message, false, true)...)
}

// review lists an account whose last cleaning was not thorough, before it can match a claim.
func (d *decider) review() *fsm.Decision {
	if !d.a.GetUnswept() {
		return nil
	}
	if !d.succeeded(RemoveOwn{}) {
		return fsm.Do(RemoveOwn{})
	}
	p, query := d.plan()
	if query != nil {
		return query
	}
	return cmp.Or(d.awaitRemoval(p, nil, nil), d.askForJudgement(p),
		d.emit(eventReview, &pb.AccountEvent{Resources: p.newcomers()}))
}

func (d *decider) coolDown() *fsm.Decision {
	switch until := d.a.GetCoolDownTime(); {
	case until == nil:
		return nil
	case d.now.Before(until.AsTime()):
		return fsm.Await(reasonCoolingDown, "its pool's coolDown lasts until "+until.AsTime().Format(time.RFC3339)).
			Until(until.AsTime())
	}
	return d.emit(eventCoolDown, nil)
}

func (d *decider) deleteSecret() *fsm.Decision {
	if t := d.a.GetTenancy(); t.GetAccess().GetSecret() == "" || t.GetSecretLeft() {
		return nil
	}
	secret, query := see[Secret](d, Query{At: AtSecret})
	if secret.Exists && OwnSecret(d.a, secret) {
		return fsm.Do(DeleteSecret{})
	}
	return query
}

func (d *decider) untag() *fsm.Decision {
	tags, query := see[Tags](d, Query{At: AtTags})
	if tags.Claim != "" {
		return fsm.Do(Untag{})
	}
	return query
}

// afterRelease ends the claim. If the pool closes accounts, the same commit does so, before another claim can match.
func (d *decider) afterRelease(message string, unclean, mayClose bool) []*pb.Record {
	var records []*pb.Record
	if d.a.GetTenancy().GetSecretLeft() {
		message += "; its Secret could not be deleted, and holds a key that no longer works"
	}
	if d.a.GetDeletionTime() != nil && fsm.In(d.a, Cleaning) {
		message += "; since it has a deletion time, it is now deleted as it is"
	} else if mayClose && d.closesOnRelease() {
		records = append(records, event(d.a, eventClose, &pb.AccountEvent{Reason: "its pool closes accounts on release"}))
		message += "; it is being closed"
	}
	return append(records, claim.End(d.Claim, message, unclean)...)
}

// closesOnRelease needs the config and the log to agree, since the logged spec may be old, or another replica's.
func (d *decider) closesOnRelease() bool {
	return d.Pool.GetSpec().GetOnRelease() == pool.OnReleaseClose &&
		d.Settings != nil && d.Settings.Pools[d.Pool.GetId()].GetOnRelease() == pool.OnReleaseClose
}

func (d *decider) quarantine(kind, message string, resources []*pb.AwsResource) *fsm.Decision {
	problem := d.problem(kind, message)
	if problem.Resources = resources; kind != needsJudgement { // a retry keeps exactly what was judged
		problem.Resources = resources[:min(len(resources), maxListed)]
	}
	mayClose := fsm.In(d.a, Cleaning) && (kind == willNotGo || kind == notSwept || kind == needsJudgement)
	released := d.afterRelease("the account is quarantined: "+ForClaimant(d.a, kind, message), true, mayClose)
	return d.emit(eventQuarantine, &pb.AccountEvent{Problem: problem}, released...)
}
