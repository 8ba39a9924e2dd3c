package main

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/purser/purser/fsm/campaign"
	"github.com/purser/purser/fsm/words"
	pb "github.com/purser/purser/proto/purser/v1"
)

func (c *cli) campaigns() pb.CampaignServiceClient { return pb.NewCampaignServiceClient(c.conn) }

func (c *cli) getCampaign(ctx context.Context, id string) (*pb.Campaign, error) {
	return c.campaigns().GetCampaign(ctx, &pb.GetCampaignRequest{Id: id})
}

func (c *cli) campaignCommand() *cobra.Command {
	var reason string
	force := reasonFlag(showing(c, "force ID --reason TEXT", "Move its revocations, running and to come, to the emergency order", showCampaignResult, func(ctx context.Context, id string) (*pb.Campaign, error) {
		return c.campaigns().ForceCampaign(ctx, &pb.ForceCampaignRequest{Id: id, Reason: reason})
	}), &reason)
	requireFlags(force, "reason")
	wait := &cobra.Command{Use: "wait ID", Short: "Show its progress until it ends or pauses, and exit 0 only if it is Complete", Args: needs("an ID")}
	timeout := timeoutFlag(wait)
	wait.RunE = c.client(func(ctx context.Context, args []string) error {
		found, err := c.getCampaign(ctx, args[0])
		if err != nil {
			return err
		}
		return c.awaitCampaign(ctx, found, time.Duration(*timeout))
	})
	cmd := &cobra.Command{Use: "campaign", Aliases: []string{"campaigns"}, Short: "Follow and steer revocations of many clusters; purser revoke --selector starts one"}
	cmd.AddCommand(
		c.campaignList(), wait, force, c.campaignReport(),
		showing(c, "get ID", "Show a campaign, with each cluster", showCampaign, c.getCampaign),
		reasonFlag(showing(c, "pause ID", "Start no more revocations; those that run go on", showCampaignResult, func(ctx context.Context, id string) (*pb.Campaign, error) {
			return c.campaigns().PauseCampaign(ctx, &pb.PauseCampaignRequest{Id: id, Reason: reason})
		}), &reason),
		showing(c, "resume ID", "Go on, in spite of the failed and stalled clusters that it paused for", showCampaignResult, func(ctx context.Context, id string) (*pb.Campaign, error) {
			return c.campaigns().ResumeCampaign(ctx, &pb.ResumeCampaignRequest{Id: id})
		}),
		reasonFlag(showing(c, "cancel ID", "End it, and each of its revocations that has changed nothing yet", showCampaignResult, func(ctx context.Context, id string) (*pb.Campaign, error) {
			return c.campaigns().CancelCampaign(ctx, &pb.CancelCampaignRequest{Id: id, Reason: reason})
		}), &reason),
	)
	return cmd
}

func (c *cli) campaignList() *cobra.Command {
	cmd := &cobra.Command{Use: "list", Short: "List campaigns, oldest first", Args: needs()}
	state := cmd.Flags().String("state", "", "only those in this state, such as Paused")
	cmd.RunE = c.client(func(ctx context.Context, _ []string) error {
		list := newList(c.format, []string{"ID", "SELECTOR", "CLASS", "STATE", "REVOKED", "REQUESTED", "BY", "REASON"}, func(c *pb.Campaign) []string {
			r, revoked := c.GetRequest(), fmt.Sprintf("%d/%d", len(campaign.In(c, campaign.ClusterRevoked)), len(c.GetClusters()))
			return []string{c.GetId(), r.GetSelector(), r.GetSignerClass(), c.GetState(), revoked, stamp(c.GetCreateTime()), actorName(c.GetRequester()), r.GetReason()}
		})
		return printPages(list, func(token string) ([]*pb.Campaign, string, error) {
			response, err := c.campaigns().ListCampaigns(ctx, &pb.ListCampaignsRequest{State: *state, PageToken: token})
			return response.GetCampaigns(), response.GetNextPageToken(), err
		})
	})
	return cmd
}

func campaignHeadline(c *pb.Campaign) string {
	text := fmt.Sprintf("Campaign %s is %s: class %s is proven revoked on %d of %s", c.GetId(), c.GetState(), c.GetRequest().GetSignerClass(),
		len(campaign.In(c, campaign.ClusterRevoked)), words.Count(len(c.GetClusters()), "cluster"))
	if c.GetState() == string(campaign.Complete) {
		return fmt.Sprintf("%s, after %s.", text, c.GetEndTime().AsTime().Sub(c.GetCreateTime().AsTime()).Round(time.Millisecond))
	}
	if len(campaign.Unproven(c)) == 0 {
		return text + "."
	}
	return text + ". On the others, the old certificates may still work."
}

// limitedTo says what the requester's grants left of the selector, or returns "".
func limitedTo(r *pb.CampaignRequest) string {
	if len(r.GetLimitedTo()) == 0 {
		return ""
	}
	return strings.Join(r.GetLimitedTo(), " or ") + ", by the requester's grants: any other cluster that the selector matches was left out"
}

func showCampaign(p *page, c *pb.Campaign) {
	p.row(campaignHeadline(c))
	p.row()
	r := c.GetRequest()
	p.field("Selector", r.GetSelector())
	p.field("Limited to", limitedTo(r))
	p.field("Requested", stamp(c.GetCreateTime())+" by "+actorName(c.GetRequester()))
	p.field("Reason", r.GetReason())
	p.field("Pace", fmt.Sprintf("%d first, then %d at a time; stalled after %s; paused past %d failures", r.GetCanary(), r.GetConcurrency(), r.GetStallAfter().AsDuration(), r.GetMaxFailures()))
	if r.GetEmergency() || c.GetForced() {
		p.field("Order", "emergency")
	}
	showClusters(p, c.GetClusters())
	showCampaignChoices(p, c)
}

func showCampaignResult(p *page, c *pb.Campaign) {
	p.row(campaignHeadline(c))
	p.field("Limited to", limitedTo(c.GetRequest()))
	if campaign.Ended(c) {
		showClusters(p, campaign.Unproven(c))
	} else {
		showClusters(p, campaign.In(c, campaign.ClusterStalled, campaign.ClusterFailed))
	}
	showCampaignChoices(p, c)
}

func showClusters(p *page, clusters []*pb.CampaignCluster) {
	table(p, clusters, []string{"CLUSTER", "STATE", "REVOCATION", "WHY"}, func(m *pb.CampaignCluster) []string {
		return []string{m.GetCluster(), m.GetState(), campaign.Current(m), m.GetMessage()}
	})
}

func showCampaignChoices(p *page, c *pb.Campaign) {
	switch {
	case c.GetState() == string(campaign.Paused):
		p.section("It is paused: " + cmp.Or(c.GetMessage(), "no reason was given"))
		p.row("To go on in spite of that: purser campaign resume " + c.GetId())
	case !campaign.Ended(c):
		p.section("To follow it: purser campaign wait " + c.GetId())
	case len(campaign.In(c, campaign.ClusterRunning, campaign.ClusterStalled)) > 0:
		p.section("These are the states at its end. Those that were running go on by themselves: for where they are now, run purser campaign report " + c.GetId() + " -o csv")
	default:
		p.section("For its evidence, and the risks that remain: purser campaign report " + c.GetId() + " -o html")
	}
}
