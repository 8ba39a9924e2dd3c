// Package claim is the machine for one tenant's request for an AWS account. Once a claim has
// an account, it moves in the same commits as that account. Package allocation binds the two.
package claim

import (
	"cmp"
	"errors"
	"fmt"

	"google.golang.org/protobuf/proto"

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
	eventRequest = "request"
	eventImport  = "import"
	eventBind    = "bind"
	eventUnbind  = "unbind"
	eventDeliver = "deliver"
	eventFail    = "fail"
	eventRetry   = "retry"
	eventSupply  = "supply"
	eventRelease = "release"
	eventEnd     = "end"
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
	fsm.Join([]fsm.State{Pending, Bound, Ready, Failed}, eventRelease, Releasing),
	fsm.Edge(Releasing, eventEnd, Released),
)

// Lifecycle is the table with its rules.
var Lifecycle = fsm.Bind(Machine, fsm.Rules[*pb.Claim]{Apply: apply, Describe: describe, Summarize: summarize})

func apply(c *pb.Claim, r *pb.Record) (*pb.Claim, error) {
	e := r.GetClaim()
	if c == nil {
		if c = proto.CloneOf(e.GetClaim()); c == nil || Machine.Stream(c.GetId()) != r.GetStream() {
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

func summarize(c *pb.Claim) *pb.Claim {
	return &pb.Claim{
		Id: c.GetId(), State: c.GetState(), Pool: c.GetPool(), LegalEntity: c.GetLegalEntity(),
		Requester: c.GetRequester(), Access: &pb.ClaimAccess{Secret: c.GetAccess().GetSecret()},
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
	case eventImport:
		return "account " + c.GetAccount()
	case eventBind:
		return "account " + e.GetAccount()
	case eventDeliver:
		return "AWS account " + e.GetAwsAccountId()
	}
	return cmp.Or(e.GetMessage(), e.GetAccess().GetSecret())
}
