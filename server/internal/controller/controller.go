// Package controller is a server without its listeners and its choice of adapters:
// the part that the real one and the test harness share.
package controller

import (
	"context"
	"maps"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"

	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/organization"
	"github.com/purser/purser/fsm/pool"
	pb "github.com/purser/purser/proto/purser/v1"
	"github.com/purser/purser/server/internal/controller/accounts"
	"github.com/purser/purser/server/internal/controller/clusters"
	"github.com/purser/purser/server/internal/engine"
	"github.com/purser/purser/server/internal/projection"
)

// Controller is the states of one log, the clusters, the accounts, and the engine between them.
type Controller struct {
	Projection *projection.Projection
	Fleet      *clusters.Fleet
	Pools      *accounts.Pools

	now func() time.Time
	log zerolog.Logger
	// engine is nil while another replica leads.
	engine atomic.Pointer[engine.Engine]
}

// New starts nothing.
func New(l *projection.Projection, aws accounts.Env, now func() time.Time, logger zerolog.Logger) *Controller {
	n := &Controller{Projection: l, Fleet: &clusters.Fleet{}, Pools: accounts.New(l, aws, now), now: now, log: logger}
	l.Listen(func(r *pb.Record) {
		logRecord(logger, r, l.Catalog().Describe(r))
		if e := n.engine.Load(); e != nil {
			e.Notice(r)
			if r.GetLogbook().GetBackup() != nil { // another replica has recorded a restore
				n.wakeAll(e)
			}
		}
	})
	return n
}

// TakeOver comes before Lead where the last leader may be alive. It learns that one's intents, and records what it may still be doing.
func (n *Controller) TakeOver(ctx context.Context) error {
	if err := n.Projection.Journal().CatchUp(ctx); err != nil {
		return err
	}
	return n.Projection.Settle(func(view *projection.View) error {
		records := n.Projection.Collect(func(l *fsm.Lifecycle, s fsm.Snapshot) []*pb.Record {
			return l.AfterTakeover(s, n.now())
		})
		return view.Append(ctx, projection.System, records...)
	})
}

// Lead returns a new engine, which hears of each change until Follow is called. It knows
// nothing of what an earlier one saw, and all that is unfinished is due.
func (n *Controller) Lead() *engine.Engine {
	drivers := n.Fleet.Drivers(n.Projection, n.now)
	maps.Copy(drivers, n.Pools.Drivers())
	e := engine.New(n.Projection, drivers, n.now, n.log)
	n.engine.Store(e)
	n.wakeAll(e)
	return e
}

func (n *Controller) wakeAll(e *engine.Engine) {
	e.WakeAll()
	if n.Pools.World != nil || len(n.Projection.Names(pool.Machine.Name())) > 0 {
		e.Wake(organization.Stream)
	}
	for _, cluster := range n.Fleet.Clusters() {
		n.Wake(cluster)
	}
}

// Follow drops the engine, which must have stopped.
func (n *Controller) Follow() { n.engine.Store(nil) }

// Leads reports whether there is an engine.
func (n *Controller) Leads() bool { return n.engine.Load() != nil }

func (n *Controller) wake(classID string) {
	if e := n.engine.Load(); e != nil {
		e.Wake(clusters.Streams(n.Projection, classID)...)
	}
}

// Add starts to guard a cluster.
func (n *Controller) Add(cluster *clusters.Cluster) {
	n.Fleet.Add(cluster)
	n.Wake(cluster)
}

// Remove stops guarding a cluster. Its open revocations then say that it is gone.
func (n *Controller) Remove(cluster *clusters.Cluster) {
	n.Fleet.Remove(cluster.Name)
	n.Wake(cluster)
}

// Wake makes a cluster's classes and revocations look again.
func (n *Controller) Wake(cluster *clusters.Cluster) {
	for _, class := range cluster.Classes {
		n.wake(class.Spec().ID())
	}
}

// Changed takes notice of a change to an object in a cluster's namespace. One that has gone has no version.
func (n *Controller) Changed(cluster *clusters.Cluster, object, version string) {
	for _, class := range cluster.Classes {
		if class.Notice(object, version) {
			n.wake(class.Spec().ID())
		}
	}
}

func logRecord(logger zerolog.Logger, r *pb.Record, detail string) {
	level := zerolog.InfoLevel
	if r.GetEvent() == fsm.EventWait || len(r.GetClass().GetFindings()) > 0 || r.GetAccount().GetProblem() != nil {
		level = zerolog.WarnLevel
	}
	line := logger.WithLevel(level).Uint64("seq", r.GetSeq()).Str("stream", r.GetStream()).Str("state", r.GetToState())
	if r.GetActor().GetKind() != pb.Actor_KIND_SYSTEM {
		line = line.Str("actor", r.GetActor().GetName())
	}
	if detail != "" {
		line = line.Str("detail", detail)
	}
	line.Msg(r.GetEvent())
}
