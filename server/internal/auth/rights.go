package auth

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"k8s.io/apimachinery/pkg/labels"

	pb "github.com/purser/purser/proto/purser/v1"
	"github.com/purser/purser/server/internal/command/apierr"
)

// Caller is an authenticated identity.
type Caller struct {
	Actor  *pb.Actor
	Groups []string
}

// permit is a grant to one user or group.
type permit struct {
	*pb.Grant
	// selector is nil where the grant has none.
	selector labels.Selector
	// terms is the same for two permits that allow the same.
	terms string
}

// Reach is what some of a caller's grants cover. Its zero value covers nothing.
type Reach struct {
	caller  *pb.Actor
	permits []permit
}

// All reports whether the grants cover everything.
func (r Reach) All() bool {
	return slices.ContainsFunc(r.permits, func(p permit) bool {
		return p.selector == nil && p.GetRole() != Claimant && !p.isMember()
	})
}

// Cluster reports whether the grants cover a cluster with these labels.
func (r Reach) Cluster(set labels.Set) bool {
	return slices.ContainsFunc(r.permits, func(p permit) bool { return p.coversCluster(set) })
}

func (p permit) coversCluster(set labels.Set) bool {
	return p.GetRole() != Claimant && (p.selector == nil || p.selector.Matches(set))
}

// OfAdmin returns what an admin's grants among them cover, and whether there are any.
func (r Reach) OfAdmin() (_ Reach, some bool) {
	r = r.Of(Admins)
	return r, len(r.permits) > 0
}

// Of returns what the grants of these roles among them cover.
func (r Reach) Of(roles []string) Reach {
	other := func(p permit) bool { return !slices.Contains(roles, p.GetRole()) }
	return Reach{r.caller, slices.DeleteFunc(slices.Clone(r.permits), other)}
}

// Caller returns whose grants they are.
func (r Reach) Caller() *pb.Actor { return r.caller }

// Selectors returns the cluster selectors that limit the grants, sorted. There are none if All is true.
func (r Reach) Selectors() (selectors []string) {
	for _, p := range r.permits {
		if p.selector != nil && !r.All() {
			selectors = append(selectors, p.GetClusterSelector())
		}
	}
	slices.Sort(selectors)
	return slices.Compact(selectors)
}

// Pool reports whether the grants cover claims from a pool, into some namespace.
func (r Reach) Pool(name string) bool {
	return r.All() || slices.ContainsFunc(r.permits, func(p permit) bool { return slices.Contains(p.GetPools(), name) })
}

// NewClaim reports whether the grants cover a claim that the caller would make.
func (r Reach) NewClaim(c *pb.Claim) bool {
	namespace, _, _ := strings.Cut(c.GetAccess().GetSecret(), "/")
	return r.All() || slices.ContainsFunc(r.permits, func(p permit) bool {
		return slices.Contains(p.GetPools(), c.GetPool()) && slices.Contains(p.GetNamespaces(), namespace)
	})
}

// Claim reports whether the grants cover an existing claim.
func (r Reach) Claim(c *pb.Claim) bool { return r.All() || r.NewClaim(c) && r.IsOf(c.GetRequester()) }

// IsOf reports whether the grants are this actor's. A certificate and a token with the same name are one user, and an
// OS user of that name is another.
func (r Reach) IsOf(actor *pb.Actor) bool {
	return isRemote(actor) && actor.GetName() == r.caller.GetName()
}

func isRemote(actor *pb.Actor) bool {
	kind := actor.GetKind()
	return kind == pb.Actor_KIND_CERTIFICATE || kind == pb.Actor_KIND_TOKEN || kind == pb.Actor_KIND_OIDC
}

// Login is the same for two actors only if they have the same grants by name.
func Login(actor *pb.Actor) string {
	if isRemote(actor) {
		return "remote " + actor.GetName()
	}
	return actor.GetKind().String() + " " + actor.GetName()
}

// Includes reports whether r still has each grant of other.
func (r Reach) Includes(other Reach) bool {
	return r.All() || !slices.ContainsFunc(other.permits, func(old permit) bool { return !has(r.permits, old) })
}

// Rights is a caller with its grants, for one call.
type Rights struct {
	Caller
	// May has the grants that allow the call's method. Sees has the others too, apart from a member's, which show nothing.
	Sees, May Reach
	all       []permit
}

// ownerPermits is an admin's, with no user or group to name.
var ownerPermits = []permit{{Grant: &pb.Grant{Role: admin}}}

// Owner returns the rights of the socket's owner, for any method.
func Owner(actor *pb.Actor) *Rights {
	reach := Reach{actor, ownerPermits}
	return &Rights{Caller{Actor: actor}, reach, reach, ownerPermits}
}

// Grants returns the caller's grants.
func (r *Rights) Grants() (grants []*pb.Grant) {
	for _, p := range r.all {
		grants = append(grants, p.Grant)
	}
	return grants
}

// GrantedGroups returns the caller's groups that have a grant, sorted.
func (r *Rights) GrantedGroups() (groups []string) {
	for _, p := range r.all {
		groups = append(groups, p.GetGroups()...)
	}
	slices.Sort(groups)
	return slices.Compact(groups)
}

// judge returns the rights even with an error.
func judge(caller Caller, permits []permit, method string, rule Rule) (*Rights, error) {
	rights := &Rights{Caller: caller, Sees: Reach{caller: caller.Actor}, May: Reach{caller: caller.Actor}, all: permits}
	for _, p := range permits {
		allows := slices.Contains(rule.Roles, p.GetRole()) && (!rule.Global || p.selector == nil)
		if allows {
			rights.May.permits = append(rights.May.permits, p)
		}
		if allows || !p.isMember() {
			rights.Sees.permits = append(rights.Sees.permits, p)
		}
	}
	switch {
	case rule.Anyone || len(rights.May.permits) > 0:
		return rights, nil
	case len(rule.Roles) == 0:
		return rights, apierr.Forbidden.Errorf("no role may call %s", method)
	}
	needs := "the role " + strings.Join(rule.Roles, " or ")
	if rule.Global && slices.ContainsFunc(permits, func(p permit) bool { return p.selector != nil }) {
		needs += ", in a grant with no clusterSelector"
	}
	return rights, Forbid(caller.Actor, "%s needs %s", path.Base(method), needs)
}

// Forbid returns the error for a caller who lacks a right.
func Forbid(actor *pb.Actor, format string, args ...any) error {
	why := fmt.Sprintf(format, args...)
	return apierr.Forbidden.Errorf("permission denied to %q: %s; see purser whoami", actor.GetName(), why)
}

// concealed is a denial that is worded as another error, such as "not found".
type concealed struct{ error }

func (c concealed) GRPCStatus() *status.Status { return status.Convert(c.error) }

// Conceal marks an error as a denial, unless the grants cover everything. It applies to a missing object too, so that
// not even the log's size tells a missing object from a hidden one.
func (r Reach) Conceal(err error) error {
	if r.All() {
		return err
	}
	return concealed{err}
}

// IsDenial reports whether a call failed for the lack of a right.
func IsDenial(err error) bool {
	return errors.As(err, new(concealed)) || status.Code(err) == codes.PermissionDenied
}

type rightsKey struct{}

// With returns the context of a call.
func With(ctx context.Context, rights *Rights) context.Context {
	return context.WithValue(ctx, rightsKey{}, rights)
}

// From returns a call's rights. A context that has none has no caller, and reaches nothing.
func From(ctx context.Context) *Rights {
	if rights, ok := ctx.Value(rightsKey{}).(*Rights); ok {
		return rights
	}
	return &Rights{}
}
