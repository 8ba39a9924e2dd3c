package machine

import (
	"cmp"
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

const defaultSeeds = 60

var (
	seeds     = flag.Uint64("seeds", defaultSeeds, "how many seeds to simulate")
	firstSeed = flag.Uint64("seed", 0, "the first of them")
	shown     = flag.Int("shown", 40, "how many records a failed seed shows")
)

// goodEnds has, for each machine, the states and events that a run of enough seeds must reach.
var goodEnds = map[string][]string{
	"access":            {"access deny"},
	"account":           {"account Ready", "account Cleaning", "account reuse"},
	"approval":          {"approval Done", "approval override", "approval Rejected", "approval Expired"},
	"block":             {"block Blocked", "block lapse", "block Lifted", "block Expired"},
	"blocklist":         {"blocklist remove"},
	"campaign":          {"campaign Complete"},
	"claim":             {"claim Ready", "claim Released"},
	"class":             {"class Trusted", "class issue-credential", "class pass-drill", "class replace-leaf"},
	"clusterca":         {"clusterca retire"},
	"clusterdeployment": {"clusterdeployment allow-create"},
	"incident":          {"incident Contained", "incident reopen", "incident Closed"},
	"log":               {"log restore"},
	"notifier":          {"notifier deliver", "notifier fail", "notifier note-stall"},
	"organization":      {"organization create"},
	"pool":              {"pool resume"},
	"revocation":        {"revocation Revoked"},
	"rotation":          {"rotation Rotated"},
}

func TestEachMachineIsSimulated(t *testing.T) {
	for _, machine := range catalog.All().Names() {
		if !slices.ContainsFunc(goodEnds[machine], func(end string) bool { return strings.HasPrefix(end, machine+" ") }) {
			t.Errorf("give the simulation requests and checks for the machine %s, and add its good end to goodEnds", machine)
		}
	}
}

// TestSimulation runs all machines together, mixes requests with all kinds of trouble, and checks the promises after
// every step.
func TestSimulation(t *testing.T) {
	reached := tenancy.MustReach(t, defaultSeeds, slices.Concat(slices.Collect(maps.Values(goodEnds))...)...)
	for seed := *firstSeed; seed < *firstSeed+*seeds; seed++ {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			t.Parallel()
			s := newSimulation(t, seed)
			s.simulate()
			// What a campaign or an incident starts would hide that no direct request gets through.
			reached(slices.DeleteFunc(s.records, func(r *pb.Record) bool {
				return (r.GetMachine() == "revocation" || r.GetMachine() == "block") && !direct(r.GetStream())
			}))
		})
	}
}

// In this seed, a revoked signer comes back and is revoked again between two steps of an incident.
func TestAnIncidentLearnsOfAReturnThatItDidNotSee(t *testing.T) {
	t.Parallel()
	s := newSimulation(t, 3304)
	s.simulate()
	if !slices.ContainsFunc(s.records, func(r *pb.Record) bool {
		return strings.Contains(r.GetIncident().String(), "has been back")
	}) {
		t.Error("no incident ends the sessions after a return: find a seed that has this case")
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
	revocations, campaigns, blocks, incidents, rotations []string
	// requested has the moment of each stream's first record.
	requested map[string]int

	// faultOdds is the chance that a call fails. calm ends all trouble.
	faultOdds float64
	calm      bool
	// nested is set while something happens in the middle of a call.
	nested bool
	// logFailed says that the server may be behind its log. unchecked has the streams to compare once it is not.
	logFailed bool
	unchecked map[string]bool
	// backup is a size that the log has had. history has all records, also those that a restore has lost.
	backup  uint64
	history []*pb.Record
	// old has the earlier contents of bundles.
	old map[string]trust.Certs
	// unlisted says that the config leaves replica c out.
	unlisted bool

	clusterModel
	blockModel
	holders
	people
	receivers
	// kubeadm is nil for any other layout.
	kubeadm *nodes

	users *tenancy.Users
	// longFreezes lets a leader freeze for as long as it takes to clean an account and hand it on.
	longFreezes bool
}

// kubeadmEvery says which seeds have a kubeadm cluster. Its nodes have real files and keys, and cost the most.
const kubeadmEvery = 20

func newSimulation(t *testing.T, seed uint64) *simulation {
	s := &simulation{
		ctx: t.Context(), rand: rand.New(rand.NewPCG(seed, 0)),
		old: map[string]trust.Certs{}, unchecked: map[string]bool{}, requested: map[string]int{},
	}
	s.endangered, s.returned, s.stopped = map[string]*trust.Cert{}, map[string]bool{}, map[*fake.Replica]time.Time{}
	more := []string{
		pick(s, "", "", "", "    drillEvery: 30m"), "    labels: {env: prod}", edgeCluster, awsSection(seed),
		memberSection, s.approvalSection(), receiverSection,
	}
	if seed%kubeadmEvery == 0 {
		s.setUpKubeadm(t, seed, more)
	} else {
		s.setUpCluster(t, seed, more)
	}
	s.clusters = append(s.clusters, s.Cluster("edge"))
	s.broke = func(format string, args ...any) {
		for _, r := range s.history[max(0, len(s.history)-*shown):] {
			t.Log(r.GetTime().AsTime().Format("15:04:05.000"), r.GetStream(), r.GetEvent(), r.GetToState(), catalog.Describe(r))
		}
		t.Fatalf("%s\nTo see it again: go test ./test/machine -run Simulation -seeds 1 -seed %d",
			fmt.Sprintf(format, args...), seed)
	}
	s.Intercept, s.onRecord, s.onStep = s.intercept, s.seeRecord, s.checkStep
	s.cluster.Leases = true
	s.setUpAWS()
	s.setUpBlocks()
	s.setUpReceivers()
	return s
}

func pick[T any](s *simulation, choices ...T) T { return choices[s.rand.IntN(len(choices))] }

func (s *simulation) oneIn(n int) bool { return s.rand.IntN(n) == 0 }

// recent returns one of the latest ids, which are the likeliest to be at work, or any other.
func (s *simulation) recent(ids []string) string {
	return pick(s, slices.Concat(ids, ids[max(0, len(ids)-2):], ids[max(0, len(ids)-1):], []string{"none"})...)
}

// direct reports whether a person has asked for this very object. Others have a dot in their id.
func direct(stream string) bool { return !strings.Contains(stream, ".") }

func replayed[S fsm.Snapshot](s *simulation, stream string) S {
	state, _ := s.replayed[stream].Snapshot.(S)
	return state
}

func (s *simulation) streams() []string { return slices.Sorted(maps.Keys(s.replayed)) }

// anyOf returns a stream of the machine, which may not exist.
func (s *simulation) anyOf(machine string) string {
	streams := slices.DeleteFunc(s.streams(), func(name string) bool {
		return !strings.HasPrefix(name, machine+"/") || s.replayed[name].Final
	})
	return pick(s, append(streams, machine+"/none")...)
}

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
		pick(s, s.intervene, s.users.Release, s.users.Steer, s.users.Claim, s.steerBlock, s.decideApproval)()
	}
}

// changeLeader freezes the leader in a call, which lands after what the next does meanwhile.
func (s *simulation) changeLeader(call fake.Call, meanwhile func()) {
	s.users.Delay(call)
	s.must(s.Restart())
	meanwhile()
	s.logFailed = true // if the call is a request's append, the new leader has yet to hear of it
}

// restore goes back to the backup, as the world goes on.
func (s *simulation) restore() {
	s.readLog()
	lost := s.records[s.backup:]
	s.noteOrphans(lost)
	s.forgetSetback()
	s.users.Lose(lost)
	s.must(s.Restore(s.backup))
	s.forgetNotifications(s.backup)
	s.records = nil
	clear(s.replayed)
	clear(s.unchecked)
	for _, r := range s.Records(0)[:s.backup] { // what was checked as it happened need not hold of them now
		stream, err := catalog.All().Advance(s.replayed[r.GetStream()], proto.CloneOf(r))
		s.must(err)
		s.records, s.replayed[r.GetStream()] = append(s.records, r), stream
	}
	s.noteAdoption()
}

func (s *simulation) seeRecord(r *pb.Record) {
	s.history = append(s.history, s.records[len(s.records)-1])
	// A block that a restored log adopts has been in force since its first request.
	adopted := r.GetMachine() == "block" && strings.Contains(catalog.Describe(r), "found in the cluster's order")
	if s.unchecked[r.GetStream()] = true; r.GetPrevSeq() == 0 && !adopted {
		s.requested[r.GetStream()] = s.moment
	}
	if end := cmp.Or(r.GetRevocation().GetSessionEnd(), r.GetBlock().GetSessionEnd()); end != nil {
		s.noteDeception(end)
	}
	s.users.CheckRecord(r)
	s.seeDeed(r)
	s.oweNotifications(r)
	switch state := s.replayed[r.GetStream()].Snapshot.(type) {
	case *pb.Campaign:
		s.checkCampaign(state)
	case *pb.Claim:
		s.seeClaim(state, r.GetEvent())
	case *pb.Class:
		s.seeClass(state, r)
	case *pb.Block:
		s.seeBlock(state, r)
	case *pb.Incident:
		// What has happened since Purser last looked must open it again, which the end of the run checks.
		if r.GetEvent() == "contain" && !s.unawareOfDrift() && (s.lax == nil || s.unawareOfLapse() == nil) {
			s.checkContained(state)
		}
	case *pb.Rotation:
		s.seeRotation(state, r)
	case *pb.Revocation:
		s.seeRevocation(state, r)
		s.ambush(r)
	}
}

func (s *simulation) checkStep() {
	s.users.CheckStep()
	s.checkDeeds()
	s.retireVanished()
	s.runNodes()
	s.connectAll()
	s.checkBlocksHold()
	if !s.calm && s.oneIn(4) {
		s.notify()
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
	s.leak()
	var actions []func()
	for _, a := range []struct {
		weight int
		act    func()
	}{
		{5, s.requestRevocation}, {3, s.intervene}, {3, s.steerCampaign},
		{4, s.issue}, {4, s.requestBlock}, {2, s.steerBlock}, {5, s.requestIncident}, {1, s.steerIncident},
		{2, s.requestDrill}, {3, s.leak}, {2, s.stopBlocking}, {2, s.troubleReceivers},
		{12 * min(1, len(s.rules)), s.decideApproval},
		{map[bool]int{true: 18}[s.kubeadm != nil], s.steerRotation},
		{6, s.users.Claim}, {5, s.users.Release}, {6, s.users.Steer}, {1, s.answer},
		{3, func() { s.must(s.Restart()) }},
		{2, func() { s.backup = uint64(len(s.records)) }},
		{1, s.restore},
		{1, func() { s.DropNotices = !s.DropNotices }},
		{4, func() { s.faultOdds = pick(s, 0, 0.01, 0.05) }},
		{4, func() { s.replica().SetLag(pick(s, 0, 50*time.Millisecond, 2*time.Second, time.Minute)) }},
		{6, func() { s.replica().SetFrozen(s.rand.IntN(3) == 0) }},
		{3, s.stopOrStart},
		{8, s.heal}, {5, s.meddle}, {3, s.troubleOperator}, {4, s.misroute}, {2, s.plantCrossCertificate}, {1, s.drift},
		{1, func() { s.replica().Restart() }}, {10, s.intrude}, {5, s.obey},
		{2, s.jump},
	} {
		actions = append(actions, slices.Repeat([]func(){a.act}, a.weight)...)
	}
	for range 50 {
		s.readLog()
		pick(s, actions...)()
		s.readLog()
		s.stirred = true
		s.connectAll()
		s.advance(s.rand.IntN(40), pick(s, 0, 100*time.Millisecond, 5*time.Second))
	}
	s.finish()
}

// finish stops the trouble, and gives each the nod that it asks for. Then all work must end, and so must an incident
// about each leak whose holder is still in.
func (s *simulation) finish() {
	s.calm, s.DropNotices = true, false
	s.checkWhatWaits()
	s.heal()
	s.cluster.SetSecret("copy", nil)
	if s.unawareOfDrift() {
		s.run(11 * time.Minute) // with a lost notice, a class looks again only every 10
	}
	s.settle()
	if s.containTheRest() {
		s.settle()
	}
	s.checkClustersAtRest()
	s.checkBlocksAtRest()
	s.checkNotifications()
	s.users.CheckNothingLeaked()
	s.users.CheckRun(s.records)
	s.checkReplay()
}

func (s *simulation) settle() {
	var left string
	for round := 0; round == 0 || left != "" && round < 30; round++ {
		s.advance(1, 0)
		for _, id := range s.campaigns {
			_, _ = s.Campaigns().ResumeCampaign(s.ctx, &pb.ResumeCampaignRequest{Id: id}) // it may have ended
		}
		s.users.ResumeAll()
		s.obey()
		s.run(time.Minute * time.Duration(min(round+1, 2)))
		left = ""
		for _, name := range s.streams() {
			stream := s.replayed[name]
			if why := s.clusterWorkLeft(stream) + s.containmentLeft(stream) + s.users.WorkLeft(stream); why != "" {
				left += fmt.Sprintf("\n%s: %s", name, why)
			}
		}
	}
	if left != "" {
		s.broke("an hour after the trouble has ended:%s", left)
	}
}
