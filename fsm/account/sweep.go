package account

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/words"
	pb "github.com/purser/purser/proto/purser/v1"
)

// This file removes the tenant's resources. It lists the whole account first and last, and in between only where
// something is left.

const (
	reasonRemoving = "Removing"
	reasonRefused  = "RemovalRefused"
	reasonDenied   = "ListingDenied"
	// removalTime is how long AWS may make no progress with what it has agreed to remove.
	removalTime = 45 * time.Minute
	// stackTime is how long a stack that makes no progress holds up the rest of its region.
	stackTime = 5 * time.Minute
	// maxSweeps stops the cleaning when something keeps recreating resources.
	maxSweeps = 40
	// maxListed bounds the resources in one record.
	maxListed = 500
)

// plan is a survey with its verdicts.
type plan struct {
	*judge
	all, doomed []*verdict
	gaps        []Gap
}

// plan lists these scopes, or with none all.
func (d *decider) plan(scopes ...Scope) (*plan, *fsm.Decision) {
	survey, query := see[Survey](d, SurveyQuery(scopes...))
	if query != nil {
		return nil, query
	}
	j := newJudge(d.a, d.Settings, survey)
	p := &plan{judge: j, all: j.verdicts(), gaps: only(survey.Gaps, func(g Gap) bool { return !j.excused(g) })}
	if p.doomed = withFate(p.all, FateDelete); slices.ContainsFunc(p.all, needsVetting) {
		members, query := see[[]Member](d, Query{At: AtMembers})
		j.vet(p.all, members, d.Peers.Holder)
		return p, query
	}
	return p, nil
}

// sweep returns the plan for the whole account once nothing is left to remove, and until then the next step.
func (d *decider) sweep() (*plan, *fsm.Decision) {
	if scopes := d.a.GetTenancy().GetScopes(); len(scopes) > 0 {
		p, query := d.plan(scopes...)
		if query != nil {
			return nil, query
		}
		if step := d.carryOut(p); step != nil {
			return nil, step
		}
		// The tenant may have begun a session while its identities were being removed.
		if _, again := d.Last.Effect.(CutOff); !again || d.Last.Err != nil {
			return nil, fsm.Do(p.cutOff(d.now))
		}
	}
	p, query := d.plan()
	if query != nil {
		return nil, query
	}
	return p, d.carryOut(p)
}

// carryOut returns nil if the plan has nothing to remove, and nothing to wait for.
func (d *decider) carryOut(p *plan) *fsm.Decision {
	t, step := d.a.GetTenancy(), d.nextRemoval(p)
	record := p.record()
	switch changed := record.GetDigest() != t.GetSweepDigest(); {
	case step == nil || !changed:
		return step
	case t.GetSweeps() >= maxSweeps && len(p.doomed) > 0:
		names := listOf(resourcesOf(p.doomed), ResourceName)
		return d.quarantine(willNotGo, "something keeps making resources, last "+names+": stop it, and then retry",
			resourcesOf(p.doomed))
	}
	return &fsm.Decision{Events: []*pb.Record{event(d.a, eventSweep, record)}, Effect: step.Effect}
}

// record says what is about to be removed, and where to look for it.
func (p *plan) record() *pb.AccountEvent {
	size := uint32(len(p.doomed)) //nolint:gosec // memory runs out long before this overflows
	e := &pb.AccountEvent{Resources: resourcesOf(p.doomed[:min(size, maxListed)]), ResourceCount: size}
	for _, g := range p.gaps {
		e.FailedScopes = append(e.FailedScopes, g.scope())
		e.Scopes = append(e.Scopes, g.scope(), ScopeOf(g.Region, KindStack))
	}
	for _, kind := range identityKinds {
		e.Scopes = append(e.Scopes, ScopeOf("", kind))
	}
	var keys []string
	for _, v := range p.all {
		if v.fate == FateDelete {
			keys, e.Scopes = append(keys, ResourceKey(v.AwsResource)), append(e.Scopes, ScopeOf(v.GetRegion(), KindStack))
		}
		// Without the owners that stay, a narrower listing would take their members for the tenant's. Without the
		// members that stay, it would delete them with their stack.
		if v.fate == FateDelete || len(v.Members) > 0 || v.shields {
			e.Scopes = append(e.Scopes, ScopeOf(p.listedIn(v.AwsResource), v.GetKind()))
		}
	}
	for _, scope := range p.t.GetScopes() { // a failed listing may hide an owner
		if region, kind, _ := strings.Cut(scope, "/"); Covers(e.GetFailedScopes(), region, kind) {
			e.Scopes = append(e.Scopes, scope)
		}
	}
	slices.Sort(keys)
	e.Scopes, e.Digest = slices.Compact(slices.Sorted(slices.Values(e.GetScopes()))),
		Digest(append(keys, e.GetFailedScopes()...)...)
	return e
}

// cutOff disables the tenant's roles, and denies the older sessions of all roles.
func (p *plan) cutOff(now time.Time) CutOff {
	cut := CutOff{Before: now}
	for _, v := range p.all {
		switch {
		case v.GetKind() != KindRole || isAccessRole(p.a, v.AwsResource):
		case v.fate != FateDelete:
			cut.Staying = append(cut.Staying, v.Item)
		case !slices.Contains(p.t.GetDisabledRoles(), v.GetId()):
			cut.Disable = append(cut.Disable, v.AwsResource)
		}
	}
	return cut
}

// nextRemoval returns an effect, a wait or a quarantine, or nil.
func (d *decider) nextRemoval(p *plan) *fsm.Decision {
	tried, _ := d.Last.Effect.(Remove)
	answer, _ := d.Last.Result.(Answer[Failures])
	if d.Last.Err != nil {
		tried = Remove{}
	}
	untried := func(due []*verdict) bool {
		asked := index(tried.Resources, ResourceKey)
		return slices.ContainsFunc(due, func(v *verdict) bool { return asked[ResourceKey(v.AwsResource)] == nil })
	}
	due := p.due(answer.Value, d.now.Sub(d.a.GetUpdateTime().AsTime()) < stackTime)
	if cut := p.cutOff(d.now); (!p.t.GetCutOff() || len(cut.Disable) > 0) && !p.awaits("", KindRole) {
		// Users go first, since one could undo what is done to the roles.
		if access := only(due, func(v *verdict) bool { return p.kind(v).Stage == StageAccess }); untried(access) {
			return fsm.Do(Remove{resourcesOf(access)})
		}
		return fsm.Do(cut)
	}
	if untried(due) {
		return fsm.Do(Remove{resourcesOf(due)})
	}
	return d.awaitRemoval(p, due, answer.Value)
}

func (p *plan) kind(v *verdict) Kind { return p.Kinds[v.GetKind()] }

// awaits reports whether a listing has failed, and may work later.
func (p *plan) awaits(region, kind string) bool {
	return slices.ContainsFunc(p.gaps, func(g Gap) bool {
		return transient(g.Err) && Covers([]Scope{g.scope()}, region, kind)
	})
}

// hidesMember reports whether a failed listing may hide a member that must stay.
func (p *plan) hidesMember(g Gap, owner *verdict) bool {
	return (g.Region == "" || g.Region == owner.GetRegion()) && slices.ContainsFunc(owner.Members, func(m Reference) bool {
		nested := m.Service == p.kind(owner).Service
		return nested || g.Kind == AllKinds || p.Kinds[g.Kind].Service == m.Service
	})
}

// hidesStackSet reports whether a region that is down may have a StackSet's stack, which can own global resources.
func (p *plan) hidesStackSet() bool {
	named := func(r *pb.AwsResource) bool { return r.GetKind() == KindStack && matchesAny(defaultKeep, r) }
	return slices.ContainsFunc(p.Regions, func(region string) bool { return p.awaits(region, KindStack) }) &&
		(slices.ContainsFunc(p.Items, func(item *Item) bool { return item.Deployed }) ||
			slices.ContainsFunc(p.t.GetBaseline().GetResources(), named))
}

// due returns what can be removed now. What AWS has just failed to remove holds up nothing else.
func (p *plan) due(failures Failures, patient bool) []*verdict {
	// inTheWay has, by kind, the regions in which something is still to go.
	inTheWay, respawning := map[string]map[string]bool{}, map[Reference]bool{}
	for _, v := range p.doomed {
		if err := failures[ResourceKey(v.AwsResource)]; err == nil || AsError(err).Busy {
			if inTheWay[v.GetKind()] == nil {
				inTheWay[v.GetKind()] = map[string]bool{}
			}
			inTheWay[v.GetKind()][v.GetRegion()] = true
		}
		for _, member := range v.Members {
			respawning[member] = respawning[member] || p.kind(v).Respawns
		}
	}
	waits := func(v *verdict, kind string) bool {
		regions := inTheWay[kind]
		return regions[v.GetRegion()] || regions[""] || v.GetRegion() == "" && len(regions) > 0
	}
	hidesStackSet := p.hidesStackSet()
	return only(p.doomed, func(v *verdict) bool {
		kind, region := p.kind(v), v.GetRegion()
		// A listing that failed may hide what would replace this resource, or a stack that it must stay with.
		hidden := func(other string) bool {
			return (p.Kinds[other].Stage == StageMakers || p.Kinds[other].Owns) && p.awaits(region, other)
		}
		switch {
		case v.Removing || respawning[Reference{kind.Service, v.GetId()}]:
			return false
		case slices.ContainsFunc(kind.After, func(other string) bool { return waits(v, other) || hidden(other) }):
			return false
		case kind.Stage == StageLast:
			earlier := func(other string) bool { return p.Kinds[other].Stage != StageLast && waits(v, other) }
			late := func(g Gap) bool { return transient(g.Err) && (region == "" || g.Region == region) }
			return !slices.ContainsFunc(slices.Collect(maps.Keys(inTheWay)), earlier) && !slices.ContainsFunc(p.gaps, late)
		case p.takesMembers(v) && slices.ContainsFunc(p.gaps, func(g Gap) bool { return p.hidesMember(g, v) }):
			return false
		case kind.Stage == StageAccess || kind.Name == KindStack:
			return true
		case region == "" && hidesStackSet:
			return false
		}
		return (region == "" || !hidden(KindStack)) && (!patient || !waits(v, KindStack))
	})
}

// awaitRemoval waits for AWS, and quarantines the account once that is no use.
func (d *decider) awaitRemoval(p *plan, asked []*verdict, failures Failures) *fsm.Decision {
	var outages, denials, refusals []string
	for _, g := range p.gaps {
		if transient(g.Err) {
			outages = append(outages, g.String())
		} else {
			denials = append(denials, g.String())
		}
	}
	var refused []*pb.AwsResource
	going := slices.ContainsFunc(p.doomed, func(v *verdict) bool { return v.Removing })
	for _, v := range asked {
		err := failures[ResourceKey(v.AwsResource)]
		switch failure := fmt.Sprintf("cannot delete %s: %v", ResourceName(v.AwsResource), err); {
		case err == nil:
			going = true
		case transient(err):
			outages = append(outages, failure)
		case !AsError(err).Busy:
			refusals, refused = append(refusals, failure), append(refused, v.AwsResource)
		}
	}
	// What waits its turn comes last.
	due := index(resourcesOf(asked), ResourceKey)
	waiting := func(v *verdict) bool { return !v.Removing && due[ResourceKey(v.AwsResource)] == nil }
	left := resourcesOf(append(slices.DeleteFunc(slices.Clone(p.doomed), waiting), only(p.doomed, waiting)...))
	switch names := listOf(left, ResourceName); {
	case len(outages) > 0:
		return fsm.Await(string(Unavailable), sentences(append(outages, refusals...)))
	case len(refusals) > 0 && !going && d.waited(reasonRefused, removalGrace):
		return d.quarantine(willNotGo, sentences(refusals), refused)
	case len(refusals) > 0 && !going:
		return fsm.Await(reasonRefused, sentences(refusals))
	case len(left) > 0 && d.waited(reasonRemoving, removalTime):
		const format = "AWS still lists %s, %.0f minutes after Purser asked for the removal"
		return d.quarantine(willNotGo, fmt.Sprintf(format, names, removalTime.Minutes()), left)
	case len(left) > 0:
		return fsm.Await(reasonRemoving, "AWS is removing "+names)
	case len(denials) > 0 && !d.waited(reasonDenied, removalGrace):
		return fsm.Await(reasonDenied, sentences(denials))
	}
	return nil
}

// sentences joins the first few of many causes.
func sentences(all []string) string {
	return words.List(all, 5, "; ", func(s string) string { return s })
}
