package console

import (
	"cmp"
	"strings"

	"github.com/purser/purser/fsm/accesslog"
	pb "github.com/purser/purser/proto/purser/v1"
)

func identityPage(v *visit) (*page, error) {
	name := v.identity.GetActor().GetName()
	p := &page{Kind: "You", Title: name, Command: "purser whoami"}
	if groups := v.identity.GetGroups(); len(groups) > 0 {
		p.Lead = "Your groups: " + strings.Join(groups, ", ")
	}
	p.add(&card{
		Title: "Your grants",
		Empty: "You have no grant. An admin adds one under access in the server's config, and sends it SIGHUP.",
		Table: tableOf(v.identity.GetGrants(), []string{"Role", "Given to", "Covers"}, func(g *pb.Grant) []cell {
			return texts([]string{
				g.GetRole(), cmp.Or(accesslog.Holders(g), "the socket's owner"), cmp.Or(accesslog.Limits(g), "everything"),
			})
		}),
	})
	if !v.has(member) {
		return p, nil
	}
	own, err := v.credentialsCard(&pb.ListCredentialsRequest{User: name}, nil)
	own.Empty = "You have no valid credential. For a kubeconfig that gets them, run purser credential kubeconfig."
	p.add(own)
	return p, err
}
