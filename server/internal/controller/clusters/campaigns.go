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

// Log is the log as campaigns, and revocation.Forewarn, read it.
type Log projection.Reader

// Revocation bypasses the view, so that the steps of many revocations do not keep a campaign from deciding.
func (l *Log) Revocation(id string) *pb.Revocation {
	stream, err := l.Projection.Get(l.Ctx, revocation.Machine.Stream(id))
	r, _ := stream.Snapshot.(*pb.Revocation)
	l.Err = cmp.Or(l.Err, err)
	return r
}

// Pin reads a revocation through the view.
func (l *Log) Pin(id string) *pb.Revocation {
	return projection.Read[*pb.Revocation]((*projection.Reader)(l), revocation.Machine, id)
}

// Class reads a class through the view.
func (l *Log) Class(id string) *pb.Class {
	return projection.Read[*pb.Class]((*projection.Reader)(l), class.Machine, id)
}

func (d driver) outside(name string, selectors []string) bool {
	cluster := d.fleet.Cluster(name)
	return cluster != nil && !slices.ContainsFunc(selectors, func(text string) bool {
		selector, err := labels.Parse(text)
		return err == nil && selector.Matches(cluster.Labels)
	})
}

func (d driver) observeCampaign(_ context.Context, req engine.Request) (engine.Observation, error) {
	c := projection.Read[*pb.Campaign](req.Log, campaign.Machine, req.ID)
	o := campaign.Observation{Log: (*Log)(req.Log), Started: d.started, Outside: d.outside}
	o.Classes = func(name string) []string { return d.fleet.Cluster(name).ClassNames() }
	decide := func(_ fsm.Feedback, now time.Time) *fsm.Decision { return campaign.Decide(c, o, now) }
	return engine.Observation{Decide: decide}, nil
}
