package class

import (
	"slices"
	"strings"
	"time"

	"github.com/purser/purser/fsm/trust"
	pb "github.com/purser/purser/proto/purser/v1"
)

// This file is for a log that has lost records. The cluster cannot tell which leaves those had: a holder can set a
// Secret back, and a lifted block leaves no trace. So new leaves get ids that no lost record can have used, and only
// the end of their signers ends the lost ones.

func resetLeafIDs(c *pb.Class) []*pb.Record {
	return []*pb.Record{Events(c.GetId()).event(eventResetLeafIDs, nil)}
}

// needsReset is for a class that is about to adopt its cluster, and had no records when the log lost some: the backup
// is older than the class, or the log is new and a leaf is not.
func needsReset(c *pb.Class, o trust.Observation) bool {
	if c.GetAdoptSeq() > 0 || c.GetResetSeq() > 0 {
		return false
	}
	return o.RestoreSeq > 0 || slices.ContainsFunc(o.Leaves, func(leaf trust.KeyPair) bool {
		return leaf.Usable() && leaf.Cert.CredentialID() != "" && leaf.Cert.CredentialID() != LeafID(c, leaf.Secret)
	})
}

// markLostLeaves waits for the first adoption after a reset, which finds the signers of the lost records.
func markLostLeaves(c *pb.Class) {
	if c.GetAdoptSeq() < c.GetResetSeq() {
		for _, s := range c.GetSigners() {
			s.LostLeaves = !Revoked(s)
		}
	}
}

// HasLostLeaves reports whether a leaf may still work whose credential id the log has lost.
func HasLostLeaves(c *pb.Class, now time.Time) bool {
	return c.GetAdoptSeq() < c.GetResetSeq() || slices.ContainsFunc(c.GetSigners(), func(s *pb.ClassSigner) bool {
		return s.GetLostLeaves() && !Revoked(s) && !now.After(s.GetCertificate().GetNotAfter().AsTime())
	})
}

// PredatesReset reports whether the log may have lost successors of the leaf with this credential id.
func PredatesReset(c *pb.Class, secret, id string) bool {
	return c.GetResetSeq() > 0 && !hasLeafID(c, secret, len(c.GetResetTimes()), id)
}

// halfPruned returns the class's signers that a lost revocation has left in the total bundle alone. A log that has
// lost the baseline too would take them for another owner's, and no revocation would end them.
func halfPruned(c *pb.Class, o trust.Observation) trust.Certs {
	if o.RestoreSeq == 0 || o.Spec.Delegated || c.GetAdoptSeq() > 0 {
		return nil
	}
	return o.Total.Certs.Where(func(ca *trust.Cert) bool {
		return strings.HasPrefix(ca.Subject.CommonName, o.Spec.SignerNamePrefix()) && o.Orders.Vouches(ca) &&
			!o.Bundle.Certs.Has(ca.Fingerprint) && !slices.Contains(o.Spec.OtherCAs, ca.Fingerprint)
	})
}
