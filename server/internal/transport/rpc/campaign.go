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
	"github.com/purser/purser/server/internal/command"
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

func newCampaignService(a *API) Service {
	return Service{Desc: &pb.CampaignService_ServiceDesc, Server: a.Campaigns(), Rules: auth.Rules{
		pb.CampaignService_GetCampaign_FullMethodName:    {Roles: auth.Viewers},
		pb.CampaignService_ListCampaigns_FullMethodName:  {Roles: auth.Viewers},
		pb.CampaignService_CreateCampaign_FullMethodName: {Roles: auth.Operators, Writes: true, Targets: campaignTargets},
		pb.CampaignService_PauseCampaign_FullMethodName:  {Roles: auth.Operators, Writes: true},
		pb.CampaignService_ResumeCampaign_FullMethodName: {Roles: auth.Operators, Writes: true},
		pb.CampaignService_ForceCampaign_FullMethodName:  {Roles: auth.Operators, Writes: true},
		pb.CampaignService_CancelCampaign_FullMethodName: {Roles: auth.Operators, Writes: true},
	}, Scope: command.ScopeOf(a.coversCampaign)}
}

func campaignTargets(request any) []auth.Target {
	r := request.(*pb.CreateCampaignRequest).GetRequest()
	return []auth.Target{{Kind: "clusters", Name: r.GetSelector()}, {Kind: "class", Name: r.GetSignerClass()}}
}

func (a *API) coversCampaign(reach auth.Reach, c *pb.Campaign) bool {
	outside := func(member *pb.CampaignCluster) bool { return !a.coversCluster(reach, member.GetCluster()) }
	return len(c.GetClusters()) > 0 && !slices.ContainsFunc(c.GetClusters(), outside)
}

// Campaigns returns the campaign service.
func (a *API) Campaigns() pb.CampaignServiceServer { return campaignService{API: a} }

// selectClusters returns the clusters that a selector matches. At least one of them has the class.
func (a *API) selectClusters(ctx context.Context, text, class string) ([]*clusters.Cluster, error) {
	if class == "" {
		return nil, invalidf("signer_class is required")
	}
	selected, err := a.matchClusters(ctx, text)
	if err == nil && !slices.ContainsFunc(selected, func(c *clusters.Cluster) bool { return c.Class(class) != nil }) {
		return nil, apierr.UnknownClass.Errorf("no cluster that the selector matches has the signer class %.128q: "+
			"cluster %q has %s", class, selected[0].Name, listNames(selected[0].ClassNames()))
	}
	return selected, err
}

// matchClusters returns the clusters that a selector matches: at least one.
func (a *API) matchClusters(ctx context.Context, text string) (selected []*clusters.Cluster, err error) {
	selector, err := labels.Parse(text)
	switch incomplete := a.incomplete(ctx); {
	case err != nil || len(text) > maxReasonLength:
		return nil, invalidf("the selector is not a label selector of up to %d bytes: %.200v", maxReasonLength, err)
	case selector.Empty():
		return nil, invalidf("the selector is empty, and that never means all: name a label, such as env=prod")
	case incomplete != "":
		return nil, apierr.DiscoveryPending.Errorf("the selector may match clusters that are not known yet: %s", incomplete)
	}
	rights := a.Rights(ctx)
	for _, name := range a.Fleet.Names() {
		switch cluster := a.Fleet.Cluster(name); {
		case cluster == nil || !selector.Matches(cluster.Labels) || !rights.Sees.Cluster(cluster.Labels):
		case !rights.May.Cluster(cluster.Labels):
			return nil, auth.Forbid(rights.Actor,
				"the selector matches cluster %s, which you may see and not change, so narrow it", name)
		default:
			selected = append(selected, cluster)
		}
	}
	switch {
	case len(selected) == 0:
		return nil, rights.May.Conceal(apierr.NoMatch.Errorf(
			"the selector %q matches no cluster: try it with purser class list --selector", text))
	case len(selected) > maxCampaignClusters:
		return nil, invalidf("the selector matches %d clusters, and a request may have %d: narrow it",
			len(selected), maxCampaignClusters)
	}
	return selected, nil
}

func (s campaignService) CreateCampaign(ctx context.Context, req *pb.CreateCampaignRequest) (*pb.Campaign, error) {
	id, request := req.GetId(), proto.CloneOf(cmp.Or(req.GetRequest(), &pb.CampaignRequest{}))
	// LimitedTo is part of the request, so a narrower campaign cannot pass for the repeat of a wider one.
	request.LimitedTo = s.Rights(ctx).May.Selectors()
	if id == "" {
		id = s.NewID()
	}
	if err := cmp.Or(checkID(id), CheckReason(request.GetReason())); err != nil {
		return nil, err
	}
	if request.GetRoutine() && request.GetEmergency() {
		return nil, errRoutineEmergency
	}
	if request.GetStallAfter().AsDuration() < 0 {
		return nil, invalidf("stall_after must not be negative")
	}
	ctx = creating(ctx, req, &pb.HeldRequest{
		Id: id, Reason: request.GetReason(), Kind: &pb.HeldRequest_Campaign{Campaign: request},
	})
	return Create(ctx, s.API, command.Creation[*pb.Campaign]{
		Machine: campaign.Machine, ID: id, Find: s.find,
		Same: func(existing *pb.Campaign) error { return sameCampaign(existing, request) },
		Decide: func(*projection.View) (events, error) {
			selected, err := s.selectClusters(ctx, request.GetSelector(), request.GetSignerClass())
			var names []string
			for _, cluster := range selected {
				names = append(names, cluster.Name)
			}
			return events{campaign.Request(id, request, names)}, err
		},
	})
}

func sameCampaign(c *pb.Campaign, request *pb.CampaignRequest) error {
	asked := campaign.WithDefaults(request, len(c.GetClusters()))
	if request.GetConcurrency() == 0 && c.GetRequest().GetConcurrency() == campaign.LeastConcurrency {
		asked.Concurrency, asked.InitialConcurrency = campaign.LeastConcurrency, 0 // the log may have an older default
	}
	if proto.Equal(c.GetRequest(), asked) {
		return nil
	}
	// The request may differ only in asking for an emergency.
	asked.Routine = asked.GetRoutine() || asked.GetEmergency() && c.GetRequest().GetRoutine()
	if asked.Emergency = false; proto.Equal(c.GetRequest(), asked) && !campaign.Ended(c) {
		return apierr.IDReused.Errorf("campaign %q exists, and was not asked for as an emergency: "+
			"to make it one, run purser campaign force %[1]s --reason TEXT", c.GetId())
	}
	return apierr.IDReused.Errorf(
		"campaign %q exists, for another request: choose another id, or repeat that request exactly", c.GetId())
}

func (s campaignService) find(ctx context.Context, view *projection.View, id string) (*pb.Campaign, error) {
	if err := checkID(id); err != nil {
		return nil, err
	}
	return command.Find[*pb.Campaign](ctx, s.Dispatcher, view, campaign.Machine.Stream(id), func() error {
		return apierr.UnknownCampaign.Errorf("there is no campaign %q: see purser campaign list", id)
	})
}

func (s campaignService) GetCampaign(ctx context.Context, req *pb.GetCampaignRequest) (*pb.Campaign, error) {
	return command.Get(ctx, s.Dispatcher, s.find, req.GetId())
}

func (s campaignService) ListCampaigns(ctx context.Context,
	req *pb.ListCampaignsRequest) (*pb.ListCampaignsResponse, error) {
	q := query[*pb.Campaign]{machine: campaign.Machine, state: req.GetState(), newestFirst: req.GetNewestFirst()}
	campaigns, next, err := q.list(ctx, s.API, req)
	return &pb.ListCampaignsResponse{Campaigns: campaigns, NextPageToken: next}, err
}

func (s campaignService) update(ctx context.Context, verb string, req updateRequest,
	decide func(*pb.Campaign, campaign.Log) (events, error)) (*pb.Campaign, error) {
	return update(ctx, s.API, s.find, req, func(view *projection.View, c *pb.Campaign) (events, error) {
		log := &clusters.Log{Ctx: ctx, Projection: s.Projection, View: view}
		records, err := decide(c, log)
		if err != nil {
			return nil, apierr.AlreadyFinished.Errorf("cannot %s campaign %q: %v", verb, req.GetId(), err)
		}
		return records, log.Err
	})
}

func (s campaignService) PauseCampaign(ctx context.Context, req *pb.PauseCampaignRequest) (*pb.Campaign, error) {
	return s.update(ctx, "pause", req, func(c *pb.Campaign, _ campaign.Log) (events, error) {
		return campaign.Pause(c, req.GetReason())
	})
}

func (s campaignService) ResumeCampaign(ctx context.Context, req *pb.ResumeCampaignRequest) (*pb.Campaign, error) {
	return s.update(ctx, "resume", req, func(c *pb.Campaign, _ campaign.Log) (events, error) {
		return campaign.Resume(c, req.GetReason())
	})
}

func (s campaignService) ForceCampaign(ctx context.Context, req *pb.ForceCampaignRequest) (*pb.Campaign, error) {
	if strings.TrimSpace(req.GetReason()) == "" {
		return nil, invalidf("a reason is required to force a campaign")
	}
	ctx = command.Asking(ctx, &pb.HeldRequest{
		Id: req.GetId(), Reason: req.GetReason(), Kind: &pb.HeldRequest_ForceCampaign{ForceCampaign: true},
	})
	return s.update(ctx, "force", req, func(c *pb.Campaign, _ campaign.Log) (events, error) {
		return campaign.Force(c, req.GetReason())
	})
}

func (s campaignService) CancelCampaign(ctx context.Context, req *pb.CancelCampaignRequest) (*pb.Campaign, error) {
	return s.update(ctx, "cancel", req, func(c *pb.Campaign, log campaign.Log) (events, error) {
		return campaign.Cancel(c, log, req.GetReason())
	})
}
