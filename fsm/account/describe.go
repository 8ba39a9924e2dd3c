package account

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	pb "github.com/purser/purser/proto/purser/v1"
)

func describe(r *pb.Record) string {
	name, e := r.GetEvent(), r.GetAccount()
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
		b := e.GetBaseline()
		text := "what stays: " + cmp.Or(listOf(slices.Concat(b.GetIdentities(), b.GetResources()), ResourceName), "nothing")
		if len(b.GetFailedScopes()) > 0 {
			text += "; not listed: " + sentences(b.GetFailedScopes())
		}
		return text
	case eventCutOff:
		return "older sessions are denied; disabled: " + cmp.Or(listOf(e.GetResources(), ResourceName), "no role")
	case eventFindClean, eventReview:
		if len(e.GetResources()) > 0 {
			return "new, and kept: " + listOf(e.GetResources(), ResourceName)
		}
	case eventStoreKey:
		return "key " + e.GetKeyId()
	case eventSweep:
		return fmt.Sprintf("to remove (%d): %s", e.GetResourceCount(),
			cmp.Or(listOf(e.GetResources(), ResourceName), "nothing"))
	case eventFail, eventQuarantine, eventUnbind:
		return e.GetProblem().GetKind() + ": " + e.GetProblem().GetMessage()
	}
	return cmp.Or(e.GetReason(), e.GetEmail(), e.GetSupportCaseId(), e.GetOrganizationalUnit(), e.GetIamUser(),
		e.GetAccess().GetSecret())
}
