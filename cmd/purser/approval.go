package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/approval"
	"github.com/purser/purser/fsm/headline"
	pb "github.com/purser/purser/proto/purser/v1"
)

func (c *cli) approvals() pb.ApprovalServiceClient { return pb.NewApprovalServiceClient(c.conn) }

func (c *cli) approvalCommands() []*cobra.Command {
	g := c.group("approval", "approvals", "List and follow the requests that wait for a second person",
		c.approvalList(), c.approvalWait())
	addVerb(g, "get ID", "Show exactly what was asked, and who has decided", c.approvals().GetApproval, showApproval)
	addVerb(g, "explain ID", "Say what an approval waits for, and what you can do", c.approvals().GetApproval,
		showApprovalResult)
	return []*cobra.Command{g.Command, c.approveCommand(), c.rejectCommand()}
}

func (c *cli) approveCommand() *cobra.Command {
	cmd, request := command("approve ID", "Let another person's request run"), &pb.ApproveRequest{}
	cmd.Long = `Approve a request that a rule has held. Read it first, with purser approval get ID.

You must be another person than the requester, with grants that would allow the same request. It runs at once, in the
requester's name. A credential or an order goes only to its requester, who repeats the command to get it.

The exit status is 1 if the request can no longer run as it was asked, as when its selector now matches more clusters.`
	cmd.Example = `  purser approve 5f0c1a9e77b2 --reason "confirmed by phone"
  purser approve 5f0c1a9e77b2 --override --reason "active leak, and nobody else answers"`
	cmd.Flags().StringVar(&request.Reason, "reason", "", reasonUsage)
	cmd.Flags().BoolVar(&request.Override, "override", false,
		"go on with no second person, even for your own request (needs admin and --reason)")
	return c.client(cmd, func(ctx context.Context, args []string) error {
		request.Id = args[0]
		a, err := c.approvals().Approve(ctx, request)
		if err != nil {
			return err
		}
		return cmp.Or(printOne(c.format, a, showApproval), errNotApproved(a))
	})
}

func (c *cli) rejectCommand() *cobra.Command {
	cmd, request := command("reject ID", "Refuse a request that waits for approval, or withdraw yours"),
		&pb.RejectRequest{}
	cmd.Flags().StringVar(&request.Reason, "reason", "", reasonUsage)
	return c.client(cmd, func(ctx context.Context, args []string) error {
		request.Id = args[0]
		return printReply(ctx, c.format, c.approvals().Reject, request, showApprovalResult)
	})
}

func (c *cli) approvalList() *cobra.Command {
	header := []string{"ID", "STATE", "REQUESTED", "BY", "EXPIRES", "DECIDED BY", "REQUEST", "REASON"}
	list := newList(c, header, func(a *pb.Approval) []string {
		expires, decider := stamp(a.GetExpireTime()), headline.Actor(cmp.Or(a.GetRejecter(), a.GetConsent().GetApprover()))
		if approval.Ended(a) {
			expires = ""
		}
		if a.GetConsent().GetOverride() && a.GetRejecter() == nil {
			decider += " (override)"
		}
		return []string{
			a.GetId(), a.GetState(), stamp(a.GetCreateTime()), headline.Actor(a.GetRequester()), expires, decider,
			a.GetSummary(), a.GetReason(),
		}
	})
	cmd, request := command("list", "List approvals, newest first"), &pb.ListApprovalsRequest{}
	cmd.Flags().StringVar(&request.State, "state", "", "only approvals in this state, such as Pending")
	cmd.Flags().UintVar(&list.limit, "limit", 0, "at most this many (default: all)")
	return listing(cmd, list, c.approvals().ListApprovals, request, (*pb.ListApprovalsResponse).GetApprovals)
}

func (c *cli) approvalWait() *cobra.Command {
	cmd := command("wait ID", "Wait for the decision; exit 0 only if the request is approved")
	timeout := timeoutFlag(cmd)
	return c.client(cmd, func(ctx context.Context, args []string) error {
		a, err := c.awaitApproval(ctx, args[0], *timeout)
		if a == nil {
			return err
		}
		return cmp.Or(printOne(c.format, a, showApprovalResult), err)
	})
}

// errNotApproved returns nil unless the approval has ended and its request has not run.
func errNotApproved(a *pb.Approval) error {
	if !approval.Ended(a) || fsm.In(a, approval.Done) {
		return nil
	}
	state := a.GetState()
	if a.GetRejecter() != nil {
		state += " by " + headline.Actor(a.GetRejecter())
	}
	return fmt.Errorf("nothing was done, since approval %s is %s: %s", a.GetId(), state,
		cmp.Or(a.GetMessage(), "no reason was given"))
}

// showConsent names both people, if the request has needed approval.
func showConsent(p *page, consent *pb.Consent) { p.field("Approval", headline.Consent(consent)) }

func showApproval(p *page, a *pb.Approval) {
	p.row(headline.Approval(a))
	p.row()
	p.field("Request", a.GetSummary())
	p.field("Requested by", headline.Actor(a.GetRequester()))
	p.field("Reason", a.GetReason())
	p.field("Requested", stamp(a.GetCreateTime()))
	p.field("Held by a rule for", strings.Join(a.GetActions(), ", "))
	p.field("Clusters", strings.Join(a.GetClusters(), ", "))
	p.field("Object", a.GetStream())
	showConsent(p, a.GetConsent())
	p.field("Ended", stamp(a.GetEndTime()))
	p.section("What was asked:")
	for _, line := range a.GetDetails() {
		p.row("  - " + line)
	}
	showApprovalChoices(p, a)
}

func showApprovalResult(p *page, a *pb.Approval) {
	p.row(headline.Approval(a))
	p.field("Request", a.GetSummary())
	p.field("Requested by", headline.Actor(a.GetRequester()))
	showConsent(p, a.GetConsent())
	showApprovalChoices(p, a)
}

func showApprovalChoices(p *page, a *pb.Approval) {
	machine, id := fsm.SplitStream(a.GetStream())
	switch {
	case fsm.In(a, approval.Done) && slices.Contains([]string{"revocation", "campaign", "block", "incident", "rotation"},
		machine):
		p.sectionf("To follow it: purser %s wait %s", machine, id)
	case fsm.In(a, approval.Failed, approval.Expired):
		p.section("If it is still needed, its requester must ask again.")
	case fsm.In(a, approval.Pending):
		p.section("You can:")
		if a.GetMayApprove() {
			p.row("  purser approve "+a.GetId(), "let it run")
		} else {
			p.row("  purser approval wait "+a.GetId(), "wait until another person has run purser approve "+a.GetId())
		}
		if a.GetMayReject() {
			p.row("  purser reject "+a.GetId()+" --reason TEXT", "end it")
		}
		if a.GetMayOverride() && !a.GetMayApprove() {
			p.row("  purser approve "+a.GetId()+" --override --reason TEXT", "go on alone, which is recorded and notified")
		}
	}
}
