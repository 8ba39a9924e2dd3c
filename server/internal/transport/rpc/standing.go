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

// This file finds a signer's current standing. The log's proof is of one moment, so Revoked also needs the cluster to
// confirm it now.

// askReplicas presents the probe certificates of the issuers that have left the total CA bundle, and the current
// signer's probe for a handshake.
func (each *signers) askReplicas(ctx context.Context, issuers trust.Certs, now time.Time) (*trust.Answers, error) {
	snapshot := each.snapshot
	if problem := snapshot.APIServers.Refusal + snapshot.APIServers.Problem; problem != "" {
		return nil, errors.New(problem)
	}
	gone := issuers.Where(func(c *trust.Cert) bool { return !snapshot.Total.Certs.HasKey(c.KeyID) })
	probe := trust.Probe{Replicas: snapshot.APIServers.Replicas, Links: each.links}
	probe.Identify, probe.Patient = len(gone) > 0, len(gone) > 0
	probe.Inspect = len(gone)+len(each.links) > 0
	probe.Refuse = gone.Where(func(c *trust.Cert) bool { return snapshot.CanProbe(c, now) })
	if signer := snapshot.Signer.Cert; snapshot.CanProbe(signer, now) && !probe.Refuse.Has(signer.Fingerprint) {
		probe.Accept = signer
	} else if len(probe.Refuse) == 0 {
		return nil, errors.New("the class has no probe certificate to present to the replicas")
	}
	result, err := snapshot.Run(ctx, probe)
	answers, _ := result.(*trust.Answers)
	return answers, err
}

func (s credentialService) setStanding(found *pb.IssuingClass, each *signers, signer *trust.Cert, path trust.Certs) {
	c := each.class
	known, sign := class.Find(c, signer.Fingerprint), each.signOfTrust(signer)
	found.Revocation = known.GetRevocation()
	switch revoked := class.Revoked(known); {
	case revoked && sign != "":
		found.Standing, found.Detail = class.StandingReturned, sign
	case revoked:
		// The log is read again, for drift that came and went during the snapshot. An intermediate may be trusted by itself.
		exposed := class.Exposed(c) || class.Exposed(s.class(c.GetCluster(), c.GetName()))
		others := path.Where(func(cert *trust.Cert) bool { return !cert.IssuedBy(signer) })
		found.Standing, found.Detail = class.StandingRevoked,
			cmp.Or(each.doubt(signer, exposed, s.Now()), each.trusts(others))
		if found.GetDetail() != "" {
			found.Standing = class.StandingUnconfirmed
		}
	case s.isTarget(c.GetHolder(), signer):
		found.Standing, found.Revocation = class.StandingRevoking, c.GetHolder()
	case sign != "" || each.snapshot == nil && known.GetStanding() == pb.ClassSigner_STANDING_ACTIVE:
		found.Standing = class.StandingTrusted
	default:
		found.Standing = class.StandingRetired
	}
}

func (s credentialService) isTarget(id string, signer *trust.Cert) bool {
	sameKey := func(t *pb.Target) bool { return t.GetCertificate().GetKeyId() == signer.KeyID }
	return slices.ContainsFunc(s.revocation(id).GetTargets(), sameKey)
}

// signOfTrust returns the evidence that the cluster trusts the signer now, or "".
func (each *signers) signOfTrust(signer *trust.Cert) string {
	switch snapshot := each.snapshot; {
	case snapshot == nil:
		return ""
	case snapshot.Total.Certs.HasKey(signer.KeyID):
		return "it is in ConfigMap " + snapshot.Total.ConfigMap
	case snapshot.Mounted.Certs.HasKey(signer.KeyID):
		return "it is in ConfigMap " + snapshot.Mounted.ConfigMap
	case snapshot.Bundle.Certs.HasKey(signer.KeyID):
		return "it is in ConfigMap " + snapshot.Bundle.ConfigMap
	case snapshot.Held().HasKey(signer.KeyID):
		return "it is in Secret " + snapshot.Signer.Secret
	case each.answers == nil:
		return ""
	}
	for _, r := range each.answers.Round.GetReplicas() {
		if a := trust.AnswerTo(r, signer.Fingerprint); a.GetFrontProxy() {
			return fmt.Sprintf("replica %s accepts it as a front proxy's CA", trust.ReplicaName(r.GetReplica()))
		} else if trust.Authenticated(a) {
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
	probed := each.snapshot.CanProbe(signer, now)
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
		return fmt.Sprintf("a revoked signer has been back, and Purser may not read ConfigMap %s: %s",
			trust.DelegatedAuthName, inspection.DelegatedAuth.Denied)
	case inspection.DelegatedAuth.CAs().HasKey(signer.KeyID):
		return "it is in ConfigMap " + trust.DelegatedAuthName + ", which the cluster's other servers trust"
	}
	return each.answers.Census(now).Missing
}

func (each *signers) authorities(ending trust.Certs) trust.Authorities {
	return each.snapshot.Authorities(each.answers, func(c *trust.Cert) bool { return ending.HasKey(c.KeyID) })
}
