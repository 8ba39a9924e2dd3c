package main

import (
	"cmp"
	"context"
	"strings"

	"github.com/spf13/cobra"

	"github.com/purser/purser/fsm/accesslog"
	pb "github.com/purser/purser/proto/purser/v1"
)

func (c *cli) whoamiCommand() *cobra.Command {
	return &cobra.Command{Use: "whoami", Short: "Show who the server takes you for, and your grants", Args: needs(), RunE: c.client(func(ctx context.Context, _ []string) error {
		identity, err := pb.NewAccessServiceClient(c.conn).GetIdentity(ctx, &pb.GetIdentityRequest{})
		if err != nil {
			return err
		}
		return printOne(c.format, identity, showIdentity)
	})}
}

var knownBy = map[pb.Actor_Kind]string{pb.Actor_KIND_OS_USER: "the socket", pb.Actor_KIND_CERTIFICATE: "a client certificate", pb.Actor_KIND_TOKEN: "a token"}

func showIdentity(p *page, identity *pb.Identity) {
	p.field("User", identity.GetActor().GetName())
	p.field("Known by", knownBy[identity.GetActor().GetKind()])
	p.field("Groups", strings.Join(identity.GetGroups(), ", "))
	if len(identity.GetGrants()) == 0 {
		p.section("You have no grant. An admin adds one under access in the server's config, and sends it SIGHUP.")
	}
	table(p, identity.GetGrants(), []string{"ROLE", "GIVEN TO", "COVERS"}, func(g *pb.Grant) []string {
		return []string{g.GetRole(), cmp.Or(accesslog.Holders(g), "the socket's owner"), cmp.Or(accesslog.Limits(g), "everything")}
	})
}
