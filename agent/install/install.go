package install

import (
	"context"
	"errors"
	"fmt"
	"strings"
)

// Options says what to install.
type Options struct {
	// From is the node's directory, as purser init writes it.
	From string
	// Binary is the program that the unit will run.
	Binary    string
	NoSystemd bool
}

// Install sets the agent up, and has the API server read its file. If that fails, it puts everything back.
func (h Host) Install(ctx context.Context, o Options) (*Result, error) {
	return h.do(func(j *job) error {
		b, err := readBundle(o.From)
		if err != nil {
			return err
		} else if b.config.Worker {
			return j.installWorker(ctx, b, o)
		}
		p, err := j.preflight(ctx, b, o)
		if err != nil {
			return err
		}
		j.result.Node = p.bundle.config.Name
		if !j.isInstalled(ctx, p) {
			if err := j.change(ctx, p); err != nil {
				return err
			}
		}
		if p.whyNoBlocks != "" {
			j.notef("This replica cannot block, and its authorizers are unchanged: %s.", p.whyNoBlocks)
		}
		j.noteManualStart(p)
		if err := j.announce(ctx, p.cluster, p.want.Authz == ownAuthz); err != nil {
			return fmt.Errorf("the node is installed, but kubeadm upgrade would undo that, so run this again: %w", err)
		}
		return nil
	})
}

func (j *job) noteManualStart(p *plan) {
	if !p.systemd {
		j.notef("Run the agent as root, and restart it whenever its files change: purser agent --config %s", InstalledConfig)
	}
}

func (j *job) isInstalled(ctx context.Context, p *plan) bool {
	r := j.record
	return r.BaseCA != "" && r.Undo == nil && r.Restart == nil && len(p.paths()) == 0 && p.manifest.flags == p.want &&
		(!p.systemd || r.Unit && j.unitState(ctx) == unitState{Enabled: true, Active: true})
}

func (j *job) change(ctx context.Context, p *plan) error {
	first := !j.has(recordPath)
	if err := j.backUp(ctx, p); err != nil {
		if first {
			_ = j.deleteRecord() // nothing refers to it yet
		}
		return fmt.Errorf("cannot back up into %s, so nothing was changed: %w", recordDir, err)
	}
	if err := j.apply(ctx, p); err != nil && p.manifest == nil {
		return errors.Join(err, j.restore(context.WithoutCancel(ctx)))
	} else if err != nil {
		return j.rollBack(ctx, p.bundle.server, err, j.restore)
	}
	return j.commit()
}

// apply leaves the manifest for last, since the API server cannot start without the agent's file.
func (j *job) apply(ctx context.Context, p *plan) error {
	for _, dir := range p.dirs {
		if err := j.mkdir(dir, 0o755); err != nil {
			return err
		}
	}
	if len(p.adopt) > 0 {
		// The earlier agent would go on writing files of its own user.
		if err := j.stopUnit(ctx, true); err != nil {
			return err
		}
	}
	for _, path := range p.adopt {
		current, err := j.accessOf(path)
		if err == nil {
			err = j.setAccess(path, ownedByRoot(current.Mode))
		}
		if err != nil {
			return err
		}
		j.changedf("gave %s to root", path)
	}
	for _, f := range p.files {
		if err := j.write(f); err != nil {
			return err
		}
		j.changedf("wrote %s", f.path)
	}
	if p.systemd {
		if err := j.startUnit(ctx); err != nil {
			return err
		}
		j.changedf("started %s", unitName)
	}
	if p.manifest != nil {
		if err := j.switchTo(ctx, p.bundle.server, p.manifest, p.want); err != nil {
			return err
		}
	}
	if !p.systemd {
		return nil
	}
	return j.checkUnitRuns(ctx)
}

// announce marks the node as installed. The last node also puts the flags into kubeadm's config, which is for the whole
// cluster: until then, kubeadm would give them to an API server that lacks the files, and cannot start.
func (j *job) announce(ctx context.Context, c *cluster, blocks bool) error {
	changed, err := c.annotate(ctx, true, blocks)
	if err != nil {
		return err
	}
	if changed {
		j.changedf("annotated Node %s", c.node)
	}
	_, lacking, allBlock, err := c.controlPlane(ctx)
	if err != nil {
		return err
	}
	if len(lacking) > 0 {
		j.notef("Install on %s too. Do that before the next kubeadm upgrade, which keeps Purser's flags only once "+
			"every control plane node is installed.", strings.Join(lacking, ", "))
		return nil
	}
	if changed, err = c.editKubeadmConfig(ctx, addFlags(allBlock)); changed {
		j.changedf("added Purser's flags to the ConfigMap %s, so that kubeadm upgrade keeps them", kubeadmConfigMap)
	}
	if blocks && !allBlock {
		j.notef("Another control plane node cannot block, so kubeadm upgrade drops --%s here: "+
			"run purser node install on each.", authzConfigFlag)
	}
	j.notef("Before another control plane node joins, run purser node install --before-join on it, with any node's " +
		"directory. Otherwise its API server cannot start.")
	return err
}
