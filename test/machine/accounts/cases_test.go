package accounts

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/purser/purser/adapters/fake"
	"github.com/purser/purser/fsm/account"
	"github.com/purser/purser/fsm/claim"
	pb "github.com/purser/purser/proto/purser/v1"
	"github.com/purser/purser/test/machine/tenancy"
)

// These are the cases that have gone wrong in this field. TestEachFault has each crash point of the first two.

// loseReply lets the first call with this name take effect, loses its reply, and kills the server.
func (w *world) loseReply(name string) {
	var lost, killed bool
	w.intercept(func(call fake.Call) fake.Fault {
		if call.Name != name || lost {
			return fake.None
		}
		lost = true
		return fake.DoneButFailed
	})
	w.afterStep = func() {
		if lost && !killed {
			killed = true
			w.must(w.Restart())
		}
	}
}

func TestALostReplyIsAdopted(t *testing.T) {
	for call, want := range map[string]int{"CreateAccount": 1, "CreateCase": 1, "CreateAccessKey": 2, "RunInstances": 2} {
		t.Run(call, func(t *testing.T) {
			w := newWorld(t, config(2, "size: 1", "supportCase: true", "regions: [us-east-1]"))
			w.loseReply(call)
			w.claim("c1", "acme")
			w.awaitClaim("c1", claim.Ready)
			w.check(w.count(call) >= want && (want > 1 || w.count(call) == 1), "%s was called %d times", call, w.count(call))
			w.check(len(w.aws.Accounts()) == 2 && len(w.aws.Cases()) == 1 && len(w.admin(first).Keys) == 1,
				"there is one too many")
			w.checkAtRest()
		})
	}
}

func TestALostAccountIsFoundByItsEmail(t *testing.T) {
	w := newWorld(t, oneAccount)
	w.loseReply("CreateAccount")
	w.until("the call is made", w.aws.Creating)
	w.refused(w.do("delete", first), "may or may not have made the account")
	w.Jump(time.Hour)
	w.aws.Accounts()[1].Name = "renamed"
	w.await(first, account.Ready)
	w.check(w.count("CreateAccount") == 1, "it asked again")
}

func TestManyClaimsRaceForOneAccount(t *testing.T) {
	w := newWorld(t, oneAccount)
	w.await(first, account.Ready)
	for i := 9; i >= 0; i-- {
		w.claim(fmt.Sprint("c", i), fmt.Sprint("entity", i%3))
	}
	// First come, first served, among those who may have it.
	for _, winner := range []string{"c9", "c6", "c3", "c0"} {
		w.moveIn(winner)
		w.run(time.Minute)
		claims, err := w.Claims().ListClaims(ctx, &pb.ListClaimsRequest{State: "Ready"})
		w.check(err == nil && len(claims.GetClaims()) == 1, "these claims are ready: %v (%v)", claims, err)
		w.release(winner)
	}
	w.run(time.Hour)
	w.check(w.Pool("p").GetLevels().GetWaitingClaims() == 6 && w.Pool("p").GetLevels().GetReusable() == 1,
		"the pool has %v", w.Pool("p").GetLevels())
	w.check(strings.Contains(w.Claim("c1").GetWait().GetMessage(), "waits (OrganizationFull)"), "a claim waits with %v",
		w.Claim("c1").GetWait())
}

func TestAReleaseIsRepeatedAfterTheNextClaim(t *testing.T) {
	w := newWorld(t, oneAccount)
	w.claim("c1", "acme")
	w.moveIn("c1")
	w.release("c1")
	w.claim("c2", "acme")
	w.moveIn("c2")
	w.run(time.Minute)
	before := w.backup()
	w.release("c1")
	w.claim("c1", "acme")
	w.run(time.Hour)
	w.check(w.backup() == before && w.inAWS(first).Accepts(w.key("c2")), "the repeat did something")
}

// TestARestoredLogTouchesNoNewTenant goes back to each commit of an account's life, and then tries all that a person
// can.
func TestARestoredLogTouchesNoNewTenant(t *testing.T) {
	life := func(t *testing.T) *world {
		w := newWorld(t, config(2, "size: 1", "regions: [us-east-1]"))
		w.claim("c1", "acme")
		w.moveIn("c1")
		w.release("c1")
		w.awaitClaim("c1", claim.Released)
		return w
	}
	// A backup never has a part of a commit.
	w := life(t)
	w.check(len(w.commits) > 10, "the account's life has only %d commits", len(w.commits))
	for _, backup := range slices.Compact(w.commits) {
		for _, verb := range []string{"claim", "release", "rotate", "console", "close", "delete"} {
			t.Run(fmt.Sprint(backup, " ", verb), func(t *testing.T) {
				w := life(t)
				// The new tenant has the old one's Secret, too.
				request := poolClaim("c2", "acme")
				request.Access.Secret = namespace + "/c1"
				w.bring(request)
				a := w.aws.Account(w.awaitClaim("c2", claim.Ready).GetAwsAccountId())
				key, tags := w.key("c1"), a.Tags
				w.model.Tenants["c2"] = &tenancy.Tenant{Account: a,
					Things: []*fake.Thing{a.Add(account.KindBucket, "", ""), a.AddRole("new", "new")}}

				w.restore(backup)
				clear(w.writes)
				w.run(time.Hour)
				w.check(w.Pool("p").GetState() == "Paused" && len(w.list(&pb.AccountFilter{Paused: new(false)})) == 0,
					"something is not paused")
				w.check(len(w.writes[a.ID])+len(w.writes[fake.ManagementAccount]) == 0, "while paused, it calls %v", w.writes)
				w.resumePool()
				for range 3 {
					switch verb {
					case "claim":
						_, _ = w.Claims().CreateClaim(ctx, poolClaim("c3", "acme"))
					case "release":
						_, _ = w.Claims().ReleaseClaim(ctx, &pb.ReleaseClaimRequest{Id: "c1"})
					default:
						_ = w.do(verb, first) // it may be refused
					}
					_, _ = w.do("resume", first), w.do("retry", first)
					w.run(20 * time.Minute)
				}
				w.check(len(w.writes[a.ID]) == 0 && a.Accepts(key) && w.key("c1") == key && a.Tags == tags,
					"the new tenant's account got %q", w.writes[a.ID])
				w.check(len(w.aws.Accounts()) == 2 && w.Claim("c3").GetState() != "Ready",
					"there is a second account, or a second tenant")
			})
		}
	}
}

func TestARestoredLogLearnsWhoseAnAccountIs(t *testing.T) {
	w := newWorld(t, oneAccount)
	w.await(first, account.Ready)
	backup := w.backup()
	w.claim("c1", "acme")
	w.moveIn("c1")
	w.release("c1")
	w.awaitClaim("c1", claim.Released)
	w.restore(backup)
	w.steer("resume", first)
	w.claim("c2", "globex")
	w.awaitProblem(first, account.Quarantined, "ClaimTagDiffers", `legal entity "acme" has had it`)
	w.steer("retry", first)
	w.claim("c3", "acme")
	w.moveIn("c3")
	w.check(w.Claim("c2").GetState() == "Pending", "the other entity's claim is %v", w.Claim("c2"))
}

func TestAMissingTagStopsCleaning(t *testing.T) {
	w := newWorld(t, config(2, "size: 1, onRelease: close"))
	w.claim("c1", "acme")
	tenant := w.moveIn("c1")
	tag := tenant.Account.Tags.Claim
	tenant.Account.Tags.Claim = ""
	w.release("c1")
	w.model.Tenants["unknown"] = tenant
	w.awaitProblem(first, account.Quarantined, "ClaimTagDiffers", tag)
	w.run(time.Hour)
	w.check(w.Claim("c1").GetUnclean(), "the claim does not say so: %v", w.Claim("c1"))

	clear(w.model.Tenants)
	tenant.Account.Tags.Claim = tag
	w.steer("retry", first)
	w.await(first, account.Closed)
}

// tenancy.Model holds the moment of each reuse to this.
func TestTheOldKeyIsGoneBeforeReuse(t *testing.T) {
	w := newWorld(t, config(3, "size: 1"))
	w.await(first, account.Ready)
	w.inAWS(first).AddRole("kept-role", "trusts the auditors")
	w.claim("c1", "acme")
	a := w.moveIn("c1").Account
	keys, user := []any{w.key("c1"), a.AddKey(w.admin(first))}, w.admin(first).Name
	a.AddRole("RH-SRE-CCS-Access", "trusts the tenant") // it stays only if it was there at binding
	clear(w.writes)
	w.release("c1")
	w.await(first, account.Ready)
	want := []string{"DeleteAccessKey", "DeleteLoginProfile", "remove user", "UpdateAssumeRolePolicy", "remove user",
		"remove oidc-provider", "remove saml-provider", "disable role", "deny sessions", "disable role", "deny sessions",
		"remove bucket", "remove hosted-zone", "remove instance", "remove image", "remove endpoint-service",
		"remove snapshot",
		"remove volume", "remove role", "deny sessions", "UntagResource"}
	w.check(slices.Equal(slices.Compact(w.writes[a.ID]), want), "it cleans in this order: %q", w.writes[a.ID])
	w.check(a.Find(account.KindRole, "kept-role") != nil && w.Account(first).GetReused(),
		"a role from before the claim is gone")

	w.run(time.Hour)
	w.claim("c2", "acme")
	w.moveIn("c2")
	w.check(w.Claim("c2").GetAccount() == first && !slices.Contains(keys, any(w.key("c2"))) &&
		w.admin(first).Name != user, "the entity's own account is not preferred, or has an old key or user")
}

func TestGuardedAccountsGetNoCall(t *testing.T) {
	for name, c := range map[string]struct {
		id, want string
		prepare  func(*world)
	}{
		"protected":  {"222222222222", "protectedAccounts", func(*world) {}},
		"management": {fake.ManagementAccount, "management account", func(*world) {}},
		"another caller": {"333333333333", "those of account 222222222222", func(w *world) {
			w.aws.AddAccount("333333333333", true).LeadsTo = "222222222222"
		}},
	} {
		for _, verb := range []string{"release", "close", "delete", "claim", "provision"} {
			t.Run(name+" "+verb, func(t *testing.T) {
				w := newWorld(t, config(1, "size: 0", "protectedAccounts: ['222222222222']"))
				w.aws.AddAccount("222222222222", true).Add(account.KindBucket, "", "")
				c.prepare(w)
				o := object{name: "a", id: c.id, state: "Ready"}
				switch verb {
				case "release":
					o.link = "c1"
				case "provision":
					o.state = "Creating"
				}
				w.load(o)
				w.steer("resume", "a")
				switch verb {
				case "release":
					w.release(namespace + ".c1")
				case "claim":
					w.claim("c1", "acme")
				case "close", "delete":
					if err := w.do(verb, "a"); name == "protected" {
						w.refused(err, c.want)
						return
					}
				}
				w.run(time.Hour)
				w.check(len(w.writes["222222222222"])+len(w.writes[fake.ManagementAccount]) == 0, "it calls %v", w.writes)
				if name != "another caller" || verb != "close" { // that goes by id, from the management account
					w.check(strings.Contains(w.Account("a").GetProblem().GetMessage(), c.want), "the account is %v", w.Account("a"))
				}
			})
		}
	}
}

func TestTheGuardIsAskedBeforeEachRemoval(t *testing.T) {
	w := newWorld(t, oneAccount)
	w.claim("c1", "acme")
	a := w.moveIn("c1").Account
	a.Add(account.KindBucket, "", "")
	w.release("c1")
	w.intercept(func(call fake.Call) fake.Fault {
		if call.Name == "remove bucket" {
			a.Tags.Claim = "c2@other"
		}
		return fake.None
	})
	w.await(first, account.Quarantined)
	w.check(w.count("remove bucket") == 1 && w.count("remove hosted-zone") == 0, "it went on: %q", w.writes[a.ID])
}

func TestACustomersAccountIsNeverCleanedOrClosed(t *testing.T) {
	w := newWorld(t, config(1, "size: 0", "optInRegions: [af-south-1]", "supportCase: true", "ouBase: r-root"))
	customer, request := w.customer()
	id := w.bring(request)
	tenant := w.moveIn("own")
	w.check(customer.Find(account.KindRole, "ManagedOpenShift-Support-"+w.Account(id).GetIamUserId()) != nil,
		"the role is missing")
	request.Id, request.Access.Secret = "second", namespace+"/second"
	w.refused(errOf(w.Claims().CreateClaim(ctx, request)), "is account "+id+" already")
	w.refused(w.do("close", id), "customer's own")
	w.refused(w.do("delete", id), "claim own holds the account")

	w.release("own")
	w.model.Tenants["the customer"] = tenant
	w.await(id, account.Deleted)
	w.run(time.Minute)
	w.check(len(customer.Things()) == len(tenant.Things)+1 && w.key("own").ID == "" && w.key("customer").ID != "",
		"more or less than Purser's own is gone")
	w.check(w.count("TagResource")+w.count("EnableRegion af-south-1")+w.count("CreateCase")+w.count("MoveAccount") == 0,
		"it calls %v", w.writes)
	w.bring(request)
	w.awaitClaim("second", claim.Ready)
}

func TestAnUnreachableAccountDelaysNoOther(t *testing.T) {
	for name, harm := range map[string]func(*fake.AWSAccount){"unreachable": func(a *fake.AWSAccount) {
		a.Unreachable = true
	}, "closed": (*fake.AWSAccount).Close} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, config(4, "size: 3"))
			w.run(time.Hour)
			harm(w.inAWS(first))
			w.claim("c1", "acme")
			w.claim("c2", "globex")
			start := w.Now()
			w.moveIn("c2")
			w.check(w.Now().Equal(start), "the second claim waited for %s", w.Now().Sub(start))
			w.awaitProblem(first, account.Quarantined, "Unreachable", "AccessDenied")
			w.check(w.moveIn("c1").Account != w.inAWS(first) && w.Account(first).GetLegalEntity() == "",
				"the first claim keeps its account")
			w.steer("close", first)
			w.await(first, account.Closed)
		})
	}
}

func TestOneSlotLeftAndFiveWanted(t *testing.T) {
	w := newWorld(t, strings.Replace(config(4, "size: 5"), "}]", "}, {name: q, size: 5}]", 1))
	w.aws.AddAccount("222222222222", true)
	w.aws.AddAccount("333333333333", true).Close()
	w.load(object{name: "waiting"}, object{name: "waiting-too"})
	w.steer("resume", "waiting")
	w.steer("resume", "waiting-too")
	w.run(24 * time.Hour)
	w.check(w.count("CreateAccount") == 1 && len(w.list(nil)) == 2, "it called CreateAccount %d times, for %d accounts",
		w.count("CreateAccount"), len(w.list(nil)))
	c := w.Account("waiting-too").GetConditions()[0]
	w.check(c.GetType() == "Pending" && c.GetStatus() == "True" && w.Pool("q").GetWait().GetReason() == "OrganizationFull",
		"nothing says why: %v", c)

	w.must(w.Reconfigure(strings.Replace(config(6, "size: 5"), "}]", "}, {name: q, size: 5}]", 1)))
	w.run(24 * time.Hour)
	w.check(w.count("CreateAccount") == 3 && len(w.list(nil)) == 3,
		"with two more slots, it called CreateAccount %d times", w.count("CreateAccount"))
}

func (w *world) waive(code string) error {
	return errOf(w.Accounts().WaiveQuota(ctx, &pb.WaiveQuotaRequest{Id: first, QuotaCode: code, Reason: "small clusters"}))
}

func TestADeniedQuota(t *testing.T) {
	const code = "L-1216C47A"
	quotas := config(2, "size: 1, quotas: {default: {"+code+": 750}}", "regions: [us-east-1]")
	for _, verdict := range []string{"DENIED", "NOT_APPROVED", "INVALID_REQUEST", "CASE_CLOSED"} {
		t.Run(verdict, func(t *testing.T) {
			w := newWorld(t, quotas)
			w.aws.QuotaVerdicts[code] = verdict
			w.awaitProblem(first, account.Failed, "Failed", code)
			w.run(24 * time.Hour)
			w.check(w.inAWS(first).QuotaRequests() == 1 && len(w.list(&pb.AccountFilter{OpenQuotaRequests: new(true)})) == 0,
				"it is still open")
			clear(w.aws.QuotaVerdicts)
			w.steer("retry", first)
			start := w.Now()
			w.await(first, account.Ready)
			w.check(w.inAWS(first).QuotaRequests() == 2 && w.Now().Sub(start) >= w.aws.Quota+time.Minute,
				"it was ready before the value was applied")
		})
	}
	t.Run("waived", func(t *testing.T) {
		w := newWorld(t, quotas)
		w.aws.QuotaVerdicts[code] = "DENIED"
		w.await(first, account.Failed)
		w.refused(w.waive("L-0263D0A3"), code+" in us-east-1 does")
		w.must(w.waive(code))
		w.must(w.waive(code))
		q := w.await(first, account.Ready).GetQuotas()[0]
		w.check(q.GetStatus() == "DENIED" && q.GetWaivedBy() == "test" && w.inAWS(first).QuotaRequests() == 1,
			"the quota is %v", q)
	})
	t.Run("waived while open", func(t *testing.T) {
		w := newWorld(t, quotas)
		w.aws.QuotaVerdicts[code] = "CASE_OPENED"
		w.run(24 * time.Hour)
		w.must(w.waive(code))
		w.await(first, account.Ready)
	})
	t.Run("claimed", func(t *testing.T) {
		w := newWorld(t, config(1, "size: 0"))
		w.aws.AddAccount(memberID, true)
		w.load(object{name: "a", id: memberID, state: "PendingVerification", link: "c1",
			status: "regionalServiceQuotas: {us-east-1: {" + code + ": {status: DENIED, value: 9}}}"})
		w.steer("resume", "a")
		w.await("a", account.Claimed)
		w.awaitClaim(namespace+".c1", claim.Ready)
	})
}
