package machine

import (
	"cmp"
	"crypto/tls"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/mod/sumdb/note"
	"google.golang.org/protobuf/proto"

	"github.com/purser/purser/adapters/fake"
	"github.com/purser/purser/adapters/orders"
	"github.com/purser/purser/adapters/pki"
	"github.com/purser/purser/agent/rotate"
	"github.com/purser/purser/fsm/rotation"
	"github.com/purser/purser/fsm/trust"
	pb "github.com/purser/purser/proto/purser/v1"
)

// kubeadm is a cluster of three control plane nodes and a worker, with the holder of a super-admin.conf in it.
type kubeadm struct {
	*holder
	firstCA  pki.Pair
	nodes    []*kubeNode
	etcd     []string
	pids     int
	restarts map[string]int
	// newcomer is the answer of the kubelet of the node "new".
	newcomer int32
	// purged counts the purges that no holder could follow with a CSR.
	purged int
	// purge is what a purge does to the holders.
	purge func()
	// An agent is killed after every so many writes, if that is not 0.
	killEvery, writes int
	// agentsLast keeps each agent's process until it is killed.
	agentsLast bool
	// verified remembers whether a chain leads to some roots.
	verified map[string]bool
}

const reportsName = total + trust.ReportsSuffix

func inBase64(data []byte) string { return base64.StdEncoding.EncodeToString(data) }

// agentKeys returns a key for each agent, and their part of the cluster's config. w is a worker.
func agentKeys(t *testing.T, names ...string) (signers []note.Signer, config string) {
	config, entropy := "    agents:\n", fake.NewEntropy(1<<41)
	for _, name := range names {
		private, public, err := note.GenerateKey(entropy, "purser-agent")
		signer, signerErr := note.NewSigner(private)
		if err := errors.Join(err, signerErr); err != nil {
			t.Fatal(err)
		}
		signers = append(signers, signer)
		config += fmt.Sprintf("      - {name: %s, key: %q, endpoint: \"https://%[1]s:6443\"}\n", name, public)
	}
	return signers, strings.Replace(config, `, endpoint: "https://w:6443"`, "", 1)
}

func newKubeadm(t *testing.T) *kubeadm {
	k := installKubeadm(t, 1)
	k.run(time.Second)
	k.mint("super-admin.conf", k.firstCA)
	k.connect()
	k.onStep = k.connect
	if len(k.has()) < 12 {
		t.Fatalf("the holder should have a session, its certificate and two leaves on each replica, and has %q", k.has())
	}
	return k
}

// installKubeadm returns a cluster whose holder has nothing yet. It adds more to the config.
func installKubeadm(t *testing.T, seed uint64, more ...string) *kubeadm {
	k := &kubeadm{etcd: []string{"a", "b", "c"}, restarts: map[string]int{}, verified: map[string]bool{}}
	k.purge = func() {}
	names := []string{"a", "b", "c", "w"}
	signers, config := agentKeys(t, names...)
	for i, name := range names {
		k.nodes = append(k.nodes, &kubeNode{
			kubeadm: k, name: name, root: t.TempDir(), signer: signers[i], running: map[rotate.Component]process{},
		})
	}
	w := newWorld(t, managed, seed, append([]string{config}, more...)...)
	w.moveIn(3)
	k.holder, k.firstCA = w.newHolder(""), w.newCA("kubernetes")
	w.cluster.Nodes = []string{"a", "b", "c", "w"}
	w.cluster.Kubelets = func(address string, client *tls.Certificate) int32 {
		if address == "new:10250" {
			return k.newcomer
		}
		return k.node(strings.TrimSuffix(address, ":10250")).answer(rotate.Kubelet, chainIn(client))
	}
	for i, n := range k.nodes {
		if i < 3 {
			n.replica = w.cluster.Replicas()[i]
			n.replica.Base = trust.Certs{k.firstCA.Cert}
			n.replica.SignReports(n.signer, n.amend)
		}
		n.install(k.firstCA)
		n.supervise()
	}
	return k
}

func (k *kubeadm) node(name string) *kubeNode {
	return k.nodes[slices.IndexFunc(k.nodes, func(n *kubeNode) bool { return n.name == name })]
}

func (k *kubeadm) onPurge() {
	if ways := k.has(); len(ways) > 0 {
		k.broke("the CSRs are purged while the holder has %q", ways)
	}
	for _, n := range k.nodes {
		if !n.off && n.trusts(rotate.Kubelet).HasKey(k.firstCA.Cert.KeyID) {
			k.broke("the CSRs are purged while the kubelet of %s trusts the old CA", n.name)
		}
	}
	k.purge()
	k.purged++
}

func (k *kubeadm) onWrite(n *kubeNode, path string) (kill bool) {
	if path == pkiDir+"ca.key" && k.purged == 0 {
		k.broke("%s may sign with the new CA before the purge", n.name)
	}
	k.writes++
	return k.killEvery > 0 && k.writes%k.killEvery == 0
}

func (n *kubeNode) amend(report *pb.AgentReport) {
	report.Survey, report.Rotation, report.Order = n.survey, n.report, n.order.GetCounter()
	report.User = trust.ServiceAccountPrefix + "prod:purser-agent"
	report.CannotRestartKubelet, report.RestartedKubelets = new(""), n.restartedKubelets
}

// restartKubelet carries out the order's requests, which a block makes.
func (n *kubeNode) restartKubelet() {
	for _, request := range n.order.GetRestartKubelets() {
		if strings.HasPrefix(request.GetAgent(), n.name+".") && !slices.Contains(n.restartedKubelets, request.GetId()) {
			n.restartedKubelets = append(n.restartedKubelets, request.GetId())
			delete(n.running, rotate.Kubelet)
			n.supervise()
		}
	}
}

// act is one turn of the node's agent.
func (n *kubeNode) act() {
	defer func() {
		if killed := recover(); killed != nil && killed != errKilled { //nolint:errorlint // it is that very value
			panic(killed)
		}
	}()
	n.order = cmp.Or(n.replica, n.nodes[0].replica).RunAgent()
	n.restartKubelet()
	order, standing := n.order.GetRotation(), n.order.GetOwnCa()
	if n.replica != nil {
		n.replica.Base = slices.Concat(rotate.Trusted(n.certsAt(pkiDir+"ca.crt"), standing), n.strays[n.replica])
	}
	if n.survey = nil; order.GetStage() == pb.NodeStage_NODE_STAGE_CHECK {
		n.survey = n.agent().Survey(n.t.Context(), agentCAFile)
	}
	grant := orders.GrantIn(n.cluster.ConfigMap(reportsName), order.GetHelper())
	report, err := n.agent().Act(n.t.Context(), rotate.Work{Order: order, Standing: standing, Grant: grant})
	n.must(err)
	if n.report = proto.CloneOf(report); n.replica != nil {
		n.replica.RunAgent()
		return
	}
	own := &pb.AgentReport{Name: n.name}
	n.amend(own)
	n.post(n.name+".0", own)
}

// post writes a report that the node's key has signed.
func (n *kubeNode) post(id string, report *pb.AgentReport) {
	text, err := orders.SignReport(report, n.signer)
	n.must(err)
	if data := n.cluster.ConfigMap(reportsName); data[id] != text {
		data[id] = text
		n.cluster.SetConfigMap(reportsName, data)
	}
}

// tick gives each node and Purser a turn, and checks that the cluster works.
func (k *kubeadm) tick() {
	for _, n := range k.nodes {
		if !n.agentDead {
			n.act()
		}
		n.supervise()
	}
	k.checkNodes()
	k.run(time.Second)
}

// checkNodes fails unless all nodes work with each other, apart from those that a person has given up.
func (k *kubeadm) checkNodes() {
	present := slices.DeleteFunc(slices.Clone(k.nodes), func(n *kubeNode) bool { return n.skipped })
	for _, n := range present {
		n.check(present)
	}
}

func (k *kubeadm) start(id string) {
	k.t.Helper()
	_, err := k.Rotations().CreateRotation(k.t.Context(), &pb.CreateRotationRequest{Id: id, Cluster: "prod"})
	k.must(err)
}

func (k *kubeadm) rotation(id string) *pb.Rotation {
	r, _ := k.State(rotation.Machine.Stream(id)).(*pb.Rotation)
	return r
}

func (k *kubeadm) until(id string, done func(*pb.Rotation) bool) *pb.Rotation {
	k.t.Helper()
	for range 300 {
		if done(k.rotation(id)) {
			return k.rotation(id)
		}
		k.tick()
	}
	k.t.Fatalf("%s is %s: %s%s", id, k.rotation(id).GetState(), k.rotation(id).GetMessage(), k.rotation(id).GetWait())
	return nil
}

func (k *kubeadm) untilState(id, state string) *pb.Rotation {
	k.t.Helper()
	return k.until(id, func(r *pb.Rotation) bool { return r.GetState() == state })
}

func (k *kubeadm) untilWaiting(text string) {
	k.t.Helper()
	k.until("r", func(r *pb.Rotation) bool { return strings.Contains(r.GetWait().GetMessage(), text) })
}

// mustBeRotated looks at what the servers trust, and not at what they were asked.
func (k *kubeadm) mustBeRotated(id string, old *trust.Cert) {
	k.t.Helper()
	skipped := rotation.Skipped(k.untilState(id, "Rotated"))
	if ways := k.has(); len(ways) > 0 && len(skipped) == 0 {
		k.t.Fatalf("the holder has %q", ways)
	}
	for range 6 { // an agent that is killed after each write needs so many
		k.tick()
	}
	for _, n := range k.nodes {
		if slices.Contains(skipped, n.name) {
			continue
		}
		for c := range n.running {
			if n.trusts(c).HasKey(old.KeyID) || n.answer(c, k.nodes[0].certIn("super-admin.conf")[:1]) != http.StatusForbidden {
				k.t.Errorf("the %s of %s trusts the old CA, or refuses the new one", c, n.name)
			}
		}
		if _, err := pki.ParsePair(n.read(pkiDir+"ca.crt"), n.read(pkiDir+"ca.key")); (err == nil) != (n.replica != nil) {
			k.t.Errorf("the CA's key on %s: %v", n.name, err)
		}
		if len(parse(string(n.read(kubeletLink)))) != 1 || n.running[rotate.Kubelet].clientCAFile != pkiDir+"ca.crt" {
			k.t.Errorf("the kubelet of %s still has the cross-certificate, or not kubeadm's client CA file", n.name)
		}
		if n.read(rotate.StateDir+"/rotation.json") != nil {
			k.t.Errorf("%s still has its backup", n.name)
		}
	}
	k.checkReplay()
}
