package main

import (
	"fmt"
	"slices"

	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/block"
	"github.com/purser/purser/fsm/campaign"
	"github.com/purser/purser/fsm/headline"
	"github.com/purser/purser/fsm/incident"
	"github.com/purser/purser/fsm/revocation"
	"github.com/purser/purser/fsm/rotation"
	"github.com/purser/purser/fsm/trust"
	pb "github.com/purser/purser/proto/purser/v1"
	"github.com/purser/purser/store/evidence"
)

// subject is what a receipt is about.
type subject interface {
	fsm.Snapshot
	GetId() string
}

func addReceipt(v *pb.Verification, report *evidence.Report) {
	state := report.Streams[report.Receipt].Snapshot
	v.Revocation, _ = state.(*pb.Revocation)
	v.Block, _ = state.(*pb.Block)
	v.Rotation, _ = state.(*pb.Rotation)
	v.Incident, _ = state.(*pb.Incident)
	v.Campaign, _ = state.(*pb.Campaign)
	v.Parts = report.Parts()
	if v.GetIncident() == nil || receiptGap(v) != "" {
		return
	}
	// A block ends a certificate, and revokes no signer.
	for _, cert := range v.GetCertificates() {
		leaked := func(c *pb.LeakedCredential) bool { return c.GetCertificate().GetFingerprint() == cert.GetFingerprint() }
		if cert.GetRevokedBy() == "" && slices.ContainsFunc(v.GetIncident().GetCredentials(), leaked) {
			cert.RevokedBy = report.Receipt
		}
	}
}

// subjectOf returns nil for an export.
func subjectOf(v *pb.Verification) (machine string, own subject) {
	for machine, own := range map[string]subject{
		"revocation": v.GetRevocation(), "block": v.GetBlock(), "rotation": v.GetRotation(),
		"incident": v.GetIncident(), "campaign": v.GetCampaign(),
	} {
		if own.GetId() != "" {
			return machine, own
		}
	}
	return "", nil
}

// receiptGap says why a receipt proves nothing, or returns "".
func receiptGap(v *pb.Verification) string {
	if machine, own := subjectOf(v); own != nil &&
		!fsm.In(own, revocation.Revoked, block.Blocked, rotation.Rotated, incident.Contained, campaign.Complete) {
		return fmt.Sprintf("%s %s is %s", machine, own.GetId(), own.GetState())
	}
	for _, part := range v.GetParts() {
		if part.GetState() == nil {
			return "it lacks its part " + part.GetStream()
		} else if !part.GetProven() {
			return "its part " + part.GetStream() + " is not proven"
		}
	}
	return ""
}

func showReceipt(p *page, v *pb.Verification) {
	switch _, own := subjectOf(v); own := own.(type) {
	case *pb.Revocation:
		p.section(headline.Revocation(own))
		p.row()
		showRequest(p, own)
		if p.field("Waiting for", own.GetWait().GetMessage()); revocation.Proven(own) {
			showEvidence(p, own)
		}
	case *pb.Block:
		p.row()
		showBlock(p, own)
	case *pb.Rotation:
		p.row()
		showRotation(p, own)
	case *pb.Incident:
		p.row()
		showIncident(p, own)
	case *pb.Campaign:
		p.row()
		showCampaign(p, own)
	}
	for _, part := range v.GetParts() {
		showPart(p, part)
	}
}

// showPart says what was proven, where and when.
func showPart(p *page, part *pb.PartVerdict) {
	switch state := part.GetState().(type) {
	case *pb.PartVerdict_Revocation:
		if p.section(headline.Revocation(state.Revocation)); revocation.Proven(state.Revocation) {
			proof := state.Revocation.GetProof()
			p.rowf("  At %s, %s refused the old signers.", stamp(proof.GetStartTime()), trust.NameReplicas(proof))
		}
	case *pb.PartVerdict_Block:
		p.section(headline.Block(state.Block))
		showBlockEvidence(p, state.Block)
		if block.Ended(state.Block) && part.GetProven() {
			p.rowf("  It ended at %s, when it was no longer needed.", stamp(state.Block.GetEndTime()))
		}
	case *pb.PartVerdict_Rotation:
		p.row()
		showRotationResult(p, state.Rotation)
	case *pb.PartVerdict_Incident:
		p.section(headline.Incident(state.Incident))
	default:
		p.sectionf("The receipt lacks %s, so that part is not proven.", part.GetStream())
		return
	}
	if !part.GetProven() {
		p.row("  This part is not proven.")
	}
}
