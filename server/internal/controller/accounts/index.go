package accounts

import (
	"cmp"
	"maps"
	"slices"
	"sync"

	"google.golang.org/protobuf/proto"

	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/account"
	"github.com/purser/purser/fsm/claim"
	pb "github.com/purser/purser/proto/purser/v1"
)

// index answers what would otherwise need a walk over all accounts. It is a fold
// of the log like any other, and its lock guards no rule.
type index struct {
	mu    sync.RWMutex
	pools map[string]*poolIndex
	// holders has the live accounts of each AWS id. Only a customer's own can have several.
	holders map[string][]*pb.Account
	// secrets has the claim that delivers to each Secret. objects has the claim of each AccountClaim, by its UID and,
	// until the claim's release, by its name.
	secrets, objects map[string]string
	unborn           map[string]*pb.Account
	closing          int
}

type poolIndex struct {
	levels pb.PoolLevels
	// available has a queue for each legal entity, and under "" those never claimed.
	available map[string]queue
	pending   queue
}

// queue is ordered by age.
type queue []entry

type entry struct {
	seq             uint64
	id, legalEntity string
}

// with adds or removes an entry.
func (q queue) with(e entry, add bool) queue {
	i, _ := slices.BinarySearchFunc(q, e, func(a, b entry) int { return cmp.Compare(a.seq, b.seq) })
	switch {
	case add:
		return slices.Insert(q, i, e)
	case i == 0:
		return q[1:]
	}
	return slices.Delete(q, i, i+1)
}

func (x *index) track(before, after fsm.Snapshot) {
	x.mu.Lock()
	defer x.mu.Unlock()
	for i, s := range []fsm.Snapshot{before, after} {
		switch s := s.(type) {
		case *pb.Account:
			x.trackAccount(s, i == 1)
		case *pb.Claim:
			x.trackClaim(s, i == 1)
		}
	}
}

func (x *index) pool(name string) *poolIndex {
	if x.pools[name] == nil {
		x.pools[name] = &poolIndex{available: map[string]queue{}}
	}
	return x.pools[name]
}

func step[N int | uint32](n *N, add bool) {
	if add {
		*n++
	} else {
		*n--
	}
}

func set[V comparable](m map[string]V, key string, value V, add bool) {
	if add {
		m[key] = value
	} else if m[key] == value {
		delete(m, key)
	}
}

func (x *index) trackAccount(a *pb.Account, add bool) {
	p := x.pool(account.PoolOf(a))
	if level := account.Level(&p.levels, a); level != nil {
		step(level, add)
	}
	if entity := a.GetLegalEntity(); account.Available(a) {
		p.available[entity] = p.available[entity].with(entry{seq: a.GetFirstSeq(), id: a.GetId()}, add)
	}
	if id := a.GetAwsAccountId(); account.Live(a) && id != "" {
		others := slices.DeleteFunc(slices.Clone(x.holders[id]), func(h *pb.Account) bool { return h.GetId() == a.GetId() })
		if x.holders[id] = others; add {
			x.holders[id] = append(others, a)
		}
	}
	if account.Unborn(a) {
		set(x.unborn, a.GetId(), a, add)
	}
	if account.BeingClosed(a) {
		step(&x.closing, add)
	}
}

func (x *index) trackClaim(c *pb.Claim, add bool) {
	state := fsm.State(c.GetState())
	if p := x.pool(c.GetPool()); state == claim.Pending && !c.GetByoc() {
		p.pending = p.pending.with(entry{seq: c.GetFirstSeq(), id: c.GetId(), legalEntity: c.GetLegalEntity()}, add)
		step(&p.levels.WaitingClaims, add)
	}
	if secret := c.GetAccess().GetSecret(); secret != "" && state != claim.Releasing && state != claim.Released {
		set(x.secrets, secret, c.GetId(), add)
	}
	if object := c.GetObject(); object != nil {
		if set(x.objects, object.GetUid(), c.GetId(), add); state != claim.Releasing && state != claim.Released {
			set(x.objects, object.GetName(), c.GetId(), add)
		}
	}
}

// match returns the oldest pending claim of a pool that can have an account, and that account.
func (x *index) match(pool string) (claim, accountID string) {
	x.mu.RLock()
	defer x.mu.RUnlock()
	p := x.pools[pool]
	if p == nil || p.levels.GetReady()+p.levels.GetReusable() == 0 {
		return "", ""
	}
	for _, c := range p.pending {
		for _, entity := range []string{c.legalEntity, ""} {
			if q := p.available[entity]; len(q) > 0 {
				return c.id, q[0].id
			}
		}
	}
	return "", ""
}

func (x *index) levels(pool string) *pb.PoolLevels {
	x.mu.RLock()
	defer x.mu.RUnlock()
	if p := x.pools[pool]; p != nil {
		return proto.CloneOf(&p.levels)
	}
	return &pb.PoolLevels{}
}

func (x *index) peers() account.Peers {
	x.mu.RLock()
	defer x.mu.RUnlock()
	return account.Peers{Unborn: slices.Collect(maps.Values(x.unborn)), Closing: x.closing, Holder: x.Holder}
}

// Holders returns the live accounts with an AWS id.
func (x *index) Holders(awsAccountID string) []*pb.Account {
	x.mu.RLock()
	defer x.mu.RUnlock()
	return x.holders[awsAccountID]
}

// Holder returns the id of a live account with an AWS id, or "".
func (x *index) Holder(awsAccountID string) string {
	if holders := x.Holders(awsAccountID); len(holders) > 0 {
		return holders[0].GetId()
	}
	return ""
}

// ClaimOfObject returns the id of the claim that an AccountClaim has had, or else of the unreleased
// claim of an earlier object with its name, or "".
func (x *index) ClaimOfObject(object *pb.ClaimObject) string {
	x.mu.RLock()
	defer x.mu.RUnlock()
	return cmp.Or(x.objects[object.GetUid()], x.objects[object.GetName()])
}

// ClaimOfSecret returns the id of a claim that has this Secret and whose release has not begun, or "".
func (x *index) ClaimOfSecret(secret string) string {
	x.mu.RLock()
	defer x.mu.RUnlock()
	return x.secrets[secret]
}
