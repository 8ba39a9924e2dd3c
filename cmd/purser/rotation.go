package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/headline"
	"github.com/purser/purser/fsm/rotation"
	pb "github.com/purser/purser/proto/purser/v1"
)

func (c *cli) rotationCommand() *cobra.Command {
	g := c.group("rotation", "rotations", "Replace a kubeadm cluster's own CA, with the workloads running",
		c.rotationStart(), c.rotationList(), c.rotationWait())
	addVerb(g, "get ID", "Show a rotation in full", c.rotations.GetRotation, showRotation)
	addVerb(g, "explain ID", "Say what a rotation waits for, and what you can do", c.rotations.GetRotation,
		showRotationResult)
	cancel, _ := addVerb(g, "cancel ID", "Have each node put its files back", c.rotations.CancelRotation,
		showRotationResult)
	cancel.Long = `Have each node put its files back. That works until the old CA is being dropped. The command returns at
once: purser rotation wait follows the nodes.`
	skip, request := addVerb(g, "skip ID --node NAME --reason TEXT", "Go on without a node that is dead",
		c.rotations.SkipNode, showRotationResult)
	skip.Long = `Go on without a node. Its kubelet may still accept the old CA, so keep the machine off until its agent
runs. A control plane node must also leave etcd, the cluster and Purser's config: the rotation waits for that.`
	skip.Flags().StringVar(&request.Node, "node", "", "the node that the rotation waits for")
	requireFlags(skip, "node", "reason")
	return g.Command
}

func (c *cli) rotationStart() *cobra.Command {
	request := &pb.CreateRotationRequest{}
	cmd := command("start --cluster C", "Replace the cluster's own CA, and prove that every server refuses the old one")
	cmd.Long = `Replace the CA in /etc/kubernetes/pki/ca.crt on every node. Every certificate of the old CA stops working,
and so does each copy of admin.conf and super-admin.conf. The control plane nodes get new ones. It needs the role admin.

Each node needs an agent from purser node install. Its kubelet, controller manager and scheduler restart. The API
servers and the workloads' containers keep running. Each signer class is revoked, since an admin could read its leaves.
A cluster on which this could not finish is Rejected before any change. --dry-run lists each file and each restart.

With --wait, the command exits 0 only once the rotation is Rotated. Without it, exit 0 means only that the request is
recorded.`
	cmd.Example = `  purser rotation start --cluster prod-1 --dry-run
  purser rotation start --cluster prod-1 --reason "super-admin.conf in Git" --wait`
	flags := cmd.Flags()
	flags.StringVar(&request.Cluster, "cluster", "", "the cluster (see purser class list)")
	flags.StringVar(&request.Id, "id", "", "the rotation's id; a repeat starts nothing (default: a new id)")
	flags.StringVar(&request.Reason, "reason", "", reasonUsage)
	flags.BoolVar(&request.ValidateOnly, "dry-run", false, "show what it would do; change and record nothing")
	wait, timeout := flags.Bool("wait", false, "show each step, and exit 0 only once it is Rotated"), timeoutFlag(cmd)
	requireFlags(cmd, "cluster")
	return c.client(cmd, func(ctx context.Context, _ []string) error {
		request.Id = cmp.Or(request.GetId(), newID())
		r, err := starter[*pb.CreateRotationRequest, *pb.Rotation]{
			"rotation", c.rotations.CreateRotation, c.getRotation,
		}.run(ctx, c, cmd, request, timeout)
		switch {
		case err != nil:
			return err
		case request.GetValidateOnly() && fsm.In(r, rotation.Rejected):
			return cmp.Or(printOne(c.format, r, showRotationPlan), errors.New("the rotation would be rejected"))
		case request.GetValidateOnly():
			return printOne(c.format, r, showRotationPlan)
		case *wait:
			return c.awaitRotation(ctx, r.GetId(), *timeout)
		}
		return cmp.Or(printOne(c.format, r, showRotationResult), errNotRotated(r))
	})
}

func (c *cli) rotationWait() *cobra.Command {
	cmd := command("wait ID", "Show each step until the rotation ends; exit 0 only if it is Rotated")
	timeout := timeoutFlag(cmd)
	return c.client(cmd, func(ctx context.Context, args []string) error { return c.awaitRotation(ctx, args[0], *timeout) })
}

func (c *cli) getRotation(ctx context.Context, id string) (*pb.Rotation, error) {
	return c.rotations.GetRotation(ctx, &pb.GetRotationRequest{Id: id})
}

func (c *cli) awaitRotation(ctx context.Context, id string, limit time.Duration) error {
	following, cancel := within(ctx, limit)
	defer cancel()
	progress("Rotation " + id)
	r, err := pursuit[*pb.Rotation]{
		machine: rotation.Machine, id: id, arrived: rotation.Ended,
		get: func(ctx context.Context) (*pb.Rotation, error) { return c.getRotation(ctx, id) },
	}.run(following, c)
	if err != nil {
		return err
	}
	progress("")
	if err := printOne(c.format, r, showRotationResult); err != nil || rotation.Ended(r) {
		return cmp.Or(err, errNotRotated(r))
	}
	return errStillRunning(ctx, limit, "rotation", id)
}

// errNotRotated returns nil unless the rotation has ended with the old CA in place.
func errNotRotated(r *pb.Rotation) error {
	if !rotation.Ended(r) || fsm.In(r, rotation.Rotated) {
		return nil
	}
	return fmt.Errorf("not proven: rotation %s is %s", r.GetId(), r.GetState())
}

func (c *cli) rotationList() *cobra.Command {
	header := []string{"ID", "CLUSTER", "STATE", "WAITING", "REQUESTED", "BY", "REASON"}
	list := newList(c, header, func(r *pb.Rotation) []string {
		return []string{
			r.GetId(), r.GetCluster(), r.GetState(), r.GetWait().GetReason(), stamp(r.GetCreateTime()),
			headline.Actor(r.GetRequester()), r.GetReason(),
		}
	})
	cmd, request := command("list", "List rotations, newest first"), &pb.ListRotationsRequest{}
	cmd.Flags().StringVar(&request.Cluster, "cluster", "", "only rotations of this cluster")
	cmd.Flags().StringVar(&request.State, "state", "", "only rotations in this state, such as Rotated")
	cmd.Flags().UintVar(&list.limit, "limit", 0, "at most this many (default: all)")
	return listing(cmd, list, c.rotations.ListRotations, request, (*pb.ListRotationsResponse).GetRotations)
}
