package account

import (
	"cmp"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	pb "github.com/purser/purser/proto/purser/v1"
)

// This file tells the tenant's resources from the organisation's. Cleaning and its dry run share it.

// Fate is what cleaning does with a resource.
type Fate string

// The fates, in the order of a dry run.
const (
	FateReview   Fate = "Review"
	FateNotSwept Fate = "NotSwept"
	FateDelete   Fate = "Delete"
	FateKeep     Fate = "Keep"
)

const reasonUndated = "AWS does not say when it was made, and nothing was recorded at binding"

// verdict is one resource's fate.
type verdict struct {
	*Item
	fate   Fate
	reason string
	// settled says that the baseline or a person has decided, so what the resource belongs to does not matter.
	settled bool
	// newcomer says that it stays although it came during the claim.
	newcomer bool
	// shields says that another resource is spared for its sake.
	shields bool
}

// judge decides on one survey. Between claims, the account has no tenancy.
type judge struct {
	Survey
	a    *pb.Account
	t    *pb.Tenancy
	keep []KeepRule
	// By key, and baseline identities also by kind and name. accepted is by version.
	baseline, named, accepted, rejected map[string]*pb.AwsResource
}

func nameKey(r *pb.AwsResource) string { return r.GetKind() + " " + cmp.Or(r.GetName(), r.GetId()) }

func newJudge(a *pb.Account, settings *Settings, survey Survey) *judge {
	t := a.GetTenancy()
	identities := t.GetBaseline().GetIdentities()
	return &judge{
		Survey: survey, a: a, t: t, keep: settings.Keep,
		baseline: index(slices.Concat(identities, t.GetBaseline().GetResources()), ResourceKey),
		named:    index(identities, nameKey),
		accepted: index(t.GetAccepted(), resourceVersion), rejected: index(t.GetRejected(), ResourceKey),
	}
}

func isAdminUser(a *pb.Account, r *pb.AwsResource) bool {
	return r.GetKind() == KindUser && r.GetName() == AdminUser(a) && OwnsUser(a)
}

func isAccessRole(a *pb.Account, r *pb.AwsResource) bool {
	return r.GetKind() == KindRole && r.GetName() == AccessRole(a)
}

// verdicts returns one for each item. Those that vet must see are not final yet.
func (j *judge) verdicts() []*verdict {
	all := make([]*verdict, len(j.Items))
	for i, item := range j.Items {
		all[i] = j.alone(item)
	}
	j.followOwners(all)
	j.spareRetained(all)
	j.spareOrphans(all)
	for _, v := range all {
		if v.GetKind() == KindOther && v.fate == FateDelete {
			v.fate, v.reason = FateNotSwept, "Purser cannot delete this kind of resource"
		}
	}
	return all
}

// alone judges a resource by itself.
func (j *judge) alone(item *Item) *verdict {
	r := item.AwsResource
	settled := func(fate Fate, reason string) *verdict {
		return &verdict{Item: item, fate: fate, reason: reason, settled: true}
	}
	was, configured := j.baseline[ResourceKey(r)], matchesAny(j.keep, r)
	switch {
	case isAccessRole(j.a, r):
		return settled(FateKeep, "Purser's way into the account")
	case isAdminUser(j.a, r):
		return settled(FateDelete, "the claim's IAM user")
	case j.rejected[ResourceKey(r)] != nil && !configured:
		return settled(FateDelete, "a person has reviewed it")
	case j.accepted[resourceVersion(r)] != nil:
		return settled(FateKeep, "a person has reviewed it")
	case was != nil && was.GetDigest() != "" && was.GetDigest() != r.GetDigest():
		return settled(FateReview, "it predates the claim, and has new keys, trust or contents")
	case was.GetCreateTime() != nil && r.GetCreateTime() != nil && !proto.Equal(was.GetCreateTime(), r.GetCreateTime()),
		was == nil && j.named[nameKey(r)] != nil:
		return settled(FateReview, "it has replaced one that predates the claim")
	case was != nil:
		return settled(FateKeep, "it was there at binding")
	}
	if item.Removing {
		return settled(FateDelete, "AWS is deleting it already")
	}
	v := j.byAge(item)
	switch byDefault := matchesAny(defaultKeep, r); {
	case v.fate == FateKeep:
	case item.Deployed:
		v.fate, v.reason, v.newcomer = FateKeep, "a StackSet of the organisation has deployed it", true
	case configured || byDefault && r.GetKind() != KindStack:
		v.fate, v.reason, v.newcomer = FateKeep, "it matches keep", true
	case byDefault:
		v.fate, v.reason = FateReview, "it is named like a StackSet's, but the management account does not show it"
	}
	return v
}

// recorded reports whether the baseline would have had the resource.
func (j *judge) recorded(r *pb.AwsResource) bool {
	baseline, region := j.t.GetBaseline(), j.listedIn(r)
	if isIdentity(r) {
		// A baseline of identities alone has never had this role.
		return baseline != nil && (len(baseline.GetRegions()) > 0 || r.GetName() != "RH-SRE-CCS-Access")
	}
	return len(baseline.GetRegions()) > 0 && (region == "" || slices.Contains(baseline.GetRegions(), region)) &&
		!Covers(baseline.GetFailedScopes(), region, r.GetKind())
}

// rounding covers that AWS cuts times to whole seconds, and has its own clock.
const rounding = 2 * time.Second

// byAge judges a resource that the baseline lacks.
func (j *judge) byAge(item *Item) *verdict {
	v, bound, firstTenant := &verdict{Item: item, fate: FateReview}, j.t.GetBindTime(), j.t.GetBindTime()
	if j.a.GetUnswept() {
		firstTenant = j.a.GetFirstClaimTime()
	}
	dated, made := item.Unchanged, item.ChangeTime
	if item.GetCreateTime() != nil {
		dated, made = true, item.GetCreateTime().AsTime()
	}
	switch older := !made.IsZero() && firstTenant != nil && !made.After(firstTenant.AsTime()); {
	case j.recorded(item.AwsResource) && j.predatesBinding(item):
		v.reason, v.settled = "it is older than the claim, but was not there at binding under this name", true
	case j.recorded(item.AwsResource):
		v.fate, v.reason = FateDelete, "it was not there at binding"
	case dated && bound != nil && made.After(bound.AsTime()):
		v.fate, v.reason = FateDelete, "it is newer than the claim"
	case older && isIdentity(item.AwsResource) && j.t != nil:
		v.reason, v.settled = "it is older than the claim, but its keys and trust at binding are not known", true
	case older && !made.Add(rounding).Before(firstTenant.AsTime()):
		v.reason, v.settled = "it was made just as the claim began, so its age does not tell whose it is", true
	case older:
		v.fate, v.reason, v.settled = FateKeep, "it is older than the claim", true
	case !dated:
		v.reason = reasonUndated
	case firstTenant == nil:
		v.reason = "it is not known when the account's first claim began"
	default:
		v.reason = "it is newer than the account's first claim, which an earlier cleaning did not fully remove"
	}
	return v
}

// predatesBinding finds a database that was renamed, or the backup that is left of one.
func (j *judge) predatesBinding(item *Item) bool {
	made, bound := item.GetCreateTime(), j.t.GetBindTime()
	return made != nil && bound != nil && made.AsTime().Add(rounding).Before(bound.AsTime()) &&
		!j.Kinds[item.GetKind()].Recycled
}

// needsVetting selects the identities that stay by their name or owner, which a tenant can imitate.
func needsVetting(v *verdict) bool {
	return v.newcomer && v.fate == FateKeep && isIdentity(v.AwsResource)
}

// vet puts up for review each such identity that may be the tenant's way back in. holder is as in Peers.
func (j *judge) vet(all []*verdict, organization []Member, holder func(string) string) {
	outside := func(id string) bool {
		member := slices.ContainsFunc(organization, func(m Member) bool { return m.ID == id })
		// The tenant may have a claim on another of Purser's accounts.
		return id != j.a.GetAwsAccountId() && (!member || holder(id) != "")
	}
	for _, v := range only(all, needsVetting) {
		switch i := slices.IndexFunc(v.Trusts, outside); {
		case v.GetKind() != KindRole:
			v.fate, v.reason = FateReview, v.reason+", but it is new, and may let the tenant in"
		case i >= 0:
			v.fate, v.reason = FateReview, v.reason+", but it is new, and trusts "+v.Trusts[i]+
				", which is outside the organisation or open to tenants"
		case slices.Contains(j.t.GetDisabledRoles(), v.GetId()):
			v.fate, v.reason = FateReview, v.reason+", but Purser had disabled it before it knew"
		}
	}
}

// excused reports whether the tenant cannot have used what AWS denies Purser, or a person has said so.
func (j *judge) excused(g Gap) bool {
	return !transient(g.Err) && (Covers(j.t.GetBaseline().GetDeniedScopes(), g.Region, g.Kind) ||
		j.accepted[resourceVersion(g.resource())] != nil)
}

func (g Gap) resource() *pb.AwsResource { return &pb.AwsResource{Kind: kindListing, Id: g.scope()} }

// blindSpots returns what a person must review because Purser cannot see it.
func (j *judge) blindSpots() (all []*verdict) {
	add := func(r *pb.AwsResource, reason string) {
		if j.accepted[resourceVersion(r)] == nil {
			all = append(all, &verdict{Item: &Item{AwsResource: r}, fate: FateReview, reason: reason})
		}
	}
	if j.t != nil && j.t.GetBaseline() == nil {
		add(&pb.AwsResource{Kind: kindTrustPolicy, Id: AccessRole(j.a)}, "nothing was recorded at binding")
	}
	known := slices.Clone(j.t.GetBaseline().GetRegions())
	for _, r := range j.a.GetOptInRegions() {
		if len(j.t.GetBaseline().GetRegions()) == 0 && r.GetStatus() == RegionEnabled {
			known = append(known, r.GetRegion())
		}
	}
	for _, region := range only(known, func(region string) bool { return !slices.Contains(j.Regions, region) }) {
		add(&pb.AwsResource{Kind: kindRegion, Id: region}, "it was disabled during the claim, which hides what is in it")
	}
	for _, g := range only(j.Gaps, func(g Gap) bool { return !transient(g.Err) && !j.excused(g) }) {
		add(g.resource(), g.String())
	}
	return all
}

func resourcesOf(verdicts []*verdict) []*pb.AwsResource {
	resources := make([]*pb.AwsResource, len(verdicts))
	for i, v := range verdicts {
		resources[i] = v.AwsResource
	}
	return resources
}

func withFate(all []*verdict, fate Fate) []*verdict {
	return only(all, func(v *verdict) bool { return v.fate == fate })
}

func (v *verdict) String() string { return ResourceName(v.AwsResource) + " (" + v.reason + ")" }
