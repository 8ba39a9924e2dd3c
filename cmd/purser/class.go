package main

import (
	"strings"

	"github.com/spf13/cobra"

	"github.com/purser/purser/adapters/kube"
	"github.com/purser/purser/fsm/class"
	"github.com/purser/purser/fsm/trust"
	pb "github.com/purser/purser/proto/purser/v1"
)

func (c *cli) classCommand() *cobra.Command {
	cmd, request := command("list", "List each cluster's signer classes"), &pb.ListClassesRequest{}
	cmd.Flags().StringVar(&request.Cluster, "cluster", "", "only the classes of this cluster")
	cmd.Flags().StringVarP(&request.ClusterSelector, "selector", "l", "", "a cluster label selector, such as env=prod")
	list := newList(c, []string{"CLUSTER", "CLASS", "STATE", "SIGNER", "EXPIRES", "DRIFT", "NOTES"}, classRow)
	listing(cmd, list, c.classes.ListClasses, request, func(response *pb.ListClassesResponse) []*pb.Class {
		if why := response.GetIncomplete(); why != "" && response.GetNextPageToken() == "" {
			progress("warning: clusters may be missing: " + why)
		}
		return response.GetClasses()
	})
	return c.group("class", "classes", "Show signer classes", cmd).Command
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
	keyID, expires := trust.Short(c.GetSigner().GetKeyId()), stamp(c.GetSigner().GetNotAfter())
	return []string{c.GetCluster(), c.GetName(), state, keyID, expires, class.Drift(c), strings.Join(notes, "; ")}
}
