package claim

import (
	"github.com/purser/purser/fsm"
	pb "github.com/purser/purser/proto/purser/v1"
)

func event(c *pb.Claim, name string, payload *pb.ClaimEvent) *pb.Record {
	r := &pb.Record{Stream: Machine.Stream(c.GetId()), Event: name}
	if payload != nil {
		r.Payload = &pb.Record_Claim{Claim: payload}
	}
	return r
}

// Request records a new claim.
func Request(c *pb.Claim) *pb.Record { return event(c, eventRequest, &pb.ClaimEvent{Claim: c}) }

// Import records a claim that already has its account.
func Import(c *pb.Claim) *pb.Record { return event(c, eventImport, &pb.ClaimEvent{Claim: c}) }

// Bind gives the claim an account.
func Bind(c *pb.Claim, a *pb.Account) *pb.Record {
	return event(c, eventBind, &pb.ClaimEvent{Account: a.GetId(), AwsAccountId: a.GetAwsAccountId()})
}

// Unbind makes the claim wait for another account.
func Unbind(c *pb.Claim, why string) *pb.Record {
	return event(c, eventUnbind, &pb.ClaimEvent{Message: why})
}

// Supply records how an imported claim's tenant gets access.
func Supply(c *pb.Claim, access *pb.ClaimAccess) *pb.Record {
	return event(c, eventSupply, &pb.ClaimEvent{Access: access})
}

// Release begins the claim's end.
func Release(c *pb.Claim) *pb.Record { return event(c, eventRelease, nil) }

// ReleaseUnused ends a claim whose tenant never had an AWS account. It follows Release.
func ReleaseUnused(c *pb.Claim) *pb.Record {
	return event(c, eventEnd, &pb.ClaimEvent{Message: "it never had an AWS account"})
}

// The functions below are for the claim's account, which may have no claim. They return no record unless the claim is in the right state.

func ifIn(c *pb.Claim, state fsm.State, name string, payload *pb.ClaimEvent) []*pb.Record {
	if !fsm.In(c, state) {
		return nil
	}
	return []*pb.Record{event(c, name, payload)}
}

// Deliver records that the tenant can use the account.
func Deliver(c *pb.Claim, a *pb.Account) []*pb.Record {
	return ifIn(c, Bound, eventDeliver, &pb.ClaimEvent{AwsAccountId: a.GetAwsAccountId()})
}

// Fail records that the account could not be handed over.
func Fail(c *pb.Claim, why string) []*pb.Record {
	return ifIn(c, Bound, eventFail, &pb.ClaimEvent{Message: why})
}

// Retry undoes Fail.
func Retry(c *pb.Claim) []*pb.Record { return ifIn(c, Failed, eventRetry, nil) }

// End finishes a release. unclean says that the tenant's access or resources may remain.
func End(c *pb.Claim, message string, unclean bool) []*pb.Record {
	return ifIn(c, Releasing, eventEnd, &pb.ClaimEvent{Message: message, Unclean: unclean})
}
