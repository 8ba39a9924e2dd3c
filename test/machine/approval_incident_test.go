package machine

import (
	"testing"
	"time"

	"github.com/purser/purser/adapters/leak"
	pb "github.com/purser/purser/proto/purser/v1"
)

func TestARuleHoldsAnIncidentOnlyIfItWouldReplaceACA(t *testing.T) {
	t.Parallel()
	k := newKubeadm(t)
	k.guard("{actions: [rotation]}")
	leaked := &pb.LeakedCredential{Kind: string(leak.Certificate),
		Certificate: k.node("a").certIn("super-admin.conf")[0].Proto()}
	contain := func(id string, rotateCA bool) error {
		return errOf(k.Incidents().CreateIncident(t.Context(),
			&pb.CreateIncidentRequest{Id: id, Credentials: []*pb.LeakedCredential{leaked}, RotateCa: rotateCA}))
	}
	id := k.held(contain("i", true))
	if k.run(time.Minute); k.incident() != nil || k.rotation("i.1") != nil {
		t.Fatal("it has started with no approval")
	}
	k.must(k.approve(id))
	k.mustBeRotated("i.1", k.firstCA.Cert)
	k.incidentMustBe("Contained")
	k.mustNameBoth(id, "incident", "rotation", "revocation")

	// The CA has been replaced, so another incident only follows that rotation.
	k.must(errOf(k.Incidents().CloseIncident(t.Context(), &pb.CloseIncidentRequest{Id: "i", Reason: "done"})))
	k.must(contain("again", false))
}

// untilItHasTargets stops while the revocation can still be cancelled.
func (w *world) untilItHasTargets(id string) {
	for until := w.Now().Add(time.Minute); len(w.Revocation(id).GetTargets()) == 0; {
		if !w.step(until) {
			w.t.Fatalf("the revocation is %v", w.Revocation(id))
		}
	}
}

func TestAnApprovalToFollowARevocationStartsNone(t *testing.T) {
	for _, cancelled := range []bool{false, true} {
		w := newWorld(t, managed, 1)
		w.run(time.Second)
		credential := w.issueTo("alice", "system:masters")
		w.must(w.revoke("r", "ops", false))
		w.untilItHasTargets("r")
		w.guard("{actions: [revocation]}")
		id := w.held(w.contain(credential))
		if cancelled {
			w.must(w.cancel("r"))
		}
		if w.must(w.approve(id)); cancelled {
			w.approvalMustBe(id, "Failed", "not approved: prod: Revoke class ops")
		} else {
			w.approvalMustBe(id, "Done", "")
		}
		if r := w.Revocation("i.1"); r != nil {
			t.Errorf("the incident has started %v", r)
		}
	}
}

func TestAnApprovalToRevokeMayFollowARevocation(t *testing.T) {
	w := guarded(t, "{actions: [revocation]}")
	id := w.held(w.contain(w.issueTo("alice", "system:masters")))
	w.must(w.approve(w.held(w.revoke("r", "ops", false))))
	w.untilItHasTargets("r")
	w.must(w.approve(id))
	if w.approvalMustBe(id, "Done", ""); w.incident().GetRemedies()[0].GetObject() != "r" {
		t.Errorf("the remedies are %v", w.incident().GetRemedies())
	}
}
