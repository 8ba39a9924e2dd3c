package accounts

import (
	"context"
	"fmt"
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
	return map[string]engine.Driver{
		account.Machine.Name():      driver{p.planAccount, p.affectedByAccount},
		claim.Machine.Name():        driver{p.planClaim, p.affectedByClaim},
		pool.Machine.Name():         driver{p.planPool, p.affectedByPool},
		organization.Machine.Name(): driver{p.planOrganization, func(*pb.Record) []string { return nil }},
	}
}

type driver struct {
	plan     func(context.Context, *projection.View, string, fsm.Outcome) (engine.Plan, error)
	affected func(*pb.Record) []string
}

func (driver) Lane(stream string) string { return stream }

func (d driver) Affected(r *pb.Record) []string { return d.affected(r) }

func (d driver) Plan(ctx context.Context, view *projection.View, stream string, last fsm.Outcome) (engine.Plan, error) {
	return d.plan(ctx, view, stream, last)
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

// observe reads the organisation before the index, so that its version covers all that the index says.
func (p *Pools) observe(ctx context.Context, view *projection.View, last fsm.Outcome) (o account.Observation, err error) {
	o.Organization, err = projection.State[*pb.Organization](ctx, view, organization.Stream)
	o.Settings, o.Peers, o.Seen, o.Last = p.Settings(), p.peers(), map[account.Query]fsm.Result{}, last
	return o, err
}

// lookAndDecide takes each look that the machine asks for.
func (p *Pools) lookAndDecide(ctx context.Context, a *pb.Account, o *account.Observation, decide func() *fsm.Decision) (engine.Plan, error) {
	visit := p.World.Visit(a, func() bool {
		now, _ := p.projection.Peek(account.Machine.Stream(a.GetId())).Snapshot.(*pb.Account)
		return now.GetPaused()
	})
	for asked := map[account.Query]bool{}; ; {
		decision := decide()
		look, looking := decision.Effect.(account.Query)
		if !looking {
			return engine.Plan{Decision: decision, Run: visit.Run, Poll: pollAWS}, ctx.Err()
		}
		if asked[look] {
			return engine.Plan{}, fmt.Errorf("the machine asks again to %s", look)
		}
		asked[look] = true
		if answer, err := visit.Run(ctx, look); err != nil {
			o.Last = fsm.Outcome{Effect: look, Err: err}
		} else {
			o.Seen[look] = answer
		}
	}
}

func (p *Pools) planAccount(ctx context.Context, view *projection.View, stream string, last fsm.Outcome) (plan engine.Plan, err error) {
	a, err := projection.State[*pb.Account](ctx, view, stream)
	if err != nil || account.Settled(a) {
		return engine.Plan{Decision: &fsm.Decision{}}, err
	}
	o, err := p.observe(ctx, view, last)
	if err == nil {
		o.Claim, err = Related[*pb.Claim](ctx, view, claim.Machine, a.GetClaim())
	}
	if err == nil {
		o.Pool, err = Related[*pb.Pool](ctx, view, pool.Machine, account.PoolOf(a))
	}
	if err != nil {
		return plan, err
	}
	plan, err = p.lookAndDecide(ctx, a, &o, func() *fsm.Decision { return account.Decide(a, o, p.now()) })
	if state := fsm.State(a.GetState()); state == account.OptingInRegions || state == account.PendingVerification || state == account.Closing {
		plan.Poll = pollPeople
	}
	return plan, err
}

func (p *Pools) planPool(ctx context.Context, view *projection.View, stream string, _ fsm.Outcome) (plan engine.Plan, err error) {
	pool, err := projection.State[*pb.Pool](ctx, view, stream)
	if err != nil {
		return plan, err
	}
	o := allocation.PoolObservation{Token: p.Token}
	if o.Observation, err = p.observe(ctx, view, fsm.Outcome{}); err != nil {
		return plan, err
	}
	o.Levels = p.levels(pool.GetId())
	return p.lookAndDecide(ctx, nil, &o.Observation, func() *fsm.Decision { return allocation.DecidePool(pool, o, p.now()) })
}

func (p *Pools) planClaim(ctx context.Context, view *projection.View, stream string, _ fsm.Outcome) (plan engine.Plan, err error) {
	c, err := projection.State[*pb.Claim](ctx, view, stream)
	if err != nil {
		return plan, err
	}
	o, id := allocation.ClaimObservation{Token: p.Token}, c.GetAccount()
	if turn, match := p.match(c.GetPool()); turn == c.GetId() && id == "" && p.World != nil {
		id = match
	}
	if o.Account, err = Related[*pb.Account](ctx, view, account.Machine, id); err != nil {
		return plan, err
	}
	if id != c.GetAccount() && !account.Available(o.Account) {
		return plan, store.ErrConflict // it was taken or paused just now
	}
	o.Pool, _ = p.projection.Peek(pool.Machine.Stream(c.GetPool())).Snapshot.(*pb.Pool)
	return engine.Plan{Decision: allocation.DecideClaim(c, o, p.now()), Poll: pollLog}, nil
}

func (p *Pools) planOrganization(ctx context.Context, view *projection.View, _ string, _ fsm.Outcome) (engine.Plan, error) {
	records, err := p.Configure(ctx, view)
	return engine.Plan{Decision: fsm.Emit(records...)}, err
}
