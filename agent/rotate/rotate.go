// Package rotate is an agent's part in replacing a kubeadm cluster's own CA.
//
// The old CA signs a cross-certificate for the new one. A certificate of the new CA that carries it is accepted by
// whoever trusts either CA. So no file ever holds two CAs, which kube-controller-manager could not sign with; every mix
// of finished and unfinished nodes works; and running pods go on trusting the API servers.
//
// Each step compares the node's files with what its stage needs, and mends what differs. So it is safe to repeat, and
// needs neither an API server nor Purser to finish after a crash.
package rotate

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/purser/purser/adapters/redact"
	pb "github.com/purser/purser/proto/purser/v1"
)

// The stages, in their order.
const (
	prepare  = pb.NodeStage_NODE_STAGE_PREPARE
	reissue  = pb.NodeStage_NODE_STAGE_REISSUE
	confirm  = pb.NodeStage_NODE_STAGE_CONFIRM
	fence    = pb.NodeStage_NODE_STAGE_FENCE
	switchCA = pb.NodeStage_NODE_STAGE_SWITCH
	prove    = pb.NodeStage_NODE_STAGE_PROVE
	finish   = pb.NodeStage_NODE_STAGE_FINISH
	restore  = pb.NodeStage_NODE_STAGE_RESTORE
)

// Node is one machine of the cluster. It is for one goroutine at a time.
type Node struct {
	Name         string
	ControlPlane bool
	// Root is put before each path. It is empty outside tests.
	Root    string
	Machine Machine
	Now     func() time.Time

	state state
	// saved is the state as it is on disk.
	saved  []byte
	helper helper
}

// Work is what an agent knows when it acts.
type Work struct {
	// Both may be nil.
	Order    *pb.RotationOrder
	Standing *pb.CAStanding
	// Grant is from the helper's report, which anyone may have written.
	Grant *pb.NodeGrant
}

// Act takes the node as far as it can go now. The report is nil if there is no rotation. The error is about what
// earlier rotations have left to keep.
func (n *Node) Act(ctx context.Context, w Work) (*pb.RotationReport, error) {
	if err := n.load(); err != nil {
		return nil, err
	}
	// a file that cannot be written must not hold it up
	if w.Order.GetStage() == restore && w.Order.GetRun() == n.state.Run {
		n.state.Pending = nil
	}
	if err := n.flush(); err != nil {
		return nil, err
	}
	var report *pb.RotationReport
	if w.Order != nil {
		report = &pb.RotationReport{Run: w.Order.GetRun()}
		if err := n.follow(ctx, w, report); err != nil {
			report.Problem = redact.Message(err.Error())
		}
	}
	if n.state.Pending != nil { // a write has failed
		return report, nil
	}
	err := n.keep(w.Standing)
	// A later request may have replaced the order to finish, while this node's agent was down.
	if err == nil && n.isOver(w) && !slices.ContainsFunc(w.Standing.GetRetired(), parse(n.read(CACert)).HasKey) {
		err = n.conclude(ctx, false)
	}
	if restartErr := n.restart(); !errors.As(restartErr, new(restarting)) {
		err = cmp.Or(err, restartErr)
	}
	return report, err
}

func (n *Node) follow(ctx context.Context, w Work, report *pb.RotationReport) error {
	stage, own := cmp.Or(w.Order.GetStages()[n.Name], w.Order.GetStage()), n.state.Run == w.Order.GetRun()
	switch {
	case stage == restore && own && n.isRetired(w.Standing): // Purser's log has been restored
		return errors.New("the cluster has dropped the old CA, so the backup would not work")
	case stage == finish && own, stage == restore && own:
		if err := n.conclude(ctx, stage == restore); err != nil {
			return err
		}
		fallthrough
	case stage < prepare || stage > prove:
		report.Stage = stage
		return nil
	case !own && stage != prepare:
		return errors.New("its backup and its keys in " + statePath + " are gone")
	case !own:
		if err := n.prepare(w.Order); err != nil {
			return err
		}
	}
	err := n.advance(ctx, w, stage)
	report.Relapses = n.state.Relapses
	report.Stage, report.Keys, report.Before, report.After = n.state.Stage, n.publicKeys(), n.state.Before, n.state.After
	if w.Order.GetHelper() == n.Name && n.ControlPlane {
		err = cmp.Or(n.help(ctx, w.Order, report), err)
	}
	return err
}

// advance mends each stage up to the ordered one, since kubeadm or the kubelet may have renewed a file meanwhile.
func (n *Node) advance(ctx context.Context, w Work, to pb.NodeStage) error {
	to = max(to, n.state.Stage) // an order may be stale
	for _, step := range []struct {
		stage       pb.NodeStage
		mend, check func(context.Context, Work) error
	}{
		{reissue, n.reissue, n.checkReissued},
		{confirm, nil, n.checkConfirmed},
		{fence, n.fence, n.checkFenced},
		{switchCA, n.switchOver, n.checkSwitched},
		{prove, nil, n.checkSwitched},
	} {
		if step.stage > to {
			break
		}
		if step.mend != nil && (step.stage != fence || to == fence) {
			if err := step.mend(ctx, w); err != nil {
				return err
			}
		}
		// After Restore, a node that still trusts a dropped CA could pass no earlier check.
		if n.state.Stage >= step.stage || step.stage < min(to, switchCA) && to >= fence {
			continue
		}
		if err := n.restart(); err != nil {
			return err
		}
		if err := step.check(ctx, w); err != nil {
			return err
		}
		n.state.Stage = step.stage
		if err := n.save(); err != nil {
			return err
		}
	}
	return nil
}

func (n *Node) components() []Component {
	if n.ControlPlane {
		return []Component{Kubelet, APIServer, ControllerManager, Scheduler}
	}
	return []Component{Kubelet}
}

// restarted has the components that load their certificates only at their start. The API server reloads all of its own.
func (n *Node) restarted() []Component {
	return slices.DeleteFunc(n.components(), func(c Component) bool { return c == APIServer })
}
