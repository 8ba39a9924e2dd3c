package rpc

import (
	"context"
	"slices"
	"strings"

	"github.com/purser/purser/fsm/approval"
	pb "github.com/purser/purser/proto/purser/v1"
	"github.com/purser/purser/server/internal/auth"
)

// This file says who may see an approval, and who may decide on it.

func isRequester(reach auth.Reach, a *pb.Approval) bool {
	return reach.Caller() != nil && auth.Login(reach.Caller()) == auth.Login(a.GetRequester())
}

// coversAll needs an unlimited grant where there is no cluster, as for an account.
func (a *API) coversAll(reach auth.Reach, names []string) bool {
	outside := func(name string) bool { return !a.coversCluster(reach, name) }
	return reach.All() || len(names) > 0 && !slices.ContainsFunc(names, outside)
}

// coversApproval shows a member only its own approvals, and those that it could give.
func (a *API) coversApproval(reach auth.Reach, held *pb.Approval) bool {
	return isRequester(reach, held) || a.coversAll(reach.BesidesMember(), held.GetClusters()) || a.isPeer(reach, held)
}

// isPeer reports whether the grants would give their own holder what another member asks for.
func (a *API) isPeer(reach auth.Reach, held *pb.Approval) bool {
	asked := held.GetRequest().GetIssue()
	cluster := a.Fleet.Cluster(asked.GetCluster())
	if !asked.GetMember() || cluster == nil || strings.HasPrefix(reach.Caller().GetName(), "system:") {
		return false
	}
	grants := reach.Membership(cluster.Labels, asked.GetSignerClass())
	foreign := func(group string) bool { return !slices.Contains(grants.Groups(), group) }
	return grants != nil && !slices.ContainsFunc(asked.GetGroups(), foreign) &&
		grants.MaxTTL(asked.GetGroups()) >= asked.GetTtl().AsDuration()
}

func (a *API) isAdminOf(reach auth.Reach, held *pb.Approval) bool {
	return a.coversAll(reach.Of(auth.Admins), held.GetClusters())
}

// couldAsk reports whether the grants would have allowed the request.
func (a *API) couldAsk(reach auth.Reach, held *pb.Approval) bool {
	admin, isAdmin := reach.OfAdmin()
	forbidden := func(deed *pb.Deed) bool {
		needsAdmin := slices.ContainsFunc(deed.GetActions(), func(action string) bool {
			return action == approval.Rotation || action == approval.Issue || action == approval.CloseAccount
		})
		return needsAdmin && !a.coversAll(admin, deed.GetClusters())
	}
	return a.isPeer(reach, held) || a.coversAll(reach.Of(auth.Operators), held.GetClusters()) &&
		!slices.ContainsFunc(held.GetDeeds(), forbidden) && (isAdmin || !held.GetRequest().GetContain().GetRotateCa())
}

func (s approvalService) checkRejecter(ctx context.Context, a *pb.Approval) error {
	switch rights := s.Rights(ctx); {
	case isRequester(rights.May, a):
		return nil
	case !s.couldAsk(rights.May, a):
		return auth.Forbid(rights.Actor, "only the requester, or someone who could have made the request, may reject it")
	}
	return s.checkPeerNotBlocked(ctx, a)
}

func (s approvalService) checkApprover(ctx context.Context, a *pb.Approval) error {
	switch rights := s.Rights(ctx); {
	case auth.SamePerson(rights.Actor, a.GetRequester()):
		return auth.Forbid(rights.Actor, "nobody approves their own request, and the requester %q counts as you: "+
			"ask another person, or an admin to override", a.GetRequester().GetName())
	case !s.couldAsk(rights.May, a):
		return auth.Forbid(rights.Actor, "only someone who could have made the request may approve it")
	}
	return s.checkPeerNotBlocked(ctx, a)
}

// checkPeerNotBlocked refuses a member who is blocked. It could not have asked, and its login may be stolen.
func (s approvalService) checkPeerNotBlocked(ctx context.Context, a *pb.Approval) error {
	rights, asked := s.Rights(ctx), a.GetRequest().GetIssue()
	if asked == nil || s.isAdminOf(rights.May, a) {
		return nil
	}
	own := &pb.Credential{User: rights.Actor.GetName(), Member: true}
	return credentialService{API: s.API}.checkNotBlocked(ctx, asked.GetCluster(), own)
}

func (s approvalService) checkOverrider(ctx context.Context, a *pb.Approval) error {
	if rights := s.Rights(ctx); !s.isAdminOf(rights.May, a) {
		return auth.Forbid(rights.Actor, "an override needs the role admin, in grants that cover all of the request")
	}
	return nil
}
