package auth

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/purser/purser/fsm/accesslog"
	pb "github.com/purser/purser/proto/purser/v1"
	"github.com/purser/purser/server/internal/projection"
)

const (
	// slowRecord is how long a removed grant may stay in force while the log hangs.
	slowRecord = 500 * time.Millisecond
	retryEvery = time.Second
)

// Policy holds the grants in force. A grant applies only if it is both configured and logged, so a removed grant ends
// even while the log is down. Once its removal is logged, the grant ends on every replica.
type Policy struct {
	projection *projection.Projection

	mu sync.Mutex
	// wanted is the config's grants. pending says that the log does not have them yet.
	wanted  []*pb.Grant
	pending bool

	// inForce guards the rest. It is never held during an append, so a record can narrow the grants.
	inForce      sync.RWMutex
	current, own map[holder][]permit
	replaced     chan struct{}
	// switching says that own, this replica's configured grants, is about to be replaced.
	switching bool
}

type holder struct{ user, group string }

// NewPolicy returns a policy with no grants.
func NewPolicy(l *projection.Projection) *Policy {
	p := &Policy{projection: l, replaced: make(chan struct{})}
	l.Listen(func(r *pb.Record) {
		if len(r.GetAccess().GetAdded())+len(r.GetAccess().GetRemoved()) == 0 {
			return
		}
		p.inForce.Lock()
		defer p.inForce.Unlock()
		if !p.switching { // else a grant that is only reworded would be missing for a moment
			p.publish()
		}
	})
	return p
}

func index(grants []*pb.Grant) map[holder][]permit {
	permits := map[holder][]permit{}
	for _, g := range grants {
		terms := fmt.Sprintf("%s %q %q %q %q %q %s", g.GetRole(), g.GetClusterSelector(), g.GetPools(), g.GetNamespaces(),
			g.GetClasses(), g.GetKubernetesGroups(), g.GetMaxTtl().AsDuration())
		shared := permit{terms: terms}
		if g.GetClusterSelector() != "" {
			var err error
			if shared.selector, err = labels.Parse(g.GetClusterSelector()); err != nil {
				continue // the config refuses it
			}
		}
		add := func(h holder, users, groups []string) {
			shared.Grant = &pb.Grant{
				Role: g.GetRole(), Users: users, Groups: groups,
				ClusterSelector: g.GetClusterSelector(), Pools: g.GetPools(), Namespaces: g.GetNamespaces(),
				Classes: g.GetClasses(), KubernetesGroups: g.GetKubernetesGroups(), MaxTtl: g.GetMaxTtl(),
			}
			permits[h] = append(permits[h], shared)
		}
		for _, user := range g.GetUsers() {
			add(holder{user: user}, []string{user}, nil)
		}
		for _, group := range g.GetGroups() {
			add(holder{group: group}, nil, []string{group})
		}
	}
	return permits
}

// Set puts grants into force. After an error, only the grants that were already logged apply, and Run retries. No call
// is judged between the start of along and the change, so new grants never meet old labels. along must not append.
func (p *Policy) Set(ctx context.Context, grants []*pb.Grant, along func()) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.inForce.Lock()
	p.wanted, p.switching = grants, true
	p.inForce.Unlock()
	adopt := sync.OnceFunc(func() {
		p.inForce.Lock()
		defer p.inForce.Unlock()
		along()
		p.own, p.switching = index(grants), false
		p.publish()
	})
	defer adopt()
	defer time.AfterFunc(slowRecord, adopt).Stop()
	return p.record(ctx)
}

// Run retries a change of grants that could not be logged, until ctx ends.
func (p *Policy) Run(ctx context.Context) {
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		p.mu.Lock()
		defer p.mu.Unlock()
		if p.pending {
			_ = p.record(ctx) // Set has returned this error
		}
	}, retryEvery)
}

// record needs mu.
func (p *Policy) record(ctx context.Context) error {
	err := p.projection.Settle(func(view *projection.View) error {
		recorded, err := projection.State[*pb.Access](ctx, view, accesslog.Stream)
		if err != nil {
			return err
		}
		return view.Append(ctx, projection.System, accesslog.ChangeGrants(recorded, p.wanted)...)
	})
	p.pending = err != nil
	return err
}

func has(permits []permit, p permit) bool {
	return slices.ContainsFunc(permits, func(other permit) bool { return other.terms == p.terms })
}

// publish puts into force the grants that are both configured and logged. It needs inForce.
func (p *Policy) publish() {
	recorded, _ := p.projection.Peek(accesslog.Stream).Snapshot.(*pb.Access)
	logged := index(recorded.GetGrants())
	close(p.replaced)
	p.current, p.replaced = map[holder][]permit{}, make(chan struct{})
	for h, permits := range p.own {
		p.current[h] = slices.DeleteFunc(slices.Clone(permits), func(own permit) bool { return !has(logged[h], own) })
	}
}

// Replaced returns a channel that is closed when the grants next change.
func (p *Policy) Replaced() <-chan struct{} {
	p.inForce.RLock()
	defer p.inForce.RUnlock()
	return p.replaced
}

// Judge returns a caller's rights in a method, and an error if the caller may not call the method at all.
func (p *Policy) Judge(caller Caller, method string, rule Rule) (*Rights, error) {
	if caller.Actor.GetKind() == pb.Actor_KIND_OS_USER {
		return judge(caller, ownerPermits, method, rule)
	}
	p.inForce.RLock()
	defer p.inForce.RUnlock()
	permits := slices.Clone(p.current[holder{user: caller.Actor.GetName()}])
	for _, group := range caller.Groups {
		permits = append(permits, p.current[holder{group: group}]...)
	}
	return judge(caller, permits, method, rule)
}
