package account

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/purser/purser/fsm"
	pb "github.com/purser/purser/proto/purser/v1"
)

// The states of a claim, besides Ready and Failed.
const (
	Pending   fsm.State = "Pending"
	Bound     fsm.State = "Bound"
	Releasing fsm.State = "Releasing"
	Released  fsm.State = "Released"
)

const (
	eventDeliver = "deliver"
	eventEnd     = "end"
)

// ClaimMachine is the transition table of a claim. Once it has an account, it moves in the same commits as that.
var ClaimMachine = fsm.Define("claim", Pending,
	fsm.Edge(fsm.None, eventRequest, Pending),
	fsm.Edge(fsm.None, eventImport, Bound),
	fsm.Edge(Pending, eventBind, Bound),
	fsm.Edge(Bound, eventUnbind, Pending),
	fsm.Edge(Bound, eventDeliver, Ready),
	fsm.Edge(Bound, eventFail, Failed),
	fsm.Edge(Failed, eventRetry, Bound),
	fsm.Stay(eventSupply, Bound, Ready, Failed),
	fsm.Join([]fsm.State{Pending, Bound, Ready, Failed}, eventRelease, Releasing),
	fsm.Edge(Releasing, eventEnd, Released),
)

func applyClaim(c *pb.Claim, r *pb.Record) (*pb.Claim, error) {
	e := r.GetClaim()
	if c == nil {
		if c = proto.CloneOf(e.GetClaim()); c == nil || ClaimMachine.Stream(c.GetId()) != r.GetStream() {
			return nil, errors.New("it does not hold this claim")
		}
		c.Requester, c.FirstSeq, c.CreateTime = r.GetActor(), r.GetSeq(), r.GetTime()
	}
	c.State = r.GetToState()
	if c.Wait = fsm.WaitAfter(r, c.GetUpdateTime()); c.Wait == nil {
		c.UpdateTime = r.GetTime()
	}
	switch r.GetEvent() {
	case eventBind:
		c.Account, c.AwsAccountId = e.GetAccount(), e.GetAwsAccountId()
	case eventUnbind:
		c.Account, c.AwsAccountId = "", ""
	case eventDeliver:
		c.AwsAccountId = e.GetAwsAccountId()
	case eventSupply:
		c.Access = e.GetAccess()
	case eventFail, eventRetry, eventRelease, eventEnd:
		c.Message, c.Unclean = e.GetMessage(), e.GetUnclean()
	}
	return c, nil
}

func summarizeClaim(c *pb.Claim) *pb.Claim {
	return &pb.Claim{Id: c.GetId(), State: c.GetState(), Pool: c.GetPool(), LegalEntity: c.GetLegalEntity(), Requester: c.GetRequester(), Access: &pb.ClaimAccess{Secret: c.GetAccess().GetSecret()}}
}

func claimEvent(c *pb.Claim, name string, payload *pb.ClaimEvent) *pb.Record {
	r := &pb.Record{Stream: ClaimMachine.Stream(c.GetId()), Event: name}
	if payload != nil {
		r.Payload = &pb.Record_Claim{Claim: payload}
	}
	return r
}

// ifClaimIs returns the record where the claim, which may be nil, is in the state.
func ifClaimIs(c *pb.Claim, state fsm.State, name string, payload *pb.ClaimEvent) []*pb.Record {
	if !in(c, state) {
		return nil
	}
	return []*pb.Record{claimEvent(c, name, payload)}
}

func deliverClaim(c *pb.Claim, a *pb.Account) []*pb.Record {
	return ifClaimIs(c, Bound, eventDeliver, &pb.ClaimEvent{AwsAccountId: a.GetAwsAccountId()})
}

func failClaim(c *pb.Claim, message string) []*pb.Record {
	return ifClaimIs(c, Bound, eventFail, &pb.ClaimEvent{Message: message})
}

func endClaim(c *pb.Claim, message string, unclean bool) []*pb.Record {
	return ifClaimIs(c, Releasing, eventEnd, &pb.ClaimEvent{Message: message, Unclean: unclean})
}

// RequestClaim returns the records of a new claim. One for a customer's own account
// brings that account with it, whose name a token ends.
func RequestClaim(c *pb.Claim, newToken func() string) []*pb.Record {
	request := claimEvent(c, eventRequest, &pb.ClaimEvent{Claim: c})
	if !c.GetByoc() {
		return []*pb.Record{request}
	}
	token := newToken()
	a := newAccount(token)
	a.AwsAccountId, a.Byoc, a.Sts = c.GetAwsAccountId(), true, c.GetAccess().GetStsRoleArn() != ""
	a.Claim, a.LegalEntity = c.GetId(), c.GetLegalEntity()
	a.Tenancy = &pb.Tenancy{Tag: claimTag(c.GetId(), token), Access: c.GetAccess()}
	a.Upstream.Claimed, a.Upstream.ClaimLink, a.Upstream.ClaimLinkNamespace = true, c.GetId(), linkNamespace(c)
	return []*pb.Record{request, event(a, eventRequest, &pb.AccountEvent{Account: a}), bindClaim(c, a), share(eventRegister, a)}
}

func linkNamespace(c *pb.Claim) string {
	namespace, _, _ := strings.Cut(c.GetAccess().GetSecret(), "/")
	return namespace
}

func bindClaim(c *pb.Claim, a *pb.Account) *pb.Record {
	return claimEvent(c, eventBind, &pb.ClaimEvent{Account: a.GetId(), AwsAccountId: a.GetAwsAccountId()})
}

// ReleaseClaim returns the records that start a release. a is the claim's account, or nil.
// A claim that was released before gives none, so a repeat cannot touch the next tenant.
func ReleaseClaim(c *pb.Claim, a *pb.Account) []*pb.Record {
	if in(c, Releasing, Released) {
		return nil
	}
	release := claimEvent(c, eventRelease, nil)
	end := claimEvent(c, eventEnd, &pb.ClaimEvent{Message: "it never had an AWS account"})
	switch {
	case a == nil:
		return []*pb.Record{release, end}
	case a.GetAwsAccountId() == "":
		return []*pb.Record{release, event(a, eventUnlink, nil), end}
	case Customer(a):
		return []*pb.Record{release, event(a, eventDelete, &pb.AccountEvent{Reason: "its claim was released"})}
	}
	return []*pb.Record{release, event(a, eventRelease, nil)}
}

// ClaimObservation is what a claim decides on.
type ClaimObservation struct {
	// Account is the claim's own. For a pending claim, it is its match if no earlier claim has one.
	Account *pb.Account
	Pool    *pb.Pool
	// Token returns a text that it has never returned before.
	Token func() string
}

// DecideClaim binds a pending claim. Any other only says what its account waits for.
func DecideClaim(c *pb.Claim, o ClaimObservation, now time.Time) *fsm.Decision {
	a := o.Account
	switch {
	case in(c, Pending) && a != nil:
		to := &pb.Account{
			Claim: c.GetId(), LegalEntity: c.GetLegalEntity(), Upstream: &pb.UpstreamFields{ClaimLinkNamespace: linkNamespace(c)},
			Tenancy: &pb.Tenancy{Tag: claimTag(c.GetId(), o.Token()), Access: c.GetAccess()},
		}
		return fsm.Emit(bindClaim(c, a), event(a, eventBind, &pb.AccountEvent{Account: to}))
	case in(c, Pending):
		return fsm.Await("NoAccount", fmt.Sprintf("pool %s has no account for it yet%s", c.GetPool(), whyEmpty(o.Pool)))
	case !in(c, Bound, Releasing):
		return &fsm.Decision{}
	case a.GetPaused():
		return fsm.Await("AccountPaused", fmt.Sprintf("its account is paused: run purser account resume %s", a.GetId())).Until(now.Add(onlyAWake))
	case a.GetWait() != nil:
		return fsm.Await(a.GetWait().GetReason(), forClaim(a, a.GetWait().GetReason(), a.GetWait().GetMessage()))
	}
	// A wait of the account's wakes nobody.
	return &fsm.Decision{RestUntil: now.Add(time.Second)}
}

// whyEmpty has none of the pool's own words, since a claimant may read it.
func whyEmpty(p *pb.Pool) string {
	switch {
	case p == nil:
		return ""
	case p.GetSpec() == nil:
		return ", and has left the config"
	case in(p, PoolPaused):
		return ", and is paused: purser pool get " + p.GetId() + " says why"
	case p.GetSpec().GetSize() == 0:
		return ", and its size is 0"
	case p.GetWait() != nil:
		return fmt.Sprintf(", and waits (%s): purser pool get %s says why", p.GetWait().GetReason(), p.GetId())
	}
	return ""
}
