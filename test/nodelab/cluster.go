//go:build linux

// Package nodelab runs a real kubeadm cluster, with real kubelets and containerd, in Linux namespaces.
//
// Each node has its own network, mount, PID, UTS, IPC and cgroup namespaces, and its network reaches only the other
// nodes. The host's files, sysctls and firewall stay as they are. A program that uses the package calls Reexec first.
package nodelab

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/purser/purser/test/lab"
)

// Init is what a node has as its first process.
type Init string

const (
	// Supervisor only keeps containerd and the kubelet running.
	Supervisor Init = "supervisor"
	// Systemd is the machine's own program, with none of its units.
	Systemd Init = "systemd"
)

// Cluster is one kubeadm cluster.
type Cluster struct {
	// Dir is a temporary directory that the host and all nodes share.
	Dir string
	// Purser is the path of the built binary, on the host and on each node.
	Purser string
	Nodes  []*Node

	init Init
	// machines has the nodes, and those that were booted apart.
	machines []*Node
	programs programs
	images   []string
	janitor  *helper
}

// Start builds purser, and starts a cluster of control plane nodes. After an error, nothing is left running.
func Start(ctx context.Context, init Init, controlPlanes int) (_ *Cluster, err error) {
	c := &Cluster{init: init}
	if err := checkHost(init); err != nil {
		return nil, err
	}
	if c.programs, err = findPrograms(ctx); err != nil {
		return nil, err
	}
	if c.Dir, err = os.MkdirTemp("", "purser-nodes-"); err != nil {
		return nil, err
	}
	if c.janitor, err = startHelper(janitorCommand(c.Dir)); err != nil {
		return nil, errors.Join(err, os.Remove(c.Dir))
	}
	defer func() {
		if err != nil {
			err = errors.Join(err, c.Stop())
		}
	}()
	c.Purser = filepath.Join(c.Dir, "purser") // a node need not see the repository
	if err = lab.BuildAt(ctx, c.Purser); err != nil {
		return nil, err
	}
	if c.images, err = writeImages(ctx, c.Dir, c.programs); err != nil {
		return nil, err
	}
	for range controlPlanes {
		n, err := c.Boot(ctx)
		if err != nil {
			return nil, err
		}
		if err := n.JoinControlPlane(ctx); err != nil {
			return nil, err
		}
	}
	return c, nil
}

// Stop ends the nodes, and removes their cgroups and files.
func (c *Cluster) Stop() error {
	for _, n := range c.machines {
		_ = n.stop() // the janitor fails if a process is left
	}
	if err := c.janitor.stop(); err != nil {
		return fmt.Errorf("cannot clean up %s and the cgroups of that name: %w", c.Dir, err)
	}
	return nil
}

// Path returns the path of a file that the host and all nodes share.
func (c *Cluster) Path(name string) string { return filepath.Join(c.Dir, name) }
