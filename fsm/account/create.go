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
	// maxFaults is how many creations may fail for a transient reason before the account fails.
	maxFaults = 5

	reasonOrganizationFull = "OrganizationFull"
	reasonNoTrace          = "AWS has no trace of the call"
)

// AWS's reasons for a failed creation: those that mean a full organisation, and those that are worth a retry.
var (
	organizationFull = []string{
		"ACCOUNT_LIMIT_EXCEEDED", "ACCOUNT_NUMBER_LIMIT_EXCEEDED", "ACCOUNT_CREATION_RATE_LIMIT_EXCEEDED",
	}
	retryable = []string{
		"INTERNAL_FAILURE", "EMAIL_ALREADY_EXISTS", "CONCURRENT_ACCOUNT_MODIFICATION", "FinalizingOrganizationException",
	}
)

func aboutPayment(reason string) bool {
	return strings.Contains(reason, "PAYMENT") || strings.Contains(reason, "BUSINESS")
}

// create calls CreateAccount only just after a query has found no account, and once for each recorded intent.
func (d *decider) create() *fsm.Decision {
	if id := d.a.GetAwsAccountId(); id != "" {
		return d.emit(eventAdopt, &pb.AccountEvent{AwsAccountId: id})
	}
	if decision := fsm.First(d.readReply, d.mayNotCreateYet); decision != nil {
		return decision
	}
	census, query := see[Census](d, Query{At: AtCensus})
	switch id, request := d.findSelf(census); {
	case query != nil:
		return query
	case id != "":
		return d.adopt(eventAdopt, id)
	case request != "":
		return d.emit(eventCreate, &pb.AccountEvent{RequestId: request})
	case !creationUnknown(d.a):
		// Names are not unique, so an AWS account with this name may be anyone's.
		if i := slices.IndexFunc(census.Members, func(m Member) bool { return m.Name == d.a.GetId() }); i >= 0 {
			return d.fail(creationFailed, "AWS account "+census.Members[i].ID+" has this name, and another email: "+
				"if it is the same account, delete this record, and import the AWS id under a new name")
		}
		return d.intendCreate(census)
	case !d.attemptSettled():
		return fsm.Await("OutcomeUnknown",
			"the reply to CreateAccount was lost, and Purser looks for the account before it asks again")
	}
	return d.emit(eventMiss, &pb.AccountEvent{Reason: reasonNoTrace})
}

// attemptSettled reports whether the last CreateAccount call has had time to appear in AWS's lists.
func (d *decider) attemptSettled() bool {
	return d.now.Sub(d.a.GetCreation().GetAttemptTime().AsTime()) >= organization.SettleTime
}

func (d *decider) readReply() *fsm.Decision {
	if _, ok := d.Last.Effect.(CreateAccount); !ok || !creationUnknown(d.a) {
		return nil
	}
	switch err := d.Last.Err; classOf(err) {
	case "", Unavailable:
		if creation, _ := d.Last.Result.(Answer[Creation]); err == nil && creation.Value.ID != "" {
			return d.emit(eventCreate, &pb.AccountEvent{RequestId: creation.Value.ID})
		}
		return nil
	case Throttled:
		return d.emit(eventMiss, &pb.AccountEvent{Reason: err.Error()})
	default:
		return d.missed(AsError(err).Code, err.Error(), failureKind(err))
	}
}

// missed records a call that is known to have created nothing. If that fails the account, kind is the failure's.
func (d *decider) missed(reason, message, kind string) *fsm.Decision {
	final := kind == creationFailed && !slices.Contains(retryable, reason)
	switch {
	case aboutPayment(reason) && d.Pool != nil:
		pause := pool.Pause(d.Pool, "AWS creates no account until the payment or business details are fixed: "+reason)
		return d.emit(eventMiss, &pb.AccountEvent{Reason: reason}, pause...)
	case slices.Contains(organizationFull, reason):
		return d.emit(eventMiss, &pb.AccountEvent{Reason: reason})
	case final || d.a.GetCreation().GetFaults()+1 >= maxFaults:
		return d.missAndFail(&pb.AccountEvent{Reason: message, Fault: true}, kind, "AWS made no account: "+message)
	}
	return d.emit(eventMiss, &pb.AccountEvent{Reason: message, Fault: true})
}

// missAndFail fails the account in such a way that a retry starts again from Requested.
func (d *decider) missAndFail(miss *pb.AccountEvent, kind, message string) *fsm.Decision {
	failure := d.fail(kind, message).Events
	failure[0].GetAccount().Problem.Step = string(Requested)
	return d.emit(eventMiss, miss, failure...)
}

// mayNotCreateYet returns the waits that need no query.
func (d *decider) mayNotCreateYet() *fsm.Decision {
	c := d.a.GetCreation()
	switch retry, allowed := c.GetRetryTime().AsTime(), organization.NextCreation(d.Organization); {
	case creationUnknown(d.a): // the last call's outcome comes first
	case d.email() == "":
		return d.stall("NotConfigured", "the config has no aws.emailTemplate: add one, and start the server again")
	case fsm.In(d.Pool, pool.Paused):
		return d.stall("PoolPaused", "the account's pool is paused: run purser pool resume "+d.Pool.GetId())
	case d.now.Before(retry) && slices.Contains(organizationFull, c.GetReason()):
		message := "AWS allows the organisation no more accounts (" + c.GetReason() + "): ask AWS to raise its quota"
		return fsm.Await(reasonOrganizationFull, message).Until(retry)
	case d.now.Before(retry):
		return fsm.Await("Retrying", "the last call made no account: "+c.GetReason()).Until(retry)
	case d.now.Before(allowed):
		return fsm.Await("RateLimit", "AWS takes one CreateAccount call in 10 seconds").Until(allowed)
	}
	return nil
}

func (d *decider) intendCreate(census Census) *fsm.Decision {
	switch taken, underWay := census.count(d.Organization, only(d.Peers.Unborn, creationUnknown)); {
	case taken >= d.Settings.AccountLimit:
		return organizationIsFull(d.Settings)
	case underWay >= organization.MaxCreations:
		return fsm.Await("RateLimit", fmt.Sprintf("AWS makes %d accounts at a time", organization.MaxCreations))
	}
	call := CreateAccount{Name: d.a.GetId(), Email: d.email()}
	return fsm.DoOnce(call, event(d.a, eventIntendCreate, &pb.AccountEvent{Email: call.Email}), organization.Create(d.a))
}

func organizationIsFull(s *Settings) *fsm.Decision {
	return fsm.Await(reasonOrganizationFull, fmt.Sprintf("the organisation has reached accountLimit (%d), "+
		"which counts closed accounts and the management account too", s.AccountLimit))
}

func (d *decider) email() string { return cmp.Or(d.a.GetEmail(), d.Settings.email(d.a.GetId())) }

// findSelf returns the account's AWS id, or else the request that is creating it. Requests list no email, only a name.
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
		return d.missAndFail(&pb.AccountEvent{Reason: "AWS account " + id + " belongs to another account"}, internalError,
			fmt.Sprintf("AWS account %s has this account's name or email, and is account %s", id, holder))
	}
	return d.emit(name, &pb.AccountEvent{AwsAccountId: id}, organization.Register(d.a, id))
}

func (d *decider) pollCreation() *fsm.Decision {
	if d.a.GetAwsAccountId() != "" {
		return nil
	}
	request := d.a.GetCreation().GetRequestId()
	if request == "" {
		return d.emit(eventMiss, &pb.AccountEvent{Reason: "the account was imported without an AWS id"})
	}
	creation, query := see[Creation](d, Query{At: AtCreation, Of: request})
	switch {
	case query != nil:
		return query
	case creation.State == CreationSucceeded:
		return d.adopt(eventAdopt, creation.AccountID)
	case creation.State == CreationFailed:
		return d.missed(creation.Reason, creation.Reason, creationFailed)
	case creation.ID == "" && d.attemptSettled(): // AWS forgets a request after 90 days
		return d.emit(eventMiss, &pb.AccountEvent{Reason: reasonNoTrace})
	}
	return fsm.Await("Creating", "AWS is creating the account")
}
