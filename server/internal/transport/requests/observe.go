package requests

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"
	corev1 "k8s.io/api/core/v1"

	"github.com/purser/purser/adapters/kube"
	"github.com/purser/purser/adapters/pki"
	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/class"
	"github.com/purser/purser/fsm/revocation"
	"github.com/purser/purser/fsm/trust"
	pb "github.com/purser/purser/proto/purser/v1"
	"github.com/purser/purser/server/internal/command"
	"github.com/purser/purser/server/internal/config"
	"github.com/purser/purser/server/internal/projection"
)

// This file decides who serves an object, and logs what HyperShift's controller says of the objects that it serves.

// server is who serves the namespace's objects. Its zero value is Purser.
type server struct {
	// why says why Purser only observes.
	why string
	// doubt is set if that is because Purser cannot tell.
	doubt error
}

func (s *server) isAnother() bool { return s.why != "" && s.doubt == nil }

// whoServes looks at most once in a pass.
func (c *Controller) whoServes(ctx context.Context) *server {
	if c.server != nil {
		return c.server
	}
	c.server = &server{}
	switch c.mode {
	case config.DriveRequests:
	case config.ObserveRequests:
		c.server.why = "the config says requests: observe"
	default:
		switch found, err := c.source.HasPKIOperator(ctx); {
		case err != nil:
			c.server.why, c.server.doubt = fmt.Sprintf("it cannot read Deployment %s (%v)", kube.PKIOperator, err), err
		case found:
			c.server.why = "the namespace has Deployment " + kube.PKIOperator
		}
	}
	return c.server
}

// needsProof reports whether HyperShift's controller has finished a request while Purser was not looking.
func (c *Controller) needsProof(ctx context.Context, object kube.Request) bool {
	stream := c.projection.Peek(class.Machine.Stream(trust.ClassID(c.cluster, object.Spec.SignerClass)))
	state, _ := stream.Snapshot.(*pb.Class)
	at := object.Status.RevocationTimestamp
	return at != nil && revocation.Unproven(state, at.Time, time.Now()) && c.whoServes(ctx).why != ""
}

// observe logs each change in who serves the object and, unless that is Purser, in its status.
func (c *Controller) observe(ctx context.Context, o *open, r *pb.Revocation) (changed bool, err error) {
	object, observed := o.sighting, r.GetObserved()
	// Once a controller has begun, the object stays its own, even if its Deployment is gone for a time.
	begun := observed != nil && (observed.GetRevocationTime() != nil || object.Status.RevocationTimestamp != nil)
	switch {
	case c.mode == config.DriveRequests || object.gone && observed == nil:
		observed = nil
	case begun || object.gone:
		observed = c.observed(ctx, object, observed)
	case c.whoServes(ctx).why == "", observed == nil && !c.server.isAnother():
		observed = nil
	default:
		observed = c.observed(ctx, object, &pb.Observed{Why: c.server.why})
	}
	if observed == nil && r.GetObserved() != nil {
		if held, err := c.takeOver(ctx, o); !held || err != nil {
			return true, err
		}
		observed = c.observed(ctx, object, r.GetObserved())
	}
	if proto.Equal(observed, r.GetObserved()) {
		return false, nil
	}
	return true, c.update(ctx, r.GetId(), revocation.Observe, observed)
}

// takeOver has Purser serve an object that it has only observed, unless a rule holds that.
func (c *Controller) takeOver(ctx context.Context, o *open) (isHeld bool, _ error) {
	id := string(o.UID)
	_, err := command.Command{
		Actor: actorOf(o.Request), Approval: id,
		Decide: func(view *projection.View) ([]*pb.Record, error) {
			current, err := projection.State[*pb.Revocation](ctx, view, revocation.Machine.Stream(id))
			return revocation.Observe(current, nil), err
		},
	}.Submit(ctx, c.projection)
	held, isHeld := errors.AsType[*command.Held](err)
	if !isHeld {
		return false, err
	}
	if err := c.showHeld(ctx, o, held.Approval); err != nil || !refused(held.Approval) {
		return true, err
	}
	return true, c.cancelRefused(ctx, held.Approval)
}

// passReportOn has the revocation that superseded an observed one check the object's report of success.
func (c *Controller) passReportOn(ctx context.Context, object sighting, chain []fsm.Stream) error {
	first, _ := chain[0].Snapshot.(*pb.Revocation)
	last, _ := chain[len(chain)-1].Snapshot.(*pb.Revocation)
	if first == last || first.GetObserved() == nil || !complete(object.Status) {
		return nil
	}
	return c.update(ctx, last.GetId(), revocation.InheritReport, c.observed(ctx, object, first.GetObserved()))
}

func (c *Controller) update(
	ctx context.Context, id string, decide func(*pb.Revocation, *pb.Observed) []*pb.Record, observed *pb.Observed,
) error {
	_, err := command.Command{Actor: projection.System, Decide: func(view *projection.View) ([]*pb.Record, error) {
		current, err := projection.State[*pb.Revocation](ctx, view, revocation.Machine.Stream(id))
		return decide(current, observed), err
	}}.Submit(ctx, c.projection)
	return err
}

// observed adds an object's status to what is known. Nothing that was seen is taken back.
func (c *Controller) observed(ctx context.Context, object sighting, known *pb.Observed) *pb.Observed {
	o, status := proto.CloneOf(known), object.Status
	o.CreateTime, o.Deleted = timestamppb.New(object.CreationTimestamp.Time), object.gone
	o.ReportedRevoked = o.GetReportedRevoked() || complete(status)
	if at := status.RevocationTimestamp; at != nil {
		o.RevocationTime = cmp.Or(o.GetRevocationTime(), fsm.Timestamp(at.Time))
	}
	if o.GetPreviousSigner() != nil || status.PreviousSigner == nil {
		return o
	}
	// The dates find the targets too, so a Secret that cannot be read holds nothing up.
	if secret, err := c.source.GetSecret(ctx, status.PreviousSigner.Name); err == nil {
		if certs := pki.FindCerts(secret.Data[corev1.TLSCertKey]); len(certs) > 0 && certs[0].CanSign() {
			o.PreviousSigner = certs[0].Proto()
		}
	}
	return o
}

// observedEventOf returns the Event for a record that adds to what HyperShift's own Events say.
func observedEventOf(r *pb.Record) (kube.RequestEvent, bool) {
	event, _ := eventOf(r)
	if contradiction := r.GetRevocation().GetReportCheck().GetContradiction(); contradiction != "" {
		event.Reason, event.Message, event.Warning = "CertificateRevocationDisputed", contradiction, true
		return event, true
	}
	event.Reason = "CertificateRevocationProven"
	return event, r.GetToState() == string(revocation.Revoked)
}
