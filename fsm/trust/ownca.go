package trust

import (
	"bytes"
	"cmp"
	"slices"

	"google.golang.org/protobuf/proto"

	pb "github.com/purser/purser/proto/purser/v1"
)

// OwnCA is what rotations of the cluster's own CA put into each order. Both fields may be nil.
type OwnCA struct {
	Rotation *pb.RotationOrder
	Standing *pb.CAStanding
}

// Or keeps what Purser's own order has and the log has lost, as in a restore. order may be nil.
func (o OwnCA) Or(order *pb.Order) OwnCA {
	o.Standing = MergeStanding(o.Standing, order.GetOwnCa())
	return o
}

// MergeStanding keeps all that either has retired. The current CA is next's, unless known has retired that.
func MergeStanding(next, known *pb.CAStanding) *pb.CAStanding {
	if next == nil || known == nil {
		return cmp.Or(next, known)
	}
	ahead, behind := next, known
	if current, err := ParseCert(next.GetCurrent()); err == nil && slices.Contains(known.GetRetired(), current.KeyID) {
		ahead, behind = known, next
	}
	merged := &pb.CAStanding{
		Current: ahead.GetCurrent(), Retired: slices.Clone(known.GetRetired()), Chain: slices.Clone(ahead.GetChain()),
	}
	for _, key := range next.GetRetired() {
		if !slices.Contains(merged.Retired, key) {
			merged.Retired = append(merged.Retired, key)
		}
	}
	for _, cross := range behind.GetChain() {
		same := func(der []byte) bool { return bytes.Equal(der, cross) }
		if len(merged.Chain) < MaxIntermediates && !slices.ContainsFunc(merged.Chain, same) {
			merged.Chain = append(merged.Chain, cross)
		}
	}
	return merged
}

// In reports whether the order has exactly this.
func (o OwnCA) In(order *pb.Order) bool {
	return proto.Equal(o.Rotation, order.GetRotation()) && proto.Equal(o.Standing, order.GetOwnCa())
}

// Admits reports whether an HTTP status shows that a server has accepted a client certificate. That holds only
// for a server that answers 401 to one that it does not trust.
func Admits(status int32) bool { return status/100 == 2 || status == 403 }

// RotationKey is a query for the public key of Purser's probes in a run. Its result is PublicKey.
type RotationKey struct{ Run string }

func (RotationKey) String() string { return "make the key of the probes" }

// Query implements fsm.Query.
func (RotationKey) Query() {}

// PublicKey is in PKIX form.
type PublicKey []byte

// Result marks PublicKey as a query's result.
func (PublicKey) Result() {}

// PresentProbes is a query that presents a run's probes to each replica, or else to one node's kubelet. Its result is
// Statuses.
type PresentProbes struct {
	Run string
	CA  *pb.NewCA
	// Kubelet is a host:port of the Node, beside those in its status. It may be empty.
	Node, Kubelet string
}

func (PresentProbes) String() string { return "present a certificate of each CA" }

// Query implements fsm.Query.
func (PresentProbes) Query() {}

// Statuses is the result of PresentProbes.
type Statuses []*pb.ServerAnswer

// Result marks Statuses as a query's result.
func (Statuses) Result() {}
