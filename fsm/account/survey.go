package account

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	pb "github.com/purser/purser/proto/purser/v1"
)

// This file has what a listing of an account finds. The adapter knows the kinds, and the machine only their traits.

// The kinds that the machine or the fakes name.
const (
	KindUser            = "user"
	KindRole            = "role"
	KindOIDCProvider    = "oidc-provider"
	KindSAMLProvider    = "saml-provider"
	KindStack           = "stack"
	KindScalingGroup    = "auto-scaling-group"
	KindInstance        = "instance"
	KindVolume          = "volume"
	KindImage           = "image"
	KindSnapshot        = "snapshot"
	KindEndpointService = "endpoint-service"
	KindBucket          = "bucket"
	KindHostedZone      = "hosted-zone"
	KindRecycleBinRule  = "recycle-bin-rule"
	// KindOther is a tagged resource that no sweeper knows. Its id is its ARN.
	KindOther = "other"
)

// These stand for something that a person must review, and that is no resource.
const (
	kindRegion      = "region"
	kindListing     = "listing"
	kindTrustPolicy = "trust-policy"
)

var identityKinds = []string{KindUser, KindRole, KindOIDCProvider, KindSAMLProvider}

func isIdentity(r *pb.AwsResource) bool { return slices.Contains(identityKinds, r.GetKind()) }

// Stage is when a kind is removed.
type Stage int

// The stages. Within one, Kind.After gives the order.
const (
	// StageRest follows the stacks of its region.
	StageRest Stage = iota
	// StageAccess waits for nothing.
	StageAccess
	// StageMakers creates other resources.
	StageMakers
	// StageLast may be needed to delete the others.
	StageLast
)

// Kind is how one kind of resource is listed and removed.
type Kind struct {
	// Service is its prefix in IAM actions.
	Name, Service string
	// Global kinds are listed once for all regions.
	Global bool
	Stage  Stage
	// After has the kinds that keep it in use.
	After []string
	// Respawns says that it replaces its members, so they must go with it.
	Respawns bool
	// Owns says that its members can be deleted without it, so they wait until it has been listed.
	Owns bool
	// Recycled says that a removal restores it from the Recycle Bin.
	Recycled bool
}

// Item is a resource as it was listed.
type Item struct {
	*pb.AwsResource
	// Removing says that AWS is deleting it already.
	Removing bool
	// A resource with no creation time is at least as old as ChangeTime, and with Unchanged no older.
	ChangeTime time.Time
	Unchanged  bool
	// Members are the resources that it has made or needs.
	Members []Reference
	// Trusts has the accounts that can assume a role, with Anyone for a principal that no account owns.
	Trusts []string
	// Deployed says that the management account knows this stack as an instance of one of its StackSets.
	Deployed bool
}

// Anyone is in Item.Trusts.
const Anyone = "*"

// Reference names a resource of a service, by its id or its name.
type Reference struct{ Service, ID string }

// Scope is one listing: REGION/KIND, with no region for a global kind, and with * for all kinds.
type Scope = string

// AllKinds is the kind of a Gap that covers its region.
const AllKinds = "*"

// ScopeOf returns the listing of a kind in a region.
func ScopeOf(region, kind string) Scope { return region + "/" + kind }

// Covers reports whether the scopes include a listing.
func Covers(scopes []Scope, region, kind string) bool {
	return slices.Contains(scopes, ScopeOf(region, kind)) || slices.Contains(scopes, ScopeOf(region, AllKinds))
}

// Gap is a listing that failed.
type Gap struct {
	Region, Kind string
	Err          error
}

func (g Gap) scope() Scope { return ScopeOf(g.Region, g.Kind) }

func (g Gap) String() string {
	if g.Kind == AllKinds {
		return fmt.Sprintf("cannot list region %s: %v", cmp.Or(g.Region, "global"), g.Err)
	}
	return fmt.Sprintf("cannot list kind %s%s: %v", g.Kind, inRegion(g.Region), g.Err)
}

// Survey is what an account holds.
type Survey struct {
	Kinds map[string]Kind
	// Regions are those that are enabled.
	Regions []string
	Items   []*Item
	Gaps    []Gap
}

// listedIn returns the region of the listing that finds a resource. A bucket has a region, but a global listing.
func (s Survey) listedIn(r *pb.AwsResource) string {
	if s.Kinds[r.GetKind()].Global {
		return ""
	}
	return r.GetRegion()
}

// SurveyQuery asks for these scopes, or with none for all.
func SurveyQuery(scopes ...Scope) Query { return Query{At: AtSurvey, Of: strings.Join(scopes, " ")} }

// ResourceName names a resource for people.
func ResourceName(r *pb.AwsResource) string {
	return r.GetKind() + " " + cmp.Or(r.GetName(), r.GetId()) + inRegion(r.GetRegion())
}

// ResourceKey tells a resource from all others in its account.
func ResourceKey(r *pb.AwsResource) string {
	return r.GetKind() + " " + r.GetRegion() + " " + r.GetId()
}

// resourceVersion also changes with who can use the resource.
func resourceVersion(r *pb.AwsResource) string { return ResourceKey(r) + " " + r.GetDigest() }

func index(resources []*pb.AwsResource, key func(*pb.AwsResource) string) map[string]*pb.AwsResource {
	all := make(map[string]*pb.AwsResource, len(resources))
	for _, r := range resources {
		all[key(r)] = r
	}
	return all
}
