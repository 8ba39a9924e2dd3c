package machine

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/purser/purser/adapters/fake"
	"github.com/purser/purser/fsm/campaign"
	pb "github.com/purser/purser/proto/purser/v1"
	"github.com/purser/purser/server/servertest"
)

// fleet has the clusters c0, c1 and so on with env=prod, and "dev". Each has the class ops, except "odd", which has
// env=odd.
type fleet struct {
	*servertest.Harness
	t      *testing.T
	ctx    context.Context
	leaked map[string][]byte
	// dead clusters answer no call.
	dead map[string]bool
	// mostRunning is the most clusters that campaign x has had running at once.
	mostRunning int
}

func newFleet(t *testing.T, clusters int) *fleet {
	config, names := "clusters:\n", []string{"dev", "odd"}
	for i := range clusters {
		names = append(names, fmt.Sprint("c", i))
	}
	for _, name := range names {
		env, class := "prod", "ops"
		if name == "dev" || name == "odd" {
			env, class = name, map[string]string{"dev": "ops", "odd": "other"}[name]
		}
		config += fmt.Sprintf(
			`- {name: %s, namespace: %[1]s, labels: {env: %s}, apiServers: {endpoints: ["https://a:6443", "https://b:6443"]},
   signerClasses: [{name: %s, signerSecret: signer, bundleConfigMap: ca, leaves: [{secret: leaf, commonName: admin}]}]}
`, name, env, class)
	}
	h, err := servertest.New(config, 1)
	f := &fleet{Harness: h, t: t, ctx: t.Context(), leaked: map[string][]byte{}, dead: map[string]bool{}}
	f.must(err)
	h.Run(time.Minute)
	for _, name := range names {
		f.leaked[name] = h.Cluster(name).Secret("leaf")["tls.crt"]
	}
	h.Intercept = func(call fake.Call) fake.Fault { return map[bool]fake.Fault{true: fake.Lost}[f.dead[call.Cluster]] }
	return f
}

func (f *fleet) must(err error) {
	f.t.Helper()
	if err != nil {
		f.t.Fatal(err)
	}
}

func errOf[T any](_ T, err error) error { return err }

func (f *fleet) refused(err error, want string) {
	f.t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		f.t.Errorf("the error is %v, want %q", err, want)
	}
}

func (f *fleet) start(r *pb.CampaignRequest) error {
	if r.SignerClass, r.StallAfter = "ops", durationpb.New(time.Minute); r.GetSelector() == "" {
		r.Selector = "env=prod"
	}
	return errOf(f.Campaigns().CreateCampaign(f.ctx, &pb.CreateCampaignRequest{Id: "x", Request: r}))
}

func (f *fleet) campaign() *pb.Campaign {
	c, _ := f.State("campaign/x").(*pb.Campaign)
	return c
}

// step holds the campaign to its word.
func (f *fleet) step(until time.Time) bool {
	stepped, c := f.Step(until), f.campaign()
	f.mostRunning = max(f.mostRunning, len(campaign.In(c, campaign.ClusterRunning)))
	for _, m := range c.GetClusters() {
		if m.GetState() == campaign.ClusterRevoked || c.GetState() == "Complete" {
			for _, r := range f.Cluster(m.GetCluster()).Replicas() {
				if r.Accepts(f.leaked[m.GetCluster()]) {
					f.t.Fatalf("cluster %s accepts the leaked leaf in %v", m.GetCluster(), c)
				}
			}
		}
	}
	return stepped
}

// expect runs for a time, and compares the campaign's state and the first letter of each cluster's: R is revoked, and
// r running.
func (f *fleet) expect(after time.Duration, want string) {
	f.t.Helper()
	for until := f.Now().Add(after); f.step(until); {
		continue
	}
	got := f.campaign().GetState() + " "
	for _, m := range f.campaign().GetClusters() {
		got += strings.Replace(m.GetState(), "Running", "r", 1)[:1]
	}
	if got != want {
		f.t.Fatalf("it is %s, want %s: %v", got, want, f.campaign())
	}
}

func (f *fleet) resume() {
	f.must(errOf(f.Campaigns().ResumeCampaign(f.ctx, &pb.ResumeCampaignRequest{Id: "x"})))
}

func (f *fleet) revoke(id, cluster string, emergency bool) {
	f.must(errOf(f.Revocations().CreateRevocation(f.ctx,
		&pb.CreateRevocationRequest{Id: id, Cluster: cluster, SignerClass: "ops", Emergency: emergency})))
}

func (f *fleet) count(event, prefix string) (n int) {
	for _, r := range f.Records(0) {
		if r.GetEvent() == event && strings.HasPrefix(r.GetStream(), prefix) {
			n++
		}
	}
	return n
}

func TestOneDeadClusterDelaysNoOther(t *testing.T) {
	f := newFleet(t, 6)
	f.dead["c1"] = true
	f.revoke("x.c2", "c2", false) // an older revocation with the id that the campaign would choose
	f.Run(time.Second)
	f.leaked["c2"] = f.Cluster("c2").Secret("leaf")["tls.crt"]
	f.must(f.start(&pb.CampaignRequest{Canary: 1, Concurrency: 2}))
	f.expect(time.Second, "Running RrRRRR")
	f.expect(time.Hour, "Running RSRRRR")
	if why := f.campaign().GetClusters()[1].GetMessage(); f.mostRunning != 2 || !strings.Contains(why, "injected fault") {
		t.Errorf("%d ran at once, and the straggler says %q", f.mostRunning, why)
	}
	clear(f.dead)
	f.expect(time.Minute, "Complete RRRRRR")
	if !f.Cluster("dev").Replicas()[0].Accepts(f.leaked["dev"]) {
		t.Error("a cluster outside the selector was revoked")
	}
	f.must(f.start(&pb.CampaignRequest{Canary: 1, Concurrency: 2}))
	f.refused(f.start(&pb.CampaignRequest{}), "for another request")
}

func TestAFailedCanaryStopsTheRest(t *testing.T) {
	f := newFleet(t, 4)
	f.dead["c0"] = true
	f.must(f.start(&pb.CampaignRequest{Canary: 2}))
	f.expect(30*time.Second, "Running rRPP")
	f.expect(time.Hour, "Paused SRPP")
	f.must(errOf(f.Revocations().CancelRevocation(f.ctx, &pb.CancelRevocationRequest{Id: "x.c0"})))
	f.expect(time.Hour, "Paused FRPP")
	f.resume()
	f.expect(time.Minute, "Incomplete FRRR")
	if f.campaign().GetMessage() != "not proven: c0" {
		t.Errorf("it says %q", f.campaign().GetMessage())
	}
}

func TestStalledClustersFreeTheirSlotsAndCountAsFailures(t *testing.T) {
	f := newFleet(t, 5)
	f.dead["c0"], f.dead["c1"], f.dead["c3"] = true, true, true
	f.must(f.start(&pb.CampaignRequest{Concurrency: 1, MaxFailures: new(uint32(1))}))
	f.expect(90*time.Second, "Running SrPPP")
	f.Jump(time.Hour) // the server is down, which stalls nothing
	f.must(f.Restart())
	f.expect(30*time.Second, "Running SrPPP")
	f.expect(time.Hour, "Paused SSPPP")
	f.resume()
	f.expect(time.Hour, "Running SSRSR")
	f.must(errOf(f.Campaigns().PauseCampaign(f.ctx, &pb.PauseCampaignRequest{Id: "x"})))
	clear(f.dead)
	f.expect(time.Minute, "Complete RRRRR")
}

func TestAResumeExcusesOnlyWhatItPausedFor(t *testing.T) {
	f := newFleet(t, 3)
	f.dead["c0"] = true
	f.must(f.start(&pb.CampaignRequest{Canary: 1}))
	f.expect(time.Second, "Running rPP")
	f.must(errOf(f.Campaigns().PauseCampaign(f.ctx, &pb.PauseCampaignRequest{Id: "x", Reason: "lunch"})))
	f.expect(time.Hour, "Paused SPP")
	f.resume()
	if f.expect(time.Minute, "Paused SPP"); f.campaign().GetMessage() != "a canary has failed or stalled: c0" {
		t.Errorf("it says %q", f.campaign().GetMessage())
	}
	f.resume()
	f.expect(time.Minute, "Running SRR")

	// The second canary stalls while the campaign is paused for the first.
	f = newFleet(t, 3)
	f.dead["c0"] = true
	f.Cluster("c1").Replicas()[0].SetLag(40 * time.Second)
	f.must(f.start(&pb.CampaignRequest{Canary: 2}))
	f.expect(55*time.Second, "Running rrP")
	f.dead["c1"] = true
	f.expect(time.Hour, "Paused SSP")
	f.resume()
	f.expect(time.Minute, "Paused SSP")
}

func TestProgressEndsAStall(t *testing.T) {
	f := newFleet(t, 1)
	f.Cluster("c0").Replicas()[0].SetLag(100 * time.Second)
	f.must(f.start(&pb.CampaignRequest{}))
	f.expect(90*time.Second, "Running S")
	if f.expect(30*time.Second, "Running r"); f.campaign().GetClusters()[0].GetMessage() != "" {
		t.Errorf("it keeps its reason: %v", f.campaign().GetClusters())
	}
	f.expect(time.Hour, "Complete R")
}

func TestACampaignFollowsASuccessor(t *testing.T) {
	f := newFleet(t, 2)
	stale := f.Cluster("c0").Replicas()[1]
	stale.SetFrozen(true)
	f.must(f.start(&pb.CampaignRequest{Selector: "env in (prod,odd)"}))
	f.expect(time.Second, "Running rRF")
	f.revoke("urgent", "c0", true)
	f.expect(time.Hour, "Running SRF")
	stale.SetFrozen(false)
	f.expect(time.Minute, "Incomplete RRF")
	if all := f.campaign().GetClusters(); fmt.Sprint(all[0].GetRevocations()) != "[x.c0 urgent]" ||
		!strings.Contains(all[2].GetMessage(), "has no signer class") {
		t.Errorf("its clusters are %v", all)
	}
}

func TestForcingAndCancellingACampaign(t *testing.T) {
	f := newFleet(t, 4)
	f.Cluster("c0").Replicas()[1].SetFrozen(true)
	f.dead["c2"] = true
	f.must(f.start(&pb.CampaignRequest{Concurrency: 1}))
	f.expect(time.Second, "Running rPPP")
	f.must(errOf(f.Campaigns().ForceCampaign(f.ctx, &pb.ForceCampaignRequest{Id: "x", Reason: "in use"})))
	f.expect(90*time.Second, "Running SRrP")
	if !f.Revocation("x.c0").GetPruned() || !f.Revocation("x.c1").GetEmergency() {
		t.Error("a revocation was not forced")
	}
	for range 2 {
		f.must(errOf(f.Campaigns().CancelCampaign(f.ctx, &pb.CancelCampaignRequest{Id: "x"})))
	}
	f.Cluster("c0").Replicas()[1].SetFrozen(false)
	clear(f.dead)
	f.expect(time.Hour, "Cancelled SRFP")
	if f.Revocation("x.c0").GetState() != "Revoked" || f.Revocation("x.c2").GetState() != "Cancelled" {
		t.Error("the one that had begun did not go on, or the other did")
	}
	f.refused(errOf(f.Campaigns().ResumeCampaign(f.ctx, &pb.ResumeCampaignRequest{Id: "x"})), "ended as Cancelled")
}

func TestACrashGivesNoClusterTwoRevocations(t *testing.T) {
	for _, fault := range []fake.Fault{fake.Lost, fake.DoneButFailed} {
		for number, hit := 0, true; hit; number++ {
			f := newFleet(t, 3)
			f.must(f.start(&pb.CampaignRequest{Canary: 1, Concurrency: 2}))
			appends := 0
			hit, f.Intercept = false, func(call fake.Call) fake.Fault {
				if hit {
					return fake.Lost
				}
				if call.Name == "append to the log" {
					if hit, appends = appends == number, appends+1; hit {
						return fault
					}
				}
				return fake.None
			}
			for until := f.Now().Add(time.Minute); !hit && f.step(until); {
				continue
			}
			f.Intercept = nil
			f.must(f.Restart())
			if f.expect(time.Minute, "Complete RRR"); f.count("request", "revocation/") != 3 || !hit && number < 20 {
				t.Fatalf("after a crash at append %d, there are %d revocations", number, f.count("request", "revocation/"))
			}
		}
	}
}

func TestARestoredCampaignIsPaused(t *testing.T) {
	f := newFleet(t, 3)
	f.must(f.start(&pb.CampaignRequest{}))
	f.must(f.Restore(uint64(len(f.Records(0)))))
	f.expect(time.Hour, "Paused PPP")
	f.resume()
	f.expect(time.Minute, "Complete RRR")
}

func TestASelectorMustMatch(t *testing.T) {
	f := newFleet(t, 1)
	for selector, want := range map[string]string{" ": "never means all", "env=none": "matches no cluster",
		"env in prod": "not a label selector", "env=odd": `cluster "odd" has other`} {
		f.refused(f.start(&pb.CampaignRequest{Selector: selector}), want)
	}
	f.refused(errOf(f.Revocations().PreviewRevocation(f.ctx, &pb.PreviewRevocationRequest{SignerClass: "ops"})),
		"never means all")
}

func TestACampaignsRevocationNamesWhoAskedForIt(t *testing.T) {
	w := newWorld(t, managed, 1)
	w.run(time.Second)
	_, err := w.Campaigns().CreateCampaign(t.Context(),
		&pb.CreateCampaignRequest{Id: "x", Request: &pb.CampaignRequest{Selector: "!none", SignerClass: "ops"}})
	w.must(err)
	if w.run(time.Second); w.Revocation("x.prod").GetRequester().GetName() != "test" {
		t.Errorf("it was requested by %v", w.Revocation("x.prod").GetRequester())
	}
}
