package rpc

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/purser/purser/fsm/class"
	"github.com/purser/purser/fsm/trust"
	pb "github.com/purser/purser/proto/purser/v1"
)

// This file says where a signer stands now. The log's proof is of one moment, so Revoked needs the cluster's word too.

const (
	standingTrusted          = "Trusted"
	standingRevoking         = "Revoking"
	standingRetired          = "Retired"
	standingRevoked          = "Revoked"
	standingReturned         = "Returned"
	standingUnconfirmed      = "Unconfirmed"
	standingTrustedElsewhere = "TrustedElsewhere"
)

// askReplicas presents the probes of the issuers that have left the total bundle, and the present signer's for a handshake.
func (each *signers) askReplicas(ctx context.Context, issuers trust.Certs, now time.Time) (*trust.Answers, error) {
	look := each.look
	if problem := look.APIServers.Refusal + look.APIServers.Problem; problem != "" {
		return nil, errors.New(problem)
	}
	gone := issuers.Where(func(c *trust.Cert) bool { return !look.Total.Certs.HasKey(c.KeyID) })
	probe := trust.Probe{Replicas: look.APIServers.Replicas, Links: each.links, Identify: len(gone) > 0, Patient: len(gone) > 0}
	probe.Inspect = len(gone)+len(each.links) > 0
	probe.Refuse = gone.Where(func(c *trust.Cert) bool { return look.CanProbe(c, now) })
	if signer := look.Signer.Cert; look.CanProbe(signer, now) && !probe.Refuse.Has(signer.Fingerprint) {
		probe.Accept = signer
	} else if len(probe.Refuse) == 0 {
		return nil, errors.New("it has no probe with which to ask the replicas")
	}
	result, err := look.Run(ctx, probe)
	answers, _ := result.(*trust.Answers)
	return answers, err
}

func (s credentialService) setStanding(found *pb.IssuingClass, each *signers, signer *trust.Cert, path trust.Certs) {
	c := each.class
	known, sign := class.Find(c, signer.Fingerprint), each.signOfTrust(signer)
	found.Revocation = known.GetRevocation()
	switch revoked := class.Revoked(known); {
	case revoked && sign != "":
		found.Standing, found.Detail = standingReturned, sign
	case revoked:
		// The log is read again for the drift that came and went during the look. An intermediate may be trusted by itself.
		exposed := class.Exposed(c) || class.Exposed(s.class(c.GetCluster(), c.GetName()))
		others := path.Where(func(cert *trust.Cert) bool { return !cert.IssuedBy(signer) })
		if found.Standing, found.Detail = standingRevoked, cmp.Or(each.doubt(signer, exposed, s.Now()), each.trusts(others)); found.GetDetail() != "" {
			found.Standing = standingUnconfirmed
		}
	case s.isTarget(c.GetHolder(), signer):
		found.Standing, found.Revocation = standingRevoking, c.GetHolder()
	case sign != "" || each.look == nil && known.GetStanding() == pb.ClassSigner_STANDING_ACTIVE:
		found.Standing = standingTrusted
	default:
		found.Standing = standingRetired
	}
}

func (s credentialService) isTarget(id string, signer *trust.Cert) bool {
	return slices.ContainsFunc(s.revocation(id).GetTargets(), func(t *pb.Target) bool { return t.GetCertificate().GetKeyId() == signer.KeyID })
}

// signOfTrust says what shows that the cluster has the signer now, or returns "".
func (each *signers) signOfTrust(signer *trust.Cert) string {
	switch look := each.look; {
	case look == nil:
		return ""
	case look.Total.Certs.HasKey(signer.KeyID):
		return "it is in ConfigMap " + look.Total.ConfigMap
	case look.Bundle.Certs.HasKey(signer.KeyID):
		return "it is in ConfigMap " + look.Bundle.ConfigMap
	case look.Held().HasKey(signer.KeyID):
		return "it is in Secret " + look.Signer.Secret
	case each.answers == nil:
		return ""
	}
	for _, r := range each.answers.Round.GetReplicas() {
		if a := trust.AnswerTo(r, signer.Fingerprint); a.GetFrontProxy() {
			return fmt.Sprintf("replica %s accepts it as a front proxy's CA", trust.ReplicaName(r.GetReplica()))
		} else if a.GetHttpStatus() == trust.StatusCreated {
			return fmt.Sprintf("replica %s accepts it", trust.ReplicaName(r.GetReplica()))
		}
	}
	return ""
}

// doubt says why a revoked signer that shows no sign of trust may work even so, or returns "".
func (each *signers) doubt(signer *trust.Cert, exposed bool, now time.Time) string {
	switch {
	case exposed:
		return "a revoked signer of the class has been back since the proof, and a replica or another server may have it"
	case each.failure != nil:
		return each.failure.Error()
	case each.answers == nil:
		return "the class is no longer configured"
	}
	probed := each.look.CanProbe(signer, now)
	gaps := trust.Gaps(each.answers.Round, func(r *pb.ReplicaAnswers) string {
		a := trust.AnswerTo(r, signer.Fingerprint)
		if a == nil && len(r.GetAnswers()) > 0 && (!probed || r.GetAnswers()[0].GetHttpStatus() == 0) {
			if a = r.GetAnswers()[0]; a.GetHttpStatus() != 0 {
				return "" // its handshake is judged below
			}
		}
		if a.GetHttpStatus() != trust.StatusUnauthorized {
			return trust.Unclear(r, a)
		}
		return ""
	})
	if gaps != "" {
		return gaps
	}
	if remains := each.authorities(trust.Certs{signer}).Remains(trust.Certs{signer}, each.links, now); remains != "" {
		return remains
	}
	switch inspection := each.answers.Inspection; {
	case inspection == nil:
		return "a replica does not accept the present signer, so Purser has not looked for other ways in"
	case inspection.DelegatedAuth.Denied != "" && class.Drift(each.class) != "":
		return fmt.Sprintf("a revoked signer has been back, and Purser may not read ConfigMap %s: %s", trust.DelegatedAuthName, inspection.DelegatedAuth.Denied)
	case inspection.DelegatedAuth.CAs().HasKey(signer.KeyID):
		return "it is in ConfigMap " + trust.DelegatedAuthName + ", which the cluster's other servers trust"
	}
	return each.answers.Census(now).Missing
}

func (each *signers) authorities(ending trust.Certs) trust.Authorities {
	return each.look.Authorities(each.answers, func(c *trust.Cert) bool { return ending.HasKey(c.KeyID) })
}
