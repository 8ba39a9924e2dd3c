package machine

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/purser/purser/adapters/fake"
	"github.com/purser/purser/adapters/provisioning"
	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/account"
	"github.com/purser/purser/fsm/claim"
	"github.com/purser/purser/fsm/pool"
	pb "github.com/purser/purser/proto/purser/v1"
)

// This file is the simulation's part for AWS accounts.

const tenantNamespace = "tenants"

func awsSection(seed uint64) string {
	return fmt.Sprintf("aws: {emailTemplate: 'aws+{name}@example.com', accountLimit: 5, regions: [us-east-1], pools: [{name: p, size: 2, onRelease: %s}]}",
		[]string{"reuse", "reuse", "close"}[seed%3])
}

// organisation is what the simulation knows of AWS, apart from the log.
type organisation struct {
	// tenants has, by claim, those who have moved in and not asked for a release. released has those who have.
	tenants  map[string]tenant
	released map[string]bool
	// owners has the legal entity that each AWS account was first delivered to.
	owners map[string]string
	// restored and late say that the log has lost records, and that a deposed leader's call has reached AWS. The manual says what each can leave behind.
	restored, late bool
	// longFreezes is for some seeds only, since a late call excuses leaks that the others must find.
	longFreezes bool
	// untested has the accounts whose history says that a test instance may still run.
	untested []string
}

type tenant struct {
	account *fake.AWSAccount
	things  []*fake.Thing
}

func (s *simulation) setUpAWS() {
	s.tenants, s.released, s.owners = map[string]tenant{}, map[string]bool{}, map[string]string{}
	const brief = time.Second
	s.AWS().Delays = fake.Delays{Creation: brief, Listing: brief, Unusable: brief, Termination: brief, Closing: brief}
	s.AWS().SecondAccounts = true // so that nothing but Purser stands in the way of one
	s.AWS().CreationFailures = []string{"INTERNAL_FAILURE"}[:s.rand.IntN(2)]
	s.longFreezes = s.rand.IntN(3) == 0
}

func toAWS(call fake.Call) bool {
	return !slices.Contains([]string{"", "prod", "edge"}, call.Cluster)
}

// awaitNextTenant holds a call up for long enough that a released account can be cleaned and claimed again.
func (s *simulation) awaitNextTenant(held fake.Call) {
	if strings.HasPrefix(held.Name, "CreateAccount") {
		s.AWS().SecondAccounts = false // Purser asks again by then, and relies on AWS's rule of one account for each email
	}
	s.claim()
	s.advance(200, 2*time.Minute)
}

func (s *simulation) claim() {
	id := s.newID(&s.claims, "c")
	s.acknowledge(claim.Machine.Stream(id))(s.Claims().CreateClaim(s.ctx,
		&pb.CreateClaimRequest{Id: id, Pool: "p", LegalEntity: pick(s, "acme", "acme", "bolt"), Access: &pb.ClaimAccess{Secret: tenantNamespace + "/" + id}}))
}

func (s *simulation) release() {
	id := pick(s, slices.Concat(s.claims, slices.Sorted(maps.Keys(s.tenants)), []string{"none"})...)
	s.released[id] = true
	delete(s.tenants, id)
	s.acknowledge(claim.Machine.Stream(id))(s.Claims().ReleaseClaim(s.ctx, &pb.ReleaseClaimRequest{Id: id}))
}

func (s *simulation) accounts() (all []*pb.Account) {
	for _, name := range slices.Sorted(maps.Keys(s.replayed)) {
		if a, ok := s.replayed[name].Snapshot.(*pb.Account); ok {
			all = append(all, a)
		}
	}
	return all
}

func (s *simulation) steerAccount() {
	id := pick(s, append(s.accounts(), &pb.Account{Id: "none"})...).GetId()
	switch noted, n := s.acknowledge(account.Machine.Stream(id)), s.rand.IntN(20); {
	case n < 3:
		noted(s.Accounts().PauseAccount(s.ctx, &pb.PauseAccountRequest{Id: id}))
	case n < 8:
		noted(s.Accounts().RotateAccount(s.ctx, &pb.RotateAccountRequest{Id: id, Console: n == 3}))
	case n < 9:
		noted(s.Accounts().CloseAccount(s.ctx, &pb.CloseAccountRequest{Id: id}))
	case n < 10:
		noted(s.Accounts().DeleteAccount(s.ctx, &pb.DeleteAccountRequest{Id: id}))
	default:
		s.resumeAccounts()
	}
}

func (s *simulation) resumeAccounts() {
	for _, a := range s.accounts() {
		id, noted := a.GetId(), s.acknowledge(account.Machine.Stream(a.GetId()))
		if a.GetPaused() {
			noted(s.Accounts().ResumeAccount(s.ctx, &pb.ResumeAccountRequest{Id: id}))
		}
		if a.GetProblem() != nil && !s.restored { // after a restore, a person must look first
			noted(s.Accounts().RetryAccount(s.ctx, &pb.RetryAccountRequest{Id: id}))
		}
	}
	s.acknowledge(pool.Machine.Stream("p"))(s.Pools().ResumePool(s.ctx, &pb.ResumePoolRequest{Id: "p"}))
}

func (s *simulation) keyOf(claim string) provisioning.Key {
	data := s.Namespace(tenantNamespace).Secret(claim)
	return provisioning.Key{ID: string(data[provisioning.KeyIDField]), Secret: string(data[provisioning.SecretKeyField])}
}

func (s *simulation) seeClaim(c *pb.Claim, event string) {
	for _, stream := range s.replayed {
		if other, ok := stream.Snapshot.(*pb.Claim); ok && event == "bind" && !stream.Final && other.GetId() != c.GetId() && other.GetAccount() == c.GetAccount() {
			s.broke("claims %s and %s have one account", c.GetId(), other.GetId())
		}
	}
	if event != "deliver" {
		return
	}
	a := s.AWS().Account(c.GetAwsAccountId())
	if owner, known := s.owners[a.ID]; known && owner != c.GetLegalEntity() {
		s.broke("the account of %s goes to %s", owner, c.GetLegalEntity())
	}
	for id, t := range s.tenants {
		if t.account == a && id != c.GetId() {
			s.broke("claim %s gets the account in which claim %s lives", c.GetId(), id)
		}
	}
	if s.owners[a.ID] = c.GetLegalEntity(); !s.released[c.GetId()] {
		s.tenants[c.GetId()] = tenant{a, append(s.tenants[c.GetId()].things, a.Add(account.KindBucket, "", ""), a.Add(account.KindVolume, "us-east-1", ""))}
	}
}

func (s *simulation) seeAccount(a *pb.Account, r *pb.Record) {
	if strings.Contains(r.GetAccount().GetReason(), "may still run") {
		s.untested = append(s.untested, a.GetId())
	}
	if r.GetEvent() != "reuse" {
		return
	}
	for _, thing := range s.AWS().Account(a.GetAwsAccountId()).Things() {
		if thing.Kind == account.KindBucket || thing.Kind == account.KindVolume || len(thing.Keys) > 0 {
			s.broke("account %s is reused with %+v", a.GetId(), thing)
		}
	}
}

func (s *simulation) checkAWS() {
	for id, t := range s.tenants {
		for _, thing := range t.things {
			if !slices.Contains(t.account.Things(), thing) || t.account.Standing() != "ACTIVE" {
				s.broke("claim %s has lost its %s", id, thing.Kind)
			}
		}
	}
	names := map[string]bool{}
	for _, a := range s.AWS().Accounts() {
		if names[a.Name] {
			s.broke("there is a second account %s", a.Name)
		}
		names[a.Name] = true
	}
}

// accountWorkLeft says what has not ended, or returns "". After a restore, an account may instead say what it needs.
func (s *simulation) accountWorkLeft(stream fsm.Stream) string {
	switch state := stream.Snapshot.(type) {
	case *pb.Account:
		stuck := !account.Settled(state) || state.GetProblem() != nil && account.Live(state)
		if explained := state.GetWait().GetReason() == "OrganizationFull" || s.restored && (state.GetProblem() != nil || state.GetWait() != nil); stuck && !explained {
			return fmt.Sprintf("it is %s: %v %v", state.GetState(), state.GetWait(), state.GetProblem())
		}
	case *pb.Claim:
		free := slices.ContainsFunc(s.accounts(), func(a *pb.Account) bool {
			return account.Available(a) && (!a.GetReused() || a.GetLegalEntity() == state.GetLegalEntity())
		})
		switch at := stream.State(); {
		case at == claim.Released && s.keyOf(state.GetId()).ID == "":
		case at == claim.Released && strings.Contains(state.GetMessage(), "its Secret could not be deleted") && !s.AWS().Account(state.GetAwsAccountId()).Accepts(s.keyOf(state.GetId())):
		case at == claim.Pending && !free && state.GetWait() != nil:
		case at == claim.Ready && s.AWS().Account(state.GetAwsAccountId()).Accepts(s.keyOf(state.GetId())):
		case s.restored && (at == claim.Ready || at == claim.Released || at == claim.Failed || state.GetWait() != nil):
		default:
			return fmt.Sprintf("it is %s, or its Secret is wrong: %v", at, state.GetWait())
		}
	}
	return ""
}

// checkNothingLeaked looks for an account that the log does not have, a key that no Secret has, and a test instance.
func (s *simulation) checkNothingLeaked() {
	if s.restored {
		return
	}
	all := s.accounts()
	for _, inAWS := range s.AWS().Accounts()[1:] {
		i := slices.IndexFunc(all, func(a *pb.Account) bool { return a.GetAwsAccountId() == inAWS.ID })
		if i < 0 {
			s.broke("AWS account %s has leaked", inAWS.ID)
		}
		for _, thing := range inAWS.Things() {
			stray := slices.ContainsFunc(thing.Keys, func(key provisioning.Key) bool { return key != s.keyOf(all[i].GetClaim()) })
			if (stray || thing.Kind == account.KindInstance && !slices.Contains(s.untested, all[i].GetId())) && !s.late {
				s.broke("account %s is left with %+v", all[i].GetId(), thing)
			}
		}
	}
}
