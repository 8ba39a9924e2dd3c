package accounts

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/purser/purser/adapters/fake"
	"github.com/purser/purser/fsm/account"
	"github.com/purser/purser/fsm/claim"
	pb "github.com/purser/purser/proto/purser/v1"
)

// This file has what ordinary installations of aws-account-operator export.

type manifest string

func (m manifest) String() string { return string(m) }

func claimWith(name, spec string) manifest {
	return manifest(strings.Replace(accountClaim(name).String(), "spec: {", "spec: {"+spec+", ", 1))
}

func TestARoleInAnotherPartitionIsNamed(t *testing.T) {
	w := newWorld(t, "")
	file := fmt.Sprint(object{name: "a", id: customerID, state: "Ready", link: "c1",
		spec: "byoc: true, manualSTSMode: true"},
		claimWith("c1", "stsRoleARN: 'arn:aws-us-gov:iam::"+customerID+":role/installer'"))
	w.refused(errOf(w.Import([]byte(strings.ReplaceAll(file, "\n ---", "\n---")))), "is in the partition aws-us-gov")
}

func TestFieldsThatTheOperatorIgnoredStopNoImport(t *testing.T) {
	w := newWorld(t, "")
	notes := w.load(
		claimWith("refused", "manualSTSMode: true, stsRoleARN: installer, byocSecretRef: {name: No Name}"),
		importedReady, claimWith("c1",
			"stsRoleARN: left-over, byocSecretRef: {name: '', namespace: ''}, fleetManagerConfig: {trustedARN: ''}"),
		object{name: "b", id: customerID, state: "Ready", link: "c2", spec: "byoc: true"},
		claimWith("c2", "byocSecretRef: {name: keys, namespace: elsewhere}"),
	).GetNotes()
	w.has(strings.Join(notes, "\n"), "skipped: 1, such as tenants.refused",
		"account b: its claim's byocSecretRef is in another namespace")
	w.check(w.Claim("tenants.c1").GetAccess().GetStsRoleArn()+w.Claim("tenants.c2").GetAccess().GetByocSecret() == "",
		"it has kept one")
}

func TestAHeldAccountMatchesNoClaimUntilTheHoldIsLifted(t *testing.T) {
	w := newWorld(t, config(1, "size: 0"))
	w.aws.AddAccount(memberID, true)
	held := object{name: "a", id: memberID, state: "Ready",
		metadata: "annotations: {" + account.HoldAnnotation + ": 'true'}"}
	w.has(w.load(held).GetNotes()[0], "account a is held", "--lift-hold")
	w.claim("c1", "acme")
	w.steer("resume", "a")
	w.run(time.Hour)
	w.check(w.Claim("c1").GetAccount() == "" && len(w.writes[memberID]) == 0, "the claim is %v", w.Claim("c1"))
	w.must(errOf(w.Accounts().ResumeAccount(ctx, &pb.ResumeAccountRequest{Id: "a", LiftHold: true})))
	w.moveIn("c1")
}

func TestAClaimWithOnlyARoleGetsNoKey(t *testing.T) {
	o, roleOnly := importedReady,
		claimWith("c1", "fleetManagerConfig: {trustedARN: 'arn:aws:iam::410000000021:role/manager'}")
	o.status = "reused: true, rotateCredentials: true"
	for name, load := range map[string]func(*world){
		"together":        func(w *world) { w.load(o, roleOnly) },
		"the claim later": func(w *world) { w.load(o); w.load(o, roleOnly) },
		"by its Secret": func(w *world) {
			w.Namespace(namespace).SetSecret("c1", map[string][]byte{"role_arn": []byte("arn")})
			w.load(o, accountClaim("c1"))
		},
	} {
		w := newWorld(t, config(1, "size: 0"))
		w.aws.AddAccount(memberID, true)
		load(w)
		w.steer("resume", "a")
		w.run(time.Hour)
		_ = w.do("rotate", "a") // it may be refused
		w.run(time.Hour)
		w.check(w.count("CreateAccessKey") == 0 && w.count("TagResource") == 1, "%s: it calls %v", name, w.writes)
	}
}

func TestTwoClustersInOneCustomersAccount(t *testing.T) {
	w := newWorld(t, config(1, "size: 0"))
	a := w.aws.AddAccount(customerID, false)
	var file string
	users := map[string]*fake.Thing{}
	for _, name := range []string{"b", "c"} {
		a.AddRole("ManagedOpenShift-Support-"+name, "trusts "+fake.ManagementAccount)
		users[name] = a.Add(account.KindUser, "", "osdManagedAdmin-"+name)
		o := object{name: name, id: customerID, state: "Ready", link: name, spec: "byoc: true"}
		file += strings.Replace(o.String(), "iamUserId: x", "iamUserId: "+name, 1) + accountClaim(name).String()
	}
	w.refused(errOf(w.Import([]byte(strings.Replace(file, "byoc: true", "byoc: false", 1)))), "is also used on")
	w.refused(errOf(w.Import([]byte(strings.Replace(file, "iamUserId: c", "iamUserId: b", 1)))), "is also used on")
	w.load(manifest(file))
	w.refused(errOf(w.Import([]byte(object{name: "d", id: customerID, state: "Ready"}.String()))), "already")
	w.refused(w.do("resume", customerID), "name one: b, c")
	w.steer("resume", "b")
	w.steer("resume", "c")
	w.release("tenants.b")
	w.awaitClaim("tenants.b", claim.Released)
	w.check(len(a.Things()) == 2 && a.Find(account.KindUser, "osdManagedAdmin-c") == users["c"], "it has %q", kindsIn(a))
	w.steer("rotate", customerID)
	w.run(time.Minute)
	w.check(a.Accepts(w.key("c")), "the other claim's key does not work")
}
