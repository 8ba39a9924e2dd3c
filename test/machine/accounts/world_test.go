// Package accounts tests the account machines on the real engine, with a fake AWS.
package accounts

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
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
	"github.com/purser/purser/test/machine/tenancy"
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
	if exit != 0 || flag.Lookup("test.run").Value.String()+flag.Lookup("test.skip").Value.String()+
		flag.Lookup("test.list").Value.String() != "" {
		os.Exit(exit)
	}
	for _, machine := range (fsm.Catalog{account.Lifecycle, claim.Lifecycle, organization.Lifecycle, pool.Lifecycle}) {
		for _, from := range append(machine.States(), fsm.None) {
			for _, event := range machine.Events(from) {
				if _, ok := taken.Load(edge(machine.Name(), from, event)); !ok && event != "repair" { // only old logs have that
					fmt.Println("FAIL: no test takes the edge", edge(machine.Name(), from, event))
					exit = 1
				}
			}
		}
	}
	os.Exit(exit)
}

const (
	namespace  = tenancy.Namespace
	accessRole = tenancy.AccessRole
	// first is the id of a pool's first account.
	first = "purser-t1"
)

// config has one pool. more holds further keys of the aws section.
func config(limit int, pool string, more ...string) string {
	return fmt.Sprintf("aws: {emailTemplate: 'aws+{name}@example.com', accountLimit: %d, pools: [{name: p, %s}], %s}",
		limit, pool, strings.Join(more, ", "))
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
	model  *tenancy.Model
	// faulty says that a call has been failed.
	faulty bool

	records []*pb.Record
	streams map[string]fsm.Stream
	// commits has the size of the log at each append.
	commits []uint64
}

func newWorld(t testing.TB, config string) *world {
	h, err := servertest.New(config, 1)
	w := &world{Harness: h, t: t, afterStep: func() {}, writes: map[string][]string{}, streams: map[string]fsm.Stream{}}
	w.must(err)
	w.aws, w.model = h.AWS(), tenancy.New(h, w.streams, t.Fatalf)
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
		result := fault(call)
		w.faulty = w.faulty || result != fake.None
		return result
	}
}

// refuse answers the calls whose names have this start with an error, until its result is called.
// The test fails if there is no such call.
func (w *world) refuse(name string, class account.Class, code string) (stop func()) {
	var hit bool
	w.t.Cleanup(func() { w.check(hit, "there was no call %s to refuse", name) })
	w.aws.Refuse = func(call fake.Call) error {
		if strings.HasPrefix(call.Name, name) {
			hit = true
			if class == "" { // an error that the adapter could not classify
				return errors.New(code)
			}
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
		w.t.Logf("%s %s %s -> %s: %s", r.GetTime().AsTime().Format("02 15:04:05"), r.GetStream(), r.GetEvent(),
			r.GetToState(), catalog.Describe(r))
	}
}

func (w *world) step(until time.Time) bool {
	stepped := w.Step(until)
	w.afterStep()
	w.readLog()
	w.model.CheckStep()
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
	w.until(fmt.Sprintf("account %s waits for %s", id, reason), func() bool {
		return w.Account(id).GetWait().GetReason() == reason
	})
}

func (w *world) awaitProblem(id string, state fsm.State, kind, text string) {
	w.t.Helper()
	p := w.await(id, state).GetProblem()
	w.check(p.GetKind() == kind && strings.Contains(p.GetMessage(), text), "the problem is %v, want %s with %q", p, kind,
		text)
}

// readLog replays the log beside the server.
func (w *world) readLog() {
	for _, r := range w.Records(uint64(len(w.records))) {
		s, err := machines.Advance(w.streams[r.GetStream()], proto.CloneOf(r))
		w.must(err)
		w.records, w.streams[r.GetStream()] = append(w.records, r), s
		taken.Store(edge(r.GetMachine(), fsm.State(r.GetFromState()), r.GetEvent()), true)
		w.check(r.GetWait().GetReason() != "Contended", "nothing here undoes Purser's work, and it says: %s",
			r.GetWait().GetMessage())
		w.model.CheckRecord(r)
	}
}

func (w *world) checkAtEnd() {
	if w.t.Failed() {
		return
	}
	w.readLog()
	for name, s := range w.streams {
		w.check(proto.Equal(s.Snapshot, w.State(name)), "the replay of %s is not its live state", name)
	}
	w.model.CheckStep()
	w.check(w.faulty || len(w.aws.Premature) == 0, "with no fault, it has tried to remove %q", w.aws.Premature)
	w.model.CheckRun(w.records)
}

// checkAtRest is for when all work has ended: no account has leaked, and no key was made that is not stored.
func (w *world) checkAtRest() {
	w.t.Helper()
	w.readLog()
	w.model.CheckNothingLeaked()
}

func (w *world) list(filter *pb.AccountFilter) (all []*pb.Account) {
	for request := (&pb.ListAccountsRequest{Filter: filter, PageSize: 5}); ; {
		page, err := w.Accounts().ListAccounts(ctx, request)
		w.must(err)
		if all, request.PageToken = append(all, page.GetAccounts()...),
			page.GetNextPageToken(); request.GetPageToken() == "" {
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

var poolClaim = tenancy.PoolClaim

func (w *world) claim(id, entity string) {
	w.t.Helper()
	w.insist(func() error { return errOf(w.Claims().CreateClaim(ctx, poolClaim(id, entity))) })
}

func (w *world) release(id string) {
	w.t.Helper()
	delete(w.model.Tenants, id)
	w.insist(func() error { return errOf(w.Claims().ReleaseClaim(ctx, &pb.ReleaseClaimRequest{Id: id})) })
}

func (w *world) key(claim string) provisioning.Key { return w.model.Key(claim) }

func (w *world) inAWS(id string) *fake.AWSAccount {
	return w.aws.Account(w.Account(id).GetAwsAccountId())
}

func (w *world) admin(id string) *fake.Thing {
	return w.inAWS(id).Find(account.KindUser, account.AdminUser(w.Account(id)))
}

// moveIn waits for a claim's key, and does with it all that an administrator can.
func (w *world) moveIn(id string) *tenancy.Tenant {
	w.t.Helper()
	c := w.awaitClaim(id, claim.Ready)
	a := w.inAWS(c.GetAccount())
	w.check(a.Accepts(w.key(id)), "the key of claim %s does not work", id)
	t := w.model.MoveIn(id, a,
		account.KindSnapshot, account.KindImage, account.KindVolume, account.KindInstance, account.KindEndpointService)
	t.Things = append(t.Things,
		a.Add(account.KindHostedZone, "", ""), a.AddRole("tenant-role", "trusts the tenant"),
		a.Add(account.KindUser, "", "tenant-user"), a.Add(account.KindOIDCProvider, "", ""),
		a.Add(account.KindSAMLProvider, "", ""),
	)
	if role := a.Find(account.KindRole, accessRole); role != nil {
		role.Trust += " and the tenant"
	}
	w.admin(c.GetAccount()).Password = true
	return t
}

func (w *world) do(verb, id string) error { return errOf(w.model.Do(verb, id)) }

func (w *world) steer(verb, id string) {
	w.t.Helper()
	w.insist(func() error { return w.do(verb, id) })
}

func (w *world) retryRemoving(id string) {
	w.t.Helper()
	w.must(errOf(w.Accounts().RetryAccount(ctx, &pb.RetryAccountRequest{Id: id, Remove: true})))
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
	w.records = nil
	clear(w.streams)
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
	w.Namespace(namespace).SetSecret("customer", map[string][]byte{provisioning.KeyIDField: []byte(key.ID + "\n"),
		provisioning.SecretKeyField: []byte(key.Secret)})
	w.model.Secrets = append(w.model.Secrets, key.Secret)
	return a, &pb.CreateClaimRequest{Id: "own", LegalEntity: "acme", ByocAccountId: a.ID,
		Access: &pb.ClaimAccess{Secret: namespace + "/own", ByocSecret: "customer"}}
}

func (w *world) stsCustomer() (*fake.AWSAccount, *pb.CreateClaimRequest) {
	a := w.aws.AddAccount(customerID, false)
	a.AddRole("installer", "trusts "+fake.ManagementAccount).ExternalID = "7f3a"
	return a, &pb.CreateClaimRequest{Id: "own", LegalEntity: "acme",
		Access: &pb.ClaimAccess{StsRoleArn: "arn:aws:iam::" + a.ID + ":role/installer", StsExternalId: "7f3a"}}
}

// bring makes a customer's claim, and returns its account's id.
func (w *world) bring(request *pb.CreateClaimRequest) string {
	w.t.Helper()
	w.insist(func() error { return errOf(w.Claims().CreateClaim(ctx, request)) })
	return w.Claim(request.GetId()).GetAccount()
}
