package account

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/organization"
	"github.com/purser/purser/fsm/pool"
	pb "github.com/purser/purser/proto/purser/v1"
)

const (
	// maxFaults is how many creations may fail, for a reason that should pass, before the account does.
	maxFaults = 5

	reasonOrganizationFull = "OrganizationFull"
	reasonNoTrace          = "AWS has no trace of the call"
)

// AWS's reasons for making no account, by what they call for.
var (
	organizationFull = []string{"ACCOUNT_LIMIT_EXCEEDED", "ACCOUNT_NUMBER_LIMIT_EXCEEDED", "ACCOUNT_CREATION_RATE_LIMIT_EXCEEDED"}
	passing          = []string{"INTERNAL_FAILURE", "EMAIL_ALREADY_EXISTS", "CONCURRENT_ACCOUNT_MODIFICATION", "FinalizingOrganizationException"}
)

func aboutPayment(reason string) bool {
	return strings.Contains(reason, "PAYMENT") || strings.Contains(reason, "BUSINESS")
}

// create calls CreateAccount only just after a look has found no account, and once for each recorded intent.
func (d *decider) create() *fsm.Decision {
	if id := d.a.GetAwsAccountId(); id != "" {
		return d.emit(eventAdopt, &pb.AccountEvent{AwsAccountId: id})
	}
	if decision := d.readReply(); decision != nil {
		return decision
	}
	if !creationUnknown(d.a) {
		if wait := d.mayNotCreateYet(); wait != nil {
			return wait
		}
	}
	census, look := see[Census](d, Query{At: AtCensus})
	if look != nil {
		return look
	}
	switch id, request := d.findSelf(census); {
	case id != "":
		return d.adopt(eventAdopt, id)
	case request != "":
		return d.emit(eventCreate, &pb.AccountEvent{RequestId: request})
	case !creationUnknown(d.a):
		// A name is not unique, so that account may be anyone's.
		if i := slices.IndexFunc(census.Members, func(m Member) bool { return m.Name == d.a.GetId() }); i >= 0 {
			return d.fail(creationFailed, fmt.Sprintf("AWS account %s has this name, and another email: if it is this one, delete this, and import it with its id under a new name", census.Members[i].ID))
		}
		return d.intendCreate(census)
	case d.now.Sub(d.a.GetCreation().GetAttemptTime().AsTime()) < organization.SettleTime:
		return fsm.Await("OutcomeUnknown", "the reply to CreateAccount was lost, and Purser looks for the account before it asks again")
	}
	return d.emit(eventMiss, &pb.AccountEvent{Reason: reasonNoTrace})
}

func (d *decider) readReply() *fsm.Decision {
	if _, ok := d.Last.Effect.(CreateAccount); !ok || !creationUnknown(d.a) {
		return nil
	}
	switch err := d.Last.Err; classOf(err) {
	case "", Unavailable:
		if creation, _ := d.Last.Result.(Creation); err == nil && creation.ID != "" {
			return d.emit(eventCreate, &pb.AccountEvent{RequestId: creation.ID})
		}
		return nil
	case Throttled:
		return d.emit(eventMiss, &pb.AccountEvent{Reason: err.Error()})
	default:
		return d.missed(codeOf(err), err.Error(), failureKind(err))
	}
}

// missed records a call that is known to have made nothing. kind is that of the failure, should it come to one.
func (d *decider) missed(reason, message, kind string) *fsm.Decision {
	if slices.Contains(organizationFull, reason) || aboutPayment(reason) && d.Pool != nil {
		decision := d.emit(eventMiss, &pb.AccountEvent{Reason: reason})
		if aboutPayment(reason) {
			decision.Events = append(decision.Events, pool.Pause(d.Pool, "AWS makes no account until its payment or business details are put right: "+reason)...)
		}
		return decision
	}
	decision := d.emit(eventMiss, &pb.AccountEvent{Reason: message, Fault: true})
	if final := kind == creationFailed && !slices.Contains(passing, reason); final || d.a.GetCreation().GetFaults()+1 >= maxFaults {
		failure := d.fail(kind, "AWS made no account: "+message).Events
		failure[0].GetAccount().Problem.Step = string(Requested)
		decision.Events = append(decision.Events, failure...)
	}
	return decision
}

// mayNotCreateYet has the waits that need no look.
func (d *decider) mayNotCreateYet() *fsm.Decision {
	c := d.a.GetCreation()
	switch retry, allowed := c.GetRetryTime().AsTime(), organization.NextCreation(d.Organization); {
	case d.email() == "":
		return d.stall("NotConfigured", "the config has no aws.emailTemplate: add one, and start the server again")
	case fsm.In(d.Pool, pool.Paused):
		return d.stall("PoolPaused", fmt.Sprintf("its pool is paused: run purser pool resume %s", d.Pool.GetId()))
	case d.now.Before(retry) && slices.Contains(organizationFull, c.GetReason()):
		return fsm.Await(reasonOrganizationFull, "AWS allows the organisation no more accounts ("+c.GetReason()+"): ask AWS to raise its quota").Until(retry)
	case d.now.Before(retry):
		return fsm.Await("Retrying", "the last call made no account: "+c.GetReason()).Until(retry)
	case d.now.Before(allowed):
		return fsm.Await("RateLimit", "AWS takes one CreateAccount call in 10 seconds").Until(allowed)
	}
	return nil
}

func (d *decider) intendCreate(census Census) *fsm.Decision {
	attempts := slices.DeleteFunc(slices.Clone(d.Peers.Unborn), func(a *pb.Account) bool { return !creationUnknown(a) })
	switch taken, underWay := census.count(d.Organization, attempts); {
	case taken >= d.Settings.AccountLimit:
		return organizationIsFull(d.Settings)
	case underWay >= organization.MaxCreations:
		return fsm.Await("RateLimit", fmt.Sprintf("AWS makes %d accounts at a time", organization.MaxCreations))
	}
	call := CreateAccount{Name: d.a.GetId(), Email: d.email()}
	return fsm.DoOnce(call, event(d.a, eventIntendCreate, &pb.AccountEvent{Email: call.Email}), organization.Create(d.a))
}

func organizationIsFull(s *Settings) *fsm.Decision {
	return fsm.Await(reasonOrganizationFull, fmt.Sprintf("the organisation has reached accountLimit (%d), which counts closed accounts and the management account too", s.AccountLimit))
}

func (d *decider) email() string { return cmp.Or(d.a.GetEmail(), d.Settings.email(d.a.GetId())) }

// findSelf returns the account's AWS id, or else the request that is making it. A request has the name alone.
func (d *decider) findSelf(census Census) (id, request string) {
	for _, m := range census.Members {
		if strings.EqualFold(m.Email, d.email()) {
			return m.ID, ""
		}
	}
	for _, c := range census.Creations {
		switch {
		case c.Name != d.a.GetId():
		case c.State == CreationSucceeded:
			return c.AccountID, ""
		case c.State == CreationInProgress:
			request = c.ID
		}
	}
	return "", request
}

func (d *decider) adopt(name, id string) *fsm.Decision {
	switch holder := d.Peers.Holder(id); {
	case holder != "" && name == eventFind:
		return d.deleted()
	case holder != "":
		missed := d.emit(eventMiss, &pb.AccountEvent{Reason: "AWS account " + id + " is another's"})
		failure := d.fail(internalError, fmt.Sprintf("AWS account %s has this account's name or email, and is account %s", id, holder)).Events
		failure[0].GetAccount().Problem.Step = string(Requested)
		return fsm.Emit(append(missed.Events, failure...)...)
	}
	register := organization.Register(d.a)
	register.GetOrganization().AwsAccountId = id
	return d.emit(name, &pb.AccountEvent{AwsAccountId: id}, register)
}

func (d *decider) pollCreation() *fsm.Decision {
	if d.a.GetAwsAccountId() != "" {
		return nil
	}
	request := d.a.GetCreation().GetRequestId()
	if request == "" {
		return d.emit(eventMiss, &pb.AccountEvent{Reason: "it was imported without an AWS id"})
	}
	creation, look := see[Creation](d, Query{At: AtCreation, Of: request})
	switch {
	case look != nil:
		return look
	case creation.State == CreationSucceeded:
		return d.adopt(eventAdopt, creation.AccountID)
	case creation.State == CreationFailed:
		return d.missed(creation.Reason, creation.Reason, creationFailed)
	case creation.ID == "" && d.now.Sub(d.a.GetCreation().GetAttemptTime().AsTime()) >= organization.SettleTime: // AWS forgets a request after 90 days
		return d.emit(eventMiss, &pb.AccountEvent{Reason: reasonNoTrace})
	}
	return fsm.Await("Creating", "AWS is creating the account")
}
