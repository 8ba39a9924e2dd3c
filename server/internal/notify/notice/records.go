package notice

import (
	"context"
	"slices"
	"time"

	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/account"
	"github.com/purser/purser/fsm/approval"
	"github.com/purser/purser/fsm/block"
	"github.com/purser/purser/fsm/campaign"
	"github.com/purser/purser/fsm/class"
	"github.com/purser/purser/fsm/incident"
	"github.com/purser/purser/fsm/revocation"
	"github.com/purser/purser/fsm/rotation"
	pb "github.com/purser/purser/proto/purser/v1"
)

type notifications = []*pb.Notification

// rules has a rule for each machine. A rule first looks at the record, since reading a state may replay a stream.
var rules = map[string]func(*moment, *pb.Record) notifications{
	revocation.Machine.Name(): revocationRule,
	block.Machine.Name():      blockRule,
	rotation.Machine.Name():   rotationRule,
	incident.Machine.Name():   incidentRule,
	campaign.Machine.Name():   campaignRule,
	class.Machine.Name():      classRule,
	approval.Machine.Name():   approvalRule,
	account.Machine.Name():    accountRule,
}

// Of returns a record's notifications, each of another type.
func (r *Reader) Of(ctx context.Context, record *pb.Record) ([]*pb.Notification, error) {
	rule := rules[record.GetMachine()]
	if rule == nil || record.GetEvent() == fsm.EventWait || record.GetEvent() == fsm.EventEndWait {
		return nil, nil
	}
	m := &moment{Reader: r, ctx: ctx, seq: record.GetSeq()}
	found := rule(m, record)
	if m.err != nil {
		return nil, m.err
	}
	for _, n := range found {
		n.Timestamp = record.GetTime()
	}
	return found, nil
}

// change returns the states before and after a record.
func change[S fsm.Snapshot](m *moment, r *pb.Record) (before, after S) {
	return stateAt[S](m, r.GetStream(), r.GetPrevSeq()), stateAt[S](m, r.GetStream(), r.GetSeq())
}

func enters(r *pb.Record, states ...fsm.State) bool {
	return r.GetFromState() != r.GetToState() && slices.Contains(states, fsm.State(r.GetToState()))
}

func ends(machine *fsm.Machine, r *pb.Record) bool { return machine.Final(fsm.State(r.GetToState())) }

func revocationRule(m *moment, r *pb.Record) notifications {
	if !ends(revocation.Machine, r) {
		return nil
	}
	ended := stateAt[*pb.Revocation](m, r.GetStream(), m.seq)
	if ended.GetCampaign() != "" {
		return m.afterCampaign(ended)
	}
	if m.ownsRevocation(ended) {
		return nil
	}
	return notifications{aboutRevocation(ended).ended(revocationEnded)}
}

func rotationRule(m *moment, r *pb.Record) notifications {
	if !ends(rotation.Machine, r) {
		return nil
	}
	ended := stateAt[*pb.Rotation](m, r.GetStream(), m.seq)
	if m.followingIncident(ended.GetIncident()) != nil {
		return nil
	}
	return notifications{aboutRotation(ended).ended(rotationEnded)}
}

func incidentRule(m *moment, r *pb.Record) (found notifications) {
	before, i := change[*pb.Incident](m, r)
	switch {
	case enters(r, incident.Contained, incident.Closed):
		return notifications{aboutIncident(i).ended(incidentEnded)}
	case before != nil && enters(r, incident.Open):
		found = append(found, aboutIncident(i).urgent(incidentReopened, "has reopened"))
	}
	// A person hears of the first manual step at once, and of all the others when Purser has done its own part.
	count := func(i *pb.Incident, state string) int { return len(incident.In(i, state)) }
	manual, was := count(i, incident.NeedsPerson), count(before, incident.NeedsPerson)
	onlyManual := count(i, incident.Running) == 0 && (count(before, incident.Running) > 0 || manual > was)
	if manual > 0 && (was == 0 || onlyManual) {
		found = append(found, aboutIncident(i).urgent(incidentNeedsPerson, "needs a person"))
	}
	return found
}

func campaignRule(m *moment, r *pb.Record) notifications {
	stalled := func(c *pb.CampaignCluster) bool { return c.GetState() == campaign.ClusterStalled }
	if !ends(campaign.Machine, r) && !enters(r, campaign.Paused) &&
		!slices.ContainsFunc(r.GetCampaign().GetClusters(), stalled) {
		return nil
	}
	switch before, c := change[*pb.Campaign](m, r); {
	case campaign.Ended(c):
		return notifications{aboutCampaign(c).ended(campaignEnded)}
	case enters(r, campaign.Paused) && len(c.GetPausedFor()) > 0:
		return notifications{aboutCampaign(c).urgent(campaignPaused, "has paused itself")}
	case !enters(r, campaign.Paused) && !slices.ContainsFunc(before.GetClusters(), stalled):
		return notifications{aboutCampaign(c).urgent(campaignStalled, "has stalled clusters")}
	}
	return nil
}

var tampering = []string{class.ReasonUnknownCA, class.ReasonOrderAltered, class.ReasonReportForged}

func classRule(m *moment, r *pb.Record) (found notifications) {
	failure := r.GetClass().GetDrill().GetFailure()
	if failure == "" && len(r.GetClass().GetFindings()) == 0 {
		return nil
	}
	before, c := change[*pb.Class](m, r)
	// A failed drill is repeated each hour.
	if failure != "" && failure != before.GetLastDrill().GetFailure() {
		found = append(found, aboutDrill(c).urgent(drillFailed, "has failed"))
	}
	if drifts(before, c, r.GetTime().AsTime()) {
		summary := "A revoked signer has come back to class " + c.GetId() + "."
		isDrift := func(f *pb.Finding) bool { return class.Drift(&pb.Class{Findings: []*pb.Finding{f}}) != "" }
		found = append(found, aboutFindings(c, summary, isDrift).urgent(classDrifted, "has drifted"))
	}
	isNew := func(f *pb.Finding) bool {
		return slices.Contains(tampering, f.GetReason()) && !slices.ContainsFunc(before.GetFindings(),
			func(old *pb.Finding) bool { return old.GetMessage() == f.GetMessage() })
	}
	if slices.ContainsFunc(c.GetFindings(), isNew) {
		summary := "Someone other than Purser has changed what cluster " + c.GetCluster() + " trusts, or has tried to."
		found = append(found, aboutFindings(c, summary, isNew).urgent(classTampered, "shows tampering"))
	}
	return found
}

// driftWindow has one notification at most, since another writer may put a key back as fast as Purser removes it.
const driftWindow = 15 * time.Minute

// drifts reports whether a revoked key is back that was gone, or proven gone, before.
func drifts(before, after *pb.Class, now time.Time) bool {
	isBack := func(c *pb.Class) bool { return class.Drift(c) == class.DriftPresent || class.Exposed(c) }
	return isBack(after) && !isBack(before) && before.GetDriftTime().AsTime().Before(now.Truncate(driftWindow))
}

func approvalRule(m *moment, r *pb.Record) notifications {
	a := stateAt[*pb.Approval](m, r.GetStream(), m.seq)
	switch d := aboutApproval(a); {
	case r.GetEvent() == approval.EventRequest:
		d.Command = "purser approve " + a.GetId()
		return notifications{d.urgent(approvalRequested, "waits for a second person")}
	case r.GetEvent() == approval.EventOverride:
		d.Summary = "An admin has let a request through without the second person that a rule asks for."
		d.with("Overridden by", byWhom(a.GetConsent().GetApprover(), a.GetConsent().GetReason()))
		return notifications{d.urgent(approvalOverridden, "was overridden")}
	case enters(r, approval.Rejected, approval.Expired, approval.Failed):
		return notifications{d.urgent(approvalEnded, "is "+a.GetState())}
	}
	return nil
}

func accountRule(m *moment, r *pb.Record) notifications {
	// An account that is imported in one of these states is no news, and a file may have thousands.
	if !enters(r, account.Quarantined, account.Failed) || r.GetPrevSeq() == 0 {
		return nil
	}
	a, kind := stateAt[*pb.Account](m, r.GetStream(), m.seq), accountFailed
	if fsm.In(a, account.Quarantined) {
		kind = accountQuarantined
	}
	return notifications{aboutAccount(a).ended(kind)}
}
