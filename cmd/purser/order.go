package main

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	pb "github.com/purser/purser/proto/purser/v1"
)

func (c *cli) orderCommand() *cobra.Command {
	request := &pb.CreateOrderRequest{}
	cmd := command("order --cluster C", "Print a signed order, to hand to agents that Purser cannot reach")
	cmd.Long = `Use this when an incident or a revocation is stuck because a holder has removed Purser's or the
agents' rights. The order has the blocks, drops the old signers of each class that is being revoked, and ends all
sessions. It holds no secret.

On each control plane node, save it beside the agent's client CA file, with .order added to that file's name. The
agent takes it within a second. Then give the rights back, with purser init, and the proof follows.`
	cmd.Example = `  purser order --cluster prod-1 > order.txt
  ssh node-1 sudo tee /etc/kubernetes/pki/purser/client-ca.crt.order < order.txt`
	cmd.Flags().StringVar(&request.Cluster, "cluster", "", "the cluster (see purser class list)")
	requireFlags(cmd, "cluster")
	return c.client(cmd, func(ctx context.Context, _ []string) error {
		order, err := c.clusters.CreateOrder(ctx, request)
		if err != nil {
			return err
		}
		if classes := order.GetSignerClasses(); len(classes) > 0 {
			progress("The order drops the old signers of class " + strings.Join(classes, ", ") + ".")
		}
		progress("The order has the cluster's blocks. Nothing is proven until Purser can reach the cluster again.")
		if c.format != formatTable {
			return printOne(c.format, order, nil)
		}
		_, err = fmt.Print(order.GetText())
		return err
	})
}
