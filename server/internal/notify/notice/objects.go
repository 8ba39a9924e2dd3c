package notice

import (
	"slices"
	"strings"

	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/account"
	"github.com/purser/purser/fsm/approval"
	"github.com/purser/purser/fsm/block"
	"github.com/purser/purser/fsm/campaign"
	"github.com/purser/purser/fsm/class"
	"github.com/purser/purser/fsm/headline"
	"github.com/purser/purser/fsm/incident"
	"github.com/purser/purser/fsm/revocation"
	"github.com/purser/purser/fsm/rotation"
	"github.com/purser/purser/fsm/words"
	pb "github.com/purser/purser/proto/purser/v1"
)

// This file describes each kind of object. An object needs attention unless it is proven, with no caveat.

func aboutRevocation(r *pb.Revocation) *draft {
	d := newDraft(revocation.Machine, r.GetId(), r.GetState(), headline.Revocation(r), r.GetCluster())
	d.NeedsAttention = !revocation.Proven(r) || len(revocation.Caveats(r)) > 0 && !r.GetRoutine()
	return d.request(r.GetRequester(), r.GetReason(), r.GetConsent())
}

func aboutBlock(b *pb.Block) *draft {
	d := newDraft(block.Machine, b.GetId(), b.GetState(), headline.Block(b), b.GetCluster())
	d.NeedsAttention = !fsm.In(b, block.Blocked) || len(b.GetOpenNodes()) > 0
	if len(b.GetOpenNodes()) > 0 {
		d.add(openKubelets(b))
	}
	return d.request(b.GetRequester(), b.GetReason(), b.GetConsent())
}

func openKubelets(b *pb.Block) string {
	return "It may still work on the kubelet of " + strings.Join(b.GetOpenNodes(), "; ")
}

func aboutRotation(r *pb.Rotation) *draft {
	d := newDraft(rotation.Machine, r.GetId(), r.GetState(), headline.Rotation(r), r.GetCluster())
	d.NeedsAttention = !fsm.In(r, rotation.Rotated) || len(rotation.Caveats(r)) > 0
	return d.request(r.GetRequester(), r.GetReason(), r.GetConsent())
}

func aboutIncident(i *pb.Incident) *draft {
	d := newDraft(incident.Machine, i.GetId(), i.GetState(), headline.Incident(i), incident.Clusters(i)...)
	d.NeedsAttention = !fsm.In(i, incident.Contained)
	var steps []string
	for _, r := range slices.Concat(incident.In(i, incident.NeedsPerson), incident.In(i, incident.Running)) {
		if r.GetMessage() != "" {
			steps = append(steps, strings.TrimPrefix(r.GetCluster()+": ", ": ")+r.GetDescription()+". "+r.GetMessage())
		}
	}
	return d.request(i.GetRequester(), i.GetReason(), i.GetConsent()).list(steps).list(i.GetNotes())
}

func aboutCampaign(c *pb.Campaign) *draft {
	d := newDraft(campaign.Machine, c.GetId(), c.GetState(), headline.Campaign(c))
	d.Command = "purser campaign get " + c.GetId()
	for _, m := range c.GetClusters() {
		d.Clusters = append(d.Clusters, m.GetCluster())
		if m.GetState() != campaign.ClusterRevoked || len(m.GetCaveats()) > 0 && !c.GetRequest().GetRoutine() {
			d.NeedsAttention = true
		}
	}
	var problems []string
	for _, m := range campaign.In(c, campaign.ClusterFailed, campaign.ClusterStalled) {
		problems = append(problems, m.GetCluster()+" is "+m.GetState()+": "+m.GetMessage())
	}
	d.request(c.GetRequester(), c.GetRequest().GetReason(), c.GetConsent())
	return d.with("Limited to", headline.LimitedTo(c.GetRequest())).with("Cause", c.GetMessage()).list(problems)
}

func aboutFindings(c *pb.Class, summary string, shown func(*pb.Finding) bool) *draft {
	d := newDraft(class.Machine, c.GetId(), c.GetState(), summary, c.GetCluster())
	d.Command = "purser class list --cluster " + words.Quote(c.GetCluster())
	var findings []string
	for _, f := range c.GetFindings() {
		if shown(f) {
			findings = append(findings, f.GetMessage())
		}
	}
	return d.list(findings)
}

func aboutDrill(c *pb.Class) *draft {
	summary := "A throwaway CA did not reach every replica of cluster " + c.GetCluster() +
		", or did not leave it, so a revocation there might not finish."
	d := newDraft(class.Machine, c.GetId(), c.GetState(), summary, c.GetCluster())
	d.name, d.Command = "The drill of "+c.GetCluster(), "purser doctor --cluster "+words.Quote(c.GetCluster())
	return d.with("Cause", c.GetLastDrill().GetFailure())
}

func aboutApproval(a *pb.Approval) *draft {
	d := newDraft(approval.Machine, a.GetId(), a.GetState(), headline.Approval(a), a.GetClusters()...)
	d.Command = "purser approval get " + a.GetId()
	return d.with("Request", a.GetSummary()).request(a.GetRequester(), a.GetReason(), nil).list(a.GetDetails())
}

func aboutAccount(a *pb.Account) *draft {
	d := newDraft(account.Machine, a.GetId(), a.GetState(), headline.Account(a))
	d.NeedsAttention = true
	d.with("Pool", a.GetPool()).with("Cause", a.GetProblem().GetMessage())
	for _, choice := range headline.AccountChoices(a) {
		d.with("To "+choice.Does, choice.Command(a))
	}
	return d
}
