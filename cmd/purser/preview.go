package main

import (
	"context"
	"fmt"
	"strings"

	"github.com/purser/purser/fsm/trust"
	"github.com/purser/purser/fsm/words"
	pb "github.com/purser/purser/proto/purser/v1"
)

// preview fails if a revocation would be rejected or could not finish, or if that cannot be told.
func (c *cli) preview(ctx context.Context, request *pb.PreviewRevocationRequest) error {
	response, err := c.revocations().PreviewRevocation(ctx, request)
	if err == nil {
		err = printOne(c.format, response, showPreviews)
	}
	var unread int
	for _, each := range response.GetClusters() {
		if err == nil && each.GetRejection() != "" {
			err = fmt.Errorf("the revocation of cluster %s would be rejected", each.GetCluster())
		}
		if err == nil && each.GetStuck() {
			err = fmt.Errorf("the revocation of cluster %s could not finish as things are: see the cause under \"Would wait\"", each.GetCluster())
		}
		if each.GetIncomplete() {
			unread++
		}
	}
	if err == nil && unread > 0 {
		err = fmt.Errorf("%s could not be read in full, so the dry run is incomplete: see the cause under \"Would wait\"", words.Count(unread, "cluster"))
	}
	return err
}

func showPreviews(p *page, response *pb.PreviewRevocationResponse) {
	var troubled []string
	for _, each := range response.GetClusters() {
		p.row(fmt.Sprintf("Class %s of cluster %s", each.GetSignerClass(), each.GetCluster()))
		for _, signer := range each.GetSigners() {
			p.field("  Would revoke", trust.Describe(signer))
		}
		for _, secret := range each.GetLeafSecrets() {
			p.field("  Would reissue", "Secret "+secret)
		}
		for _, issued := range each.GetCredentials() {
			p.field("  Would end", fmt.Sprintf("the credential of %s, issued by %s and valid until %s", issued.GetUser(), actorName(issued.GetIssuer()), stamp(issued.GetNotAfter())))
		}
		for _, copied := range each.GetCopies() {
			p.field("  Would end", fmt.Sprintf("%s, in Secret %s (%s)", copied.GetSubject(), copied.GetSecret(), copied.GetKey()))
		}
		for _, replica := range each.GetReplicas() {
			p.field("  Would prove on", trust.ReplicaName(replica))
		}
		for _, blocker := range each.GetBlockers() {
			p.field("  Would wait", blocker)
		}
		for _, warning := range each.GetWarnings() {
			p.field("  Warning", warning)
		}
		p.field("  Would be rejected", each.GetRejection())
		if p.row(); each.GetRejection() != "" || len(each.GetBlockers()) > 0 {
			troubled = append(troubled, each.GetCluster())
		}
	}
	if len(troubled) > 0 {
		p.row(fmt.Sprintf("%d of %s would wait or be rejected: %s.", len(troubled), words.Count(len(response.GetClusters()), "cluster"), strings.Join(troubled, ", ")))
	}
	if response.GetRepeat() {
		p.row("This request has been made under that id already, so the command would start nothing: for the above, choose another id.")
	}
	p.row("This was a dry run: nothing was changed or recorded.")
}
