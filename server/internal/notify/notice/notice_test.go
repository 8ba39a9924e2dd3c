package notice_test

import (
	"fmt"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/purser/purser/adapters/fake"
	"github.com/purser/purser/adapters/leak"
	"github.com/purser/purser/adapters/pki"
	"github.com/purser/purser/fsm/trust"
	pb "github.com/purser/purser/proto/purser/v1"
	"github.com/purser/purser/test/machine/tenancy"
)

func (w *world) revoke(id, cluster string) {
	w.t.Helper()
	w.must(errOf(w.Revocations().CreateRevocation(w.ctx,
		&pb.CreateRevocationRequest{Id: id, Cluster: cluster, SignerClass: "ops", Reason: "a lost laptop"})))
}

func (w *world) block(r *pb.CreateBlocksRequest) {
	w.t.Helper()
	w.must(errOf(w.Blocks().CreateBlocks(w.ctx, r)))
}

func (w *world) campaign(r *pb.CampaignRequest) {
	w.t.Helper()
	r.Selector, r.SignerClass = "env=prod", "ops"
	w.must(errOf(w.Campaigns().CreateCampaign(w.ctx, &pb.CreateCampaignRequest{Id: "x", Request: r})))
}

// contain opens the incident i for the first certificate of each text.
func (w *world) contain(certPEMs ...string) {
	w.t.Helper()
	request := &pb.CreateIncidentRequest{Id: "i"}
	for _, text := range certPEMs {
		certs, _ := pki.ParseBundle(text)
		request.Credentials = append(request.Credentials,
			&pb.LeakedCredential{Kind: string(leak.Certificate), Certificate: certs[0].Proto()})
	}
	w.must(errOf(w.Incidents().CreateIncident(w.ctx, request)))
}

func (w *world) leaf(cluster string) string {
	return string(w.Cluster(cluster).Secret("leaf")["tls.crt"])
}

func TestARevocationEndsOrStalls(t *testing.T) {
	w := newFleet(t, 2)
	w.revoke("good", "c0")
	w.says(w.expect(time.Minute, "revocation.ended: Revocation good is Revoked")[0],
		"proven on 2 replicas", "test, with the reason: a lost laptop", "purser revocation explain good")

	w.dead["c1"] = true
	w.revoke("stuck", "c1")
	w.expect(stallAfter - time.Second)
	w.expectStalls()
	w.expect(2 * time.Second)
	first := w.expectStalls("revocation.stalled: Revocation stuck has stalled!")[0]
	w.says(first.Notification, "may still work", "injected fault")
	w.must(w.Restart())
	w.expect(time.Hour)
	if later := w.expectStalls(line(first.Notification))[0]; later.Key != first.Key || !later.Since.Equal(first.Since) {
		t.Errorf("the stall %v has become another: %v", first, later)
	}

	w.must(errOf(w.Revocations().CancelRevocation(w.ctx, &pb.CancelRevocationRequest{Id: "stuck"})))
	w.says(w.expect(time.Minute, "revocation.ended: Revocation stuck is Cancelled!")[0], "not proven")
	w.expectStalls()
}

func TestACampaignSendsASummary(t *testing.T) {
	w := newFleet(t, 25)
	w.campaign(&pb.CampaignRequest{})
	if n := w.expect(time.Minute, "campaign.ended: Campaign x is Complete")[0]; len(n.GetData().GetClusters()) != 25 {
		t.Errorf("it names the clusters %q", n.GetData().GetClusters())
	}
}

func TestACampaignStallsOnce(t *testing.T) {
	w := newFleet(t, 14)
	for i := range 12 {
		w.dead[fmt.Sprint("c", i)] = true
	}
	w.campaign(&pb.CampaignRequest{})
	paused := w.expect(10*time.Minute,
		"campaign.stalled: Campaign x has stalled clusters!", "campaign.paused: Campaign x has paused itself!")[1]
	w.says(paused, "may still work", "c0 is Stalled", "more than 3 clusters failed or stalled", "and 2 more")
	w.expectStalls()
	w.must(errOf(w.Campaigns().CancelCampaign(w.ctx, &pb.CancelCampaignRequest{Id: "x"})))
	w.expect(10*time.Minute, "campaign.ended: Campaign x is Cancelled!")
}

func TestTheRevocationsOfACancelledCampaignStallAndEndTogether(t *testing.T) {
	w := newFleet(t, 3)
	for i := range 3 {
		w.Cluster(fmt.Sprint("c", i)).Replicas()[0].SetFrozen(true)
	}
	w.campaign(&pb.CampaignRequest{})
	w.expect(time.Minute)
	w.must(errOf(w.Campaigns().PauseCampaign(w.ctx, &pb.PauseCampaignRequest{Id: "x"})))
	w.expect(time.Second)
	w.must(errOf(w.Campaigns().CancelCampaign(w.ctx, &pb.CancelCampaignRequest{Id: "x"})))
	w.expect(10*time.Minute, "campaign.ended: Campaign x is Cancelled!")
	w.says(w.expectStalls("revocation.stalled: Revocation x.c0 has stalled!")[0].Notification, "purser campaign get x")

	w.Cluster("c2").Replicas()[0].SetFrozen(false)
	w.Cluster("c0").Replicas()[0].SetFrozen(false)
	w.expect(time.Hour)
	w.Cluster("c1").Replicas()[0].SetFrozen(false)
	w.says(w.expect(time.Hour, "revocation.ended: Campaign x has no running revocation left")[0],
		"3 revocations went on", "proven revoked on 3 of 3 clusters", "purser campaign report x -o csv")
	w.expectStalls()
}

func TestACancelledCampaignIsNotProvenByTheRevocationsThatOutliveIt(t *testing.T) {
	w := newFleet(t, 3)
	for i := range 2 {
		w.Cluster(fmt.Sprint("c", i)).Replicas()[0].SetFrozen(true)
	}
	w.campaign(&pb.CampaignRequest{Concurrency: 2})
	w.expect(time.Minute)
	w.must(errOf(w.Campaigns().CancelCampaign(w.ctx, &pb.CancelCampaignRequest{Id: "x"})))
	w.must(errOf(w.Revocations().CreateRevocation(w.ctx,
		&pb.CreateRevocationRequest{Id: "urgent", Cluster: "c1", SignerClass: "ops", Emergency: true})))
	w.expect(time.Minute, "campaign.ended: Campaign x is Cancelled!")
	w.Cluster("c0").Replicas()[0].SetFrozen(false)
	w.says(w.expect(time.Hour, "revocation.ended: Campaign x has no running revocation left!")[0],
		"proven revoked on 1 of 3 clusters", "may still work", "x.c1 of c1/ops is Superseded", "Not proven: c1, c2")
}

func TestABlockIsProvenLapsesAndEnds(t *testing.T) {
	w := newFleet(t, 1)
	w.block(&pb.CreateBlocksRequest{Id: "b", Cluster: "c0", User: "mallory"})
	w.expect(time.Minute, "block.proven: Block b is Blocked")
	replica := w.Cluster("c0").Replicas()[0]
	replica.SetBlocking(false)
	w.says(w.expect(time.Hour, "block.lapsed: Block b has lapsed!")[0], "it may still work")
	w.expectStalls("block.stalled: Block b has stalled!")
	replica.SetBlocking(true)
	w.expect(time.Minute, "block.proven: Block b is Blocked")
	w.must(errOf(w.Blocks().LiftBlock(w.ctx, &pb.LiftBlockRequest{Id: "b", Reason: "a false alarm"})))
	w.says(w.expect(time.Minute, "block.ended: Block b is Lifted!")[0], "Lifted by: test, with the reason: a false alarm")

	w.block(&pb.CreateBlocksRequest{Id: "no", Cluster: "c0", User: "system:kube-scheduler"})
	w.says(w.expect(time.Minute, "block.ended: Block no is Rejected!")[0], "denies nothing")
}

func TestTheBlocksOfAClusterLapseTogether(t *testing.T) {
	w := newFleet(t, 1)
	for _, id := range []string{"a", "b", "c"} {
		w.block(&pb.CreateBlocksRequest{Id: id, Cluster: "c0", User: id})
	}
	w.expect(time.Minute,
		"block.proven: Block a is Blocked", "block.proven: Block b is Blocked", "block.proven: Block c is Blocked")
	replica := w.Cluster("c0").Replicas()[0]
	replica.SetBlocking(false)
	w.says(w.expect(20*time.Minute, "block.lapsed: Block b has lapsed!")[0], "2 other blocks of the cluster: c, a")
	w.expectStalls("block.stalled: Block a has stalled!")
	replica.SetBlocking(true)
	w.says(w.expect(time.Minute, "block.proven: Block a is Blocked")[0], "b, c", "purser block list --cluster c0")
}

func TestTheBlocksOfASelectorSendASummary(t *testing.T) {
	w := newFleet(t, 8)
	w.dead["c3"], w.dead["c7"] = true, true
	until := timestamppb.New(w.Now().Add(15 * time.Minute))
	w.block(&pb.CreateBlocksRequest{Id: "b", Selector: "env=prod", User: "mallory", Until: until})
	w.expect(10 * time.Minute)
	w.says(w.expectStalls("block.stalled: Block b on 8 clusters has stalled!")[0].Notification,
		"proven on 6 of 8 clusters", "purser block explain b.c3", "Block b.c7")
	clear(w.dead)
	w.says(w.expect(10*time.Minute, "block.proven: Block b on 8 clusters is Blocked")[0], "proven on 8 of 8")

	w.dead["c3"] = true
	w.block(&pb.CreateBlocksRequest{Id: "b.2", Selector: "env=prod", User: "eve"})
	w.expect(time.Minute)
	w.must(errOf(w.Blocks().LiftBlock(w.ctx, &pb.LiftBlockRequest{Id: "b.2.c3"})))
	w.says(w.expect(time.Minute, "block.ended: Block b.2 on 8 clusters is not Blocked everywhere!")[0],
		"proven on 7 of 8 clusters. On the others, it may still work")
}

func TestAnIncidentSpeaksForItsRemedies(t *testing.T) {
	w := newFleet(t, 3)
	w.Cluster("c2").Replicas()[0].SetBlocking(false) // so its leaf needs a revocation
	w.expect(time.Minute)
	w.Cluster("c1").Replicas()[0].SetFrozen(true)
	w.contain(w.leaf("c0"), w.leaf("c1"), w.leaf("c2"))
	w.expect(10 * time.Minute)
	if w.State("block/i.1").GetState() != "Blocked" || w.Revocation("i.3").GetState() != "Revoked" {
		t.Fatalf("it should have a block and a revocation that have ended: %v", w.State("incident/i"))
	}
	w.expectStalls("incident.stalled: Incident i has stalled!")
	w.Cluster("c1").Replicas()[0].SetFrozen(false)
	w.expect(time.Hour, "incident.ended: Incident i is Contained")

	w.must(errOf(w.Blocks().LiftBlock(w.ctx, &pb.LiftBlockRequest{Id: "i.1"})))
	w.says(w.expect(time.Hour,
		"incident.reopened: Incident i has reopened!", "incident.needs_person: Incident i needs a person!")[1],
		"Block i.1 was lifted")
	w.expectStalls()
	w.must(errOf(w.Incidents().CloseIncident(w.ctx, &pb.CloseIncidentRequest{Id: "i", Reason: "enough"})))
	w.expect(time.Minute, "incident.ended: Incident i is Closed!")
	w.Cluster("c1").Replicas()[0].SetBlocking(false)
	w.expect(time.Hour, "block.lapsed: Block i.2 has lapsed!")
}

func TestARotationEndsOrStalls(t *testing.T) {
	w := newFleet(t, 1)
	w.dead["c0"] = true
	w.must(errOf(w.Rotations().CreateRotation(w.ctx, &pb.CreateRotationRequest{Id: "r", Cluster: "c0"})))
	w.expect(10 * time.Minute)
	w.expectStalls("rotation.stalled: Rotation r has stalled!")
	clear(w.dead)
	w.says(w.expect(time.Hour, "rotation.ended: Rotation r is Rejected!")[0], "has changed nothing")
}

func TestDriftAndTampering(t *testing.T) {
	w := newFleet(t, 1)
	c := w.Cluster("c0")
	old := c.Bundle("ca")
	w.revoke("r", "c0")
	w.expect(time.Minute, "revocation.ended: Revocation r is Revoked")
	bringBack := func() { c.SetBundle("total-client-ca", c.Bundle("total-client-ca")+old) }
	bringBack()
	w.says(w.expect(time.Minute, "class.drifted: Class c0/ops has drifted!")[0],
		"class/c0/ops", "holds the revoked signer", "purser class list --cluster c0")
	bringBack()
	w.expect(time.Hour)
	bringBack()
	w.expect(48*time.Hour, "class.drifted: Class c0/ops has drifted!")

	planted, err := pki.NewCA(fake.NewEntropy(7), "planted", trust.ECDSAP256, w.Now(), 1000*time.Hour)
	w.must(err)
	c.SetBundle("total-client-ca", c.Bundle("total-client-ca")+string(pki.EncodeCert(planted.Cert)))
	w.says(w.expect(time.Hour, "class.tampered: Class c0/ops shows tampering!")[0], "planted")
}

func TestADrillThatKeepsFailingIsToldOnce(t *testing.T) {
	w := newFleet(t, 1)
	drill := func() { w.must(errOf(w.Clusters().StartDrill(w.ctx, &pb.StartDrillRequest{Cluster: "c0"}))) }
	replica := w.Cluster("c0").Replicas()[0]
	for range 2 {
		replica.SetFrozen(false)
		drill()
		w.expect(time.Hour)
		replica.SetFrozen(true)
		drill()
		w.says(w.expect(time.Hour, "drill.failed: The drill of c0 has failed!")[0], "a:6443", "purser doctor --cluster c0")
		drill()
		w.expect(time.Hour)
	}
}

func TestAnAccountFailsOrIsQuarantined(t *testing.T) {
	w := newWorld(t, "aws: {emailTemplate: 'aws+{name}@example.com', accountLimit: 2, pools: [{name: p, size: 1}]}")
	w.AWS().CreationFailures = []string{"INVALID_EMAIL"}
	const id = "purser-t1"
	w.says(w.expect(time.Minute, "account.failed: Account "+id+" is Failed!")[0], "INVALID_EMAIL",
		"purser account explain")
	w.must(errOf(w.Accounts().RetryAccount(w.ctx, &pb.RetryAccountRequest{Id: id})))
	w.expect(24 * time.Hour)
	w.must(errOf(w.Claims().CreateClaim(w.ctx, tenancy.PoolClaim("c", "acme"))))
	w.expect(time.Hour)
	w.AWS().Account(w.Account(id).GetAwsAccountId()).Add("kinesis", "us-east-1", "clicks")
	w.must(errOf(w.Claims().ReleaseClaim(w.ctx, &pb.ReleaseClaimRequest{Id: "c"})))
	w.says(w.expect(3*time.Hour, "account.quarantined: Account "+id+" is Quarantined!")[0], "clicks",
		"purser account retry "+id)
}
