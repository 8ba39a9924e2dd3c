package orders

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/purser/purser/adapters/pki"
	"github.com/purser/purser/fsm/trust"
	pb "github.com/purser/purser/proto/purser/v1"
)

// maxEnded has room for the requests of all the classes of a cluster.
const maxEnded = 32

// Follower is what an agent knows of its orders. An agent keeps it on disk, as JSON.
type Follower struct {
	// Key and Cluster say whose orders count. The first order sets those that are empty.
	Key     string `json:"key"`
	Cluster string `json:"cluster"`
	// Signed is the last good order, and CAs has its certificates in PEM.
	Signed string `json:"order"`
	CAs    string `json:"cas"`
	// Standing is an encoded CAStanding with what earlier orders have retired. After a restore, Purser may not know that.
	Standing []byte `json:"standing,omitempty"`
	// Ended has the ids of the latest session requests that were carried out.
	Ended []string `json:"endedSessions"`
}

// Order returns the order in force, or nil.
func (f *Follower) Order() *pb.Order {
	order := &pb.Order{}
	if decode(orderHeader, f.Signed, order) != nil {
		return nil
	}
	if kept := (&pb.CAStanding{}); len(f.Standing) > 0 && proto.Unmarshal(f.Standing, kept) == nil {
		order.OwnCa = trust.MergeStanding(order.GetOwnCa(), kept)
	}
	return order
}

// FollowsBundle reports whether the agent is to trust whatever the total bundle holds: under delegated
// signing, and beside a server that sends no orders.
func (f *Follower) FollowsBundle() bool { return f.Key == "" || f.Order().GetPlatformCas() }

// Offer takes an order, and its certificates from those that came with it or from the last order.
// It returns why it has ignored the order.
func (f *Follower) Offer(signed string, with trust.Certs) error {
	order, current := f.Order(), f.Order()
	if signed != f.Signed {
		var err error
		if order, err = Open(signed); err == nil && f.Key != "" && f.Key != order.GetKey() {
			err = verify(signed, f.Key) // the old key hands over to the new one
		}
		switch {
		case err != nil:
			return err
		case f.Cluster != "" && order.GetCluster() != f.Cluster:
			return fmt.Errorf("it is for cluster %.128q", order.GetCluster())
		case current != nil && order.GetCounter() <= current.GetCounter():
			return ErrOlder
		}
	}
	held, _ := pki.ParseBundle(f.CAs)
	cas := slices.Concat(with, held).Where(func(ca *trust.Cert) bool {
		_, listed := slices.BinarySearch(order.GetCas(), ca.Fingerprint)
		return listed
	})
	if signed != f.Signed || len(cas) != len(held) {
		f.Standing, _ = proto.Marshal(current.GetOwnCa()) // it was decoded before
		f.Key, f.Cluster, f.Signed, f.CAs = order.GetKey(), order.GetCluster(), signed, pki.EncodeCerts(cas)
	}
	return nil
}

// ErrOlder is the answer to a replayed order, and to one that a later order has overtaken.
var ErrOlder = errors.New("it is older than the order in force")

// Requests returns the ids of the session requests for an agent that it has not carried out.
func (f *Follower) Requests(agentID string) (ids []string) {
	for _, request := range f.Order().GetEndSessions() {
		if cmp.Or(request.GetAgent(), agentID) == agentID && !slices.Contains(f.Ended, request.GetId()) {
			ids = append(ids, request.GetId())
		}
	}
	return ids
}

// NoteEnded records that the requests were carried out.
func (f *Follower) NoteEnded(ids []string) {
	f.Ended = slices.Concat(f.Ended, ids)
	f.Ended = f.Ended[max(0, len(f.Ended)-max(maxEnded, len(f.Order().GetEndSessions()))):]
}
