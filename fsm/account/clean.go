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
	// maxSweeps ends a fight with something that makes resources again, such as an Auto Scaling group.
	maxSweeps = 40
	// maxListed bounds the resources in one record.
	maxListed = 500

	// upstreamRole is aws-account-operator's, and is left alone.
	upstreamRole = "RH-SRE-CCS-Access"
)

// removalOrder has what holds on to other things before them.
var removalOrder = [][]string{
	{KindInstance},
	{KindVolume, KindImage, KindEndpointService},
	{KindSnapshot},
}

// clean takes identity first, since the tenant was an administrator. Each step lists all afresh.
func (d *decider) clean() *fsm.Decision {
	if d.a.GetTenancy().GetClean() {
		return fsm.First(d.quarantineOnTag, d.awaitLateCalls, d.untag, d.reuse)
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

// identityVersion differs once someone else can use the identity.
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
	identities, look := see[Identities](d, Query{At: AtIdentities})
	switch {
	case look != nil || baseline == nil:
		return look
	case baseline.GetTrustPolicy() != "" && identities.TrustPolicy != baseline.GetTrustPolicy():
		return d.insist(RestoreTrust{baseline.GetTrustPolicy()}, "the tenant's trust policy of role "+AccessRole(d.a), nil)
	}
	return d.sweep(d.notInBaseline(identities, resourceKey))
}

func (d *decider) deleteSecret() *fsm.Decision {
	if t := d.a.GetTenancy(); t.GetAccess().GetSecret() == "" || t.GetSecretLeft() {
		return nil
	}
	secret, look := see[Secret](d, Query{At: AtSecret})
	if secret.Exists && OwnSecret(d.a, secret) {
		return fsm.Do(DeleteSecret{})
	}
	return look
}

// askForJudgement stops where Purser cannot tell the tenant's ways in from the organisation's.
func (d *decider) askForJudgement() *fsm.Decision {
	const advice = "; remove what should not stay, and then retry"
	identities, look := see[Identities](d, Query{At: AtIdentities})
	if look != nil {
		return look
	}
	others := d.others(identities)
	if d.a.GetTenancy().GetBaseline() == nil {
		return d.quarantine(needsJudgement, fmt.Sprintf("the admin user's keys are gone, but nothing was recorded at binding: judge the trust policy of role %s and the other identities (%s)%s",
			AccessRole(d.a), cmp.Or(listOf(others, ResourceName), "there are none"), advice), others)
	}
	if changed := d.notInBaseline(identities, identityVersion); len(changed) > 0 {
		return d.quarantine(needsJudgement, "these were there before the claim, and their keys, password or trust policy have changed: "+listOf(changed, ResourceName)+advice, changed)
	}
	return nil
}

func (d *decider) sweepRegions() *fsm.Decision {
	regions, look := d.regions()
	if look != nil {
		return look
	}
	var all Resources
	for _, region := range regions {
		found, look := see[Resources](d, Query{At: AtResources, Region: region})
		if look != nil {
			return look
		}
		all = append(all, found...)
	}
	for _, kinds := range removalOrder {
		if decision := d.sweep(only(all, func(r *pb.AwsResource) bool { return slices.Contains(kinds, r.GetKind()) })); decision != nil {
			return decision
		}
	}
	return nil
}

func (d *decider) sweepGlobal() *fsm.Decision {
	found, look := see[Resources](d, Query{At: AtResources})
	if look != nil {
		return look
	}
	return d.sweep(found)
}

// sweep records what is about to go, and removes it. It returns nil if there is nothing.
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
		return fsm.DoOnce(Remove{found}, event(d.a, eventSweep, &pb.AccountEvent{Resources: found[:min(len(found), maxListed)], ResourceCount: count(found), Digest: digest}))
	}
	return d.insist(Remove{found}, names, found)
}

// insist repeats a removal for as long as a look still finds what it names.
func (d *decider) insist(removal fsm.Effect, names string, found []*pb.AwsResource) *fsm.Decision {
	switch {
	case !d.ran(removal) || d.Last.Err != nil:
		return fsm.Do(removal)
	case d.waited(reasonRemoving, removalTime):
		return d.quarantine(willNotGo, fmt.Sprintf("AWS still lists %s, %.0f minutes after it agreed to remove that", names, removalTime.Minutes()), found)
	}
	return fsm.Await(reasonRemoving, "AWS is removing "+names)
}

func count[T *pb.AwsResource | string](items []T) uint32 {
	return uint32(len(items)) //nolint:gosec // memory ends long before
}

func (d *decider) untag() *fsm.Decision {
	tags, look := see[Tags](d, Query{At: AtTags})
	if tags.Claim != "" {
		return fsm.Do(Untag{})
	}
	return look
}

func (d *decider) reuse() *fsm.Decision {
	return d.emit(eventReuse, nil, d.afterRelease("the account is clean", false, true)...)
}

// afterRelease ends the claim. Where the pool closes accounts, it does so in the same commit, before another claim can match.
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

// closesOnRelease needs the config to agree with the log, which may still have another replica's, or an older one.
func (d *decider) closesOnRelease() bool {
	return d.Pool.GetSpec().GetOnRelease() == pool.OnReleaseClose && d.Settings != nil && d.Settings.Pools[d.Pool.GetId()].GetOnRelease() == pool.OnReleaseClose
}

func (d *decider) quarantine(kind, message string, resources []*pb.AwsResource) *fsm.Decision {
	problem := d.problem(kind, message)
	if problem.Resources = resources; kind != needsJudgement { // a retry keeps exactly what was judged
		problem.Resources = resources[:min(len(resources), maxListed)]
	}
	mayClose := fsm.In(d.a, Cleaning) && (kind == willNotGo || kind == needsJudgement)
	return d.emit(eventQuarantine, &pb.AccountEvent{Problem: problem}, d.afterRelease("the account is quarantined: "+ForClaimant(d.a, kind, message), true, mayClose)...)
}
