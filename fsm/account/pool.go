package account

import (
	"fmt"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/purser/purser/fsm"
	pb "github.com/purser/purser/proto/purser/v1"
)

// The states of a pool.
const (
	PoolActive fsm.State = "Active"
	PoolPaused fsm.State = "Paused"
)

// What a pool does with an account once it is cleaned.
const (
	OnReleaseReuse = "reuse"
	OnReleaseClose = "close"
)

const (
	eventConfigure   = "configure"
	eventCount       = "count"
	eventNoteFailure = "note-failure"
	eventTry         = "try"
	eventNoteSuccess = "note-success"

	// The pause after a failure doubles with each one.
	firstFailurePause   = 5 * time.Minute
	longestFailurePause = 24 * time.Hour

	namePrefix        = "purser-"
	upstreamNamespace = "aws-account-operator"
	upstreamFinalizer = "finalizer.aws.managed.openshift.io"
)

// PoolMachine is the transition table of a pool.
var PoolMachine = fsm.Define("pool", PoolActive,
	fsm.Edge(fsm.None, eventConfigure, PoolActive),
	fsm.Stay(eventConfigure, PoolActive, PoolPaused),
	fsm.Stay(eventCount, PoolActive, PoolPaused),
	fsm.Stay(eventNoteFailure, PoolActive, PoolPaused),
	fsm.Stay(eventNoteSuccess, PoolActive, PoolPaused),
	fsm.Stay(eventTry, PoolActive),
	fsm.Edge(PoolActive, eventPause, PoolPaused),
	fsm.Join([]fsm.State{PoolActive, PoolPaused}, eventResume, PoolActive),
)

func applyPool(p *pb.Pool, r *pb.Record) (*pb.Pool, error) {
	if p == nil {
		_, id := fsm.SplitStream(r.GetStream())
		p = &pb.Pool{Id: id, Levels: &pb.PoolLevels{}}
	}
	p.State = r.GetToState()
	if r.GetEvent() == eventCount { // what it waits for has not changed
		p.Levels = r.GetPool().GetLevels()
		return p, nil
	}
	if p.Wait = fsm.WaitAfter(r, p.GetUpdateTime()); p.Wait == nil {
		p.UpdateTime = r.GetTime()
	}
	switch e := r.GetPool(); r.GetEvent() {
	case eventConfigure:
		p.Spec = e.GetSpec()
	case eventPause:
		p.PauseReason = e.GetReason()
	case eventNoteFailure:
		p.Failures, p.FailureTime = p.GetFailures()+1, r.GetTime()
		p.FailedAtBinding = p.GetFailedAtBinding() || e.GetAtBinding()
	case eventTry:
		p.TryTime = r.GetTime()
	case eventResume:
		p.PauseReason = ""
		fallthrough
	case eventNoteSuccess:
		p.Failures, p.FailureTime, p.TryTime, p.FailedAtBinding = 0, nil, nil, false
	}
	return p, nil
}

func poolEvent(pool, name string, payload *pb.PoolEvent) *pb.Record {
	return &pb.Record{Stream: PoolMachine.Stream(pool), Event: name, Payload: &pb.Record_Pool{Pool: payload}}
}

// PausePool returns no record for a pool that is paused.
func PausePool(p *pb.Pool, reason string) []*pb.Record {
	if in(p, PoolPaused) {
		return nil
	}
	return []*pb.Record{poolEvent(p.GetId(), eventPause, &pb.PoolEvent{Reason: reason})}
}

// ResumePool returns no record for a pool that is neither paused nor slowed.
func ResumePool(p *pb.Pool) []*pb.Record {
	if in(p, PoolActive) && p.GetFailures() == 0 {
		return nil
	}
	return []*pb.Record{poolEvent(p.GetId(), eventResume, &pb.PoolEvent{})}
}

// PoolObservation is what a pool decides on. Its Claim and Pool are not used.
type PoolObservation struct {
	Observation
	Levels *pb.PoolLevels
	// Token returns lower-case letters and digits that it has never returned before.
	Token func() string
}

// DecidePool asks for the accounts that a pool is short of. An effect is a Query, as in Decide.
func DecidePool(p *pb.Pool, o PoolObservation, now time.Time) *fsm.Decision {
	if !proto.Equal(p.GetLevels(), o.Levels) {
		return fsm.Emit(poolEvent(p.GetId(), eventCount, &pb.PoolEvent{Levels: o.Levels}))
	}
	wanted := int(p.GetSpec().GetSize()) - int(o.Levels.GetReady()+o.Levels.GetProvisioning())
	// Until the config's spec is on record, the old one must not be filled.
	if wanted <= 0 || in(p, PoolPaused) || o.Settings == nil || !proto.Equal(p.GetSpec(), o.Settings.Pools[p.GetId()]) {
		return &fsm.Decision{}
	}
	if failures := p.GetFailures(); failures > 0 {
		wait := fsm.Await("Failing", fmt.Sprintf("its last accounts have failed (%d), so it makes one at a time, ever more slowly: see purser account list --failed, and end the delay with purser pool resume %s", failures, p.GetId()))
		if next := later(p.GetFailureTime(), p.GetTryTime()).Add(doubled(firstFailurePause, failures-1, longestFailurePause)); now.Before(next) {
			return wait.Until(next)
		}
		if wanted = 1; o.Levels.GetProvisioning() > 0 {
			return wait.Until(now.Add(onlyAWake))
		}
	}
	// More would only queue for AWS's allowance.
	if wanted = min(wanted, maxCreations-queued(p, o.Peers)); wanted <= 0 {
		return &fsm.Decision{}
	}
	d := &decider{Observation: o.Observation}
	census, look := see[Census](d, Query{At: AtCensus})
	if look != nil {
		return fsm.First(d.failedQuery, func() *fsm.Decision { return look })
	}
	taken, _ := census.count(o.Organization, o.Peers.Unborn)
	if wanted = min(wanted, o.Settings.AccountLimit-taken); wanted <= 0 {
		return organizationIsFull(o.Settings)
	}
	return requestAccounts(p, o, wanted)
}

func queued(p *pb.Pool, peers Peers) (n int) {
	for _, a := range peers.Unborn {
		if PoolOf(a) == p.GetId() && !a.GetPaused() && !in(a, Failed) {
			n++
		}
	}
	return n
}

func requestAccounts(p *pb.Pool, o PoolObservation, n int) *fsm.Decision {
	var accounts []*pb.Account
	var records []*pb.Record
	for range n {
		a := newAccount(o.Token())
		a.Pool, a.Email, a.WantedQuotas = p.GetId(), o.Settings.email(a.GetId()), p.GetSpec().GetQuotas()
		accounts, records = append(accounts, a), append(records, event(a, eventRequest, &pb.AccountEvent{Account: a}))
	}
	if p.GetFailures() > 0 {
		records = append(records, poolEvent(p.GetId(), eventTry, &pb.PoolEvent{}))
	}
	return fsm.Emit(append(records, share(eventReserve, accounts...))...)
}

func newAccount(token string) *pb.Account {
	return &pb.Account{Id: namePrefix + token, IamUserId: token, Upstream: &pb.UpstreamFields{
		Namespace: upstreamNamespace, Finalizers: []string{upstreamFinalizer}, Labels: map[string]string{UserIDLabel: token},
	}}
}
