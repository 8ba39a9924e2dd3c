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
)

const home, abroad = "us-east-1", "eu-west-1"

// tenanted returns a world whose one account has had prepare, and then a tenant.
func tenanted(t *testing.T, prepare func(*fake.AWSAccount), more ...string) (*world, *fake.AWSAccount) {
	w := newWorld(t, config(2, "size: 1", append(more, "regions: [us-east-1]")...))
	w.await(first, account.Ready)
	w.run(time.Minute)
	prepare(w.inAWS(first))
	w.Jump(time.Second)
	w.claim("c1", "acme")
	a := w.moveIn("c1").Account
	w.Jump(time.Second)
	return w, a
}

func nothing(*fake.AWSAccount) {}

func (w *world) stay(a *fake.AWSAccount, things ...*fake.Thing) {
	w.t.Helper()
	for _, thing := range things {
		w.check(slices.Contains(a.Things(), thing), "%+v is gone", thing)
	}
}

func (w *world) preview() string {
	w.t.Helper()
	before, calls := w.backup(), fmt.Sprint(w.writes)
	preview, err := w.Claims().PreviewRelease(ctx, &pb.PreviewReleaseRequest{Id: "c1"})
	w.must(err)
	w.check(w.backup() == before && fmt.Sprint(w.writes) == calls, "a dry run has changed something")
	lines := slices.Concat(preview.GetNotes(), preview.GetFailures())
	for _, f := range preview.GetResources() {
		lines = append(lines, f.GetFate()+" "+account.ResourceName(f.GetResource())+": "+f.GetReason())
	}
	return strings.Join(lines, "\n")
}

func (w *world) has(text string, parts ...string) {
	w.t.Helper()
	for _, part := range parts {
		w.check(strings.Contains(text, part), "%q is missing from:\n%s", part, text)
	}
}

func TestWhatTheOrganisationPutThereStays(t *testing.T) {
	var before []*fake.Thing
	w, a := tenanted(t, func(a *fake.AWSAccount) {
		before = append(before, a.Add(account.KindBucket, "", "kept-logs"), a.Add(account.KindStack, abroad, "kept-stack"),
			a.Add("alarm", home, "kept-alarm"), a.AddRole("kept-role", "trusts 999999999999"))
	}, "keep: [{kind: iam-role, name: kept-*-audit}, {kind: bucket, name: kept-later}]")
	stackSet, group := a.Add(account.KindStack, home, "kept-by-a-StackSet"),
		a.Add(account.KindScalingGroup, home, "kept-group")
	stackSet.Deployed, group.Members = true, []*fake.Thing{a.Add(account.KindInstance, home, "kept-instance")}
	stackSet.Members = []*fake.Thing{group, a.AddRole("kept-of-stack", "trusts "+fake.ManagementAccount)}
	later := append(slices.Clone(stackSet.Members), stackSet, group.Members[0],
		a.Add(account.KindBucket, "", "kept-later"),
		a.AddRole("kept-sox-audit", "trusts "+fake.ManagementAccount))
	a.Add(account.KindVolume, abroad, "outside-regions")
	a.Delete(w.model.Tenants["c1"].Things[3]) // in the fake, any instance holds each volume of its region
	w.model.Tenants["c1"].Things = nil

	w.has(w.preview(), "Keep bucket kept-logs: it was there at binding", "Keep bucket kept-later: it matches keep",
		"Keep instance kept-instance in us-east-1: it belongs to auto-scaling-group kept-group",
		"Delete volume outside-regions in eu-west-1", "Delete role tenant-role", "Secret tenants/c1 would be deleted")
	w.release("c1")
	c := w.awaitClaim("c1", claim.Released)
	w.stay(a, append(before, later...)...)
	w.has(c.GetMessage(), "the account is clean, apart from", "bucket kept-later")
	w.check(!before[3].DeniedBefore.IsZero() && before[3].Trust == "trusts 999999999999", "the role is %+v", before[3])
}

func TestALookAlikeIsNeitherKeptNorDeletedInSilence(t *testing.T) {
	for want, plant := range map[string]func(*fake.AWSAccount) *fake.Thing{
		"trusts 999999999999, which is outside": func(a *fake.AWSAccount) *fake.Thing {
			return a.AddRole("stacksets-exec-1", "trusts 999999999999")
		},
		"the management account does not show it": func(a *fake.AWSAccount) *fake.Thing {
			stack := a.Add(account.KindStack, home, "StackSet-mine")
			stack.Members = []*fake.Thing{a.Add(account.KindImage, home, "")}
			return stack
		},
		"may let the tenant in": func(a *fake.AWSAccount) *fake.Thing { return a.Add(account.KindUser, "", "audit-me") },
		"deleting it would delete bucket kept-logs": func(a *fake.AWSAccount) *fake.Thing {
			stack := a.Add(account.KindStack, home, "importer")
			stack.Members = []*fake.Thing{a.Find(account.KindBucket, "kept-logs")}
			return stack
		},
	} {
		t.Run(want, func(t *testing.T) {
			w, a := tenanted(t, func(a *fake.AWSAccount) { a.Add(account.KindBucket, "", "kept-logs") },
				"keep: [{kind: user, name: audit-*}]")
			w.faulty = true // in the fake, an image that stays holds each snapshot of its region
			a.Delete(w.model.Tenants["c1"].Things[1])
			w.model.Tenants["c1"].Things = nil
			thing := plant(a)
			w.has(w.preview(), "would be quarantined", want)
			w.release("c1")
			w.awaitProblem(first, account.Quarantined, "NeedsJudgement", want)
			w.stay(a, append(thing.Members, thing)...)
			if thing.Kind == account.KindUser || thing.Name == "importer" {
				a.Delete(thing)
			}
			w.retryRemoving(first)
			w.await(first, account.Ready)
		})
	}
}

func TestAStackWaitsForTheListingOfItsMembers(t *testing.T) {
	w, a := tenanted(t, func(a *fake.AWSAccount) { a.Add(account.KindBucket, "", "kept-logs") })
	stack := a.Add(account.KindStack, home, "importer")
	stack.Members = []*fake.Thing{a.Find(account.KindBucket, "kept-logs")}
	stop := w.outage("list bucket", account.Unavailable)
	w.release("c1")
	w.run(20 * time.Minute)
	stop()
	w.awaitProblem(first, account.Quarantined, "NeedsJudgement", "deleting it would delete bucket kept-logs")
	w.stay(a, stack, stack.Members[0])
}

func TestARegionThatIsDownMayHideAStackSetsZone(t *testing.T) {
	w, a := tenanted(t, nothing)
	here, there := a.Add(account.KindStack, home, "kept-here"), a.Add(account.KindStack, abroad, "kept-there")
	here.Deployed, here.Members = true, []*fake.Thing{a.Add(account.KindEndpointService, home, "kept-service")}
	there.Deployed, there.Members = true, []*fake.Thing{a.Add(account.KindHostedZone, "", "kept-zone")}
	stop := w.outage(abroad, account.Unavailable)
	w.release("c1")
	w.run(20 * time.Minute)
	stop()
	w.awaitClaim("c1", claim.Released)
	w.stay(a, there.Members[0])
}

func TestARoleThatTrustsAnotherOfPursersAccountsIsReviewed(t *testing.T) {
	w := newWorld(t, config(3, "size: 2", "regions: [us-east-1]"))
	w.claim("c1", "acme")
	w.claim("c2", "acme")
	mine, other := w.moveIn("c1").Account, w.moveIn("c2").Account
	mine.AddRole("aws-controltower-x", "trusts "+other.ID)
	w.release("c1")
	w.awaitProblem(w.Claim("c1").GetAccount(), account.Quarantined, "NeedsJudgement", "open to tenants")
}

func TestAKindWithNoSweeperIsNamedUntilItIsGone(t *testing.T) {
	w, a := tenanted(t, nothing)
	stream := a.Add("kinesis", abroad, "clicks")
	w.has(w.preview(), "NotSwept other clicks in eu-west-1")
	w.release("c1")
	for range 2 {
		w.awaitProblem(first, account.Quarantined, "NotSwept", "other clicks in eu-west-1")
		w.refused(errOf(w.Accounts().RetryAccount(ctx, &pb.RetryAccountRequest{Id: first, Remove: true})),
			"nothing up for review")
		w.steer("retry", first)
	}
	a.Delete(stream)
	w.await(first, account.Ready)
}

func (w *world) outage(part string, class account.Class) (stop func()) {
	w.faulty = true
	w.aws.Refuse = func(call fake.Call) error {
		if strings.Contains(call.Name, part) {
			return &account.Error{Class: class, Message: "no"}
		}
		return nil
	}
	return func() { w.aws.Refuse = nil }
}

func kindsIn(a *fake.AWSAccount) (kinds []string) {
	for _, thing := range a.Things() {
		kinds = append(kinds, strings.TrimSpace(thing.Kind+" "+thing.Region))
	}
	return slices.Compact(slices.Sorted(slices.Values(kinds)))
}

func TestWhatIsDownDelaysNothingElse(t *testing.T) {
	for part, want := range map[string]string{
		"in eu-west-1":            "cannot list region eu-west-1",
		"list image in eu-west-1": "cannot list kind image in eu-west-1",
	} {
		w, a := tenanted(t, nothing)
		a.Add(account.KindImage, abroad, "")
		stop := w.outage(part, account.Unavailable)
		w.has(w.preview(), want)
		w.release("c1")
		w.run(72 * time.Hour)
		w.has(w.Claim("c1").GetWait().GetMessage(), want)
		w.check(slices.Equal(kindsIn(a), []string{"image eu-west-1", "role"}) && len(w.records) < 200 &&
			a.Find(account.KindRole, "tenant-role").Trust == "trusts nobody", "after %d records, it has %q", len(w.records),
			kindsIn(a))
		stop()
		w.check(!w.awaitClaim("c1", claim.Released).GetUnclean(), "the claim is %v", w.Claim("c1"))
	}
}

func TestARegionThatWasDownAtBindingIsJudgedByAge(t *testing.T) {
	w := newWorld(t, oneAccount)
	w.await(first, account.Ready)
	a := w.inAWS(first)
	older := a.Add(account.KindEndpointService, abroad, "kept")
	w.run(time.Minute)
	stop := w.outage("in eu-west-1", account.Unavailable)
	w.claim("c1", "acme")
	w.moveIn("c1")
	stop()
	a.Add(account.KindImage, abroad, "")
	w.release("c1")
	w.await(first, account.Ready)
	w.stay(a, older)
}

func TestWhatPurserCannotSee(t *testing.T) {
	t.Run("denied all along", func(t *testing.T) {
		w := newWorld(t, config(2, "size: 1", "regions: [us-east-1]"))
		w.outage("in eu-west-1", account.Denied)
		w.claim("c1", "acme")
		w.moveIn("c1")
		w.release("c1")
		w.check(!w.awaitClaim("c1", claim.Released).GetUnclean(), "the claim is %v", w.Claim("c1"))
	})
	t.Run("denied since", func(t *testing.T) {
		w, _ := tenanted(t, nothing)
		w.outage("in eu-west-1", account.Denied)
		w.release("c1")
		w.awaitProblem(first, account.Quarantined, "NeedsJudgement", "cannot list region eu-west-1")
		w.steer("retry", first)
		w.await(first, account.Ready)
	})
	t.Run("disabled", func(t *testing.T) {
		w, a := tenanted(t, nothing, "optInRegions: [af-south-1]")
		a.DisableRegion("af-south-1")
		w.release("c1")
		w.awaitProblem(first, account.Quarantined, "NeedsJudgement", "region af-south-1 (it was disabled")
	})
}

func TestSlowVolumesAndScalingGroups(t *testing.T) {
	w, a := tenanted(t, nothing)
	w.aws.VolumeDeletion = 5 * time.Minute
	group := a.Add(account.KindScalingGroup, home, "")
	group.Members = []*fake.Thing{a.Add(account.KindInstance, home, ""), a.Add(account.KindInstance, home, "")}
	stop := w.refuse("remove auto-scaling-group", account.Throttled, "Throttling")
	w.faulty = true
	w.release("c1")
	w.run(10 * time.Minute)
	stop()
	w.check(!w.awaitClaim("c1", claim.Released).GetUnclean() && len(group.Members) == 2 &&
		!slices.Contains(w.aws.Premature, "a volume that is being deleted"), "it has caused %d launches, and the claim is %v",
		len(group.Members)-2, w.Claim("c1"))
}

func TestAnImportedClaimLosesNothingThatIsOlder(t *testing.T) {
	w := newWorld(t, config(1, "size: 0"))
	a := w.aws.AddAccount(memberID, true)
	older, undated := a.Add(account.KindBucket, "", "kept-logs"), a.Add(account.KindHostedZone, "", "zone")
	undated.Created = time.Time{}
	w.Jump(time.Hour)
	object := strings.Replace(accountClaim("c1").String(), "metadata: {",
		"metadata: {creationTimestamp: 2030-01-01T00:30:00Z, ", 1)
	w.must(errOf(w.Import([]byte(object + importedReady.String()))))
	newer := a.Add(account.KindBucket, "", "tenant")
	w.steer("resume", "a")
	w.release(namespace + ".c1")
	w.awaitProblem("a", account.Quarantined, "NeedsJudgement", "hosted-zone zone (AWS does not say when")
	w.stay(a, older, undated)
	w.check(!slices.Contains(a.Things(), newer), "the tenant's bucket is still there")
	w.retryRemoving("a")
	w.await("a", account.Ready)
	w.stay(a, older)
}

var importedReady = object{name: "a", id: memberID, state: "Ready", link: "c1", spec: "legalEntity: {id: acme}"}

func TestAReusedAccountIsListedBeforeItMatches(t *testing.T) {
	for _, remove := range []bool{false, true} {
		w := newWorld(t, config(1, "size: 0"))
		a := w.aws.AddAccount(memberID, true)
		left := a.Add(account.KindBucket, "", "left")
		w.load(object{name: "a", id: memberID, state: "Ready", spec: "legalEntity: {id: acme}", status: "reused: true"})
		w.claim("c1", "acme")
		w.steer("resume", "a")
		w.awaitProblem("a", account.Quarantined, "NeedsJudgement", "bucket left")
		w.check(w.Claim("c1").GetAccount() == "", "it was bound")
		w.must(errOf(w.Accounts().RetryAccount(ctx, &pb.RetryAccountRequest{Id: "a", Remove: remove})))
		w.awaitClaim("c1", claim.Ready)
		w.check(slices.Contains(a.Things(), left) != remove, "with --remove=%t, it has %q", remove, kindsIn(a))
	}
}

func TestAWSMayVerifyANewAccountForHours(t *testing.T) {
	w := newWorld(t, oneAccount)
	stop := w.refuse("RunInstances", account.Verifying, "PendingVerification")
	w.run(4 * time.Hour)
	stop()
	w.await(first, account.Ready)

	w = newWorld(t, oneAccount)
	w.refuse("RunInstances", account.Verifying, "PendingVerification")
	w.awaitProblem(first, account.Failed, "AccountCreationFailed", "PendingVerification")
}

func TestTheLimitOfNewCasesPasses(t *testing.T) {
	w := newWorld(t, config(2, "size: 1", "supportCase: true"))
	stop := w.refuse("CreateCase", account.Throttled, "CaseCreationLimitExceeded")
	w.run(3 * time.Hour)
	stop()
	w.await(first, account.Ready)
	w.check(w.count("CreateCase") < 25, "it has asked %d times", w.count("CreateCase"))
}

func TestKeepNamesAKindThatExists(t *testing.T) {
	w := newWorld(t, oneAccount)
	w.refused(w.Reconfigure(config(2, "size: 1", "keep: [{kind: buckit, name: a}]")),
		`no kind "buckit": the kinds are user`)
	w.refused(w.Reconfigure(config(2, "size: 1", "keep: [{kind: bucket}]")), "kind and name are required")
}
