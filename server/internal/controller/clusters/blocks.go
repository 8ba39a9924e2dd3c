package clusters

import (
	"context"
	"time"

	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/block"
	"github.com/purser/purser/fsm/class"
	"github.com/purser/purser/fsm/incident"
	"github.com/purser/purser/fsm/trust"
	pb "github.com/purser/purser/proto/purser/v1"
	"github.com/purser/purser/server/internal/engine"
	"github.com/purser/purser/server/internal/projection"
)

// This file drives blocks and incidents.

// Blocks returns the blocks of a cluster that have not ended, oldest first.
func Blocks(l *projection.Projection, cluster string) (open []*pb.Block) {
	list, _ := l.Peek(block.ListMachine.Stream(cluster)).Snapshot.(*pb.BlockList)
	for _, id := range list.GetBlocks() {
		if stream := l.Peek(block.Machine.Stream(id)); !stream.Final {
			b, _ := stream.Snapshot.(*pb.Block)
			open = append(open, b)
		}
	}
	return open
}

func strays(l *projection.Projection, o trust.Observation) []*pb.Denial {
	return block.Strays(o.Orders.Current, func(id string) bool { return l.Peek(block.Machine.Stream(id)).Version > 0 })
}

// Block reads a block through the view.
func (l *Log) Block(id string) *pb.Block {
	return projection.Read[*pb.Block]((*projection.Reader)(l), block.Machine, id)
}

// Blocks reads a cluster's list through the view, so that a change to any of its blocks is a conflict.
func (l *Log) Blocks(cluster string) []*pb.Block {
	projection.Read[*pb.BlockList]((*projection.Reader)(l), block.ListMachine, cluster)
	return Blocks(l.Projection, cluster)
}

// Lifted returns the targets of each cluster's lifted blocks. A lift changes the list, which Blocks reads.
func (l *Log) Lifted() map[string][]*pb.BlockTarget {
	targets := map[string][]*pb.BlockTarget{}
	for _, stream := range l.Projection.Walk(block.Machine.Name(), 0, 1, block.Lifted) {
		b, _ := l.Projection.Peek(stream).Snapshot.(*pb.Block)
		targets[b.GetCluster()] = append(targets[b.GetCluster()], b.GetTarget())
	}
	return targets
}

// Incident reads an incident through the view.
func (l *Log) Incident(id string) *pb.Incident {
	return projection.Read[*pb.Incident]((*projection.Reader)(l), incident.Machine, id)
}

// Configured returns the specs of the cluster's classes, and their states in the same order. A state may be nil.
func (c *Cluster) Configured(l *projection.Projection) (specs []trust.Spec, states []*pb.Class) {
	for _, adapter := range c.Classes {
		state, _ := l.Peek(class.Machine.Stream(adapter.Spec().ID())).Snapshot.(*pb.Class)
		specs, states = append(specs, adapter.Spec()), append(states, state)
	}
	return specs, states
}

func (d driver) affectedByBlock(r *pb.Record) []string {
	streams := d.incidentsAfter(r)
	b, _ := d.projection.Peek(r.GetStream()).Snapshot.(*pb.Block)
	if cluster := d.fleet.Cluster(b.GetCluster()); cluster != nil && (block.Settled(b) || block.Ended(b)) {
		for _, adapter := range cluster.Classes {
			streams = append(streams, Streams(d.projection, adapter.Spec().ID())...)
		}
		streams = append(streams, RotationStreams(d.projection, cluster.Name)...)
	}
	return streams
}

func (d driver) incidentsAfter(r *pb.Record) (streams []string) {
	for _, stream := range d.projection.Unfinished(incident.Machine.Name()) {
		if i, _ := d.projection.Peek(stream).Snapshot.(*pb.Incident); incident.Follows(i, r.GetStream()) {
			streams = append(streams, stream)
		}
	}
	return streams
}

func (d driver) observeBlocks(ctx context.Context, req engine.Request) (engine.Observation, error) {
	list := projection.Read[*pb.BlockList](req.Log, block.ListMachine, req.ID)
	incomplete, cluster, open := d.fleet.Incomplete(), d.fleet.Cluster(req.ID), Blocks(d.projection, req.ID)
	if decision := block.Prepare(list, open, cluster != nil, d.now()); decision != nil {
		if cluster == nil && incomplete != "" && len(open) > 0 {
			decision = fsm.Await(trust.ReasonClusterGone, "discovery has not listed its namespaces yet")
		}
		return engine.Decided(decision), nil
	}
	s := source{log: req.Log, cluster: cluster, adapter: cluster.blocks}
	if block.Watching(open) { // under any other name, the adapter closes its sentinels
		s.stream = block.ListMachine.Stream(req.ID)
	}
	s.decide = func(o trust.Observation, now time.Time) *fsm.Decision {
		specs, states := cluster.Configured(d.projection)
		return block.Decide(list, block.Observation{Observation: o, Specs: specs, Classes: states, Open: open}, now)
	}
	return s.read(ctx)
}

func (d driver) observeIncident(_ context.Context, req engine.Request) (engine.Observation, error) {
	log := (*Log)(req.Log)
	i := log.Incident(req.ID)
	decide := func(_ fsm.Feedback, now time.Time) *fsm.Decision { return incident.Decide(i, log, now) }
	return engine.Observation{Decide: decide, Poll: engine.Poll{Min: 200 * time.Millisecond}}, nil
}
