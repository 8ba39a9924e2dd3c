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
	pb "github.com/purser/purser/proto/purser/v1"
)

var everything = config(2, "size: 1, quotas: {default: {L-1216C47A: 750}}", "supportCase: true",
	"optInRegions: [af-south-1]")

func conditions(a *pb.Account) (all []string) {
	for _, c := range a.GetConditions() {
		all = append(all, c.GetType()+"="+c.GetStatus())
	}
	return all
}

// world.checkAtEnd fails if a call goes past one of AWS's limits.
func TestAPoolFillsWithinAWSsLimits(t *testing.T) {
	const codes = "L-1216C47A: 750, L-0263D0A3: 9, L-0EA8095F: 200, L-2AEEBF1A: 1, L-FE177D64: 2000"
	w := newWorld(t, config(9, "size: 8, quotas: {default: {"+codes+"}, us-east-1: {L-1216C47A: 2500}}",
		"supportCase: true",
		"optInRegions: [af-south-1, ap-east-1, ap-south-2, ca-west-1, eu-south-1, eu-south-2, il-central-1, me-south-1, "+
			"xx-none-1]"))
	w.aws.Creation, w.aws.QuotaVerdicts["L-0EA8095F"] = 3*time.Minute, ""
	w.until("the pool is full", func() bool { return w.Pool("p").GetLevels().GetReady() == 8 })
	a := w.Account(first)
	statuses := map[string]int{}
	for _, q := range a.GetQuotas() {
		statuses[fmt.Sprint(q.GetValue(), " ", q.GetStatus())]++
	}
	want := "map[1 COMPLETED:10 200 MANUAL_ACTION:10 2000 COMPLETED:1 2500 COMPLETED:1 750 COMPLETED:9 9 COMPLETED:10]"
	w.check(fmt.Sprint(statuses) == want && w.inAWS(first).QuotaRequests() == 21, "its quotas are %v", statuses)
	w.check(len(a.GetInitializedRegions()) == 10 && a.GetOptInRegions()[8].GetStatus() == "MANUAL_ACTION" &&
		len(w.aws.Cases()) == 8, "it is %v", a)
	w.check(strings.Join(conditions(a), " ") == "Creating=True OptingInRegions=True OptInRegionsEnabled=True "+
		"InitializingRegions=True PendingVerification=True Ready=True", "it has %q", conditions(a))

	for _, a := range w.list(nil) {
		w.steer("close", a.GetId())
	}
	w.aws.CloseQuota = 7
	w.run(24 * time.Hour)
	closing := w.list(&pb.AccountFilter{State: "Closing"})
	w.check(len(closing) == 1 && strings.Contains(closing[0].GetWait().GetMessage(), "CLOSE_ACCOUNT_QUOTA_EXCEEDED"),
		"these are closing: %v", closing)
	w.refused(w.do("delete", closing[0].GetId()), "may be closing the account")
	w.aws.CloseQuota = 1
	w.await(closing[0].GetId(), account.Closed)
	w.check(w.count("CreateAccount") == 8, "closed accounts do not count toward the limit")
	w.checkAtRest()
}

func TestSettledAccountsCauseNothing(t *testing.T) {
	w := newWorld(t, config(9, "size: 2"))
	w.claim("c1", "acme")
	w.claim("c2", "globex")
	w.moveIn("c2")
	w.release("c2")
	w.run(time.Hour)
	before := w.backup()
	w.intercept(func(call fake.Call) fake.Fault {
		w.check(call.Name == "read the log", "it calls %v", call)
		return fake.None
	})
	w.run(30 * 24 * time.Hour)
	w.must(w.Restart())
	w.run(30 * 24 * time.Hour)
	w.check(w.backup() == before && len(w.list(nil)) == 4, "it appends")
}

func TestWhyACreationFails(t *testing.T) {
	repeat := func(reason string, n int) []string { return slices.Repeat([]string{reason}, n) }
	for _, c := range []struct {
		reasons []string
		calls   int
		state   fsm.State
	}{
		{[]string{"INTERNAL_FAILURE", "CONCURRENT_ACCOUNT_MODIFICATION", "EMAIL_ALREADY_EXISTS"}, 4, account.Ready},
		{repeat("ACCOUNT_LIMIT_EXCEEDED", 12), 13, account.Ready},
		{repeat("EMAIL_ALREADY_EXISTS", 5), 5, account.Failed},
		{[]string{"INVALID_EMAIL"}, 1, account.Failed},
	} {
		t.Run(c.reasons[0], func(t *testing.T) {
			w := newWorld(t, oneAccount)
			w.aws.CreationFailures = c.reasons
			email := w.await(first, c.state).GetEmail()
			if w.check(w.count("CreateAccount") == c.calls, "it asked %d times",
				w.count("CreateAccount")); c.state == account.Ready {
				return
			}
			w.awaitProblem(first, account.Failed, "AccountCreationFailed", c.reasons[0])
			w.refused(w.do("close", first), "AWS has not made the account")
			w.steer("retry", first)
			a := w.await(first, account.Ready)
			w.check(w.inAWS(first).Name == first && w.inAWS(first).Email == email &&
				slices.Contains(conditions(a), "AccountCreationFailed=False"), "after a retry it is %v", a)
		})
	}
}

func TestAPaymentProblemPausesThePool(t *testing.T) {
	for name, harm := range map[string]func(*world){
		"in the status": func(w *world) { w.aws.CreationFailures = []string{"MISSING_PAYMENT_INSTRUMENT"} },
		"in the reply": func(w *world) {
			w.refuse("CreateAccount", account.Refused, "MASTER_ACCOUNT_MISSING_BUSINESS_LICENSE")
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, oneAccount)
			harm(w)
			w.run(48 * time.Hour)
			w.check(w.Pool("p").GetState() == "Paused" && w.count("CreateAccount") == 1 &&
				w.Account(first).GetWait().GetReason() == "PoolPaused", "the pool is %v", w.Pool("p"))
			w.aws.Refuse = nil
			w.resumePool()
			w.await(first, account.Ready)
		})
	}
}

func TestALastingErrorFailsItsStep(t *testing.T) {
	for _, c := range []struct {
		call  string
		class account.Class
		step  fsm.State
		kind  string
	}{
		{"CreateAccount", account.Denied, account.Requested, "AuthorizationError"},
		{"DescribeCreateAccountStatus", account.BadCredentials, account.Creating, "AuthenticationError"},
		{"EnableRegion", account.Denied, account.OptingInRegions, "AuthorizationError"},
		{"CreateUser", account.Refused, account.OptInRegionsEnabled, "AccountClientError"},
		{"RunInstances", account.Refused, account.InitializingRegions, "AccountClientError"},
		{"CreateCase", account.Refused, account.PendingVerification, "AccountClientError"},
		{"DescribeCreateAccountStatus", account.Unavailable, account.Creating, "AccountCreationFailed"},
		{"RunInstances", account.Throttled, account.InitializingRegions, "AccountCreationFailed"},
		{"GetServiceQuota", "", account.PendingVerification, "UnhandledError"},
	} {
		t.Run(c.call+" "+c.kind, func(t *testing.T) {
			w := newWorld(t, everything)
			stop := w.refuse(c.call, c.class, "No")
			w.awaitProblem(first, account.Failed, c.kind, "No")
			a := w.Account(first)
			w.check(a.GetProblem().GetStep() == string(c.step) && slices.Contains(conditions(a), c.kind+"=True") &&
				account.StateOfExport(a) == c.kind, "it is %v", a)
			if c.step == account.Creating {
				w.refused(w.do("delete", first), "retry it")
				w.refused(w.do("close", first), "retry it")
			}
			stop()
			w.steer("retry", first)
			w.await(first, account.Ready)
			w.run(time.Hour)
			w.checkAtRest()
		})
	}
}

func TestThrottlingIsNoFailure(t *testing.T) {
	for _, call := range []string{"CreateAccount", "EnableRegion", "CreateCase", "RequestServiceQuotaIncrease"} {
		w := newWorld(t, everything)
		stop := w.refuse(call, account.Throttled, "Throttling")
		w.run(6 * time.Hour)
		a := w.Account(first)
		w.check(a.GetWait() != nil && a.GetProblem() == nil, "while %s is throttled, the account is %v", call, a)
		stop()
		w.await(first, account.Ready)
	}
}

func TestPausedTimeCountsTowardNoTimeout(t *testing.T) {
	for state, c := range map[fsm.State]struct {
		call  string
		limit time.Duration
	}{account.Creating: {"DescribeCreateAccountStatus", 25 * time.Minute},
		account.InitializingRegions: {"RunInstances", 51 * time.Minute}} {
		w := newWorld(t, oneAccount)
		w.refuse(c.call, account.Unavailable, "InternalError")
		w.await(first, state)
		w.run(10 * time.Minute)
		w.steer("pause", first)
		calls := len(w.writes[w.Account(first).GetAwsAccountId()])
		w.run(24 * time.Hour)
		w.check(calls == len(w.writes[w.Account(first).GetAwsAccountId()]), "it works while paused")
		w.steer("resume", first)
		w.run(c.limit - 10*time.Minute - time.Second)
		w.check(w.Account(first).GetState() == string(state), "it failed early")
		w.run(time.Minute + time.Second)
		w.check(w.Account(first).GetState() == "Failed", "it is still %s", state)
	}
}

func TestFailuresSlowCreationDown(t *testing.T) {
	w := newWorld(t, config(1000, "size: 3"))
	stop := w.refuse("RunInstances", account.Refused, "Blocked")
	w.run(7 * 24 * time.Hour)
	w.check(w.count("CreateAccount") <= 16 && w.Pool("p").GetWait().GetReason() == "Failing",
		"it made %d accounts in a week", w.count("CreateAccount"))
	stop()
	w.resumePool()
	w.until("the pool is full", func() bool { return w.Pool("p").GetLevels().GetReady() == 3 })
}

func TestAPausedPoolMakesNothingAndServesClaims(t *testing.T) {
	w := newWorld(t, config(9, "size: 2"))
	stop := w.refuse("RunInstances", account.Refused, "Blocked")
	w.await("purser-t2", account.Creating)
	w.must(errOf(w.Pools().PausePool(ctx, &pb.PausePoolRequest{Id: "p", Reason: "budget"})))
	w.run(time.Hour)
	stop()
	w.steer("retry", first)
	w.claim("c1", "acme")
	w.moveIn("c1")
	w.must(w.Reconfigure(config(9, "size: 3")))
	w.run(time.Hour)
	p := w.Pool("p")
	w.check(w.count("CreateAccount") == 2 && p.GetFailures() == 0 && p.GetSpec().GetSize() == 3 &&
		p.GetLevels().GetFailed() == 1, "the pool is %v", p)

	w.resumePool()
	w.must(w.Reconfigure("aws: {}"))
	w.run(time.Hour)
	w.check(w.count("CreateAccount") == 2 && w.Pool("p").GetSpec() == nil, "a pool that has left the config is %v",
		w.Pool("p"))
	w.refused(errOf(w.Claims().CreateClaim(ctx, poolClaim("c2", "acme"))), `no pool "p"`)
}

func TestABriefPauseLeavesNoTestInstance(t *testing.T) {
	w := newWorld(t, oneAccount)
	w.until("an instance is started", func() bool { return w.count("RunInstances") > 0 })
	w.steer("pause", first)
	w.run(time.Second)
	w.steer("resume", first)
	w.await(first, account.Ready)
	w.run(time.Hour)
	w.checkAtRest()
}

func TestNoWayOutOfARegionLeavesItsTestInstance(t *testing.T) {
	for verb, end := range map[string]fsm.State{"": account.Failed, "close": account.Closed, "delete": account.Deleted,
		"retry": account.Ready} {
		t.Run(string(end), func(t *testing.T) {
			w := newWorld(t, oneAccount)
			stop := w.refuse("remove instance", account.Refused, "No")
			w.await(first, account.Failed)
			w.check(slices.ContainsFunc(w.inAWS(first).Things(), func(t *fake.Thing) bool {
				return t.Kind == account.KindInstance
			}), "there is no instance to leave")
			if stop(); verb != "" {
				w.steer(verb, first)
			}
			w.run(time.Hour)
			w.check(w.Account(first).GetState() == string(end) && account.Settled(w.Account(first)), "it is %v",
				w.Account(first))
			w.checkAtRest()
		})
	}
}

func TestARegionThatIsDownDoesNotKeepAnAccountOpen(t *testing.T) {
	w := newWorld(t, oneAccount)
	w.refuse("DescribeInstances", account.Unavailable, "InternalError")
	w.await(first, account.Failed)
	w.steer("close", first)
	w.await(first, account.Closed)
	w.check(slices.ContainsFunc(w.records, func(r *pb.Record) bool {
		return strings.Contains(r.GetAccount().GetReason(), "may still run")
	}), "the history does not say what may be left")
}

func TestARestoreOfALogWithNoAccountsDelaysCreations(t *testing.T) {
	w := newWorld(t, oneAccount)
	w.until("AWS is asked for an account", func() bool { return w.count("CreateAccount") > 0 })
	w.restore(0)
	restored := w.Now()
	w.run(time.Second)
	w.resumePool()
	w.until("AWS is asked again", func() bool { return w.count("CreateAccount") > 1 })
	w.check(w.Now().Sub(restored) >= 20*time.Second, "it was asked after %s", w.Now().Sub(restored))
}

func TestAResumeJustAfterARestoreMakesNoSecondAccount(t *testing.T) {
	w := newWorld(t, oneAccount)
	w.until("the account is asked for", func() bool { return w.Account(first) != nil })
	backup := w.backup()
	w.until("AWS is asked for it", func() bool { return w.count("CreateAccount") > 0 })
	w.restore(backup)
	w.steer("resume", first)
	w.resumePool()
	w.await(first, account.Ready)
	w.check(w.count("CreateAccount") == 1, "AWS was asked %d times", w.count("CreateAccount"))
}

func TestAReleaseEndsTheTestInstanceThatWasGivenUpOn(t *testing.T) {
	w := newWorld(t, config(2, "size: 0"))
	a, request := w.customer()
	stop := w.refuse("remove instance", account.Refused, "No")
	id := w.bring(request)
	w.await(id, account.Failed)
	w.run(10 * time.Minute)
	w.check(account.Settled(w.Account(id)), "it has not given up")
	stop()
	w.release("own")
	w.await(id, account.Deleted)
	w.run(time.Hour)
	w.check(!slices.ContainsFunc(a.Things(), func(t *fake.Thing) bool { return t.Kind == account.KindInstance }),
		"the customer is left with an instance")
}

func TestAQuickRetryLeavesNoTestInstance(t *testing.T) {
	t.Parallel()
	w := newWorld(t, oneAccount)
	w.aws.Listing, w.aws.Termination = 5*time.Second, 0
	w.await(first, account.InitializingRegions)
	w.Jump(time.Hour) // so that its first try is its last
	w.await(first, account.Failed)
	w.run(4 * time.Second)
	w.steer("retry", first)
	w.await(first, account.Ready)
	w.run(time.Minute)
	w.checkAtRest()
}
