package account

import (
	"fmt"

	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/organization"
	pb "github.com/purser/purser/proto/purser/v1"
)

// The standings of an account that has been closed, or is being.
const (
	StandingClosed  = "CLOSED"
	StandingClosing = "PENDING_CLOSURE"
)

func (d *decider) close() *fsm.Decision {
	standing, look := see[Text](d, Query{At: AtStanding})
	switch accepted := d.ran(CloseAccount{}) && d.Last.Err == nil; {
	case look != nil:
		return look
	// AWS also suspends accounts that are not closed, so that alone says nothing.
	case standing == StandingClosed || standing == "SUSPENDED" && accepted || HasCode(d.Last.Err, "AccountAlreadyClosedException"):
		return d.emit(eventFinishClose, nil)
	case standing == StandingClosing || accepted:
		return fsm.Await("Closing", "AWS is closing the account")
	}
	if decision := fsm.First(d.quarantineOnTag, d.endTest); decision != nil {
		return decision
	}
	switch {
	case d.a.GetCloseAsked():
		return fsm.Do(CloseAccount{})
	case d.Peers.Closing >= organization.MaxClosings:
		return fsm.Await("RateLimit", fmt.Sprintf("AWS closes %d accounts at a time", organization.MaxClosings))
	}
	return d.emit(eventIntendClose, nil, organization.Close(d.a))
}

// dueForDeletion is for an account that was imported with a deletion time. One whose deletion has failed waits for a person.
func dueForDeletion(a *pb.Account) bool {
	failed := a.GetProblem().GetStep() == string(Deleting) && a.GetProblem().GetKind() != importedAside
	return a.GetDeletionTime() != nil && !claimed(a) && !creationUnknown(a) && !failed && !fsm.In(a, Cleaning, Closing, Deleting)
}

func (d *decider) startDeleting() *fsm.Decision {
	if !dueForDeletion(d.a) {
		return nil
	}
	return d.emit(eventDelete, &pb.AccountEvent{Reason: "it was imported with a deletion time"})
}

func (d *decider) delete() *fsm.Decision {
	if d.a.GetAwsAccountId() == "" {
		return d.deleteUnborn()
	}
	if d.a.GetSts() { // Purser has made no user and no Secret
		return fsm.First(d.endTest, d.deleted)
	}
	return fsm.First(d.removeOwn, d.deleteSecret, d.deleted)
}

func (d *decider) removeOwn() *fsm.Decision {
	if d.a.GetOwnRemoved() {
		return nil
	}
	return fsm.First(d.quarantineOnTag, d.endTest, func() *fsm.Decision { return d.then(RemoveOwn{}, eventRemoveOwn, bare) })
}

// OwnsUser reports whether the admin user is Purser's to remove. With no id in its name, one that Purser has not made may be anyone's.
func OwnsUser(a *pb.Account) bool {
	return !a.GetSts() && (a.GetIamUserId() != "" || a.GetIamUser() != "")
}

// deleteUnborn looks once more, since a restore or an import may have lost a call to CreateAccount.
func (d *decider) deleteUnborn() *fsm.Decision {
	census, look := see[Census](d, Query{At: AtCensus})
	if look != nil {
		return look
	}
	switch id, request := d.findSelf(census); {
	case id != "":
		return d.adopt(eventFind, id)
	case request != "":
		return fsm.Await("Creating", "AWS is creating the account after all, and Purser waits to record its id")
	}
	return d.deleted()
}

func (d *decider) deleted() *fsm.Decision {
	message, unclean := "nothing of Purser's is left in the account", true
	switch {
	case d.a.GetForget():
		message = "the account was forgotten, and Purser's IAM objects may remain"
	case !d.a.GetSts() && !OwnsUser(d.a):
		message = "the account has no label iamUserId, so Purser does not know its user: delete the claim's key yourself"
	default:
		unclean = false
	}
	return d.emit(eventFinishDelete, nil, d.afterRelease(message, unclean, false)...)
}
