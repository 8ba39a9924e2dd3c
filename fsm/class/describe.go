package class

import (
	"cmp"
	"fmt"
	"time"

	"github.com/purser/purser/fsm/trust"
	"github.com/purser/purser/fsm/words"
	pb "github.com/purser/purser/proto/purser/v1"
)

const maxNamedLinks = 5

// describe says in one line what a record of this machine means.
func describe(r *pb.Record) string {
	e := r.GetClass()
	switch r.GetEvent() {
	case eventAdopt:
		if e.GetSigner() == nil {
			return "found no signer"
		}
		return "found the signer " + trust.Describe(e.GetSigner())
	case eventIntendSigner, eventMintSigner, eventSeeSigner:
		return trust.Describe(e.GetSigner())
	case eventTrustSigner:
		return "accepted by " + trust.NameReplicas(e.GetRound())
	case eventSeeLinks:
		return "a signer's key can also be trusted through " +
			words.List(e.GetCertificates(), maxNamedLinks, ", ", trust.Describe)
	case eventBeginRecheck:
		return "a throwaway CA marks the repaired bundle"
	case eventProveRefusal:
		return fmt.Sprintf("%s that had come back: gone again from %s",
			words.Count(len(e.GetKeyIds()), "revoked key"), trust.NameReplicas(e.GetRound()))
	case eventAdoptBaseline:
		return "the total bundle has " + words.Count(len(e.GetBaseline().GetCas()), "CA") + "; any other must be in otherCAs"
	case eventExposeKeys:
		return "the signer's key may have been read from the cluster, and is being sealed"
	case eventWithdrawKeys:
		return "an order for delivery by hand drops " + words.Count(len(e.GetKeyIds()), "signer")
	case eventRetireLeaf:
		return "the leaf in Secret " + e.GetLeafSecret() + " is blocked, and its holders' sessions have ended"
	case eventReplaceLeaf:
		return "Secret " + e.GetLeafSecret() + " has a new leaf"
	case eventResetLeafIDs:
		return "the log may have lost the ids of leaves, so each leaf gets a new id"
	case eventBeginDrill:
		return "a throwaway CA is added to the bundles"
	case eventConfirmDrill:
		return "the throwaway CA is accepted by " + trust.NameReplicas(e.GetRound())
	case eventPassDrill:
		return "the throwaway CA is refused again by " + trust.NameReplicas(e.GetRound())
	case eventFailDrill:
		return "the drill has failed: " + e.GetDrill().GetFailure()
	case eventRepublish:
		return "the signer is missing from a bundle"
	case eventReport:
		return cmp.Or(words.Join(e.GetFindings(), "; ", (*pb.Finding).GetMessage), "all is as Purser left it")
	case eventIssue:
		issued := e.GetCredential()
		return fmt.Sprintf("certificate %s for user %s in groups %v, until %s", trust.Short(issued.GetFingerprint()),
			issued.GetUser(), issued.GetGroups(), issued.GetNotAfter().AsTime().Format(time.RFC3339))
	case eventEnqueue, eventDequeue, eventHold, eventRelease, eventAddWitness, eventContain, eventReleaseLeaves:
		return "revocation " + e.GetRevocation()
	case eventPruneKeys:
		return fmt.Sprintf("revocation %s: %s", e.GetRevocation(), words.Count(len(e.GetCertificates()), "signer"))
	case eventRevokeKeys:
		return fmt.Sprintf("revocation %s: %s", e.GetRevocation(), words.Count(len(e.GetKeyIds()), "key"))
	}
	return ""
}
