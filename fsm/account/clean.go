package account

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/claim"
	"github.com/purser/purser/fsm/pool"
	pb "github.com/purser/purser/proto/purser/v1"
)

const (
	reasonRemoving = "Removing"
	// removalTime is how long AWS may go on listing what it has agreed to remove.
	removalTime = 20 * time.Minute
	// maxSweeps stops the cleaning when something keeps recreating resources, such as an Auto Scaling group.
	maxSweeps = 40
	// maxListed bounds the resources in one record.
	maxListed = 500

	// upstreamRole is aws-account-operator's, and is left alone.
	upstreamRole = "RH-SRE-CCS-Access"
)

// removalOrder lists each kind of resource before the kinds that it keeps in use.
var removalOrder = [][]string{{KindInstance}, {KindVolume, KindImage, KindEndpointService}, {KindSnapshot}}

// clean removes access first, since the tenant was an administrator. Each step lists everything again.
func (d *decider) clean() *fsm.Decision {
	if d.a.GetTenancy().GetClean() {
		reuse := d.emit(eventReuse, nil, d.afterRelease("the account is clean", false, true)...)
		return cmp.Or(fsm.First(d.quarantineOnTag, d.awaitLateCalls, d.untag), reuse)
	}
	return fsm.First(
		d.quarantineOnTag, d.secure,
		d.lockOut, d.removeIdentities, d.deleteSecret, d.endTest, d.askForJudgement,
		d.sweepRegions, d.sweepGlobal, d.awaitLateCalls,
		func() *fsm.Decision { return d.emit(eventFindClean, nil) },
	)
}

// others returns the identities that cleaning may touch.
func (d *decider) others(identities Identities) []*pb.AwsResource {
	return only(identities.All, func(r *pb.AwsResource) bool {
		own := r.GetKind() == KindUser && r.GetName() == AdminUser(d.a) ||
			r.GetKind() == KindRole && (r.GetName() == AccessRole(d.a) || r.GetName() == upstreamRole)
		return !own
	})
}

// identityVersion changes when the identity's keys, password or trust policy do.
func identityVersion(r *pb.AwsResource) string { return resourceKey(r) + " " + r.GetDigest() }

// notInBaseline returns the identities whose key the baseline lacks.
func (d *decider) notInBaseline(identities Identities, key func(*pb.AwsResource) string) []*pb.AwsResource {
	known := map[string]bool{}
	for _, r := range d.a.GetTenancy().GetBaseline().GetIdentities() {
		known[key(r)] = true
	}
	return only(d.others(identities), func(r *pb.AwsResource) bool { return !known[key(r)] })
}

func (d *decider) removeIdentities() *fsm.Decision {
	baseline := d.a.GetTenancy().GetBaseline()
	identities, query := see[Identities](d, Query{At: AtIdentities})
	switch {
	case query != nil || baseline == nil:
		return query
	case baseline.GetTrustPolicy() != "" && identities.TrustPolicy != baseline.GetTrustPolicy():
		restore := RestoreTrust{baseline.GetTrustPolicy()}
		return d.removeUntilGone(restore, "the tenant's trust policy of role "+AccessRole(d.a), nil)
	}
	return d.sweep(d.notInBaseline(identities, resourceKey))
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

// askForJudgement quarantines the account if Purser cannot tell the tenant's identities from the organisation's.
func (d *decider) askForJudgement() *fsm.Decision {
	const advice = "; remove what should not stay, and then retry"
	identities, query := see[Identities](d, Query{At: AtIdentities})
	switch others, changed := d.others(identities), d.notInBaseline(identities, identityVersion); {
	case query == nil && d.a.GetTenancy().GetBaseline() == nil:
		message := fmt.Sprintf("the admin user's keys are gone, but nothing was recorded at binding: "+
			"judge the trust policy of role %s and the other identities (%s)",
			AccessRole(d.a), cmp.Or(listOf(others, ResourceName), "there are none"))
		return d.quarantine(needsJudgement, message+advice, others)
	case len(changed) > 0:
		const message = "these identities predate the claim, and their keys, password or trust policy have changed: "
		return d.quarantine(needsJudgement, message+listOf(changed, ResourceName)+advice, changed)
	}
	return query
}

func (d *decider) sweepRegions() *fsm.Decision {
	regions, query := d.regions()
	if query != nil {
		return query
	}
	var all Resources
	for _, region := range regions {
		found, query := see[Resources](d, Query{At: AtResources, Region: region})
		if query != nil {
			return query
		}
		all = append(all, found...)
	}
	for _, kinds := range removalOrder {
		if next := only(all, func(r *pb.AwsResource) bool { return slices.Contains(kinds, r.GetKind()) }); len(next) > 0 {
			return d.sweep(next)
		}
	}
	return nil
}

func (d *decider) sweepGlobal() *fsm.Decision {
	found, query := see[Resources](d, Query{At: AtResources})
	return cmp.Or(query, d.sweep(found))
}

// sweep records the resources, and then removes them. It returns nil if there are none.
func (d *decider) sweep(found []*pb.AwsResource) *fsm.Decision {
	if len(found) == 0 {
		return nil
	}
	keys := make([]string, len(found))
	for i, r := range found {
		keys[i] = resourceKey(r)
	}
	slices.Sort(keys)
	t, digest, names := d.a.GetTenancy(), Digest(keys...), listOf(found, ResourceName)
	switch {
	case digest != t.GetSweepDigest() && t.GetSweeps() >= maxSweeps:
		return d.quarantine(willNotGo, "something keeps making resources, last "+names+": stop it, and then retry", found)
	case digest != t.GetSweepDigest():
		size := uint32(len(found)) //nolint:gosec // memory runs out long before this overflows
		payload := &pb.AccountEvent{Resources: found[:min(size, maxListed)], ResourceCount: size, Digest: digest}
		return fsm.DoOnce(Remove{found}, event(d.a, eventSweep, payload))
	}
	return d.removeUntilGone(Remove{found}, names, found)
}

// removeUntilGone repeats a removal while queries still find the resources, for at most removalTime.
func (d *decider) removeUntilGone(removal fsm.Effect, names string, found []*pb.AwsResource) *fsm.Decision {
	switch {
	case !d.succeeded(removal):
		return fsm.Do(removal)
	case d.waited(reasonRemoving, removalTime):
		const format = "AWS still lists %s, %.0f minutes after it accepted the removal"
		return d.quarantine(willNotGo, fmt.Sprintf(format, names, removalTime.Minutes()), found)
	}
	return fsm.Await(reasonRemoving, "AWS is removing "+names)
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
	mayClose := fsm.In(d.a, Cleaning) && (kind == willNotGo || kind == needsJudgement)
	released := d.afterRelease("the account is quarantined: "+ForClaimant(d.a, kind, message), true, mayClose)
	return d.emit(eventQuarantine, &pb.AccountEvent{Problem: problem}, released...)
}
