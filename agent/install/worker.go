package install

import (
	"context"
	"errors"
	"fmt"
	"os"

	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/purser/purser/adapters/setup/kubeconfig"
	"github.com/purser/purser/agent/rotate"
)

// This file is for a node with no API server. Its agent is there for the kubelet.

func (j *job) installWorker(ctx context.Context, b *bundle, o Options) error {
	p := &plan{bundle: b, systemd: !o.NoSystemd}
	if j.has(manifestPath) || j.record.BaseCA != "" {
		return fmt.Errorf("%s is for the worker %s, and this is a control plane node: use this node's directory",
			b.dir, b.config.Name)
	}
	if name, err := rotate.KubeletName(j.Root); err != nil || name != b.config.Name {
		return errors.Join(fmt.Errorf("%s is for node %s, and this node's kubelet is %q: use this node's directory, "+
			"after kubeadm join", b.dir, b.config.Name, name), err)
	}
	if p.systemd {
		if err := j.checkSystemd(); err != nil {
			return err
		}
	}
	if err := b.server.poll(ctx, nil).notReady; err != nil {
		return fmt.Errorf("the agent's kubeconfig does not work at %s, so run purser init again: %w", b.server.address(), err)
	}
	files, err := j.agentBundle(p, o)
	if err == nil {
		err = j.settle(p, files)
	}
	if err != nil {
		return err
	}
	j.result.Node = b.config.Name
	if r := j.record; !r.Worker || r.Undo != nil || len(p.paths()) > 0 ||
		p.systemd && j.unitState(ctx) != (unitState{Enabled: true, Active: true}) {
		if err := j.change(ctx, p); err != nil {
			return err
		}
	}
	j.noteManualStart(p)
	return nil
}

// uninstallWorker deletes the agent's report with the agent's own token, since a worker has no admin.conf.
func (j *job) uninstallWorker(ctx context.Context) error {
	j.result.Node = j.record.Node
	c := &cluster{}
	if config, err := kubeconfig.Load(j.path(configDir + "/" + KubeconfigFile)); err == nil {
		if c.core, err = corev1client.NewForConfig(config); err != nil {
			return err
		}
	} else if !j.has(configDir + "/" + KubeconfigFile) { // an uninstall was interrupted
		c = nil
	} else {
		return InputError{err}
	}
	if err := j.removeAgent(ctx, c); err != nil {
		return err
	}
	j.notef("Take this node's agent out of purser.yaml.")
	return j.deleteRecord()
}

func (j *job) removeAgentState() error {
	if !j.has(rotate.StateDir) {
		return nil
	}
	j.changedf("removed %s", rotate.StateDir)
	return os.RemoveAll(j.path(rotate.StateDir))
}
