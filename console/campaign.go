package console

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/campaign"
	"github.com/purser/purser/fsm/headline"
	"github.com/purser/purser/fsm/words"
	pb "github.com/purser/purser/proto/purser/v1"
)

func campaignList(v *visit) (*page, error) {
	const perPage = 20 // the server replays each campaign that has ended
	response, err := v.campaigns.ListCampaigns(v.ctx,
		&pb.ListCampaignsRequest{State: v.value("state"), PageToken: v.value("page"), PageSize: perPage, NewestFirst: true})
	p := v.listPage(campaign.Machine, "Campaigns", "A campaign revokes one class on all clusters with some labels.")
	p.offer(v.has(operator), button{Text: "Start a campaign", Href: "/new/revocation"})
	header := []string{"Campaign", "State", "Revoked", "Selector", "Class", "Requested", "By", "Reason"}
	p.add(v.listCard(tableOf(response.GetCampaigns(), header, func(c *pb.Campaign) []cell {
		r := c.GetRequest()
		return []cell{
			linkTo("campaign", c.GetId()), stateCell(c.GetState()),
			text(fmt.Sprintf("%d of %d", headline.CountRevoked(c), len(c.GetClusters()))), code(r.GetSelector()),
			text(r.GetSignerClass()), timeCell(c.GetCreateTime()), actorCell(c.GetRequester()), text(r.GetReason()),
		}
	}), response.GetNextPageToken(), "There has been no campaign yet."))
	return p, err
}

func (v *visit) campaign(id string) (*pb.Campaign, error) {
	return v.campaigns.GetCampaign(v.ctx, &pb.GetCampaignRequest{Id: id})
}

func campaignPage(v *visit) (*page, error) {
	c, err := v.campaign(v.id())
	if err != nil {
		return nil, err
	}
	id, r := c.GetId(), c.GetRequest()
	p := objectPage(campaign.Machine, id, c.GetState(), headline.Campaign(c))
	if c.GetMessage() != "" {
		p.Lead += " " + sentence(c.GetMessage())
	}
	if leavesRisks(c) ||
		fsm.In(c, campaign.Running) && len(campaign.In(c, campaign.ClusterFailed, campaign.ClusterStalled)) > 0 {
		p.Tone = warning
	}
	open := v.has(operator) && !campaign.Ended(c)
	p.offer(open && fsm.In(c, campaign.Running), actionButton("Pause", "pause-campaign", id, ""))
	p.offer(open && fsm.In(c, campaign.Paused), actionButton("Resume", "resume-campaign", id, primary))
	p.offer(open && !c.GetForced() && !r.GetEmergency(), actionButton("Force", "force-campaign", id, destructive))
	p.offer(open, actionButton("Cancel", "cancel-campaign", id, ""))
	v.offerReceipt(p, campaign.Machine, id)

	grid := &card{Title: "Clusters", Note: "Failures first.", Empty: "No cluster is in this state."}
	if campaign.Ended(c) && len(campaign.In(c, campaign.ClusterRunning, campaign.ClusterStalled)) > 0 {
		grid.Note += " These are the states at the campaign's end: its running revocations have gone on."
	}
	for _, state := range []string{
		campaign.ClusterFailed, campaign.ClusterStalled, campaign.ClusterRunning, campaign.ClusterPending,
		campaign.ClusterRevoked,
	} {
		in := campaign.In(c, state)
		p.Stats = append(p.Stats, stat{len(in), badgeOf(state), address(pathOf("campaign", id), "state", state)})
		if cmp.Or(v.value("state"), state) == state {
			grid.Tiles = append(grid.Tiles, tilesOf(c, in)...)
		}
	}
	if v.value("state") != "" {
		grid.Links = []button{{Text: "Show all clusters", Href: pathOf("campaign", id)}}
	}
	request := requestCard(c, r.GetReason())
	request.field("Class", text(r.GetSignerClass()))
	request.field("Selector", cell{Text: r.GetSelector(), Code: true, Hint: headline.LimitedTo(r)})
	request.field("Pace", text(headline.Pace(r)))
	request.field("Order", text(headline.CampaignOrder(c)))
	request.Links = []button{{Text: "Its history", Href: address("/history", "stream", campaign.Machine.Stream(id))}}
	p.add(v.troubleCard(c), grid, request)
	return p, nil
}

// leavesRisks reports whether a holder may still be in, after a campaign that was meant to get it out.
func leavesRisks(c *pb.Campaign) bool {
	hasRisks := func(m *pb.CampaignCluster) bool { return len(m.GetCaveats()) > 0 }
	return fsm.In(c, campaign.Complete) && !c.GetRequest().GetRoutine() && slices.ContainsFunc(c.GetClusters(), hasRisks)
}

func memberPath(m *pb.CampaignCluster) string {
	if id := campaign.Current(m); id != "" {
		return pathOf("revocation", id)
	}
	return pathOf("cluster", m.GetCluster())
}

func tilesOf(c *pb.Campaign, members []*pb.CampaignCluster) (tiles []tile) {
	for _, m := range members {
		state := badgeOf(m.GetState())
		if len(m.GetCaveats()) > 0 {
			if state.Text += ", with risks"; !c.GetRequest().GetRoutine() {
				state.Tone = warning
			}
		}
		tiles = append(tiles, tile{m.GetCluster(), memberPath(m), state})
	}
	return tiles
}

func (v *visit) troubleCard(c *pb.Campaign) *card {
	troubled := append(campaign.In(c, campaign.ClusterFailed), campaign.In(c, campaign.ClusterStalled)...)
	list := &card{Title: "Failed or stalled", Tone: bad}
	list.Table = tableOf(slicePage(v, list, "page", troubled), []string{"Cluster", "State", "Why"},
		func(m *pb.CampaignCluster) []cell {
			return []cell{{Text: m.GetCluster(), Href: memberPath(m)}, stateCell(m.GetState()), text(sentence(m.GetMessage()))}
		})
	return list
}

// campaignAction is a command on a campaign. effect says what it would do to the clusters that it returns.
func campaignAction(verb string, effect func(*pb.Campaign) (string, []*pb.CampaignCluster),
	call func(v *visit, id string) (*pb.Campaign, error)) action {
	return action{role: operator,
		prepare: func(v *visit) (*plan, error) {
			c, err := v.campaign(v.value("id"))
			lead, members := effect(c)
			label := capital(verb)
			return &plan{
				title: label + " campaign " + c.GetId(), submit: label + " the campaign", lead: lead,
				subject: pathOf("campaign", c.GetId()), command: "purser campaign " + verb + " " + c.GetId(),
				cards: []*card{{Title: "It affects " + words.Count(len(members), "cluster"), Tiles: tilesOf(c, members)}},
			}, err
		},
		run: func(v *visit) (string, error) {
			c, err := call(v, v.value("id"))
			return pathOf("campaign", c.GetId()), err
		},
	}
}

var (
	pauseCampaignAction = campaignAction("pause", func(c *pb.Campaign) (string, []*pb.CampaignCluster) {
		return "No more revocations start, so the old certificates go on working on these clusters. Running " +
				"revocations continue.",
			campaign.In(c, campaign.ClusterPending)
	}, func(v *visit, id string) (*pb.Campaign, error) {
		return v.campaigns.PauseCampaign(v.ctx, &pb.PauseCampaignRequest{Id: id, Reason: v.reason()})
	})

	resumeCampaignAction = campaignAction("resume", func(c *pb.Campaign) (string, []*pb.CampaignCluster) {
		return "The pending revocations start, despite the clusters that have failed or stalled.",
			campaign.In(c, campaign.ClusterPending)
	}, func(v *visit, id string) (*pb.Campaign, error) {
		return v.campaigns.ResumeCampaign(v.ctx, &pb.ResumeCampaignRequest{Id: id, Reason: v.reason()})
	})

	forceCampaignAction = campaignAction("force", func(c *pb.Campaign) (string, []*pb.CampaignCluster) {
		return "All running and future revocations remove the old CA first. On each cluster, the class has a short outage.",
			campaign.In(c, campaign.ClusterStalled, campaign.ClusterRunning, campaign.ClusterPending)
	}, func(v *visit, id string) (*pb.Campaign, error) {
		return v.campaigns.ForceCampaign(v.ctx, &pb.ForceCampaignRequest{Id: id, Reason: v.reason()})
	})

	cancelCampaignAction = campaignAction("cancel", func(c *pb.Campaign) (string, []*pb.CampaignCluster) {
		return "The campaign ends, with each revocation that has changed nothing yet. There, the old certificates go " +
				"on working.",
			campaign.Unproven(c)
	}, func(v *visit, id string) (*pb.Campaign, error) {
		return v.campaigns.CancelCampaign(v.ctx, &pb.CancelCampaignRequest{Id: id, Reason: v.reason()})
	})
)
