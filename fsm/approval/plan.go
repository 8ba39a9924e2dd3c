package approval

import (
	"fmt"
	"slices"
	"strings"

	"github.com/purser/purser/fsm/campaign"
	"github.com/purser/purser/fsm/incident"
	"github.com/purser/purser/fsm/words"
	pb "github.com/purser/purser/proto/purser/v1"
)

// This file shows a plan to its approver, and compares it with the one that was approved.

// Draft returns the approval of a plan, with no id, actions or times. request may be nil.
func (p Plan) Draft(request *pb.HeldRequest) *pb.Approval {
	a := &pb.Approval{
		Deeds: p.Deeds, Stream: p.Stream, Request: request, Reason: request.GetReason(),
		// An approver of an incident must be able to see all of it.
		Clusters: sorted(append(clustersOf(p.Deeds), incident.Clusters(&pb.Incident{Remedies: p.remedies})...)),
		// A certificate is for its requester's eyes only.
		NeedsRepeat: request == nil || request.GetIssue() != nil,
	}
	a.Summary, a.Details = p.summary(request), p.details(request)
	return a
}

func (p Plan) summary(request *pb.HeldRequest) string {
	text := p.Deeds[0].GetDescription()
	switch {
	case request.GetContain() != nil:
		text = "Contain " + words.Count(len(request.GetContain().GetCredentials()), "leaked credential")
	case len(request.GetRevoke().GetWithClasses()) > 0:
		all := append([]string{request.GetRevoke().GetSignerClass()}, request.GetRevoke().GetWithClasses()...)
		text = strings.Replace(text, "class "+all[0], "classes "+strings.Join(all, ", "), 1)
	case request.GetIssue() != nil:
		text += " for " + request.GetIssue().GetTtl().AsDuration().String()
	case len(p.Deeds) > 1:
		text += ", and " + words.Count(len(p.Deeds)-1, "more step")
	}
	switch clusters := clustersOf(p.Deeds); len(clusters) {
	case 0:
		return text
	case 1:
		return text + " in cluster " + clusters[0]
	default:
		return text + " in " + words.Count(len(clusters), "cluster")
	}
}

func (p Plan) details(request *pb.HeldRequest) (lines []string) {
	for _, r := range p.remedies {
		line := r.GetDescription()
		if r.GetState() == incident.NeedsPerson {
			line = "Left to a person: " + line
		}
		lines = append(lines, strings.TrimPrefix(r.GetCluster()+": "+line, ": "))
	}
	if len(lines) > 0 {
		return lines
	}
	for _, deed := range p.Deeds {
		lines = append(lines, describeIn(deed.GetClusters(), deed.GetDescription()))
	}
	if asked := request.GetCampaign(); asked != nil {
		c := campaign.WithDefaults(asked, len(clustersOf(p.Deeds)))
		lines = append(lines, fmt.Sprintf("As a campaign on %s: %d first, then %s, and paused past %d failures",
			c.GetSelector(), c.GetCanary(), campaign.Concurrency(c), c.GetMaxFailures()))
	}
	return lines
}

// Exceeds says what the plan does beyond what was approved, or returns "". It only counts the clusters that are new,
// since the approver may not see them.
func (p Plan) Exceeds(a *pb.Approval) string {
	if more := missingFromSorted(clustersOf(p.Deeds), a.GetClusters()); len(more) > 0 {
		return "it would now change " + words.Count(len(more), "more cluster") + " than was approved"
	}
	approved := map[string]*pb.Deed{}
	for _, deed := range a.GetDeeds() {
		approved[deed.GetDescription()] = deed
	}
	for _, deed := range p.Deeds {
		old := approved[deed.GetDescription()]
		if more := missingFromSorted(deed.GetClusters(), old.GetClusters()); old == nil || len(more) > 0 {
			return "it would now take a step that was not approved: " + describeIn(more, deed.GetDescription())
		}
	}
	return ""
}

func missingFromSorted(names, sorted []string) []string {
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool {
		_, found := slices.BinarySearch(sorted, name)
		return found
	})
}

func describeIn(clusters []string, description string) string {
	const shown = 20
	return strings.TrimPrefix(words.List(clusters, shown, ", ", func(name string) string { return name })+": "+description,
		": ")
}
