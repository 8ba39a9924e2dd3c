package account

import (
	"cmp"
	"slices"
	"strings"

	"github.com/purser/purser/fsm"
	pb "github.com/purser/purser/proto/purser/v1"
)

// This file has the predicates that lists, claim matching and pool levels share.

// Live reports whether the account is neither closed nor deleted.
func Live(a *pb.Account) bool { return a != nil && !Machine.Final(fsm.State(a.GetState())) }

// Customer reports whether the account is a customer's own, which Purser never cleans or closes.
func Customer(a *pb.Account) bool { return a.GetByoc() || a.GetSts() }

// everClaimed reports whether the account belongs to a legal entity.
func everClaimed(a *pb.Account) bool { return a.GetLegalEntity() != "" || a.GetReused() }

func claimed(a *pb.Account) bool { return a.GetClaim() != "" }

func neverClaimed(a *pb.Account) bool { return !claimed(a) && !everClaimed(a) }

func pendingDeletion(a *pb.Account) bool { return a.GetDeletionTime() != nil || fsm.In(a, Deleting) }

// PoolOf returns the pool that the account is in, or "".
func PoolOf(a *pb.Account) string {
	owners := a.GetUpstream().GetOwners()
	if i := slices.IndexFunc(owners, func(o *pb.OwnerReference) bool { return o.GetKind() == "AccountPool" }); i >= 0 {
		return cmp.Or(a.GetPool(), owners[i].GetName())
	}
	if len(owners) > 0 {
		return ""
	}
	return a.GetPool()
}

// idle reports whether the account is the organisation's own, ready, and unclaimed.
func idle(a *pb.Account) bool { return fsm.In(a, Ready) && !claimed(a) && !Customer(a) }

func missingIAMUser(a *pb.Account) bool {
	return idle(a) && a.GetReused() && a.GetUnswept() && a.GetIamUser() == "" && a.GetUpstream().GetIamUserSecret() == ""
}

func needsUpkeep(a *pb.Account) bool {
	return a.GetOldKeys() || a.GetRotateCredentials() || a.GetRotateConsoleCredentials() || a.GetUnswept() ||
		a.GetLateCallTime() != nil || a.GetCoolDownTime() != nil
}

// Available reports whether a claim of the account's pool, and of its legal entity if it has one, can have it now.
func Available(a *pb.Account) bool { return bindable(a) && !needsUpkeep(a) && !Held(a) }

// HoldAnnotation is how a person sets an account aside from aws-account-operator.
const HoldAnnotation = "aws.managed.openshift.com/pause-reconciliation"

// Held reports whether the account was imported with a hold that nobody has lifted.
func Held(a *pb.Account) bool {
	return strings.EqualFold(a.GetUpstream().GetAnnotations()[HoldAnnotation], "true")
}

// bindable is the part of Available that holds for every binding in every log.
func bindable(a *pb.Account) bool {
	return idle(a) && !a.GetPaused() && !pendingDeletion(a) && !a.GetOldKeys() && a.GetLateCallTime() == nil &&
		a.GetCoolDownTime() == nil && PoolOf(a) != "" &&
		(a.GetLegalEntity() != "" || !a.GetReused()) // a reused account with no entity belongs to someone unknown
}

// Level returns the counter in a pool's levels that the account adds to, or nil.
func Level(levels *pb.PoolLevels, a *pb.Account) *uint32 {
	switch {
	case !Live(a) || Customer(a) || fsm.In(a, Closing, Deleting):
		return nil
	case fsm.In(a, Failed, Quarantined):
		return &levels.Failed
	case claimed(a) || fsm.In(a, Cleaning):
		return &levels.Claimed
	case pendingDeletion(a):
		return nil
	case neverClaimed(a) && fsm.In(a, Ready):
		return &levels.Ready
	case neverClaimed(a):
		return &levels.Provisioning
	case fsm.In(a, Ready):
		return &levels.Reusable
	}
	return nil
}

// Unborn reports whether the account may yet be created, but does not exist in AWS as far as the log knows.
func Unborn(a *pb.Account) bool {
	return Live(a) && a.GetAwsAccountId() == "" && (fsm.In(a, Requested, Creating) || creationUnknown(a))
}

func creationUnknown(a *pb.Account) bool { return a.GetCreation().GetAttemptTime() != nil }

// BeingClosed reports whether the account counts against AWS's limit on concurrent closings.
func BeingClosed(a *pb.Account) bool {
	return fsm.In(a, Closing) && a.GetCloseAsked() && !a.GetPaused()
}

// Matches reports whether the account passes each field of the filter that is set.
func Matches(a *pb.Account, f *pb.AccountFilter) bool {
	if f == nil {
		return true
	}
	same := func(want, got string) bool { return want == "" || want == got }
	is := func(want *bool, got bool) bool { return want == nil || *want == got }
	return same(f.GetState(), a.GetState()) && same(f.GetPool(), PoolOf(a)) &&
		same(f.GetLegalEntity(), a.GetLegalEntity()) &&
		is(f.Failed, fsm.In(a, Failed)) &&
		is(f.Progressing, fsm.In(a, Creating, InitializingRegions, PendingVerification)) &&
		is(f.Claimed, claimed(a)) &&
		is(f.EverClaimed, everClaimed(a)) &&
		is(f.NeverClaimed, neverClaimed(a)) &&
		is(f.Reused, a.GetReused()) &&
		is(f.Byoc, a.GetByoc()) &&
		is(f.Sts, a.GetSts()) &&
		is(f.PendingDeletion, pendingDeletion(a) && Live(a)) &&
		is(f.InPool, PoolOf(a) != "") &&
		is(f.OpenQuotaRequests, slices.ContainsFunc(a.GetQuotas(), quotaOpen)) &&
		is(f.OpenRegionRequests, slices.ContainsFunc(a.GetOptInRegions(), regionOpen)) &&
		is(f.MissingIamUser, missingIAMUser(a)) &&
		is(f.Paused, a.GetPaused())
}

// AdminUser returns the name of the IAM user whose key a tenant gets. It is
// aws-account-operator's name, so that an imported account keeps its user.
func AdminUser(a *pb.Account) string {
	return strings.TrimSuffix("osdManagedAdmin-"+a.GetIamUserId(), "-")
}

// AccessRole returns the name of the role through which Purser reaches an account that is not in STS mode.
func AccessRole(a *pb.Account) string {
	if a.GetByoc() {
		return strings.TrimSuffix("ManagedOpenShift-Support-"+a.GetIamUserId(), "-")
	}
	return "OrganizationAccountAccessRole"
}

// MayShare reports whether two accounts can be one AWS account: a customer's, in which each has its own user and role.
func MayShare(a, b *pb.Account) bool {
	return Customer(a) && Customer(b) && (a.GetSts() || b.GetSts() || a.GetIamUserId() != b.GetIamUserId())
}
