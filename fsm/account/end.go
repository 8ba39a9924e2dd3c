package account

import (
	"fmt"

	"github.com/purser/purser/fsm"
	pb "github.com/purser/purser/proto/purser/v1"
)

// The standings of an account that has been closed, or is being.
const (
	StandingClosed  = "CLOSED"
	StandingClosing = "PENDING_CLOSURE"
)

func (d *decider) close() *fsm.Decision {
	standing, look := see[Text](d, Look{At: AtStanding})
	switch accepted := d.ran(CloseAccount{}) && d.Last.Err == nil; {
	case look != nil:
		return look
	// AWS also suspends accounts that are not closed, so that alone says nothing.
	case standing == StandingClosed || standing == "SUSPENDED" && accepted || HasCode(d.Last.Err, "AccountAlreadyClosedException"):
		return d.emit(eventFinishClose, nil)
	case standing == StandingClosing || accepted:
		return fsm.Await("Closing", "AWS is closing the account")
	}
	if stop := d.quarantineOnTag(); stop != nil {
		return stop
	}
	switch {
	case d.a.GetCloseAsked():
		return fsm.Do(CloseAccount{})
	case d.Peers.Closing >= maxClosings:
		return fsm.Await("RateLimit", fmt.Sprintf("AWS closes %d accounts at a time", maxClosings))
	}
	return d.emit(eventIntendClose, nil, share(eventClose, d.a))
}

// dueForDeletion is for an account that was imported with a deletion time. One whose deletion has failed waits for a person.
func dueForDeletion(a *pb.Account) bool {
	failed := a.GetProblem().GetStep() == string(Deleting) && a.GetProblem().GetKind() != importedAside
	return a.GetDeletionTime() != nil && !claimed(a) && !creationUnknown(a) && !failed && !in(a, Cleaning, Closing, Deleting)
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
	removal := RemoveOwn{TestRegion: nextRegion(d.a, d.a.GetRegions())}
	if d.a.GetSts() && removal.TestRegion == "" {
		return d.deleted()
	}
	if shown := d.a.GetStateTime().AsTime().Add(settleTime); removal.TestRegion != "" && d.now.Before(shown) {
		return fsm.Await("OutcomeUnknown", "a test instance may have been started just now, and AWS takes a moment to show one").Until(shown)
	}
	return fsm.First(d.quarantineOnTag, d.deleteSecret, func() *fsm.Decision {
		if d.ran(removal) && d.Last.Err == nil {
			return d.deleted()
		}
		return fsm.Do(removal)
	})
}

// deleteUnborn looks once more, since a restore or an import may have lost a call to CreateAccount.
func (d *decider) deleteUnborn() *fsm.Decision {
	census, look := see[Census](d, Look{At: AtCensus})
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
	if d.a.GetForget() {
		return d.emit(eventFinishDelete, nil, endClaim(d.Claim, "the account was forgotten, and Purser's IAM objects may remain", true)...)
	}
	return d.emit(eventFinishDelete, nil, endClaim(d.Claim, "nothing of Purser's is left in the account", false)...)
}
