package rpc

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/purser/purser/fsm/campaign"
	pb "github.com/purser/purser/proto/purser/v1"
	"github.com/purser/purser/server/internal/auth"
	"github.com/purser/purser/server/internal/command/apierr"
	"github.com/purser/purser/server/internal/controller/clusters"
	"github.com/purser/purser/server/internal/projection"
)

// maxCampaignClusters keeps a campaign within one record.
const maxCampaignClusters = 10_000

type campaignService struct {
	pb.UnimplementedCampaignServiceServer
	*API
}

// Campaigns returns the campaign service.
func (a *API) Campaigns() pb.CampaignServiceServer { return campaignService{API: a} }

// selectClusters returns the clusters that a selector matches. One of them at least has the class.
func (a *API) selectClusters(ctx context.Context, text, class string) (selected []*clusters.Cluster, err error) {
	selector, err := labels.Parse(text)
	switch incomplete := a.incomplete(ctx); {
	case err != nil || len(text) > maxReasonLength:
		return nil, apierr.InvalidField.Errorf("the selector is not a label selector of up to %d bytes: %.200v", maxReasonLength, err)
	case selector.Empty():
		return nil, apierr.InvalidField.Errorf("the selector is empty, and that never means all: name a label, such as env=prod")
	case class == "":
		return nil, apierr.InvalidField.Errorf("signer_class is required")
	case incomplete != "":
		return nil, apierr.DiscoveryPending.Errorf("the selector may match clusters that are not known yet: %s", incomplete)
	}
	rights := a.Rights(ctx)
	for _, name := range a.Fleet.Names() {
		switch cluster := a.Fleet.Cluster(name); {
		case cluster == nil || !selector.Matches(cluster.Labels) || !rights.Sees.Cluster(cluster.Labels):
		case !rights.May.Cluster(cluster.Labels):
			return nil, auth.Forbid(rights.Actor, "the selector matches cluster %s, which you may see and not revoke, so narrow it", name)
		default:
			selected = append(selected, cluster)
		}
	}
	switch {
	case len(selected) == 0:
		return nil, rights.May.Conceal(apierr.NoMatch.Errorf("the selector %q matches no cluster: try it with purser class list --selector", text))
	case len(selected) > maxCampaignClusters:
		return nil, apierr.InvalidField.Errorf("the selector matches %d clusters, and a campaign may have %d: narrow it", len(selected), maxCampaignClusters)
	case !slices.ContainsFunc(selected, func(c *clusters.Cluster) bool { return c.Class(class) != nil }):
		return nil, apierr.UnknownClass.Errorf("no cluster that the selector matches has the signer class %.128q: cluster %q has %s", class, selected[0].Name, listNames(selected[0].ClassNames()))
	}
	return selected, nil
}

func (s campaignService) CreateCampaign(ctx context.Context, req *pb.CreateCampaignRequest) (*pb.Campaign, error) {
	id, request := req.GetId(), proto.CloneOf(cmp.Or(req.GetRequest(), &pb.CampaignRequest{}))
	// As part of the request, it keeps a narrower campaign from passing for the repeat of a wider one.
	request.LimitedTo = s.Rights(ctx).May.Selectors()
	if id == "" {
		id = s.NewID()
	}
	if err := cmp.Or(checkID(id), CheckReason(request.GetReason())); err != nil {
		return nil, err
	}
	if request.GetStallAfter().AsDuration() < 0 {
		return nil, apierr.InvalidField.Errorf("stall_after must not be negative")
	}
	err := s.create(ctx, func(view *projection.View) ([]*pb.Record, error) {
		existing, err := projection.State[*pb.Campaign](ctx, view, campaign.Machine.Stream(id))
		switch {
		case err != nil:
			return nil, err
		case existing != nil:
			return nil, cmp.Or(s.taken(ctx, existing), sameCampaign(existing, request))
		}
		selected, err := s.selectClusters(ctx, request.GetSelector(), request.GetSignerClass())
		var names []string
		for _, cluster := range selected {
			names = append(names, cluster.Name)
		}
		return []*pb.Record{campaign.Request(id, request, names)}, err
	})
	if err != nil {
		return nil, err
	}
	return s.GetCampaign(ctx, &pb.GetCampaignRequest{Id: id})
}

func sameCampaign(c *pb.Campaign, request *pb.CampaignRequest) error {
	asked := campaign.WithDefaults(request, len(c.GetClusters()))
	if proto.Equal(c.GetRequest(), asked) {
		return nil
	}
	// That is the same request if all it adds is the emergency.
	if asked.Emergency = false; proto.Equal(c.GetRequest(), asked) && !campaign.Ended(c) {
		return apierr.IDReused.Errorf("campaign %q exists, and was not asked for as an emergency: to make it one, run purser campaign force %[1]s --reason TEXT", c.GetId())
	}
	return apierr.IDReused.Errorf("campaign %q exists, for another request: choose another id, or repeat that request exactly", c.GetId())
}

func (s campaignService) find(ctx context.Context, view *projection.View, id string) (*pb.Campaign, error) {
	if err := checkID(id); err != nil {
		return nil, err
	}
	c, _, err := find[*pb.Campaign](ctx, s.API, view, campaign.Machine.Stream(id), func() error {
		return apierr.UnknownCampaign.Errorf("there is no campaign %q: see purser campaign list", id)
	})
	return c, err
}

func (s campaignService) GetCampaign(ctx context.Context, req *pb.GetCampaignRequest) (*pb.Campaign, error) {
	c, err := s.find(ctx, s.Projection.View(), req.GetId())
	return c, apierr.OfLog(err)
}

func (s campaignService) ListCampaigns(ctx context.Context, req *pb.ListCampaignsRequest) (*pb.ListCampaignsResponse, error) {
	if err := checkState(campaign.Machine, req.GetState()); err != nil {
		return nil, err
	}
	campaigns, next, err := listOldestFirst(ctx, s.API, campaign.Machine, req, func(c *pb.Campaign) bool { return passes(req.GetState(), c.GetState()) })
	return &pb.ListCampaignsResponse{Campaigns: campaigns, NextPageToken: next}, err
}

func (s campaignService) steer(ctx context.Context, verb, id, reason string, decide func(*pb.Campaign, campaign.Log) ([]*pb.Record, error)) (*pb.Campaign, error) {
	if err := CheckReason(reason); err != nil {
		return nil, err
	}
	err := s.command(ctx, func(view *projection.View) ([]*pb.Record, error) {
		c, err := s.find(ctx, view, id)
		if err != nil {
			return nil, err
		}
		log := &clusters.CampaignLog{Ctx: ctx, Projection: s.Projection, View: view}
		records, err := decide(c, log)
		if err != nil {
			return nil, apierr.AlreadyFinished.Errorf("cannot %s campaign %q: %v", verb, id, err)
		}
		return records, log.Err
	})
	if err != nil {
		return nil, err
	}
	return s.GetCampaign(ctx, &pb.GetCampaignRequest{Id: id})
}

func (s campaignService) PauseCampaign(ctx context.Context, req *pb.PauseCampaignRequest) (*pb.Campaign, error) {
	return s.steer(ctx, "pause", req.GetId(), req.GetReason(), func(c *pb.Campaign, _ campaign.Log) ([]*pb.Record, error) {
		return campaign.Pause(c, req.GetReason())
	})
}

func (s campaignService) ResumeCampaign(ctx context.Context, req *pb.ResumeCampaignRequest) (*pb.Campaign, error) {
	return s.steer(ctx, "resume", req.GetId(), "", func(c *pb.Campaign, _ campaign.Log) ([]*pb.Record, error) { return campaign.Resume(c) })
}

func (s campaignService) ForceCampaign(ctx context.Context, req *pb.ForceCampaignRequest) (*pb.Campaign, error) {
	if strings.TrimSpace(req.GetReason()) == "" {
		return nil, apierr.InvalidField.Errorf("a reason is required to force a campaign")
	}
	return s.steer(ctx, "force", req.GetId(), req.GetReason(), func(c *pb.Campaign, _ campaign.Log) ([]*pb.Record, error) {
		return campaign.Force(c, req.GetReason())
	})
}

func (s campaignService) CancelCampaign(ctx context.Context, req *pb.CancelCampaignRequest) (*pb.Campaign, error) {
	return s.steer(ctx, "cancel", req.GetId(), req.GetReason(), func(c *pb.Campaign, log campaign.Log) ([]*pb.Record, error) {
		return campaign.Cancel(c, log, req.GetReason())
	})
}
