package machine

import (
	"crypto/ed25519"
	"crypto/x509"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/purser/purser/adapters/fake"
	pb "github.com/purser/purser/proto/purser/v1"
	"github.com/purser/purser/server/servertest"
)

func (w *world) guard(rules string) {
	w.must(w.Reconfigure(w.config + "\napprovals: [" + rules + "]\n"))
}

func guarded(t *testing.T, rules string) *world {
	w := newWorld(t, managed, 1)
	w.run(time.Second)
	w.guard(rules)
	return w
}

// held returns the id of the approval that a call has failed for.
func (w *world) held(err error) string {
	w.t.Helper()
	_, id, found := strings.Cut(status.Convert(err).Message(), "purser approve ")
	if !found {
		w.t.Fatalf("the call should be held, and gives %v", err)
	}
	return id
}

func (w *world) approve(id string) error {
	return errOf(w.Approvals().Approve(servertest.As(w.t.Context(), "bob"), &pb.ApproveRequest{Id: id}))
}

func (w *world) approvalMustBe(id, state, message string) {
	w.t.Helper()
	if a, _ := w.State("approval/" + id).(*pb.Approval); a.GetState() != state ||
		!strings.Contains(a.GetMessage(), message) {
		w.t.Fatalf("want %s with %q, and it is %v", state, message, a)
	}
}

// mustNameBoth checks each object of these machines, of which there must be one at least.
func (w *world) mustNameBoth(id string, machines ...string) {
	w.t.Helper()
	w.checkReplay()
	for _, machine := range machines {
		var count int
		for stream, s := range w.replayed {
			if !strings.HasPrefix(stream, machine+"/") {
				continue
			}
			count++
			c := s.Snapshot.(interface{ GetConsent() *pb.Consent }).GetConsent()
			if c.GetApproval() != id || c.GetRequester().GetName() != "test" || c.GetApprover().GetName() != "bob" {
				w.t.Errorf("%s has the consent %v", stream, c)
			}
		}
		if count == 0 {
			w.t.Errorf("there is no %s", machine)
		}
	}
}

func TestAnApprovalExpires(t *testing.T) {
	w := guarded(t, "{actions: [revocation]}, {actions: [revocation], expireAfter: 10m}, {actions: [block], "+
		"expireAfter: 1m}")
	first := w.held(w.revoke("r", "ops", false))
	w.must(w.Restart())
	w.run(10*time.Minute - time.Second)
	w.approvalMustBe(first, "Pending", "")
	w.run(time.Second)
	w.approvalMustBe(first, "Expired", "nobody approved")

	// The engine takes no step, as on a replica whose leader is gone.
	second := w.held(w.revoke("r", "ops", false))
	w.Jump(10 * time.Minute)
	if err := w.approve(second); err == nil || !strings.Contains(err.Error(), "expired") || w.Revocation("r") != nil {
		t.Errorf("a late approval gives %v", err)
	}
	if third := w.held(w.revoke("r", "ops", false)); first == second || second == third {
		t.Errorf("the approvals are %s, %s and %s", first, second, third)
	}
}

func TestAnApprovalIsUsedOnceAcrossACrash(t *testing.T) {
	for _, fault := range []fake.Fault{fake.Lost, fake.DoneButFailed} {
		w := guarded(t, "{actions: [revocation]}")
		id := w.held(w.revoke("r", "ops", false))
		w.Intercept = func(fake.Call) fake.Fault { return fault }
		if w.approve(id) == nil {
			t.Fatal("it is approved with no log")
		}
		w.Intercept = nil
		w.must(w.Restart())
		if a := w.State("approval/" + id).GetState(); (a == "Done") != (w.Revocation("r") != nil) ||
			(a == "Pending") != (fault == fake.Lost) {
			t.Fatalf("the approval is %s, and the revocation %v", a, w.Revocation("r"))
		}
		w.must(w.approve(id))
		w.run(time.Minute)
		w.approvalMustBe(id, "Done", "")
		if w.mustNameBoth(id, "revocation"); w.Revocation("r").GetState() != "Revoked" || len(w.signers["ops-signer"]) != 2 {
			t.Errorf("it is %s, after the signers %q", w.Revocation("r").GetState(), w.signers["ops-signer"])
		}
	}
}

func TestARestoreRevivesNoApproval(t *testing.T) {
	w := guarded(t, "{actions: [revocation]}")
	id := w.held(w.revoke("r", "ops", false))
	backup := uint64(len(w.Records(0)))
	w.must(w.approve(id))
	w.must(w.Restore(backup))
	w.approvalMustBe(id, "Expired", "restored")
}

func TestACampaignsRevocationsNameBothPeople(t *testing.T) {
	w := newWorld(t, managed, 1, "    labels: {env: prod}")
	w.run(time.Second)
	w.guard("{actions: [campaign]}")
	id := w.held(errOf(w.Campaigns().CreateCampaign(t.Context(), &pb.CreateCampaignRequest{
		Id: "x", Request: &pb.CampaignRequest{Selector: "env=prod", SignerClass: "ops"},
	})))
	w.cluster.Replicas()[0].SetFrozen(true)
	w.must(w.approve(id))
	w.run(time.Minute)
	w.mustNameBoth(id, "campaign", "revocation")

	force := w.held(errOf(w.Campaigns().ForceCampaign(t.Context(), &pb.ForceCampaignRequest{Id: "x", Reason: "now"})))
	w.must(w.approve(force))
	w.run(time.Second)
	if forced := w.Revocation("x.prod").GetForced(); forced.GetConsent().GetApproval() != force {
		t.Errorf("it was forced by %v", forced)
	}
}

func TestAGracefulRevocationIsHastenedOnlyWithApproval(t *testing.T) {
	w := newWorld(t, managed, 1)
	w.moveIn(3)
	w.run(time.Second)
	w.request(&pb.CreateRevocationRequest{Id: "r", SignerClass: "ops", Routine: true})
	w.guard("{actions: [revocation]}")
	order := func() error {
		return errOf(w.Clusters().CreateOrder(t.Context(), &pb.CreateOrderRequest{Cluster: "prod"}))
	}
	force, byHand := w.held(w.force("r")), w.held(order())
	w.must(w.approve(byHand))
	if w.approvalMustBe(byHand, "Approved", ""); len(w.Class("prod", "ops").GetWithdrawnKeys()) > 0 {
		t.Error("the signers are withdrawn before anyone has the order")
	}
	w.must(order())
	w.approvalMustBe(byHand, "Done", "")
	w.must(w.approve(force))
	if w.Revocation("r").GetForced().GetConsent().GetApproval() != force {
		t.Errorf("it was forced by %v", w.Revocation("r").GetForced())
	}
}

func TestAnIncidentIsHeldByTheRulesForItsRemedies(t *testing.T) {
	h, credential := thief(t)
	h.guard("{actions: [block]}")
	id := h.held(h.contain(credential))
	if h.run(time.Minute); h.held(h.contain(credential)) != id || len(h.has()) < 12 {
		t.Fatalf("before the approval, the holder has only %q", h.has())
	}
	h.must(h.approve(id))
	h.run(time.Minute)
	h.incidentMustBe("Contained")
	h.mustBeOut()
	h.mustNameBoth(id, "incident", "block")

	h, credential = thief(t)
	h.guard("{actions: [revocation, rotation, campaign]}")
	h.must(h.contain(credential))
}

func TestAnIncidentWhosePlanHasGrownDoesNotRun(t *testing.T) {
	h, credential := thief(t)
	h.guard("{actions: [block]}")
	id := h.held(h.contain(credential))
	for _, r := range h.cluster.Replicas() {
		r.SetBlocking(false) // so only a revocation ends the credential
	}
	h.run(time.Minute)
	h.must(h.approve(id))
	if h.approvalMustBe(id, "Failed", "not approved: prod: Revoke class ops"); h.incident() != nil {
		t.Errorf("there is the incident %v", h.incident())
	}
}

func TestWhatARotationStartsNamesBothPeople(t *testing.T) {
	t.Parallel()
	k := newKubeadm(t)
	k.guard("{actions: [rotation, revocation, block]}")
	id := k.held(errOf(k.Rotations().CreateRotation(t.Context(), &pb.CreateRotationRequest{Id: "r", Cluster: "prod"})))
	k.must(k.approve(id))
	k.mustBeRotated("r", k.firstCA.Cert)
	k.mustNameBoth(id, "rotation", "block", "revocation")
}

func TestAnApprovalGivesItsRequesterOneCredential(t *testing.T) {
	w := guarded(t, "{actions: [issue]}")
	issue := func(caller, user string, ttl time.Duration, groups ...string) error {
		_, key, err := ed25519.GenerateKey(w.entropy)
		w.must(err)
		csr, err := x509.CreateCertificateRequest(w.entropy, &x509.CertificateRequest{}, key)
		w.must(err)
		return errOf(w.Credentials().IssueCredential(servertest.As(t.Context(), caller), &pb.IssueCredentialRequest{
			Cluster: "prod", SignerClass: "ops", User: user, Groups: groups, Ttl: durationpb.New(ttl), CertificateRequest: csr,
		}))
	}
	id := w.held(issue("test", "alice", time.Hour))
	w.must(w.approve(id))
	others := []string{
		w.held(issue("bob", "alice", time.Hour)), w.held(issue("test", "root", time.Hour)),
		w.held(issue("test", "alice", 2*time.Hour)), w.held(issue("test", "alice", time.Hour, "admins")),
	}
	w.must(issue("test", "alice", time.Hour))
	again := w.held(issue("test", "alice", time.Hour))
	if issued := w.Class("prod", "ops").GetCredentials(); slices.Contains(append(others, again), id) || len(issued) != 1 ||
		issued[0].GetConsent().GetApprover().GetName() != "bob" {
		t.Errorf("approval %s has given %v, and the other requests have %q", id, issued, others)
	}

	w.must(w.approve(again))
	w.Jump(time.Hour)
	w.held(issue("test", "alice", time.Hour))
	w.run(time.Second)
	w.approvalMustBe(again, "Expired", "not repeated in time")
}
