package revocation

import (
	"slices"

	"github.com/purser/purser/fsm/class"
	"github.com/purser/purser/fsm/trust"
	pb "github.com/purser/purser/proto/purser/v1"
)

// Forewarn returns what the log lacks before another class takes c's pruned keys out of the total bundle.
// That write may come before c's own next look, which would then not see that they were back.
// holder is the revocation that holds c, or nil.
func Forewarn(c *pb.Class, holder *pb.Revocation, total trust.Bundle) (records []*pb.Record) {
	revokedIsBack := slices.ContainsFunc(c.GetSigners(), func(s *pb.ClassSigner) bool {
		return class.Revoked(s) && !slices.Contains(c.GetReturnedKeys(), s.GetCertificate().GetKeyId()) &&
			total.Certs.HasKey(s.GetCertificate().GetKeyId())
	})
	if revokedIsBack {
		records = class.ReportDrift(c, trust.Observation{Total: total}).Events
	}
	if intent := holder.GetPrune(); intent != nil && intent.GetTotalBundleVersion() != total.Version {
		if prune := newPrune(holder, intent.GetClassBundleVersion(), total); len(prune.GetRemoved()) > 0 {
			records = append(records, event(holder.GetId(), eventIntendPrune, &pb.RevocationEvent{Prune: prune}))
		}
	}
	return records
}
