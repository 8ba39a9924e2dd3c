package main

import (
	"context"
	"fmt"
	"strings"

	"github.com/purser/purser/fsm/headline"
	"github.com/purser/purser/fsm/trust"
	"github.com/purser/purser/fsm/words"
	pb "github.com/purser/purser/proto/purser/v1"
)

// preview prints a dry run. It fails if a revocation would be rejected or stuck, or if a cluster could not be read.
func (c *cli) preview(ctx context.Context, request *pb.PreviewRevocationRequest) error {
	response, err := c.revocations.PreviewRevocation(ctx, request)
	if err == nil {
		err = printOne(c.format, response, showPreviews)
	}
	if err != nil {
		return err
	}
	const seeCause = `see the cause under "Would wait"`
	var unread int
	for _, each := range response.GetClusters() {
		switch {
		case each.GetRejection() != "":
			return fmt.Errorf("the revocation of cluster %s would be rejected", each.GetCluster())
		case each.GetStuck():
			return fmt.Errorf("the revocation of cluster %s could not finish as things are: %s", each.GetCluster(), seeCause)
		case each.GetIncomplete():
			unread++
		}
	}
	if unread > 0 {
		return fmt.Errorf("%s could not be read in full, so the dry run is incomplete: %s",
			words.Count(unread, "cluster"), seeCause)
	}
	return nil
}

func showPreviews(p *page, response *pb.PreviewRevocationResponse) {
	var troubled []string
	for _, each := range response.GetClusters() {
		p.rowf("Class %s of cluster %s", each.GetSignerClass(), each.GetCluster())
		p.field("  Order", headline.PreviewedOrder(each))
		for _, signer := range each.GetSigners() {
			p.field("  Would revoke", trust.Describe(signer))
		}
		for _, secret := range each.GetLeafSecrets() {
			p.field("  Would reissue", "Secret "+secret)
		}
		for _, issued := range each.GetCredentials() {
			p.fieldf("  Would end", "the credential of %s, issued by %s and valid until %s",
				issued.GetUser(), headline.Actor(issued.GetIssuer()), stamp(issued.GetNotAfter()))
		}
		for _, copied := range each.GetCopies() {
			p.fieldf("  Would end", "%s, in Secret %s (%s)", copied.GetSubject(), copied.GetSecret(), copied.GetKey())
		}
		for _, replica := range each.GetReplicas() {
			p.field("  Would prove on", trust.ReplicaName(replica))
		}
		for _, end := range each.GetSessions() {
			if name := trust.ReplicaName(end.GetReplica()); end.GetMeans() == pb.SessionEnd_MEANS_AGENT {
				p.fieldf("  Would end sessions", "on %s, by agent %s", name, end.GetAgent())
			} else if end.GetMeans() == pb.SessionEnd_MEANS_EVICTION {
				p.fieldf("  Would end sessions", "on %s, by evicting it", name)
			}
		}
		p.field("  Would wait", each.GetBlockers()...)
		p.field("  Warning", each.GetWarnings()...)
		p.field("  Would be rejected", each.GetRejection())
		if p.row(); each.GetRejection() != "" || len(each.GetBlockers()) > 0 {
			troubled = append(troubled, each.GetCluster())
		}
	}
	if len(troubled) > 0 {
		p.rowf("%d of %s would wait or be rejected: %s.",
			len(troubled), words.Count(len(response.GetClusters()), "cluster"), strings.Join(troubled, ", "))
	}
	if response.GetRepeat() {
		p.row("This request was already made under that id, so the command would start nothing: choose another id.")
	}
	p.row("This was a dry run: nothing was changed or recorded.")
}
