package main

import (
	"context"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	pb "github.com/purser/purser/proto/purser/v1"
)

func (c *cli) revocations() pb.RevocationServiceClient { return pb.NewRevocationServiceClient(c.conn) }

func (c *cli) revocationCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "revocation", Aliases: []string{"revocations"}, Short: "List, follow, force and cancel revocations"}
	cmd.AddCommand(
		c.revocationList(),
		c.revocationGet(), c.revocationExplain(),
		c.revocationWait(), c.revocationForce(), c.revocationCancel(),
	)
	return cmd
}

func (c *cli) revocationList() *cobra.Command {
	request := &pb.ListRevocationsRequest{}
	var limit uint
	cmd := &cobra.Command{Use: "list", Short: "List revocations, newest first", Args: needs()}
	cmd.Flags().StringVar(&request.Cluster, "cluster", "", "only those of this cluster")
	cmd.Flags().StringVar(&request.SignerClass, "class", "", "only those of this signer class")
	cmd.Flags().StringVar(&request.State, "state", "", "only those in this state, such as Revoked")
	cmd.Flags().UintVar(&limit, "limit", 0, "at most this many (default: all)")
	cmd.RunE = c.client(func(ctx context.Context, _ []string) error {
		var all []*pb.Revocation
		for {
			response, err := c.revocations().ListRevocations(ctx, request)
			if err != nil {
				return err
			}
			all, request.PageToken = append(all, response.GetRevocations()...), response.GetNextPageToken()
			if limit > 0 && uint(len(all)) >= limit {
				all = all[:limit]
				break
			}
			if request.GetPageToken() == "" {
				break
			}
		}
		return printList(c.format, all, []string{"ID", "CLUSTER", "CLASS", "STATE", "WAITING", "REQUESTED", "BY", "REASON"}, func(r *pb.Revocation) []string {
			return []string{
				r.GetId(), r.GetCluster(), r.GetSignerClass(), r.GetState(), r.GetWait().GetReason(),
				stamp(r.GetCreateTime()), actorName(r.GetRequester()), r.GetReason(),
			}
		})
	})
	return cmd
}

func (c *cli) getRevocation(ctx context.Context, id string) (*pb.Revocation, error) {
	return c.revocations().GetRevocation(ctx, &pb.GetRevocationRequest{Id: id})
}

// classOf returns a revocation's class as it is now, or nil if that has left the config.
func (c *cli) classOf(ctx context.Context, r *pb.Revocation) (*pb.Class, error) {
	classes, err := pb.NewClassServiceClient(c.conn).ListClasses(ctx, &pb.ListClassesRequest{Cluster: r.GetCluster()})
	if err != nil && status.Code(err) != codes.NotFound {
		return nil, err
	}
	for _, class := range classes.GetClasses() {
		if class.GetName() == r.GetSignerClass() {
			return class, nil
		}
	}
	return nil, nil
}

func (c *cli) revocationGet() *cobra.Command {
	return showing(c, "get ID", "Show a revocation in full", showWhole, c.getRevocation)
}

func (c *cli) revocationExplain() *cobra.Command {
	cmd := &cobra.Command{Use: "explain ID", Short: "Say what a revocation waits for, and what can be done", Args: needs("an ID")}
	cmd.RunE = c.client(func(ctx context.Context, args []string) error {
		r, err := c.getRevocation(ctx, args[0])
		if err != nil {
			return err
		}
		class, err := c.classOf(ctx, r)
		if err != nil {
			progress("warning: what its class reports is left out: " + status.Convert(err).Message())
		}
		return printOne(c.format, r, func(p *page, r *pb.Revocation) {
			showResult(p, r)
			showFindings(p, class)
		})
	})
	return cmd
}

func showFindings(p *page, class *pb.Class) {
	for i, f := range class.GetFindings() {
		if i == 0 {
			p.section("Its class last reported:")
		}
		p.row("  - " + f.GetMessage())
	}
}

func (c *cli) revocationWait() *cobra.Command {
	cmd := &cobra.Command{Use: "wait ID", Short: "Show each step until the end, and exit 0 only if it is Revoked", Args: needs("an ID")}
	timeout := timeoutFlag(cmd)
	cmd.RunE = c.client(func(ctx context.Context, args []string) error { return c.await(ctx, args[0], time.Duration(*timeout)) })
	return cmd
}

func (c *cli) revocationForce() *cobra.Command {
	var reason string
	cmd := showing(c, "force ID --reason TEXT", "Prune now, without waiting for replicas or copies of leaves", showBrief, func(ctx context.Context, id string) (*pb.Revocation, error) {
		return c.revocations().ForceRevocation(ctx, &pb.ForceRevocationRequest{Id: id, Reason: reason})
	})
	cmd.Long = "Move a running revocation to the emergency order: it prunes at once. The proof is never skipped."
	requireFlags(reasonFlag(cmd, &reason), "reason")
	return cmd
}

func (c *cli) revocationCancel() *cobra.Command {
	var reason string
	return reasonFlag(showing(c, "cancel ID", "End a revocation that has changed nothing yet, or whose cluster is gone", showBrief, func(ctx context.Context, id string) (*pb.Revocation, error) {
		return c.revocations().CancelRevocation(ctx, &pb.CancelRevocationRequest{Id: id, Reason: reason})
	}), &reason)
}
