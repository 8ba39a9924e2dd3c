package class

import (
	"slices"

	"github.com/purser/purser/fsm/trust"
	pb "github.com/purser/purser/proto/purser/v1"
)

// Find returns the class's entry for the certificate with this fingerprint, or nil.
func Find(c *pb.Class, fingerprint string) *pb.ClassSigner {
	for _, s := range slices.Backward(c.GetSigners()) {
		if s.GetCertificate().GetFingerprint() == fingerprint {
			return s
		}
	}
	return nil
}

func hasKey(c *pb.Class, keyID string, standing func(*pb.ClassSigner) bool) bool {
	return slices.ContainsFunc(c.GetSigners(), func(s *pb.ClassSigner) bool {
		return s.GetCertificate().GetKeyId() == keyID && standing(s)
	})
}

// Dead reports whether a revocation of the class has pruned the key.
func Dead(c *pb.Class, keyID string) bool { return hasKey(c, keyID, Pruned) }

// Pruned reports whether a revocation has pruned the signer. s may be nil.
func Pruned(s *pb.ClassSigner) bool {
	return s.GetStanding() == pb.ClassSigner_STANDING_PRUNED || s.GetStanding() == pb.ClassSigner_STANDING_REVOKED
}

// Revoked reports whether a revocation has proven the signer gone. s may be nil.
func Revoked(s *pb.ClassSigner) bool { return s.GetStanding() == pb.ClassSigner_STANDING_REVOKED }

// owns reports whether the class adopted or minted the key, and may still merge it.
func owns(c *pb.Class, keyID string) bool {
	active := func(s *pb.ClassSigner) bool { return s.GetStanding() == pb.ClassSigner_STANDING_ACTIVE }
	return hasKey(c, keyID, active) && !Dead(c, keyID)
}

// IsWitness reports whether the key is that of a witness of one of the class's revocations.
func IsWitness(c *pb.Class, keyID string) bool { return slices.Contains(c.GetWitnessKeys(), keyID) }

// DeadInCluster reports whether any class of the cluster has pruned the key.
func DeadInCluster(c *pb.Class, o trust.Observation, keyID string) bool {
	return Dead(c, keyID) || slices.ContainsFunc(o.Siblings, func(s *pb.Class) bool { return Dead(s, keyID) })
}

// SiblingOf returns the other class of the cluster that signs with the key, or nil.
func SiblingOf(o trust.Observation, keyID string) *pb.Class {
	for _, s := range o.Siblings {
		if s.GetSigner().GetKeyId() == keyID && owns(s, keyID) {
			return s
		}
	}
	return nil
}

// Borrowed reports whether the key belongs to another class of the cluster and not to c.
func Borrowed(c *pb.Class, o trust.Observation, keyID string) bool {
	return !owns(c, keyID) && slices.ContainsFunc(o.Siblings, func(s *pb.Class) bool { return owns(s, keyID) })
}

// The standings of a certificate's signer, as in IssuingClass.
const (
	StandingTrusted          = "Trusted"
	StandingRevoking         = "Revoking"
	StandingRetired          = "Retired"
	StandingRevoked          = "Revoked"
	StandingReturned         = "Returned"
	StandingUnconfirmed      = "Unconfirmed"
	StandingTrustedElsewhere = "TrustedElsewhere"
)
