package accounts

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/purser/purser/adapters/fake"
	"github.com/purser/purser/fsm"
	"github.com/purser/purser/test/machine/tenancy"
)

var seeds = flag.Int("seeds", 30, "how many seeds the simulation runs")

// TestSimulation mixes claims, releases and commands with faults and crashes. Requests
// also come in the middle of a step, between a query and its append. The world checks each step.
func TestSimulation(t *testing.T) {
	reached := tenancy.MustReach(t, 30, "claim Ready", "claim Released", "account Cleaning", "account Closed")
	for seed := range *seeds {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			t.Parallel()
			onRelease := []string{"reuse", "reuse", "close"}[seed%3]
			s := &simulation{Rand: rand.New(rand.NewPCG(uint64(seed), 0))}
			s.world = newWorld(t, config(6, "size: 2, quotas: {default: {L-1216C47A: 750}}, onRelease: "+onRelease,
				"regions: [us-east-1]", "supportCase: true", "ouBase: r-root"))
			s.aws.Case, s.aws.Quota = time.Minute, time.Minute
			s.aws.CreationFailures = []string{"INTERNAL_FAILURE", "ACCOUNT_LIMIT_EXCEEDED"}[:s.IntN(3)]
			ignore := func(string) func(fsm.Snapshot, error) { return func(fsm.Snapshot, error) {} }
			s.users = &tenancy.Users{Model: s.model, Rand: s.Rand, Answered: ignore}
			s.storm()
			s.calm()
			reached(s.records)
		})
	}
}

type simulation struct {
	*world
	*rand.Rand
	users *tenancy.Users
}

func (s *simulation) storm() {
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
		for _, id := range s.users.Claims {
			if s.Claim(id).GetState() == "Ready" && s.model.Tenants[id] == nil && !slices.Contains(s.users.Released, id) {
				s.moveIn(id)
			}
		}
	}
}

func (s *simulation) request() {
	switch n := s.IntN(10); {
	case n < 3:
		s.users.Claim()
	case n < 6:
		s.users.Release()
	default:
		s.users.Steer()
	}
}

// calm ends the faults. All work must then end.
func (s *simulation) calm() {
	s.intercept(func(fake.Call) fake.Fault { return fake.None })
	for range 2 {
		s.step(s.Now())
		s.users.ResumeAll()
		s.run(2 * time.Hour)
	}
	s.checkAtRest()
	s.check(len(s.aws.Accounts()) <= 6 && len(s.aws.Cases()) < len(s.aws.Accounts()), "there are %d accounts and %d cases",
		len(s.aws.Accounts()), len(s.aws.Cases()))
	for name, stream := range s.streams {
		why := s.model.WorkLeft(stream)
		s.check(why == "", "%s is not at rest: %s", name, why)
	}
}
