package console

import (
	"cmp"
	"slices"
	"strings"

	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/account"
	"github.com/purser/purser/fsm/approval"
	"github.com/purser/purser/fsm/block"
	"github.com/purser/purser/fsm/campaign"
	"github.com/purser/purser/fsm/claim"
	"github.com/purser/purser/fsm/diagnosis"
	"github.com/purser/purser/fsm/headline"
	"github.com/purser/purser/fsm/incident"
	"github.com/purser/purser/fsm/revocation"
	"github.com/purser/purser/fsm/rotation"
	pb "github.com/purser/purser/proto/purser/v1"
)

// This file reads each kind of object for the home page.

func (a *agenda) addApprovals() error {
	request := &pb.ListApprovalsRequest{State: string(approval.Pending), PageSize: maxPageSize}
	pending, err := listAll(a.visit, a.approvals.ListApprovals, request, &request.PageToken,
		(*pb.ListApprovalsResponse).GetApprovals)
	var items []item
	for _, each := range pending {
		i := item{
			Badge: &badge{"Needs approval", warning}, Title: capital(each.GetSummary()), Href: pathOf("approval", each.GetId()),
			Text: strings.TrimSuffix("Asked by "+headline.Actor(each.GetRequester())+": "+each.GetReason(), ": "),
			When: "expires " + relative(each.GetExpireTime()),
		}
		if i.Next = (&button{Text: "See the request", Href: i.Href}); each.GetMayApprove() {
			i.Next.Text, i.Next.Style = "Review it", primary
		}
		items = append(items, i)
	}
	a.list(a.needs, items, "approvals", "/approval")
	return err
}

func (a *agenda) addIncidents() error {
	request := &pb.ListIncidentsRequest{State: string(incident.Open), PageSize: maxPageSize}
	open, err := listAll(a.visit, a.incidents.ListIncidents, request, &request.PageToken,
		(*pb.ListIncidentsResponse).GetIncidents)
	newest, newestErr := a.incidents.ListIncidents(a.ctx, &pb.ListIncidentsRequest{PageSize: maxItems})
	sortOut(a, incident.Machine, withNewest(open, newest.GetIncidents()), func(i *pb.Incident) progress {
		p := progress{headline: headline.Incident(i), settled: !fsm.In(i, incident.Open)}
		if manual := incident.In(i, incident.NeedsPerson); len(manual) > 0 && !p.settled {
			p.blocker = sentence(manual[0].GetDescription()) + " " + sentence(manual[0].GetMessage())
		}
		return p
	})
	return cmp.Or(err, newestErr)
}

func (a *agenda) addCampaigns() error {
	var all []*pb.Campaign
	for _, state := range []fsm.State{campaign.Paused, campaign.Running} {
		request := &pb.ListCampaignsRequest{State: string(state), PageSize: maxPageSize}
		open, err := listAll(a.visit, a.campaigns.ListCampaigns, request, &request.PageToken,
			(*pb.ListCampaignsResponse).GetCampaigns)
		if all = append(all, open...); err != nil {
			return err
		}
	}
	a.openCampaigns = all
	newest, err := a.campaigns.ListCampaigns(a.ctx, &pb.ListCampaignsRequest{PageSize: recentCampaigns, NewestFirst: true})
	sortOut(a, campaign.Machine, withNewest(all, newest.GetCampaigns()), func(c *pb.Campaign) progress {
		p := progress{headline: headline.Campaign(c), settled: campaign.Ended(c)}
		switch troubled := campaign.In(c, campaign.ClusterFailed, campaign.ClusterStalled); {
		case fsm.In(c, campaign.Paused):
			p.blocker = sentence("it is paused: " + cmp.Or(c.GetMessage(), "no reason was given"))
		case len(troubled) > 0 && !p.settled:
			p.blocker = "Failed or stalled: " + campaign.Names(troubled) + "."
		}
		return p
	})
	return err
}

// recentCampaigns is small, since the server replays each campaign that has ended.
const recentCampaigns = 2

func (a *agenda) addRevocations() error {
	request := &pb.ListRevocationsRequest{Open: true, PageSize: maxPageSize}
	open, err := listAll(a.visit, a.revocations.ListRevocations, request, &request.PageToken,
		(*pb.ListRevocationsResponse).GetRevocations)
	newest, newestErr := a.revocations.ListRevocations(a.ctx, &pb.ListRevocationsRequest{PageSize: maxItems})
	sortOut(a, revocation.Machine, withNewest(open, newest.GetRevocations()), func(r *pb.Revocation) progress {
		// A revocation goes on after its campaign has ended, and its campaign may be hidden from the visitor.
		shown := slices.ContainsFunc(a.openCampaigns, func(c *pb.Campaign) bool { return c.GetId() == r.GetCampaign() })
		ended := revocation.Ended(r)
		return progress{headline: headline.Revocation(r), settled: ended, part: shown || ended && r.GetCampaign() != ""}
	})
	return cmp.Or(err, newestErr)
}

func (a *agenda) addBlocks() error {
	var open []*pb.Block
	for _, state := range []fsm.State{block.Requested, block.Published, block.Enforced} {
		request := &pb.ListBlocksRequest{State: string(state), PageSize: maxPageSize}
		found, err := listAll(a.visit, a.blocks.ListBlocks, request, &request.PageToken, (*pb.ListBlocksResponse).GetBlocks)
		if open = append(open, found...); err != nil {
			return err
		}
	}
	newest, err := a.blocks.ListBlocks(a.ctx, &pb.ListBlocksRequest{PageSize: maxItems})
	sortOut(a, block.Machine, withNewest(open, newest.GetBlocks()), func(b *pb.Block) progress {
		settled := block.Ended(b) || fsm.In(b, block.Blocked)
		return progress{headline: headline.Block(b), settled: settled, part: settled && b.GetIncident() != ""}
	})
	return err
}

func (a *agenda) addRotations() error {
	request := &pb.ListRotationsRequest{Open: true, PageSize: maxPageSize}
	open, err := listAll(a.visit, a.rotations.ListRotations, request, &request.PageToken,
		(*pb.ListRotationsResponse).GetRotations)
	newest, newestErr := a.rotations.ListRotations(a.ctx, &pb.ListRotationsRequest{PageSize: maxItems})
	sortOut(a, rotation.Machine, withNewest(open, newest.GetRotations()), func(r *pb.Rotation) progress {
		return progress{headline: headline.Rotation(r), settled: rotation.Ended(r)}
	})
	return cmp.Or(err, newestErr)
}

func (a *agenda) addClusters() error {
	clusters, incomplete, err := a.listClusters(&pb.ListClustersRequest{Troubled: true})
	var drift, drills, others []item
	for _, c := range clusters {
		find := func(wanted func(*pb.Check) bool) *pb.Check {
			if i := slices.IndexFunc(c.GetProblems(), wanted); i >= 0 {
				return c.GetProblems()[i]
			}
			return nil
		}
		add := func(to *[]item, label string, problem *pb.Check, next button) {
			if problem != nil {
				*to = append(*to, item{Badge: &badge{label, badgeOf(problem.GetStatus()).Tone}, Title: "Cluster " + c.GetId(),
					Href: pathOf("cluster", c.GetId()), Text: sentence(problem.GetMessage()), Next: &next})
			}
		}
		see := button{Text: "See the cluster", Href: pathOf("cluster", c.GetId())}
		again := see
		if a.has(operator) {
			again = actionButton("Drill again", "drill", c.GetId(), "")
		}
		add(&drift, "Drift", find(func(p *pb.Check) bool { return p.GetSubject() == diagnosis.SubjectDrift }), see)
		add(&drills, "Drill failed", find(func(p *pb.Check) bool { return p.GetSubject() == diagnosis.SubjectDrill }), again)
		add(&others, c.GetState(), find(func(p *pb.Check) bool { return strings.HasPrefix(p.GetSubject(), "class") }), see)
	}
	a.list(a.needs, drift, "clusters with drift", "/fleet")
	a.list(a.needs, drills, "failed drills", "/fleet")
	a.list(a.needs, others, "clusters", "/fleet")
	if incomplete != "" {
		a.list(a.needs, []item{{Badge: badgeOf("Warning"), Title: "Clusters may be missing", Text: sentence(incomplete),
			Command: "purser doctor"}}, "", "")
	}
	return err
}

func (a *agenda) addAccounts() error {
	for _, state := range []fsm.State{account.Quarantined, account.Failed} {
		stuck, err := a.listAccounts(&pb.AccountFilter{State: string(state)})
		if err != nil {
			return err
		}
		a.list(a.needs, stuckItems(stuck), "accounts", "/account")
	}
	return nil
}

func (a *agenda) addClaims() error {
	for _, state := range []fsm.State{claim.Failed, claim.Pending, claim.Bound, claim.Releasing} {
		claims, err := a.listClaims(&pb.ListClaimsRequest{State: string(state)})
		if err != nil {
			return err
		}
		var items []item
		for _, c := range claims {
			items = append(items,
				item{Badge: badgeOf(c.GetState()), Title: "Claim " + c.GetId(), When: relative(c.GetCreateTime()),
					Href: pathOf("claim", c.GetId()), Text: sentence(cmp.Or(c.GetWait().GetMessage(), c.GetMessage()))})
		}
		if state != claim.Failed {
			a.list(a.running, items, "claims", "/account")
		} else if !a.seesAccounts() { // its account stands for it
			a.list(a.needs, items, "claims", "/account")
		}
	}
	return nil
}
