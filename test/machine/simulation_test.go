package machine

import (
	"context"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/purser/purser/adapters/fake"
	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/accesslog"
	"github.com/purser/purser/fsm/admission"
	"github.com/purser/purser/fsm/catalog"
	"github.com/purser/purser/fsm/trust"
	pb "github.com/purser/purser/proto/purser/v1"
	"github.com/purser/purser/test/machine/tenancy"
)

var (
	seeds     = flag.Uint64("seeds", 60, "how many seeds to simulate")
	firstSeed = flag.Uint64("seed", 0, "the first of them")
	shown     = flag.Int("shown", 40, "how many records a failed seed shows")
)

// TestSimulation runs all machines together, mixes requests with all kinds of trouble, and checks the promises after
// every step.
func TestSimulation(t *testing.T) {
	reached := tenancy.MustReach(t, "revocation Revoked", "campaign Complete", "claim Ready", "account Cleaning")
	for seed := *firstSeed; seed < *firstSeed+*seeds; seed++ {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			t.Parallel()
			s := newSimulation(t, seed)
			s.simulate()
			// A campaign's revocations would hide that no direct request gets through.
			ofCampaign := func(r *pb.Record) bool { return strings.HasPrefix(r.GetStream(), "revocation/x") }
			reached(slices.DeleteFunc(s.records, ofCampaign))
		})
	}
}

func TestSameSeedSameRun(t *testing.T) {
	t.Parallel()
	run := func(seed uint64) []*pb.Record {
		s := newSimulation(t, seed)
		s.simulate()
		return s.records
	}
	same := func(a, b *pb.Record) bool { return proto.Equal(a, b) }
	odd, even := run(1), run(2)
	if !slices.EqualFunc(odd, run(1), same) || !slices.EqualFunc(even, run(2), same) ||
		slices.EqualFunc(odd, run(3), same) {
		t.Error("one seed must give one log, and another seed another")
	}
}

// A replica that Purser has no way to know of makes a false Revoked. The world must see it.
func TestCheckerSeesFalseRevoked(t *testing.T) {
	w := newWorld(t, managed, 1)
	w.run(time.Second)
	w.cluster.Replicas()[2].SetFrozen(true)
	w.cluster.Forbidden = true
	w.must(w.Reconfigure(strings.Replace(twoClasses, `,"https://c:6443"`, "", 1)))
	var broken string
	w.broke = func(format string, args ...any) { broken += fmt.Sprintf(format+"\n", args...) }
	w.must(w.revoke("r1", "ops", false))
	w.run(time.Second)
	if !strings.Contains(broken, "r1 is Revoked, but replica c:6443 accepts") ||
		!strings.Contains(broken, "on its way to replica c:6443") {
		t.Errorf("the checker said %q", broken)
	}
}

type simulation struct {
	*world
	ctx  context.Context
	rand *rand.Rand
	// These have the ids that were asked for, whatever the answer.
	revocations, campaigns []string

	// faultOdds is the chance that a call fails. calm ends all trouble.
	faultOdds float64
	calm      bool
	// nested is set while something happens in the middle of a call.
	nested bool
	// logFailed says that the server may be behind its log. unchecked has the streams to compare once it is not.
	logFailed bool
	unchecked map[string]bool
	// backup is a size that the log has had.
	backup uint64
	// old has the earlier contents of bundles.
	old map[string]trust.Certs
	// unlisted says that the config leaves replica c out.
	unlisted bool

	// holder is nil where the Secrets are in another cluster. oldOrder is one that it may replay.
	holder   *holder
	oldOrder string

	users *tenancy.Users
	// longFreezes is for some seeds only, since a late call excuses leaks that the others must find.
	longFreezes bool
}

func newSimulation(t *testing.T, seed uint64) *simulation {
	s := &simulation{
		world: newWorld(t, signings[seed%2], seed, edgeCluster, awsSection(seed)), ctx: t.Context(),
		rand: rand.New(rand.NewPCG(seed, 0)),
		old:  map[string]trust.Certs{}, unchecked: map[string]bool{},
	}
	s.clusters = append(s.clusters, s.Cluster("edge"))
	s.broke = func(format string, args ...any) {
		for _, r := range s.records[max(0, len(s.records)-*shown):] {
			t.Log(r.GetTime().AsTime().Format("15:04:05.000"), r.GetStream(), r.GetEvent(), r.GetToState(), catalog.Describe(r))
		}
		t.Fatalf("%s\nTo see it again: go test ./test/machine -run Simulation -seeds 1 -seed %d",
			fmt.Sprintf(format, args...), seed)
	}
	s.Intercept, s.onRecord, s.onStep = s.intercept, s.seeRecord, s.checkStep
	// The delegated-authentication ConfigMap and the handshake each give a stale replica away, and would hide a weak
	// proof.
	s.cluster.Forbidden, s.cluster.HideClientCAs = seed/2%4 != 0, seed/2%4 != 0
	s.cluster.Leases = true
	s.setUpAWS()
	s.setUpHolder(seed)
	return s
}

func pick[T any](s *simulation, choices ...T) T { return choices[s.rand.IntN(len(choices))] }

func (s *simulation) newID(ids *[]string, prefix string) string {
	*ids = append(*ids, fmt.Sprint(prefix, len(*ids)))
	return (*ids)[len(*ids)-1]
}

// intercept injects the faults that come between a snapshot and the effect that rests on it.
func (s *simulation) intercept(call fake.Call) fake.Fault {
	if s.calm {
		return fake.None
	}
	if call.Write && !s.nested {
		s.nested = true
		s.interrupt(func() { s.cutIn(call) })
		s.nested = false
	}
	if s.rand.Float64() >= s.faultOdds*map[bool]float64{false: 1, true: 4}[call.Cluster == ""] {
		return fake.None
	}
	s.logFailed = s.logFailed || call.Cluster == ""
	return pick(s, fake.Lost, fake.DoneButFailed)
}

func (s *simulation) cutIn(call fake.Call) {
	switch n := s.rand.IntN(120); {
	case n < 15 && call.Name == "update ConfigMap "+total && call.Cluster == "prod" && len(s.foreign) < 3:
		s.addForeignCA()
	case n == 20:
		s.changeLeader(call, func() { s.advance(s.rand.IntN(25), 5*time.Second) })
	case n < 15 && s.longFreezes && toAWS(call) && len(s.users.Released) > 0:
		s.changeLeader(call, func() { s.awaitNextTenant(call) })
	case n > 116 && call.Cluster != "":
		pick(s, s.intervene, s.users.Release, s.users.Steer, s.users.Claim)()
	}
}

// changeLeader freezes the leader in a call, which lands after what the next does meanwhile.
func (s *simulation) changeLeader(call fake.Call, meanwhile func()) {
	s.users.Late = s.users.Late || toAWS(call)
	s.must(s.Restart())
	meanwhile()
	s.logFailed = true // if the call is a request's append, the new leader has yet to hear of it
}

// restore goes back to the backup, as the world goes on.
func (s *simulation) restore() {
	s.readLog()
	s.must(s.Restore(s.backup))
	s.records, s.users.Restored = nil, true
	clear(s.replayed)
	clear(s.unchecked)
	for _, r := range s.Records(0)[:s.backup] { // what was checked as it happened need not hold of them now
		stream, err := catalog.All().Advance(s.replayed[r.GetStream()], proto.CloneOf(r))
		s.must(err)
		s.records, s.replayed[r.GetStream()] = append(s.records, r), stream
	}
}

func (s *simulation) seeRecord(r *pb.Record) {
	s.unchecked[r.GetStream()] = true
	s.users.CheckRecord(r)
	switch state := s.replayed[r.GetStream()].Snapshot.(type) {
	case *pb.Campaign:
		s.checkCampaign(state)
	case *pb.Claim:
		s.seeClaim(state, r.GetEvent())
	case *pb.Revocation:
		if s.holder != nil {
			s.holder.judge(state)
		}
		s.ambush(r)
	}
}

func (s *simulation) checkStep() {
	if s.users.CheckStep(); s.holder != nil {
		s.holder.connect()
	}
	if !s.logFailed && !s.nested {
		for name := range s.unchecked {
			s.checkStream(name, s.State(name))
		}
		clear(s.unchecked)
	}
}

// acknowledge takes the answer to a request. One that succeeds must be in the log itself, not just in the server's
// memory.
func (s *simulation) acknowledge(stream string) func(fsm.Snapshot, error) {
	return func(answer fsm.Snapshot, err error) {
		if s.readLog(); err != nil {
			return // it was refused, or failed with the log, as a client's may
		}
		var replayed fsm.Stream
		for _, r := range s.records {
			if r.GetStream() == stream {
				replayed, err = catalog.All().Advance(replayed, proto.CloneOf(r))
				if s.must(err); proto.Equal(replayed.Snapshot, answer) {
					return
				}
			}
		}
		s.broke("%s was acknowledged as %v, and the log never has it so", stream, answer)
	}
}

// answer records what the webhook and the authorizer would.
func (s *simulation) answer() {
	verdict := &pb.Verdict{Allowed: s.rand.IntN(2) == 0}
	record := pick(s, accesslog.Deny("CreateRevocation", "cluster prod"),
		admission.RuleSets()[0].Record("hive/heron", pick(s, admission.Create, admission.Delete), verdict))
	err := s.Append(record)
	if s.readLog(); err == nil &&
		(uint64(len(s.records)) < record.GetSeq() || !proto.Equal(s.records[record.GetSeq()-1], record)) {
		s.broke("%v was acknowledged, and is not in the log", record)
	}
}

func (s *simulation) advance(steps int, within time.Duration) {
	for until := s.Now().Add(within); steps > 0; steps-- {
		s.logFailed = false // a step begins by catching up
		if !s.step(until) {
			return
		}
	}
}

func (s *simulation) simulate() {
	s.addForeignCA()
	s.advance(pick(s, 30, 300, 300), 30*time.Second)
	if s.holder != nil {
		s.holder.steal("ops-leaf")
	}
	var actions []func()
	for _, a := range []struct {
		weight int
		act    func()
	}{
		{6, s.requestRevocation}, {3, s.intervene}, {4, s.steerCampaign},
		{6, s.users.Claim}, {5, s.users.Release}, {6, s.users.Steer}, {1, s.answer},
		{3, func() { s.must(s.Restart()) }},
		{2, func() { s.backup = uint64(len(s.records)) }},
		{1, s.restore},
		{1, func() { s.DropNotices = !s.DropNotices }},
		{4, func() { s.faultOdds = pick(s, 0, 0.01, 0.05) }},
		{4, func() { s.replica().SetLag(pick(s, 0, 50*time.Millisecond, 2*time.Second, time.Minute)) }},
		{6, func() { s.replica().SetFrozen(s.rand.IntN(3) == 0) }},
		{3, func() { s.replica().Down = s.rand.IntN(4) == 0 && !s.unlisted }},
		{8, s.heal}, {5, s.meddle}, {3, s.troubleOperator}, {4, s.misroute}, {2, s.plantCrossCertificate}, {1, s.drift},
		{1, func() { s.replica().Restart() }}, {10, s.intrude}, {5, s.obey},
		{2, func() { s.Jump(pick(s, -time.Second, time.Minute, 2*time.Hour)) }},
	} {
		actions = append(actions, slices.Repeat([]func(){a.act}, a.weight)...)
	}
	for range 50 {
		s.readLog()
		pick(s, actions...)()
		s.readLog()
		s.advance(s.rand.IntN(40), pick(s, 0, 100*time.Millisecond, 5*time.Second))
	}
	s.finish()
}

// finish stops the trouble, and gives each the nod that it asks for. Then all work must end.
func (s *simulation) finish() {
	s.heal()
	s.calm = true
	s.cluster.SetSecret("copy", nil)
	var left string
	for round := 0; round == 0 || left != "" && round < 30; round++ {
		s.advance(1, 0)
		for _, id := range s.campaigns {
			_, _ = s.Campaigns().ResumeCampaign(s.ctx, &pb.ResumeCampaignRequest{Id: id}) // it may have ended
		}
		s.users.ResumeAll()
		s.obey()
		s.run(2 * time.Minute)
		left = ""
		for _, name := range slices.Sorted(maps.Keys(s.replayed)) {
			if why := s.clusterWorkLeft(s.replayed[name]) + s.users.WorkLeft(s.replayed[name]); why != "" {
				left += fmt.Sprintf("\n%s: %s", name, why)
			}
		}
	}
	if left != "" {
		s.broke("an hour after the trouble has ended:%s", left)
	}
	s.users.CheckNothingLeaked()
	s.users.CheckRun(s.records)
	s.checkReplay()
}
