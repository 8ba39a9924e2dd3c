package machine

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/purser/purser/adapters/fake"
	"github.com/purser/purser/adapters/leak"
	"github.com/purser/purser/adapters/pki"
	"github.com/purser/purser/fsm/class"
	"github.com/purser/purser/fsm/trust"
	pb "github.com/purser/purser/proto/purser/v1"
)

// revokedFleet has revoked c0 in r1. It returns the signer that went, in PEM.
func revokedFleet(t *testing.T) (f *fleet, c *fake.Cluster, old string) {
	f = newFleet(t, 2)
	c = f.Cluster("c0")
	old = c.Bundle("ca")
	f.revoke("r1", "c0", false)
	f.Run(time.Minute)
	f.stands("c0 Revoked r1", "")
	return f, c, old
}

// stands checks what identify says of c0's first leaf, and that class's drift.
func (f *fleet) stands(want, drift string) {
	f.t.Helper()
	if got, drifted := f.standing(parse(string(f.leaked["c0"]))[0].Raw), class.Drift(f.Class("c0", "ops")); got != want ||
		drifted != drift {
		f.t.Errorf("it is %q with the drift %q, want %q and %q", got, drifted, want, drift)
	}
}

func TestRemovedDriftIsNoProof(t *testing.T) {
	f, c, old := revokedFleet(t)
	c.Replicas()[0].SetLag(90 * time.Second)
	c.SetBundle(total, c.Bundle(total)+old)
	f.Jump(time.Minute)
	f.Run(time.Second)
	f.stands("c0 Unconfirmed r1", class.DriftRemoved) // the replica has yet to load it
	f.Run(40 * time.Second)
	f.stands("c0 Returned r1", class.DriftRemoved)
	if f.count("prove-refusal", "class/c0/") != 0 {
		t.Error("it is proven while a replica accepts the signer")
	}
	signer := c.Bundle("ca")
	f.Run(time.Hour)
	f.stands("c0 Revoked r1", class.DriftRemoved)
	if strings.Contains(c.DelegatedAuth(), old) || c.Bundle(total) != signer ||
		f.count("prove-refusal", "class/c0/") != 1 {
		t.Error("the other servers still trust it, or the repair has changed the signer or left its witness")
	}
	f.Run(24 * time.Hour)
	f.stands("c0 Revoked r1", "")
}

func TestDriftThatPurserNeverSawIsNotRevoked(t *testing.T) {
	for _, probeKept := range []bool{true, false} {
		f, c, old := revokedFleet(t)
		want := "c0 Returned r1"
		if !probeKept {
			want = "c0 Unconfirmed r1"
			c.SetSecret(trust.ProbeSecret(trust.Spec{Name: "ops"}, parse(old)[0].Fingerprint), nil)
			f.stands("c0 Revoked r1", "")
		}
		clean := c.Bundle(total)
		c.SetBundle(total, clean+old)
		c.Replicas()[1].SetFrozen(true)
		c.SetBundle(total, clean)
		f.stands(want, "")
		f.Run(time.Minute)
		f.stands(want, class.DriftRemoved)
		c.Replicas()[1].SetFrozen(false)
		f.stands("c0 Unconfirmed r1", class.DriftRemoved) // the cluster's other servers keep it
		f.Run(time.Minute)
		f.stands("c0 Revoked r1", class.DriftRemoved)
	}
}

func TestRevokedNeedsEveryReplicasAnswer(t *testing.T) {
	f, c, _ := revokedFleet(t)
	c.Replicas()[1].Down = true
	f.stands("c0 Unconfirmed r1", "")
	c.Replicas()[1].Down, f.dead["c0"] = false, true
	f.stands("c0 Unconfirmed r1", "")
	f.dead["c0"], f.dead["c1"] = false, true
	f.stands("c0 Revoked r1", "")
}

func TestACAThatAnotherClusterTrustsIsNotRevoked(t *testing.T) {
	f, _, old := revokedFleet(t)
	f.Cluster("c1").SetBundle(total, f.Cluster("c1").Bundle(total)+old)
	f.stands("c0 TrustedElsewhere r1, c1: its CA is in ConfigMap c1/total-client-ca", "")
}

func TestDriftInTheClassBundleAloneIsShown(t *testing.T) {
	f, c, old := revokedFleet(t)
	c.SetBundle("ca", c.Bundle("ca")+old)
	f.Run(time.Hour)
	f.stands("c0 Revoked r1", class.DriftRemoved)
}

func TestDriftWhileAStalledRevocationHoldsTheClass(t *testing.T) {
	for name, stall := range map[string]func(*fleet, *fake.Cluster){
		"before the prune": func(f *fleet, c *fake.Cluster) { c.Replicas()[1].SetFrozen(true); f.revoke("r2", "c0", false) },
		"after the prune":  func(f *fleet, c *fake.Cluster) { c.Replicas()[1].SetFrozen(true); f.revoke("r2", "c0", true) },
		"on a failed write": func(f *fleet, _ *fake.Cluster) {
			f.Intercept = func(call fake.Call) fake.Fault {
				return map[bool]fake.Fault{true: fake.Lost}[call.Name == "update Secret leaf"]
			}
			f.revoke("r2", "c0", false)
		},
	} {
		t.Run(name, func(t *testing.T) {
			f, c, old := revokedFleet(t)
			stall(f, c)
			f.Run(time.Hour)
			if class.Drift(f.Class("c0", "ops")) != "" || f.count("report", "class/c0/") != 0 {
				t.Error("the revocation's own targets count as drift")
			}
			c.SetBundle(total, c.Bundle(total)+old)
			c.SetBundle("ca", c.Bundle("ca")+old)
			f.Run(time.Second)
			f.stands("c0 Unconfirmed r1", class.DriftRemoved)
			if strings.Contains(c.Bundle(total)+c.Bundle("ca"), old) || f.count("report", "class/c0/") < 2 ||
				f.Class("c0", "ops").GetHolder() != "r2" {
				t.Errorf("it was not recorded and removed under the holder: %v", f.Class("c0", "ops").GetFindings())
			}
			c.Replicas()[1].SetFrozen(false)
			f.Intercept = nil
			f.Run(time.Hour)
			f.stands("c0 Revoked r1", "")
		})
	}
}

func TestAHolderLeavesThePlatformsTotalBundleAlone(t *testing.T) {
	w := newWorld(t, delegated, 1)
	w.run(time.Minute)
	old := w.cert("ops-signer")
	w.must(w.revoke("r1", "ops", false))
	w.run(time.Minute)
	w.operator.down = true
	w.must(w.revoke("r2", "ops", false))
	w.run(time.Minute)
	clear(w.revoked)
	w.addToBundle(total, old)
	w.addToBundle("ops-ca", old)
	w.run(time.Second)
	if c := w.Class("prod", "ops"); c.GetHolder() != "r2" || class.Drift(c) != class.DriftPresent ||
		!parse(w.cluster.Bundle(total)).HasKey(old.KeyID) || parse(w.cluster.Bundle("ops-ca")).HasKey(old.KeyID) {
		t.Errorf("the wrong bundle has it, or the findings are %v", c.GetFindings())
	}
}

func TestALeafUnderAnIntermediateBelongsToTheClass(t *testing.T) {
	f := newFleet(t, 1)
	c := f.Cluster("c0")
	signer, err := tls.X509KeyPair(c.Secret("signer")["tls.crt"], c.Secret("signer")["tls.key"])
	f.must(err)
	mint := func(name string, isCA bool, parent tls.Certificate) tls.Certificate {
		public, key, err := ed25519.GenerateKey(rand.Reader)
		f.must(err)
		template := &x509.Certificate{Subject: pkix.Name{CommonName: name}, IsCA: isCA, BasicConstraintsValid: true,
			NotBefore: f.Now(), NotAfter: f.Now().Add(time.Hour)}
		der, err := x509.CreateCertificate(rand.Reader, template, parent.Leaf, public, parent.PrivateKey)
		f.must(err)
		cert, err := x509.ParseCertificate(der)
		f.must(err)
		return tls.Certificate{Leaf: cert, PrivateKey: key}
	}
	upper := mint("upper", true, signer)
	lower := mint("lower", true, upper)
	leaf := mint("alice", false, lower).Leaf.Raw
	expect := func(want string, chain ...[]byte) {
		t.Helper()
		if got := f.standing(leaf, chain...); got != want {
			t.Errorf("it is identified as %q, want %q", got, want)
		}
	}
	chain := [][]byte{upper.Leaf.Raw, lower.Leaf.Raw}
	expect("c0 Trusted", chain...)
	expect("", upper.Leaf.Raw, mint("lower", true, upper).Leaf.Raw) // only the name fits
	f.revoke("r1", "c0", false)
	f.Run(time.Minute)
	expect("c0 Revoked r1", chain...)
	c.SetBundle(total, c.Bundle(total)+string(pki.EncodeCert(trust.NewCert(lower.Leaf))))
	expect("c0 Unconfirmed r1", chain...)
}

func TestAnEarlierSignerInOneBaseFileHoldsTheProofQuietly(t *testing.T) {
	w := newWorld(t, managed, 1)
	w.run(time.Minute)
	earlier := w.cert("ops-signer")
	w.must(w.revoke("r1", "ops", false))
	w.run(time.Minute)
	clear(w.revoked) // no proof rules out what comes after it
	w.cluster.Replicas()[1].Base = trust.Certs{earlier}
	w.must(w.revoke("r2", "ops", false))
	w.run(time.Minute)
	records, version := len(w.records), w.cluster.Version()
	w.run(5 * time.Minute)
	if wait := w.Revocation("r2").GetWait(); !strings.Contains(wait.GetMessage(), "replica b:6443 still accepts") ||
		len(w.records) != records || w.cluster.Version() != version {
		t.Errorf("it waits with %v, and has made %d more records and %d more writes", wait, len(w.records)-records,
			w.cluster.Version()-version)
	}
	w.cluster.Replicas()[1].Base = nil
	if w.run(time.Minute); w.Revocation("r2").GetState() != "Revoked" ||
		parse(w.cluster.DelegatedAuth()).HasKey(earlier.KeyID) {
		t.Errorf("it is %s, or the cluster's other servers still trust the earlier signer", w.Revocation("r2").GetState())
	}
}

func TestDriftIsRecordedWhicheverClassTakesTheKeyOut(t *testing.T) {
	w := newWorld(t, managed, 1)
	w.run(time.Minute)
	stale := w.cluster.Bundle(total)
	for _, name := range []string{"ops", "sre"} {
		w.must(w.revoke(name, name, false))
		w.run(time.Minute)
	}
	clear(w.revoked)
	w.cluster.Forbidden = true // or that ConfigMap would tell
	w.cluster.Replicas()[0].SetFrozen(true)
	w.cluster.SetBundle(total, stale)
	w.run(time.Minute)
	for _, name := range []string{"ops", "sre"} {
		if c := w.Class("prod", name); !class.Exposed(c) || class.Drift(c) != class.DriftRemoved {
			t.Errorf("class %s has the findings %v", name, c.GetFindings())
		}
	}
}

func TestARepairSaysWhatItCouldNotRead(t *testing.T) {
	f, c, old := revokedFleet(t)
	c.Forbidden = true
	c.SetBundle(total, c.Bundle(total)+old)
	f.Run(time.Hour)
	f.stands("c0 Unconfirmed r1", class.DriftRemoved)
	if found := f.Class("c0", "ops").GetFindings(); len(found) != 1 ||
		!strings.Contains(found[0].GetMessage(), "which Purser may not read") {
		t.Errorf("the findings are %v", found)
	}
}

func TestRevokedNeedsAnInspection(t *testing.T) {
	f, c, _ := revokedFleet(t)
	c.Replicas()[1].SetFrozen(true)
	f.revoke("r2", "c0", false)
	f.Run(time.Minute)
	f.stands("c0 Unconfirmed r1", "")
}

func TestADelegatedRevocationEndsAnOldSignerThatPurserNeverKnew(t *testing.T) {
	w := newWorld(t, delegated, 1)
	old := w.newCA("a signer from before the adoption").Cert
	w.run(time.Minute)
	w.cluster.Replicas()[1].SetLag(10 * time.Second)
	w.must(w.revoke("r1", "ops", false))
	w.run(time.Second)
	w.addToBundle("ops-ca", old)
	w.run(time.Minute)
	if state := w.Revocation("r1").GetState(); state != "Revoked" || w.revoked[old.KeyID] != "r1" {
		t.Errorf("it is %s, with the targets %v", state, w.Revocation("r1").GetTargets())
	}
}

func TestAnIncidentEndsTheSessionsOfAnEarlierReturn(t *testing.T) {
	w := newWorld(t, managed, 1)
	w.moveIn(3)
	w.cluster.HoldsSecrets = false
	w.run(time.Minute)
	h, old, leaf := w.newHolder(""), w.cert("ops-signer"), w.cluster.Secret("ops-leaf")["tls.crt"]
	h.steal("ops-leaf")
	w.must(w.revoke("r1", "ops", false))
	w.run(time.Minute)
	clear(w.revoked)
	r := w.cluster.Replicas()[0]
	r.Base = append(r.Base, old)
	w.addToBundle(total, old)
	h.connect()
	r.Base = r.Base[:len(r.Base)-1]
	if w.run(time.Hour); !slices.Equal(h.has(), []string{"a session on a:6443"}) {
		t.Fatalf("after the repair, the holder has %q", h.has())
	}
	w.must(w.contain(leaf))
	w.run(time.Minute)
	if w.incidentMustBe("Contained"); len(h.has()) > 0 {
		t.Errorf("the holder has %q", h.has())
	}
}

func TestAnIncidentReplacesALeafThatWasReadDuringAnEarlierReturn(t *testing.T) {
	f, c, old := revokedFleet(t)
	c.HoldsSecrets, c.AdminGroups = true, []string{"system:authenticated"}
	c.SetBundle(total, c.Bundle(total)+old)
	f.Run(25 * time.Hour)
	leaked := &pb.LeakedCredential{Kind: string(leak.Certificate), Certificate: parse(string(f.leaked["c0"]))[0].Proto()}
	i, err := f.Incidents().CreateIncident(t.Context(),
		&pb.CreateIncidentRequest{Id: "i", Credentials: []*pb.LeakedCredential{leaked}})
	if err != nil || !slices.ContainsFunc(i.GetRemedies(), (*pb.Remedy).GetExposure) {
		t.Errorf("the remedies are %v: %v", i.GetRemedies(), err)
	}
}

func TestADelegatedRevocationLeavesPursersOwnCAAlone(t *testing.T) {
	w := newWorld(t, delegated, 1)
	own := w.newCA("the cluster's own")
	pursers, err := own.Issue(w.entropy, pki.Leaf{CommonName: "purser"})
	w.must(err)
	w.cluster.OwnCerts = trust.Certs{pursers.Cert}
	w.run(time.Minute)
	w.cluster.Replicas()[1].SetLag(10 * time.Second)
	w.must(w.revoke("r1", "ops", false))
	w.run(time.Second)
	w.addToBundle("ops-ca", own.Cert)
	w.run(time.Minute)
	if targets := w.Revocation("r1").GetTargets(); len(targets) != 1 {
		t.Errorf("the targets are %v", targets)
	}
}
