package class

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/trust"
	pb "github.com/purser/purser/proto/purser/v1"
)

// This file gives each leaf a credential id, and the next id once that is blocked. The id comes from the log and not
// from the Secret, so a holder who deletes the Secret again and again collects only leaves that one block covers.

const reasonHolderRemains = "HolderRemains"

// CredentialIDSize is the number of bytes in a credential's id.
const CredentialIDSize = 8

func generationOf(c *pb.Class, secret string) *pb.LeafGeneration {
	for _, g := range c.GetLeafGenerations() {
		if g.GetSecret() == secret {
			return g
		}
	}
	return nil
}

// leafID returns the id of a generation after so many resets. Only its time tells a reset from one that the log has
// lost, since two restores of one backup have the same records.
func leafID(c *pb.Class, secret string, resets int, generation uint32) string {
	name := fmt.Appendf(nil, "%s %s %d", c.GetId(), secret, generation)
	if resets > 0 {
		name = fmt.Appendf(name, " %d", c.GetResetTimes()[resets-1].AsTime().UnixNano())
	}
	sum := sha256.Sum256(name)
	return hex.EncodeToString(sum[:CredentialIDSize])
}

func hasLeafID(c *pb.Class, secret string, resets int, id string) bool {
	for generation := range generationOf(c, secret).GetGeneration() + 1 {
		if leafID(c, secret, resets, generation) == id {
			return true
		}
	}
	return false
}

// LeafID returns the credential id that the leaf in a Secret gets now.
func LeafID(c *pb.Class, secret string) string {
	return leafID(c, secret, len(c.GetResetTimes()), generationOf(c, secret).GetGeneration())
}

// LeafWithID returns the leaf that has, or has had, this credential id, or nil.
func LeafWithID(c *pb.Class, spec trust.Spec, id string) *trust.LeafSpec {
	for i, leaf := range spec.Leaves {
		for resets := range len(c.GetResetTimes()) + 1 {
			if hasLeafID(c, leaf.Secret, resets, id) {
				return &spec.Leaves[i]
			}
		}
	}
	return nil
}

// LeafReplaced reports whether the Secret has been seen with a leaf whose credential id is later than this one.
func LeafReplaced(c *pb.Class, secret, id string) bool {
	return LeafID(c, secret) != id && !generationOf(c, secret).GetPending()
}

// LeafTarget returns the target that covers a leaf with this credential id and all its renewals.
func LeafTarget(c *pb.Class, leaf trust.LeafSpec, id string) *pb.BlockTarget {
	var until time.Time
	for _, s := range c.GetSigners() {
		if end := s.GetCertificate().GetNotAfter().AsTime(); !Revoked(s) && end.After(until) {
			until = end
		}
	}
	return &pb.BlockTarget{
		Kind: pb.BlockTarget_KIND_CREDENTIAL, Id: id, User: leaf.CommonName, Groups: leaf.Groups,
		Until: timestamppb.New(until),
	}
}

// IssueLeaf decides to write a leaf. One in system:masters gets no credential id, since nothing could deny it.
func IssueLeaf(c *pb.Class, leaf trust.LeafSpec) *fsm.Decision {
	if !slices.Contains(leaf.Groups, trust.Masters) {
		leaf.Groups = append(slices.Clone(leaf.Groups), trust.CredentialGroup+LeafID(c, leaf.Secret))
	}
	return fsm.Do(trust.IssueLeaf{Leaf: leaf})
}

// replaceBlockedLeaves waits for each holder that Purser knows of, since any of them could read the new leaf.
func (d decider) replaceBlockedLeaves() *fsm.Decision {
	for i, leaf := range d.Spec.Leaves {
		id, named := LeafID(d.class, leaf.Secret), &pb.ClassEvent{LeafSecret: leaf.Secret}
		switch blocked := slices.Contains(d.Blocks.Proven, id); {
		case blocked && d.remainingHolder() == "":
			return fsm.Emit(d.id.event(eventRetireLeaf, named))
		case blocked:
			return fsm.Await(reasonHolderRemains, fmt.Sprintf("the leaf in Secret %s is blocked, and its successor is "+
				"withheld until %s has ended", leaf.Secret, d.remainingHolder()))
		case generationOf(d.class, leaf.Secret).GetPending() && d.Leaves[i].Usable() && d.matches(i):
			return fsm.Emit(d.id.event(eventReplaceLeaf, named))
		}
	}
	return nil
}

func (d decider) remainingHolder() string {
	if d.Blocks.Unproven != "" {
		return "the work on block " + d.Blocks.Unproven
	}
	for _, c := range append([]*pb.Class{d.class}, d.Siblings...) {
		if id := Ahead(c); id != "" {
			return "revocation " + id
		}
	}
	return ""
}

// matches reports whether a usable leaf is as configured. One that has never had a credential id may keep having none.
func (d decider) matches(i int) bool {
	leaf, spec := d.Leaves[i].Cert, d.Spec.Leaves[i]
	sorted := func(groups []string) []string { return slices.Compact(slices.Sorted(slices.Values(groups))) }
	needsID := !slices.Contains(spec.Groups, trust.Masters) &&
		(leaf.CredentialID() != "" || generationOf(d.class, spec.Secret) != nil)
	if needsID && leaf.CredentialID() != LeafID(d.class, spec.Secret) {
		return false
	}
	return spec.RandomSuffix ||
		leaf.Subject.CommonName == spec.CommonName && slices.Equal(sorted(leaf.Groups()), sorted(spec.Groups))
}

func applyGeneration(c *pb.Class, r *pb.Record) {
	g := generationOf(c, r.GetClass().GetLeafSecret())
	if g == nil {
		g = &pb.LeafGeneration{Secret: r.GetClass().GetLeafSecret()}
		c.LeafGenerations = append(c.LeafGenerations, g)
	}
	if g.Pending = r.GetEvent() == eventRetireLeaf; g.GetPending() {
		g.Generation++
	}
}
