// Package controller is a server without its listeners and its choice of adapters:
// the part that the real one and the test harness share.
package controller

import (
	"context"
	"maps"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"

	"github.com/purser/purser/adapters/signing"
	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/approval"
	"github.com/purser/purser/fsm/block"
	"github.com/purser/purser/fsm/claim"
	"github.com/purser/purser/fsm/organization"
	"github.com/purser/purser/fsm/pool"
	pb "github.com/purser/purser/proto/purser/v1"
	"github.com/purser/purser/server/internal/controller/accounts"
	"github.com/purser/purser/server/internal/controller/approvals"
	"github.com/purser/purser/server/internal/controller/clusters"
	"github.com/purser/purser/server/internal/engine"
	"github.com/purser/purser/server/internal/projection"
)

// Controller is the states of one log, the clusters, the accounts, and the engine between them.
type Controller struct {
	Projection *projection.Projection
	Fleet      *clusters.Fleet
	Pools      *accounts.Pools
	Approvals  *approvals.Rules
	// Keys seal signers and sign orders. Set them before a cluster is added.
	Keys signing.Keys

	now func() time.Time
	log zerolog.Logger
	// engine is nil while another replica leads.
	engine atomic.Pointer[engine.Engine]
}

// New starts nothing.
func New(l *projection.Projection, aws accounts.Env, now func() time.Time, logger zerolog.Logger) *Controller {
	c := &Controller{Projection: l, Fleet: &clusters.Fleet{}, Pools: accounts.New(l, aws), now: now, log: logger}
	c.Approvals = approvals.NewRules(c.Fleet)
	l.Guard = c.Approvals
	l.Listen(func(r *pb.Record) {
		logRecord(logger, r, l.Catalog().Describe(r))
		if e := c.engine.Load(); e != nil {
			e.Notice(r)
			if r.GetLogbook().GetBackup() != nil { // another replica has recorded a restore
				c.wakeAll(e)
			}
		}
	})
	return c
}

// TakeOver must come before Lead if the previous leader may still be alive. It catches up with the intents that leader
// logged, and records which effects may still be running.
func (c *Controller) TakeOver(ctx context.Context) error {
	if err := c.Projection.Journal().CatchUp(ctx); err != nil {
		return err
	}
	return c.Projection.Settle(func(view *projection.View) error {
		records := c.Projection.Collect(func(l *fsm.Lifecycle, s fsm.Snapshot) []*pb.Record {
			return l.AfterTakeover(s, c.now())
		})
		return view.Append(ctx, projection.System, records...)
	})
}

// Lead returns a new engine, which is notified of each change until Follow is called. The engine inherits nothing from
// an earlier engine, and every unfinished stream is due.
func (c *Controller) Lead() *engine.Engine {
	drivers := c.Fleet.Drivers(c.Projection, c.now)
	maps.Copy(drivers, c.Pools.Drivers())
	drivers[approval.Machine.Name()] = approvals.Driver
	e := engine.New(c.Projection, drivers, c.now, c.log)
	c.engine.Store(e)
	c.wakeAll(e)
	return e
}

func (c *Controller) wakeAll(e *engine.Engine) {
	e.WakeAll()
	if c.Pools.World != nil || len(c.Projection.Names(pool.Machine.Name())) > 0 {
		e.Wake(organization.Stream)
	}
	for _, cluster := range c.Fleet.Clusters() {
		c.Wake(cluster)
	}
}

// Follow drops the engine, which must have stopped.
func (c *Controller) Follow() { c.engine.Store(nil) }

// Leads reports whether there is an engine.
func (c *Controller) Leads() bool { return c.engine.Load() != nil }

func (c *Controller) wake(classID string) {
	if e := c.engine.Load(); e != nil {
		e.Wake(clusters.Streams(c.Projection, classID)...)
	}
}

// Add starts to guard a cluster.
func (c *Controller) Add(cluster *clusters.Cluster) {
	c.Fleet.Add(cluster)
	c.Wake(cluster)
}

// Remove stops guarding a cluster. Its open revocations then say that it is gone.
func (c *Controller) Remove(cluster *clusters.Cluster) {
	c.Fleet.Remove(cluster.Name)
	c.Wake(cluster)
}

// Wake makes a cluster's classes and revocations reconcile.
func (c *Controller) Wake(cluster *clusters.Cluster) {
	for _, class := range cluster.Classes {
		c.wake(class.Spec().ID())
	}
	c.wakeOrderers(cluster)
}

// wakeOrderers wakes the machines that work through the agents, beside the classes.
func (c *Controller) wakeOrderers(cluster *clusters.Cluster) {
	e := c.engine.Load()
	for _, stream := range append(clusters.RotationStreams(c.Projection, cluster.Name),
		block.ListMachine.Stream(cluster.Name)) {
		if e != nil && c.Projection.Peek(stream).Version > 0 {
			e.Wake(stream)
		}
	}
}

// Changed reports a change to an object in a cluster's namespace. A deleted object has no version.
func (c *Controller) Changed(cluster *clusters.Cluster, object, version string) {
	for _, class := range cluster.Classes {
		if class.Notice(object, version) {
			c.wake(class.Spec().ID())
		}
	}
	if spec := cluster.Classes[0].Spec(); object == "" || object == spec.OrderConfigMap() ||
		object == spec.ReportsConfigMap() {
		c.wakeOrderers(cluster)
	}
}

func logRecord(logger zerolog.Logger, r *pb.Record, detail string) {
	level := zerolog.InfoLevel
	if r.GetEvent() == fsm.EventWait || len(r.GetClass().GetFindings()) > 0 || r.GetAccount().GetProblem() != nil ||
		claim.Warns(r) {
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
