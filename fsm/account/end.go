package account

import (
	"cmp"
	"fmt"

	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/organization"
	pb "github.com/purser/purser/proto/purser/v1"
)

// AWS's states for an account that is closed, or being closed.
const (
	StandingClosed  = "CLOSED"
	StandingClosing = "PENDING_CLOSURE"
)

func (d *decider) close() *fsm.Decision {
	standing, query := see[string](d, Query{At: AtStanding})
	switch accepted := d.succeeded(CloseAccount{}); {
	case query != nil:
		return query
	// AWS also suspends accounts that are not closed, so SUSPENDED counts only after CloseAccount has succeeded.
	case standing == StandingClosed, standing == "SUSPENDED" && accepted,
		HasCode(d.Last.Err, "AccountAlreadyClosedException"):
		return d.emit(eventFinishClose, nil)
	case standing == StandingClosing || accepted:
		return fsm.Await("Closing", "AWS is closing the account")
	}
	switch decision := fsm.First(d.quarantineOnTag, d.endTest); {
	case decision != nil:
		return decision
	case d.a.GetCloseAsked():
		return fsm.Do(CloseAccount{})
	case d.Peers.Closing >= organization.MaxClosings:
		return fsm.Await("RateLimit", fmt.Sprintf("AWS closes %d accounts at a time", organization.MaxClosings))
	}
	return d.emit(eventIntendClose, nil, organization.Close(d.a))
}

// dueForDeletion is for an account that was imported with a deletion time. A failed deletion waits for an operator.
func dueForDeletion(a *pb.Account) bool {
	failed := a.GetProblem().GetStep() == string(Deleting) && a.GetProblem().GetKind() != importedAside
	busy := claimed(a) || creationUnknown(a) || fsm.In(a, Cleaning, Closing, Deleting)
	return a.GetDeletionTime() != nil && !busy && !failed
}

func (d *decider) startDeleting() *fsm.Decision {
	if !dueForDeletion(d.a) {
		return nil
	}
	return d.emit(eventDelete, &pb.AccountEvent{Reason: "the account was imported with a deletion time"})
}

func (d *decider) delete() *fsm.Decision {
	switch {
	case d.a.GetAwsAccountId() == "":
		return d.deleteUnborn()
	case d.a.GetSts(): // Purser has created no user and no Secret
		return fsm.First(d.endTest, d.deleted)
	case !d.a.GetOwnRemoved():
		return cmp.Or(d.quarantineOnTag(), d.endTest(), d.then(RemoveOwn{}, eventRemoveOwn, nil))
	}
	return fsm.First(d.deleteSecret, d.deleted)
}

// OwnsUser reports whether Purser may remove the admin user. A user with no id in its name may be anyone's,
// unless Purser created it.
func OwnsUser(a *pb.Account) bool {
	return !a.GetSts() && (a.GetIamUserId() != "" || a.GetIamUser() != "")
}

// deleteUnborn queries AWS once more, since a restore or an import may have lost a call to CreateAccount.
func (d *decider) deleteUnborn() *fsm.Decision {
	census, query := see[Census](d, Query{At: AtCensus})
	switch id, request := d.findSelf(census); {
	case query != nil:
		return query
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
