package account

import (
	"strings"

	"github.com/purser/purser/fsm/pool"
	pb "github.com/purser/purser/proto/purser/v1"
)

// This file has the records by which pools and claims get accounts, and give them back.

// newAccount uses aws-account-operator's namespace and finalizer, so that the account can be exported to it.
func newAccount(token string) *pb.Account {
	return &pb.Account{Id: "purser-" + token, IamUserId: token, Upstream: &pb.UpstreamFields{
		Namespace:  "aws-account-operator",
		Finalizers: []string{"finalizer.aws.managed.openshift.io"},
		Labels:     map[string]string{UserIDLabel: token},
	}}
}

// ForPool returns a new account of a pool, and the record that requests it. token must be unique.
func ForPool(p *pb.Pool, s *Settings, token string) (*pb.Account, *pb.Record) {
	a := newAccount(token)
	a.Pool, a.Email, a.WantedQuotas = p.GetId(), s.email(a.GetId()), p.GetSpec().GetQuotas()
	return a, event(a, eventRequest, &pb.AccountEvent{Account: a})
}

// ForCustomer is ForPool for a claim that brings the customer's own AWS account.
func ForCustomer(c *pb.Claim, token string) (*pb.Account, *pb.Record) {
	a := newAccount(token)
	a.AwsAccountId, a.Byoc, a.Sts = c.GetAwsAccountId(), true, c.GetAccess().GetStsRoleArn() != ""
	a.LegalEntity = c.GetLegalEntity()
	a.Tenancy = &pb.Tenancy{Tag: claimTag(c.GetId(), token), Access: c.GetAccess()}
	setClaim(a, c.GetId(), linkNamespace(c))
	return a, event(a, eventRequest, &pb.AccountEvent{Account: a})
}

func linkNamespace(c *pb.Claim) string {
	namespace, _, _ := strings.Cut(c.GetAccess().GetSecret(), "/")
	return namespace
}

// Bind gives the account to a claim. token must be unique.
func Bind(a *pb.Account, c *pb.Claim, token string) *pb.Record {
	var userID string
	if everClaimed(a) { // the last claim's user is deleted
		userID = token
	}
	return event(a, eventBind, &pb.AccountEvent{Account: &pb.Account{
		IamUserId: userID, Claim: c.GetId(), LegalEntity: c.GetLegalEntity(),
		Upstream: &pb.UpstreamFields{ClaimLinkNamespace: linkNamespace(c)},
		Tenancy:  &pb.Tenancy{Tag: claimTag(c.GetId(), token), Access: c.GetAccess()},
	}})
}

// Release takes the account from its claim.
func Release(a *pb.Account) *pb.Record {
	switch {
	case a.GetAwsAccountId() == "":
		return event(a, eventUnlink, nil)
	case Customer(a):
		return event(a, eventDelete, &pb.AccountEvent{Reason: "its claim was released"})
	}
	return event(a, eventRelease, nil)
}

func afterRestore(a *pb.Account) []*pb.Record {
	records, _ := Pause(a, pool.ReasonRestored) // an account that has ended needs none
	return records
}
