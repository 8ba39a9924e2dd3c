package incident

import (
	"fmt"
	"slices"
	"strings"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/purser/purser/fsm/block"
	"github.com/purser/purser/fsm/class"
	"github.com/purser/purser/fsm/trust"
	pb "github.com/purser/purser/proto/purser/v1"
)

// This file keeps a thief from asking for new credentials with a member's login.

// blockMember blocks a member's user wherever it has a credential, since the thief may have had its login.
func (p *planner) blockMember(home *Cluster, user, note string) {
	hasOne := func(c *pb.Class) bool {
		return slices.ContainsFunc(class.Credentials(c, p.Now), func(issued *pb.Credential) bool {
			return issued.GetMember() && issued.GetUser() == user
		})
	}
	description := fmt.Sprintf("Block the member %q, whose login may be stolen too, until an admin lifts that%s",
		user, note)
	for _, c := range p.Clusters {
		if c != home && !slices.ContainsFunc(c.Classes, hasOne) {
			continue
		}
		target := &pb.BlockTarget{Kind: block.User, User: user, Login: true}
		if rejection := p.block(c, &pb.Remedy{Target: target, Description: description}); rejection != "" {
			p.manual(c.name(), fmt.Sprintf("The login of the member %q may be stolen too, and cannot be blocked: %s",
				user, rejection), "End that login or remove its grant, and revoke each class in purser credential list --user")
			continue
		}
		for _, state := range c.Classes {
			for _, issued := range class.Credentials(state, p.Now) {
				if issued.GetUser() == user {
					p.hold(c, &pb.KubernetesUser{Name: user, Groups: issued.GetGroups()})
					p.blockSibling(c, issued)
				}
			}
		}
	}
	if slices.ContainsFunc(p.Hidden, hasOne) {
		p.manual("", fmt.Sprintf("The member %q has credentials for clusters that your grants do not cover", user),
			"Have an operator of all clusters run purser contain on the file")
	}
}

// blockSibling ends another credential of a member for good, since the block of the user will be lifted.
func (p *planner) blockSibling(c *Cluster, issued *pb.Credential) {
	planned := func(s Step) bool { return s.GetCluster() == c.name() && s.GetTarget().GetId() == issued.GetId() }
	if !issued.GetMember() || issued.GetId() == "" || slices.ContainsFunc(p.steps, planned) {
		return
	}
	r := &pb.Remedy{Target: block.OfCredential(issued)}
	r.Description = "Block " + block.Name(r.GetTarget()) + " too, which that login has asked for"
	if rejection := p.block(c, r); rejection != "" {
		p.manual(c.name(), "Another credential of that login cannot be blocked", rejection)
	}
}

// blockLostMember is for a certificate that is not in the log. If Purser issued it, and a restore has lost that, nobody
// knows any more whether a member asked for it.
func (p *planner) blockLostMember(c *Cluster, cert *trust.Cert) {
	user := cert.Subject.CommonName
	isLeaf := func(leaf *pb.EndedLeaf) bool {
		return user == leaf.GetUser() || leaf.GetRandomSuffix() && strings.HasPrefix(user, leaf.GetUser())
	}
	restoredSince := func(state *pb.Class) bool {
		return slices.ContainsFunc(state.GetResetTimes(), func(at *timestamppb.Timestamp) bool {
			return at.AsTime().After(cert.NotBefore)
		})
	}
	if cert.CredentialID() != "" && !cert.IsCA && slices.ContainsFunc(c.Classes, restoredSince) &&
		!slices.ContainsFunc(leavesOf(c.Specs...), isLeaf) {
		p.blockMember(c, user, ". A restore has lost this credential's record, so Purser takes its user for a member")
	}
}
