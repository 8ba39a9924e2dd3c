package accounts

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/purser/purser/adapters/fake"
	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/account"
	"github.com/purser/purser/fsm/claim"
	pb "github.com/purser/purser/proto/purser/v1"
)

// The leader is frozen in each write in turn. The next one works for a while, and then that write lands.
func TestALateCallMakesNoSecondAccount(t *testing.T) {
	for _, frozen := range []time.Duration{0, 10 * time.Second, 21 * time.Second, time.Hour} {
		t.Run(frozen.String(), func(t *testing.T) {
			t.Parallel()
			var late []string
			for number := 0; len(late) == number; number++ {
				t.Run(fmt.Sprint(number), func(t *testing.T) { late = append(late, failOver(t, number, frozen)...) })
			}
			if !slices.Contains(late, "CreateAccount") {
				t.Errorf("the late calls were %q", late)
			}
		})
	}
}

// failOver returns the call that came late, if there are that many.
func failOver(t *testing.T, number int, frozen time.Duration) (late []string) {
	w := newWorld(t, config(10, "size: 1", "regions: [us-east-1]"))
	// Purser asks again once a call has left no trace for 20 seconds. From then on, only AWS's rule of one account for
	// each email stops the late one.
	w.aws.SecondAccounts = frozen < 20*time.Second
	var writes int
	w.intercept(func(call fake.Call) fake.Fault {
		if call.Write && late == nil {
			if writes++; writes > number {
				late = []string{call.Name}
				w.must(w.Restart())
				w.run(frozen)
			}
		}
		return fake.None
	})
	w.run(time.Hour)
	all := w.list(nil)
	w.check(len(all) == 1 && all[0].GetState() == string(account.Ready) && len(w.aws.Accounts()) == 2,
		"AWS has %d accounts, and Purser has %v", len(w.aws.Accounts()), all)
	w.checkAtRest()
	return late
}

// The leader is frozen in each write of a claim and its release. The call lands at the last moment that AWS would take
// it.
func TestALateCallNeverMeetsTheNextTenant(t *testing.T) {
	t.Parallel()
	var late []string
	for number := 0; len(late) == number; number++ {
		t.Run(fmt.Sprint(number), func(t *testing.T) { late = append(late, failOverTenancy(t, number)...) })
	}
	for _, call := range []string{"TagResource", "UntagResource", "CreateAccessKey", "create Secret c1", "remove user"} {
		if !slices.Contains(late, call) {
			t.Errorf("%s is not among the late calls %q", call, late)
		}
	}
}

func failOverTenancy(t *testing.T, number int) (late []string) {
	w := newWorld(t, oneAccount)
	w.await(first, account.Ready)
	var writes int
	w.intercept(func(call fake.Call) fake.Fault {
		if call.Write && call.Cluster != "" && late == nil {
			if writes++; writes > number {
				late = []string{call.Name}
				w.must(w.Restart())
				w.release("c1")
				w.run(15*time.Minute - time.Second)
				w.check(w.Claim("c2").GetState() == string(claim.Pending), "the account was reused while %s could land", call.Name)
				w.check(w.Claim("c1").GetWait().GetReason() == "LateCall", "the release says %v", w.Claim("c1").GetWait())
			}
		}
		return fake.None
	})
	w.claim("c1", "acme")
	w.claim("c2", "acme")
	w.until("the first claim is served, or frozen", func() bool {
		return late != nil || w.Claim("c1").GetState() == string(claim.Ready)
	})
	if late == nil {
		w.moveIn("c1")
		w.release("c1")
	}
	w.awaitClaim("c1", claim.Released)
	w.intercept(func(fake.Call) fake.Fault { return fake.None })
	w.moveIn("c2")
	w.run(time.Hour)
	w.check(w.key("c1").ID == "" && w.inAWS(first).Tags.Claim == w.Account(first).GetTenancy().GetTag(),
		"the first claim's Secret is left, or the second has lost its tag")
	w.checkAtRest()
	return late
}

// The admin user's creation is held up while the account is set up, claimed and released.
func TestALateCallOfTheSetUpIsCleanedAway(t *testing.T) {
	t.Parallel()
	w := newWorld(t, oneAccount)
	var late bool
	w.intercept(func(call fake.Call) fake.Fault {
		if call.Name == "CreateUser" && !late {
			late = true
			w.must(w.Restart())
			w.claim("c1", "acme")
			w.run(5 * time.Minute)
			w.check(w.Claim("c1").GetState() == string(claim.Ready), "the first claim waits: %v", w.Claim("c1").GetWait())
			w.release("c1")
			w.run(5 * time.Minute)
		}
		return fake.None
	})
	w.run(time.Hour)
	isOther := func(thing *fake.Thing) bool { return thing.Kind != account.KindUser }
	users := slices.DeleteFunc(w.inAWS(first).Things(), isOther)
	w.check(late && w.Account(first).GetReused() && len(users) == 0, "the account has the users %v", users)
	w.checkAtRest()
}

func TestATakeoverInEachStepOfTheSetUpIsNoted(t *testing.T) {
	t.Parallel()
	w := newWorld(t, config(2, "size: 1", "optInRegions: [af-south-1]"))
	states := []fsm.State{account.OptingInRegions, account.OptInRegionsEnabled, account.InitializingRegions}
	left := states
	w.intercept(func(call fake.Call) fake.Fault {
		if call.Cluster != "" && len(left) > 0 && fsm.In(w.Account(first), left[0]) {
			left = left[1:]
			w.must(w.Restart())
		}
		return fake.None
	})
	w.await(first, account.Ready)
	for _, state := range states {
		noted := func(r *pb.Record) bool { return r.GetEvent() == "inherit" && r.GetFromState() == string(state) }
		w.check(slices.ContainsFunc(w.records, noted), "the takeover in %s is not on record", state)
	}
}

func TestATakeoverLeavesIdleAccountsAlone(t *testing.T) {
	t.Parallel()
	w := newWorld(t, config(4, "size: 1"))
	w.claim("idle", "acme")
	idle := w.awaitClaim("idle", claim.Ready).GetAccount()
	w.claim("paused", "acme")
	paused := w.awaitClaim("paused", claim.Ready).GetAccount()
	w.steer("pause", paused)
	w.release("paused")
	w.run(time.Hour)
	w.freezeIn("", func() {})
	w.claim("any", "bolt")
	w.run(time.Minute)
	w.check(w.Intercept == nil && w.Account(idle).GetLateCallTime() == nil && w.Account(paused).GetLateCallTime() == nil,
		"an account with no call under way was held")
}

// freezeIn changes the leader in the next write whose name has this start, which lands after meanwhile.
func (w *world) freezeIn(name string, meanwhile func()) {
	w.Intercept = func(call fake.Call) fake.Fault {
		if call.Write && strings.HasPrefix(call.Name, name) {
			w.Intercept = nil
			w.must(w.Restart())
			meanwhile()
		}
		return fake.None
	}
}

func TestAReadyAccountOutlastsALateCallToo(t *testing.T) {
	for call, c := range map[string]struct {
		before, meanwhile func(*world)
		want              fsm.State
	}{
		"DeleteLoginProfile": {func(w *world) { w.steer("console", first) }, func(*world) {}, account.Claimed},
		// A tag that has landed is that of a tenant whom the log does not know.
		"TagResource": {func(w *world) { w.claim("c1", "acme") }, func(w *world) {
			stop := w.refuse("TagResource", account.Refused, "No")
			w.await(first, account.Quarantined)
			stop()
			w.release("c1")
			w.steer("retry", first)
		}, account.Quarantined},
	} {
		t.Run(call, func(t *testing.T) {
			w := newWorld(t, oneAccount)
			w.await(first, account.Ready)
			w.freezeIn(call, func() {
				end := w.Now().Add(15*time.Minute - time.Second)
				c.meanwhile(w)
				w.claim("c2", "acme")
				w.run(end.Sub(w.Now()))
				w.check(w.Claim("c2").GetState() == string(claim.Pending), "the account was claimed while the call could land")
			})
			c.before(w)
			w.run(time.Hour)
			w.check(w.Intercept == nil && w.Account(first).GetState() == string(c.want), "it is %v", w.Account(first))
		})
	}
}

func TestFurtherLeadersDoNotLengthenTheHold(t *testing.T) {
	t.Parallel()
	w := newWorld(t, oneAccount)
	w.claim("c1", "acme")
	w.moveIn("c1")
	w.freezeIn("DeleteAccessKey", func() {})
	w.release("c1")
	w.run(10 * time.Minute)
	held := w.Account(first).GetLateCallTime().AsTime()
	w.freezeIn("", func() {})
	w.claim("c2", "acme")
	w.awaitClaim("c1", claim.Released)
	w.check(w.Intercept == nil && w.Now().Equal(held), "the release ended at %s, and the hold at %s", w.Now(), held)
}
