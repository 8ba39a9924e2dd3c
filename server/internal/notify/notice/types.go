package notice

import (
	"path"
	"slices"
)

// The types of notifications.
const (
	revocationEnded     = "revocation.ended"
	revocationStalled   = "revocation.stalled"
	blockProven         = "block.proven"
	blockLapsed         = "block.lapsed"
	blockEnded          = "block.ended"
	blockStalled        = "block.stalled"
	rotationEnded       = "rotation.ended"
	rotationStalled     = "rotation.stalled"
	incidentEnded       = "incident.ended"
	incidentReopened    = "incident.reopened"
	incidentNeedsPerson = "incident.needs_person"
	incidentStalled     = "incident.stalled"
	campaignEnded       = "campaign.ended"
	campaignPaused      = "campaign.paused"
	campaignStalled     = "campaign.stalled"
	classDrifted        = "class.drifted"
	classTampered       = "class.tampered"
	drillFailed         = "drill.failed"
	approvalRequested   = "approval.requested"
	approvalOverridden  = "approval.overridden"
	approvalEnded       = "approval.ended"
	accountQuarantined  = "account.quarantined"
	accountFailed       = "account.failed"
)

// Types lists them all.
var Types = []string{
	revocationEnded, revocationStalled, blockProven, blockLapsed, blockEnded, blockStalled, rotationEnded,
	rotationStalled, incidentEnded, incidentReopened, incidentNeedsPerson, incidentStalled, campaignEnded,
	campaignPaused, campaignStalled, classDrifted, classTampered, drillFailed, approvalRequested, approvalOverridden,
	approvalEnded, accountQuarantined, accountFailed,
}

// Matching returns the types that a pattern such as approval.* or *.stalled selects.
func Matching(pattern string) []string {
	return slices.DeleteFunc(slices.Clone(Types), func(name string) bool {
		matches, _ := path.Match(pattern, name) // a broken pattern matches nothing
		return !matches
	})
}
