package console

import (
	"cmp"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/approval"
	"github.com/purser/purser/fsm/headline"
	pb "github.com/purser/purser/proto/purser/v1"
)

func approvalBadge(a *pb.Approval) *badge {
	if fsm.In(a, approval.Pending) {
		return &badge{a.GetState(), warning}
	}
	return badgeOf(a.GetState())
}

func approvalList(v *visit) (*page, error) {
	response, err := v.approvals.ListApprovals(v.ctx,
		&pb.ListApprovalsRequest{State: v.value("state"), PageToken: v.value("page"), PageSize: rowsPerPage})
	p := v.listPage(approval.Machine, "Approvals", "A rule can hold a request until a second person agrees.")
	header := []string{"Request", "State", "Asked", "By", "Reason", "Decided by"}
	p.add(v.listCard(tableOf(response.GetApprovals(), header, func(a *pb.Approval) []cell {
		decider := actorCell(cmp.Or(a.GetRejecter(), a.GetConsent().GetApprover()))
		if a.GetConsent().GetOverride() {
			decider.Hint = "as an override"
		}
		return []cell{
			{Text: capital(a.GetSummary()), Href: pathOf("approval", a.GetId())}, {Badge: approvalBadge(a)},
			timeCell(a.GetCreateTime()), actorCell(a.GetRequester()), text(a.GetReason()), decider,
		}
	}), response.GetNextPageToken(), "No request has been held. An admin adds rules under approvals in the "+
		"server's config."))
	return p, err
}

func (v *visit) approval(id string) (*pb.Approval, error) {
	return v.approvals.GetApproval(v.ctx, &pb.GetApprovalRequest{Id: id})
}

func approvalPage(v *visit) (*page, error) {
	a, err := v.approval(v.id())
	if err != nil {
		return nil, err
	}
	p := objectPage(approval.Machine, a.GetId(), a.GetState(), approvalLead(a))
	p.State, p.Tone = approvalBadge(a), approvalBadge(a).Tone
	p.offer(a.GetMayApprove(), actionButton("Approve", "approve", a.GetId(), primary))
	p.offer(a.GetMayReject(), actionButton("Reject", "reject", a.GetId(), ""))
	p.offer(a.GetMayOverride() && !a.GetMayApprove(), actionButton("Override", "override", a.GetId(), destructive))
	result := streamCell(a.GetStream())
	p.offer(fsm.In(a, approval.Done) && result.Href != "",
		button{Text: "Follow " + result.Text, Href: result.Href, Style: primary})
	request := requestCard(a, a.GetReason())
	request.field("Rejected by", actorCell(a.GetRejecter()))
	if a.GetEndTime() == nil {
		request.field("Expires", timeCell(a.GetExpireTime()))
	}
	p.add(askedCard(a))
	p.addSide(request)
	records, err := v.records(approval.Machine.Stream(a.GetId()))
	if code := status.Code(err); code == codes.PermissionDenied || code == codes.NotFound {
		return p, nil // a member has no history
	}
	p.add(timelineCard(records))
	return p, err
}

func approvalLead(a *pb.Approval) string {
	switch fsm.State(a.GetState()) {
	case approval.Pending:
		return "Nothing has been done yet. This request waits for a second person who could have made it."
	case approval.Approved:
		return headline.Approval(a)
	case approval.Done:
		return "The request is approved, and has started. That alone proves nothing."
	case approval.Expired:
		return "The request has expired, and nothing was done. Make it again if it is still needed."
	}
	return strings.TrimSpace("Nothing was done. " + sentence(a.GetMessage()))
}

func askedCard(a *pb.Approval) *card {
	c := &card{Title: "What was asked"}
	c.field("Request", text(sentence(a.GetSummary())))
	c.field("In detail", texts(a.GetDetails())...)
	c.field("Clusters", text(strings.Join(a.GetClusters(), ", ")))
	c.field("Held by a rule for", text(strings.Join(a.GetActions(), ", ")))
	return c
}

// planDecision shows a request to someone who may decide on it.
func planDecision(verb, command, lead string, may func(*pb.Approval) bool) func(*visit) (*plan, error) {
	return func(v *visit) (*plan, error) {
		a, err := v.approval(v.value("id"))
		if err == nil && !may(a) {
			err = status.Errorf(codes.PermissionDenied, "you cannot %s this request, which is %s: nobody approves their own, "+
				"or one that they could not have made, and only an admin overrides", strings.ToLower(verb), a.GetState())
		}
		return &plan{
			title: verb + " the request of " + headline.Actor(a.GetRequester()), submit: verb, lead: lead,
			subject: pathOf("approval", a.GetId()), command: "purser " + command + " " + a.GetId(),
			cards: []*card{askedCard(a), requestCard(a, a.GetReason())},
		}, err
	}
}

func approve(override bool) func(*visit) (string, error) {
	return func(v *visit) (string, error) {
		a, err := v.approvals.Approve(v.ctx, &pb.ApproveRequest{Id: v.value("id"), Reason: v.reason(), Override: override})
		return pathOf("approval", a.GetId()), err
	}
}

var (
	approveAction = action{run: approve(false), prepare: planDecision("Approve", "approve",
		"The request runs at once, exactly as it was asked. The log and the receipt name you both.",
		(*pb.Approval).GetMayApprove)}

	overrideAction = action{run: approve(true), prepare: planDecision("Override", "approve --override",
		"The request runs with no second person. The log records the override, and receivers are notified.",
		(*pb.Approval).GetMayOverride)}

	rejectAction = action{
		prepare: planDecision("Reject", "reject", "The request ends, and nothing is done.", (*pb.Approval).GetMayReject),
		run: func(v *visit) (string, error) {
			a, err := v.approvals.Reject(v.ctx, &pb.RejectRequest{Id: v.value("id"), Reason: v.reason()})
			return pathOf("approval", a.GetId()), err
		},
	}
)
