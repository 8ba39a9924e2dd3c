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
	cmd := command("whoami", "Show your identity as the server sees it, and your grants")
	return c.client(cmd, func(ctx context.Context, _ []string) error {
		return printReply(ctx, c.format, c.access.GetIdentity, &pb.GetIdentityRequest{}, showIdentity)
	})
}

var knownBy = map[pb.Actor_Kind]string{
	pb.Actor_KIND_OS_USER: "the socket", pb.Actor_KIND_CERTIFICATE: "a client certificate", pb.Actor_KIND_TOKEN: "a token",
	pb.Actor_KIND_OIDC: "an OIDC login",
}

func showIdentity(p *page, identity *pb.Identity) {
	p.field("User", identity.GetActor().GetName())
	p.field("Known by", knownBy[identity.GetActor().GetKind()])
	p.field("Groups", strings.Join(identity.GetGroups(), ", "))
	if len(identity.GetGrants()) == 0 {
		p.section("You have no grant. An admin adds one under access in the server's config, and sends it SIGHUP.")
	}
	table(p, identity.GetGrants(), []string{"ROLE", "GIVEN TO", "COVERS"}, func(g *pb.Grant) []string {
		holders := cmp.Or(accesslog.Holders(g), "the socket's owner")
		return []string{g.GetRole(), holders, cmp.Or(accesslog.Limits(g), "everything")}
	})
}
