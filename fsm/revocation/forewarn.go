package revocation

import (
	"slices"

	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/class"
	"github.com/purser/purser/fsm/trust"
	pb "github.com/purser/purser/proto/purser/v1"
)

// Log reads the states of streams that a decision may append to. Each method returns nil for a stream with no records.
type Log interface {
	Pin(revocationID string) *pb.Revocation
	Class(id string) *pb.Class
}

// Forewarn returns d, unless d takes another class's pruned keys out of the total bundle and the log does not say that
// they were back. That class could then never find out, so Forewarn returns the missing records in place of d.
func Forewarn(d *fsm.Decision, o trust.Observation, log Log) *fsm.Decision {
	edit, writes := d.Effect.(trust.EditBundle)
	if !writes || edit.ConfigMap != o.Total.ConfigMap {
		return d
	}
	missing := func(total trust.Bundle) (records []*pb.Record) {
		for _, sibling := range o.Siblings {
			if slices.ContainsFunc(edit.Drop, func(c *trust.Cert) bool { return class.Dead(sibling, c.KeyID) }) {
				owner := log.Class(sibling.GetId())
				records = append(records, forewarnings(owner, log.Pin(owner.GetHolder()), total)...)
			}
		}
		return records
	}
	if len(missing(o.Total)) == 0 {
		return d
	}
	// The snapshot is older than the owners' states, so it may just predate their own prune. If so, the write will fail.
	total, instead := fsm.Answer[trust.Bundle](o.Feedback, trust.RereadTotal{})
	if instead == nil {
		if instead = fsm.Emit(missing(total)...); len(instead.Events) == 0 {
			return d
		}
	}
	instead.CacheOK = d.CacheOK
	return instead
}

// forewarnings returns the records which say that c's pruned keys are back. holder is c's revocation, or nil.
func forewarnings(c *pb.Class, holder *pb.Revocation, total trust.Bundle) (records []*pb.Record) {
	revokedIsBack := slices.ContainsFunc(c.GetSigners(), func(s *pb.ClassSigner) bool {
		return class.Revoked(s) && !slices.Contains(c.GetReturnedKeys(), s.GetCertificate().GetKeyId()) &&
			total.Certs.HasKey(s.GetCertificate().GetKeyId())
	})
	if revokedIsBack {
		records = class.ReportDrift(c, trust.Observation{Total: total}).Events
	}
	if intent := holder.GetPrune(); intent != nil && intent.GetTotalBundleVersion() != total.Version {
		if prune := newPrune(holder, intent.GetClassBundleVersion(), total); len(prune.GetRemoved()) > 0 {
			prune.MountedBundleVersion, prune.MountedLate = intent.GetMountedBundleVersion(), intent.GetMountedLate()
			records = append(records, event(holder.GetId(), eventIntendPrune, &pb.RevocationEvent{Prune: prune}))
		}
	}
	return records
}
