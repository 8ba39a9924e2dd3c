package requests

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/purser/purser/adapters/kube"
	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/approval"
	"github.com/purser/purser/fsm/class"
	"github.com/purser/purser/fsm/revocation"
	pb "github.com/purser/purser/proto/purser/v1"
	"github.com/purser/purser/server/internal/command"
	"github.com/purser/purser/server/internal/projection"
)

// This file is about an object that a rule holds. Its one approval has the object's UID, as its revocation does.

const reasonWaitingForApproval = "WaitingForApproval"

func approvalOf(ctx context.Context, view *projection.View, object kube.Request) (*pb.Approval, error) {
	return projection.State[*pb.Approval](ctx, view, approval.Machine.Stream(string(object.UID)))
}

// refused reports whether an approval, which may be nil, will never let its object be served.
func refused(a *pb.Approval) bool {
	return fsm.In(a, approval.Rejected, approval.Expired, approval.Failed)
}

// refusal returns the reason and the message of a condition.
func refusal(a *pb.Approval) (reason, message string) {
	state := a.GetState()
	if a.GetRejecter() != nil {
		state += " by " + a.GetRejecter().GetName()
	}
	return "Approval" + a.GetState(), fmt.Sprintf("approval %s is %s: %s. To ask again, create another object",
		a.GetId(), state, cmp.Or(a.GetMessage(), "no reason was given"))
}

// showHeld says on the object why Purser does not serve it. It withdraws the request of an object that was deleted.
func (c *Controller) showHeld(ctx context.Context, o *open, a *pb.Approval) error {
	if o.gone {
		return c.withdraw(ctx, o.Request)
	}
	event := kube.RequestEvent{
		Key: "held", Time: a.GetCreateTime().AsTime(), Reason: "CertificateRevocationNeedsApproval",
		Message: fmt.Sprintf("a second person must approve this before %s: purser approve %s",
			a.GetExpireTime().AsTime().Format(time.RFC3339), a.GetId()),
	}
	reason := reasonWaitingForApproval
	if refused(a) {
		event = kube.RequestEvent{
			Key: "refused", Time: a.GetEndTime().AsTime(), Reason: "CertificateRevocationInvalid", Warning: true,
		}
		reason, event.Message = refusal(a)
	}
	want := o.Request
	want.Status.Conditions = slices.Clone(o.Status.Conditions)
	changed := meta.SetStatusCondition(&want.Status.Conditions, metav1.Condition{
		Type: conditionRevoked, Status: metav1.ConditionFalse, Reason: reason, Message: event.Message,
		LastTransitionTime: seconds(a.GetCreateTime()), ObservedGeneration: o.Generation,
	})
	if !changed {
		return nil
	}
	if err := c.source.PostRequestEvent(ctx, o.Request, event); err != nil && ctx.Err() == nil {
		c.log.Warn().Err(err).Str("object", o.Name).Msg("cannot post an Event")
	}
	if o.Status.RevocationTimestamp != nil {
		return nil // another controller has begun, and the status is its own
	}
	version, err := c.source.PutRequestStatus(ctx, want)
	if want.ResourceVersion = version; err == nil {
		o.Request = want
	}
	if apierrors.IsConflict(err) {
		return nil // the watch brings the newer version
	}
	return err
}

func (c *Controller) withdraw(ctx context.Context, object kube.Request) error {
	_, err := command.Command{Actor: actorOf(object), Decide: func(view *projection.View) ([]*pb.Record, error) {
		a, err := approvalOf(ctx, view, object)
		if a == nil || approval.Ended(a) {
			return nil, err
		}
		return []*pb.Record{approval.Reject(a, "the request object was deleted")}, nil
	}}.Submit(ctx, c.projection)
	return err
}

// cancelRefused ends the revocation of an object that Purser has observed, and may not serve. If another controller
// has replaced the signer, the revocation stays, and Purser goes on observing.
func (c *Controller) cancelRefused(ctx context.Context, a *pb.Approval) error {
	_, err := command.Command{Actor: projection.System, Decide: func(view *projection.View) ([]*pb.Record, error) {
		r, err := projection.State[*pb.Revocation](ctx, view, revocation.Machine.Stream(a.GetId()))
		if err != nil || r.GetCommitted() || revocation.Ended(r) {
			return nil, err
		}
		state, err := projection.State[*pb.Class](ctx, view, class.Machine.Stream(revocation.ClassID(r)))
		if err != nil {
			return nil, err
		}
		_, why := refusal(a)
		return revocation.Cancel(r, state, why)
	}}.Submit(ctx, c.projection)
	return err
}
