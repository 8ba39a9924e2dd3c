package revocation

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/class"
	"github.com/purser/purser/fsm/trust"
	pb "github.com/purser/purser/proto/purser/v1"
)

// Errors of the commands below.
var (
	errFinished  = errors.New("it has ended")
	ErrCommitted = errors.New("the signer is being replaced, so this can no longer be cancelled")
	ErrPruned    = errors.New("it has already pruned the old signers, and nothing skips the proof")
)

// ClassID returns the id of the class that a revocation is for.
func ClassID(r *pb.Revocation) string { return trust.ClassID(r.GetCluster(), r.GetSignerClass()) }

// Request returns the events that create a revocation. c is the class's state, or nil.
func Request(id string, request *pb.RevocationRequest, c *pb.Class) []*pb.Record {
	classEvents := class.Events(trust.ClassID(request.GetCluster(), request.GetSignerClass()))
	payload := &pb.RevocationEvent{Request: request, RequestedNamespaceUid: c.GetNamespaceUid()}
	return append(classEvents.Enqueue(c, id), event(id, eventRequest, payload))
}

// Observing marks the request among the events as that of an object which another controller serves, unless observed
// is nil.
func Observing(observed *pb.Observed, events []*pb.Record) []*pb.Record {
	for _, r := range events {
		if r.GetRevocation().GetRequest() != nil {
			r.GetRevocation().Observed = observed
		}
	}
	return events
}

// Observe returns the events that bring r up to what its request object shows. observed is nil if Purser serves that.
func Observe(r *pb.Revocation, observed *pb.Observed) []*pb.Record {
	switch {
	case Machine.Final(fsm.State(r.GetState())) || proto.Equal(observed, r.GetObserved()):
		return nil
	case observed == nil:
		return []*pb.Record{event(r.GetId(), eventServe, nil)}
	}
	return []*pb.Record{event(r.GetId(), eventObserve, &pb.RevocationEvent{Observed: observed})}
}

// InheritReport returns the events that have r check the report of success on an object whose revocation it superseded.
func InheritReport(r *pb.Revocation, observed *pb.Observed) []*pb.Record {
	if !fsm.In(r, holding...) || !observed.GetReportedRevoked() || report(r) != nil {
		return nil
	}
	return []*pb.Record{event(r.GetId(), eventInheritReport, &pb.RevocationEvent{Observed: observed})}
}

// Split yields the id and the request of each class's revocation, starting with that of signer_class.
func Split(id string, request *pb.RevocationRequest) iter.Seq2[string, *pb.RevocationRequest] {
	return func(yield func(string, *pb.RevocationRequest) bool) {
		all := append([]string{request.GetSignerClass()}, request.GetWithClasses()...)
		for i, name := range all {
			own, ownID := proto.CloneOf(request), id
			if own.SignerClass, own.WithClasses = name, slices.Concat(all[:i], all[i+1:]); i > 0 {
				ownID += "." + name
			}
			if !yield(ownID, own) {
				return
			}
		}
	}
}

// RequestUnknown returns the events of a revocation that is rejected at once, since its class is not among known.
func RequestUnknown(id string, request *pb.RevocationRequest, known []string) []*pb.Record {
	name := fmt.Sprintf("%.128s", cmp.Or(request.GetSignerClass(), "(none)"))
	return []*pb.Record{
		event(id, eventRequest, &pb.RevocationEvent{Request: &pb.RevocationRequest{
			Cluster: request.GetCluster(), SignerClass: name,
			Campaign: request.GetCampaign(), CampaignRequester: request.GetCampaignRequester(),
		}}),
		event(id, eventReject, &pb.RevocationEvent{
			Code: conditionKinds[signerClassValid].reasonWhileFalse,
			Message: fmt.Sprintf("cluster %q has no signer class %q: it has %s",
				request.GetCluster(), name, strings.Join(known, ", ")),
		}),
	}
}

// RequestRefused returns the events of a revocation that is rejected at once, since it has no approval.
func RequestRefused(id string, request *pb.RevocationRequest, code, message string) []*pb.Record {
	return []*pb.Record{
		event(id, eventRequest, &pb.RevocationEvent{Request: request}),
		event(id, eventReject, &pb.RevocationEvent{Code: code, Message: message}),
	}
}

// Forces reports whether a record moves a revocation to the emergency order.
func Forces(r *pb.Record) bool { return fsm.Is(r, Machine, eventForce) }

// Serves reports whether a record has Purser drive a revocation that it has only observed.
func Serves(r *pb.Record) bool { return fsm.Is(r, Machine, eventServe) }

// Rejects reports whether a record ends a revocation before it has started.
func Rejects(r *pb.Record) bool { return fsm.Is(r, Machine, eventReject) }

// Force returns the events that move r to the emergency order: none if it is there already.
func Force(r *pb.Revocation, reason string) ([]*pb.Record, error) {
	switch {
	case Machine.Final(fsm.State(r.GetState())):
		return nil, fmt.Errorf("%w as %s", errFinished, r.GetState())
	case InEmergency(r):
		return nil, nil
	case r.GetPruned():
		return nil, ErrPruned
	}
	return []*pb.Record{event(r.GetId(), eventForce, &pb.RevocationEvent{Message: reason})}, nil
}

// Cancel returns the events that end r and free its class c: none if it was cancelled before.
func Cancel(r *pb.Revocation, c *pb.Class, reason string) ([]*pb.Record, error) {
	name := eventCancel
	switch state := fsm.State(r.GetState()); {
	case state == Cancelled || state == Abandoned:
		return nil, nil
	case Machine.Final(state):
		return nil, fmt.Errorf("%w as %s", errFinished, state)
	case r.GetClusterGone():
		name = eventAbandon
	case r.GetCommitted():
		return nil, ErrCommitted
	}
	return []*pb.Record{
		event(r.GetId(), name, &pb.RevocationEvent{Message: reason}),
		class.Events(ClassID(r)).Leave(c, r.GetId()),
	}, nil
}
