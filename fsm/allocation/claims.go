// Package allocation makes the decisions that span accounts, claims, pools and the organisation:
// it fills pools, and gives accounts to claims. It has no stream of its own.
package allocation

import (
	"cmp"
	"fmt"
	"time"

	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/account"
	"github.com/purser/purser/fsm/claim"
	"github.com/purser/purser/fsm/organization"
	"github.com/purser/purser/fsm/pool"
	pb "github.com/purser/purser/proto/purser/v1"
)

// RequestClaim returns the records of a new claim. A claim for a customer's own account brings that account with it.
func RequestClaim(c *pb.Claim, newToken func() string) []*pb.Record {
	if !c.GetByoc() {
		return []*pb.Record{claim.Request(c)}
	}
	a, request := account.ForCustomer(c, newToken())
	return []*pb.Record{claim.Request(c), request, claim.Bind(c, a), organization.Register(a, "")}
}

// ReleaseClaim returns the records that start a release. a is the claim's account, or nil.
// A claim that is already released gives none, so a repeat cannot affect the next tenant.
func ReleaseClaim(c *pb.Claim, a *pb.Account, why string) []*pb.Record {
	switch {
	case fsm.In(c, claim.Releasing, claim.Released):
		return nil
	case a == nil:
		return []*pb.Record{claim.Release(c, why), claim.ReleaseUnused(c)}
	case a.GetAwsAccountId() == "":
		return []*pb.Record{claim.Release(c, why), account.Release(a), claim.ReleaseUnused(c)}
	}
	return []*pb.Record{claim.Release(c, why), account.Release(a)}
}

// ClaimObservation is what a claim decides on.
type ClaimObservation struct {
	// Account is the claim's own. For a pending claim it is the matching account, unless an earlier claim has a match.
	Account *pb.Account
	Pool    *pb.Pool
	// Seen is as for claim.Watch.
	Seen time.Time
	// Token returns a unique string on each call.
	Token func() string
}

// DecideClaim binds a pending claim, and releases an expired one. A bound or releasing claim only reports what its
// account waits for.
func DecideClaim(c *pb.Claim, o ClaimObservation, now time.Time) *fsm.Decision {
	a := o.Account
	switch {
	case fsm.In(c, claim.Pending) && a != nil:
		return fsm.Emit(claim.Bind(c, a), account.Bind(a, c, o.Token()))
	case fsm.In(c, claim.Pending):
		return fsm.Await("NoAccount", "pool "+c.GetPool()+" has no account for the claim yet"+whyEmpty(o.Pool))
	case fsm.In(c, claim.Ready) && c.GetExpireTime() != nil:
		return cmp.Or(claim.Watch(c, o.Seen, now), fsm.Emit(ReleaseClaim(c, a, "it has expired")...))
	case !fsm.In(c, claim.Bound, claim.Releasing):
		return &fsm.Decision{}
	case a.GetPaused():
		message := "the claim's account is paused: run purser account resume " + a.GetId()
		return fsm.Await("AccountPaused", message).Until(now.Add(fsm.UntilWoken))
	case a.GetWait() != nil:
		return fsm.Await(a.GetWait().GetReason(), account.ForClaimant(a, a.GetWait().GetReason(), a.GetWait().GetMessage()))
	}
	// A new wait on the account does not wake the claim, so poll.
	return &fsm.Decision{RestUntil: now.Add(time.Second)}
}

// whyEmpty does not quote the pool's messages, since a claimant may read the result.
func whyEmpty(p *pb.Pool) string {
	switch {
	case p == nil:
		return ""
	case p.GetSpec() == nil:
		return ", and has left the config"
	case fsm.In(p, pool.Paused):
		return ", and is paused: purser pool get " + p.GetId() + " says why"
	case p.GetSpec().GetSize() == 0:
		return ", and its size is 0"
	case p.GetWait() != nil:
		return fmt.Sprintf(", and waits (%s): purser pool get %s says why", p.GetWait().GetReason(), p.GetId())
	}
	return ""
}
