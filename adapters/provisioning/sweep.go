package provisioning

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/purser/purser/fsm/account"
	pb "github.com/purser/purser/proto/purser/v1"
)

// This file lists and removes an account's resources. Each region works by itself, so one that is down delays no other.

// downAfter is how many calls in a row must find a region unavailable for the step to leave the rest of it.
const downAfter = 3

// eachRegion returns once work has ended for each index.
func (v *Visit) eachRegion(regions []string, work func(i int)) {
	var running sync.WaitGroup
	for i := range regions {
		if v.Sequential {
			work(i)
		} else {
			running.Go(func() { work(i) })
		}
	}
	running.Wait()
}

func unavailable(err error) bool { return account.AsError(err).Class == account.Unavailable }

// survey lists the scopes, or with none all.
func (v *Visit) survey(ctx context.Context, m Member, scopes []account.Scope) (account.Survey, error) {
	regions, err := m.Regions(ctx)
	if err != nil {
		return account.Survey{}, err
	}
	slices.Sort(regions)
	places, kinds := append([]string{""}, regions...), v.AWS.Kinds()
	parts := make([]account.Survey, len(places))
	v.eachRegion(places, func(i int) {
		wanted := slices.DeleteFunc(slices.Clone(kinds), func(k account.Kind) bool {
			return k.Global != (i == 0) || len(scopes) > 0 && !account.Covers(scopes, places[i], k.Name)
		})
		parts[i] = surveyRegion(ctx, m, places[i], wanted, len(scopes) == 0 ||
			account.Covers(scopes, places[i], account.AllKinds))
	})
	whole := account.Survey{Regions: regions, Kinds: map[string]account.Kind{}}
	for _, part := range parts {
		whole.Items, whole.Gaps = append(whole.Items, part.Items...), append(whole.Gaps, part.Gaps...)
	}
	for _, kind := range kinds {
		whole.Kinds[kind.Name] = kind
	}
	return whole, ctx.Err()
}

func surveyRegion(ctx context.Context, m Member, region string, kinds []account.Kind, all bool) (part account.Survey) {
	// Several kinds of one service do not show that the region is down.
	down := map[string]bool{}
	for _, kind := range kinds {
		var items []*account.Item
		var err error
		if len(down) >= downAfter && region != "" {
			err = part.Gaps[len(part.Gaps)-1].Err
		} else {
			items, err = m.List(ctx, region, kind.Name)
		}
		if err != nil {
			if part.Gaps = append(part.Gaps, account.Gap{Region: region, Kind: kind.Name, Err: err}); unavailable(err) {
				down[kind.Service] = true
			}
			continue
		}
		clear(down)
		slices.SortFunc(items, func(a, b *account.Item) int { return cmp.Compare(a.GetId(), b.GetId()) })
		part.Items = append(part.Items, items...)
	}
	if all && len(kinds) > 1 && len(part.Gaps) == len(kinds) {
		part.Gaps = []account.Gap{{Region: region, Kind: account.AllKinds, Err: part.Gaps[0].Err}}
	}
	return part
}

// Survey lists the whole account and the organisation, unless the account has another tenant than the log's.
func (v *Visit) Survey(ctx context.Context) (survey account.Survey, members []account.Member, err error) {
	if err := v.checkChange(ctx); err != nil {
		return survey, nil, err
	}
	m, err := v.enter(ctx)
	if err == nil {
		survey, err = v.survey(ctx, m, nil)
	}
	if err == nil {
		members, err = v.AWS.Members(ctx)
	}
	return survey, members, err
}

// wipe changes what a tenant made. The account must be the organisation's, and tagged with a claim.
func (v *Visit) wipe(ctx context.Context, call func(Member) error) error {
	if err := v.checkOwned(); err != nil {
		return err
	}
	if !v.account.GetTenancy().GetTagged() {
		return forbid("the account is not tagged with a claim")
	}
	return v.change(ctx, call)
}

// remove continues past each resource that AWS does not remove. Its error is from a safety check.
func (v *Visit) remove(ctx context.Context, resources []*pb.AwsResource) (account.Failures, error) {
	if _, err := v.enter(ctx); err != nil { // before the goroutines, which share the result
		return nil, err
	}
	byRegion := map[string][]*pb.AwsResource{}
	for _, r := range resources {
		byRegion[r.GetRegion()] = append(byRegion[r.GetRegion()], r)
	}
	regions := slices.Sorted(maps.Keys(byRegion))
	parts, errs := make([]account.Failures, len(regions)), make([]error, len(regions))
	v.eachRegion(regions, func(i int) { parts[i], errs[i] = v.removeEach(ctx, byRegion[regions[i]]) })
	failures := account.Failures{}
	for _, part := range parts {
		maps.Copy(failures, part)
	}
	return failures, cmp.Or(errs...)
}

func (v *Visit) removeEach(ctx context.Context, resources []*pb.AwsResource) (account.Failures, error) {
	failures, outages := account.Failures{}, map[string][]error{}
	for _, r := range resources {
		var failure error
		if earlier := outages[r.GetKind()]; len(earlier) >= downAfter {
			failure = earlier[0]
		} else if err := v.wipe(ctx, func(m Member) error { failure = m.Remove(ctx, r); return nil }); err != nil {
			return failures, err
		}
		if unavailable(failure) {
			outages[r.GetKind()] = append(outages[r.GetKind()], failure)
		}
		if failure != nil {
			failures[account.ResourceKey(r)] = failure
		}
	}
	return failures, nil
}

// cutOff leaves the access role for last, since that also ends this session.
func (v *Visit) cutOff(ctx context.Context, cut account.CutOff) error {
	var first error
	each := func(role string, call func(Member) error) {
		if err := v.wipe(ctx, call); err != nil && first == nil {
			first = fmt.Errorf("role %s: %w", role, err)
		}
	}
	for _, role := range cut.Disable {
		each(role.GetName(), func(m Member) error {
			return cmp.Or(m.DisableRole(ctx, role.GetName()), m.DenySessions(ctx, role.GetName(), cut.Before))
		})
	}
	for _, role := range cut.Staying {
		each(role.GetName(), func(m Member) error {
			err := m.DenySessions(ctx, role.GetName(), cut.Before)
			// The organisation may protect its roles from every change. That is safe if the tenant could not assume one.
			open := slices.Contains(role.Trusts, v.account.GetAwsAccountId()) || slices.Contains(role.Trusts, account.Anyone)
			if account.AsError(err).Class == account.Denied && !open {
				return nil
			}
			return err
		})
	}
	own := account.AccessRole(v.account)
	each(own, func(m Member) error { return m.DenySessions(ctx, own, cut.Before) })
	return first
}
