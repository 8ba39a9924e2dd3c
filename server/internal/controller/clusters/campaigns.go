package clusters

import (
	"cmp"
	"context"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/campaign"
	"github.com/purser/purser/fsm/class"
	"github.com/purser/purser/fsm/revocation"
	pb "github.com/purser/purser/proto/purser/v1"
	"github.com/purser/purser/server/internal/engine"
	"github.com/purser/purser/server/internal/projection"
)

// CampaignLog is a campaign.Log. If Err is set afterwards, the decision must be dropped.
type CampaignLog struct {
	Ctx        context.Context
	Projection *projection.Projection
	View       *projection.View
	Err        error
}

// Revocation reads past the view, so that the steps of many revocations do not keep a campaign from deciding.
func (l *CampaignLog) Revocation(id string) *pb.Revocation {
	stream, err := l.Projection.Get(l.Ctx, revocation.Machine.Stream(id))
	r, _ := stream.Snapshot.(*pb.Revocation)
	l.Err = cmp.Or(l.Err, err)
	return r
}

// Pin reads through the view.
func (l *CampaignLog) Pin(id string) *pb.Revocation {
	r, err := projection.State[*pb.Revocation](l.Ctx, l.View, revocation.Machine.Stream(id))
	l.Err = cmp.Or(l.Err, err)
	return r
}

// Class reads through the view.
func (l *CampaignLog) Class(id string) *pb.Class {
	c, err := projection.State[*pb.Class](l.Ctx, l.View, class.Machine.Stream(id))
	l.Err = cmp.Or(l.Err, err)
	return c
}

type campaignDriver struct {
	driver
	started time.Time
}

func (campaignDriver) Lane(stream string) string { return stream }

func (campaignDriver) Affected(*pb.Record) []string { return nil }

func (d campaignDriver) outside(name string, selectors []string) bool {
	cluster := d.fleet.Cluster(name)
	return cluster != nil && !slices.ContainsFunc(selectors, func(text string) bool {
		selector, err := labels.Parse(text)
		return err == nil && selector.Matches(cluster.Labels)
	})
}

func (d campaignDriver) Plan(ctx context.Context, view *projection.View, stream string, _ fsm.Outcome) (engine.Plan, error) {
	c, err := projection.State[*pb.Campaign](ctx, view, stream)
	if err != nil || campaign.Ended(c) {
		return engine.Plan{Decision: &fsm.Decision{}}, err
	}
	log := &CampaignLog{Ctx: ctx, Projection: d.projection, View: view}
	decision := campaign.Decide(c, campaign.Observation{Log: log, Started: d.started, Outside: d.outside, Classes: func(name string) []string {
		if cluster := d.fleet.Cluster(name); cluster != nil {
			return cluster.ClassNames()
		}
		return nil
	}}, d.now())
	return engine.Plan{Decision: decision}, log.Err
}
