package block

import (
	"fmt"
	"slices"
	"time"

	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/class"
	"github.com/purser/purser/fsm/trust"
	pb "github.com/purser/purser/proto/purser/v1"
)

// This file gets the holder out of the kubelets. A kubelet asks the API server whom to let in, but remembers a yes for
// 5 minutes. A restart ends that and its sessions, and leaves its containers running.

const (
	// kubeletPatience outlasts the 10 seconds after which kubeadm's unit restarts a kubelet.
	kubeletPatience = time.Minute
	maxOpenNodes    = 50
)

func (d *decider) restartKubelets() *fsm.Decision {
	blocks := slices.DeleteFunc(d.in(Blocked), func(b *pb.Block) bool {
		return !b.GetTarget().GetKubelets() || b.GetKubeletsDone() && len(b.GetOpenNodes()) == 0
	})
	if len(blocks) == 0 {
		return nil
	}
	nodes, known := d.ask(trust.ListNodes{}).(trust.Names)
	if !known {
		d.waitf(reasonWaitingForKubelets, "%s", doubt(trust.ListNodes{}, d.ask(trust.ListNodes{})).Doubt)
		return d.need
	}
	nodes = slices.Clone(nodes)
	for _, a := range d.Agents { // the holder may have deleted a Node
		if a.Authenticated && a.GetAdmin() != nil {
			nodes = append(nodes, a.GetName())
		}
	}
	latest, open := latestEnforced(blocks), map[string]string{}
	nodes = slices.Compact(slices.Sorted(slices.Values(nodes)))
	for _, node := range nodes {
		lacking := slices.DeleteFunc(slices.Clone(blocks), func(b *pb.Block) bool {
			return slices.Contains(b.GetRestartedNodes(), node)
		})
		if len(lacking) == 0 {
			continue
		}
		step, cannot := d.restartKubelet(node, latest, lacking)
		if open[node] = cannot; cannot == "" {
			return step // one at a time
		}
	}
	var events []*pb.Record
	for _, b := range blocks {
		if left := openNodes(b, nodes, open); !b.GetKubeletsDone() || !slices.Equal(left, b.GetOpenNodes()) {
			events = append(events, event(b.GetId(), eventFinishKubelets, &pb.BlockEvent{Names: left}))
		}
	}
	return d.emit(events...)
}

func openNodes(b *pb.Block, nodes []string, why map[string]string) (left []string) {
	for _, node := range nodes {
		if !slices.Contains(b.GetRestartedNodes(), node) {
			left = append(left, fmt.Sprintf("%s (%s)", node, why[node]))
		}
	}
	if more := len(left) - maxOpenNodes; more > 0 {
		left = append(left[:maxOpenNodes], fmt.Sprintf("%d more", more))
	}
	return left
}

// restartKubelet returns the next step for one node, which is nil for a wait, or else why Purser can do no more there.
// Purser has no sentinel on a kubelet, so only a report that the node's key has signed counts.
func (d *decider) restartKubelet(node string, latest *pb.Block, lacking []*pb.Block) (_ *fsm.Decision, cannot string) {
	i := slices.IndexFunc(d.Agents, func(a trust.Agent) bool { return a.GetName() == node && a.Authenticated })
	if i < 0 || d.Agents[i].CannotRestartKubelet == nil {
		return nil, "it has no agent from purser node install"
	}
	agent, id := &d.Agents[i], fmt.Sprint("kubelet-", latest.GetEnforceTime().AsTime().UnixNano())
	switch request := requestTo(agent, id, d.Orders.Current.GetRestartKubelets()); {
	case slices.Contains(agent.GetRestartedKubelets(), id):
		var events []*pb.Record
		for _, b := range lacking {
			events = append(events, event(b.GetId(), eventRestartKubelet, &pb.BlockEvent{Names: []string{node}}))
		}
		return d.emit(events...), ""
	case agent.GetCannotRestartKubelet() != "":
		return nil, agent.GetCannotRestartKubelet()
	case request == nil:
		return d.writeOrder(latest.GetId(), func(order *pb.Order) {
			order.RestartKubelets = class.WithRequest(order.RestartKubelets, agent, id, "", d.now)
		}), ""
	case d.age(request) < kubeletPatience:
		d.waitf(reasonWaitingForKubelets, "waiting for agent %s to restart its kubelet", node)
		return nil, ""
	}
	return nil, "its agent has not seen a new kubelet"
}
