package allocation

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/account"
	"github.com/purser/purser/fsm/organization"
	"github.com/purser/purser/fsm/pool"
	pb "github.com/purser/purser/proto/purser/v1"
)

// The pause after a failure doubles with each one.
const firstFailurePause, longestFailurePause = 5 * time.Minute, 24 * time.Hour

// PoolObservation is what a pool decides on. Its Claim and Pool are not used.
type PoolObservation struct {
	account.Observation
	Levels *pb.PoolLevels
	// Token returns lower-case letters and digits that it has never returned before.
	Token func() string
}

// DecidePool asks for the accounts that a pool is short of. An effect is a Query, as in Decide.
func DecidePool(p *pb.Pool, o PoolObservation, now time.Time) *fsm.Decision {
	if !proto.Equal(p.GetLevels(), o.Levels) {
		return fsm.Emit(pool.Count(p, o.Levels))
	}
	wanted := int(p.GetSpec().GetSize()) - int(o.Levels.GetReady()+o.Levels.GetProvisioning())
	// Until the config's spec is on record, the old one must not be filled.
	if wanted <= 0 || fsm.In(p, pool.Paused) || o.Settings == nil || !proto.Equal(p.GetSpec(), o.Settings.Pools[p.GetId()]) {
		return &fsm.Decision{}
	}
	if failures := p.GetFailures(); failures > 0 {
		wait := fsm.Await("Failing", fmt.Sprintf("its last accounts have failed (%d), so it makes one at a time, ever more slowly: see purser account list --failed, and end the delay with purser pool resume %s", failures, p.GetId()))
		if next := fsm.Later(p.GetFailureTime(), p.GetTryTime()).Add(fsm.Backoff(firstFailurePause, failures-1, longestFailurePause)); now.Before(next) {
			return wait.Until(next)
		}
		if wanted = 1; o.Levels.GetProvisioning() > 0 {
			return wait.Until(now.Add(fsm.UntilWoken))
		}
	}
	// More would only queue for AWS's allowance.
	if wanted = min(wanted, organization.MaxCreations-queued(p, o.Peers)); wanted <= 0 {
		return &fsm.Decision{}
	}
	room, wait := account.Room(o.Observation)
	if wait != nil {
		return wait
	}
	return requestAccounts(p, o, min(wanted, room))
}

func queued(p *pb.Pool, peers account.Peers) (n int) {
	for _, a := range peers.Unborn {
		if account.PoolOf(a) == p.GetId() && !a.GetPaused() && !fsm.In(a, account.Failed) {
			n++
		}
	}
	return n
}

func requestAccounts(p *pb.Pool, o PoolObservation, n int) *fsm.Decision {
	var accounts []*pb.Account
	var records []*pb.Record
	for range n {
		a, request := account.ForPool(p, o.Settings, o.Token())
		accounts, records = append(accounts, a), append(records, request)
	}
	if p.GetFailures() > 0 {
		records = append(records, pool.Try(p))
	}
	return fsm.Emit(append(records, organization.Reserve(accounts...))...)
}

// Configure returns the records that make the pools of the log those of the
// config, which may have no settings. A pool that a restored log lacks may have
// been lost with its accounts, so it starts paused.
func Configure(o *pb.Organization, pools map[string]*pb.Pool, s *account.Settings, restoreSeq uint64) (records []*pb.Record) {
	specs := cmp.Or(s, &account.Settings{}).Pools
	restored := restoreSeq > o.GetRestoreSeq() && len(specs) > 0
	for _, name := range slices.Sorted(maps.Keys(specs)) {
		if !proto.Equal(pools[name].GetSpec(), specs[name]) {
			records = append(records, pool.Configure(name, specs[name]))
		}
		if pools[name] == nil && restored {
			records = append(records, pool.Pause(&pb.Pool{Id: name}, pool.ReasonRestored)...)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(pools)) {
		if specs[name] == nil && pools[name].GetSpec() != nil {
			records = append(records, pool.Configure(name, nil))
		}
	}
	if restored {
		records = append(records, organization.SeeRestore(restoreSeq))
	}
	return records
}
