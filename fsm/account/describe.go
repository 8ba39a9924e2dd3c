package account

import (
	"cmp"
	"fmt"
	"strings"

	pb "github.com/purser/purser/proto/purser/v1"
)

// Describe says in one line what a record of this package's machines means.
func Describe(r *pb.Record) string {
	switch r.GetMachine() {
	case Machine.Name():
		return describeAccount(r.GetEvent(), r.GetAccount())
	case ClaimMachine.Name():
		return describeClaim(r.GetEvent(), r.GetClaim())
	case PoolMachine.Name():
		return describePool(r.GetEvent(), r.GetPool())
	case OrganizationMachine.Name():
		if e := r.GetOrganization(); r.GetEvent() == eventImport {
			return fmt.Sprintf("accounts: %d", e.GetCount())
		}
		return strings.Join(r.GetOrganization().GetAccounts(), ", ")
	}
	return ""
}

func describeAccount(name string, e *pb.AccountEvent) string {
	switch a := e.GetAccount(); verbOf(name) {
	case eventRequest:
		if Customer(a) {
			return fmt.Sprintf("the customer's AWS account %s, for claim %s", a.GetAwsAccountId(), a.GetClaim())
		}
		return fmt.Sprintf("for pool %s, with the email %s", a.GetPool(), a.GetEmail())
	case eventImport:
		return "AWS account " + cmp.Or(a.GetAwsAccountId(), "not made yet")
	case eventCreate:
		return "request " + e.GetRequestId()
	case eventAdopt, eventFind:
		return "AWS account " + e.GetAwsAccountId()
	case eventOptIn, eventUpdateRegions:
		return listOf(e.GetOptInRegions(), func(r *pb.RegionRequest) string { return r.GetRegion() + " " + r.GetStatus() })
	case eventInitialize:
		return strings.Join(e.GetRegions(), ", ")
	case eventInitializeRegion:
		return "ran " + listOf(e.GetResources(), ResourceName)
	case eventVerify, eventUpdateQuotas:
		return listOf(e.GetQuotas(), func(q *pb.Quota) string { return quotaName(q) + " " + q.GetStatus() })
	case eventWaive:
		return e.GetQuotaCode() + ": " + e.GetReason()
	case eventBind:
		return fmt.Sprintf("claim %s of legal entity %s", a.GetClaim(), a.GetLegalEntity())
	case eventTakeStock:
		return "other identities: " + cmp.Or(listOf(e.GetBaseline().GetIdentities(), ResourceName), "none")
	case eventStoreKey:
		return "key " + e.GetKeyId()
	case eventSweep:
		return fmt.Sprintf("to remove (%d): %s", e.GetResourceCount(), listOf(e.GetResources(), ResourceName))
	case eventFail, eventQuarantine, eventUnbind:
		return e.GetProblem().GetKind() + ": " + e.GetProblem().GetMessage()
	}
	return cmp.Or(e.GetReason(), e.GetEmail(), e.GetSupportCaseId(), e.GetOrganizationalUnit(), e.GetIamUser(), e.GetAccess().GetSecret())
}

func describeClaim(name string, e *pb.ClaimEvent) string {
	switch c := e.GetClaim(); name {
	case eventRequest:
		if c.GetByoc() {
			return fmt.Sprintf("legal entity %s, with its own AWS account %s", c.GetLegalEntity(), c.GetAwsAccountId())
		}
		return fmt.Sprintf("legal entity %s, from pool %s", c.GetLegalEntity(), c.GetPool())
	case eventImport:
		return "account " + c.GetAccount()
	case eventBind:
		return "account " + e.GetAccount()
	case eventDeliver:
		return "AWS account " + e.GetAwsAccountId()
	}
	return cmp.Or(e.GetMessage(), e.GetAccess().GetSecret())
}

func describePool(name string, e *pb.PoolEvent) string {
	switch l := e.GetLevels(); {
	case name == eventConfigure && e.GetSpec() == nil:
		return "it has left the config"
	case name == eventConfigure:
		return fmt.Sprintf("size %d, %s on release", e.GetSpec().GetSize(), e.GetSpec().GetOnRelease())
	case name == eventCount:
		return fmt.Sprintf("%d ready, %d provisioning, %d reusable, %d claimed, %d failed; claims waiting: %d",
			l.GetReady(), l.GetProvisioning(), l.GetReusable(), l.GetClaimed(), l.GetFailed(), l.GetWaitingClaims())
	}
	return cmp.Or(e.GetReason(), e.GetAccount())
}
