package machine

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/purser/purser/adapters/pki"
	"github.com/purser/purser/agent/rotate"
	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/block"
	"github.com/purser/purser/fsm/rotation"
	"github.com/purser/purser/fsm/trust"
	pb "github.com/purser/purser/proto/purser/v1"
)

// This file is the simulation's part for the rotation of a kubeadm cluster's own CA.

// nodes is a kubeadm cluster whose agents act between Purser's steps.
type nodes struct {
	*kubeadm
	// rested has what each agent saw at its last turn, if that turn changed nothing.
	rested map[*kubeNode]string
	// orphaned has the rotations whose start or end a restore has lost. The manual forbids such a restore: the
	// cluster must go on working, and no result may be false, but the rotation need not finish.
	orphaned []string
}

func (s *simulation) setUpKubeadm(t *testing.T, seed uint64, more []string) {
	k := installKubeadm(t, seed, more...)
	s.world, s.kubeadm, s.agents = k.world, &nodes{kubeadm: k, rested: map[*kubeNode]string{}}, 3
	k.purge, k.agentsLast = s.checkPurge, true
}

// issue returns a certificate as the first node's controller manager signs it now.
func (k *nodes) issue(group string) []byte {
	manager := k.nodes[0].running[rotate.ControllerManager]
	ca, err := pki.ParsePair(manager.caCert, manager.caKey)
	if err != nil { // it is restarting
		return nil
	}
	cert, _ := k.nodes[0].issue(ca, map[string]string{trust.Masters: "root", "admins": "dave"}[group], group)
	return cert
}

// signRequest signs the CSR that a holder has approved for itself.
func (s *simulation) signRequest(l *leaking) {
	if cert := s.kubeadm.issue("admins"); cert != nil && l.requested {
		l.loot, l.requested, l.settledIn = append(l.loot, stolen{"a certificate from a CSR", cert}), false, true
	}
}

// checkPurge deletes the holders' CSRs. One who is still in asks again at once.
func (s *simulation) checkPurge() {
	for _, l := range s.leaks {
		l.requested = l.requested && l.canWrite()
	}
}

// runNodes gives each agent a turn, in any order of progress, and checks that the cluster works.
func (s *simulation) runNodes() {
	k := s.kubeadm
	if k == nil {
		return
	}
	var acted bool
	for _, n := range k.nodes {
		if n.agentDead || !s.calm && s.oneIn(3) {
			continue
		}
		order := cmp.Or(n.replica, k.nodes[0].replica).RunAgent()
		sees := fmt.Sprint(order.GetCounter(), k.pids)
		if n.report.GetProblem() != "" || order.GetRotation().GetGrantTo() != nil {
			sees += fmt.Sprint(" ", s.cluster.Version(), s.seen, s.Now().Unix()/10)
		}
		if reports := s.cluster.ConfigMap(reportsName); k.rested[n] == sees && (n.replica != nil || reports["w.0"] != "") {
			continue
		}
		writes, report := k.writes, n.report
		n.act()
		n.supervise()
		if k.rested[n], acted = "", true; writes == k.writes && proto.Equal(report, n.report) {
			k.rested[n] = sees
		}
	}
	if s.stirred = s.stirred || acted; acted {
		k.checkNodes()
	}
}

func (s *simulation) steerRotation() {
	k, stream := s.kubeadm, rotation.Machine.Stream(rotation.Running(replayed[*pb.ClusterCA](s, "clusterca/prod")))
	_, id := fsm.SplitStream(stream)
	switch n := s.rand.IntN(12); {
	case id == "" && len(s.rotations) < 2:
		id = s.newID(&s.rotations, "o")
		s.ask(func() {
			s.acknowledge(rotation.Machine.Stream(id))(s.Rotations().CreateRotation(s.ctx,
				&pb.CreateRotationRequest{Id: id, Cluster: "prod"}))
		})
	case n == 0:
		s.acknowledge(stream)(s.Rotations().CancelRotation(s.ctx, &pb.CancelRotationRequest{Id: id}))
	case n == 1:
		pick(s, k.nodes...).agentDead = true
	case n == 2:
		k.killEvery = pick(s, 0, 3, 7)
	case n == 3 && k.node("w").agentDead:
		k.node("w").skipped = true
		s.acknowledge(stream)(s.Rotations().SkipNode(s.ctx, &pb.SkipNodeRequest{Id: id, Node: "w", Reason: "dead"}))
	case n == 4 && len(s.leaks) > 0:
		s.signRequest(pick(s, s.leaks...))
	default: // a rotation has many steps
		s.heal()
		s.advance(30, 5*time.Second)
	}
}

func (s *simulation) noteOrphans(lost []*pb.Record) {
	loses := func(stream, event string) bool {
		return slices.ContainsFunc(lost, func(r *pb.Record) bool { return r.GetStream() == stream && r.GetEvent() == event })
	}
	for _, r := range lost {
		stream, ended := r.GetStream(), s.replayed[r.GetStream()].Final
		if r.GetMachine() == "rotation" && (!ended && loses(stream, "start") || ended && !loses(stream, "request")) {
			s.kubeadm.orphaned = append(s.kubeadm.orphaned, stream)
		}
	}
}

func (s *simulation) isOrphaned() bool { return s.kubeadm != nil && len(s.kubeadm.orphaned) > 0 }

func (s *simulation) healNodes() {
	if s.kubeadm != nil {
		s.kubeadm.killEvery = 0
		for _, n := range s.kubeadm.nodes {
			n.agentDead = false
		}
	}
}

func (s *simulation) seeRotation(state *pb.Rotation, r *pb.Record) {
	if r.GetEvent() != "prove" {
		return
	}
	old := state.GetPlan().GetOldCa().GetKeyId()
	for _, n := range s.kubeadm.nodes {
		for c := range n.running {
			if n.trusts(c).HasKey(old) && !slices.Contains(rotation.Skipped(state), n.name) {
				s.broke("%s is Rotated, and the %s of %s trusts the old CA", state.GetId(), c, n.name)
			}
		}
	}
	for _, l := range s.leaks {
		if s.signRequest(l); l.at >= s.requested[r.GetStream()] || l.login != "" || l.adopted ||
			len(rotation.Caveats(state)) > 0 {
			continue
		}
		if ways := l.has(); len(ways) > 0 {
			s.broke("%s is Rotated, and the holder of %s has %q", state.GetId(), s.leafIn(l.root), ways)
		}
	}
}

func (s *simulation) checkKubeletsRestarted(b *pb.Block) {
	if s.kubeadm == nil {
		return
	}
	for _, n := range s.kubeadm.nodes {
		named := slices.ContainsFunc(b.GetOpenNodes(), func(open string) bool { return strings.HasPrefix(open, n.name+" ") })
		if p, runs := n.running[rotate.Kubelet]; runs && !named && p.started < s.requested[block.Machine.Stream(b.GetId())] {
			s.broke("block %s is done with the kubelets, and that of %s has not restarted", b.GetId(), n.name)
		}
	}
}

// checkNodesAtRest fails if a node is left in the middle of a rotation.
func (s *simulation) checkNodesAtRest() {
	if s.kubeadm == nil {
		return
	}
	for range 6 {
		s.runNodes()
	}
	s.kubeadm.checkNodes()
	for _, n := range s.kubeadm.nodes {
		if !n.skipped && !s.isOrphaned() && rotate.Unfinished(n.root) {
			s.broke("at the end, node %s is in the middle of a rotation", n.name)
		}
	}
}
