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

// A pool's backoff doubles with each failure.
const firstBackoff, maxBackoff = 5 * time.Minute, 24 * time.Hour

// PoolObservation is what a pool decides on. Its Claim and Pool are not used.
type PoolObservation struct {
	account.Observation
	Levels *pb.PoolLevels
	// Token returns a unique string of lower-case letters and digits on each call.
	Token func() string
}

// DecidePool requests the accounts that a pool is short of. Its only effect is an account.Query.
func DecidePool(p *pb.Pool, o PoolObservation, now time.Time) *fsm.Decision {
	if !proto.Equal(p.GetLevels(), o.Levels) {
		return fsm.Emit(pool.Count(p, o.Levels))
	}
	wanted := int(p.GetSpec().GetSize()) - int(o.Levels.GetReady()+o.Levels.GetProvisioning())
	// Do not fill the pool by an old spec while the configured spec is not yet logged.
	current := o.Settings != nil && proto.Equal(p.GetSpec(), o.Settings.Pools[p.GetId()])
	if wanted <= 0 || fsm.In(p, pool.Paused) || !current {
		return &fsm.Decision{}
	}
	if failures := p.GetFailures(); failures > 0 {
		wait := fsm.Await("Failing", fmt.Sprintf("its last accounts have failed (%d), so it makes one at a time, "+
			"with backoff: see purser account list --failed, and end the delay with purser pool resume %s", failures, p.GetId()))
		next := fsm.Later(p.GetFailureTime(), p.GetTryTime()).Add(fsm.Backoff(firstBackoff, failures-1, maxBackoff))
		if now.Before(next) {
			return wait.Until(next)
		}
		if wanted = 1; o.Levels.GetProvisioning() > 0 {
			return wait.Until(now.Add(fsm.UntilWoken))
		}
	}
	// More requests would only queue behind AWS's rate limit.
	if wanted = min(wanted, organization.MaxCreations-queued(p, o.Peers)); wanted <= 0 {
		return &fsm.Decision{}
	}
	room, wait := o.Room()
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
	var ids []string
	var records []*pb.Record
	for range n {
		a, request := account.ForPool(p, o.Settings, o.Token())
		ids, records = append(ids, a.GetId()), append(records, request)
	}
	if p.GetFailures() > 0 {
		records = append(records, pool.Try(p))
	}
	return fsm.Emit(append(records, organization.Reserve(ids))...)
}

// Configure returns the records that bring the logged pools in line with the config. s may be nil.
// A pool that a restored log lacks may have been lost with its accounts, so it starts paused.
func Configure(o *pb.Organization, pools map[string]*pb.Pool, s *account.Settings, restoreSeq uint64) []*pb.Record {
	var records []*pb.Record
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
		records = append(records, organization.SeeRestore(o, restoreSeq)...)
	}
	return records
}
