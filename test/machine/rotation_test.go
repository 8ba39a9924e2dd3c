package machine

import (
	"encoding/pem"
	"fmt"
	"maps"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/protobuf/proto"

	"github.com/purser/purser/adapters/leak"
	"github.com/purser/purser/adapters/pki"
	"github.com/purser/purser/agent/rotate"
	"github.com/purser/purser/fsm/rotation"
	"github.com/purser/purser/fsm/trust"
	pb "github.com/purser/purser/proto/purser/v1"
)

func (k *kubeadm) allFiles() map[string]map[string]string {
	all := map[string]map[string]string{}
	for _, n := range k.nodes {
		all[n.name] = n.files()
	}
	return all
}

func (k *kubeadm) mustHaveFiles(want map[string]map[string]string) {
	k.t.Helper()
	if diff := cmp.Diff(want, k.allFiles()); diff != "" {
		k.t.Fatalf("the files differ:\n%s", diff)
	}
}

func TestTwoRotations(t *testing.T) {
	t.Parallel()
	k := newKubeadm(t)
	k.must(os.Remove(k.node("b").root + kubeDir + "super-admin.conf"))
	k.start("r1")
	k.mustBeRotated("r1", k.firstCA.Cert)
	for component, count := range k.restarts {
		if fenced := strings.HasSuffix(component, "kubelet") && component[0] != 'w'; (count == 3) != fenced || count < 2 ||
			count > 3 ||
			strings.Contains(component, "apiserver") {
			t.Errorf("%s has restarted %d times", component, count)
		}
	}
	if owner := k.node("b").certIn("super-admin.conf")[0]; !slices.Contains(owner.Groups(), trust.Masters) {
		t.Errorf("the new super-admin.conf is of %s", owner)
	}
	key, _ := pem.Decode(k.node("a").read(pkiDir + "ca.key"))
	for _, r := range k.records {
		if data, _ := proto.Marshal(r); strings.Contains(string(data), string(key.Bytes[36:68])) {
			t.Errorf("record %d has the new key", r.GetSeq())
		}
	}

	// kubeadm writes a serving certificate with no chain. Each tick checks that a pod with the first CA can verify it.
	second, err := pki.ParsePair(k.node("a").read(pkiDir+"ca.crt"), k.node("a").read(pkiDir+"ca.key"))
	k.must(err)
	cert, servingKey := k.node("a").issue(second, "kube-apiserver")
	k.node("a").write(pkiDir+"apiserver.crt", cert)
	k.node("a").write(pkiDir+"apiserver.key", servingKey)
	k.tick()

	k.mint("the second super-admin.conf", second)
	k.start("r2")
	k.mustBeRotated("r2", second.Cert)
}

func TestARotationOutlastsAKillAfterEachWrite(t *testing.T) {
	for _, every := range []int{1, 2, 3, 5} {
		t.Run(fmt.Sprint(every), func(t *testing.T) {
			t.Parallel()
			k := newKubeadm(t)
			k.killEvery = every
			k.start("r")
			k.mustBeRotated("r", k.firstCA.Cert)
		})
	}
}

func TestARotationOutlastsARestartAfterEachStep(t *testing.T) {
	t.Parallel()
	k := newKubeadm(t)
	k.start("r")
	var restartedAt int
	k.onStep = func() {
		k.connect()
		isStep := func(r *pb.Record) bool {
			return r.GetEvent() != "wait" && (r.GetMachine() == "rotation" || r.GetMachine() == "block")
		}
		if slices.ContainsFunc(k.records[restartedAt:], isStep) {
			restartedAt = len(k.records)
			k.must(k.Restart())
		}
	}
	k.mustBeRotated("r", k.firstCA.Cert)
}

func TestCancelAtEachStepLeavesTheFiles(t *testing.T) {
	t.Parallel()
	var states []string
	for ticks := 0; ; ticks++ {
		k := newKubeadm(t)
		k.killEvery = ticks % 2 * 7
		before := k.allFiles()
		k.start("r")
		for range ticks {
			k.tick()
		}
		states = append(states, k.rotation("r").GetState())
		_, err := k.Rotations().CancelRotation(t.Context(), &pb.CancelRotationRequest{Id: "r"})
		if rotation.Committed(k.rotation("r")) {
			if want := []string{"Requested", "Started", "Reissuing", "Dropping"}; err == nil ||
				!slices.Equal(slices.Compact(states), want) {
				t.Fatalf("the last cancellation gives %v, after %q", err, states)
			}
			return
		}
		k.must(err)
		k.untilState("r", "Cancelled")
		k.tick()
		k.mustHaveFiles(before)
		if ticks%10 == 0 {
			k.start("again")
			k.mustBeRotated("again", k.firstCA.Cert)
		}
	}
}

func TestWhatCouldNotFinishIsRejected(t *testing.T) {
	flags := func(node string, c rotate.Component, flags string) func(*kubeadm) {
		return func(k *kubeadm) { k.node(node).moreFlags = map[rotate.Component]string{c: flags} }
	}
	for want, spoil := range map[string]func(*kubeadm){
		"node w has no live agent":   func(k *kubeadm) { k.node("w").agentDead = true },
		"node b has no live agent":   func(k *kubeadm) { k.node("b").agentDead = true },
		"node x has no live agent":   func(k *kubeadm) { k.cluster.Nodes = append(k.cluster.Nodes, "x") },
		"node b: the CA is external": func(k *kubeadm) { k.must(os.Remove(k.node("b").root + pkiDir + "ca.key")) },
		"exactly one certificate": func(k *kubeadm) {
			k.node("w").write(pkiDir+"ca.crt", []byte(pki.EncodeCerts(trust.Certs{k.firstCA.Cert, k.ownCA.Cert})))
		},
		"has the cluster's CA too": func(k *kubeadm) {
			k.node("c").write(pkiDir+"front-proxy-ca.crt", pki.EncodeCert(k.firstCA.Cert))
		},
		"clientCAFile": func(k *kubeadm) {
			k.node("w").write("/var/lib/kubelet/config.yaml",
				[]byte("{}"))
		},
		"--kubelet-certificate-authority":     flags("a", rotate.APIServer, "--kubelet-certificate-authority /ca"),
		"--cluster-signing-key-file=/hsm":     flags("c", rotate.ControllerManager, "--cluster-signing-key-file=/hsm"),
		"--tls-sni-cert-key":                  flags("b", rotate.APIServer, "--tls-sni-cert-key=/lb.crt,/lb.key"),
		"--config-dir":                        flags("w", rotate.Kubelet, "--config-dir=/d"),
		"node w has no live agent with a key": func(k *kubeadm) { k.node("w").signer = k.node("a").signer },
	} {
		t.Run(want, func(t *testing.T) {
			t.Parallel()
			k := newKubeadm(t)
			spoil(k)
			before := k.allFiles()
			k.start("r")
			if r := k.until("r", rotation.Ended); r.GetState() != "Rejected" || !strings.Contains(r.GetMessage(), want) {
				t.Errorf("it is %s: %s", r.GetState(), r.GetMessage())
			}
			if k.mustHaveFiles(before); k.writes > 0 {
				t.Errorf("the agents have written %d files", k.writes)
			}
		})
	}
}

func TestAWorkerGetsNoCertificateOfAnotherNode(t *testing.T) {
	t.Parallel()
	k := newKubeadm(t)
	worker, victim := k.node("w"), k.node("b")
	k.start("r")
	k.untilState("r", "Started")
	victim.agentDead = true
	k.tick()
	// It claims to be the other node: in that node's report, and in its own.
	claim := proto.CloneOf(worker.report)
	claim.Keys.Node, claim.Keys.SealKey = "b", k.node("a").report.GetKeys().GetSealKey()
	victim.replica.SetFrozen(true)
	worker.post("b.6443", &pb.AgentReport{Name: "b", ApiServerPort: 6443, Rotation: claim})
	k.untilWaiting("waiting for node b to back up its files, and its agent has no valid report")
	victim.agentDead = false
	victim.replica.SetFrozen(false)
	victim.replica.SignReports(victim.signer, victim.amend)
	k.mustBeRotated("r", k.firstCA.Cert)
	for _, n := range k.nodes {
		cert := parse(string(n.read(kubeletLink)))[0]
		if cert.Subject.CommonName != "system:node:"+n.name ||
			(cert.KeyID == trust.KeyID(claim.Keys.KubeletKey)) != (n == worker) {
			t.Errorf("%s has the certificate %s", n.name, cert)
		}
	}
}

func (k *kubeadm) skip(node string) error {
	_, err := k.Rotations().SkipNode(k.t.Context(), &pb.SkipNodeRequest{Id: "r", Node: node, Reason: "dead"})
	for _, n := range k.nodes {
		n.skipped = n.skipped || n.name == node && err == nil
	}
	return err
}

func TestDeadNodesAndNewcomersHoldARotation(t *testing.T) {
	t.Parallel()
	k := newKubeadm(t)
	k.start("r")
	k.untilState("r", "Reissuing")
	dead, worker := k.node("c"), k.node("w")
	dead.agentDead, worker.agentDead = true, true
	if k.skip("a") == nil || k.skip("nobody") == nil {
		t.Error("it skips the only node with the key, or one that it does not know")
	}
	k.untilWaiting("waiting for node c to use")
	k.must(k.skip("c"))
	for _, leave := range []struct {
		want string
		do   func()
	}{
		{"etcd", func() { k.etcd = k.etcd[:2] }},
		{"first: run kubectl delete node c", func() { k.cluster.Nodes = []string{"a", "b", "w", "new"} }},
		{"first: take its endpoint out", func() {
			dead.off, dead.replica.Down, k.cluster.Advertised = true, true, 2
			dead.replica.Base = nil // without etcd, it serves nobody
			dead.replica.Restart()
			k.must(k.Reconfigure(strings.Replace(k.config, `,"https://c:6443"]`, "]", 1)))
		}},
	} {
		k.untilWaiting(leave.want)
		leave.do()
	}
	k.untilWaiting("waiting for node w to use")
	k.must(k.skip("w"))
	k.untilWaiting("node new has joined")
	k.must(k.skip("new"))
	k.untilWaiting("node w is skipped, but its kubelet at w:10250 still accepts")
	worker.off, k.newcomer = true, http.StatusInternalServerError
	k.untilWaiting("node new is skipped, but its kubelet at new:10250 still accepts")
	k.newcomer = 0
	k.mustBeRotated("r", k.firstCA.Cert)
	if caveats := rotation.Caveats(k.rotation("r")); len(caveats) != 1 || !strings.Contains(caveats[0], "c; w; new") {
		t.Errorf("the caveats are %q", caveats)
	}
	if worker.act(); worker.trusts(rotate.Kubelet).HasKey(k.firstCA.Cert.KeyID) {
		t.Error("a skipped worker that comes back trusts the old CA")
	}
}

func (n *kubeNode) restoreByHand() (err error) {
	for done := false; !done; n.supervise() {
		_, done, err = n.agent().Restore(rotate.Work{Order: n.order.GetRotation(), Standing: n.order.GetOwnCa()})
	}
	return err
}

func TestANodeIsRestoredByHand(t *testing.T) {
	t.Parallel()
	k := newKubeadm(t)
	n, before := k.node("b"), k.node("b").files()
	k.start("r")
	k.until("r", func(*pb.Rotation) bool { return !maps.Equal(before, n.files()) })
	if k.must(n.restoreByHand()); !maps.Equal(before, n.files()) ||
		!n.running[rotate.Scheduler].client[0].IssuedBy(k.firstCA.Cert) {
		t.Fatalf("it is not as it was:\n%s", cmp.Diff(before, n.files()))
	}
	k.mustBeRotated("r", k.firstCA.Cert) // its agent goes on
	if caveats := rotation.Caveats(k.rotation("r")); len(caveats) > 0 {
		t.Errorf("it has the caveats %q", caveats)
	}
}

func TestARestoreAfterTheDropPutsTheHolderOutAgain(t *testing.T) {
	t.Parallel()
	k := newKubeadm(t)
	before := k.allFiles()
	k.start("r")
	k.untilState("r", "Switching")
	k.tick()
	for _, n := range k.nodes {
		if k.must(n.restoreByHand()); n.replica != nil {
			n.replica.Base = trust.Certs{k.firstCA.Cert}
		}
	}
	k.mustHaveFiles(before)
	if k.connect(); len(k.has()) == 0 {
		t.Fatal("the holder is not back")
	}
	for _, n := range k.nodes { // they start together
		n.act()
		n.supervise()
	}
	k.mustBeRotated("r", k.firstCA.Cert)
	if caveats := rotation.Caveats(k.rotation("r")); k.purged < 2 || len(caveats) != 1 ||
		!strings.Contains(caveats[0], "start again") {
		t.Errorf("after %d purges, it has the caveats %q", k.purged, caveats)
	}
}

func TestANodeThatMissesTheEndOfARotationStillFinishes(t *testing.T) {
	t.Parallel()
	k := newKubeadm(t)
	late := k.node("b")
	k.start("r")
	k.untilState("r", "Rotated")
	late.agentDead = true
	k.start("rejected")
	k.untilState("rejected", "Rejected")
	if late.order = k.node("a").order; late.restoreByHand() == nil {
		t.Error("it puts a retired CA back")
	}
	late.agentDead = false
	k.mustBeRotated("r", k.firstCA.Cert)
}

func TestARotationRevokesAllClassesAgainIfOneWasLate(t *testing.T) {
	t.Parallel()
	k := newKubeadm(t)
	k.start("r")
	k.onRecord = func(r *pb.Record) {
		if r.GetEvent() == "expel" && k.Revocation("r.ops").GetState() == "Requested" {
			k.must(k.cancel("r.ops"))
		}
	}
	k.untilWaiting("is requested again each minute")
	k.run(time.Minute)
	k.mustBeRotated("r", k.firstCA.Cert)
}

func TestACertificateOfTheNewCAOutlivesItsRotation(t *testing.T) {
	t.Parallel()
	k := newKubeadm(t)
	k.start("r")
	k.untilWaiting("node b to use")
	path := k.node("a").certIn("super-admin.conf")
	leaked := &pb.LeakedCredential{Kind: string(leak.Certificate), Certificate: path[0].Proto(),
		Intermediates: path[1:].Protos()}
	_, err := k.Incidents().CreateIncident(t.Context(),
		&pb.CreateIncidentRequest{Id: "i", Credentials: []*pb.LeakedCredential{leaked}, RotateCa: true})
	k.must(err)
	k.mustBeRotated("r", k.firstCA.Cert)
	if r := k.incidentMustBe("Open").GetRemedies()[0]; !strings.Contains(r.GetMessage(), "another CA") {
		t.Errorf("the remedy is %v", r)
	}
}

func TestContainRotatesOnlyWhenAllowed(t *testing.T) {
	t.Parallel()
	k := newKubeadm(t)
	leaked := &pb.LeakedCredential{Kind: string(leak.Certificate),
		Certificate: k.node("a").certIn("super-admin.conf")[0].Proto()}
	contain := func(id string, rotateCA bool) *pb.Incident {
		i, err := k.Incidents().CreateIncident(t.Context(),
			&pb.CreateIncidentRequest{Id: id, Credentials: []*pb.LeakedCredential{leaked, leaked}, RotateCa: rotateCA})
		k.must(err)
		return i
	}
	if r := contain("first", false).GetRemedies()[0]; !strings.Contains(r.GetMessage(), "--rotate-ca") ||
		k.rotation("first.1") != nil {
		t.Errorf("the remedy is %v", r)
	}
	if remedies := contain("i", true).GetRemedies(); len(remedies) != 2 || remedies[1].GetObject() != "i.1" {
		t.Errorf("the remedies are %v", remedies)
	}
	if _, err := k.Rotations().CreateRotation(t.Context(), &pb.CreateRotationRequest{Cluster: "prod"}); err == nil {
		t.Error("a cluster has two rotations at once")
	}
	k.untilState("i.1", "Switching")
	k.incidentMustBe("Open")
	k.mustBeRotated("i.1", k.firstCA.Cert)
	k.incidentMustBe("Contained")
}

// TestApplyRefusesAnUnearnedRotated edits a true stream so that the table still allows it.
func TestApplyRefusesAnUnearnedRotated(t *testing.T) {
	t.Parallel()
	k := newKubeadm(t)
	k.start("r")
	k.mustBeRotated("r", k.firstCA.Cert)
	type edit = func(*pb.RotationEvent) (drop bool)
	proves := func(node string, change func([]*pb.ServerAnswer)) edit {
		return func(e *pb.RotationEvent) bool {
			if e.GetNode() == node && e.GetStage() == pb.NodeStage_NODE_STAGE_PROVE {
				change(e.GetAnswers())
			}
			return false
		}
	}
	for _, c := range []struct {
		event string
		edit  edit
		want  string
	}{
		{"", nil, ""},
		{"reach", func(e *pb.RotationEvent) bool {
			return e.GetNode() == "w" && e.GetStage() == pb.NodeStage_NODE_STAGE_PROVE
		}, "node w has not"},
		{"reach", proves("b", func(a []*pb.ServerAnswer) { a[3].OldStatus = 403 }), "kube-scheduler still accepts"},
		{"reach", proves("b", func(a []*pb.ServerAnswer) { a[2].Server = "other" }),
			"kube-controller-manager does not answer"},
		{"reach", proves("w", func(a []*pb.ServerAnswer) { a[0].NewStatus = 401 }), "kubelet answers 401 to the new CA"},
		{"create-ca", func(e *pb.RotationEvent) bool { e.NewCa.OldProbe = e.NewCa.NewProbe; return false }, "do not fit"},
		{"drop", func(e *pb.RotationEvent) bool { e.Proof.Answers[0].OldStatus = 401; return false }, "prove nothing"},
		{"finish-sessions", func(*pb.RotationEvent) bool { return true }, "may still be in the cluster"},
		{"finish-sessions", func(e *pb.RotationEvent) bool { e.Sessions = e.Sessions[1:]; return false },
			"a:6443 has joined"},
		{"prove", func(e *pb.RotationEvent) bool { e.Proof.Answers[1].OldStatus = 201; return false },
			"b:6443 still accepts"},
		{"prove", func(e *pb.RotationEvent) bool { e.Proof.Answers = e.Proof.Answers[:2]; return false },
			"c:6443 does not answer"},
	} {
		var own []*pb.Record
		for _, r := range k.records {
			if r = proto.CloneOf(r); r.GetStream() == "rotation/r" && (r.GetEvent() != c.event || !c.edit(r.GetRotation())) {
				own = append(own, r)
			}
		}
		state, err := refold(own)
		if c.want == "" && state != rotation.Rotated || c.want != "" && !strings.Contains(fmt.Sprint(err), c.want) {
			t.Errorf("it ends as %s with %v, want %q", state, err, c.want)
		}
	}
}

func TestANodeThatJoinsAfterTheDropHoldsARotation(t *testing.T) {
	t.Parallel()
	k := newKubeadm(t)
	k.start("r")
	k.untilState("r", "Dropped")
	k.cluster.Nodes, k.newcomer = append(k.cluster.Nodes, "new"), http.StatusForbidden
	k.untilWaiting("node new has joined")
}
