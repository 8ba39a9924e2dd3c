package clusters

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/block"
	"github.com/purser/purser/fsm/campaign"
	"github.com/purser/purser/fsm/class"
	"github.com/purser/purser/fsm/incident"
	"github.com/purser/purser/fsm/revocation"
	"github.com/purser/purser/fsm/rotation"
	"github.com/purser/purser/fsm/trust"
	pb "github.com/purser/purser/proto/purser/v1"
	"github.com/purser/purser/server/internal/engine"
	"github.com/purser/purser/server/internal/projection"
)

// firstSnapshotTimeout lets a new request report within a second that its cluster
// does not answer. Once that wait is logged, snapshots get their full time.
const firstSnapshotTimeout = 900 * time.Millisecond

// Drivers returns the drivers of the machines that concern clusters. A class and its revocations share a lane, so only
// one of them writes at a time.
func (f *Fleet) Drivers(l *projection.Projection, now func() time.Time) map[string]engine.Driver {
	d := driver{fleet: f, projection: l, now: now, started: now()}
	return map[string]engine.Driver{
		class.Machine.Name():      {Observe: d.observeClass, Affected: d.affectedByClass, Dormant: d.unconfigured},
		revocation.Machine.Name(): {Observe: d.observeRevocation, Affected: d.affectedByRevocation, Lane: d.classLane},
		campaign.Machine.Name():   {Observe: d.observeCampaign},
		block.ListMachine.Name():  {Observe: d.observeBlocks},
		block.Machine.Name():      {Affected: d.affectedByBlock},
		rotation.Machine.Name():   {Observe: d.observeRotation, Affected: d.affectedByRotation},
		rotation.CAMachine.Name(): {},
		incident.Machine.Name():   {Observe: d.observeIncident, Affected: d.incidentsAfter},
	}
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
	started    time.Time
}

func (d driver) classLane(stream string) string {
	r, _ := d.projection.Peek(stream).Snapshot.(*pb.Revocation)
	return class.Machine.Stream(revocation.ClassID(r))
}

func (d driver) unconfigured(classStream string) bool {
	_, id := fsm.SplitStream(classStream)
	_, adapter := d.fleet.find(id)
	return adapter == nil
}

func (d driver) affectedByClass(r *pb.Record) []string {
	_, id := fsm.SplitStream(r.GetStream())
	return append(Streams(d.projection, id), d.incidentsAfter(r)...)
}

func (d driver) affectedByRevocation(record *pb.Record) []string {
	stream := d.projection.Peek(record.GetStream())
	r, _ := stream.Snapshot.(*pb.Revocation)
	streams := append(d.incidentsAfter(record), RotationStreams(d.projection, r.GetCluster())...)
	if stream.Final && r.GetCampaign() != "" {
		return append(streams, campaign.Machine.Stream(r.GetCampaign()))
	}
	return streams
}

func (d driver) observeClass(ctx context.Context, req engine.Request) (engine.Observation, error) {
	cluster, adapter := d.fleet.find(req.ID)
	if adapter == nil {
		return engine.Decided(&fsm.Decision{}), nil
	}
	c := projection.Read[*pb.Class](req.Log, class.Machine, req.ID)
	if decision := class.Prepare(c, adapter.Spec(), d.now()); decision != nil {
		return engine.Decided(decision), nil
	}
	if rest := class.Yield(c, cluster.states(d.projection), d.now()); rest != nil && !req.AfterEffect {
		return engine.Decided(rest), nil
	}
	s := source{log: req.Log, cluster: cluster, adapter: adapter, stream: class.Machine.Stream(req.ID)}
	s.needs = class.Needs(c)
	s.decide = func(o trust.Observation, now time.Time) *fsm.Decision {
		return cmp.Or(block.Adopt(cluster.Name, strays(d.projection, o)), class.Decide(c, o, now))
	}
	if cached, _ := adapter.Cached(s.stream, s.needs); cached != nil { // the last snapshot of a revocation
		return s.observation(cached, s.read), nil
	}
	return s.read(ctx)
}

func (d driver) observeRevocation(ctx context.Context, req engine.Request) (engine.Observation, error) {
	r := projection.Read[*pb.Revocation](req.Log, revocation.Machine, req.ID)
	c := projection.Read[*pb.Class](req.Log, class.Machine, revocation.ClassID(r))
	var holder *pb.Revocation
	if c.GetHolder() != req.ID {
		holder = projection.Read[*pb.Revocation](req.Log, revocation.Machine, c.GetHolder())
	}
	if req.Log.Err != nil {
		return engine.Observation{}, req.Log.Err // before any call to the cluster
	}
	incomplete := d.fleet.Incomplete()
	cluster, adapter := d.fleet.find(revocation.ClassID(r))
	if cluster == nil && incomplete != "" && !revocation.Machine.Final(fsm.State(r.GetState())) {
		// The cluster is not gone, so the revocation cannot be abandoned.
		// The message leaves out the cause, which may name things that its reader may not see.
		return engine.Observation{}, fmt.Errorf("cluster %s is not known yet, "+
			"since discovery has not listed its namespaces: purser class list says why", r.GetCluster())
	}
	line := Line(d.projection, c)
	if decision := revocation.Prepare(r, holder, line, adapter != nil); decision != nil {
		return engine.Decided(decision), nil
	}
	s := source{log: req.Log, cluster: cluster, adapter: adapter, stream: revocation.Machine.Stream(req.ID)}
	s.cache, s.needs = true, revocation.Needs(r, holder, c, d.now())
	s.decide = func(o trust.Observation, now time.Time) *fsm.Decision {
		return revocation.Decide(r, revocation.Observation{
			Observation: o, Class: c, Holder: holder, Line: line, Peers: peers(d.projection, o.Siblings),
		}, now)
	}
	if fsm.In(r, revocation.Requested) && r.GetWait() == nil {
		s.timeout = firstSnapshotTimeout
	}
	if cached, mine := adapter.Cached(s.stream, s.needs); mine {
		return s.observation(cached, s.read), nil
	}
	return s.read(ctx)
}
