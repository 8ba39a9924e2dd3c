package install

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/purser/purser/agent/rotate"
)

// Uninstall gives the API server its earlier flags, and removes the agent. The API server may be down.
func (h Host) Uninstall(ctx context.Context) (*Result, error) {
	return h.do(func(j *job) error {
		switch {
		case rotate.Unfinished(j.Root):
			return errors.New("a rotation of the cluster's CA has changed this node, and has not ended: " +
				"see purser rotation list, or run purser node restore")
		case j.record.Worker:
			return j.uninstallWorker(ctx)
		case j.record.BaseCA == "":
			return j.checkNotInstalled()
		}
		j.result.Node = j.record.Node
		m, err := j.readManifest()
		if err != nil {
			return err
		}
		if err := j.checkNoBlocks(m); err != nil {
			return err
		}
		c, err := j.connect(j.record.Server, j.record.Node)
		if err != nil {
			return err
		}
		if err := j.revert(ctx, c.server, m); err != nil {
			return err
		}
		// kubeadm's config must not name the file once a node lacks it. The record goes last.
		if err = j.withdraw(ctx, c); err == nil {
			err = j.removeAgent(ctx, c)
		}
		if err != nil {
			return fmt.Errorf("the API server no longer uses the agent's file, but the rest failed, so run this again: %w", err)
		}
		j.notef("This replica no longer accepts the classes' certificates. Take it and its agent out of purser.yaml.")
		return j.deleteRecord()
	})
}

func (j *job) checkNotInstalled() error {
	if m, err := j.readManifest(); err == nil && m.ClientCA == Out {
		return fmt.Errorf("the API server uses %s, but purser node install did not set that up: run it first", Out)
	}
	return j.deleteRecord() // an install may have been killed during its backup
}

func (j *job) revert(ctx context.Context, s apiServer, m *manifest) error {
	target := m.flags // whoever has set another value meant it
	if target.ClientCA == Out {
		target.ClientCA = j.record.BaseCA
		if _, err := j.readBaseCA(target.ClientCA); err != nil {
			return err
		}
	}
	if target.Authz == ownAuthz {
		target.Authz = cmp.Or(j.record.Authz, defaultAuthz)
		if _, err := j.readAuthorizers(target.Authz[strings.Index(target.Authz, "=")+1:]); err != nil {
			return InputError{err}
		}
	}
	if errors.Is(s.poll(ctx, nil).notReady, errRefused) {
		return fmt.Errorf("the API server refuses %s: give an administrator's with --kubeconfig", j.Kubeconfig)
	}
	j.record.Undo = nil // an interrupted install can no longer be rolled back to where it began
	finish := func(context.Context) error {
		j.record.Restart = nil
		return j.saveRecord()
	}
	if err := j.switchTo(ctx, s, m, target); err != nil {
		return j.rollBack(ctx, s, err, finish)
	}
	return finish(ctx)
}

// removeAgent leaves the report alone if c is nil.
func (j *job) removeAgent(ctx context.Context, c *cluster) error {
	r := j.record
	paths := []string{InstalledConfig, filepath.Join(configDir, KubeconfigFile), filepath.Join(configDir, NodeKeyFile)}
	if r.Unit {
		if err := j.stopUnit(ctx, false); err != nil {
			return err
		}
		paths = append(paths, unitPath)
	} else {
		j.notef("Stop the agent that you started, if it still runs.")
	}
	if c != nil {
		if err := c.deleteReport(ctx, r); err != nil {
			return err
		}
	}
	slices.Reverse(r.Created)
	for _, path := range slices.Concat(paths, j.agentFiles(), []string{outDir}, r.Created) {
		if removed, err := j.remove(path); err != nil {
			return err
		} else if removed {
			j.changedf("removed %s", path)
		}
	}
	if r.Unit {
		if err := j.Systemctl(ctx, "daemon-reload"); err != nil {
			return err
		}
	}
	return j.removeAgentState()
}

func (j *job) withdraw(ctx context.Context, c *cluster) error {
	changed, err := c.annotate(ctx, false, false)
	if err != nil {
		return err
	}
	if changed {
		j.changedf("removed the annotation of Node %s", c.node)
	}
	if changed, err = c.editKubeadmConfig(ctx, removeFlags); err != nil {
		return err
	}
	if changed {
		j.changedf("took Purser's flags out of the ConfigMap %s", kubeadmConfigMap)
	}
	installed, _, _, err := c.controlPlane(ctx)
	if len(installed) > 0 {
		j.notef("Still installed: %s. kubeadm upgrade now drops Purser's flags there, so install again after an upgrade.",
			strings.Join(installed, ", "))
	}
	return err
}
