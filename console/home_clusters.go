package console

import (
	"cmp"
	"slices"
	"strings"

	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/approval"
	"github.com/purser/purser/fsm/block"
	"github.com/purser/purser/fsm/campaign"
	"github.com/purser/purser/fsm/diagnosis"
	"github.com/purser/purser/fsm/headline"
	"github.com/purser/purser/fsm/incident"
	"github.com/purser/purser/fsm/revocation"
	"github.com/purser/purser/fsm/rotation"
	pb "github.com/purser/purser/proto/purser/v1"
)

// This file reads the work on clusters for the home page. Failures have a query of their own, so that newer work
// cannot hide them.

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
	approved, approvedErr := a.approvals.ListApprovals(a.ctx, &pb.ListApprovalsRequest{State: string(approval.Approved)})
	items = nil
	for _, each := range approved.GetApprovals() {
		items = append(items, item{Badge: approvalBadge(each), Title: capital(each.GetSummary()),
			Href: pathOf("approval", each.GetId()), Text: headline.Approval(each)})
	}
	a.list(a.running, items, "approvals", "/approval")
	return cmp.Or(err, approvedErr)
}

func (a *agenda) addIncidents() error {
	request := &pb.ListIncidentsRequest{State: string(incident.Open), PageSize: maxPageSize}
	open, err := listAll(a.visit, a.incidents.ListIncidents, request, &request.PageToken,
		(*pb.ListIncidentsResponse).GetIncidents)
	newest, newestErr := a.incidents.ListIncidents(a.ctx, &pb.ListIncidentsRequest{PageSize: maxItems})
	sortOut(a, incident.Machine, distinct(open, newest.GetIncidents()), func(i *pb.Incident) progress {
		p := progress{headline: headline.Incident(i), settled: !fsm.In(i, incident.Open),
			unproven: fsm.In(i, incident.Closed)}
		if manual := incident.In(i, incident.NeedsPerson); len(manual) > 0 && !p.settled {
			p.blocker = sentence(manual[0].GetDescription()) + " " + sentence(manual[0].GetMessage())
		}
		return p
	})
	return cmp.Or(err, newestErr)
}

func (a *agenda) addCampaigns() error {
	for _, state := range []fsm.State{campaign.Paused, campaign.Running, campaign.Incomplete, campaign.Cancelled,
		campaign.Complete} {
		request := &pb.ListCampaignsRequest{State: string(state), PageSize: maxPageSize, NewestFirst: true}
		if campaign.Machine.Final(state) {
			request.PageSize = 2 // the server replays each campaign that has ended
		}
		response, err := a.campaigns.ListCampaigns(a.ctx, request)
		if a.shownCampaigns = distinct(a.shownCampaigns, response.GetCampaigns()); err != nil {
			return err
		}
	}
	sortOut(a, campaign.Machine, a.shownCampaigns, func(c *pb.Campaign) progress {
		p := progress{
			headline: headline.Campaign(c), settled: campaign.Ended(c), unproven: !fsm.In(c, campaign.Complete),
			risky: leavesRisks(c),
		}
		switch troubled := campaign.In(c, campaign.ClusterFailed, campaign.ClusterStalled); {
		case fsm.In(c, campaign.Paused):
			p.blocker = sentence("it is paused: " + cmp.Or(c.GetMessage(), "no reason was given"))
		case len(troubled) > 0 && !p.settled:
			p.blocker = "Failed or stalled: " + campaign.Names(troubled) + "."
		}
		return p
	})
	return nil
}

func (a *agenda) addRevocations() error {
	request := &pb.ListRevocationsRequest{Open: true, PageSize: maxPageSize}
	all, err := listAll(a.visit, a.revocations.ListRevocations, request, &request.PageToken,
		(*pb.ListRevocationsResponse).GetRevocations)
	for _, state := range []fsm.State{revocation.Rejected, revocation.Abandoned, revocation.Cancelled,
		revocation.Revoked} {
		newest, newestErr := a.revocations.ListRevocations(a.ctx,
			&pb.ListRevocationsRequest{State: string(state), PageSize: maxItems})
		all, err = distinct(all, newest.GetRevocations()), cmp.Or(err, newestErr)
	}
	sortOut(a, revocation.Machine, all, func(r *pb.Revocation) progress {
		// A revocation goes on after its campaign has ended, and its campaign may be hidden from the visitor.
		standsFor := func(c *pb.Campaign) bool {
			return c.GetId() == r.GetCampaign() && (!campaign.Ended(c) ||
				revocation.Ended(r) && !r.GetEndTime().AsTime().After(c.GetEndTime().AsTime()))
		}
		return progress{
			headline: headline.Revocation(r), settled: revocation.Ended(r), unproven: !revocation.Proven(r),
			risky: len(revocation.Caveats(r)) > 0 && !r.GetRoutine(),
			part:  slices.ContainsFunc(a.shownCampaigns, standsFor) || revocation.Proven(r) && r.GetCampaign() != "",
		}
	})
	return err
}

func (a *agenda) addBlocks() error {
	var all []*pb.Block
	for _, state := range []fsm.State{block.Requested, block.Published, block.Enforced, block.Rejected, block.Blocked} {
		request := &pb.ListBlocksRequest{State: string(state), PageSize: maxPageSize}
		if state == block.Rejected || state == block.Blocked {
			request.PageSize = maxItems
		}
		response, err := a.blocks.ListBlocks(a.ctx, request)
		if all = distinct(all, response.GetBlocks()); err != nil {
			return err
		}
	}
	sortOut(a, block.Machine, all, func(b *pb.Block) progress {
		settled := block.Ended(b) || fsm.In(b, block.Blocked)
		return progress{
			headline: headline.Block(b), settled: settled, unproven: !b.GetProven(), risky: len(b.GetOpenNodes()) > 0,
			part: settled && b.GetIncident() != "",
		}
	})
	return nil
}

func (a *agenda) addRotations() error {
	request := &pb.ListRotationsRequest{Open: true, PageSize: maxPageSize}
	open, err := listAll(a.visit, a.rotations.ListRotations, request, &request.PageToken,
		(*pb.ListRotationsResponse).GetRotations)
	newest, newestErr := a.rotations.ListRotations(a.ctx, &pb.ListRotationsRequest{PageSize: maxItems})
	sortOut(a, rotation.Machine, distinct(open, newest.GetRotations()), func(r *pb.Rotation) progress {
		rotated := fsm.In(r, rotation.Rotated)
		return progress{
			headline: headline.Rotation(r), settled: rotation.Ended(r), unproven: !rotated, risky: rotated &&
				len(rotation.Caveats(r)) > 0,
		}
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
		isDrift := func(p *pb.Check) bool { return p.GetSubject() == diagnosis.SubjectDrift }
		isDrill := func(p *pb.Check) bool { return p.GetSubject() == diagnosis.SubjectDrill }
		add(&drift, "Drift", find(isDrift), see)
		add(&drills, "Drill failed", find(isDrill), again)
		add(&others, c.GetState(), find(func(p *pb.Check) bool { return !isDrift(p) && !isDrill(p) }), see)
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

func (a *agenda) addReceivers() error {
	server, err := a.clusters.Diagnose(a.ctx, &pb.DiagnoseRequest{})
	var items []item
	for _, check := range server.GetChecks() {
		if check.GetSubject() == diagnosis.SubjectNotifications {
			items = append(items, item{Badge: &badge{"Failing", bad}, Title: "Notifications", Text: sentence(check.GetMessage()),
				Next: &button{Text: "See its history", Href: address("/history", "machine", "notifier")}})
		}
	}
	a.list(a.needs, items, "receivers", address("/history", "machine", "notifier"))
	return err
}
