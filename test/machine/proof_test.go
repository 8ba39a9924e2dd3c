package machine

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/purser/purser/adapters/fake"
	"github.com/purser/purser/adapters/pki"
	"github.com/purser/purser/fsm/class"
	"github.com/purser/purser/fsm/trust"
	pb "github.com/purser/purser/proto/purser/v1"
)

// The world itself fails each of these tests at a false Revoked.

func bootedWorld(t *testing.T, signing string) *world {
	w := newWorld(t, signing, 1)
	w.run(time.Minute)
	return w
}

func (w *world) count(event string) (n int) {
	for _, r := range w.records {
		if r.GetMachine() == "revocation" && r.GetEvent() == event {
			n++
		}
	}
	return n
}

func (w *world) runUntil(event string) {
	w.t.Helper()
	for until := w.Now().Add(time.Hour); w.count(event) == 0; {
		if !w.step(until) {
			w.t.Fatalf("there is no %s", event)
		}
	}
}

func (w *world) waitsFor(cause string) {
	w.t.Helper()
	if w.run(10 * time.Minute); !strings.Contains(w.Revocation("r1").GetWait().GetMessage(), cause) {
		w.t.Fatalf("r1 is %s with the wait %v, want %q", w.Revocation("r1").GetState(), w.Revocation("r1").GetWait(), cause)
	}
}

func (w *world) getsRevoked() {
	w.t.Helper()
	if w.run(time.Hour); w.Revocation("r1").GetState() != "Revoked" {
		w.t.Fatalf("r1 is %s with the wait %v", w.Revocation("r1").GetState(), w.Revocation("r1").GetWait())
	}
}

func TestATargetThatComesAndGoesBehindAWitness(t *testing.T) {
	for _, signing := range signings {
		for _, compacted := range []bool{false, true} {
			w := bootedWorld(t, signing)
			old := w.cert("ops-signer")
			w.cluster.Forbidden, w.cluster.HideClientCAs = true, true
			w.dropSigner("ops")
			w.must(w.revoke("r1", "ops", false))
			w.runUntil("add-witness")
			w.cluster.Replicas()[2].SetLag(time.Minute)
			w.run(30 * time.Second)

			clean := w.cluster.Bundle(total)
			w.addToBundle(total, old)
			w.Jump(10 * time.Second)
			if w.cluster.SetBundle(total, clean); compacted {
				w.cluster.Compact()
			}
			if w.getsRevoked(); w.count("add-witness") != 2 {
				t.Errorf("%s signing used %d witnesses", signing, w.count("add-witness"))
			}
		}
	}
}

func TestWritesThatBringNoTargetBackCostNoWitness(t *testing.T) {
	w := bootedWorld(t, managed)
	w.cluster.Replicas()[2].SetLag(time.Minute)
	w.must(w.revoke("r1", "ops", true))
	for range 5 {
		w.run(5 * time.Second)
		w.addForeignCA()
	}
	if w.getsRevoked(); w.count("add-witness") != 0 {
		t.Error("it used a witness")
	}
}

func TestAPlatformsMergesNeedNoHistory(t *testing.T) {
	w := bootedWorld(t, delegated)
	w.onStep = w.cluster.Compact
	w.dropSigner("ops")
	w.must(w.revoke("r1", "ops", false))
	w.getsRevoked()
}

func TestAWitnessCountsOnlyForTheProcessThatAcceptedIt(t *testing.T) {
	w := bootedWorld(t, managed)
	w.dropSigner("ops")
	w.must(w.revoke("r1", "ops", false))
	w.runUntil("confirm-witness")
	w.cluster.Replicas()[1].Restart()
	if w.getsRevoked(); w.count("drop-witness") != 1 || w.count("confirm-witness") != 2 {
		t.Errorf("it dropped %d witnesses, and confirmed %d", w.count("drop-witness"), w.count("confirm-witness"))
	}
}

// onlyEndpoint leaves Purser with the address of replica a, and with no count of the replicas.
func (w *world) onlyEndpoint() {
	w.cluster.Advertised = 0
	w.must(w.Reconfigure(strings.Replace(w.config, `,"https://b:6443","https://c:6443"`, "", 1)))
}

func TestABalancerThatSticksForAWhileIsSeenToComeBack(t *testing.T) {
	w := bootedWorld(t, managed)
	w.onlyEndpoint()
	replicas := w.cluster.Replicas()
	replicas[2].SetFrozen(true)
	w.cluster.SetRoute("a:6443", func() *fake.Replica { return replicas[w.Now().Unix()/10%2] })
	w.must(w.revoke("r1", "ops", false))
	w.waitsFor("the process behind a:6443 keeps changing")
}

// slowPutBack keeps a replica from putting a CA back into the delegated-authentication ConfigMap for a minute, as on
// 1.34.
func (w *world) slowPutBack(r *fake.Replica) {
	var cleaned time.Time
	w.Intercept = func(call fake.Call) fake.Fault {
		if call.Name == "update ConfigMap extension-apiserver-authentication" {
			cleaned = w.Now()
		}
		r.Forgetful = w.Now().Sub(cleaned) < time.Minute
		return fake.None
	}
}

// No proof can know of this replica, but the class must find it.
func TestAReplicaThatNothingListsShowsAsDrift(t *testing.T) {
	w := bootedWorld(t, managed)
	w.onlyEndpoint()
	hidden := w.cluster.Replicas()[2]
	hidden.SetFrozen(true)
	w.slowPutBack(hidden)
	w.onRecord = func(*pb.Record) { clear(w.revoked) }
	w.must(w.revoke("r1", "ops", false))
	w.run(2 * time.Minute)
	records := len(w.records)
	w.run(time.Hour)
	if c := w.Class("prod", "ops"); !class.Exposed(c) ||
		!strings.Contains(c.GetWait().GetMessage(), "List each replica") || len(w.records) != records {
		t.Errorf("it has the findings %v, the wait %v, and %d more records", c.GetFindings(), c.GetWait(),
			len(w.records)-records)
	}
	hidden.SetFrozen(false)
	if w.run(5 * time.Minute); class.Exposed(w.Class("prod", "ops")) {
		t.Errorf("it still waits: %v", w.Class("prod", "ops").GetWait())
	}
}

// olderSigner returns a world whose class has adopted a CA that it has no key of.
func olderSigner(t *testing.T) (*world, pki.Pair) {
	w := newWorld(t, managed, 1)
	older := w.newCA("fixed name")
	w.addToBundle("ops-ca", older.Cert)
	w.run(time.Minute)
	return w, older
}

// once has a replica trust a CA for a moment, which leaves it in the delegated-authentication ConfigMap.
func (w *world) once(ca *trust.Cert) {
	r := w.cluster.Replicas()[0]
	r.Base = trust.Certs{ca}
	w.cluster.DelegatedAuth()
	r.Base = nil
}

func TestANamesakeDoesNotHideASigner(t *testing.T) {
	for _, readOnly := range []bool{false, true} {
		w, older := olderSigner(t)
		w.once(w.newCA("fixed name").Cert)
		replica := w.cluster.Replicas()[1]
		replica.Base, w.cluster.ReadOnlyDelegatedAuth = trust.Certs{older.Cert}, readOnly
		w.slowPutBack(replica)
		w.must(w.revoke("r1", "ops", false))
		w.waitsFor("--client-ca-file")
		replica.Base = nil
		w.getsRevoked()
	}
}

func TestANamesakeDoesNotHideTheRootOfAChain(t *testing.T) {
	for _, name := range []string{"fixed name", "root"} {
		w, older := olderSigner(t)
		w.once(w.newCA("root").Cert)
		root, replica := w.newCA(name), w.cluster.Replicas()[1]
		w.cluster.SetSecret("chain", map[string][]byte{"ca.crt": pki.EncodeCert(w.crossSign(older.Cert, root))})
		replica.Base = trust.Certs{root.Cert}
		w.must(w.revoke("r1", "ops", false))
		w.waitsFor("is cross-signed by CN=" + name)
		replica.Base = nil
		if w.getsRevoked(); !strings.Contains(fmt.Sprint(w.Revocation("r1").GetRisks()),
			"Take that CA out of ConfigMap kube-system/") {
			t.Errorf("the risks are %v", w.Revocation("r1").GetRisks())
		}
	}
}

func TestIdentifyAdvisesARevocationThatEndsTheCrossSignerToo(t *testing.T) {
	w, older := olderSigner(t)
	cross := w.crossSign(w.cert("ops-signer"), older)
	found, err := w.Credentials().IdentifyCertificates(t.Context(), &pb.IdentifyCertificatesRequest{
		Certificates: [][]byte{w.cert("ops-leaf").Raw}, Chains: []*pb.CertificateChain{{Intermediates: [][]byte{cross.Raw}}},
	})
	if w.must(err); !strings.HasPrefix(found.GetIdentifications()[0].GetClasses()[0].GetCommand(), "purser revoke") {
		t.Errorf("it says %v", found)
	}
	w.must(w.revoke("r1", "ops", false))
	w.getsRevoked()
}

func TestALeaseCountsForFiveMinutes(t *testing.T) {
	w := bootedWorld(t, managed)
	w.cluster.Leases, w.cluster.Advertised = true, 0
	w.cluster.Replicas()[2].Down = true
	w.must(w.revoke("r1", "ops", true))
	w.waitsFor("replica c:6443 does not answer") // one in the config counts for ever

	w.must(w.Reconfigure(strings.Replace(w.config, `,"https://c:6443"`, "", 1)))
	start := w.Now()
	w.getsRevoked()
	r := w.Revocation("r1")
	named := slices.ContainsFunc(r.GetRisks(), func(risk *pb.Risk) bool { return risk.GetReason() == "ReplicaSilent" })
	if took := r.GetEndTime().AsTime().Sub(start); took < 5*time.Minute || took > 5*time.Minute+5*time.Second || !named {
		t.Errorf("it took %s, and has the risks %v", took, r.GetRisks())
	}
}

func TestASignerThatAnotherClassHasCrossSigned(t *testing.T) {
	w := bootedWorld(t, managed)
	sre := w.cluster.Secret("sre-signer")
	by, err := pki.ParsePair(sre["tls.crt"], sre["tls.key"])
	w.must(err)
	w.cluster.SetSecret("chain", map[string][]byte{"ca.crt": pki.EncodeCert(w.crossSign(w.cert("ops-signer"), by))})
	w.must(w.revoke("r1", "ops", false))
	w.waitsFor("That CA is a signer of class sre: revoke that class too")
	w.must(w.revoke("r2", "sre", false))
	w.getsRevoked()
}

func TestAnExpiredSignerIsForgottenOnlyIfNoReplicaNamesIt(t *testing.T) {
	for _, named := range []bool{false, true} {
		w := bootedWorld(t, managed)
		first := w.cert("ops-signer")
		if named {
			w.cluster.Replicas()[1].Base = trust.Certs{first}
		}
		for range 2 {
			w.Jump(20 * 24 * time.Hour)
			w.run(time.Minute)
		}
		if kept := class.Find(w.Class("prod", "ops"), first.Fingerprint) != nil; kept != named {
			t.Errorf("a signer that is named (%t) is kept: %t", named, kept)
		}
		if w.must(w.revoke("r1", "ops", false)); named {
			w.waitsFor("replica b:6443 still names the old signer")
		} else if w.getsRevoked(); w.count("add-witness") != 0 {
			t.Error("an expired signer has cost a witness")
		}
	}
}

func TestAConfigMapThatPurserMayNotCleanIsReportedUntilItMay(t *testing.T) {
	w := bootedWorld(t, managed)
	old := w.cert("ops-signer")
	w.cluster.ReadOnlyDelegatedAuth = true
	w.must(w.revoke("r1", "ops", false))
	w.getsRevoked()
	records := len(w.records)
	w.must(w.Restart())
	if w.run(time.Hour); class.Drift(w.Class("prod", "ops")) != class.DriftPresent || len(w.records) != records {
		t.Errorf("it has the findings %v, and %d more records", w.Class("prod", "ops").GetFindings(), len(w.records)-records)
	}
	w.cluster.ReadOnlyDelegatedAuth = false
	if w.run(time.Hour); class.Drift(w.Class("prod", "ops")) != class.DriftRemoved ||
		parse(w.cluster.DelegatedAuth()).HasKey(old.KeyID) {
		t.Errorf("it has the findings %v", w.Class("prod", "ops").GetFindings())
	}
}
