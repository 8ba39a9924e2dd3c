package main

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	"github.com/purser/purser/adapters/kube"
	"github.com/purser/purser/fsm/class"
	"github.com/purser/purser/fsm/trust"
	pb "github.com/purser/purser/proto/purser/v1"
)

func (c *cli) classCommand() *cobra.Command {
	request := &pb.ListClassesRequest{}
	list := &cobra.Command{Use: "list", Short: "List each cluster's signer classes", Args: needs()}
	list.Flags().StringVar(&request.Cluster, "cluster", "", "only those of this cluster")
	list.Flags().StringVarP(&request.ClusterSelector, "selector", "l", "", "only those of clusters with these labels, such as env=prod")
	list.RunE = c.client(func(ctx context.Context, _ []string) error {
		var all []*pb.Class
		for {
			response, err := pb.NewClassServiceClient(c.conn).ListClasses(ctx, request)
			if err != nil {
				return err
			}
			all = append(all, response.GetClasses()...)
			if request.PageToken = response.GetNextPageToken(); request.GetPageToken() == "" {
				if why := response.GetIncomplete(); why != "" {
					progress("warning: clusters may be missing: " + why)
				}
				return printList(c.format, all, []string{"CLUSTER", "CLASS", "STATE", "SIGNER", "EXPIRES", "DRIFT", "NOTES"}, classRow)
			}
		}
	})
	cmd := &cobra.Command{Use: "class", Aliases: []string{"classes"}, Short: "Show signer classes"}
	cmd.AddCommand(list)
	return cmd
}

func classRow(c *pb.Class) []string {
	var notes []string
	state := c.GetState()
	if state == string(class.Trusted) && kube.LacksAccess(c) {
		state = "Unknown"
	}
	if c.GetHolder() != "" {
		notes = append(notes, "held by revocation "+c.GetHolder())
	}
	if c.GetWait() != nil {
		notes = append(notes, "waiting: "+strings.TrimPrefix(c.GetWait().GetMessage(), "waiting "))
	}
	for _, f := range c.GetFindings() {
		notes = append(notes, f.GetMessage())
	}
	signer := c.GetSigner()
	return []string{c.GetCluster(), c.GetName(), state, trust.Short(signer.GetKeyId()), stamp(signer.GetNotAfter()), class.Drift(c), strings.Join(notes, "; ")}
}
