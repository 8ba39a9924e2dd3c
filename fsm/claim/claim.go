// Package claim is the machine for one tenant's request for an AWS account. Once a claim has
// an account, it moves in the same commits as that account. Package allocation binds the two.
package claim

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/purser/purser/fsm"
	pb "github.com/purser/purser/proto/purser/v1"
)

// The states.
const (
	Pending   fsm.State = "Pending"
	Bound     fsm.State = "Bound"
	Ready     fsm.State = "Ready"
	Failed    fsm.State = "Failed"
	Releasing fsm.State = "Releasing"
	Released  fsm.State = "Released"
)

const (
	eventRequest  = "request"
	eventImport   = "import"
	eventBind     = "bind"
	eventUnbind   = "unbind"
	eventDeliver  = "deliver"
	eventFail     = "fail"
	eventRetry    = "retry"
	eventSupply   = "supply"
	eventRelease  = "release"
	eventEnd      = "end"
	eventExtend   = "extend"
	eventReprieve = "reprieve"
	eventAdopt    = "adopt"
)

// Machine is the transition table.
var Machine = fsm.Define("claim", Pending,
	fsm.Edge(fsm.None, eventRequest, Pending),
	fsm.Edge(fsm.None, eventImport, Bound),
	fsm.Edge(Pending, eventBind, Bound),
	fsm.Edge(Bound, eventUnbind, Pending),
	fsm.Edge(Bound, eventDeliver, Ready),
	fsm.Edge(Bound, eventFail, Failed),
	fsm.Edge(Failed, eventRetry, Bound),
	fsm.Stay(eventSupply, Bound, Ready, Failed),
	fsm.Stay(eventExtend, Ready),
	fsm.Stay(eventReprieve, Ready),
	fsm.Stay(eventAdopt, Pending, Bound, Ready, Failed),
	fsm.Join([]fsm.State{Pending, Bound, Ready, Failed}, eventRelease, Releasing),
	fsm.Edge(Releasing, eventEnd, Released),
)

// Lifecycle is the table with its rules.
var Lifecycle = fsm.Bind(Machine, fsm.Rules[*pb.Claim]{
	Apply: apply, Describe: describe, Summarize: summarize, AfterRestore: afterRestore,
})

func apply(c *pb.Claim, r *pb.Record) (*pb.Claim, error) {
	e := r.GetClaim()
	if c == nil {
		if c = proto.CloneOf(e.GetClaim()); c == nil || Machine.Stream(c.GetId()) != r.GetStream() {
			return nil, errors.New("the record does not hold this claim")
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
		if c.AwsAccountId, c.ReadyTime = e.GetAwsAccountId(), r.GetTime(); c.GetTtl() != nil {
			c.ExpireTime = timestamppb.New(r.GetTime().AsTime().Add(c.GetTtl().AsDuration()))
		}
	case eventExtend:
		c.ExpireTime, c.Warning = e.GetExpireTime(), ""
	case eventReprieve:
		if until := r.GetTime().AsTime().Add(reprieve); until.After(c.GetExpireTime().AsTime()) {
			c.ExpireTime, c.Warning = timestamppb.New(until), e.GetMessage()
		}
	case eventAdopt:
		c.Object = e.GetObject()
	case eventSupply:
		c.Access = e.GetAccess()
	case eventFail, eventRetry, eventRelease, eventEnd:
		c.Message, c.Unclean = e.GetMessage(), e.GetUnclean()
	}
	return c, nil
}

func summarize(c *pb.Claim) *pb.Claim {
	return &pb.Claim{
		Id: c.GetId(), State: c.GetState(), Pool: c.GetPool(), LegalEntity: c.GetLegalEntity(),
		Requester: c.GetRequester(), Object: c.GetObject(), Access: &pb.ClaimAccess{Secret: c.GetAccess().GetSecret()},
	}
}

func describe(r *pb.Record) string {
	e := r.GetClaim()
	switch c := e.GetClaim(); r.GetEvent() {
	case eventRequest:
		if c.GetByoc() {
			return fmt.Sprintf("legal entity %s, with its own AWS account %s", c.GetLegalEntity(), c.GetAwsAccountId())
		}
		return fmt.Sprintf("legal entity %s, from pool %s", c.GetLegalEntity(), c.GetPool())
	case eventImport, eventBind:
		return "account " + cmp.Or(c.GetAccount(), e.GetAccount())
	case eventDeliver:
		return "AWS account " + e.GetAwsAccountId()
	case eventExtend:
		return "until " + e.GetExpireTime().AsTime().Format(time.RFC3339)
	case eventAdopt:
		return "AccountClaim " + e.GetObject().GetName()
	}
	return cmp.Or(e.GetMessage(), e.GetAccess().GetSecret())
}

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

// Adopt records the AccountClaim that stands for the claim from now on.
func Adopt(c *pb.Claim, object *pb.ClaimObject) *pb.Record {
	return event(c, eventAdopt, &pb.ClaimEvent{Object: object})
}

// Release starts to release the claim. why may be empty.
func Release(c *pb.Claim, why string) *pb.Record {
	return event(c, eventRelease, &pb.ClaimEvent{Message: why})
}

// ReleaseUnused ends a claim whose tenant never had an AWS account. It follows Release.
func ReleaseUnused(c *pb.Claim) *pb.Record {
	return event(c, eventEnd, &pb.ClaimEvent{Message: "the claim never had an AWS account"})
}

// The account machine calls the functions below, with a nil claim if it has none.
// They return no record unless the claim is in the right state.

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
