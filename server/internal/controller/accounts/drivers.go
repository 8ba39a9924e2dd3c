package accounts

import (
	"context"
	"sync"
	"time"

	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/account"
	"github.com/purser/purser/fsm/allocation"
	"github.com/purser/purser/fsm/claim"
	"github.com/purser/purser/fsm/organization"
	"github.com/purser/purser/fsm/pool"
	pb "github.com/purser/purser/proto/purser/v1"
	"github.com/purser/purser/server/internal/engine"
	"github.com/purser/purser/server/internal/projection"
	"github.com/purser/purser/store"
)

var (
	pollAWS = engine.Poll{Min: 250 * time.Millisecond, Max: time.Minute}
	// pollPeople is for what takes hours.
	pollPeople = engine.Poll{Min: pollAWS.Min, Max: 5 * time.Minute}
	pollLog    = engine.Poll{Min: 250 * time.Millisecond, Max: 10 * time.Second}
)

// Drivers returns the drivers of the account machines. Each stream has a lane of its own, so none delays another.
func (p *Pools) Drivers() map[string]engine.Driver {
	seen := &sync.Map{} // a new leader has seen no claim
	observeClaim := func(_ context.Context, req engine.Request) (engine.Observation, error) {
		return p.observeClaim(req, seen)
	}
	return map[string]engine.Driver{
		account.Machine.Name():      {Observe: p.observeAccount, Affected: p.affectedByAccount, Dormant: p.settled},
		claim.Machine.Name():        {Observe: observeClaim, Affected: p.affectedByClaim},
		pool.Machine.Name():         {Observe: p.observePool, Affected: p.affectedByPool},
		organization.Machine.Name(): {Observe: p.observeOrganization},
	}
}

// ofPool returns a pool's stream, and that of the claim whose turn it is.
func (p *Pools) ofPool(name string) []string {
	streams := []string{pool.Machine.Stream(name)}
	if p.projection.Peek(streams[0]).Version == 0 {
		streams = nil
	}
	if next, _ := p.match(name); next != "" {
		streams = append(streams, claim.Machine.Stream(next))
	}
	return streams
}

func (p *Pools) settled(stream string) bool {
	a, _ := p.projection.Peek(stream).Snapshot.(*pb.Account)
	return account.Settled(a)
}

func (p *Pools) affectedByAccount(r *pb.Record) []string {
	a, _ := p.projection.Peek(r.GetStream()).Snapshot.(*pb.Account)
	streams := p.ofPool(account.PoolOf(a))
	if a.GetClaim() != "" {
		streams = append(streams, claim.Machine.Stream(a.GetClaim()))
	}
	return streams
}

func (p *Pools) affectedByClaim(r *pb.Record) []string {
	c, _ := p.projection.Peek(r.GetStream()).Snapshot.(*pb.Claim)
	return p.ofPool(c.GetPool())
}

func (p *Pools) affectedByPool(r *pb.Record) (streams []string) {
	if r.GetFromState() != r.GetToState() {
		for _, a := range p.peers().Unborn {
			streams = append(streams, account.Machine.Stream(a.GetId()))
		}
	}
	return streams
}

// shared reads the organisation before the index, so that the organisation's version covers all that the index says.
func (p *Pools) shared(log *projection.Reader) account.Observation {
	_, id := fsm.SplitStream(organization.Stream)
	o := account.Observation{Organization: projection.Read[*pb.Organization](log, organization.Machine, id)}
	o.Settings, o.Peers = p.Settings(), p.peers()
	return o
}

func (p *Pools) observeAccount(_ context.Context, req engine.Request) (engine.Observation, error) {
	a := projection.Read[*pb.Account](req.Log, account.Machine, req.ID)
	if account.Settled(a) {
		return engine.Decided(&fsm.Decision{}), nil
	}
	o := p.shared(req.Log)
	o.Claim = projection.Read[*pb.Claim](req.Log, claim.Machine, a.GetClaim())
	o.Pool = projection.Read[*pb.Pool](req.Log, pool.Machine, account.PoolOf(a))
	decide := func(f fsm.Feedback, now time.Time) *fsm.Decision {
		o.Feedback = f
		return account.Decide(a, o, now)
	}
	paused := func() bool {
		latest, _ := p.projection.Peek(account.Machine.Stream(req.ID)).Snapshot.(*pb.Account)
		return latest.GetPaused()
	}
	poll := pollAWS
	if fsm.In(a, account.OptingInRegions, account.PendingVerification, account.Closing) {
		poll = pollPeople
	}
	return engine.Observation{Decide: decide, Run: p.World.Visit(a, paused).Run, Poll: poll}, nil
}

func (p *Pools) observePool(_ context.Context, req engine.Request) (engine.Observation, error) {
	state := projection.Read[*pb.Pool](req.Log, pool.Machine, req.ID)
	o := allocation.PoolObservation{Token: p.Token, Observation: p.shared(req.Log), Levels: p.levels(state.GetId())}
	decide := func(f fsm.Feedback, now time.Time) *fsm.Decision {
		o.Feedback = f
		return allocation.DecidePool(state, o, now)
	}
	visit := p.World.Visit(nil, func() bool { return false })
	return engine.Observation{Decide: decide, Run: visit.Run, Poll: pollAWS}, nil
}

// observeClaim keeps in seen when each claim was last seen before its expiry.
func (p *Pools) observeClaim(req engine.Request, seen *sync.Map) (engine.Observation, error) {
	c := projection.Read[*pb.Claim](req.Log, claim.Machine, req.ID)
	accountID := c.GetAccount()
	if turn, match := p.match(c.GetPool()); turn == c.GetId() && accountID == "" && p.World != nil {
		accountID = match
	}
	o := allocation.ClaimObservation{Token: p.Token}
	o.Account = projection.Read[*pb.Account](req.Log, account.Machine, accountID)
	if accountID != c.GetAccount() && !account.Available(o.Account) {
		return engine.Observation{}, store.ErrConflict // the account was taken or paused just now
	}
	o.Pool, _ = p.projection.Peek(pool.Machine.Stream(c.GetPool())).Snapshot.(*pb.Pool)
	decide := func(_ fsm.Feedback, now time.Time) *fsm.Decision {
		now = now.Round(0) // the monotonic clock would hide a jump
		if !fsm.In(c, claim.Ready) {
			seen.Delete(c.GetId())
		} else if now.Before(c.GetExpireTime().AsTime()) {
			seen.Store(c.GetId(), now)
		}
		last, _ := seen.Load(c.GetId())
		o.Seen, _ = last.(time.Time)
		return allocation.DecideClaim(c, o, now)
	}
	return engine.Observation{Decide: decide, Poll: pollLog}, nil
}

func (p *Pools) observeOrganization(ctx context.Context, req engine.Request) (engine.Observation, error) {
	records, err := p.Configure(ctx, req.Log.View)
	return engine.Decided(fsm.Emit(records...)), err
}
