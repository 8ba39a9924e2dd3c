package block

import (
	"fmt"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/trust"
	pb "github.com/purser/purser/proto/purser/v1"
)

// The limits of one cluster. Its blocks travel in one ConfigMap, and an API server compiles them all at each change.
const (
	MaxBlocks = 2000
	maxBytes  = 400 << 10
)

// Room returns an error if a cluster's open blocks leave no room for more.
func Room(open []*pb.Block, more ...*pb.Block) error {
	const overhead = 16
	const wayOut = "lift those that are no longer needed (see purser block list --state Blocked), " +
		"or revoke the class of their credentials"
	all, size := slices.Concat(open, more), 0
	for _, b := range all {
		size += overhead + len(b.GetId()) + proto.Size(b.GetTarget())
	}
	switch {
	case len(all) > MaxBlocks:
		return fmt.Errorf("the cluster has %d blocks, and the limit is %d: %s", len(open), MaxBlocks, wayOut)
	case size > maxBytes:
		return fmt.Errorf("the names and ids of the cluster's %d blocks have reached the limit of %d KiB: %s",
			len(open), maxBytes>>10, wayOut)
	}
	return nil
}

// Request returns the events that create a block with the id, cluster, target, reason and incident of b.
func Request(b *pb.Block, ruling Ruling) []*pb.Record {
	request := event(b.GetId(), eventRequest, &pb.BlockEvent{
		Cluster: b.GetCluster(), Target: b.GetTarget(), Message: b.GetReason(), Incident: b.GetIncident(),
	})
	if ruling.Rejection != "" {
		return []*pb.Record{request, event(b.GetId(), eventReject, &pb.BlockEvent{Message: ruling.Rejection})}
	}
	events := []*pb.Record{request, listEvent(b.GetCluster(), eventAdd, b.GetId())}
	if ruling.Doubt == "" {
		events = append(events, event(b.GetId(), eventAccept, &pb.BlockEvent{ReplaceAdmin: ruling.ReplaceAdmin}))
	}
	return events
}

// Rejects reports whether a record ends a block before it has denied anything.
func Rejects(r *pb.Record) bool { return fsm.Is(r, Machine, eventReject) }

func end(b *pb.Block, name, message string) []*pb.Record {
	return []*pb.Record{
		event(b.GetId(), name, &pb.BlockEvent{Message: message}), listEvent(b.GetCluster(), eventRemove, b.GetId()),
	}
}

// Lift returns the events that end a block: none if it was lifted before.
func Lift(b *pb.Block, reason string) ([]*pb.Record, error) {
	switch {
	case fsm.In(b, Lifted):
		return nil, nil
	case Ended(b):
		return nil, fmt.Errorf("it has ended as %s", b.GetState())
	}
	return end(b, eventLift, reason), nil
}

// AcceptUnseen returns the events that let an order for delivery by hand have the blocks which Purser could not check
// against the cluster. It leaves out admin.conf, since no agent could say whether it has been replaced.
func AcceptUnseen(open []*pb.Block) (events []*pb.Record) {
	for _, b := range open {
		if t := b.GetTarget(); !b.GetAccepted() && ordered(t) && t.GetUser() != kubeadmAdmin {
			events = append(events, event(b.GetId(), eventAccept, nil))
		}
	}
	return events
}

// Covering returns the open block that denies at least as much as the target, or nil.
func Covering(open []*pb.Block, t *pb.BlockTarget) *pb.Block {
	for _, b := range open {
		has := b.GetTarget()
		lasts := has.GetUntil() == nil || t.GetUntil() != nil && !has.GetUntil().AsTime().Before(t.GetUntil().AsTime())
		if has.GetKind() == t.GetKind() && has.GetId() == t.GetId() && has.GetUser() == t.GetUser() && lasts &&
			has.GetServiceAccountUid() == t.GetServiceAccountUid() && (!has.GetReadsNoLeaves() || t.GetReadsNoLeaves()) &&
			(has.GetLogin() || !t.GetLogin()) && (has.GetKubelets() || !t.GetKubelets()) && t.GetKind() != Sessions {
			return b
		}
	}
	return nil
}

// Bars reports whether an open block keeps Purser from issuing a credential to a user.
func Bars(b *pb.Block, cluster string, wanted *pb.Credential) bool {
	t := b.GetTarget()
	return t.GetKind() == User && t.GetUser() == wanted.GetUser() &&
		(b.GetCluster() == cluster || t.GetLogin() && wanted.GetMember())
}

// OfCredential returns the target for a credential that Purser has issued. One with no id can only be denied by name.
func OfCredential(issued *pb.Credential) *pb.BlockTarget {
	t := &pb.BlockTarget{
		Kind: Credential, Id: issued.GetId(), User: issued.GetUser(), Groups: issued.GetGroups(), Until: issued.GetNotAfter(),
	}
	if issued.GetId() == "" {
		const skew = 5 * time.Minute // a user's block ends by Purser's clock
		t.Kind, t.Until = User, timestamppb.New(issued.GetNotAfter().AsTime().Add(skew))
	}
	return t
}

// InMasters reports whether no authorizer is asked about the target.
func InMasters(t *pb.BlockTarget) bool { return slices.Contains(t.GetGroups(), trust.Masters) }
