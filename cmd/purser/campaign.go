package main

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/purser/purser/fsm/campaign"
	"github.com/purser/purser/fsm/headline"
	pb "github.com/purser/purser/proto/purser/v1"
)

func (c *cli) getCampaign(ctx context.Context, id string) (*pb.Campaign, error) {
	return c.campaigns.GetCampaign(ctx, &pb.GetCampaignRequest{Id: id})
}

func (c *cli) campaignCommand() *cobra.Command {
	g := c.group("campaign", "campaigns", "Follow and manage campaigns, which revoke a class on many clusters",
		c.campaignList(), c.campaignWait(), c.campaignReport())
	api, show := c.campaigns, showCampaignResult
	addVerb(g, "get ID", "Show a campaign, with each cluster", api.GetCampaign, showCampaign)
	addVerb(g, "pause ID", "Start no more revocations; running revocations continue", api.PauseCampaign, show)
	addVerb(g, "resume ID", "Continue, despite the failed and stalled clusters that paused it", api.ResumeCampaign, show)
	addVerb(g, "cancel ID", "End a campaign, and its revocations that have changed nothing yet", api.CancelCampaign, show)
	force, _ := addVerb(g, "force ID --reason TEXT", "Move all running and future revocations to the emergency order",
		api.ForceCampaign, show)
	requireFlags(force, "reason")
	return g.Command
}

func (c *cli) campaignWait() *cobra.Command {
	cmd := command("wait ID", "Show a campaign's progress until it ends or pauses; exit 0 only if it is Complete")
	timeout := timeoutFlag(cmd)
	return c.client(cmd, func(ctx context.Context, args []string) error {
		found, err := c.getCampaign(ctx, args[0])
		if err != nil {
			return err
		}
		return c.awaitCampaign(ctx, found, *timeout)
	})
}

func (c *cli) campaignList() *cobra.Command {
	cmd, request := command("list", "List campaigns, oldest first"), &pb.ListCampaignsRequest{}
	cmd.Flags().StringVar(&request.State, "state", "", "only campaigns in this state, such as Paused")
	header := []string{"ID", "SELECTOR", "CLASS", "STATE", "REVOKED", "REQUESTED", "BY", "REASON"}
	list := newList(c, header, func(c *pb.Campaign) []string {
		r, revoked := c.GetRequest(), fmt.Sprintf("%d/%d", headline.CountRevoked(c), len(c.GetClusters()))
		return []string{
			c.GetId(), r.GetSelector(), r.GetSignerClass(), c.GetState(), revoked,
			stamp(c.GetCreateTime()), headline.Actor(c.GetRequester()), r.GetReason(),
		}
	})
	return listing(cmd, list, c.campaigns.ListCampaigns, request, (*pb.ListCampaignsResponse).GetCampaigns)
}

func showCampaign(p *page, c *pb.Campaign) {
	p.row(headline.Campaign(c))
	p.row()
	r := c.GetRequest()
	p.field("Selector", r.GetSelector())
	p.field("Limited to", headline.LimitedTo(r))
	p.field("Requested", stamp(c.GetCreateTime())+" by "+headline.Actor(c.GetRequester()))
	showConsent(p, c.GetConsent())
	p.field("Approval to force", headline.Consent(c.GetForceConsent()))
	p.field("Reason", r.GetReason())
	p.field("Pace", headline.Pace(r))
	p.field("Order", headline.CampaignOrder(c))
	showClusters(p, c.GetClusters())
	showCampaignChoices(p, c)
}

func showCampaignResult(p *page, c *pb.Campaign) {
	p.row(headline.Campaign(c))
	p.field("Limited to", headline.LimitedTo(c.GetRequest()))
	if campaign.Ended(c) {
		showClusters(p, campaign.Unproven(c))
	} else {
		showClusters(p, campaign.In(c, campaign.ClusterStalled, campaign.ClusterFailed))
	}
	showCampaignChoices(p, c)
}

func showClusters(p *page, clusters []*pb.CampaignCluster) {
	table(p, clusters, []string{"CLUSTER", "STATE", "REVOCATION", "WHY"}, func(m *pb.CampaignCluster) []string {
		why := cmp.Or(m.GetMessage(), strings.Join(m.GetCaveats(), ", "))
		return []string{m.GetCluster(), m.GetState(), campaign.Current(m), why}
	})
}

func showCampaignChoices(p *page, c *pb.Campaign) {
	switch {
	case c.GetState() == string(campaign.Paused):
		p.section("It is paused: " + cmp.Or(c.GetMessage(), "no reason was given"))
		p.row("To continue anyway: purser campaign resume " + c.GetId())
	case !campaign.Ended(c):
		p.section("To follow it: purser campaign wait " + c.GetId())
	case len(campaign.In(c, campaign.ClusterRunning, campaign.ClusterStalled)) > 0:
		p.section("These are the states at its end. Running revocations continue. " +
			"For their current state, run purser campaign report " + c.GetId() + " -o csv")
	default:
		p.section("For its evidence, and the risks that remain: purser campaign report " + c.GetId() + " -o html")
	}
}
