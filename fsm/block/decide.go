package block

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/class"
	"github.com/purser/purser/fsm/trust"
	pb "github.com/purser/purser/proto/purser/v1"
)

// Reasons for waits, beside those in package trust.
const (
	reasonWaitingForAdmin    = "WaitingForAdminKubeconfig"
	reasonWaitingForSecret   = "WaitingForSecret"
	reasonWaitingForKubelets = "WaitingForKubelets"
)

// Observation is a snapshot of the cluster's first class, with the logged states that bear on its blocks.
type Observation struct {
	trust.Observation
	// Specs and Classes are in the order of the config.
	Specs   []trust.Spec
	Classes []*pb.Class
	// Open has the list's blocks.
	Open []*pb.Block
}

// Prepare returns the list's decision that needs no snapshot of the cluster, or nil. list is nil if it has no records.
func Prepare(list *pb.BlockList, open []*pb.Block, configured bool, now time.Time) *fsm.Decision {
	var events []*pb.Record
	for _, b := range open {
		// A credential ends by the replicas' clocks, so that is left to Decide.
		t := b.GetTarget()
		if byName := t.GetKind() == User && !t.GetKubelets(); due(b, now) && (!configured || byName) {
			events = append(events, end(b, eventExpire, "")...)
		} else if wait := list.GetWait(); wait != nil && !Settled(b) && b.GetWait().GetMessage() != wait.GetMessage() {
			shared := &pb.Record_Wait{Wait: &pb.Wait{Reason: wait.GetReason(), Message: wait.GetMessage()}}
			events = append(events, &pb.Record{Stream: Machine.Stream(b.GetId()), Event: fsm.EventWait, Payload: shared})
		}
	}
	switch {
	case len(events) > 0:
		return fsm.Emit(events...)
	case list == nil, !configured && len(open) == 0:
		return &fsm.Decision{}
	case !configured:
		return fsm.Await(trust.ReasonClusterGone, fmt.Sprintf(
			"cluster %s is not configured: if that is for good, lift its blocks", list.GetId()))
	}
	return nil
}

// due reports whether the block's time is up, by this clock.
func due(b *pb.Block, now time.Time) bool {
	t := b.GetTarget()
	if t.GetKind() == Sessions {
		return Settled(b)
	}
	return t.GetUntil() != nil && now.After(t.GetUntil().AsTime())
}

// Watching reports whether the next step needs the sentinels of the last.
func Watching(open []*pb.Block) bool {
	return slices.ContainsFunc(open, func(b *pb.Block) bool { return fsm.In(b, Enforced) })
}

// Decide returns the list's next step, where Prepare had none.
func Decide(list *pb.BlockList, o Observation, now time.Time) *fsm.Decision {
	if o.NamespaceUID == "" && len(o.Open) > 0 {
		return fsm.Await(trust.ReasonClusterGone, o.NoNamespace())
	}
	d := &decider{Observation: o, list: list, now: now}
	return fsm.First(
		d.accept, d.replaceAdmin, d.keepOrder, d.publish, d.endSessions, d.enforce, d.restartKubelets,
		d.deleteSecrets, d.proveAgain, d.expire, d.rest,
	)
}

// decider's rules return only progress. One that must wait notes that and returns nil, so that it holds up no other.
type decider struct {
	Observation
	list  *pb.BlockList
	now   time.Time
	waits []*pb.Wait
	// need is the first query that was asked, and has no answer yet.
	need *fsm.Decision
}

func (d *decider) ask(query fsm.Query) fsm.Result {
	result, known := d.Seen[query]
	if !known && d.need == nil {
		d.need = fsm.Do(query)
	}
	return result
}

func (d *decider) waitf(reason, format string, args ...any) {
	d.waits = append(d.waits, &pb.Wait{Reason: reason, Message: fmt.Sprintf(format, args...)})
}

// patient allows the replicas more time only once a wait is logged, so that the first wait is reported quickly.
func (d *decider) patient() bool { return d.list.GetWait() != nil }

func (d *decider) in(state fsm.State) []*pb.Block {
	return slices.DeleteFunc(slices.Clone(d.Open), func(b *pb.Block) bool { return !fsm.In(b, state) })
}

func (d *decider) replicas() []*pb.Replica { return trust.KubeAPIServers(d.APIServers.Replicas) }

// emit returns the query that is still needed, or else the events, or nil if there are none.
func (d *decider) emit(events ...*pb.Record) *fsm.Decision {
	if d.need != nil || len(events) == 0 {
		return d.need
	}
	return fsm.Emit(append(events, record(ListMachine.Stream(d.list.GetId()), eventAdvance, nil))...)
}

func (d *decider) accept() *fsm.Decision {
	cluster := Cluster{Specs: d.Specs, Classes: d.Classes, Seen: &d.Observation.Observation, Ask: d.ask}
	var events []*pb.Record
	for _, b := range d.in(Requested) {
		if b.GetAccepted() {
			continue
		}
		switch ruling := cluster.Rule(b.GetTarget(), d.now); {
		case ruling.Rejection != "":
			events = append(events, end(b, eventReject, ruling.Rejection)...)
		case ruling.Doubt != "":
			d.waitf(trust.ReasonWaitingForAvailable, "%s", ruling.Doubt)
		default:
			events = append(events, event(b.GetId(), eventAccept, &pb.BlockEvent{ReplaceAdmin: ruling.ReplaceAdmin}))
		}
	}
	return d.emit(events...)
}

func (d *decider) replaceAdmin() *fsm.Decision {
	for _, b := range d.in(Requested) {
		if !b.GetReplacingAdmin() {
			continue
		}
		var users, late []string
		for _, replica := range d.replicas() {
			a := d.AgentOf(replica)
			if a != nil && a.GetAdmin().GetName() != b.GetTarget().GetUser() {
				users = append(users, a.GetAdmin().GetName())
				continue
			}
			why := "see purser doctor"
			if a != nil {
				why = cmp.Or(a.GetCannotReplaceAdmin(), a.GetError(), why)
			}
			late = append(late, fmt.Sprintf("replica %s (%s)", trust.ReplicaName(replica), why))
		}
		if len(late) == 0 {
			return d.emit(event(b.GetId(), eventReplaceAdmin, &pb.BlockEvent{Names: users}))
		}
		d.waitf(reasonWaitingForAdmin, "%s is not denied until admin.conf is replaced by the agent of %s",
			Name(b.GetTarget()), strings.Join(late, " and of "))
	}
	return nil
}

func (d *decider) orderIsCurrent() bool {
	equal := func(a, b *pb.Denial) bool { return proto.Equal(a, b) }
	return slices.EqualFunc(d.Orders.Current.GetDenials(), d.Blocks.Denials, equal) &&
		(len(d.Blocks.Denials) == 0 || !d.Orders.Stale)
}

// writeOrder decides to write the next order, for a block's sake. amend may be nil.
func (d *decider) writeOrder(block string, amend func(*pb.Order)) *fsm.Decision {
	order := class.NextOrder(d.Classes[0], d.Observation.Observation, d.Total.Certs, d.now)
	if order == nil || d.Total.Version == "" {
		d.waitf(trust.ReasonWaitingForAvailable, "there can be no order before ConfigMap %s is adopted: "+
			"see purser class list", d.Spec.TotalBundleConfigMap)
		return nil
	}
	if amend != nil {
		amend(order)
	}
	return fsm.Do(trust.WriteOrder{ConfigMap: d.Spec.OrderConfigMap(), Order: order, Step: "block " + block})
}

func (d *decider) keepOrder() *fsm.Decision {
	if d.orderIsCurrent() {
		return nil
	}
	was, now := d.Orders.Current.GetDenials(), d.Blocks.Denials
	for len(was) > 0 && len(now) > 0 && proto.Equal(was[0], now[0]) {
		was, now = was[1:], now[1:]
	}
	if changed := slices.Concat(was, now); len(changed) > 0 {
		return d.writeOrder(changed[0].GetBlock(), nil)
	}
	return d.writeOrder("", nil)
}

func (d *decider) publish() *fsm.Decision {
	var events []*pb.Record
	current := d.orderIsCurrent()
	for _, b := range d.in(Requested) {
		t := b.GetTarget()
		if b.GetAccepted() && !b.GetReplacingAdmin() &&
			(ordered(t) && current || t.GetKind() == Sessions || t.GetKind() == TokenSecret && d.secretIsGone(t)) {
			events = append(events, event(b.GetId(), eventPublish, nil))
		}
	}
	return d.emit(events...)
}

func (d *decider) rest() *fsm.Decision {
	const maxShown = 3
	if len(d.waits) == 0 {
		return &fsm.Decision{RestUntil: d.nextReconcile()}
	}
	var messages []string
	for _, wait := range d.waits {
		if len(messages) < maxShown && !slices.Contains(messages, wait.GetMessage()) {
			messages = append(messages, wait.GetMessage())
		}
	}
	return fsm.Await(d.waits[0].GetReason(), strings.Join(messages, "; "))
}

func (d *decider) nextReconcile() time.Time {
	if len(d.Open) == 0 {
		return time.Time{}
	}
	next := d.now.Truncate(reconcileEvery).Add(reconcileEvery)
	for _, b := range d.Open {
		// A replica tells its time to the second.
		if at := b.GetTarget().GetUntil().AsTime().Add(time.Second); at.After(d.now) && at.Before(next) {
			next = at
		}
	}
	return next
}
