// Package tenancy has the checks and the random requests for AWS accounts that the machine tests share.
package tenancy

import (
	"bytes"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/purser/purser/adapters/fake"
	"github.com/purser/purser/adapters/provisioning"
	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/account"
	"github.com/purser/purser/fsm/claim"
	pb "github.com/purser/purser/proto/purser/v1"
	"github.com/purser/purser/server/servertest"
)

const (
	// Namespace has the claims' Secrets.
	Namespace = "tenants"
	// AccessRole is the role that AWS creates in each new account.
	AccessRole = "OrganizationAccountAccessRole"
)

// Tenant is the holder of a claim, with what it has created in its account.
type Tenant struct {
	Account *fake.AWSAccount
	Things  []*fake.Thing
}

// Model tracks who may use each account, independently of the server, and checks the invariants against that.
type Model struct {
	// Tenants has, by claim, those who have moved in and not asked for a release.
	Tenants map[string]*Tenant
	// TTLs has what each claim has asked for, and Extended the latest expiry that an answer has promised.
	TTLs     map[string]time.Duration
	Extended map[string]time.Time
	// Secrets has the secret keys that no record may contain.
	Secrets []string
	// Outages says that faults may outlast Purser's retries. Work may then end by saying what Purser gave up on.
	Outages bool

	h       *servertest.Harness
	streams map[string]fsm.Stream
	broke   func(format string, args ...any)
	// owners has the legal entity that each AWS account was first delivered to.
	owners map[string]string
	// untested has the accounts whose history says that a test instance may still run.
	untested []string
	// rewound has the streams of which a restore has lost records, and the AWS accounts and claims of those.
	rewound map[string]bool
	// reviewed has what Purser has asked a person about, after a restore lost the baseline. A retry keeps that.
	reviewed []string
	// lostCreation says that a restore has lost an account before AWS had named it.
	lostCreation bool
	// late has the calls that a deposed leader has sent.
	late []fake.Call
	// named is how many AWS accounts are known to have distinct names.
	named int
}

// New returns a model that reports to broke. The caller keeps streams up to date by replaying the log.
func New(h *servertest.Harness, streams map[string]fsm.Stream, broke func(string, ...any)) *Model {
	h.AWS().SecondAccounts = true // so that only Purser prevents a duplicate account
	return &Model{
		Tenants: map[string]*Tenant{}, TTLs: map[string]time.Duration{}, Extended: map[string]time.Time{},
		h: h, streams: streams, broke: broke, owners: map[string]string{}, rewound: map[string]bool{},
	}
}

// Lose must be told of the records that a restore is about to lose. The manual leaves their accounts to a person.
func (m *Model) Lose(records []*pb.Record) {
	for _, r := range records {
		switch state := m.streams[r.GetStream()].Snapshot.(type) {
		case *pb.Account:
			m.rewound[r.GetStream()], m.rewound[state.GetAwsAccountId()] = true, true
			m.rewound[claim.Machine.Stream(state.GetClaim())] = true
			m.lostCreation = m.lostCreation || state.GetAwsAccountId() == ""
		case *pb.Claim:
			m.rewound[r.GetStream()] = true
		}
	}
}

func (m *Model) isRewound(a *pb.Account) bool { return m.rewound[account.Machine.Stream(a.GetId())] }

// Delay must be told of each call that reaches its server after its leader was deposed.
func (m *Model) Delay(call fake.Call) { m.late = append(m.late, call) }

// wasLate reports whether such a call was late, which the manual says can leave something behind.
func (m *Model) wasLate(name, where string) bool {
	return slices.ContainsFunc(m.late, func(c fake.Call) bool {
		return strings.Contains(c.Name, name) && c.Cluster == where
	})
}

// Key returns what a claim's Secret holds.
func (m *Model) Key(claim string) provisioning.Key {
	data := m.h.Namespace(Namespace).Secret(claim)
	key := provisioning.Key{ID: string(data[provisioning.KeyIDField]), Secret: string(data[provisioning.SecretKeyField])}
	if key.Secret != "" && !slices.Contains(m.Secrets, key.Secret) {
		m.Secrets = append(m.Secrets, key.Secret)
	}
	return key
}

// MoveIn gives a claim's tenant a bucket in an account, and one resource of each of these kinds in us-east-1.
func (m *Model) MoveIn(claim string, a *fake.AWSAccount, kinds ...string) *Tenant {
	t := m.Tenants[claim]
	if t == nil { // a restored log can deliver a claim again
		t = &Tenant{}
		m.Tenants[claim] = t
	}
	t.Account, t.Things = a, append(t.Things, a.Add(account.KindBucket, "", ""))
	for _, kind := range kinds {
		t.Things = append(t.Things, a.Add(kind, "us-east-1", ""))
	}
	return t
}

// accounts returns the replayed accounts, sorted by id.
func (m *Model) accounts() (all []*pb.Account) {
	for _, name := range slices.Sorted(maps.Keys(m.streams)) {
		if a, ok := m.streams[name].Snapshot.(*pb.Account); ok {
			all = append(all, a)
		}
	}
	return all
}

// CheckRecord checks a record that has just been replayed.
func (m *Model) CheckRecord(r *pb.Record) {
	switch state := m.streams[r.GetStream()].Snapshot.(type) {
	case *pb.Claim:
		switch r.GetEvent() {
		case "bind":
			m.checkBinding(state)
		case "deliver":
			m.checkDelivery(state)
		case "release":
			m.checkRelease(r, state)
		}
	case *pb.Account:
		if m.Outages && strings.Contains(r.GetAccount().GetReason(), "may still run") {
			m.untested = append(m.untested, state.GetId())
		}
		if problem := r.GetAccount().GetProblem(); problem.GetKind() == "NeedsJudgement" && m.isRewound(state) {
			for _, resource := range problem.GetResources() {
				m.reviewed = append(m.reviewed, resource.GetId())
			}
		}
		if r.GetEvent() == "reuse" {
			m.checkClean(state)
		}
	}
}

// checkRelease lets a tenant go whose lease has ended, by the model's own reckoning.
func (m *Model) checkRelease(r *pb.Record, c *pb.Claim) {
	if r.GetActor().GetKind() != pb.Actor_KIND_SYSTEM {
		return
	}
	ttl, at := m.TTLs[c.GetId()], r.GetTime().AsTime()
	if ttl == 0 || at.Before(c.GetReadyTime().AsTime().Add(ttl)) || at.Before(m.Extended[c.GetId()]) {
		m.broke("claim %s expires at %s, with the ttl %s and an extension until %s", c.GetId(), at, ttl,
			m.Extended[c.GetId()])
	}
	delete(m.Tenants, c.GetId())
}

func (m *Model) checkBinding(c *pb.Claim) {
	for _, stream := range m.streams {
		other, ok := stream.Snapshot.(*pb.Claim)
		if ok && !stream.Final && other.GetId() != c.GetId() && other.GetAccount() == c.GetAccount() {
			m.broke("claims %s and %s have one account", c.GetId(), other.GetId())
		}
	}
}

func (m *Model) checkDelivery(c *pb.Claim) {
	if c.GetByoc() {
		return
	}
	id := c.GetAwsAccountId()
	if owner, known := m.owners[id]; known && owner != c.GetLegalEntity() {
		m.broke("the account of %s goes to %s", owner, c.GetLegalEntity())
	}
	m.owners[id] = c.GetLegalEntity()
	for other, t := range m.Tenants {
		if t.Account.ID == id && other != c.GetId() {
			m.broke("claim %s gets the account in which claim %s lives", c.GetId(), other)
		}
	}
}

// checkClean runs when an account becomes claimable again. A test marks what may stay by a name that starts "kept".
func (m *Model) checkClean(a *pb.Account) {
	inAWS := m.h.AWS().Account(a.GetAwsAccountId())
	for _, thing := range inAWS.Things() {
		role := thing.Name == AccessRole && !strings.Contains(thing.Trust, "tenant") && !thing.DeniedBefore.IsZero()
		excused := thing.Kind == account.KindInstance && m.mayKeepTestInstance(a) || slices.Contains(m.reviewed, thing.ID)
		if mayStay := role || excused || strings.HasPrefix(thing.Name, "kept"); !mayStay || len(thing.Keys) > 0 {
			m.broke("account %s is reused with %+v", a.GetId(), thing)
		}
	}
	if inAWS.Tags.Claim != "" {
		m.broke("account %s is reused with its claim tag", a.GetId())
	}
}

func (m *Model) mayKeepTestInstance(a *pb.Account) bool {
	return m.wasLate("RunInstances", a.GetAwsAccountId()) || m.isRewound(a) || slices.Contains(m.untested, a.GetId())
}

// CheckStep checks that no tenant has lost anything, and that no account was created twice.
func (m *Model) CheckStep() {
	for id, t := range m.Tenants {
		things, active := t.Account.Things(), t.Account.Standing() == "ACTIVE"
		for _, thing := range t.Things {
			if !active || !slices.Contains(things, thing) {
				m.broke("claim %s has lost its %s", id, thing.Kind)
			}
		}
	}
	for all := m.h.AWS().Accounts(); m.named < len(all); m.named++ {
		name := all[m.named].Name
		if slices.ContainsFunc(all[:m.named], func(a *fake.AWSAccount) bool { return a.Name == name }) {
			m.broke("there is a second account %s", name)
		}
	}
}

// CheckRun checks that a whole run has kept to AWS's limits, and has recorded no secret key.
func (m *Model) CheckRun(records []*pb.Record) {
	for _, excess := range m.h.AWS().Excesses {
		call := map[string]string{"CreateAccount too fast": "CreateAccount", "a third key": "CreateAccessKey"}[excess]
		if call == "" || !slices.ContainsFunc(m.late, func(c fake.Call) bool { return strings.HasPrefix(c.Name, call) }) {
			m.broke("a limit of AWS was passed: %s", excess)
		}
	}
	for _, r := range records {
		data, _ := proto.Marshal(r)
		if slices.ContainsFunc(m.Secrets, func(secret string) bool { return bytes.Contains(data, []byte(secret)) }) {
			m.broke("record %d has a secret key", r.GetSeq())
		}
	}
}

// CheckNothingLeaked is for when all work has ended. It looks for an account that the log does not have,
// a key that no Secret has, and a test instance.
func (m *Model) CheckNothingLeaked() {
	known := map[string]*pb.Account{}
	for _, a := range m.accounts() {
		if known[a.GetAwsAccountId()] == nil || account.Live(a) {
			known[a.GetAwsAccountId()] = a
		}
	}
	for _, inAWS := range m.h.AWS().Accounts() {
		a := known[inAWS.ID]
		if m.rewound[inAWS.ID] || m.isRewound(a) || a == nil && m.lostCreation {
			continue
		}
		if a == nil && inAWS.Member && inAWS.ID != fake.ManagementAccount {
			m.broke("AWS account %s has leaked", inAWS.ID)
		}
		for _, thing := range inAWS.Things() {
			if m.leaked(a, inAWS, thing) {
				m.broke("account %s is left with %+v", a.GetId(), thing)
			}
		}
	}
}

func (m *Model) leaked(a *pb.Account, inAWS *fake.AWSAccount, thing *fake.Thing) bool {
	if thing.Kind == account.KindInstance {
		t := m.Tenants[a.GetClaim()]
		return (t == nil || !slices.Contains(t.Things, thing)) && !m.mayKeepTestInstance(a)
	}
	if m.wasLate("CreateAccessKey", inAWS.ID) {
		return false
	}
	customers := !inAWS.Member && thing.Name != account.AdminUser(a)
	return !customers && slices.ContainsFunc(thing.Keys, func(k provisioning.Key) bool { return k != m.Key(a.GetClaim()) })
}

// WorkLeft says why a stream is not at rest. It returns "" if it is, or belongs to no account or claim.
func (m *Model) WorkLeft(stream fsm.Stream) string {
	switch state := stream.Snapshot.(type) {
	case *pb.Account:
		if !m.accountRests(state) {
			return fmt.Sprintf("it is %s: %v %v", state.GetState(), state.GetWait(), state.GetProblem())
		}
	case *pb.Claim:
		if !m.claimRests(state) {
			return fmt.Sprintf("it is %s, or its Secret is wrong: %v", state.GetState(), state.GetWait())
		}
	}
	return ""
}

func (m *Model) accountRests(a *pb.Account) bool {
	switch {
	case m.isRewound(a) && (a.GetProblem() != nil || a.GetWait() != nil): // it says what it needs
		return true
	case m.rewound[claim.Machine.Stream(a.GetClaim())] && a.GetWait().GetReason() == "SecretTaken": // by its lost delivery
		return true
	case m.Outages && a.GetWait().GetReason() == "OrganizationFull":
		return true
	}
	return account.Settled(a) && (a.GetProblem() == nil || m.Outages && !account.Live(a))
}

func (m *Model) claimRests(c *pb.Claim) bool {
	state, key := fsm.State(c.GetState()), m.Key(c.GetId())
	works := func() bool { return m.h.AWS().Account(c.GetAwsAccountId()).Accepts(key) }
	switch {
	case m.rewound[claim.Machine.Stream(c.GetId())] &&
		(state == claim.Ready || state == claim.Released || state == claim.Failed || c.GetWait() != nil):
		return true
	case state == claim.Ready && c.GetExpireTime() != nil && m.h.Now().Sub(c.GetExpireTime().AsTime()) > time.Second:
		return false
	case state == claim.Ready:
		return works()
	case state == claim.Released:
		return key.ID == "" || m.Outages && strings.Contains(c.GetMessage(), "its Secret could not be deleted") && !works()
	}
	return state == claim.Pending && c.GetWait() != nil && !slices.ContainsFunc(m.accounts(), func(a *pb.Account) bool {
		return account.Available(a) && (!a.GetReused() || a.GetLegalEntity() == c.GetLegalEntity())
	})
}
