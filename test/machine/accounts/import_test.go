package accounts

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"

	"github.com/purser/purser/adapters/fake"
	"github.com/purser/purser/adapters/provisioning"
	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/account"
	"github.com/purser/purser/fsm/claim"
	pb "github.com/purser/purser/proto/purser/v1"
	"github.com/purser/purser/test/machine/tenancy"
)

const memberID = "000000000777"

// object is an Account in pool p, whose user is osdManagedAdmin-x. The last three hold further keys.
type object struct{ name, id, state, link, metadata, spec, status string }

func (o object) String() string {
	return fmt.Sprintf(`---
apiVersion: aws.managed.openshift.io/v1alpha1
kind: Account
metadata: {name: %s, labels: {iamUserId: x}, %s}
spec: {accountPool: p, awsAccountID: %q, claimLink: %q, claimLinkNamespace: %s, %s}
status: {state: %q, %s}
`, o.name, o.metadata, o.id, o.link, namespace, o.spec, o.state, o.status)
}

// accountClaim has the Secret of its own name.
type accountClaim string

func (name accountClaim) String() string {
	return fmt.Sprintf("---\nkind: AccountClaim\nmetadata: {name: %s, namespace: %s}\n"+
		"spec: {awsCredentialSecret: {name: %[1]s, namespace: %[2]s}}\n", string(name), namespace)
}

func (w *world) load(objects ...fmt.Stringer) *pb.ImportAccountsResponse {
	w.t.Helper()
	var file string
	for _, o := range objects {
		file += o.String()
	}
	response, err := w.Import([]byte(file))
	w.must(err)
	return response
}

type list struct{ Items []any }

func examples(t *testing.T) (text string, parsed list) {
	data, err := os.ReadFile("testdata/accounts.yaml")
	if err == nil {
		err = yaml.Unmarshal(data, &parsed)
	}
	if err != nil || len(parsed.Items) != 12 {
		t.Fatal(err, len(parsed.Items))
	}
	return string(data), parsed
}

func (w *world) export() (data []byte, parsed list) {
	data, err := w.Export()
	w.must(err)
	w.must(yaml.Unmarshal(data, &parsed))
	return data, parsed
}

func TestImportAndExportLoseNothing(t *testing.T) {
	text, want := examples(t)
	var documents, lines bytes.Buffer
	for _, item := range want.Items {
		asYAML, _ := yaml.Marshal(item)
		asJSON, _ := json.MarshalIndent(item, "", "\t")
		fmt.Fprintf(&documents, "--- # an account\n%s\n", asYAML)
		fmt.Fprintf(&lines, "%s\n", asJSON)
	}
	asJSON, _ := json.Marshal(map[string]any{"kind": "List", "items": want.Items})
	wide, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)
	for name, file := range map[string]string{
		"a List":        text,
		"documents":     documents.String() + "---\n",
		"JSON":          string(asJSON),
		"JSON values":   lines.String(),
		"BOM and CRLF":  "\uFEFF# saved on Windows\r\n" + strings.ReplaceAll(text, "\n", "\r\n"),
		"JSON with BOM": "\uFEFF" + strings.ReplaceAll(lines.String(), "\n", "\r\n"),
		"UTF-16":        wide,
		"ids without quotes": strings.NewReplacer(`"009000000107"`, "009000000107", `"900000000102"`,
			"900000000102").Replace(text),
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, "")
			w.must(errOf(w.Import([]byte(file))))
			w.run(time.Hour)
			exported, got := w.export()
			if diff := cmp.Diff(want, got); diff != "" {
				t.Fatalf("(-imported +exported):\n%s", diff)
			}
			before := w.backup()
			for _, again := range [][]byte{[]byte(file), exported} {
				response, err := w.Import(again)
				w.check(err == nil && len(response.GetUnchanged()) == 12 && w.backup() == before, "a second import gives %v, %v",
					response, err)
			}
		})
	}
}

func TestABadObjectImportsNothing(t *testing.T) {
	text, _ := examples(t)
	const j9 = `Account "osd-creds-mgmt-j9bs7m": `
	for _, c := range [][3]string{
		{`"009000000107"`, "9000000107", j9 + "spec.awsAccountID: must be 12 digits, not 9000000107"},
		{`"009000000107"`, "9.000000107e+09", j9 + "spec.awsAccountID: must be 12 digits"},
		{`"009000000107"`, `"900000000106"`, j9 + "spec.awsAccountID: AWS account 900000000106 is also used"},
		{`"009000000107"`, `""`, j9 + "spec.awsAccountID is required"},
		{`"009000000107"`, `"009000000107"` + "\n    colour: red", j9 + `spec: unknown key "colour"`},
		{"name: osd-creds-mgmt-j9bs7m\n", "name: osd-creds-mgmt-h8zr6l\n",
			"metadata.name: the name osd-creds-mgmt-h8zr6l is also used"},
		{"name: osd-creds-mgmt-j9bs7m\n", "name: ../x\n", "metadata.name: a lowercase RFC 1123"},
		{"state: Failed", "state: Broken", `p7hz5s": status.state: "Broken" is not a state`},
		{"status: DENIED", "status: REFUSED", "status.regionalServiceQuotas.us-east-1.L-1216C47A.status: must be"},
		{"value: 2500", "value: 2500.5", "us-east-1.L-1216C47A.value: must be a whole number"},
		{"reused: true", "reused: often", `l4dv9p": status.reused: must be true or false`},
		{`"2026-12-20T11:59:58Z"`, "yesterday", "metadata.deletionTimestamp: must be a time"},
		{"AWS refused a quota increase", "aws_secret_access_key=" + strings.Repeat("k", 40), "seems to hold a secret key"},
		{"kind: List", "", "kind is missing"},
		{"kind: Account\n", "kind: Pod\n", "has no Account"},
		{"kind: List", "kind: [", "is not valid YAML"},
	} {
		w := newWorld(t, "")
		_, err := w.Import([]byte(strings.ReplaceAll(text, c[0], c[1])))
		w.refused(err, c[2])
		w.check(w.backup() == 0 && !strings.Contains(err.Error(), "kkkk"), "something was imported, or quoted")
	}

	w := newWorld(t, "")
	w.load(object{name: "a", id: memberID, state: "Ready", link: "c1"})
	for want, o := range map[string]object{
		"other content":        {name: "a", id: memberID, state: "Ready"},
		"is account a already": {name: "b", id: memberID, state: "Ready"},
		"there is a claim":     {name: "b", id: customerID, state: "Ready", link: "c1"},
	} {
		w.refused(errOf(w.Import([]byte(object{name: "good"}.String()+o.String()))), want)
	}
	w.check(len(w.list(nil)) == 1, "something was imported")
}

func TestTheQuestions(t *testing.T) {
	text, _ := examples(t)
	w := newWorld(t, "")
	w.must(errOf(w.Import([]byte(strings.Replace(text, "iamUserSecret: osd-creds-mgmt-l4dv9p-secret", `iamUserSecret: ""`,
		1)))))
	yes := new(true)
	// Each account goes by the first letter of its id's last part.
	for filter, want := range map[*pb.AccountFilter]string{
		{State: "Claimed"}:                          "kmn",
		{State: "Requested"}:                        "b",
		{Failed: yes}:                               "p",
		{Progressing: yes}:                          "cgh",
		{Claimed: yes}:                              "kmn",
		{EverClaimed: yes}:                          "klmn",
		{NeverClaimed: yes}:                         "bcdfghjp",
		{Reused: yes}:                               "l",
		{Byoc: yes}:                                 "mn",
		{Byoc: yes, Sts: new(false)}:                "m",
		{PendingDeletion: yes}:                      "n",
		{InPool: new(false)}:                        "mn",
		{Pool: "large-pool"}:                        "hp",
		{LegalEntity: "2Zt4ExampleBirch0000000002"}: "lm",
		{OpenQuotaRequests: yes}:                    "h",
		{OpenRegionRequests: yes}:                   "d",
		{MissingIamUser: yes}:                       "l",
		{Paused: new(false)}:                        "",
	} {
		var got string
		for _, a := range w.list(filter) {
			got += a.GetId()[len("osd-creds-mgmt-"):][:1]
		}
		w.check(got == want, "%v matches %q, want %q", filter, got, want)
	}

	w.load(
		object{name: "owned", metadata: "ownerReferences: [{kind: Deployment, name: d}]"},
		object{name: "owned-by-a-pool", metadata: "ownerReferences: [{kind: AccountPool, name: p}]"}, object{name: "free"})
	w.check(len(w.list(&pb.AccountFilter{Pool: "p"})) == 2 && account.PoolOf(w.Account("owned")) == "",
		"the owners are not read")
}

func TestAnImportedClaim(t *testing.T) {
	const claim = namespace + ".c1"
	w := newWorld(t, config(1, "size: 0"))
	a := w.aws.AddAccount(memberID, true)
	admin, bucket := a.Add(account.KindUser, "", "osdManagedAdmin-x"), a.Add(account.KindBucket, "", "")
	old, backdoor := a.AddKey(admin), a.AddRole("backdoor", "trusts the tenant")
	admin.Password = true
	a.AddRole("kept-role", "trusts the auditors")
	w.Namespace(namespace).SetSecret("c1",
		map[string][]byte{provisioning.KeyIDField: []byte(old.ID), "region": []byte("kept")})
	o := object{name: "a", id: memberID, state: "Ready", link: "c1", spec: "legalEntity: {id: Söhne & Co}",
		status: "rotateCredentials: true, rotateConsoleCredentials: true"}

	w.check(strings.Contains(w.load(o).GetNotes()[0], "AccountClaim is not in the file"),
		"nothing says that the Secret is unknown")
	w.intercept(func(call fake.Call) fake.Fault {
		w.check(call.Cluster == "" || !w.Account("a").GetPaused(), "while paused, it calls %v", call)
		return fake.None
	})
	w.run(time.Hour)
	w.refused(w.do("rotate", "a"), "Secret is not known")
	w.steer("resume", "a")
	w.awaitWait("a", "SecretUnknown")
	w.check(strings.HasPrefix(a.Tags.Claim, claim+"@") && !admin.Password && a.Accepts(old),
		"after resume it has %+v and %+v", a.Tags, admin)

	w.check(len(w.load(o, accountClaim("c1")).GetUpdated()) == 1 && len(w.load(o, accountClaim("c1")).GetUnchanged()) == 1,
		"the claim is not filled in once")
	w.run(time.Minute)
	w.check(!a.Accepts(old) && a.Accepts(w.key("c1")) && len(w.Namespace(namespace).Secret("c1")) == 3,
		"the key is not rotated")

	w.release(claim)
	w.awaitProblem("a", account.Quarantined, "NeedsJudgement", "role backdoor (")
	w.check(len(admin.Keys) == 0 && w.key("c1").ID == "" && slices.Contains(a.Things(), bucket) &&
		slices.Contains(a.Things(), backdoor), "it took more or less than the keys")
	a.Delete(backdoor)
	a.Delete(bucket)
	since := a.AddRole("made-since", "trusts the tenant")
	w.steer("retry", "a")
	w.check(len(w.await("a", account.Quarantined).GetProblem().GetResources()) == 1 && slices.Contains(a.Things(), since),
		"a retry has accepted what nobody has seen")
	w.retryRemoving("a")
	w.claim("c2", "Söhne & Co")
	w.moveIn("c2")
}

func TestAnImportedReusedAccount(t *testing.T) {
	reused := object{name: "a", id: memberID, state: "Ready", spec: "legalEntity: {id: acme}",
		status: "reused: true, rotateConsoleCredentials: true"}
	t.Run("loses its old keys before it matches", func(t *testing.T) {
		w := newWorld(t, config(1, "size: 0"))
		a := w.aws.AddAccount(memberID, true)
		admin := a.Add(account.KindUser, "", "osdManagedAdmin-x")
		a.AddKey(admin)
		admin.Password = true
		w.load(reused)
		w.claim("c1", "acme")
		w.run(time.Hour)
		w.steer("resume", "a")
		w.awaitClaim("c1", claim.Bound)
		w.check(len(admin.Keys) == 0 && !admin.Password, "it was bound with %+v", admin)
	})
	t.Run("is listed once it can be reached", func(t *testing.T) {
		w := newWorld(t, config(1, "size: 0"))
		a := w.aws.AddAccount(memberID, true)
		a.Unreachable = true
		w.load(reused)
		w.steer("resume", "a")
		w.await("a", account.Quarantined)
		a.Unreachable = false
		w.steer("retry", "a")
		w.steer("console", "a")
		w.run(time.Minute)
		w.check(account.Available(w.Account("a")) && len(w.list(&pb.AccountFilter{MissingIamUser: new(true)})) == 0,
			"it is %v",
			w.Account("a"))
	})
	t.Run("is cleaned, if it had failed", func(t *testing.T) {
		w := newWorld(t, config(1, "size: 0"))
		w.aws.AddAccount(memberID, true).Add(account.KindBucket, "", "")
		failed := reused
		failed.state = "AccountClientError"
		w.load(failed)
		w.steer("resume", "a")
		w.steer("retry", "a")
		w.awaitProblem("a", account.Quarantined, "NeedsJudgement", "review bucket")
		w.retryRemoving("a")
		w.await("a", account.Ready)
	})
}

func TestAnImportedDeletionTime(t *testing.T) {
	w := newWorld(t, config(1, "size: 0"))
	const deleted = "deletionTimestamp: 2029-01-01T00:00:00Z"
	w.aws.AddAccount(memberID, true)
	w.aws.AddAccount(customerID, true)
	w.load(object{name: "a", id: memberID, state: "Ready", metadata: deleted},
		object{name: "b", id: customerID, state: "Ready", metadata: deleted, status: "claimed: true"})
	w.claim("c1", "acme")
	w.steer("resume", "a")
	w.steer("resume", "b")
	w.run(time.Hour)
	w.check(w.Account("a").GetState() == "Deleted" && w.Account("b").GetState() == "Claimed" &&
		w.Claim("c1").GetAccount() == "", "they are %v", w.list(nil))
	w.release("b")
	w.await("b", account.Deleted)
	_, exported := w.export()
	w.check(len(exported.Items) == 0, "a deleted account is exported")
}

// TestEachStateTakesEachCommand also shows that each imported state goes on to its end.
func TestEachStateTakesEachCommand(t *testing.T) {
	states := append([]string{"", "Pending", "Creating", "OptingInRegions", "OptInRegionsEnabled", "InitializingRegions",
		"PendingVerification", "Ready",
		"Cleaning", "Quarantined", "Closing", "Deleting"}, account.FailureKinds()...)
	for _, state := range states {
		for _, id := range []string{memberID, ""} {
			start, _ := account.StateOfImport(state, false)
			if id == "" && !slices.Contains([]fsm.State{account.Requested, account.Creating, account.Failed}, start) {
				continue
			}
			for _, verb := range []string{"resume", "delete", "close", "release", "serve"} {
				t.Run(fmt.Sprint(state, " ", id, " ", verb), func(t *testing.T) {
					steerImported(t, object{name: "a", id: id, state: state}, verb)
				})
			}
		}
	}
	w := newWorld(t, "")
	w.load(object{name: "a", id: memberID, state: "Closed"}, object{name: "b", id: memberID, state: "Ready"})
	w.check(!account.Live(w.Account("a")), "a closed account is live")
}

func TestAReleaseDuringARegionsTestEndsItsInstance(t *testing.T) {
	w := newWorld(t, config(3, "size: 0"))
	w.aws.AddAccount(memberID, true)
	w.load(object{name: "a", id: memberID, state: "InitializingRegions", link: "c1", spec: "legalEntity: {id: acme}"})
	w.steer("resume", "a")
	w.until("an instance is started", func() bool { return w.count("RunInstances") > 0 })
	w.release(namespace + ".c1")
	w.awaitProblem("a", account.Quarantined, "NeedsJudgement", "")
	w.steer("retry", "a")
	w.await("a", account.Ready)
	w.run(time.Hour)
	w.checkAtRest()
}

func steerImported(t *testing.T, o object, verb string) {
	const claim = namespace + ".c1"
	w := newWorld(t, config(3, "size: 0"))
	w.aws.AddAccount(memberID, true)
	if verb == "release" || verb == "serve" {
		o.link, o.spec = "c1", "legalEntity: {id: acme}"
	}
	w.load(o)
	_, exported := w.export()
	w.check(strings.Contains(fmt.Sprint(exported), "state:"+o.state) || o.state == "", "it is exported as %v", exported)
	blink := func() {
		if account.Live(w.Account("a")) {
			w.steer("pause", "a")
			w.steer("resume", "a")
		}
	}
	blink()
	blink()
	var want fsm.State
	switch verb {
	case "delete":
		w.steer("delete", "a")
		want = account.Deleted
	case "close":
		state := fsm.State(w.Account("a").GetState())
		closable := o.id != "" && slices.Contains([]fsm.State{account.Ready, account.Quarantined, account.Failed}, state)
		err := w.do("close", "a")
		if w.check((err == nil) == closable, "closing an account that is %s gives %v", state, err); !closable {
			return
		}
		blink()
		if want = account.Closed; o.state == "Ready" { // not too late, since AWS was not asked yet
			w.steer("delete", "a")
			w.steer("forget", "a")
			want = account.Deleted
		}
	case "release", "serve":
		w.load(o, accountClaim("c1"))
		w.check(w.do("close", "a") != nil && w.do("delete", "a") != nil, "a claimed account can be ended")
		if want = account.Claimed; verb == "release" {
			w.release(claim)
			want = account.Ready
		}
	default:
		want = map[string]fsm.State{"Closing": account.Closed, "Deleting": account.Deleted}[o.state]
	}
	blink()
	for range 3 {
		_ = w.do("retry", "a") // where it is stuck
		w.run(time.Hour)
	}
	if want == fsm.None {
		want = account.Ready
	}
	w.check(w.Account("a").GetState() == string(want), "it ends as %v, want %s", w.Account("a"), want)
	w.check(verb != "serve" || w.Claim(claim).GetState() == "Ready", "its claim is %v", w.Claim(claim))
}

func TestAnImportTakesOverNoOtherTenant(t *testing.T) {
	for name, tags := range map[string]account.Tags{"a claim of the same name": {Claim: "c1@other"},
		"another legal entity": {LegalEntity: "globex"}} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, config(1, "size: 0, onRelease: close"))
			w.aws.AddAccount(memberID, true).Tags = tags
			w.load(object{name: "a", id: memberID, state: "Ready", link: "c1", spec: "legalEntity: {id: acme}"},
				accountClaim("c1"))
			w.steer("resume", "a")
			w.awaitWait("a", "ClaimTagDiffers")
			w.run(time.Minute)
			w.release(namespace + ".c1")
			w.run(time.Hour)
			other := tags.Claim + tags.LegalEntity
			w.check(strings.Contains(w.Account("a").GetProblem().GetMessage(), other), "the account does not name %s", other)
			for _, r := range w.Records(0) {
				w.check(r.GetMachine() != "claim" || !strings.Contains(r.String(), other), "the claimant can read %v", r)
			}
			w.check(w.Account("a").GetProblem().GetKind() == "ClaimTagDiffers" && len(w.writes[memberID]) == 0, "it calls %q",
				w.writes[memberID])
		})
	}
}

func TestAnotherPurserTakesOverAnExport(t *testing.T) {
	w := newWorld(t, oneAccount)
	w.claim("c1", "acme")
	a := w.moveIn("c1").Account
	exported, _ := w.export()
	w.restore(0)
	w.model.Tenants = map[string]*tenancy.Tenant{namespace + ".c1": w.model.Tenants["c1"]} // the claim's id once imported
	w.must(errOf(w.Import(append(append(exported, '\n'), accountClaim("c1").String()...))))
	w.steer("resume", first)
	old := w.key("c1")
	w.steer("rotate", first)
	w.run(time.Minute)
	w.check(!a.Accepts(old) && a.Accepts(w.key("c1")), "it is %v", w.Account(first))
	w.refused(errOf(w.Import([]byte(object{name: "b", id: memberID, state: "Ready", link: "c2"}.String()+
		strings.Replace(accountClaim("c1").String(), "name: c1", "name: c2", 1)))), "is that of claim")
}

func TestAnExportDuringAReleaseBringsNoTenantBack(t *testing.T) {
	takeOver := func(w *world) {
		exported, _ := w.export()
		w.restore(0)
		w.must(errOf(w.Import(exported)))
		w.check(len(w.list(&pb.AccountFilter{Claimed: new(true)})) == 0, "it is claimed again: %s", exported)
	}
	t.Run("of a pool's account", func(t *testing.T) {
		w := newWorld(t, oneAccount)
		w.claim("c1", "acme")
		w.awaitClaim("c1", claim.Ready)
		w.inAWS(first).Add(account.KindBucket, "", "")
		w.release("c1")
		w.await(first, account.Cleaning)
		takeOver(w)
		w.steer("resume", first)
		w.awaitProblem(first, account.Quarantined, "Imported", "the account was Cleaning")
		w.steer("retry", first)
		w.awaitProblem(first, account.Quarantined, "NeedsJudgement", "")
		w.retryRemoving(first)
		w.await(first, account.Ready)
	})
	t.Run("of a customer's", func(t *testing.T) {
		w := newWorld(t, config(3, "size: 0"))
		_, request := w.customer()
		id := w.bring(request)
		w.awaitClaim(request.GetId(), claim.Ready)
		w.release(request.GetId())
		w.await(id, account.Deleting)
		takeOver(w)
		w.steer("resume", id)
		w.steer("retry", id)
		w.await(id, account.Deleted)
	})
}

func TestAnImportedKeyWorksUntilItsSuccessorIsStored(t *testing.T) {
	w := newWorld(t, config(1, "size: 0"))
	a := w.aws.AddAccount(memberID, true)
	old := a.AddKey(a.Add(account.KindUser, "", "osdManagedAdmin-x"))
	w.load(object{name: "a", id: memberID, state: "Ready", link: "c1", spec: "legalEntity: {id: acme}",
		status: "rotateCredentials: true"}, accountClaim("c1"))
	denied := true
	w.intercept(func(call fake.Call) fake.Fault {
		if denied && call.Write && strings.Contains(call.Name, "Secret") {
			return fake.Lost
		}
		return fake.None
	})
	w.steer("resume", "a")
	w.run(10 * time.Minute)
	w.check(a.Accepts(old) && w.count("CreateAccessKey") > 0, "with no Secret to be had, the tenant has lost its key")
	denied = false
	w.run(time.Hour)
	w.check(!a.Accepts(old) && a.Accepts(w.key("c1")), "the key is not rotated")
}

func TestWhatAnImportCannotKnow(t *testing.T) {
	w := newWorld(t, config(9, "size: 0"))
	w.aws.AddAccount(memberID, true).Name = "namesake"
	w.aws.AddAccount("222222222222", true)
	w.aws.AddAccount(customerID, false).AddRole("ManagedOpenShift-Support", fake.ManagementAccount)
	unlabelled := strings.Replace(object{name: "unlabelled", id: customerID, state: "Ready", link: "c1",
		spec: "byoc: true"}.String(), "iamUserId: x", "", 1)
	w.must(errOf(w.Import([]byte(unlabelled))))
	w.load(object{name: "namesake"}, object{name: "old-case", id: "222222222222", state: "PendingVerification",
		status: "supportCaseID: long-gone"})
	for _, a := range w.list(nil) {
		w.steer("resume", a.GetId())
	}
	w.awaitProblem("namesake", account.Failed, "AccountCreationFailed", memberID+" has this name")
	w.await("old-case", account.Ready)
	w.release(namespace + ".c1")
	w.check(w.awaitClaim(namespace+".c1", claim.Released).GetUnclean() && w.count("CreateAccount") == 0,
		"a key that Purser cannot find passes for gone")
}

func TestAnSTSClaimsSecretIsNotPursersToDelete(t *testing.T) {
	w := newWorld(t, config(3, "size: 0"))
	a, _ := w.stsCustomer()
	w.Namespace(namespace).SetSecret("c1", map[string][]byte{"anything": []byte("the customer's")})
	w.must(errOf(w.Import(fmt.Appendf(nil, `%s
---
kind: AccountClaim
metadata: {name: c1, namespace: %s}
spec: {awsCredentialSecret: {name: c1, namespace: %[2]s}, stsRoleARN: 'arn:aws:iam::%s:role/installer', stsExternalID: 7f3a}`,
		object{name: "a", id: a.ID, state: "Ready", link: "c1",
			spec: "byoc: true, manualSTSMode: true, legalEntity: {id: acme}"}, namespace, a.ID))))
	w.steer("resume", "a")
	w.release(namespace + ".c1")
	w.await("a", account.Deleted)
	w.check(w.Namespace(namespace).Secret("c1") != nil, "the Secret is gone")
}
