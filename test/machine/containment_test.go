package machine

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/mod/sumdb/note"

	"github.com/purser/purser/adapters/fake"
	"github.com/purser/purser/adapters/orders"
	"github.com/purser/purser/adapters/pki"
	"github.com/purser/purser/fsm/class"
	"github.com/purser/purser/fsm/revocation"
	"github.com/purser/purser/fsm/trust"
	pb "github.com/purser/purser/proto/purser/v1"
)

// leaked returns a cluster that holds its own Secrets, with a holder of the class ops in it.
func leaked(t *testing.T, agents int, powerless string, more ...string) *holder {
	w := newWorld(t, managed, 1, more...)
	w.moveIn(agents)
	w.run(time.Second)
	h := w.newHolder(powerless)
	h.steal("ops-leaf")
	w.onStep = h.connect
	w.onRecord = func(r *pb.Record) {
		if state, ok := w.replayed[r.GetStream()].Snapshot.(*pb.Revocation); ok {
			h.judge(state)
		}
	}
	if len(h.has()) < 6 {
		t.Fatalf("the holder should have a session and a leaf on each replica, and has %q", h.has())
	}
	return h
}

func (w *world) request(request *pb.CreateRevocationRequest) {
	w.t.Helper()
	request.Cluster, request.SignerClass = "prod", cmp.Or(request.GetSignerClass(), "ops")
	_, err := w.Revocations().CreateRevocation(w.t.Context(), request)
	w.must(err)
}

func (w *world) mustBeRevoked(id string, caveats ...string) *pb.Revocation {
	w.t.Helper()
	r := w.Revocation(id)
	var got []string
	for _, risk := range revocation.Caveats(r) {
		got = append(got, risk.GetReason())
	}
	if r.GetState() != "Revoked" || !slices.Equal(got, caveats) {
		w.t.Fatalf("%s is %s (%v) with the caveats %q, want Revoked with %q", id, r.GetState(), r.GetWait(), got, caveats)
	}
	return r
}

func (w *world) mustWait(id string, parts ...string) {
	w.t.Helper()
	r := w.Revocation(id)
	for _, part := range parts {
		if !strings.Contains(r.GetWait().GetMessage(), part) {
			w.t.Fatalf("%s is %s, and should wait for %q: %v", id, r.GetState(), part, r.GetWait())
		}
	}
}

func (w *world) findingOf(name, reason string) string {
	for _, f := range w.Class("prod", name).GetFindings() {
		if f.GetReason() == reason {
			return f.GetMessage()
		}
	}
	return ""
}

const otherClasses = "OtherClassesExposed"

func TestTheHolderIsOutAfterACrashAtAnyStep(t *testing.T) {
	t.Parallel()
	for crashAt, crashed := 0, true; crashed; crashAt++ {
		h := leaked(t, 3, "sre")
		h.request(&pb.CreateRevocationRequest{Id: "r1"})
		for range crashAt {
			h.step(h.Now().Add(time.Second))
		}
		crashed = h.Revocation("r1").GetState() != "Revoked"
		h.must(h.Restart())
		h.run(time.Minute)
		r := h.mustBeRevoked("r1", otherClasses)
		if ways := h.has(); len(ways) > 0 || len(r.GetSessions().GetReplicas()) != 3 {
			t.Fatalf("after a crash at step %d, the holder has %q, and the sessions are %v", crashAt, ways, r.GetSessions())
		}
		if !h.cluster.Replicas()[0].Accepts(h.cluster.Secret("ops-leaf")["tls.crt"]) {
			t.Fatalf("after a crash at step %d, the new leaf is refused", crashAt)
		}
		h.checkReplay()
	}
}

func TestARoutineRotationSaysThatTheHolderStays(t *testing.T) {
	h := leaked(t, 3, "sre")
	h.request(&pb.CreateRevocationRequest{Id: "r1", Routine: true})
	h.run(time.Second)
	r := h.mustBeRevoked("r1", "RunningWatches")
	if !strings.Contains(revocation.Caveats(r)[0].GetMessage(), "does not stop a holder") || revocation.InEmergency(r) ||
		!slices.Contains(h.has(), "ops-leaf on a:6443") || !slices.Contains(h.has(), "a session on c:6443") {
		t.Errorf("the result is %v, and the holder has %q", r.GetRisks(), h.has())
	}
}

func TestALeakOvertakesARoutineRotation(t *testing.T) {
	h := leaked(t, 3, "sre")
	h.cluster.SetSecret("copy", h.cluster.Secret("ops-leaf"))
	h.request(&pb.CreateRevocationRequest{Id: "routine", Routine: true})
	h.run(time.Second)
	h.mustWait("routine", "Secret copy")
	h.request(&pb.CreateRevocationRequest{Id: "leak"})
	h.run(time.Second)
	if h.mustBeRevoked("leak", otherClasses); h.Revocation("routine").GetState() != "Superseded" || len(h.has()) > 0 {
		t.Errorf("the rotation is %s, and the holder has %q", h.Revocation("routine").GetState(), h.has())
	}
}

func TestAForcedRoutineRotationCannotReleaseWithheldLeaves(t *testing.T) {
	h := leaked(t, 2, "sre")
	h.request(&pb.CreateRevocationRequest{Id: "leak"})
	h.request(&pb.CreateRevocationRequest{Id: "routine", Routine: true})
	h.run(time.Second)
	h.must(h.force("routine"))
	h.run(time.Minute)
	if h.mustWait("routine", "restart replica c:6443"); h.canWrite() {
		t.Errorf("the holder has %q", h.has())
	}
}

func TestClassesThatAreRevokedTogetherWaitForEachOther(t *testing.T) {
	h := leaked(t, 3, "")
	h.request(&pb.CreateRevocationRequest{Id: "r1"})
	h.run(time.Second)
	message := revocation.Caveats(h.mustBeRevoked("r1", otherClasses))[0].GetMessage()
	if !strings.Contains(message, "Secret sre-leaf") || !strings.Contains(message, "--cluster prod --class ops,sre") ||
		!slices.Contains(h.has(), "ops-leaf on a:6443") {
		t.Fatalf("the result says %q, and the holder has %q", message, h.has())
	}

	h.cluster.Admit = holdUpSRE
	h.request(&pb.CreateRevocationRequest{Id: "r2", WithClasses: []string{"sre"}})
	h.run(time.Minute)
	h.mustWait("r2", "withheld until revocation r2.sre")
	h.cluster.Admit = nil
	h.run(time.Minute)
	h.mustBeRevoked("r2")
	if h.mustBeRevoked("r2.sre"); len(h.has()) > 0 {
		t.Errorf("the holder has %q", h.has())
	}
}

func TestWithoutMeansTheLeavesWaitForARestart(t *testing.T) {
	h := leaked(t, 1, "sre")
	b, c := h.cluster.Replicas()[1], h.cluster.Replicas()[2]
	b.StartAgent("it lacks CAP_NET_ADMIN")
	old := h.cert("ops-leaf")
	h.request(&pb.CreateRevocationRequest{Id: "r1"})
	h.run(time.Hour)
	h.mustWait("r1", "restart replica b:6443, since agent b cannot end sessions (it lacks", "restart replica c:6443")
	if h.canWrite() || h.cert("ops-leaf").Fingerprint != old.Fingerprint {
		t.Fatalf("the holder has %q, or the leaf was written", h.has())
	}

	// Neither a sentinel that drops, nor a report alone, proves anything.
	c.DropSentinels()
	h.run(time.Minute)
	for range 3 {
		h.forgeReports()
		h.run(time.Minute)
	}
	h.mustWait("r1", "restart replica c:6443", "the sentinel watch is still open")

	c.Restart()
	b.Restart()
	h.run(time.Minute)
	var means []pb.SessionEnd_Means
	for _, end := range h.mustBeRevoked("r1", otherClasses).GetSessions().GetReplicas() {
		means = append(means, end.GetMeans())
	}
	want := []pb.SessionEnd_Means{pb.SessionEnd_MEANS_AGENT, pb.SessionEnd_MEANS_RESTART, pb.SessionEnd_MEANS_RESTART}
	if !slices.Equal(means, want) {
		t.Errorf("the sessions ended by %v", means)
	}
}

func TestALoadBalancerIsNotTakenForARestart(t *testing.T) {
	for phase := range 2 {
		h := leaked(t, 2, "sre")
		h.request(&pb.CreateRevocationRequest{Id: "r1"})
		h.run(time.Minute)
		behind, connections := h.cluster.Replicas()[1:], phase
		h.cluster.SetRoute("c:6443", func() *fake.Replica { connections++; return behind[connections%2] })
		behind[1].DropSentinels()
		h.run(10 * time.Second)
		if ended := h.Revocation("r1").GetSessions().GetReplicas(); len(ended) != 2 {
			t.Errorf("the sessions have ended on %v", ended)
		}
	}
}

func TestWithSecretsElsewhereSessionsEndWherePurserCan(t *testing.T) {
	for _, signing := range signings {
		w := newWorld(t, signing, 1)
		a, c := w.cluster.Replicas()[0], w.cluster.Replicas()[2]
		a.StartAgent("")
		w.run(time.Second)
		leaf := w.cluster.Secret("ops-leaf")["tls.crt"]
		onA, onC := a.Watch(leaf, nil), c.Watch(leaf, nil)
		w.request(&pb.CreateRevocationRequest{Id: "r1"})
		w.run(time.Minute)
		r := w.mustBeRevoked("r1", "RunningWatches")
		if said := revocation.Caveats(r)[0].GetMessage(); onA.Open() || !onC.Open() || revocation.InEmergency(r) ||
			!strings.Contains(said, "remain until you restart b:6443, c:6443.") {
			t.Errorf("%s: the sessions are open: %t and %t, and the result says %q", signing, onA.Open(), onC.Open(), said)
		}
		if bytes.Contains(w.cluster.Secret("ops-signer")["tls.key"], []byte("SEALED")) {
			t.Errorf("%s: a key outside the guarded cluster is sealed", signing)
		}
	}
}

func TestLeavesThatMayHaveBeenReadCostAnotherSigner(t *testing.T) {
	h := leaked(t, 2, "sre")
	old, c := h.cert("ops-signer"), h.cluster.Replicas()[2]
	h.request(&pb.CreateRevocationRequest{Id: "r1"})
	h.run(time.Second)
	c.Restart()
	for !h.Revocation("r1").GetSessions().GetFinished() {
		h.step(h.Now().Add(time.Minute))
	}
	c.Base = trust.Certs{old} // as after a restore of the node
	h.connect()
	h.run(time.Minute)
	if !slices.Contains(h.has(), "ops-leaf on c:6443") || len(h.Revocation("r1").GetTargets()) != 2 {
		t.Fatalf("the holder has %q, and the targets are %v", h.has(), h.Revocation("r1").GetTargets())
	}
	c.Base = nil
	h.run(5 * time.Minute)
	c.Restart()
	h.run(5 * time.Minute)
	h.mustBeRevoked("r1", otherClasses)
}

func TestAgentsDeliverNoPlantedCA(t *testing.T) {
	for _, bundle := range []string{total, "ops-ca"} {
		h := leaked(t, 3, "sre")
		h.addToBundle(bundle, h.ownCA.Cert)
		h.run(time.Second)
		reason := map[string]string{total: class.ReasonUnknownCA, "ops-ca": "PlantedSigner"}[bundle]
		if !strings.Contains(h.findingOf("ops", reason), "the holder's") {
			t.Errorf("%s: the findings are %v", bundle, h.Class("prod", "ops").GetFindings())
		}
		size := uint64(len(h.records))
		h.must(h.Restore(size))
		h.records = h.records[:size]
		h.run(time.Second)
		if slices.Contains(h.has(), "a leaf of its own CA on a:6443") {
			t.Fatalf("%s: the CA is delivered", bundle)
		}
		h.request(&pb.CreateRevocationRequest{Id: "r1"})
		h.run(time.Minute)
		h.mustBeRevoked("r1", otherClasses)
	}
}

func TestARevocationWaitsWhileAReplicaTrustsAPlantedCA(t *testing.T) {
	for name, plant := range map[string]func(*holder){
		"before": func(h *holder) {
			h.addToBundle(total, h.ownCA.Cert)
			h.request(&pb.CreateRevocationRequest{Id: "r1"})
		},
		"while the pruned bundle is on its way": func(h *holder) {
			h.cluster.Replicas()[2].SetLag(10 * time.Second)
			h.request(&pb.CreateRevocationRequest{Id: "r1"})
			h.run(9 * time.Second)
			h.addToBundle(total, h.ownCA.Cert)
		},
	} {
		t.Run(name, func(t *testing.T) {
			h := leaked(t, 2, "sre")
			plant(h)
			h.run(time.Minute)
			h.mustWait("r1", "replica c:6443 trusts a CA", h.ownCA.Cert.Fingerprint, "otherCAs")
			h.removeFromBundle(total, h.ownCA.Cert)
			h.run(2 * time.Minute)
			h.cluster.Replicas()[2].Restart()
			h.run(2 * time.Minute)
			h.mustBeRevoked("r1", otherClasses)
		})
	}
}

func TestOtherCAsAndTheBaselineAreDelivered(t *testing.T) {
	w := newWorld(t, managed, 1)
	w.moveIn(3)
	early, late, a := w.newCA("there at adoption").Cert, w.newCA("late").Cert, w.cluster.Replicas()[0]
	w.addToBundle(total, early)
	w.run(time.Second)
	w.addToBundle(total, late)
	w.run(time.Second)
	if !a.Trusted().Has(early.Fingerprint) || a.Trusted().Has(late.Fingerprint) {
		t.Fatalf("the replica trusts %v", a.Trusted())
	}
	// Neither a class that is added, nor one that is removed, changes that.
	sre := w.cert("sre-signer")
	renamed := strings.ReplaceAll(w.config, "sre", "dev")
	w.must(w.Reconfigure(renamed))
	w.run(time.Second)
	if a.Trusted().Has(late.Fingerprint) || !a.Trusted().Has(sre.Fingerprint) || len(a.Trusted()) != 4 {
		t.Fatalf("with another class, the replica trusts %v", a.Trusted())
	}
	w.must(w.Reconfigure(strings.Replace(renamed, "otherCAs: [", `otherCAs: ["`+late.Fingerprint+`", `, 1)))
	w.run(time.Second)
	if !a.Trusted().Has(late.Fingerprint) || w.findingOf("ops", class.ReasonUnknownCA) != "" {
		t.Errorf("with otherCAs, the replica trusts %v", a.Trusted())
	}
}

func TestAReplayedOrderIsIgnoredAndReported(t *testing.T) {
	h := leaked(t, 3, "sre")
	old := h.cluster.ConfigMap(total)
	h.request(&pb.CreateRevocationRequest{Id: "r1"})
	h.run(time.Second)
	h.mustBeRevoked("r1", otherClasses)
	h.cluster.SetConfigMap(total, old)
	if ways := h.has(); len(ways) > 0 {
		t.Fatalf("the holder has %q", ways)
	}
	h.run(time.Hour)
	if !strings.Contains(h.findingOf("ops", class.ReasonOrderAltered)+h.findingOf("sre", class.ReasonOrderAltered),
		"older") ||
		!h.cluster.Replicas()[0].Accepts(h.cluster.Secret("ops-leaf")["tls.crt"]) {
		t.Errorf("the findings are %v, or the new leaf is refused", h.Class("prod", "ops").GetFindings())
	}
}

func TestAReportWithoutTheNodesKeyIsIgnored(t *testing.T) {
	_, key, err := note.GenerateKey(fake.NewEntropy(7), "purser-agent")
	if err != nil {
		t.Fatal(err)
	}
	h := leaked(t, 2, "sre", `    agents: [{name: c, endpoint: "https://c:6443", key: "`+key+`"}]`)
	h.request(&pb.CreateRevocationRequest{Id: "r1"})
	for range 3 {
		h.forgeReports()
		h.cluster.Replicas()[2].DropSentinels()
		h.run(time.Minute)
	}
	if h.mustWait("r1", "restart replica c:6443"); !strings.Contains(h.findingOf("ops", class.ReasonReportForged),
		"c.6443") {
		t.Errorf("the findings are %v", h.Class("prod", "ops").GetFindings())
	}
}

// In the bubble, no real time passes while a diagnosis waits for the agents.
func TestAKeyInTheClearIsSealedInPlace(t *testing.T) { synctest.Test(t, sealInPlace) }

func sealInPlace(t *testing.T) {
	w := newWorld(t, managed, 1)
	w.run(time.Second)
	signer := w.cert("ops-signer")
	w.moveIn(3)
	w.must(w.Restart())
	w.run(time.Second)
	for _, secret := range w.cluster.Secrets() {
		if text := fmt.Sprintf("%s", secret.Data); strings.Contains(text, "PRIVATE KEY") != strings.HasSuffix(secret.Name,
			"-leaf") {
			t.Errorf("Secret %s is %s", secret.Name, text)
		}
	}
	advised := func() bool {
		found, err := w.Clusters().Diagnose(t.Context(), &pb.DiagnoseRequest{Cluster: "prod"})
		w.must(err)
		return strings.Contains(fmt.Sprint(found), "--class ops once")
	}
	if w.cert("ops-signer").KeyID != signer.KeyID || !advised() {
		t.Fatal("the signer has changed, or no revocation is advised")
	}
	w.request(&pb.CreateRevocationRequest{Id: "r1"})
	w.run(time.Second)
	if said := revocation.Caveats(w.mustBeRevoked("r1", otherClasses))[0].GetMessage(); advised() ||
		!strings.Contains(said, "sre-signer") {
		t.Errorf("a revocation is still advised, or the result says %q", said)
	}
}

func TestASealOpensOnlyForItsOwnClass(t *testing.T) {
	h := leaked(t, 3, "sre")
	h.cluster.SetSecret("ops-signer", h.cluster.Secret("sre-signer"))
	h.run(time.Second)
	if !strings.Contains(h.findingOf("ops", "UnusableSigner"), "cannot open") {
		t.Fatalf("the findings are %v", h.Class("prod", "ops").GetFindings())
	}
	h.request(&pb.CreateRevocationRequest{Id: "r1"})
	h.run(time.Second)
	h.mustBeRevoked("r1", otherClasses)
}

func TestAKeyThatIsToStayClearIsUnsealedOnlyAfterTheSessions(t *testing.T) {
	h := leaked(t, 3, "sre")
	h.must(h.Reconfigure(strings.Replace(h.config, "signerLifetime: 9h", "sealKey: false, signerLifetime: 9h", 1)))
	h.run(time.Second)
	if !slices.Contains(h.has(), "a leaf signed with the key of ops-signer on a:6443") {
		t.Fatalf("the holder has %q", h.has())
	}
	h.request(&pb.CreateRevocationRequest{Id: "r1"})
	h.run(time.Second)
	h.mustBeRevoked("r1", otherClasses)
	data := h.cluster.Secret("ops-signer")
	if _, err := pki.ParsePair(data["tls.crt"], data["tls.key"]); err != nil || len(h.has()) > 0 {
		t.Errorf("the new key gives %v, and the holder has %q", err, h.has())
	}
}

func TestDrills(t *testing.T) {
	for _, signing := range signings {
		w := newWorld(t, signing, 1, "    drillEvery: 10m")
		w.run(time.Minute)
		secrets, bundle := fmt.Sprint(w.cluster.Secrets()), w.cluster.Bundle(total)
		last := func() *pb.Drill { return w.Class("prod", "ops").GetLastDrill() }
		w.run(time.Hour)
		if w.Now().Sub(last().GetEndTime().AsTime()) > 10*time.Minute || last().GetFailure() != "" || !last().GetDelivered() {
			t.Fatalf("%s: the last drill is %v", signing, last())
		}
		if fmt.Sprint(w.cluster.Secrets()) != secrets || w.cluster.Bundle(total) != bundle ||
			len(w.Class("prod", "ops").GetWitnessKeys()) != 1 || w.Class("prod", "sre").GetLastDrill() != nil {
			t.Errorf("%s: the drills have left something behind", signing)
		}
		w.cluster.Replicas()[1].SetFrozen(true)
		w.run(14 * time.Minute)
		if !strings.Contains(last().GetFailure(), "replica b:6443 does not accept") || w.cluster.Bundle(total) != bundle {
			t.Errorf("%s: with a stale replica, the last drill is %v", signing, last())
		}
		w.cluster.Replicas()[1].SetFrozen(false)
		if w.run(11 * time.Minute); last().GetFailure() != "" {
			t.Errorf("%s: afterwards, the last drill is %v", signing, last())
		}
	}
}

func TestADrillCountsTheReplicas(t *testing.T) {
	for want, hide := range map[string]func(*world){
		"missing is c": func(w *world) { w.must(w.Reconfigure(strings.Replace(w.config, `,"https://c:6443"`, "", 1))) },
		"same process": func(w *world) {
			w.cluster.SetRoute("c:6443", func() *fake.Replica { return w.cluster.Replicas()[0] })
		},
	} {
		w := newWorld(t, managed, 1)
		w.run(time.Second)
		hide(w)
		w.must(errOf(w.Clusters().StartDrill(t.Context(), &pb.StartDrillRequest{Cluster: "prod"})))
		if w.run(4 * time.Minute); !strings.Contains(w.Class("prod", "ops").GetLastDrill().GetFailure(), want) {
			t.Errorf("want a failure with %q, and the drill is %v", want, w.Class("prod", "ops").GetLastDrill())
		}
	}
}

func TestADeadReplicaKeepsNoSessionOpenOnTheOthers(t *testing.T) {
	h := leaked(t, 3, "sre")
	dead, stale := h.cluster.Replicas()[2], h.cluster.Replicas()[1]
	dead.Down = true
	stale.SetFrozen(true)
	h.request(&pb.CreateRevocationRequest{Id: "r1"})
	h.run(time.Minute)
	h.mustWait("r1", "c:6443 does not answer")
	if ways := h.has(); slices.Contains(ways, "a session on a:6443") || !slices.Contains(ways, "a session on b:6443") {
		t.Fatalf("only the replica that refuses should have ended its sessions, and the holder has %q", ways)
	}
	stale.SetFrozen(false)
	h.run(time.Minute)
	if slices.Contains(h.has(), "a session on b:6443") || len(h.Revocation("r1").GetSessions().GetReplicas()) > 0 {
		t.Fatalf("the holder has %q, or something counts as proof: %v", h.has(), h.Revocation("r1").GetSessions())
	}
	dead.Down = false
	h.run(time.Minute)
	if h.mustBeRevoked("r1", otherClasses); len(h.has()) > 0 {
		t.Errorf("the holder has %q", h.has())
	}
}

func TestACampaignPassesOnThatItIsRoutine(t *testing.T) {
	h := leaked(t, 3, "sre")
	_, err := h.Campaigns().CreateCampaign(t.Context(), &pb.CreateCampaignRequest{
		Id: "c", Request: &pb.CampaignRequest{Selector: "!absent", SignerClass: "ops", Routine: true},
	})
	h.must(err)
	h.run(time.Minute)
	if r := h.mustBeRevoked("c.prod", "RunningWatches"); revocation.InEmergency(r) {
		t.Error("it took the emergency order")
	}
}

func TestANamespaceThatIsMadeAgainAdmitsNoCA(t *testing.T) {
	for _, bundle := range []string{total, "ops-ca"} {
		h := leaked(t, 3, "")
		h.cluster.DeleteNamespace()
		h.run(time.Second)
		h.cluster.CreateNamespace()
		h.cluster.SetBundle(bundle, string(pki.EncodeCert(h.ownCA.Cert)))
		h.run(time.Minute)
		if findings := fmt.Sprint(h.Class("prod", "ops").GetFindings()); !strings.Contains(findings, h.ownCA.Cert.Name()) ||
			h.cluster.Replicas()[0].Trusted().Has(h.ownCA.Cert.Fingerprint) {
			t.Fatalf("the CA in %s is delivered, or the findings are %s", bundle, findings)
		}
		h.request(&pb.CreateRevocationRequest{Id: "r1", WithClasses: []string{"sre"}})
		h.run(time.Minute)
		h.mustBeRevoked("r1")
	}
}

// The holder's judge fails the test at a Revoked that leaves a way in unsaid.
func TestClassesThatAreRevokedTogetherBehindAnotherRevocation(t *testing.T) {
	t.Parallel()
	for steps, state := 0, ""; state != "Revoked"; steps++ {
		h := leaked(t, 3, "")
		h.request(&pb.CreateRevocationRequest{Id: "r1"})
		for range steps {
			h.step(h.Now().Add(time.Minute))
		}
		state = h.Revocation("r1").GetState()
		h.request(&pb.CreateRevocationRequest{Id: "r2", WithClasses: []string{"sre"}})
		h.run(5 * time.Minute)
		if h.Revocation("r2").GetState() != "Revoked" || h.Revocation("r2.sre").GetState() != "Revoked" || len(h.has()) > 0 {
			t.Fatalf("after %d steps, the holder has %q", steps, h.has())
		}
	}
}

func TestAHolderWhoGetsBackInExposesTheOtherClassAgain(t *testing.T) {
	h := leaked(t, 3, "")
	old, c := h.cert("ops-signer"), h.cluster.Replicas()[2]
	h.request(&pb.CreateRevocationRequest{Id: "r1", WithClasses: []string{"sre"}})
	for h.Revocation("r1.sre").GetState() != "Revoked" && h.Revocation("r1").GetState() != "LeavesRegenerated" {
		h.step(h.Now().Add(time.Minute))
	}
	h.onRecord = func(*pb.Record) {} // sre's own proof cannot see that an old signer of ops is back
	c.Base = trust.Certs{old}
	h.connect()
	h.run(time.Minute)
	c.Base = nil
	h.run(10 * time.Minute)
	h.mustBeRevoked("r1", otherClasses)
}

func TestAClassThatHasLeftTheConfigIsNamed(t *testing.T) {
	h := leaked(t, 3, "")
	lines := slices.DeleteFunc(strings.Split(h.config, "\n"), func(l string) bool {
		return strings.Contains(l, "name: sre")
	})
	h.must(h.Reconfigure(strings.Join(lines, "\n")))
	h.request(&pb.CreateRevocationRequest{Id: "r1"})
	h.run(time.Minute)
	if said := revocation.Caveats(h.mustBeRevoked("r1", otherClasses))[0].GetMessage(); !strings.Contains(said,
		"Class sre has left the config") {
		t.Errorf("it says %s", said)
	}
}

func TestAnotherToolCanSignDuringARoutineRotation(t *testing.T) {
	h := leaked(t, 3, "sre")
	h.must(h.Reconfigure(strings.Replace(h.config, "signerLifetime: 9h", "sealKey: false, signerLifetime: 9h", 1)))
	h.run(time.Second)
	h.cluster.SetSecret("copy", h.cluster.Secret("ops-leaf"))
	h.request(&pb.CreateRevocationRequest{Id: "r1", Routine: true})
	h.run(time.Minute)
	if h.mustWait("r1", "Secret copy"); !bytes.Contains(h.cluster.Secret("ops-signer")["tls.key"], []byte("PRIVATE KEY")) {
		t.Error("the new key is sealed")
	}
}

func TestAKeyThatIsToStayClearIsNotSealedAtItsRenewal(t *testing.T) {
	h := leaked(t, 3, "sre")
	h.must(h.Reconfigure(strings.Replace(h.config, "signerLifetime: 9h", "sealKey: false, signerLifetime: 9h", 1)))
	h.run(time.Second)
	before, others := h.cluster.Secret("ops-signer")["tls.crt"], h.onStep
	h.onStep = func() {
		if others(); !bytes.Contains(h.cluster.Secret("ops-signer")["tls.key"], []byte("PRIVATE KEY")) {
			t.Fatal("the key is sealed")
		}
	}
	if h.run(7 * time.Hour); bytes.Equal(h.cluster.Secret("ops-signer")["tls.crt"], before) {
		t.Error("the signer was not renewed")
	}
}

func TestAForgedCounterOutdatesNoOrder(t *testing.T) {
	h := leaked(t, 3, "sre")
	reports, ahead := h.cluster.ConfigMap(total+trust.ReportsSuffix), uint64(h.Now().AddDate(1, 0, 0).UnixMicro())
	reports[orders.AgentID("x", 1)], _ = orders.SignReport(&pb.AgentReport{Name: "x", ApiServerPort: 1, Order: ahead}, nil)
	h.cluster.SetConfigMap(total+trust.ReportsSuffix, reports)
	h.request(&pb.CreateRevocationRequest{Id: "r1"})
	h.run(time.Minute)
	h.mustBeRevoked("r1", otherClasses)
	if order, err := orders.Open(h.cluster.ConfigMap(total)[orders.Key]); err != nil || order.GetCounter() >= ahead {
		t.Errorf("the order is %v (%v)", order, err)
	}
}

func holdUpSRE(data map[string][]byte) error {
	if certs := parse(string(data["tls.crt"])); len(certs) > 0 && strings.Contains(certs[0].Name(), "sre-signer") {
		return errors.New("not now")
	}
	return nil
}
