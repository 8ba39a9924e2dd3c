package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"

	"github.com/rs/zerolog"
	"github.com/spf13/cobra"

	"github.com/purser/purser/agent"
	"github.com/purser/purser/agent/install"
)

func (c *cli) nodeCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "node", Short: "Manage the agent of the kubeadm node that you are on"}
	cmd.AddCommand(c.nodeInstallCommand(), c.nodeUninstallCommand(), c.nodeRestoreCommand())
	return cmd
}

func (c *cli) nodeInstallCommand() *cobra.Command {
	var o install.Options
	cmd := command("install --from DIR/nodes/NODE", "Install the agent on this kubeadm node, and restart its API server")
	cmd.Long = `Run this as root on each control plane node, one at a time, with its directory from purser init.
It starts the agent, makes the agent's files the API server's --client-ca-file and --authorization-config, and waits
for the API server to return. The cluster keeps its authorizers. If the API server does not return, everything is put
back. The last node also puts the flags into the ConfigMap kubeadm-config.
On a worker node, it only starts the agent, and restarts nothing.
Running it again changes only what differs, such as a renewed token or a newer binary.`
	flags := cmd.Flags()
	flags.StringVar(&o.From, "from", "", "this node's directory, as purser init wrote it")
	flags.BoolVar(&o.NoSystemd, "no-systemd", false, "install no binary and no unit: you start the agent")
	beforeJoin := flags.Bool("before-join", false,
		"before kubeadm join: only write the files that the API server needs to start. --from may be any node's")
	requireFlags(cmd, "from")
	return c.onNode(cmd, func(ctx context.Context, host install.Host) (result *install.Result, err error) {
		if *beforeJoin {
			return host.PrepareJoin(ctx, o.From)
		}
		if o.Binary, err = os.Executable(); err != nil {
			return nil, err
		}
		return host.Install(ctx, o)
	})
}

func (c *cli) nodeUninstallCommand() *cobra.Command {
	cmd := command("uninstall", "Remove the agent from this kubeadm node, and restart its API server")
	cmd.Long = `Run this as root, one node at a time. It gives the API server its earlier flags, and waits for the
API server to return, or else puts Purser's back. Then it removes the agent and its files, and takes the flags out of
the ConfigMap kubeadm-config. The replica then refuses the certificates of every signer class. While a block holds,
or a rotation runs, the command refuses to run.`
	return c.onNode(cmd, func(ctx context.Context, host install.Host) (*install.Result, error) {
		return host.Uninstall(ctx)
	})
}

func (c *cli) nodeRestoreCommand() *cobra.Command {
	cmd := command("restore", "Put this node's files back as they were before a rotation")
	cmd.Long = `Run this as root, with the agent stopped. It puts the backup of an unfinished rotation back, and restarts
the kubelet, the controller manager and the scheduler. It needs no API server and no Purser.

Before the old CA is dropped, cancel the rotation and then start the agent. Afterwards, restore every node or none: a
restored node accepts the old CA again, and works only with API servers that do too. An agent that starts without a
cancellation takes its node forward again.`
	return action(cmd, func(ctx context.Context, _ []string) (err error) {
		a := &agent.Agent{Log: zerolog.Nop()}
		if a.Config, err = agent.LoadConfig(install.InstalledConfig); err != nil {
			return badInput(fmt.Errorf("run this as root, on a node of purser node install: %w", err))
		}
		paths, dropped, err := a.Restore(ctx)
		if err != nil {
			return err
		}
		result := &install.Result{Node: a.Name, Changes: []string{}}
		for _, path := range paths {
			result.Changes = append(result.Changes, "restored "+path)
		}
		switch {
		case len(paths) == 0:
			result.Notes = []string{"This node has no backup, since no rotation is under way here."}
		case dropped:
			result.Notes = []string{"This node accepts the old CA again. Once its agent starts, it finishes the rotation."}
		default:
			result.Notes = []string{"Run purser rotation cancel, and then start the agent."}
		}
		return printPlain(c.format, result, showNodeResult)
	})
}

// onNode makes run the body of a command that changes this node.
func (c *cli) onNode(
	cmd *cobra.Command, run func(context.Context, install.Host) (*install.Result, error),
) *cobra.Command {
	host := install.Host{Systemctl: install.Systemctl, Progress: progress}
	cmd.Flags().StringVar(&host.Kubeconfig, "kubeconfig", install.AdminKubeconfig,
		"an administrator's, to annotate the Node and to edit the ConfigMap kubeadm-config")
	cmd.Flags().DurationVar(&host.Timeout, "timeout", install.DefaultTimeout, "how long the API server may take to return")
	return action(cmd, func(ctx context.Context, _ []string) error {
		if host.Timeout <= 0 {
			return badInputf("--timeout must be positive, such as 5m")
		}
		result, err := run(ctx, host)
		if errors.As(err, new(install.InputError)) {
			return badInput(err)
		} else if err != nil {
			return err
		}
		return printPlain(c.format, result, showNodeResult)
	})
}

func showNodeResult(p *page, r *install.Result) {
	p.field("Node", r.Node)
	if p.field("Changed", r.Changes...); len(r.Changes) == 0 {
		p.field("Changed", "nothing")
	}
	for _, note := range r.Notes {
		p.section(note)
	}
}

// printPlain is printOne for the result of a command that needs no server, which is no protobuf message.
func printPlain[T any](f format, result T, show func(*page, T)) error {
	if f == formatTable {
		p := &page{}
		show(p, result)
		_, err := fmt.Print(p)
		return err
	}
	data, err := json.Marshal(result)
	if err != nil {
		return err
	}
	return f.printJSON(escapeQuoted(string(data)))
}
