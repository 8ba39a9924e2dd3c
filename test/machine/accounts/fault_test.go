package accounts

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/purser/purser/adapters/fake"
	"github.com/purser/purser/fsm/account"
	"github.com/purser/purser/fsm/claim"
)

type story struct {
	name, config string
	play         func(*world)
}

var stories = []story{
	{"setting up", config(2, "size: 1, quotas: {default: {L-1216C47A: 750}}", "supportCase: true", "regions: [us-east-1]",
		"optInRegions: [af-south-1]"), func(w *world) {
		first := w.firstAccount()
		w.await(first, account.Ready)
		w.check(len(w.aws.Accounts()) == 2 && len(w.aws.Cases()) == 1 && w.inAWS(first).QuotaRequests() == 2,
			"there are %d accounts, the cases %q and %d quota requests", len(w.aws.Accounts()), w.aws.Cases(),
			w.inAWS(first).QuotaRequests())
		w.steer("close", first)
		w.await(first, account.Closed)
		w.check(w.inAWS(first).Standing() == account.StandingClosed, "it is not closed")
	}},
	{"two claims race", config(2, "size: 1", "regions: [us-east-1]", "ouBase: r-root"), func(w *world) {
		w.claim("c1", "acme")
		w.claim("c2", "acme")
		w.moveIn("c1")
		first, old := w.firstAccount(), w.key("c1")
		w.steer("rotate", first)
		w.until("the key is rotated", func() bool { return !w.Account(first).GetRotateCredentials() })
		w.check(!w.inAWS(first).Accepts(old) && w.inAWS(first).Accepts(w.key("c1")) && w.Claim("c2").GetAccount() == "",
			"the wrong key works, or both claims won")
		w.release("c1")
		w.moveIn("c2")
		w.check(w.Claim("c1").GetState() == "Released" && !w.Claim("c1").GetUnclean() && w.key("c1").ID == "" &&
			w.inAWS(first).Parent != "r-root", "the first claim is %v", w.Claim("c1"))
	}},
	{"a customer's account", config(1, "size: 0", "regions: [us-east-1]"), func(w *world) {
		customer, request := w.customer()
		w.bring(request)
		w.awaitClaim("own", claim.Ready)
		w.run(time.Second) // for the test instance to end
		w.checkAtRest()
		w.check(customer.Accepts(w.key("own")), "the key does not work")
		w.release("own")
		w.check(!w.awaitClaim("own", claim.Released).GetUnclean() && w.key("own").ID == "", "the claim is %v", w.Claim("own"))
		w.run(time.Minute)
		w.check(len(customer.Things()) == 1, "the account has %d things, not only its owner", len(customer.Things()))
	}},
}

// firstAccount has another name if its first append was lost.
func (w *world) firstAccount() string {
	w.until("there is an account", func() bool { return len(w.list(nil)) > 0 })
	return w.list(nil)[0].GetId()
}

// TestEachFault fails each call to AWS or Kubernetes and each append in turn: lost,
// and done but reported as failed. It also kills the server at each, both ways.
func TestEachFault(t *testing.T) {
	for _, s := range stories {
		calls := s.run(t, -1, fake.None, false)
		if !slices.ContainsFunc(calls, func(c fake.Call) bool { return c.Name == "append to the log" }) || len(calls) < 30 {
			t.Fatalf("%s has only these calls: %v", s.name, calls)
		}
		for name, fault := range map[string]fake.Fault{"lost": fake.Lost, "done but failed": fake.DoneButFailed} {
			for _, kill := range []bool{false, true} {
				t.Run(fmt.Sprintf("%s/%s/kill=%t", s.name, name, kill), func(t *testing.T) {
					t.Parallel()
					for i, call := range calls {
						if fault == fake.DoneButFailed && !call.Write {
							continue // for a read, that is the same as lost
						}
						t.Run(fmt.Sprint(i, " ", call.Name), func(t *testing.T) {
							if got := s.run(t, i, fault, kill); got[i] != call {
								t.Errorf("the fault hit %v", got[i])
							}
						})
					}
				})
			}
		}
	}
}

// run gives the call with this number the fault, and returns all calls.
func (s story) run(t *testing.T, number int, fault fake.Fault, kill bool) (calls []fake.Call) {
	w := newWorld(t, s.config)
	// Each delay outlasts a few looks, and no more, so that polls do not crowd out the other calls.
	const brief = 600 * time.Millisecond
	w.aws.Delays = fake.Delays{Creation: brief, Listing: brief, Unusable: brief, Region: brief, Quota: brief, Case: brief,
		Termination: brief, Closing: brief}
	var failing bool
	w.intercept(func(call fake.Call) fake.Fault {
		switch reading := call.Name == "read the log"; {
		case failing && (kill || reading): // so that the journal cannot find out what became of its append
			return fake.Lost
		case reading:
			return fake.None
		}
		if calls = append(calls, call); len(calls)-1 != number {
			return fake.None
		}
		failing = true
		return fault
	})
	w.afterStep = func() {
		if failing && kill {
			w.must(w.Restart())
		}
		failing = false
	}
	s.play(w)
	w.run(time.Second)
	w.checkAtRest()
	return calls
}
