package machine

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/purser/purser/adapters/orders"
	"github.com/purser/purser/fsm/catalog"
	"github.com/purser/purser/fsm/incident"
	"github.com/purser/purser/fsm/trust"
	pb "github.com/purser/purser/proto/purser/v1"
)

// This file restores a log that has lost leaves, or a signer.

func (w *world) backUp() uint64 {
	w.readLog()
	return uint64(len(w.records))
}

func (w *world) restoreTo(backup uint64) {
	w.must(w.Restore(backup))
	w.records = w.records[:backup]
	clear(w.replayed)
	for _, r := range w.records {
		stream, err := catalog.All().Advance(w.replayed[r.GetStream()], proto.CloneOf(r))
		w.must(err)
		w.replayed[r.GetStream()] = stream
	}
}

func (w *world) opsLeafID() string { return w.cert("ops-leaf").CredentialID() }

// replaceOpsLeaf blocks the leaf, and waits for its successor. It returns the block's id.
func (w *world) replaceOpsLeaf() string {
	w.t.Helper()
	id := w.opsLeafID()
	w.must(errOf(w.Blocks().CreateBlocks(w.t.Context(), &pb.CreateBlocksRequest{Id: id, Cluster: "prod", Credential: id})))
	if w.run(time.Minute); w.opsLeafID() == id {
		w.t.Fatalf("the leaf %s is not replaced", id)
	}
	return id
}

func (h *holder) mustContain(id string, credential []byte) *pb.Incident {
	h.t.Helper()
	h.must(h.containAs(id, credential))
	h.run(time.Minute)
	i, _ := h.State("incident/" + id).(*pb.Incident)
	if i.GetState() != string(incident.Contained) {
		h.t.Fatalf("it is %s: %v", i.GetState(), i.GetWait())
	}
	h.mustBeOut()
	return i
}

func revokes(i *pb.Incident) bool {
	return slices.ContainsFunc(i.GetRemedies(), func(r *pb.Remedy) bool { return r.GetKind() == pb.Remedy_KIND_REVOKE })
}

func TestNoLeafGetsALostID(t *testing.T) {
	for _, empty := range []bool{false, true} {
		h, _ := thief(t)
		backup := h.backUp()
		if empty {
			backup = 0
		}
		used := map[string]bool{h.opsLeafID(): true}
		note := func() {
			t.Helper()
			if used[h.opsLeafID()] {
				t.Fatalf("with a backup of size %d, the id %s is used again", backup, h.opsLeafID())
			}
			used[h.opsLeafID()] = true
		}
		for range 3 { // each restore also loses the one before it
			for range 2 {
				h.replaceOpsLeaf()
				note()
			}
			h.restoreTo(backup)
			h.cluster.SetSecret("ops-leaf", nil)
			h.run(time.Minute)
			note()
		}
	}
}

func TestAnIncidentEndsTheLeavesThatARestoreHasLost(t *testing.T) {
	for _, lost := range []int{1, 3} {
		for _, secret := range []string{"kept", "deleted", "set back"} {
			for _, lifted := range []bool{false, true} {
				t.Run(fmt.Sprintf("lost=%d/%s/lifted=%t", lost, secret, lifted), func(t *testing.T) {
					t.Parallel()
					h, credential := thief(t)
					backup, first := h.backUp(), h.cluster.Secret("ops-leaf")
					for range lost {
						if id := h.replaceOpsLeaf(); lifted { // the order then keeps no trace of that leaf
							h.must(errOf(h.Blocks().LiftBlock(t.Context(), &pb.LiftBlockRequest{Id: id, Reason: "found"})))
							h.run(time.Minute)
						}
					}
					h.restoreTo(backup)
					switch secret {
					case "deleted":
						h.cluster.SetSecret("ops-leaf", nil)
					case "set back":
						h.cluster.SetSecret("ops-leaf", first)
					}
					h.mustContain("i", credential)
				})
			}
		}
	}
}

func TestAnIncidentFromBeforeARestoreDoesNotVouchForLostLeaves(t *testing.T) {
	for name, beforeBackup := range map[string]time.Duration{"Open": 0, "Contained": time.Minute} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			h, credential := thief(t)
			if h.must(h.contain(credential)); beforeBackup > 0 {
				h.run(beforeBackup)
			}
			h.incidentMustBe(name)
			backup, replica := h.backUp(), h.cluster.Replicas()[2]
			h.run(time.Minute)
			h.replaceOpsLeaf()
			replica.SetBlocking(false)
			h.connect()
			h.restoreTo(backup)
			h.run(time.Minute)
			replica.SetBlocking(true)
			h.run(time.Minute)
			if wait := h.incidentMustBe("Open").GetWait(); !strings.Contains(wait.GetMessage(), "purser contain again") {
				t.Errorf("it gives no way out: %v", wait)
			}
			h.mustContain("again", credential)
		})
	}
}

func TestAnIncidentDoesNotOverlookAClassThatIsYetToBeAdopted(t *testing.T) {
	h, credential := thief(t)
	h.restoreTo(0)
	for h.Class("prod", "ops").GetSigner() == nil && h.step(h.Now().Add(time.Minute)) {
		continue
	}
	if h.Class("prod", "sre").GetSigner() != nil {
		t.Fatal("both classes are adopted at once")
	}
	h.must(h.contain(credential))
	h.run(time.Minute)
	if wait := h.incidentMustBe("Open").GetWait(); !strings.Contains(wait.GetMessage(), "class sre has no signer") {
		t.Errorf("it does not name the class: %v", wait)
	}
	h.mustContain("again", credential)
}

func TestARestoreLeavesAContainedIncidentAlone(t *testing.T) {
	h, credential := thief(t)
	h.mustContain("i", credential)
	h.restoreTo(h.backUp())
	h.run(time.Minute)
	h.incidentMustBe("Contained")
	h.mustBeOut()
}

func TestARestoreCostsOneRevocation(t *testing.T) {
	h, credential := thief(t)
	h.restoreTo(h.backUp())
	if h.run(time.Minute); !revokes(h.mustContain("i", credential)) {
		t.Fatal("the first incident revokes no class")
	}
	credential = h.issueTo("bob")
	h.loot = append(h.loot, stolen{"bob's credential", credential})
	if h.connect(); revokes(h.mustContain("next", credential)) {
		t.Error("the next incident revokes a class too")
	}
}

func TestALeafFromBeforeARestoreIsBlockedIfItReadsNoSecrets(t *testing.T) {
	h, _ := thief(t)
	h.cluster.HoldsSecrets = false
	leaf := h.cluster.Secret("ops-leaf")["tls.crt"]
	h.loot, h.sessions = []stolen{{"the leaf", leaf}}, nil
	h.onStep = func() {}
	h.restoreTo(h.backUp())
	if h.run(time.Minute); revokes(h.mustContain("i", leaf)) {
		t.Error("it revokes a class")
	}
}

func TestAnEarlyBackupGivesAHalfPrunedSignerBackToItsClass(t *testing.T) {
	w := newWorld(t, managed, 1)
	foreign := w.addForeignCA()
	w.run(time.Second)
	old, leaf := w.cert("ops-signer"), w.cluster.Secret("ops-leaf")["tls.crt"]
	w.must(w.revoke("lost", "ops", false))
	for parse(w.cluster.Bundle("ops-ca")).HasKey(old.KeyID) && w.step(w.Now().Add(time.Minute)) {
		continue
	}
	if !parse(w.cluster.Bundle(total)).HasKey(old.KeyID) {
		t.Fatal("the signer has left both bundles at once")
	}
	w.restoreTo(0)
	w.run(time.Minute)
	w.must(w.revoke("r", "ops", false))
	w.run(time.Minute)
	if state := w.Revocation("r").GetState(); state != "Revoked" || w.cluster.Replicas()[0].Accepts(leaf) {
		t.Errorf("it is %s, and the old leaf works: %t", state, w.cluster.Replicas()[0].Accepts(leaf))
	}
	if !parse(w.cluster.Bundle(total)).HasKey(foreign.KeyID) {
		t.Error("another owner's CA is gone")
	}
}

// The log has lost two rotations, and the order that could tell Purser of them may be gone too.
func TestARestoreBringsNoRetiredCABack(t *testing.T) {
	for _, orderGone := range []bool{false, true} {
		t.Run(fmt.Sprint("order gone: ", orderGone), func(t *testing.T) {
			t.Parallel()
			k := newKubeadm(t)
			backup := uint64(len(k.records))
			var retired trust.Certs
			rotate := func(id string) {
				retired = append(retired, k.nodes[0].certsAt(pkiDir + "ca.crt")[0])
				k.start(id)
				k.mustBeRotated(id, retired[len(retired)-1])
			}
			rotate("r1")
			rotate("r2")
			if data := k.cluster.ConfigMap(total); orderGone {
				delete(data, orders.Key)
				k.cluster.SetConfigMap(total, data)
			}
			k.restoreTo(backup)
			k.run(time.Minute)
			rotate("r3")
			for _, n := range k.nodes {
				if left := retired.Where(func(ca *trust.Cert) bool {
					return !slices.Contains(n.order.GetOwnCa().GetRetired(), ca.KeyID)
				}); len(left) > 0 {
					t.Errorf("node %s would take back %s", n.name, left)
				}
			}
		})
	}
}

func TestAnIncidentBlocksTheUserOfACredentialThatARestoreHasLost(t *testing.T) {
	h, _ := thief(t)
	h.onRecord = func(*pb.Record) {} // its holder has another credential
	backup := h.backUp()
	lost := h.issueTo("mia")
	h.restoreTo(backup)
	h.run(time.Minute)
	h.must(h.containAs("lost", lost))
	h.run(time.Minute)
	_, err := h.Credentials().IssueCredential(t.Context(), &pb.IssueCredentialRequest{
		Cluster: "prod", SignerClass: "ops", User: "mia", CertificateRequest: h.newCSR(),
	})
	if err == nil || !strings.Contains(err.Error(), "block") {
		t.Errorf("the answer to a request for mia is %v", err)
	}
}
