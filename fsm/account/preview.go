package account

import (
	"github.com/purser/purser/fsm/pool"
	pb "github.com/purser/purser/proto/purser/v1"
)

const maxPreviewed = 5000

// PreviewRelease says what cleaning would do with the surveyed account. holder is as in Peers.
func PreviewRelease(a *pb.Account, s *Settings, survey Survey, members []Member,
	holder func(string) string) *pb.ReleasePreview {
	j := newJudge(a, s, survey)
	if !a.GetTenancy().GetTagged() && !a.GetTenancy().GetImported() {
		return &pb.ReleasePreview{Notes: []string{"The claim has had no key yet, so nothing in the account is its tenant's."}}
	}
	all := j.verdicts()
	j.vet(all, members, holder)
	all = append(all, j.blindSpots()...)
	preview := &pb.ReleasePreview{}
	for _, fate := range []Fate{FateReview, FateNotSwept, FateDelete, FateKeep} {
		for _, v := range withFate(all, fate) {
			if len(preview.GetResources()) == maxPreviewed {
				preview.Omitted++
				continue
			}
			preview.Resources = append(preview.Resources,
				&pb.ResourceFate{Resource: v.AwsResource, Fate: string(fate), Reason: v.reason})
		}
	}
	for _, g := range only(survey.Gaps, func(g Gap) bool { return transient(g.Err) }) {
		preview.Failures = append(preview.Failures, g.String())
	}
	if len(withFate(all, FateReview))+len(withFate(all, FateNotSwept)) > 0 {
		preview.Notes = append(preview.Notes, "The account would be quarantined for what is marked Review or NotSwept.")
	}
	if s.Pools[PoolOf(a)].GetOnRelease() == pool.OnReleaseClose {
		preview.Notes = append(preview.Notes, "Its pool would then close the account, with all that is left in it.")
	}
	return preview
}

// PreviewCustomerRelease says what a release removes from a customer's account.
func PreviewCustomerRelease(a *pb.Account) *pb.ReleasePreview {
	preview := &pb.ReleasePreview{Notes: []string{"The account is a customer's own, so all else in it would stay."}}
	add := func(kind, name string) {
		preview.Resources = append(preview.Resources, &pb.ResourceFate{
			Resource: &pb.AwsResource{Kind: kind, Name: name}, Fate: string(FateDelete), Reason: "it was made for the claim",
		})
	}
	if OwnsUser(a) {
		add(KindUser, AdminUser(a))
	}
	if !a.GetSts() && a.GetIamUserId() != "" {
		add(KindRole, AccessRole(a))
	}
	return preview
}
