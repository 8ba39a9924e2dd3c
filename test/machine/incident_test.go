package machine

import (
	"crypto/ed25519"
	"crypto/x509"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/purser/purser/adapters/fake"
	"github.com/purser/purser/adapters/leak"
	"github.com/purser/purser/adapters/pki"
	"github.com/purser/purser/fsm/block"
	"github.com/purser/purser/fsm/incident"
	"github.com/purser/purser/fsm/trust"
	pb "github.com/purser/purser/proto/purser/v1"
)

// thief returns a cluster that can block and holds its own Secrets, with the holder of an admin's credential in it.
// It fails the test as soon as an incident is Contained while the holder has a way in.
func thief(t *testing.T) (h *holder, credential []byte) {
	w := newWorld(t, managed, 1)
	w.moveIn(3)
	w.cluster.AdminGroups = []string{"admins"}
	for _, r := range w.cluster.Replicas() {
		r.SetBlocking(true)
	}
	w.run(time.Second)
	h, credential = w.newHolder(""), w.issueTo("alice")
	h.loot = append(h.loot, stolen{"alice's credential", credential})
	h.connect()
	w.onStep = h.connect
	w.onRecord = func(r *pb.Record) {
		if ways := h.has(); r.GetToState() == string(incident.Contained) && len(ways) > 0 {
			w.broke("%s is Contained, and the holder has %q", r.GetStream(), ways)
		}
	}
	if len(h.has()) < 12 {
		t.Fatalf("the holder should have a session, a credential and two leaves on each replica, and has %q", h.has())
	}
	return h, credential
}

func (w *world) newCSR() []byte {
	_, key, err := ed25519.GenerateKey(w.entropy)
	w.must(err)
	csr, err := x509.CreateCertificateRequest(w.entropy, &x509.CertificateRequest{}, key)
	w.must(err)
	return csr
}

func (w *world) issueTo(user string, moreGroups ...string) (certPEM []byte) {
	w.t.Helper()
	issued, err := w.Credentials().IssueCredential(w.t.Context(), &pb.IssueCredentialRequest{
		Cluster: "prod", SignerClass: "ops", User: user, Groups: append(moreGroups, "admins"),
		CertificateRequest: w.newCSR(),
	})
	w.must(err)
	cert, err := trust.ParseCert(issued.GetCertificate())
	w.must(err)
	return pki.EncodeCert(cert)
}

func (w *world) contain(certPEM []byte) error { return w.containAs("i", certPEM) }

func (w *world) containAs(id string, certs ...[]byte) error {
	request := &pb.CreateIncidentRequest{Id: id}
	for _, certPEM := range certs {
		request.Credentials = append(request.Credentials,
			&pb.LeakedCredential{Kind: string(leak.Certificate), Certificate: parse(string(certPEM))[0].Proto()})
	}
	_, err := w.Incidents().CreateIncident(w.t.Context(), request)
	return err
}

func (w *world) incident() *pb.Incident {
	i, _ := w.State("incident/i").(*pb.Incident)
	return i
}

func (w *world) incidentMustBe(state string) *pb.Incident {
	w.t.Helper()
	i := w.incident()
	if i.GetState() != state {
		w.t.Fatalf("it is %s, want %s: %v\n%v", i.GetState(), state, i.GetWait(), i.GetRemedies())
	}
	return i
}

func (h *holder) mustBeOut(spared ...[]byte) {
	h.t.Helper()
	if ways := h.has(); len(ways) > 0 {
		h.t.Fatalf("the holder has %q", ways)
	}
	for _, r := range h.cluster.Replicas() {
		for _, cert := range append(spared, h.cluster.Secret("ops-leaf")["tls.crt"],
			h.cluster.Secret("sre-leaf")["tls.crt"]) {
			if !r.Accepts(cert) || r.Denies(cert) {
				h.t.Fatalf("replica %s refuses %s", r.Address(), parse(string(cert)))
			}
		}
	}
	h.checkReplay()
}

// TestEachFaultOfAnIncident fails each write, append and review in turn, with and without a crash.
func TestEachFaultOfAnIncident(t *testing.T) {
	run := func(t *testing.T, number int, fault fake.Fault, kill bool) (calls []string) {
		h, credential := thief(t)
		spared := h.issueTo("bob")
		var failing bool
		h.Intercept = func(call fake.Call) fake.Fault {
			switch {
			case failing && (kill || call.Name == "read the log"):
				return fake.Lost
			case !isEffect(call) && call.Name != "review on b:6443":
				return fake.None
			}
			if calls = append(calls, call.Name); len(calls)-1 != number {
				return fake.None
			}
			failing = true
			return fault
		}
		recoverFromFault := func() {
			if failing && kill {
				h.must(h.Restart())
			}
			failing = false
		}
		err := h.contain(credential)
		if recoverFromFault(); err != nil {
			h.must(h.contain(credential))
		}
		for until := h.Now().Add(time.Minute); h.incident().GetState() != "Contained" && h.step(until); {
			recoverFromFault()
		}
		h.incidentMustBe("Contained")
		h.mustBeOut(spared)
		if len(h.signers["ops-signer"]) != 1 || len(h.signers["sre-signer"]) != 1 {
			t.Errorf("a CA has changed: %q", h.signers)
		}
		return calls
	}
	calls := run(t, -1, fake.None, false)
	if len(calls) < 15 {
		t.Fatalf("it has only these calls: %q", calls)
	}
	for name, fault := range map[string]fake.Fault{"lost": fake.Lost, "done but failed": fake.DoneButFailed} {
		for _, kill := range []bool{false, true} {
			t.Run(fmt.Sprintf("%s/kill=%t", name, kill), func(t *testing.T) {
				t.Parallel()
				for i, call := range calls {
					t.Run(fmt.Sprint(i, " ", call), func(t *testing.T) { run(t, i, fault, kill) })
				}
			})
		}
	}
}

func TestALaggingReplicaGivesTheHolderNoNewLeaf(t *testing.T) {
	h, credential := thief(t)
	late := h.cluster.Replicas()[1]
	late.SetFrozen(true)
	h.must(h.contain(credential))
	h.run(time.Minute)
	if i := h.incidentMustBe("Open"); !strings.Contains(i.GetWait().GetMessage(), "b:6443") {
		t.Errorf("it does not name the replica: %v", i.GetWait())
	}
	late.SetFrozen(false)
	h.run(time.Minute)
	h.incidentMustBe("Contained")
	h.mustBeOut()
}

func TestAReplicaThatStopsDenyingReopensTheIncident(t *testing.T) {
	h, credential := thief(t)
	h.must(h.contain(credential))
	h.run(time.Minute)
	h.incidentMustBe("Contained")
	looted, replica := len(h.loot), h.cluster.Replicas()[2]

	replica.SetBlocking(false)
	h.run(20 * time.Second)
	if h.incidentMustBe("Open"); len(h.loot) == looted {
		t.Fatal("the holder has not read the new leaves")
	}
	replica.SetBlocking(true)
	h.run(time.Minute)
	h.incidentMustBe("Contained")
	h.mustBeOut()
}

func TestContainAfterARevocationEndsWhatTheHolderHasReadSince(t *testing.T) {
	h, credential := thief(t)
	h.must(h.revoke("r", "ops", false))
	h.run(time.Minute)
	h.must(h.contain(credential))
	h.run(time.Minute)
	h.incidentMustBe("Contained")
	h.mustBeOut()
}

func TestALapseAfterARevocationNeedsANewIncident(t *testing.T) {
	h, _ := thief(t)
	root, replica := h.issueTo("root", trust.Masters), h.cluster.Replicas()[2]
	h.loot = append(h.loot, stolen{"root's credential", root})
	h.loot = slices.DeleteFunc(h.loot, func(s stolen) bool { return s.what == "alice's credential" })
	h.must(h.contain(root))
	h.run(time.Minute)
	h.incidentMustBe("Contained")
	replica.SetBlocking(false)
	h.run(20 * time.Second)
	replica.SetBlocking(true)
	h.run(time.Minute)
	h.incidentMustBe("Open")
	h.must(h.containAs("again", root))
	h.run(time.Minute)
	h.mustBeOut()
}

func TestAnIncidentThatIsOvertakenEndsTheNewLeaves(t *testing.T) {
	h, credential := thief(t)
	h.onRecord = func(*pb.Record) {} // the first incident is about someone else
	h.must(h.containAs("first", h.issueTo("bob")))
	h.Intercept = func(call fake.Call) fake.Fault {
		if strings.HasPrefix(call.Name, "review on") {
			h.Intercept = nil
			h.run(2 * time.Second)
		}
		return fake.None
	}
	h.must(h.contain(credential))
	h.run(time.Minute)
	h.incidentMustBe("Contained")
	h.mustBeOut()
}

func TestANewLegacyTokenIsNotCoveredByTheOldOnesBlock(t *testing.T) {
	of := func(uid string) *pb.BlockTarget {
		return &pb.BlockTarget{Kind: block.TokenSecret, Id: "ci/token", ServiceAccountUid: uid}
	}
	if open := []*pb.Block{{Target: of("1")}}; block.Covering(open, of("1")) == nil ||
		block.Covering(open, of("2")) != nil {
		t.Error("the service account's UID does not decide")
	}
}

func TestLiftingABlockReopensItsIncident(t *testing.T) {
	h, credential := thief(t)
	h.must(h.contain(credential))
	h.run(time.Minute)
	_, err := h.Blocks().LiftBlock(t.Context(), &pb.LiftBlockRequest{Id: "i.1", Reason: "found again"})
	h.must(err)
	h.run(time.Second)
	if manual := incident.In(h.incidentMustBe("Open"), incident.NeedsPerson); len(manual) != 1 {
		t.Errorf("these need a person: %v", manual)
	}
}

func TestContainAgainEndsALeafWhoseBlockWasLifted(t *testing.T) {
	h, credential := thief(t)
	h.must(h.contain(credential))
	h.run(time.Minute)
	h.must(errOf(h.Blocks().LiftBlock(t.Context(), &pb.LiftBlockRequest{Id: "i.2", Reason: "by mistake"})))
	if h.run(time.Second); len(h.has()) == 0 {
		t.Fatal("the leaf that the holder has read does not work again")
	}
	h.must(h.containAs("again", credential))
	if h.run(time.Minute); h.State("incident/again").GetState() != "Contained" {
		t.Fatalf("it is %v", h.State("incident/again"))
	}
	h.mustBeOut()
}

func TestNoIncidentReliesOnOneThatIsAboutToReopen(t *testing.T) {
	for _, c := range []struct{ first, want string }{{"lift", "Contained"}, {"contain", "Open"}} {
		t.Run(c.first+" comes first", func(t *testing.T) {
			h, credential := thief(t)
			h.must(h.contain(credential))
			h.run(time.Minute)
			requests := []func() error{
				func() error {
					return errOf(h.Blocks().LiftBlock(t.Context(), &pb.LiftBlockRequest{Id: "i.2", Reason: "by mistake"}))
				},
				func() error { return h.containAs("again", credential) },
			}
			if c.first == "contain" {
				slices.Reverse(requests)
			}
			for _, request := range requests {
				h.must(request())
			}
			h.run(time.Minute)
			if again := h.State("incident/again"); again.GetState() != c.want {
				t.Fatalf("it is %v", again)
			}
			if c.want == "Contained" {
				h.mustBeOut()
			} else if slices.ContainsFunc(h.records, func(r *pb.Record) bool {
				return r.GetStream() == "incident/again" && r.GetToState() == "Contained"
			}) {
				t.Error("it has been Contained, after the lift")
			}
		})
	}
}

func TestABlockEndsWithItsCredential(t *testing.T) {
	h, credential := thief(t)
	h.must(h.contain(credential))
	h.run(parse(string(credential))[0].NotAfter.Sub(h.Now()) - time.Second)
	if b, _ := h.State("block/i.1").(*pb.Block); b.GetState() != "Blocked" {
		t.Fatalf("just before its credential expires, it is %s", b.GetState())
	}
	h.run(time.Minute)
	if b, _ := h.State("block/i.1").(*pb.Block); b.GetState() != "Expired" {
		t.Errorf("it is %s", b.GetState())
	}
	h.incidentMustBe("Contained")
	h.mustBeOut()
}

func TestTheLimitOnBlocks(t *testing.T) {
	t.Parallel()
	h, credential := thief(t)
	create := func(i int) error {
		request := &pb.CreateBlocksRequest{Cluster: "prod", User: fmt.Sprintf("%01000d", i)}
		_, err := h.Blocks().CreateBlocks(t.Context(), request)
		return err
	}
	var err error
	for i := 0; err == nil && i <= block.MaxBlocks; i++ {
		err = create(i)
	}
	if err == nil || !strings.Contains(err.Error(), "limit") || !strings.Contains(err.Error(), "lift") {
		t.Fatalf("it ends with %v", err)
	}
	if many := make([]*pb.Block, block.MaxBlocks); block.Room(many) != nil || block.Room(many, nil) == nil {
		t.Errorf("the limit is not %d", block.MaxBlocks)
	}
	h.must(h.contain(credential))
}

// TestApplyRefusesAnUnearnedBlocked edits a true stream so that the table still allows it.
func TestApplyRefusesAnUnearnedBlocked(t *testing.T) {
	type stream = []*pb.Record
	first := func(s stream, event string) int {
		return slices.IndexFunc(s, func(r *pb.Record) bool { return r.GetEvent() == event })
	}
	without := func(event string) func(stream) stream {
		return func(s stream) stream { return slices.Delete(s, first(s, event), first(s, event)+1) }
	}
	in := func(event string, edit func(*pb.BlockEvent)) func(stream) stream {
		return func(s stream) stream {
			edit(s[first(s, event)].GetBlock())
			return s
		}
	}
	lets := func(e *pb.BlockEvent) { e.Proof.Verdicts[1].Verdict = pb.ReplicaVerdict_VERDICT_NOT_DENIED }
	for _, c := range []struct {
		edit func(stream) stream
		want string
	}{
		{slices.Clone[stream], ""},
		{without("accept"), "not accepted"},
		{without("end-sessions"), "open sessions"},
		{in("enforce", lets), "b:6443 does not deny"},
		{in("enforce", func(e *pb.BlockEvent) { e.Proof.Verdicts = e.Proof.Verdicts[:2] }), "c:6443 does not deny"},
		{in("enforce", func(e *pb.BlockEvent) { e.Proof.Round = nil }), "replica"},
		{in("end-sessions", func(e *pb.BlockEvent) { e.SessionEnd.Means = pb.SessionEnd_MEANS_NONE }), "nothing has ended"},
		{in("prove", lets), "not denied the target again"},
	} {
		h, credential := thief(t)
		h.must(h.contain(credential))
		h.run(time.Second)
		own := slices.DeleteFunc(h.records, func(r *pb.Record) bool { return r.GetStream() != "block/i.1" })
		state, err := refold(c.edit(own))
		if c.want == "" && state != block.Blocked || c.want != "" && !strings.Contains(fmt.Sprint(err), c.want) {
			t.Errorf("it ends as %s with %v, want %q", state, err, c.want)
		}
	}
}

// The holder's watch would show the class's first leaf, if that is written before the sessions end.
func TestAnIncidentDoesNotOverlookAClassThatIsYetToGetItsSigner(t *testing.T) {
	w := newWorld(t, managed, 1)
	w.moveIn(3)
	w.cluster.AdminGroups = []string{"admins"}
	for _, r := range w.cluster.Replicas() {
		r.SetBlocking(true)
	}
	w.Intercept = func(call fake.Call) fake.Fault {
		return map[bool]fake.Fault{true: fake.Lost}[call.Write && strings.Contains(call.Name, "sre-signer")]
	}
	w.run(time.Second)
	if w.Class("prod", "sre").GetSigner() != nil {
		t.Fatal("the class has its signer")
	}
	w.must(w.contain(w.issueTo("alice")))
	w.Intercept = nil
	w.run(time.Minute)
	if wait := w.incidentMustBe("Open").GetWait(); !strings.Contains(wait.GetMessage(), "class sre has no signer") {
		t.Errorf("it does not name the class: %v", wait)
	}
}

func TestAPlanSaysWhoseLeafABlockOfAUserLocksOut(t *testing.T) {
	w := newWorld(t, managed, 1)
	other := w.newCA("other")
	w.addToBundle(total, other.Cert)
	w.moveIn(3)
	for _, r := range w.cluster.Replicas() {
		r.SetBlocking(true)
	}
	w.run(time.Minute)
	namesake, err := other.Issue(w.entropy, pki.Leaf{CommonName: "ops"})
	w.must(err)
	w.must(w.contain(pki.EncodeCert(namesake.Cert)))
	plan := w.incident().GetRemedies()[0].GetDescription()
	if !strings.Contains(plan, "locks out the users of Secret prod/ops-leaf") {
		t.Errorf("the plan is %q", plan)
	}
}

// The leak is of a signer that a running revocation has just made, so the incident's own must wait its turn.
func TestAnIncidentThatQueuesWritesNoLeafForItsHolder(t *testing.T) {
	for _, running := range [][]string{{"ops"}, {"ops", "sre"}, {"sre", "ops"}} {
		t.Run(fmt.Sprint(running), func(t *testing.T) {
			h, _ := thief(t)
			c := h.cluster.Replicas()[2]
			c.StartAgent("it lacks CAP_NET_ADMIN")
			c.SetBlocking(true)
			otherSigner := h.cluster.Secret("sre-signer")["tls.crt"]
			h.cluster.Admit = holdUpSRE
			h.request(&pb.CreateRevocationRequest{Id: "r1", SignerClass: running[0], WithClasses: running[1:]})
			h.run(time.Minute)
			credential := h.issueTo("bob", trust.Masters)
			h.loot = append(h.loot, stolen{"bob's credential", credential})
			h.must(h.containAs("i", credential, otherSigner))
			for round := range 8 {
				if h.run(time.Minute); round == 1 { // so the sessions of ops end before those of sre
					h.cluster.Admit = nil
					h.run(time.Minute)
				}
				c.Restart()
			}
			h.incidentMustBe("Contained")
		})
	}
}

// The earlier of two running revocations may write its leaves before the later one's queue has had its turn.
func TestAnIncidentThatQueuesReliesOnNoEarlierRevocationForTheLeaves(t *testing.T) {
	h, _ := thief(t)
	h.cluster.Replicas()[2].StartAgent("it lacks CAP_NET_ADMIN")
	h.cluster.Replicas()[2].SetBlocking(true)
	sreLeaf := h.cluster.Secret("sre-leaf")["tls.crt"]
	h.request(&pb.CreateRevocationRequest{Id: "r1", SignerClass: "sre", WithClasses: []string{"ops"}})
	h.run(time.Minute)
	h.must(h.containAs("i", h.issueTo("bob", trust.Masters), sreLeaf))
	if !slices.ContainsFunc(h.incident().GetRemedies(), func(r *pb.Remedy) bool {
		return r.GetSignerClass() == "sre" && r.GetExposure()
	}) {
		t.Errorf("the remedies are %v", h.incident().GetRemedies())
	}
}

func TestABlockIsNotProvenThroughAnAlias(t *testing.T) {
	h, _ := thief(t)
	b, c := h.cluster.Replicas()[1], h.cluster.Replicas()[2]
	h.onRecord = func(r *pb.Record) {
		if r.GetBlock().GetSessionEnd().GetReplica().GetAddress() == c.Address() {
			h.cluster.SetRoute(c.Address(), func() *fake.Replica { return b })
			c.SetBlocking(false)
		}
		if r.GetMachine() == "block" && r.GetEvent() == "prove" {
			t.Error("the block is proven, and replica c does not deny it")
		}
	}
	h.must(errOf(h.Blocks().CreateBlocks(t.Context(), &pb.CreateBlocksRequest{Id: "b", Cluster: "prod", User: "alice"})))
	h.run(time.Minute)
	if wait := h.replayed["block/b"].Wait(); !strings.Contains(wait.GetMessage(), "same process") {
		t.Errorf("the block waits for %v", wait)
	}
}

func TestAWatchThatOutlivesItsUnprovenBlockIsEnded(t *testing.T) {
	h, credential := thief(t)
	h.cluster.HoldsSecrets, h.loot = false, h.loot[len(h.loot):]
	h.must(h.Restart())
	stale := h.cluster.Replicas()[2]
	stale.SetFrozen(true)
	h.must(h.contain(credential))
	h.Jump(2 * time.Hour)
	h.run(time.Minute)
	stale.SetFrozen(false)
	h.run(5 * time.Minute)
	h.incidentMustBe("Contained")
}
