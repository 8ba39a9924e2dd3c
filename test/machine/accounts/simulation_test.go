package accounts

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/purser/purser/adapters/fake"
	"github.com/purser/purser/fsm/account"
	pb "github.com/purser/purser/proto/purser/v1"
)

var seeds = flag.Int("seeds", 30, "how many seeds the simulation runs")

// TestSimulation mixes claims, releases and commands with faults and crashes. Requests
// also come in the middle of a step, between a look and its append. The world checks each step.
func TestSimulation(t *testing.T) {
	for seed := range *seeds {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			t.Parallel()
			onRelease := []string{"reuse", "reuse", "close"}[seed%3]
			s := &simulation{Rand: rand.New(rand.NewPCG(uint64(seed), 0))}
			s.world = newWorld(t, config(6, "size: 2, quotas: {default: {L-1216C47A: 750}}, onRelease: "+onRelease, "regions: [us-east-1]", "supportCase: true", "ouBase: r-root"))
			s.aws.Case, s.aws.Quota = time.Minute, time.Minute
			s.aws.CreationFailures = []string{"INTERNAL_FAILURE", "ACCOUNT_LIMIT_EXCEEDED"}[:s.IntN(3)]
			s.storm()
			s.calm()
		})
	}
}

type simulation struct {
	*world
	*rand.Rand
	claims int
	// released has the claims whose release was asked for, whatever the answer.
	released map[string]bool
}

func (s *simulation) storm() {
	s.released = map[string]bool{}
	var crashed, inside bool
	s.intercept(func(call fake.Call) fake.Fault {
		if call.Cluster != "" && !inside && s.IntN(40) == 0 {
			inside = true
			s.request()
			inside = false
		}
		crashed = crashed || s.IntN(150) == 0
		switch n := s.IntN(40); {
		case n == 0 || crashed && n%2 == 0:
			return fake.Lost
		case n == 1:
			return fake.DoneButFailed
		}
		return fake.None
	})
	for range 2500 {
		if s.step(s.Now().Add(10 * time.Second)); crashed {
			crashed = false
			s.must(s.Restart())
		}
		if s.IntN(25) == 0 {
			s.request()
		}
		for i := range s.claims {
			if id := fmt.Sprint("c", i); s.Claim(id).GetState() == "Ready" && s.tenants[id] == nil && !s.released[id] {
				s.moveIn(id)
			}
		}
	}
}

// request may fail, or be refused.
func (s *simulation) request() {
	claim, all := fmt.Sprint("c", s.IntN(s.claims+1)), s.list(nil)
	switch n := s.IntN(10); {
	case n < 3:
		_, _ = s.Claims().CreateClaim(ctx, poolClaim(fmt.Sprint("c", s.claims), fmt.Sprint("entity", s.IntN(2))))
		s.claims++
	case n < 6:
		s.released[claim] = true
		delete(s.tenants, claim)
		_, _ = s.Claims().ReleaseClaim(ctx, &pb.ReleaseClaimRequest{Id: claim})
	case len(all) > 0:
		verbs := []string{"pause", "resume", "resume", "resume", "retry", "rotate", "rotate", "console"}
		if s.IntN(15) == 0 {
			verbs = []string{"close", "delete"}
		}
		_ = s.do(verbs[s.IntN(len(verbs))], all[s.IntN(len(all))].GetId())
	}
}

// calm ends the faults. All work must then end.
func (s *simulation) calm() {
	s.intercept(func(fake.Call) fake.Fault { return fake.None })
	for range 2 {
		s.step(s.Now())
		for _, a := range s.list(nil) {
			_, _ = s.do("resume", a.GetId()), s.do("retry", a.GetId())
		}
		s.resumePool()
		s.run(2 * time.Hour)
	}
	s.checkAtRest()
	s.check(len(s.aws.Accounts()) <= 6 && len(s.aws.Cases()) < len(s.aws.Accounts()), "there are %d accounts and %d cases", len(s.aws.Accounts()), len(s.aws.Cases()))
	for _, a := range s.list(nil) {
		s.check(account.Settled(a) && a.GetProblem() == nil, "account %s is %v", a.GetId(), a)
	}
	for i := range s.claims {
		switch c := s.Claim(fmt.Sprint("c", i)); c.GetState() {
		case "Ready":
			s.check(s.inAWS(c.GetAccount()).Accepts(s.key(c.GetId())), "the key of claim %s does not work", c.GetId())
		case "Pending":
			for _, a := range s.list(nil) {
				s.check(!account.Available(a) || a.GetReused() && a.GetLegalEntity() != c.GetLegalEntity(), "claim %s waits beside account %s", c.GetId(), a.GetId())
			}
		default:
			s.check(c == nil || c.GetState() == "Released" && s.key(c.GetId()).ID == "", "claim %s is %v", c.GetId(), c)
		}
	}
}
