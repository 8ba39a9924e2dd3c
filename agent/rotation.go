package agent

import (
	"context"
	"errors"
	"fmt"
	"os"
	"syscall"
	"time"

	"github.com/purser/purser/adapters/orders"
	"github.com/purser/purser/agent/rotate"
	pb "github.com/purser/purser/proto/purser/v1"
)

// This file joins the agent to package rotate.

// rotator is what the agent keeps for rotations of the cluster's CA.
type rotator struct {
	node *rotate.Node
	// lock is held for as long as the agent runs, so that Restore cannot run beside it.
	lock   *os.File
	report *pb.RotationReport
	// survey is as of the ping and the run in surveyedFor.
	survey      *pb.NodeSurvey
	surveyedFor [2]string
	// restoring has the agent trust the CA in its files, even if a rotation has retired it.
	restoring bool
}

func (a *Agent) startRotator() (err error) {
	if !a.Kubeadm {
		return nil
	}
	r := &a.rotator
	r.node = &rotate.Node{Name: a.Name, ControlPlane: !a.Worker, Machine: rotate.Linux{Log: a.Log}, Now: time.Now}
	if a.Worker {
		if err := os.MkdirAll(rotate.StateDir, 0o700); err != nil {
			return err
		}
	}
	// A lock on a directory that is always there leaves no file behind.
	if r.lock, err = os.Open("/var/lib"); err != nil {
		return err
	}
	if syscall.Flock(int(r.lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB) != nil {
		return errors.New("an agent is running on this node: first stop it, as with systemctl stop purser-agent")
	}
	return nil
}

// standing returns nil before any rotation has dropped a CA.
func (a *Agent) standing() *pb.CAStanding {
	if a.rotator.restoring {
		return nil
	}
	return a.state.Order().GetOwnCa()
}

func (a *Agent) rotate(ctx context.Context) (err error) {
	r, order := &a.rotator, a.state.Order().GetRotation()
	if r.node == nil {
		return nil
	}
	grant := orders.GrantIn(a.reporter.all, order.GetHelper())
	if own := r.report.GetGrant(); order.GetHelper() == a.Name {
		grant = own
	}
	r.report, err = r.node.Act(ctx, rotate.Work{Order: order, Standing: a.standing(), Grant: grant})
	switch asked := [2]string{a.reporter.ping, order.GetRun()}; {
	case r.report.GetKeys() != nil: // a rotation is under way, and the report needs the room
		r.survey, r.surveyedFor = nil, [2]string{}
	case asked != r.surveyedFor, order.GetStage() == pb.NodeStage_NODE_STAGE_CHECK && r.survey.GetDoubt() != "":
		r.survey, r.surveyedFor = r.node.Survey(ctx, a.Out), asked
		if !a.Worker && a.BaseCA != rotate.CACert {
			r.survey.Problems = append(r.survey.Problems, "the baseCA of its agent is not "+rotate.CACert)
		}
	}
	return err
}

// Restore puts the node's files back as they were before a rotation, and restarts their readers. It needs no API server
// and no Purser. It returns the files, and whether the rotation has dropped the old CA.
func (a *Agent) Restore(ctx context.Context) (paths []string, dropped bool, _ error) {
	a.rotator.restoring = true
	defer a.Close()
	if err := errors.Join(a.complete(), a.loadState(), a.startRotator()); err != nil || !a.Kubeadm {
		return nil, false, err
	}
	last := a.state.Order()
	for tick := time.Tick(glanceEvery); ; {
		paths, done, err := a.rotator.node.Restore(rotate.Work{Order: last.GetRotation(), Standing: last.GetOwnCa()})
		if err == nil && !a.Worker && (!done || len(paths) > 0) {
			err = a.write()
		}
		if done || err != nil {
			return paths, last.GetRotation().GetDropped(), err
		}
		select {
		case <-tick:
		case <-ctx.Done():
			return nil, false, fmt.Errorf("the files are back, but a restart has not finished, so run this again: %w", ctx.Err())
		}
	}
}
