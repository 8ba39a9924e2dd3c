package access

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/purser/purser/fsm/accesslog"
	pb "github.com/purser/purser/proto/purser/v1"
	"github.com/purser/purser/server/internal/ledger"
	"github.com/purser/purser/store"
)

const (
	// slowRecord is how long a grant that was taken away may outlast a log that hangs.
	slowRecord = 500 * time.Millisecond
	retryEvery = time.Second
)

// Policy is the grants that are in force. A new grant comes into force once it is on record,
// and one that is taken away ends whether or not the log works. Once that is on record, it ends on every replica.
type Policy struct {
	ledger  *ledger.Ledger
	current atomic.Pointer[edition]

	mu sync.Mutex
	// wanted is the config's. pending says that the log does not have it yet.
	wanted  []*pb.Grant
	pending bool

	// inForce guards the next edition. It is never held during an append, so a record can narrow the grants.
	inForce sync.Mutex
	own     map[holder][]permit
}

type edition struct {
	permits  map[holder][]permit
	replaced chan struct{}
}

type holder struct{ user, group string }

// NewPolicy returns one with no grant.
func NewPolicy(l *ledger.Ledger) *Policy {
	p := &Policy{ledger: l}
	p.current.Store(&edition{replaced: make(chan struct{})})
	l.Listen(func(r *pb.Record) {
		if len(r.GetAccess().GetAdded())+len(r.GetAccess().GetRemoved()) > 0 {
			p.publish(nil)
		}
	})
	return p
}

func index(grants []*pb.Grant) map[holder][]permit {
	permits := map[holder][]permit{}
	for _, g := range grants {
		shared := permit{terms: fmt.Sprintf("%s %q %q %q", g.GetRole(), g.GetClusterSelector(), g.GetPools(), g.GetNamespaces())}
		if g.GetClusterSelector() != "" {
			var err error
			if shared.selector, err = labels.Parse(g.GetClusterSelector()); err != nil {
				continue // the config refuses it
			}
		}
		add := func(h holder, users, groups []string) {
			shared.Grant = &pb.Grant{Role: g.GetRole(), Users: users, Groups: groups, ClusterSelector: g.GetClusterSelector(), Pools: g.GetPools(), Namespaces: g.GetNamespaces()}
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

// Set puts grants into force. After an error, only those that the log had before are, and Run tries again.
func (p *Policy) Set(ctx context.Context, grants []*pb.Grant) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.wanted = grants
	return p.settle(ctx)
}

// Run returns once ctx has ended.
func (p *Policy) Run(ctx context.Context) {
	ticker := time.NewTicker(retryEvery)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		if p.mu.Lock(); p.pending {
			_ = p.settle(ctx) // Set has told of it
		}
		p.mu.Unlock()
	}
}

// settle needs the lock.
func (p *Policy) settle(ctx context.Context) error {
	wanted := index(p.wanted)
	// Not before the record, since a grant that is only reworded would be missing until then.
	adopt := sync.OnceFunc(func() { p.publish(wanted) })
	defer time.AfterFunc(slowRecord, adopt).Stop()
	p.inForce.Lock()
	p.own = union(p.own, wanted)
	p.inForce.Unlock()
	err := p.record(ctx)
	p.pending = err != nil
	adopt()
	return err
}

func (p *Policy) record(ctx context.Context) error {
	for {
		view := p.ledger.View()
		recorded, err := ledger.State[*pb.Access](ctx, view, accesslog.Stream)
		if err == nil {
			err = view.Append(ctx, ledger.System, accesslog.ChangeGrants(recorded, p.wanted)...)
		}
		if !errors.Is(err, store.ErrConflict) {
			return err
		}
	}
}

func common(a, b map[holder][]permit) map[holder][]permit {
	both := maps.Clone(a)
	for h, permits := range both {
		both[h] = slices.DeleteFunc(slices.Clone(permits), func(p permit) bool { return !has(b[h], p) })
	}
	return both
}

func union(a, b map[holder][]permit) map[holder][]permit {
	all := maps.Clone(b)
	for h, permits := range a {
		all[h] = slices.Concat(all[h], slices.DeleteFunc(slices.Clone(permits), func(p permit) bool { return has(b[h], p) }))
	}
	return all
}

func has(permits []permit, p permit) bool {
	return slices.ContainsFunc(permits, func(other permit) bool { return other.terms == p.terms })
}

// publish puts into force what is both this replica's own and on record. With nil, its own stay as they are.
func (p *Policy) publish(own map[holder][]permit) {
	p.inForce.Lock()
	defer p.inForce.Unlock()
	if own != nil {
		p.own = own
	}
	recorded, _ := p.ledger.Peek(accesslog.Stream).Snapshot.(*pb.Access)
	close(p.current.Swap(&edition{common(p.own, index(recorded.GetGrants())), make(chan struct{})}).replaced)
}

// Replaced returns a channel that is closed when the grants next change.
func (p *Policy) Replaced() <-chan struct{} { return p.current.Load().replaced }

// Judge returns a caller's rights in a method, and an error if that is not allowed at all.
func (p *Policy) Judge(caller Caller, method string) (*Rights, error) {
	if caller.Actor.GetKind() == pb.Actor_KIND_OS_USER {
		return judge(caller, ownerPermits, method)
	}
	all := p.current.Load().permits
	permits := slices.Clone(all[holder{user: caller.Actor.GetName()}])
	for _, group := range caller.Groups {
		permits = append(permits, all[holder{group: group}]...)
	}
	return judge(caller, permits, method)
}
