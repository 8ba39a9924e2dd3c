package notice

import (
	"fmt"
	"slices"

	"github.com/purser/purser/fsm/campaign"
	"github.com/purser/purser/fsm/headline"
	"github.com/purser/purser/fsm/revocation"
	"github.com/purser/purser/fsm/words"
	pb "github.com/purser/purser/proto/purser/v1"
)

// afterCampaign returns a summary if ended is the last of the revocations that have outlived their cancelled campaign.
func (m *moment) afterCampaign(ended *pb.Revocation) notifications {
	if !m.hasEnded(campaign.Machine.Stream(ended.GetCampaign())) {
		return nil
	}
	c := state[*pb.Campaign](m, campaign.Machine, ended.GetCampaign())
	running := campaign.In(c, campaign.ClusterRunning, campaign.ClusterStalled)
	if !slices.ContainsFunc(running, func(in *pb.CampaignCluster) bool { return campaign.Current(in) == ended.GetId() }) {
		return nil // it was cancelled with the campaign
	}
	for _, in := range running {
		// Another request's revocation that has taken a cluster over speaks for itself.
		if id := campaign.Current(in); !m.hasEnded(revocation.Machine.Stream(id)) &&
			state[*pb.Revocation](m, revocation.Machine, id).GetCampaign() == c.GetId() {
			return nil
		}
	}
	return notifications{m.aboutOutliving(c, running).as(revocationEnded, "has no running revocation left")}
}

// hasEnded reports whether a stream has reached a final state by the moment, with no replay.
func (m *moment) hasEnded(stream string) bool {
	end := m.log.End(stream)
	return end > 0 && end <= m.seq
}

// aboutOutliving describes a campaign as it stands now, given the clusters that were running at its end.
func (m *moment) aboutOutliving(c *pb.Campaign, running []*pb.CampaignCluster) *draft {
	now := &pb.Campaign{Id: c.GetId(), State: c.GetState(), Request: c.GetRequest(), Requester: c.GetRequester(),
		Consent: c.GetConsent()}
	var unproven []string
	for _, in := range c.GetClusters() {
		if slices.Contains(running, in) {
			r := state[*pb.Revocation](m, revocation.Machine, campaign.Current(in))
			if in = (&pb.CampaignCluster{Cluster: in.GetCluster(), State: campaign.ClusterRunning}); revocation.Proven(r) {
				in.State = campaign.ClusterRevoked
				for _, risk := range revocation.Caveats(r) {
					in.Caveats = append(in.Caveats, risk.GetReason())
				}
			} else {
				unproven = append(unproven, headline.Revocation(r))
			}
		}
		now.Clusters = append(now.Clusters, in)
	}
	d := aboutCampaign(now)
	d.Summary += fmt.Sprintf(" %s went on after it was cancelled.", words.Count(len(running), "revocation"))
	d.Command = "purser campaign report " + c.GetId() + " -o csv"
	return d.with("Not proven", campaign.Names(campaign.Unproven(now))).list(unproven)
}
