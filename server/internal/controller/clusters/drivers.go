package clusters

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/purser/purser/adapters/signing"
	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/campaign"
	"github.com/purser/purser/fsm/class"
	"github.com/purser/purser/fsm/revocation"
	pb "github.com/purser/purser/proto/purser/v1"
	"github.com/purser/purser/server/internal/engine"
	"github.com/purser/purser/server/internal/projection"
)

const (
	// resync bounds how long a lost change notice can go unnoticed.
	resync = 10 * time.Minute
	// firstLookTimeout lets a new request say within a second that its cluster
	// does not answer. Once that is on record, looks get their full time.
	firstLookTimeout = 900 * time.Millisecond
)

// Drivers returns the drivers of the class, revocation and campaign machines. A class and
// its revocations share a lane, so only one of them writes at a time.
func (f *Fleet) Drivers(l *projection.Projection, now func() time.Time) map[string]engine.Driver {
	d := driver{fleet: f, projection: l, now: now}
	return map[string]engine.Driver{class.Machine.Name(): classDriver{d}, revocation.Machine.Name(): revocationDriver{d}, campaign.Machine.Name(): campaignDriver{d, now()}}
}

// Streams returns the stream of a class, and those of its revocations that have not ended.
func Streams(l *projection.Projection, classID string) []string {
	streams := []string{class.Machine.Stream(classID)}
	c, _ := l.Peek(streams[0]).Snapshot.(*pb.Class)
	if holder := c.GetHolder(); holder != "" {
		streams = append(streams, revocation.Machine.Stream(holder))
	}
	for _, id := range c.GetQueue() {
		streams = append(streams, revocation.Machine.Stream(id))
	}
	return streams
}

type driver struct {
	fleet      *Fleet
	projection *projection.Projection
	now        func() time.Time
}

// complete reads the siblings' states after the cluster, so that they cover every key that was seen there.
func (d driver) complete(look *signing.Snapshot, cluster *Cluster, last fsm.Outcome) {
	look.Last, look.RestoreSeq = last, d.projection.Logbook().GetRestoreSeq()
	if cluster.RequestsProblem != nil {
		look.RequestsProblem = cluster.RequestsProblem()
	}
	if cluster.AccessFindings != nil {
		look.AccessFindings = cluster.AccessFindings()
	}
	look.Siblings = slices.DeleteFunc(d.classes(cluster), func(c *pb.Class) bool { return c.GetId() == look.Spec.ID() })
}

func (d driver) classes(cluster *Cluster) (states []*pb.Class) {
	for _, adapter := range cluster.Classes {
		if state, ok := d.projection.Peek(class.Machine.Stream(adapter.Spec().ID())).Snapshot.(*pb.Class); ok {
			states = append(states, state)
		}
	}
	return states
}

type classDriver struct{ driver }

func (classDriver) Lane(stream string) string { return stream }

func (d classDriver) Affected(r *pb.Record) []string {
	_, id := fsm.SplitStream(r.GetStream())
	return Streams(d.projection, id)
}

func (d classDriver) Plan(ctx context.Context, view *projection.View, stream string, last fsm.Outcome) (engine.Plan, error) {
	_, id := fsm.SplitStream(stream)
	cluster, adapter := d.fleet.find(id)
	if adapter == nil {
		return engine.Plan{Decision: &fsm.Decision{}}, nil
	}
	c, err := projection.State[*pb.Class](ctx, view, stream)
	if err != nil {
		return engine.Plan{}, err
	}
	if decision := class.Prepare(c, id); decision != nil {
		return engine.Plan{Decision: decision}, nil
	}
	if rest := class.Yield(c, d.classes(cluster), d.now()); rest != nil && last.Effect == nil {
		return engine.Plan{Decision: rest}, nil
	}
	decide := func(look *signing.Snapshot) engine.Plan {
		now := d.now()
		decision := class.Decide(c, look.Observation, now)
		if latest := now.Add(resync); decision.Wait == nil && (decision.RestUntil.IsZero() || decision.RestUntil.After(latest)) {
			decision.RestUntil = latest
		}
		return engine.Plan{Decision: decision, Run: look.Run}
	}
	needs := class.Needs(c)
	// The last look of a revocation serves to find that there is nothing to do.
	if look, _ := adapter.Kept(stream, needs); look != nil {
		d.complete(look, cluster, last)
		if plan := decide(look); plan.Wait == nil && plan.Effect == nil && len(plan.Events) == 0 {
			return plan, nil
		}
	}
	look, err := adapter.Observe(ctx, stream, needs)
	if err != nil {
		return engine.Plan{}, err
	}
	d.complete(look, cluster, last)
	return forewarned(ctx, view, adapter, stream, look, decide(look))
}

type revocationDriver struct{ driver }

func (d revocationDriver) Lane(stream string) string {
	r, _ := d.projection.Peek(stream).Snapshot.(*pb.Revocation)
	return class.Machine.Stream(revocation.ClassID(r))
}

func (d revocationDriver) Affected(record *pb.Record) []string {
	stream := d.projection.Peek(record.GetStream())
	if r, _ := stream.Snapshot.(*pb.Revocation); stream.Final && r.GetCampaign() != "" {
		return []string{campaign.Machine.Stream(r.GetCampaign())}
	}
	return nil
}

func (d revocationDriver) Plan(ctx context.Context, view *projection.View, stream string, last fsm.Outcome) (engine.Plan, error) {
	r, err := projection.State[*pb.Revocation](ctx, view, stream)
	if err != nil {
		return engine.Plan{}, err
	}
	var o revocation.Observation
	if o.Class, err = projection.State[*pb.Class](ctx, view, class.Machine.Stream(revocation.ClassID(r))); err != nil {
		return engine.Plan{}, err
	}
	if holder := o.Class.GetHolder(); holder != "" && holder != r.GetId() {
		if o.Holder, err = projection.State[*pb.Revocation](ctx, view, revocation.Machine.Stream(holder)); err != nil {
			return engine.Plan{}, err
		}
	}
	incomplete := d.fleet.Incomplete()
	cluster, adapter := d.fleet.find(revocation.ClassID(r))
	if cluster == nil && incomplete != "" && !revocation.Machine.Final(fsm.State(r.GetState())) {
		// It is not gone, so it cannot be abandoned. The cause may name what a reader of this wait may not see.
		return engine.Plan{}, fmt.Errorf("cluster %s is not known yet, since discovery has not listed its namespaces: purser class list says why", r.GetCluster())
	}
	if decision := revocation.Prepare(r, o.Class, adapter != nil); decision != nil {
		return engine.Plan{Decision: decision}, nil
	}
	decide := func(look *signing.Snapshot) engine.Plan {
		o.Observation = look.Observation
		look.Keep()
		return engine.Plan{Decision: revocation.Decide(r, o, d.now()), Run: look.Run}
	}
	needs := revocation.Needs(r, o.Holder, o.Class, d.now())
	if look, mine := adapter.Kept(stream, needs); mine {
		d.complete(look, cluster, last)
		if plan := decide(look); !revocation.NeedsNewSnapshot(r, last, plan.Decision) {
			return forewarned(ctx, view, adapter, stream, look, plan)
		}
	}
	if r.GetState() == string(revocation.Requested) && r.GetWait() == nil {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, firstLookTimeout)
		defer cancel()
	}
	look, err := adapter.Observe(ctx, stream, needs)
	if err != nil {
		return engine.Plan{}, err
	}
	d.complete(look, cluster, last)
	return forewarned(ctx, view, adapter, stream, look, decide(look))
}
