package agent

import (
	"context"
	"slices"
	"time"

	"github.com/purser/purser/agent/kubeadm"
	pb "github.com/purser/purser/proto/purser/v1"
)

// This file is the agent's work on a kubeadm node: it replaces a blocked admin.conf, and restarts the kubelet.

const maxRestarts = 8

// restart is a request to restart the kubelet that the agent has begun. It is saved, so that it stops a kubelet once.
type restart struct {
	ID   string `json:"id"`
	PIDs []int  `json:"pids"`
}

// replaceAdmin also covers an admin.conf that kubeadm has written again with a blocked user, as on a node that joins.
func (a *Agent) replaceAdmin() error {
	if !a.Kubeadm {
		return nil
	}
	a.admin, a.cannotReplace = a.Node.Admin()
	blocked := func(d *pb.Denial) bool {
		return d.GetTarget().GetKind() == pb.BlockTarget_KIND_USER && d.GetTarget().GetUser() == a.admin.GetName()
	}
	if a.admin == nil || !slices.ContainsFunc(a.state.Order().GetDenials(), blocked) {
		return nil
	}
	name, err := a.Node.ReplaceAdmin(a.Name, time.Now())
	if err == nil {
		a.Log.Info().Str("user", name).Msg("replaced admin.conf, whose user is blocked")
		a.admin, a.cannotReplace = a.Node.Admin()
	}
	return err
}

func (a *Agent) restartKubelet(ctx context.Context) error {
	requests := a.state.Order().GetRestartKubelets()
	i := slices.IndexFunc(requests, func(r *pb.SessionRequest) bool {
		return r.GetAgent() == a.id() && !slices.Contains(a.state.Restarted, r.GetId())
	})
	if i < 0 || !a.Kubeadm {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	refuses, err := a.Node.KubeletRefuses(ctx)
	switch id := requests[i].GetId(); {
	case err != nil:
		return err
	case a.state.Restarting.ID != id && len(a.Node.Kubelets()) == 0: // it may be about to start
	case a.state.Restarting.ID != id:
		a.state.Restarting = restart{id, a.Node.Kubelets()}
		if err := a.saveState(); err != nil {
			return err
		}
		a.Log.Info().Ints("pids", a.state.Restarting.PIDs).Msg("stopping the kubelet, so that it starts again")
		return kubeadm.StopKubelets(a.state.Restarting.PIDs)
	case refuses && a.isNewKubelet(ctx):
		a.state.Restarted = append(a.state.Restarted[max(0, len(a.state.Restarted)-maxRestarts):], id)
		return a.saveState()
	}
	return nil
}

// isNewKubelet asks again, since the old kubelet may have given the first answer.
func (a *Agent) isNewKubelet(ctx context.Context) bool {
	if len(a.state.Restarting.PIDs) == 0 || !a.Node.Gone(a.state.Restarting.PIDs) {
		return false
	}
	refuses, _ := a.Node.KubeletRefuses(ctx)
	return refuses
}
