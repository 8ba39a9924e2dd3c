package class

import (
	"errors"
	"maps"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/trust"
	pb "github.com/purser/purser/proto/purser/v1"
)

// This file keeps the agents' order in step with the total bundle.

// requestLife is how long later orders repeat a request to end sessions.
const requestLife = 10 * time.Minute

// NextOrder returns the order for a total bundle with these CAs, without a counter, or nil if there can be none yet.
func NextOrder(c *pb.Class, o trust.Observation, total trust.Certs, now time.Time) *pb.Order {
	recent := func(requests []*pb.SessionRequest) []*pb.SessionRequest {
		return slices.DeleteFunc(slices.Clone(requests), func(request *pb.SessionRequest) bool {
			return now.Sub(request.GetTime().AsTime()).Abs() >= requestLife
		})
	}
	order := &pb.Order{
		Cluster: o.Spec.Cluster, PlatformCas: o.Spec.Delegated, Denials: o.Blocks.Denials,
		Rotation: o.OwnCA.Rotation, OwnCa: o.OwnCA.Standing,
		EndSessions:     recent(o.Orders.Current.GetEndSessions()),
		RestartKubelets: recent(o.Orders.Current.GetRestartKubelets()),
	}
	if o.Spec.Delegated {
		return order
	}
	roster := NewRoster(c, o)
	if !roster.complete {
		return nil
	}
	for _, ca := range total.Where(roster.Admits) {
		order.Cas = append(order.Cas, ca.Fingerprint)
	}
	slices.Sort(order.Cas)
	return order
}

// WithRequest adds a request, in place of the one that the agent has from the same class. class is empty for a block.
func WithRequest(all []*pb.SessionRequest, to *trust.Agent, id, class string, now time.Time) []*pb.SessionRequest {
	return append(slices.DeleteFunc(all, func(old *pb.SessionRequest) bool {
		return old.GetAgent() == to.ID && old.GetSignerClass() == class
	}), &pb.SessionRequest{Id: id, Agent: to.ID, SignerClass: class, Time: timestamppb.New(now)})
}

// KeepOrder decides to write the order if the cluster's is missing, stale or wrong, or returns nil.
func KeepOrder(c *pb.Class, o trust.Observation, now time.Time) *fsm.Decision {
	// A platform's namespace gets no new object unless an agent is there to read it.
	if o.Total.Version == "" || o.Spec.Delegated && len(o.Agents) == 0 {
		return nil
	}
	current, next := o.Orders.Current, NextOrder(c, o, o.Total.Certs, now)
	// A write for such a CA would overtake its revocation's own, which would then count as a second prune.
	leaving := func(ca string) bool { return o.Total.Certs.Has(ca) && beingPruned(o.Siblings, ca) }
	listed := slices.DeleteFunc(slices.Clone(current.GetCas()), leaving)
	if next == nil || current != nil && !o.Orders.Stale && o.OwnCA.In(current) &&
		slices.Equal(listed, next.GetCas()) && current.GetPlatformCas() == next.GetPlatformCas() {
		return nil
	}
	return fsm.Do(trust.WriteOrder{ConfigMap: o.Spec.OrderConfigMap(), Order: next})
}

// beingPruned reports whether the revocation that holds one of the classes has set out to prune the CA.
func beingPruned(classes []*pb.Class, fingerprint string) bool {
	return slices.ContainsFunc(classes, func(c *pb.Class) bool {
		s := Find(c, fingerprint)
		return Pruned(s) && !Revoked(s) && s.GetRevocation() == c.GetHolder()
	})
}

// WithOrder adds the order to a decision that edits the total bundle, and returns the decision.
func WithOrder(d *fsm.Decision, c *pb.Class, o trust.Observation, now time.Time) *fsm.Decision {
	if edit, ok := d.Effect.(trust.EditBundle); ok && edit.ConfigMap == o.Total.ConfigMap {
		kept := o.Total.Certs.Where(func(ca *trust.Cert) bool { return !edit.Drop.Has(ca.Fingerprint) })
		edit.Order = NextOrder(c, o, append(kept, edit.Add...), now)
		d.Effect = edit
	}
	return d
}

// Withdraw returns the records which bar all of a class's signers but keep from later orders.
func Withdraw(c *pb.Class, keep *pb.Certificate) []*pb.Record {
	var keys []string
	for _, s := range c.GetSigners() {
		key := s.GetCertificate().GetKeyId()
		if owns(c, key) && key != keep.GetKeyId() && !slices.Contains(c.GetWithdrawnKeys(), key) {
			keys = append(keys, key)
		}
	}
	if len(keys) == 0 {
		return nil
	}
	return []*pb.Record{Events(c.GetId()).event(eventWithdrawKeys, &pb.ClassEvent{KeyIds: keys})}
}

// Withdraws reports whether a record bars signers from later orders.
func Withdraws(r *pb.Record) bool { return fsm.Is(r, Machine, eventWithdrawKeys) }

// OrderFromLog returns an order that needs no read of the cluster, with the signers' certificates. An agent has the
// other CAs from its last order. classes has all that the cluster has had, and the first is configured by spec.
func OrderFromLog(spec trust.Spec, classes []*pb.Class) (*pb.Order, trust.Certs, error) {
	o := trust.Observation{Spec: spec, NamespaceUID: classes[0].GetNamespaceUid(), Former: classes[1:]}
	roster := NewRoster(classes[0], o)
	if !roster.complete {
		return nil, nil, errors.New("the cluster's CAs are the platform's, or Purser has never read them")
	}
	order := &pb.Order{Cluster: spec.Cluster}
	var signers trust.Certs
	for _, c := range classes {
		for _, s := range c.GetSigners() {
			if !Pruned(s) && c.GetNamespaceUid() == o.NamespaceUID {
				signers = append(signers, trust.ParseLogged(s.GetCertificate()).Where(roster.Admits)...)
			}
		}
		for _, ca := range c.GetBaseline().GetCas() {
			if roster.barred[ca.GetKeyId()] {
				delete(roster.others, ca.GetFingerprint())
			}
		}
		for _, s := range c.GetSigners() {
			if roster.barred[s.GetCertificate().GetKeyId()] {
				delete(roster.others, s.GetCertificate().GetFingerprint())
			}
		}
	}
	for _, signer := range signers {
		roster.others[signer.Fingerprint] = true
	}
	order.Cas = slices.Sorted(maps.Keys(roster.others))
	return order, signers, nil
}
