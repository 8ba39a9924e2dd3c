package account

import (
	"cmp"
	"slices"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/claim"
	pb "github.com/purser/purser/proto/purser/v1"
)

// UserIDLabel is the label that holds an account's iam_user_id in the Account format.
const UserIDLabel = "iamUserId"

// TagAnnotation holds an account's claim tag, on an exported Account and on the claim's Secret.
const TagAnnotation = "purser/claim-tag"

// StateOfImport returns the state of an account with this status.state, and whether the value is known.
// An account on which another Purser had work under way is quarantined, for an operator to check.
func StateOfImport(upstream string, isClaimed bool) (fsm.State, bool) {
	switch state := fsm.State(upstream); {
	case upstream == "" || upstream == conditionPending:
		return Requested, true
	case slices.Contains(FailureKinds(), upstream):
		return Failed, true
	case state != Requested && slices.Contains(provisioning, state):
		return state, true
	case !slices.Contains([]fsm.State{Ready, Cleaning, Quarantined, Closing, Closed, Deleting}, state):
		return fsm.None, false
	case isClaimed:
		return Claimed, true
	case state == Ready || state == Closed:
		return state, true
	}
	return Quarantined, true
}

// StateOfExport returns an account's status.state. A state that aws-account-operator lacks keeps its name.
func StateOfExport(a *pb.Account) string {
	switch {
	case a.GetUpstream().State != nil:
		return a.GetUpstream().GetState()
	case fsm.In(a, Requested):
		return ""
	case fsm.In(a, Claimed):
		return string(Ready)
	case fsm.In(a, Failed):
		return a.GetProblem().GetKind()
	}
	return a.GetState()
}

// ImportedClaim is what an AccountClaim says.
type ImportedClaim struct {
	Access *pb.ClaimAccess
	// CreateTime may be nil.
	CreateTime *timestamppb.Timestamp
}

// Import returns the records of an account that was read from the Account format, and of its claim.
// The account has its state and its claim's id set. from may be empty, and token must be unique.
func Import(a *pb.Account, from ImportedClaim, token string) []*pb.Record {
	a, access := proto.CloneOf(a), from.Access
	a.Problem = importedProblem(a)
	a.OldKeys = everClaimed(a) && !claimed(a) && !Customer(a) && Live(a)
	if claimed(a) || a.GetProblem().GetStep() == string(Cleaning) {
		tag := cmp.Or(a.GetUpstream().GetAnnotations()[TagAnnotation], claimTag(cmp.Or(a.GetClaim(), a.GetId()), token))
		a.Tenancy = &pb.Tenancy{Tag: tag, Imported: true, Access: access, BindTime: from.CreateTime}
	}
	records := []*pb.Record{event(a, toward(eventImport, fsm.State(a.GetState())), &pb.AccountEvent{Account: a})}
	if !claimed(a) {
		return records
	}
	c := &pb.Claim{
		Id: a.GetClaim(), Account: a.GetId(), AwsAccountId: a.GetAwsAccountId(), LegalEntity: a.GetLegalEntity(),
		Access: access, Byoc: Customer(a), Imported: true,
	}
	if !Customer(a) {
		c.Pool = PoolOf(a)
	}
	records = append(records, claim.Import(c))
	switch bound := (&pb.Claim{Id: c.GetId(), State: string(claim.Bound)}); {
	case fsm.In(a, Claimed):
		return append(records, claim.Deliver(bound, a)...)
	case fsm.In(a, Failed):
		return append(records, claim.Fail(bound, a.GetProblem().GetMessage())...)
	}
	return records
}

// Supply returns the records that give an imported claim the access details from its AccountClaim, if it has none.
func Supply(a *pb.Account, c *pb.Claim, from ImportedClaim) []*pb.Record {
	access := from.Access
	lacksAccess := a.GetTenancy().GetImported() && a.GetTenancy().GetAccess() == nil
	if access == nil || !lacksAccess || !claimed(a) || a.GetClaim() != c.GetId() || !fsm.In(a, withClaim...) {
		return nil
	}
	payload := &pb.AccountEvent{Access: access, Account: &pb.Account{Tenancy: &pb.Tenancy{BindTime: from.CreateTime}}}
	return []*pb.Record{event(a, eventSupply, payload), claim.Supply(c, access)}
}

func importedProblem(a *pb.Account) *pb.AccountProblem {
	upstream := a.GetUpstream().GetState()
	switch {
	case fsm.In(a, Quarantined):
		step := fsm.State(upstream)
		if Customer(a) {
			step = Deleting
		} else if step == Quarantined {
			step = Cleaning
		}
		message := "the account was " + upstream + " when it was exported"
		return &pb.AccountProblem{Kind: importedAside, Message: message, Step: string(step)}
	case fsm.In(a, Failed):
		message := cmp.Or(conditions{account: a}.find(upstream).GetMessage(), "the account had failed before its import")
		return &pb.AccountProblem{Kind: upstream, Message: message, Step: string(failedStep(a))}
	}
	return nil
}

// failedStep guesses conservatively at which step an account failed, since the Account format does not say.
func failedStep(a *pb.Account) fsm.State {
	switch {
	case a.GetAwsAccountId() == "":
		return Requested
	case everClaimed(a) && !claimed(a) && !Customer(a):
		return Cleaning
	case len(a.GetQuotas()) > 0 || a.GetSupportCaseId() != "":
		return PendingVerification
	}
	return Creating
}
