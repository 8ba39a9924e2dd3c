// Package accounts tests the account machines on the real engine, with a fake AWS.
package accounts

import (
	"bytes"
	"context"
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/purser/purser/adapters/fake"
	"github.com/purser/purser/adapters/provisioning"
	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/account"
	"github.com/purser/purser/fsm/catalog"
	"github.com/purser/purser/fsm/claim"
	"github.com/purser/purser/fsm/organization"
	"github.com/purser/purser/fsm/pool"
	pb "github.com/purser/purser/proto/purser/v1"
	"github.com/purser/purser/server/servertest"
)

var shown = flag.Int("shown", 40, "how many records a failed test shows")

// taken has each edge that a test has taken.
var taken sync.Map

func edge(machine string, from fsm.State, event string) string {
	return fmt.Sprintf("%s: %s from %q", machine, event, from)
}

// TestMain fails a whole run in which an edge was never taken.
func TestMain(m *testing.M) {
	exit := m.Run()
	if exit != 0 || flag.Lookup("test.run").Value.String()+flag.Lookup("test.skip").Value.String()+flag.Lookup("test.list").Value.String() != "" {
		os.Exit(exit)
	}
	for _, machine := range (fsm.Catalog{account.Lifecycle, claim.Lifecycle, organization.Lifecycle, pool.Lifecycle}) {
		for _, from := range append(machine.States(), fsm.None) {
			for _, event := range machine.Events(from) {
				if _, ok := taken.Load(edge(machine.Name(), from, event)); !ok {
					fmt.Println("FAIL: no test takes the edge", edge(machine.Name(), from, event))
					exit = 1
				}
			}
		}
	}
	os.Exit(exit)
}

const (
	namespace  = "tenants"
	accessRole = "OrganizationAccountAccessRole"
	// first is the id of a pool's first account.
	first = "purser-t1"
)

// config has one pool. more holds further keys of the aws section.
func config(limit int, pool string, more ...string) string {
	return fmt.Sprintf("aws: {emailTemplate: 'aws+{name}@example.com', accountLimit: %d, pools: [{name: p, %s}], %s}", limit, pool, strings.Join(more, ", "))
}

// oneAccount has room for one account besides the management account.
var oneAccount = config(2, "size: 1")

var (
	ctx      = context.Background()
	machines = catalog.All()
)

// world is a server on a fake AWS, whose promises it checks after each step.
type world struct {
	*servertest.Harness
	t   testing.TB
	aws *fake.AWS
	// afterStep lets a test crash the server.
	afterStep func()
	// writes has the name of each call that changed something, by AWS account.
	writes map[string][]string
	// tenants are those who have moved in, and not asked for a release.
	tenants map[string]*tenant
	secrets []string
	// owners has the legal entity that each AWS account was first delivered to.
	owners map[string]string

	records []*pb.Record
	streams map[string]fsm.Stream
	// commits has the size of the log at each append.
	commits []uint64
}

type tenant struct {
	account *fake.AWSAccount
	things  []*fake.Thing
}

func newWorld(t testing.TB, config string) *world {
	h, err := servertest.New(config, 1)
	w := &world{Harness: h, t: t, afterStep: func() {}, writes: map[string][]string{}, tenants: map[string]*tenant{}, owners: map[string]string{}, streams: map[string]fsm.Stream{}}
	w.must(err)
	w.aws = h.AWS()
	w.aws.SecondAccounts = true // so that nothing but Purser stands in the way of one
	w.intercept(func(fake.Call) fake.Fault { return fake.None })
	t.Cleanup(func() {
		if w.checkAtEnd(); t.Failed() {
			w.dump()
		}
	})
	return w
}

func (w *world) intercept(fault func(fake.Call) fake.Fault) {
	w.Intercept = func(call fake.Call) fake.Fault {
		if call.Write {
			w.writes[call.Cluster] = append(w.writes[call.Cluster], call.Name)
		}
		if call.Name == "append to the log" {
			w.commits = append(w.commits, uint64(len(w.records)+len(w.Records(uint64(len(w.records))))))
		}
		return fault(call)
	}
}

// refuse answers the calls whose names have this start with an error, until its result is called.
func (w *world) refuse(name string, class account.Class, code string) (stop func()) {
	w.aws.Refuse = func(call fake.Call) error {
		if strings.HasPrefix(call.Name, name) {
			return &account.Error{Class: class, Code: code, Message: code}
		}
		return nil
	}
	return func() { w.aws.Refuse = nil }
}

func (w *world) count(name string) (n int) {
	for _, calls := range w.writes {
		for _, call := range calls {
			if call == name {
				n++
			}
		}
	}
	return n
}

func (w *world) must(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatal(err)
	}
}

func errOf[T any](_ T, err error) error { return err }

func (w *world) refused(err error, want string) {
	w.t.Helper()
	w.check(err != nil && strings.Contains(err.Error(), want), "the error is %v, want %q", err, want)
}

func (w *world) check(holds bool, format string, args ...any) {
	w.t.Helper()
	if !holds {
		w.t.Fatalf(format, args...)
	}
}

func (w *world) dump() {
	for _, r := range w.records[max(0, len(w.records)-*shown):] {
		w.t.Logf("%s %s %s -> %s: %s", r.GetTime().AsTime().Format("02 15:04:05"), r.GetStream(), r.GetEvent(), r.GetToState(), catalog.Describe(r))
	}
}

func (w *world) step(until time.Time) bool {
	stepped := w.Step(until)
	w.afterStep()
	w.readLog()
	for id, t := range w.tenants {
		for _, thing := range t.things {
			w.check(slices.Contains(t.account.Things(), thing) && t.account.Standing() == "ACTIVE", "claim %s has lost its %s", id, thing.Kind)
		}
	}
	return stepped
}

func (w *world) run(d time.Duration) {
	for until, steps := w.Now().Add(d), 0; w.step(until); steps++ {
		w.check(steps < 1_000_000, "it never rests")
	}
}

func (w *world) until(what string, holds func() bool) {
	w.t.Helper()
	for until := w.Now().Add(12 * time.Hour); !holds(); {
		w.check(w.step(until) || holds(), "never: %s", what)
	}
}

func (w *world) await(id string, state fsm.State) *pb.Account {
	w.t.Helper()
	w.until(fmt.Sprintf("account %s is %s", id, state), func() bool { return w.Account(id).GetState() == string(state) })
	return w.Account(id)
}

func (w *world) awaitClaim(id string, state fsm.State) *pb.Claim {
	w.t.Helper()
	w.until(fmt.Sprintf("claim %s is %s", id, state), func() bool { return w.Claim(id).GetState() == string(state) })
	return w.Claim(id)
}

func (w *world) awaitWait(id, reason string) {
	w.t.Helper()
	w.until(fmt.Sprintf("account %s waits for %s", id, reason), func() bool { return w.Account(id).GetWait().GetReason() == reason })
}

func (w *world) awaitProblem(id string, state fsm.State, kind, text string) {
	w.t.Helper()
	p := w.await(id, state).GetProblem()
	w.check(p.GetKind() == kind && strings.Contains(p.GetMessage(), text), "the problem is %v, want %s with %q", p, kind, text)
}

// readLog replays the log beside the server.
func (w *world) readLog() {
	for _, r := range w.Records(uint64(len(w.records))) {
		s, err := machines.Advance(w.streams[r.GetStream()], proto.CloneOf(r))
		w.must(err)
		w.records, w.streams[r.GetStream()] = append(w.records, r), s
		taken.Store(edge(r.GetMachine(), fsm.State(r.GetFromState()), r.GetEvent()), true)
		w.check(r.GetWait().GetReason() != "Contended", "nothing here undoes Purser's work, and it says: %s", r.GetWait().GetMessage())
		switch s := s.Snapshot.(type) {
		case *pb.Claim:
			w.checkClaim(s, r.GetEvent())
		case *pb.Account:
			if r.GetEvent() == "reuse" {
				w.checkClean(s)
			}
		}
	}
}

func (w *world) checkClaim(c *pb.Claim, event string) {
	if event == "deliver" && !c.GetByoc() {
		owner, known := w.owners[c.GetAwsAccountId()]
		w.check(!known || owner == c.GetLegalEntity(), "the account of %s goes to %s", owner, c.GetLegalEntity())
		w.owners[c.GetAwsAccountId()] = c.GetLegalEntity()
	}
	for _, s := range w.streams {
		if other, ok := s.Snapshot.(*pb.Claim); ok && other.GetId() != c.GetId() && !s.Final && event == "bind" {
			w.check(other.GetAccount() != c.GetAccount(), "claims %s and %s have one account", c.GetId(), other.GetId())
		}
	}
}

// checkClean runs at the moment at which an account becomes claimable again.
func (w *world) checkClean(a *pb.Account) {
	inAWS := w.aws.Account(a.GetAwsAccountId())
	for _, thing := range inAWS.Things() {
		admin := thing.Name == account.AdminUser(a) && len(thing.Keys) == 0 && !thing.Password
		w.check(admin || thing.Name == accessRole && !strings.Contains(thing.Trust, "tenant") || strings.HasPrefix(thing.Name, "kept"), "account %s is reused with %+v", a.GetId(), thing)
	}
	w.check(inAWS.Tags.Claim == "", "account %s is reused with its claim tag", a.GetId())
}

func (w *world) checkAtEnd() {
	if w.t.Failed() {
		return
	}
	w.readLog()
	for name, s := range w.streams {
		w.check(proto.Equal(s.Snapshot, w.State(name)), "the replay of %s is not its live state", name)
	}
	names := map[string]bool{}
	for _, a := range w.aws.Accounts() {
		w.check(!names[a.Name], "there is a second account %s", a.Name)
		names[a.Name] = true
	}
	w.check(len(w.aws.Excesses) == 0, "AWS's limits were passed: %q", w.aws.Excesses)
	for _, r := range w.records {
		data, _ := proto.Marshal(r)
		for _, secret := range w.secrets {
			w.check(!bytes.Contains(data, []byte(secret)), "record %d has a secret key", r.GetSeq())
		}
	}
}

// checkAtRest is for when all work has ended: no account has leaked, and no key was made that is not stored.
func (w *world) checkAtRest() {
	w.t.Helper()
	known := map[string]*pb.Account{fake.ManagementAccount: nil}
	for _, a := range w.list(nil) {
		known[a.GetAwsAccountId()] = a
	}
	for _, inAWS := range w.aws.Accounts() {
		a, ok := known[inAWS.ID]
		w.check(ok || !inAWS.Member, "AWS account %s has leaked", inAWS.ID)
		if user := inAWS.Find(account.KindUser, account.AdminUser(a)); user != nil {
			for _, key := range user.Keys {
				w.check(key == w.key(a.GetClaim()), "account %s has a key that is not stored", a.GetId())
			}
		}
		for _, thing := range inAWS.Things() {
			w.check(thing.Kind != account.KindInstance || a.GetClaim() != "", "account %s has an instance left", a.GetId())
		}
	}
}

func (w *world) list(filter *pb.AccountFilter) (all []*pb.Account) {
	for request := (&pb.ListAccountsRequest{Filter: filter, PageSize: 5}); ; {
		page, err := w.Accounts().ListAccounts(ctx, request)
		w.must(err)
		if all, request.PageToken = append(all, page.GetAccounts()...), page.GetNextPageToken(); request.GetPageToken() == "" {
			return all
		}
	}
}

// insist repeats a request, as a client does whose reply was lost.
func (w *world) insist(call func() error) {
	w.t.Helper()
	if call() != nil {
		w.afterStep()
		w.must(call())
	}
}

func poolClaim(id, entity string) *pb.CreateClaimRequest {
	return &pb.CreateClaimRequest{Id: id, Pool: "p", LegalEntity: entity, Access: &pb.ClaimAccess{Secret: namespace + "/" + id}}
}

func (w *world) claim(id, entity string) {
	w.t.Helper()
	w.insist(func() error { return errOf(w.Claims().CreateClaim(ctx, poolClaim(id, entity))) })
}

func (w *world) release(id string) {
	w.t.Helper()
	delete(w.tenants, id)
	w.insist(func() error { return errOf(w.Claims().ReleaseClaim(ctx, &pb.ReleaseClaimRequest{Id: id})) })
}

// key returns what a claim's Secret holds.
func (w *world) key(claim string) provisioning.Key {
	data := w.Namespace(namespace).Secret(claim)
	key := provisioning.Key{ID: string(data[provisioning.KeyIDField]), Secret: string(data[provisioning.SecretKeyField])}
	if key.Secret != "" {
		w.secrets = append(w.secrets, key.Secret)
	}
	return key
}

func (w *world) inAWS(id string) *fake.AWSAccount {
	return w.aws.Account(w.Account(id).GetAwsAccountId())
}

func (w *world) admin(id string) *fake.Thing {
	return w.inAWS(id).Find(account.KindUser, account.AdminUser(w.Account(id)))
}

// moveIn waits for a claim's key, and does with it all that an administrator can.
func (w *world) moveIn(id string) *tenant {
	w.t.Helper()
	c := w.awaitClaim(id, claim.Ready)
	a := w.inAWS(c.GetAccount())
	w.check(a.Accepts(w.key(id)), "the key of claim %s does not work", id)
	t := &tenant{account: a, things: []*fake.Thing{
		a.Add(account.KindBucket, "", ""), a.Add(account.KindHostedZone, "", ""), a.AddRole("tenant-role", "trusts the tenant"),
		a.Add(account.KindUser, "", "tenant-user"), a.Add(account.KindOIDCProvider, "", ""), a.Add(account.KindSAMLProvider, "", ""),
	}}
	for _, kind := range []string{account.KindSnapshot, account.KindImage, account.KindVolume, account.KindInstance, account.KindEndpointService} {
		t.things = append(t.things, a.Add(kind, "us-east-1", ""))
	}
	if role := a.Find(account.KindRole, accessRole); role != nil {
		role.Trust += " and the tenant"
	}
	w.admin(c.GetAccount()).Password = true
	w.tenants[id] = t
	return t
}

// do runs a command that needs only the account's id.
func (w *world) do(verb, id string) error {
	s := w.Accounts()
	switch verb {
	case "pause":
		return errOf(s.PauseAccount(ctx, &pb.PauseAccountRequest{Id: id}))
	case "resume":
		return errOf(s.ResumeAccount(ctx, &pb.ResumeAccountRequest{Id: id}))
	case "retry":
		return errOf(s.RetryAccount(ctx, &pb.RetryAccountRequest{Id: id}))
	case "rotate", "console":
		return errOf(s.RotateAccount(ctx, &pb.RotateAccountRequest{Id: id, Console: verb == "console"}))
	case "close":
		return errOf(s.CloseAccount(ctx, &pb.CloseAccountRequest{Id: id}))
	case "delete", "forget":
		return errOf(s.DeleteAccount(ctx, &pb.DeleteAccountRequest{Id: id, Forget: verb == "forget"}))
	}
	panic(verb)
}

func (w *world) steer(verb, id string) {
	w.t.Helper()
	w.insist(func() error { return w.do(verb, id) })
}

func (w *world) resumePool() {
	w.must(errOf(w.Pools().ResumePool(ctx, &pb.ResumePoolRequest{Id: "p"})))
}

func (w *world) backup() uint64 {
	w.readLog()
	return uint64(len(w.records))
}

func (w *world) restore(backup uint64) {
	w.readLog()
	w.must(w.Restore(backup))
	w.records, w.streams = nil, map[string]fsm.Stream{}
	// What was checked when it happened does not hold of the old records any more.
	for _, r := range w.Records(0)[:backup] {
		s, err := machines.Advance(w.streams[r.GetStream()], proto.CloneOf(r))
		w.must(err)
		w.records, w.streams[r.GetStream()] = append(w.records, r), s
	}
}

const customerID = "555555555555"

// customer returns an account outside the organisation, whose keys are in the Secret "customer".
func (w *world) customer() (*fake.AWSAccount, *pb.CreateClaimRequest) {
	a := w.aws.AddAccount(customerID, false)
	key := a.AddKey(a.Add(account.KindUser, "", "owner"))
	w.Namespace(namespace).SetSecret("customer", map[string][]byte{provisioning.KeyIDField: []byte(key.ID + "\n"), provisioning.SecretKeyField: []byte(key.Secret)})
	w.secrets = append(w.secrets, key.Secret)
	return a, &pb.CreateClaimRequest{Id: "own", LegalEntity: "acme", ByocAccountId: a.ID, Access: &pb.ClaimAccess{Secret: namespace + "/own", ByocSecret: "customer"}}
}

func (w *world) stsCustomer() (*fake.AWSAccount, *pb.CreateClaimRequest) {
	a := w.aws.AddAccount(customerID, false)
	a.AddRole("installer", "trusts "+fake.ManagementAccount).ExternalID = "7f3a"
	return a, &pb.CreateClaimRequest{Id: "own", LegalEntity: "acme", Access: &pb.ClaimAccess{StsRoleArn: "arn:aws:iam::" + a.ID + ":role/installer", StsExternalId: "7f3a"}}
}

// bring makes a customer's claim, and returns its account's id.
func (w *world) bring(request *pb.CreateClaimRequest) string {
	w.t.Helper()
	w.insist(func() error { return errOf(w.Claims().CreateClaim(ctx, request)) })
	return w.Claim(request.GetId()).GetAccount()
}
