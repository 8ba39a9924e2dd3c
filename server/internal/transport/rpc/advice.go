package rpc

import (
	"fmt"

	"github.com/purser/purser/fsm/class"
	"github.com/purser/purser/fsm/revocation"
	"github.com/purser/purser/fsm/trust"
	pb "github.com/purser/purser/proto/purser/v1"
)

// advise returns the command that ends a certificate of this standing, or advice if no command does.
func (s credentialService) advise(found *pb.IssuingClass, each *signers, signer *trust.Cert) (command, advice string) {
	c, standing := each.class, found.GetStanding()
	switch {
	case standing == class.StandingRevoked:
		return "", ""
	case s.Fleet.Cluster(c.GetCluster()).Class(c.GetName()) == nil:
		return "", "The class is not in the server's config: put it back and reload, then run this again."
	case standing == class.StandingRevoking:
		return "purser revocation wait " + found.GetRevocation(), ""
	case each.snapshot == nil && standing == class.StandingUnconfirmed:
		return "", "Let Purser reach the cluster, then run this again."
	}
	if each.snapshot != nil {
		if revocation.OutOfReach(each.snapshot.APIServers, signer) {
			return "", "No revocation can end it, since its signer is the cluster's own CA or was issued by it. " +
				"That CA must be replaced."
		}
		// A revocation ends all of the class's signers, one of which may have cross-signed this one.
		ending := append(each.snapshot.Held(), signer)
		if standing != class.StandingTrusted && standing != class.StandingRetired {
			ending = trust.Certs{signer}
		}
		if route := each.authorities(ending).RouteFrom(signer, ending, each.links, s.Now()); route != nil {
			return "", fmt.Sprintf("A revocation alone cannot end it: the signer %s. Then run this again.", route)
		}
	}
	if standing == class.StandingReturned || standing == class.StandingUnconfirmed {
		return "", each.afterRevocation(signer, standing)
	}
	command = fmt.Sprintf("purser revoke --cluster %s --class %s --wait", c.GetCluster(), c.GetName())
	if class.Ahead(c) != "" { // it would wait for its turn
		command += " --emergency"
	}
	return command, ""
}

// afterRevocation advises on a signer that was proven revoked. Another revocation would only end everyone else's
// credentials.
func (each *signers) afterRevocation(signer *trust.Cert, standing string) string {
	switch snapshot := each.snapshot; {
	case snapshot.Spec.Delegated && snapshot.Total.Certs.HasKey(signer.KeyID) && !snapshot.Held().HasKey(signer.KeyID):
		return fmt.Sprintf("Only the platform's operator writes ConfigMap %s: see that it runs, and takes the signer out. "+
			"Purser then proves the refusal again by itself.", snapshot.Total.ConfigMap)
	case snapshot.Total.Certs.HasKey(signer.KeyID) || snapshot.Held().HasKey(signer.KeyID):
		return "Purser takes the signer out, and proves the refusal again by itself: see purser class list. " +
			"Find what wrote it back."
	case standing == class.StandingReturned:
		return fmt.Sprintf("No bundle holds the signer. See that the replica gets ConfigMap %s, "+
			"and take the signer out of its --client-ca-file (where purser agent writes that, --base-ca) and %s.",
			snapshot.Total.ConfigMap, trust.FrontProxyFlag)
	case class.Exposed(each.class):
		return "Purser proves the refusal again by itself. purser class list says what that waits for."
	}
	return "Another revocation would not help. Mend the cause above, then run this again."
}
