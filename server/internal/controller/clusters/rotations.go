package clusters

import (
	"context"
	"time"

	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/rotation"
	"github.com/purser/purser/fsm/trust"
	pb "github.com/purser/purser/proto/purser/v1"
	"github.com/purser/purser/server/internal/engine"
	"github.com/purser/purser/server/internal/projection"
)

// This file drives rotations.

// ClusterCA returns what rotations have made of a cluster's own CA, or nil.
func ClusterCA(l *projection.Projection, cluster string) *pb.ClusterCA {
	ca, _ := l.Peek(rotation.CAMachine.Stream(cluster)).Snapshot.(*pb.ClusterCA)
	return ca
}

// OwnCA returns what each order of the cluster must have.
func OwnCA(l *projection.Projection, cluster string) trust.OwnCA {
	ca := ClusterCA(l, cluster)
	latest, _ := l.Peek(rotation.Machine.Stream(ca.GetRotation())).Snapshot.(*pb.Rotation)
	return rotation.ForOrders(ca, latest)
}

// RotationStreams has the stream of the cluster's running rotation, if it has one.
func RotationStreams(l *projection.Projection, cluster string) []string {
	if id := rotation.Running(ClusterCA(l, cluster)); id != "" {
		return []string{rotation.Machine.Stream(id)}
	}
	return nil
}

// Rotation reads a rotation through the view.
func (l *Log) Rotation(id string) *pb.Rotation {
	return projection.Read[*pb.Rotation]((*projection.Reader)(l), rotation.Machine, id)
}

// ClusterCA reads a cluster's CA through the view.
func (l *Log) ClusterCA(cluster string) *pb.ClusterCA {
	return projection.Read[*pb.ClusterCA]((*projection.Reader)(l), rotation.CAMachine, cluster)
}

// affectedByRotation leaves the last order of a rotation that has ended to the cluster's first class.
func (d driver) affectedByRotation(record *pb.Record) []string {
	streams := d.incidentsAfter(record)
	r, _ := d.projection.Peek(record.GetStream()).Snapshot.(*pb.Rotation)
	if cluster := d.fleet.Cluster(r.GetCluster()); cluster != nil && rotation.Ended(r) {
		streams = append(streams, Streams(d.projection, cluster.Classes[0].Spec().ID())...)
	}
	return streams
}

func (d driver) observeRotation(ctx context.Context, req engine.Request) (engine.Observation, error) {
	log := (*Log)(req.Log)
	r := log.Rotation(req.ID)
	incomplete, cluster := d.fleet.Incomplete(), d.fleet.Cluster(r.GetCluster())
	switch {
	case r == nil || rotation.Ended(r):
		return engine.Decided(&fsm.Decision{}), nil
	case rotation.Prepare(r) != nil:
		return engine.Decided(rotation.Prepare(r)), nil
	case cluster == nil && incomplete != "":
		return engine.Decided(fsm.Await(trust.ReasonClusterGone, "discovery has not listed its namespaces yet")), nil
	case cluster == nil:
		return engine.Decided(rotation.Unconfigured(r)), nil
	}
	s := source{log: req.Log, cluster: cluster, adapter: cluster.Classes[0].Apart()}
	s.decide = func(o trust.Observation, now time.Time) *fsm.Decision {
		c := rotation.Cluster{Observation: o}
		c.Specs, c.Classes = cluster.Configured(d.projection)
		return rotation.Decide(r, c, log, now)
	}
	return s.read(ctx)
}
