package main

import (
	"context"

	"github.com/spf13/cobra"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/purser/purser/fsm/headline"
	pb "github.com/purser/purser/proto/purser/v1"
)

func (c *cli) revocationCommand() *cobra.Command {
	g := c.group("revocation", "revocations", "List, follow, force and cancel revocations",
		c.revocationList(), c.revocationExplain(), c.revocationWait())
	addVerb(g, "get ID", "Show a revocation in full", c.revocations.GetRevocation, showRevocation)
	addVerb(g, "cancel ID", "End a revocation that has changed nothing yet, or whose cluster is gone",
		c.revocations.CancelRevocation, showBrief)
	force, _ := addVerb(g, "force ID --reason TEXT", "Remove the old signers now, without waiting for replicas or leaves",
		c.revocations.ForceRevocation, showBrief)
	force.Long = `Move a running revocation to the emergency order: the old signers leave the CA bundle at once, and
the class's clients may be locked out for a short time. The proof is never skipped.`
	requireFlags(force, "reason")
	return g.Command
}

func (c *cli) revocationList() *cobra.Command {
	header := []string{"ID", "CLUSTER", "CLASS", "STATE", "WAITING", "REQUESTED", "BY", "REASON"}
	list := newList(c, header, func(r *pb.Revocation) []string {
		return []string{
			r.GetId(), r.GetCluster(), r.GetSignerClass(), r.GetState(), r.GetWait().GetReason(),
			stamp(r.GetCreateTime()), headline.Actor(r.GetRequester()), r.GetReason(),
		}
	})
	cmd, request := command("list", "List revocations, newest first"), &pb.ListRevocationsRequest{}
	cmd.Flags().StringVar(&request.Cluster, "cluster", "", "only revocations of this cluster")
	cmd.Flags().StringVar(&request.SignerClass, "class", "", "only revocations of this signer class")
	cmd.Flags().StringVar(&request.State, "state", "", "only revocations in this state, such as Revoked")
	cmd.Flags().UintVar(&list.limit, "limit", 0, "at most this many (default: all)")
	return listing(cmd, list, c.revocations.ListRevocations, request, (*pb.ListRevocationsResponse).GetRevocations)
}

func (c *cli) getRevocation(ctx context.Context, id string) (*pb.Revocation, error) {
	return c.revocations.GetRevocation(ctx, &pb.GetRevocationRequest{Id: id})
}

// classOf returns a revocation's class as it is now, or nil if the class is no longer in the config.
func (c *cli) classOf(ctx context.Context, r *pb.Revocation) (*pb.Class, error) {
	return c.classNamed(ctx, r.GetCluster(), r.GetSignerClass())
}

func (c *cli) classNamed(ctx context.Context, cluster, name string) (*pb.Class, error) {
	classes, err := c.classes.ListClasses(ctx, &pb.ListClassesRequest{Cluster: cluster})
	if err != nil && status.Code(err) != codes.NotFound {
		return nil, err
	}
	for _, class := range classes.GetClasses() {
		if class.GetName() == name {
			return class, nil
		}
	}
	return nil, nil
}

func (c *cli) revocationExplain() *cobra.Command {
	cmd := command("explain ID", "Say what a revocation waits for, and what you can do")
	return c.client(cmd, func(ctx context.Context, args []string) error {
		r, err := c.getRevocation(ctx, args[0])
		if err != nil {
			return err
		}
		class, err := c.classOf(ctx, r)
		if err != nil {
			progress("warning: the findings of its class are left out: " + status.Convert(err).Message())
		}
		return printOne(c.format, r, func(p *page, r *pb.Revocation) {
			showResult(p, r)
			for i, f := range class.GetFindings() {
				if i == 0 {
					p.section("Its class last reported:")
				}
				p.row("  - " + f.GetMessage())
			}
		})
	})
}

func (c *cli) revocationWait() *cobra.Command {
	cmd := command("wait ID", "Show each step until the revocation ends; exit 0 only if it is Revoked")
	timeout := timeoutFlag(cmd)
	return c.client(cmd, func(ctx context.Context, args []string) error { return c.await(ctx, args[0], *timeout) })
}
