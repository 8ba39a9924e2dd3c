package rotation

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/class"
	"github.com/purser/purser/fsm/trust"
	pb "github.com/purser/purser/proto/purser/v1"
)

// Reasons for waits, beside those in package trust.
const (
	reasonWaitingForNode   = "WaitingForNode"
	reasonWaitingForHolder = "EndingAccess"
)

// checkPatience is how long the agents have to answer before the start. It outlasts two of their polls.
const checkPatience = 15 * time.Second

// Log reads the states that a rotation rests on. Each method returns nil for a stream with no records.
type Log interface {
	Block(id string) *pb.Block
	Pin(revocationID string) *pb.Revocation
	Class(id string) *pb.Class
}

// Prepare returns the step that needs no read of the cluster, or nil.
func Prepare(r *pb.Rotation) *fsm.Decision {
	if fsm.In(r, Cancelling) && r.GetPlan() == nil { // it has not started, so no node has anything to put back
		return end(r, eventFinishCancel, nil)
	}
	return nil
}

// Unconfigured decides for a rotation whose cluster is not in the config.
func Unconfigured(r *pb.Rotation) *fsm.Decision {
	switch {
	case fsm.In(r, Requested):
		return end(r, eventReject, &pb.RotationEvent{Message: "the cluster has left the config"})
	case fsm.In(r, Cancelling) && len(unrestored(r)) == 0:
		return end(r, eventFinishCancel, nil)
	}
	return fsm.Await(trust.ReasonClusterGone, fmt.Sprintf("cluster %s is not configured: bring it back", r.GetCluster()))
}

type decider struct {
	Cluster
	r     *pb.Rotation
	order *pb.RotationOrder
	log   Log
	now   time.Time
	// need is the first query that was asked, and has no answer yet.
	need *fsm.Decision
}

// Decide returns the next step of a rotation that has not ended. It sets the cluster's Ask itself.
func Decide(r *pb.Rotation, c Cluster, log Log, now time.Time) *fsm.Decision {
	d := &decider{Cluster: c, r: r, order: orderOf(r), log: log, now: now}
	d.Ask = func(query fsm.Query) fsm.Result {
		result, known := c.Seen[query]
		if !known && d.need == nil {
			d.need = fsm.Do(query)
		}
		return result
	}
	// A rule may have decided on an answer that is yet to come.
	decision := fsm.First(d.noteRelapse, d.keepOrder, d.noteReached, d.letLeave, d.advance, d.awaitNodes)
	return cmp.Or(d.need, decision)
}

func (d *decider) emit(name string, payload *pb.RotationEvent) *fsm.Decision {
	return fsm.Emit(event(d.r, name, payload))
}

func (d *decider) keepOrder() *fsm.Decision {
	if d.OwnCA.In(d.Orders.Current) && !d.Orders.Stale || fsm.In(d.r, Requested) && (d.Spec.Pods || d.Spec.Delegated) {
		return nil
	}
	order := class.NextOrder(d.Classes[0], d.Observation, d.Total.Certs, d.now)
	if order == nil || d.Total.Version == "" {
		return fsm.Await(trust.ReasonWaitingForAvailable, fmt.Sprintf(
			"there can be no order before ConfigMap %s is adopted: see purser class list", d.Spec.TotalBundleConfigMap))
	}
	step := fmt.Sprintf("rotation %s at %d", d.r.GetId(), d.r.GetUpdateTime().AsTime().UnixMicro())
	return fsm.Do(trust.WriteOrder{ConfigMap: d.Spec.OrderConfigMap(), Order: order, Step: step})
}

// report returns what a node's own key has signed about this run, or nil.
func (d *decider) report(node string) *pb.RotationReport {
	if a := d.agent(node); a != nil && a.GetRotation().GetRun() == d.order.GetRun() {
		return a.GetRotation()
	}
	return nil
}

func (d *decider) ordered(n *pb.RotationNode) pb.NodeStage {
	return cmp.Or(d.order.GetStages()[n.GetName()], d.order.GetStage())
}

// late returns the nodes that have not gone as far as the order says.
func (d *decider) late() []*pb.RotationNode {
	if fsm.In(d.r, Cancelling) {
		return unrestored(d.r)
	}
	return slices.DeleteFunc(present(d.r), func(n *pb.RotationNode) bool { return n.GetStage() >= d.ordered(n) })
}

// claim returns the event that a node's report asks for, or nil.
func (d *decider) claim(n *pb.RotationNode) *pb.RotationEvent {
	// After a restore of the log, a node may be ahead.
	report, stage := d.report(n.GetName()), d.ordered(n)
	if report.GetStage() < stage || (report.GetStage() == restore) != (stage == restore) {
		return nil
	}
	claim := &pb.RotationEvent{Node: n.GetName(), Stage: stage}
	switch stage {
	case prepare:
		claim.Keys = report.GetKeys()
	case reissue:
		claim.Answers = report.GetBefore()
	case prove:
		claim.Answers = report.GetAfter()
	default:
	}
	return claim
}

func (d *decider) noteRelapse() *fsm.Decision {
	for _, n := range present(d.r) {
		if count := d.report(n.GetName()).GetRelapses(); Committed(d.r) && count > n.GetRelapses() {
			return d.emit(eventRelapse, &pb.RotationEvent{Node: n.GetName(), Relapses: count, Risks: []*pb.Risk{{
				Reason: riskWayBack, Message: "A node was put back on the old CA for a while, so the holder may have got a " +
					"certificate of the new CA: run purser rotation start again.",
			}}})
		}
	}
	return nil
}

func (d *decider) noteReached() *fsm.Decision {
	var events []*pb.Record
	for _, n := range d.late() {
		if claim := d.claim(n); claim != nil && whyNotReached(d.r, claim) == "" {
			events = append(events, event(d.r, eventReach, claim))
		}
	}
	if len(events) == 0 {
		return nil
	}
	return fsm.Emit(events...)
}

func (d *decider) advance() *fsm.Decision {
	switch state := fsm.State(d.r.GetState()); {
	case state == Requested:
		return d.start()
	case len(d.late()) > 0:
		return nil
	case state == Dropping:
		return d.confirmRefusal()
	case state == Dropped:
		return fsm.First(d.expel, d.purge)
	case state == Started:
		return d.createCA()
	case state == Reissuing:
		return d.drop()
	case state == Switching:
		return d.prove()
	}
	return end(d.r, eventFinishCancel, nil)
}

func (d *decider) start() *fsm.Decision {
	fresh := func(a *trust.Agent) bool {
		// An agent that takes the order and says nothing of it is too old, or is not on a kubeadm node.
		return a.GetRotation().GetRun() == d.order.GetRun() ||
			a.GetSurvey() == nil && a.GetOrder() >= d.Orders.Current.GetCounter()
	}
	found := d.Check(fresh, d.r.GetMustEnd(), d.now)
	key, _ := d.Ask(trust.RotationKey{Run: d.order.GetRun()}).(trust.PublicKey)
	// The time runs from the order, since the server may have been down for a while.
	ordered := time.UnixMicro(int64(d.Orders.Current.GetCounter())) //nolint:gosec // it counts microseconds
	switch {
	case found.Plan != nil:
		return d.emit(eventStart, &pb.RotationEvent{Plan: found.Plan, ProbeKey: key})
	case found.Rejection == "" && d.now.Sub(ordered).Abs() < checkPatience:
		return fsm.Await(reasonWaitingForNode, "waiting for each agent to check its node")
	}
	return end(d.r, eventReject, &pb.RotationEvent{Message: cmp.Or(found.Rejection, found.Doubt)})
}

func (d *decider) createCA() *fsm.Decision {
	created := d.report(d.order.GetHelper()).GetCreated()
	if created == nil {
		return d.awaitHelper("make the new CA")
	}
	if why := whyUnfit(d.r, created); why != "" {
		return fsm.Await(reasonWaitingForNode, fmt.Sprintf("node %s: %s. Cancel, and start again", d.order.GetHelper(), why))
	}
	return d.emit(eventCreateCA, &pb.RotationEvent{NewCa: created})
}

func (d *decider) awaitHelper(task string) *fsm.Decision {
	return fsm.Await(reasonWaitingForNode, d.awaited(d.order.GetHelper(), task))
}

// awaited words the wait for a node.
func (d *decider) awaited(node, task string) string {
	text := fmt.Sprintf("waiting for node %s to %s", node, task)
	switch a := d.agent(node); {
	case a == nil:
		return text + ", and its agent has no valid report"
	case d.report(node).GetProblem() != "":
		return text + ": " + d.report(node).GetProblem()
	case a.GetError() != "":
		return text + ": " + a.GetError()
	}
	return text
}

var tasks = map[pb.NodeStage]string{
	prepare: "back up its files", reissue: "use its new certificates", confirm: "confirm that it is ready",
	fence: "drop the old CA from its API server and its kubelet", switchCA: "drop the old CA",
	prove: "prove that it refuses the old CA", restore: "put its files back",
}

func (d *decider) awaitNodes() *fsm.Decision {
	var waits []string
	for _, n := range d.late() {
		text := d.awaited(n.GetName(), tasks[d.ordered(n)])
		if claim := d.claim(n); claim != nil {
			text += ": " + whyNotReached(d.r, claim)
		}
		if problem := d.report(d.order.GetHelper()).GetProblem(); n == turn(d.r) && problem != "" && n != helper(d.r) {
			text += fmt.Sprintf(" (node %s: %s)", d.order.GetHelper(), problem)
		}
		waits = append(waits, text)
	}
	return fsm.Await(reasonWaitingForNode, list(waits))
}

// letLeave skips a control plane node once it can no longer serve. With access to etcd, its API server would let the
// old CA in.
func (d *decider) letLeave() *fsm.Decision {
	i := slices.IndexFunc(present(d.r), (*pb.RotationNode).GetLeaving)
	if i < 0 || fsm.In(d.r, Cancelling) {
		return nil
	}
	name, members := present(d.r)[i].GetName(), d.report(d.order.GetHelper()).GetEtcdMembers()
	serves := func(replica *pb.Replica) bool { return d.Spec.AgentAt(replica).Is(name) }
	var left []string
	if members == nil {
		return d.awaitHelper("list etcd's members")
	} else if slices.Contains(members.GetNames(), name) {
		left = append(left, "remove it from etcd (etcdctl member remove)")
	}
	if nodes, doubt := d.nodes(); nodes == nil || slices.Contains(nodes, name) {
		left = append(left, cmp.Or(doubt, "run kubectl delete node "+name))
	}
	if slices.ContainsFunc(d.APIServers.Replicas.GetReplicas(), serves) {
		left = append(left, "take its endpoint out of Purser's config, and reload")
	}
	if len(left) > 0 {
		return fsm.Await(reasonWaitingForNode, fmt.Sprintf("control plane node %s must leave first: %s", name, list(left)))
	}
	return d.emit(eventSkip, &pb.RotationEvent{Node: name})
}
