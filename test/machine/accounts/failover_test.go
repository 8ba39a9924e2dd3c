package accounts

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/purser/purser/adapters/fake"
	"github.com/purser/purser/fsm/account"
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
	// Purser asks again once a call has left no trace for 20 seconds. From then on, only AWS's rule of one account for each email stops the late one.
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
	w.check(len(all) == 1 && all[0].GetState() == string(account.Ready) && len(w.aws.Accounts()) == 2, "AWS has %d accounts, and Purser has %v", len(w.aws.Accounts()), all)
	w.checkAtRest()
	return late
}
