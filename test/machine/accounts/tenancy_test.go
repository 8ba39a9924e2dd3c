package accounts

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/purser/purser/adapters/fake"
	"github.com/purser/purser/adapters/provisioning"
	"github.com/purser/purser/fsm/account"
	"github.com/purser/purser/fsm/claim"
	pb "github.com/purser/purser/proto/purser/v1"
)

func TestAClaimsIDIsItsIdempotencyKey(t *testing.T) {
	w := newWorld(t, config(1, "size: 0", "protectedAccounts: ['222222222222']"))
	w.claim("c1", "acme")
	w.claim("c1", "acme")
	byoc := func(id, secret string) func(*pb.CreateClaimRequest) {
		return func(r *pb.CreateClaimRequest) { r.Pool, r.ByocAccountId, r.Access.ByocSecret = "", id, secret }
	}
	for want, edit := range map[string]func(*pb.CreateClaimRequest){
		"exists, for another request": func(r *pb.CreateClaimRequest) { r.Id = "c1" },
		"is that of claim c1":         func(r *pb.CreateClaimRequest) { r.Access.Secret = namespace + "/c1" },
		"the pools are p":             func(r *pb.CreateClaimRequest) { r.Pool = "q" },
		"must be NAMESPACE/NAME":      func(r *pb.CreateClaimRequest) { r.Access = nil },
		"the legal entity must":       func(r *pb.CreateClaimRequest) { r.LegalEntity = "acme\n" },
		"and not both":                func(r *pb.CreateClaimRequest) { r.ByocAccountId = customerID },
		"needs an STS role":           func(r *pb.CreateClaimRequest) { r.Access.StsExternalId = "7f3a" },
		"must be an ARN":              func(r *pb.CreateClaimRequest) { r.Pool, r.Access.StsRoleArn = "", "installer" },
		"claim's own namespace":       byoc(customerID, "kube-system/keys"),
		"of 12 digits":                byoc("5555", "keys"),
		"protectedAccounts":           byoc("222222222222", "keys"),
		"Secret with the customer's":  byoc(customerID, ""),
	} {
		request := poolClaim("c2", "acme")
		edit(request)
		w.refused(errOf(w.Claims().CreateClaim(ctx, request)), want)
	}
	w.release("c1")
	w.check(w.Claim("c1").GetState() == "Released" && w.Claim("c2") == nil, "the claim is %v", w.Claim("c1"))
}

func TestASecretOfSomeoneElsesStays(t *testing.T) {
	w := newWorld(t, oneAccount)
	theirs := map[string][]byte{provisioning.KeyIDField: []byte("theirs")}
	w.Namespace(namespace).SetSecret("c1", theirs)
	w.claim("c1", "acme")
	w.until("the claim says why", func() bool { return w.Claim("c1").GetWait().GetReason() == "SecretTaken" })
	w.release("c1")
	w.awaitClaim("c1", claim.Released)
	w.check(w.key("c1").ID == "theirs" && w.count("CreateAccessKey") == 0, "it was touched")
}

func TestAnErrorThatQuotesTheSecretIsScrubbed(t *testing.T) {
	w := newWorld(t, oneAccount)
	w.Namespace(namespace).Admit = func(data map[string][]byte) error {
		w.model.Secrets = append(w.model.Secrets, string(data[provisioning.SecretKeyField]))
		return errors.New("the webhook refuses " + string(data[provisioning.SecretKeyField]))
	}
	w.claim("c1", "acme")
	w.run(time.Hour)
	w.check(strings.HasSuffix(w.Claim("c1").GetWait().GetMessage(), "refuses [redacted]"), "it waits with %v",
		w.Claim("c1").GetWait())
	w.Namespace(namespace).Admit = nil
	w.moveIn("c1")
	w.checkAtRest()
}

func TestAReleaseBeforeTheKey(t *testing.T) {
	w := newWorld(t, oneAccount)
	w.claim("c1", "acme")
	w.awaitClaim("c1", claim.Bound)
	w.release("c1")
	w.check(!w.awaitClaim("c1", claim.Released).GetUnclean() && w.count("CreateAccessKey") == 0, "the claim is %v",
		w.Claim("c1"))
}

func TestRotation(t *testing.T) {
	w := newWorld(t, oneAccount)
	w.await(first, account.Ready)
	w.refused(w.do("rotate", first), "no claim's Secret")
	w.claim("c1", "acme")
	a := w.moveIn("c1").Account
	old := w.key("c1")
	a.AddKey(w.admin(first))
	w.afterStep = func() { w.check(a.Accepts(w.key("c1")), "for a moment, the Secret has a key that does not work") }
	w.steer("rotate", first)
	w.run(time.Minute)
	w.check(!a.Accepts(old) && len(w.admin(first).Keys) == 1 && w.admin(first).Password &&
		w.Account(first).GetTenancy().GetKeyId() == w.key("c1").ID, "the user is %+v", w.admin(first))

	key := w.key("c1")
	w.steer("console", first)
	w.run(time.Minute)
	w.check(!w.admin(first).Password && w.key("c1") == key, "the user is %+v", w.admin(first))

	w.afterStep = func() {}
	w.Namespace(namespace).SetSecret("c1", nil)
	a.Delete(w.admin(first))
	w.steer("rotate", first)
	w.run(time.Minute)
	w.check(a.Accepts(w.key("c1")), "a lost Secret and user do not come back")
}

func TestWhatWillNotGoIsNamed(t *testing.T) {
	for name, c := range map[string]struct {
		want string
		harm func(*world, *fake.AWSAccount) (mend func())
	}{
		"refused": {"cannot delete bucket locked", func(_ *world, a *fake.AWSAccount) func() {
			bucket := a.Add(account.KindBucket, "", "locked")
			bucket.Stuck = true
			return func() { bucket.Stuck = false }
		}},
		"never gone": {"AWS still lists instance", func(w *world, _ *fake.AWSAccount) func() {
			w.aws.Termination = time.Hour
			return func() { w.Jump(time.Hour) }
		}},
		"made again": {"keeps making resources", func(w *world, a *fake.AWSAccount) func() {
			w.intercept(func(call fake.Call) fake.Fault {
				if call.Name == "remove bucket" {
					a.Add(account.KindBucket, "", "")
				}
				return fake.None
			})
			return func() { w.intercept(func(fake.Call) fake.Fault { return fake.None }) }
		}},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, oneAccount)
			w.claim("c1", "acme")
			key := func() provisioning.Key { w.moveIn("c1"); return w.key("c1") }()
			mend := c.harm(w, w.inAWS(first))
			w.release("c1")
			w.claim("c2", "acme")
			w.awaitProblem(first, account.Quarantined, "WillNotGo", c.want)
			w.check(!w.inAWS(first).Accepts(key) && w.Claim("c1").GetUnclean() &&
				account.StateOfExport(w.Account(first)) != "Ready", "the claim is %v", w.Claim("c1"))
			mend()
			w.steer("retry", first)
			w.moveIn("c2")
		})
	}
}

func TestATenantWhoLocksPurserOut(t *testing.T) {
	w := newWorld(t, oneAccount)
	w.claim("c1", "acme")
	w.moveIn("c1").Account.Find(account.KindRole, accessRole).Trust = "only the tenant"
	w.release("c1")
	w.awaitProblem(first, account.Quarantined, "Unreachable", "AccessDenied")
	w.steer("delete", first)
	w.await(first, account.Quarantined)
	w.steer("retry", first)
	w.await(first, account.Quarantined)
	w.steer("close", first)
	w.await(first, account.Closed)
}

func TestAChangedIdentityFromBeforeTheClaim(t *testing.T) {
	w := newWorld(t, oneAccount)
	w.await(first, account.Ready)
	a := w.inAWS(first)
	changed, remade := a.AddRole("kept-role", "trusts the auditors"), a.AddRole("remade", "trusts the auditors")
	w.claim("c1", "acme")
	w.moveIn("c1")
	changed.Trust = "trusts the tenant"
	a.Delete(remade)
	a.AddRole("remade", remade.Trust)
	w.release("c1")
	w.awaitProblem(first, account.Quarantined, "NeedsJudgement", "role kept-role (it predates the claim, and has new keys")
	w.awaitProblem(first, account.Quarantined, "NeedsJudgement", "role remade (it has replaced one")
	changed.Trust = "trusts the auditors"
	a.Delete(a.Find(account.KindRole, "remade"))
	w.steer("retry", first)
	w.await(first, account.Ready)
}

func TestAPoolThatClosesOnRelease(t *testing.T) {
	for _, stuck := range []bool{false, true} {
		w := newWorld(t, config(2, "size: 1, onRelease: close"))
		w.claim("c1", "acme")
		w.moveIn("c1").Things[0].Stuck = stuck
		w.claim("c2", "acme")
		w.release("c1")
		w.await(first, account.Closed)
		w.check(w.Claim("c2").GetState() == "Pending" && w.admin(first) == nil, "the next claim is %v", w.Claim("c2"))
		w.steer("close", first)
		w.refused(w.do("delete", first), "which is a final state")
	}
}

func TestClosingThatIsDenied(t *testing.T) {
	w := newWorld(t, oneAccount)
	w.await(first, account.Creating)
	w.await(first, account.InitializingRegions)
	w.refused(w.do("close", first), "closed only if Ready, Quarantined or Failed")
	w.await(first, account.Ready)
	stop := w.refuse("CloseAccount", account.Denied, "AccessDeniedException")
	w.steer("close", first)
	w.await(first, account.Quarantined)
	stop()
	w.refuse("CloseAccount", account.Refused, "AccountAlreadyClosedException")
	w.steer("retry", first)
	w.await(first, account.Closed)
}

func TestDeletingLeavesTheAccountOpen(t *testing.T) {
	w := newWorld(t, oneAccount)
	w.until("a test instance runs", func() bool { return w.count("RunInstances") == 1 })
	a := w.inAWS(first)
	a.Add(account.KindUser, "", "someone")
	w.Jump(time.Minute)
	w.steer("delete", first)
	w.steer("delete", first)
	w.await(first, account.Deleted)
	w.run(time.Hour)
	w.check(len(a.Things()) == 2 && w.admin(first) == nil && a.Standing() == "ACTIVE" && w.count("CreateAccount") == 1,
		"it has %d things", len(a.Things()))
}

func TestDeletingFindsAnAccountThatARestoreLost(t *testing.T) {
	w := newWorld(t, oneAccount)
	w.await(first, account.Requested)
	backup := w.backup()
	w.await(first, account.Creating)
	w.restore(backup)
	w.Jump(w.aws.Listing)
	w.steer("delete", first)
	w.steer("resume", first)
	w.check(w.await(first, account.Deleted).GetAwsAccountId() != "", "the log does not name it")
	w.checkAtRest()
}

func TestSTSMode(t *testing.T) {
	w := newWorld(t, config(1, "size: 0"))
	customer, request := w.stsCustomer()
	wrong := proto.CloneOf(request)
	wrong.Id, wrong.Access.StsExternalId = "wrong", "0000"
	id := w.bring(wrong)
	w.awaitProblem(id, account.Failed, "AuthorizationError", "AccessDenied")
	w.awaitClaim("wrong", claim.Failed)
	w.release("wrong")
	w.await(id, account.Deleted)

	id = w.bring(request)
	w.awaitClaim("own", claim.Ready)
	w.refused(w.do("rotate", id), "STS mode")
	w.release("own")
	w.await(id, account.Deleted)
	w.check(slices.Equal(slices.Compact(slices.Sorted(slices.Values(w.writes[customer.ID]))),
		[]string{"RunInstances", "remove instance"}), "it calls %q", w.writes[customer.ID])
	w.check(len(w.Namespace(namespace).Secrets()) == 0, "it stores something")
}

func TestACustomersKeysThatDoNotWork(t *testing.T) {
	w := newWorld(t, config(1, "size: 0"))
	_, request := w.customer()
	secrets := w.Namespace(namespace)
	good := secrets.Secret("customer")
	other := w.aws.AddAccount("666666666666", false)
	key := other.AddKey(other.Add(account.KindUser, "", "owner"))
	id := w.bring(request)
	for _, c := range []struct {
		data       map[string][]byte
		kind, text string
	}{
		{nil, "UnhandledError", "not found"},
		{map[string][]byte{"key": {1}}, "AuthenticationError", "needs both"},
		{map[string][]byte{provisioning.KeyIDField: {1}, provisioning.SecretKeyField: {1}}, "AuthenticationError",
			"InvalidClientTokenId"},
		{map[string][]byte{provisioning.KeyIDField: []byte(key.ID), provisioning.SecretKeyField: []byte(key.Secret)},
			"InternalError", "those of account 666666666666"},
	} {
		secrets.SetSecret("customer", c.data)
		w.awaitProblem(id, account.Failed, c.kind, c.text)
		w.check(strings.Contains(w.Claim("own").GetMessage(), c.text) && len(w.writes[other.ID]) == 0, "the claim is %v",
			w.Claim("own"))
		w.steer("retry", id)
	}
	secrets.SetSecret("customer", good)
	w.awaitClaim("own", claim.Ready)

	// With the keys gone, the role does the last work.
	secrets.SetSecret("customer", nil)
	w.release("own")
	w.await(id, account.Deleted)
}

func TestASecretOutOfReachHoldsUpNoRelease(t *testing.T) {
	w := newWorld(t, oneAccount)
	customer, request := w.customer()
	w.claim("c1", "acme")
	w.moveIn("c1")
	w.bring(request)
	w.awaitClaim("own", claim.Ready)
	key := w.key("own")
	w.intercept(func(call fake.Call) fake.Fault { return map[string]fake.Fault{namespace: fake.Lost}[call.Cluster] })
	w.release("own")
	w.release("c1")
	w.run(time.Second)
	w.check(!customer.Accepts(key) && w.admin(first) == nil, "a key waits for its Secret")
	for _, id := range []string{"own", "c1"} {
		c := w.awaitClaim(id, claim.Released)
		w.check(!c.GetUnclean() && strings.Contains(c.GetMessage(), "Secret could not be deleted"), "the claim is %v", c)
	}
}

func TestAPauseStopsARemovalMidway(t *testing.T) {
	w := newWorld(t, oneAccount)
	w.claim("c1", "acme")
	w.moveIn("c1").Account.Add(account.KindBucket, "", "")
	w.release("c1")
	w.intercept(func(call fake.Call) fake.Fault {
		if call.Name == "remove bucket" {
			w.steer("pause", first)
		}
		return fake.None
	})
	w.run(time.Hour)
	w.check(w.count("remove bucket")+w.count("remove hosted-zone") == 1, "it went on: %q", w.writes[w.inAWS(first).ID])
}

func TestAShrinkingListIsNoFight(t *testing.T) {
	w := newWorld(t, oneAccount)
	w.claim("c1", "acme")
	a := w.moveIn("c1").Account
	w.aws.Termination = 10 * time.Minute
	var instances []*fake.Thing
	for range 200 {
		instances = append(instances, a.Add(account.KindInstance, "us-east-1", ""))
	}
	w.release("c1")
	w.afterStep = func() {
		if len(instances) > 0 {
			a.Delete(instances[0])
			instances = instances[1:]
		}
	}
	w.check(!w.awaitClaim("c1", claim.Released).GetUnclean(), "the claim is %v", w.Claim("c1"))
}

func TestAccountsThatFailAtBinding(t *testing.T) {
	for call, class := range map[string]account.Class{"list user": account.Denied, "TagResource": account.Refused} {
		w := newWorld(t, config(100, "size: 2"))
		stop := w.refuse(call, class, "No")
		w.claim("c1", "acme")
		w.run(7 * 24 * time.Hour)
		w.check(w.count("CreateAccount") > 2 && w.count("CreateAccount") <= 16, "one claim has used %d accounts in a week",
			w.count("CreateAccount"))
		stop()
		w.steer("retry", first)
		w.moveIn("c1")
		w.check(w.Pool("p").GetFailures() == 0, "the pool is still slowed")
	}
}
