package account

import (
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/purser/purser/proto/purser/v1"
)

func TestWhatIsSparedAlthoughTheBaselineLacksIt(t *testing.T) {
	const region = "eu-west-1"
	bound := time.Date(2026, 1, 2, 0, 0, 0, 0, time.UTC)
	kinds := map[string]Kind{
		KindStack: {Service: "cloudformation"}, KindScalingGroup: {Service: "autoscaling", Respawns: true},
		KindInstance: {Service: "ec2"}, KindRecycleBinRule: {Service: "rbin"}, KindOther: {Service: "tag"},
		"recycled-volume": {Service: "ec2", Recycled: true}, KindUser: {Service: "iam", Stage: StageAccess},
	}
	item := func(kind, id string, members ...Reference) *Item {
		return &Item{AwsResource: &pb.AwsResource{Kind: kind, Region: region, Id: id, Name: id}, Members: members}
	}
	with := func(i *Item, change func(*Item)) *Item { change(i); return i }
	old := func(i *Item) { i.CreateTime = timestamppb.New(bound.Add(-time.Minute)) }
	deployed := func(digest string) func(*Item) { return func(i *Item) { i.Deployed, i.Digest = true, digest } }
	instance, rule := item(KindInstance, "ours"), item(KindRecycleBinRule, "rule")
	const alarm = "arn:aws:cloudwatch:eu-west-1:111122223333:alarm:high"

	for name, c := range map[string]struct {
		baseline, now []*Item
		gaps          []Gap
		oldBaseline   bool
		want          map[string]Fate
	}{
		"a renamed database": {
			now:  []*Item{with(item("rds-instance", "renamed"), old), item("rds-instance", "new")},
			want: map[string]Fate{"renamed": FateReview, "new": FateDelete},
		},
		"the role that a baseline of identities leaves out": {
			now: []*Item{with(item(KindRole, "RH-SRE-CCS-Access"), func(i *Item) {
				i.CreateTime = timestamppb.New(bound)
			})},
			oldBaseline: true, want: map[string]Fate{"RH-SRE-CCS-Access": FateReview},
		},
		"what AWS dates to the second of the binding, with no baseline": {
			now: []*Item{with(item(KindInstance, "old"), old), with(item(KindInstance, "close"), func(i *Item) {
				i.CreateTime = timestamppb.New(bound.Add(-time.Second))
			})},
			oldBaseline: true, want: map[string]Fate{"old": FateKeep, "close": FateReview},
		},
		"an addition to a StackSet's stack": {
			baseline: []*Item{with(item(KindStack, "set"), deployed("1"))},
			now: []*Item{with(item(KindStack, "set", Reference{"ec2", "added"}), deployed("2")),
				item(KindInstance, "added")},
			want: map[string]Fate{"set": FateReview, "added": FateReview},
		},
		"the owners of a baseline instance": {
			baseline: []*Item{instance},
			now: []*Item{
				item(KindStack, "parent", Reference{"cloudformation", "child"}),
				item(KindStack, "child", Reference{"autoscaling", "group"}),
				item(KindScalingGroup, "group", Reference{"ec2", "ours"}), instance,
			},
			want: map[string]Fate{"parent": FateReview, "child": FateReview, "group": FateReview, "ours": FateKeep},
		},
		"a StackSet's member with no sweeper": {
			now:  []*Item{with(item(KindStack, "set", Reference{"cloudwatch", "high"}), deployed("")), item(KindOther, alarm)},
			want: map[string]Fate{"set": FateKeep, alarm: FateKeep},
		},
		"what the organisation's rule retains": {
			baseline: []*Item{rule}, now: []*Item{rule, item("recycled-volume", "binned")},
			want: map[string]Fate{"rule": FateKeep, "binned": FateReview},
		},
		"what a denied listing of stacks may own": {
			now:  []*Item{item(KindInstance, "unclear"), item(KindUser, "tenant")},
			gaps: []Gap{{region, KindStack, &Error{Class: Denied}}},
			want: map[string]Fate{"unclear": FateReview, "tenant": FateDelete},
		},
	} {
		t.Run(name, func(t *testing.T) {
			baseline := &pb.Baseline{Regions: []string{region}}
			if c.oldBaseline {
				baseline.Regions = nil
			}
			for _, was := range c.baseline {
				baseline.Resources = append(baseline.Resources, was.AwsResource)
			}
			a := &pb.Account{Tenancy: &pb.Tenancy{Baseline: baseline, BindTime: timestamppb.New(bound)}}
			for _, v := range newJudge(a, &Settings{}, Survey{Items: c.now, Gaps: c.gaps, Kinds: kinds}).verdicts() {
				if v.fate != c.want[v.GetId()] {
					t.Errorf("%s: %s, want %s", v, v.fate, c.want[v.GetId()])
				}
			}
		})
	}
}
