package command

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"time"

	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/approval"
	pb "github.com/purser/purser/proto/purser/v1"
	"github.com/purser/purser/server/internal/auth"
	"github.com/purser/purser/server/internal/command/apierr"
	"github.com/purser/purser/server/internal/projection"
)

// maxOpenOfMember keeps a member from burying the approvers in requests.
const maxOpenOfMember = 20

// Held is the error of a command that has no approval. The command has changed nothing else.
type Held struct{ Approval *pb.Approval }

func (h *Held) Error() string {
	a, then := h.Approval, "It runs once"
	if a.GetNeedsRepeat() {
		then = "Repeat the request once"
	}
	return fmt.Sprintf("nothing was done yet, since this needs approval: %s. "+
		"%s another person who could make it has approved, before %s, with: purser approve %s",
		a.GetSummary(), then, a.GetExpireTime().AsTime().Format(time.RFC3339), a.GetId())
}

// GRPCStatus names the approval in its ErrorInfo.
func (h *Held) GRPCStatus() *status.Status {
	return apierr.ApprovalRequired.Status(h.Error(), map[string]string{pb.ApprovalKey: h.Approval.GetId()})
}

type (
	requestKey struct{}
	consentKey struct{}
)

// Asking returns the context of a command that an approval can describe, and can run. Any other command is held all
// the same, and its requester must repeat it.
func Asking(ctx context.Context, request *pb.HeldRequest) context.Context {
	return context.WithValue(ctx, requestKey{}, request)
}

// Approving returns the context in which a held request runs. Its command records the consent in its own commit.
func Approving(ctx context.Context, consent *pb.Consent) context.Context {
	return context.WithValue(ctx, consentKey{}, consent)
}

// gate stands between a command's decision and the log. It goes by the events alone, so it needs no help from a
// transport. An approval is used in the commit of the events, and so only once.
type gate struct {
	Command
	projection *projection.Projection
	view       *projection.View
}

// pass appends the events, or else the approval that they need.
func (g gate) pass(ctx context.Context, events []*pb.Record) (err error) {
	plan := approval.PlanOf(events, func(stream string) fsm.Snapshot {
		s, readErr := g.view.Get(ctx, stream)
		err = cmp.Or(err, readErr)
		return s.Snapshot
	})
	switch consent, approving := ctx.Value(consentKey{}).(*pb.Consent); {
	case err != nil:
		return err
	case approving && len(events) > 0:
		return g.approve(ctx, consent, plan, events)
	case len(plan.Deeds) > 0 && g.projection.Guard != nil:
		return g.guard(ctx, plan, events)
	}
	return g.view.Append(ctx, g.Actor, events...)
}

func (g gate) approval(ctx context.Context, id string) (*pb.Approval, error) {
	return projection.State[*pb.Approval](ctx, g.view, approval.Machine.Stream(id))
}

func (g gate) approve(ctx context.Context, consent *pb.Consent, plan approval.Plan, events []*pb.Record) error {
	a, err := g.approval(ctx, consent.GetApproval())
	if err != nil {
		return err
	}
	if !fsm.In(a, approval.Pending) || !approval.Open(a, g.projection.Now()) {
		return apierr.AlreadyFinished.Errorf("approval %s is no longer pending", a.GetId())
	}
	if more := plan.Exceeds(a); more != "" {
		return apierr.WrongState.Errorf("%s", more)
	}
	return g.view.Append(ctx, nil, append([]*pb.Record{approval.Approve(a, consent)}, g.use(a, consent, events)...)...)
}

// use returns the events as the requester's, with the record that uses the approval up.
func (g gate) use(a *pb.Approval, consent *pb.Consent, events []*pb.Record) []*pb.Record {
	events = append(fsm.Under(consent, events), approval.Run(a))
	for _, r := range events {
		r.Actor = cmp.Or(g.Actor, r.GetActor())
	}
	return events
}

func (g gate) guard(ctx context.Context, plan approval.Plan, events []*pb.Record) error {
	actions, expireAfter := g.projection.Guard.Holds(plan.Deeds)
	if len(actions) == 0 && g.Approval == "" {
		return g.view.Append(ctx, g.Actor, events...)
	}
	request, _ := ctx.Value(requestKey{}).(*pb.HeldRequest)
	draft, now := plan.Draft(request), g.projection.Now()
	a, err := g.find(ctx, draft, now)
	switch {
	case err != nil:
		return err
	case fsm.In(a, approval.Approved) && approval.Open(a, now) && plan.Exceeds(a) == "":
		return g.view.Append(ctx, nil, g.use(a, a.GetConsent(), events)...)
	case a != nil:
		return &Held{a}
	case len(actions) == 0:
		return g.view.Append(ctx, g.Actor, events...)
	case request.GetIssue().GetMember() && g.countOpen(now) >= maxOpenOfMember:
		return apierr.LimitReached.Errorf("you have %d open approvals, which is the limit: "+
			"withdraw some with purser reject (see purser approval list)", maxOpenOfMember)
	}
	draft.Actions, draft.RequesterGroups, draft.ExpireTime = actions, g.groups, timestamppb.New(now.Add(expireAfter))
	return cmp.Or(g.view.Append(ctx, g.Actor, approval.Request(draft)), error(&Held{draft}))
}

// find gives the draft its id, and returns the approval that has that id already, or nil. The id follows from the
// request and from how often that was made before, so two replicas that get the same request append to one stream.
func (g gate) find(ctx context.Context, draft *pb.Approval, now time.Time) (*pb.Approval, error) {
	if draft.Id = g.Approval; draft.GetId() != "" {
		return g.approval(ctx, draft.GetId())
	}
	asked, err := fingerprint(g.Actor, draft)
	for n := 0; err == nil; n++ {
		draft.Id = fmt.Sprintf("%.6x", sha256.Sum256(fmt.Append(nil, asked, n)))
		if g.projection.End(approval.Machine.Stream(draft.GetId())) > 0 {
			continue
		}
		a, err := g.approval(ctx, draft.GetId())
		if err != nil || a == nil {
			return nil, err
		}
		// An id is short, so the whole request is compared.
		if other, err := fingerprint(a.GetRequester(), a); err != nil || other == asked && approval.Open(a, now) {
			return a, err
		}
	}
	return nil, err
}

// fingerprint is the same for a request and its repeats.
func fingerprint(requester *pb.Actor, a *pb.Approval) (string, error) {
	same := &pb.Approval{Id: auth.Login(requester), Deeds: a.GetDeeds(), Request: proto.CloneOf(a.GetRequest())}
	if same.GetRequest().GetAnyId() {
		same.Request.Id = ""
	}
	data, err := proto.MarshalOptions{Deterministic: true}.Marshal(same)
	return fmt.Sprintf("%x", sha256.Sum256(data)), err
}

// countOpen counts the actor's approvals that are open.
func (g gate) countOpen(now time.Time) (count int) {
	for _, stream := range g.projection.Unfinished(approval.Machine.Name()) {
		a, _ := g.projection.Peek(stream).Snapshot.(*pb.Approval)
		if approval.Open(a, now) && auth.Login(a.GetRequester()) == auth.Login(g.Actor) {
			count++
		}
	}
	return count
}
