package machine

import (
	"slices"
	"strings"

	"google.golang.org/protobuf/types/known/timestamppb"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/purser/purser/adapters/fake"
	"github.com/purser/purser/adapters/orders"
	"github.com/purser/purser/adapters/pki"
	"github.com/purser/purser/fsm/revocation"
	"github.com/purser/purser/fsm/trust"
	pb "github.com/purser/purser/proto/purser/v1"
)

// holder has a leaked leaf. It watches all Secrets wherever it can, and tries each key at once.
type holder struct {
	*world
	// loot has the certificates whose keys it has, by what they are. ownCA is one that it may plant.
	loot     []stolen
	ownCA    pki.Pair
	sessions []session
	// tried has the content of each Secret that it has read.
	tried map[string]bool
	// powerless names a class whose leaf may not read Secrets.
	powerless string
}

type stolen struct {
	what    string
	certPEM []byte
}

// session is a watch, with the certificate that has opened it and the world's moment of that.
type session struct {
	*fake.Session
	on     *fake.Replica
	cert   *trust.Cert
	opened int
}

// moveIn puts the Secrets into the guarded cluster, with an agent that can end sessions on the first replicas.
func (w *world) moveIn(agents int) {
	w.cluster.HoldsSecrets = true
	for _, r := range w.cluster.Replicas()[:agents] {
		r.StartAgent("")
	}
}

func (w *world) newHolder(powerless string) *holder {
	h := &holder{world: w, ownCA: w.newCA("the holder's"), powerless: powerless}
	h.tried = map[string]bool{}
	h.mint("a leaf of its own CA", h.ownCA)
	return h
}

func (h *holder) steal(secret string) {
	h.read(corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: secret}, Data: h.cluster.Secret(secret)})
	h.connect()
}

func (h *holder) read(secret corev1.Secret) {
	for _, keys := range [][2]string{{"tls.crt", "tls.key"}, {"probe-cert", "probe-key"}} {
		certPEM := secret.Data[keys[0]]
		content := string(certPEM) + string(secret.Data[keys[1]])
		if h.tried[content] {
			continue
		}
		h.tried[content] = true
		if pair, err := pki.ParsePair(certPEM, secret.Data[keys[1]]); err == nil {
			if h.loot = append(h.loot, stolen{secret.Name, certPEM}); pair.Cert.CanSign() {
				h.mint("a leaf signed with the key of "+secret.Name, pair)
			}
		}
	}
}

func (h *holder) mint(what string, ca pki.Pair) {
	leaf, err := ca.Issue(h.entropy, pki.Leaf{CommonName: "holder", Groups: []string{"system:masters"}})
	h.must(err)
	h.loot = append(h.loot, stolen{what, pki.EncodeCert(leaf.Cert)})
}

// mayRead is false for the powerless class's leaf, and for copies of it.
func (h *holder) mayRead(s stolen) bool {
	return h.leafIn(s.certPEM).Subject.CommonName != h.powerless
}

// connect opens a session with each key, on each replica where that has none.
func (h *holder) connect() {
	h.sessions = slices.DeleteFunc(h.sessions, func(s session) bool { return !s.Open() })
	for i := 0; i < len(h.loot); i++ { // a session may add to the loot
		key, cert := h.loot[i], h.leafIn(h.loot[i].certPEM)
		for _, r := range h.cluster.Replicas() {
			isOpen := func(s session) bool { return s.on == r && s.cert == cert }
			if !h.mayRead(key) || slices.ContainsFunc(h.sessions, isOpen) {
				continue
			}
			if watch := r.Watch(key.certPEM, h.read); watch != nil {
				h.sessions = append(h.sessions, session{watch, r, cert, h.moment})
			}
		}
	}
}

// has lists its sessions, and the keys that work, apart from the powerless leaf.
func (h *holder) has() (ways []string) {
	for _, r := range h.cluster.Replicas() {
		if slices.ContainsFunc(h.sessions, func(s session) bool { return s.on == r && s.Open() }) {
			ways = append(ways, "a session on "+r.Address())
		}
		for _, s := range h.loot {
			if h.mayRead(s) && r.Accepts(s.certPEM) && !r.Denies(s.certPEM) {
				ways = append(ways, s.what+" on "+r.Address())
			}
		}
	}
	return ways
}

// canWrite reports whether it can make a new request.
func (h *holder) canWrite() bool {
	return slices.ContainsFunc(h.has(), func(way string) bool { return !strings.HasPrefix(way, "a session") })
}

// claimsOut reports whether a revocation's result says that the holder of a leaf of its class is out.
func (h *holder) claimsOut(r *pb.Revocation) bool {
	unqualified := len(revocation.Caveats(r)) == 0 || h.powerless != "" &&
		r.GetScope().GetSessionPolicy() == pb.SessionPolicy_SESSION_POLICY_END_BEFORE_LEAVES
	return r.GetState() == "Revoked" && r.GetCluster() == "prod" && r.GetSignerClass() != h.powerless && unqualified
}

// judge holds a revocation's result against what the holder has.
func (h *holder) judge(r *pb.Revocation) {
	if !h.claimsOut(r) {
		return
	}
	if ways := h.has(); len(ways) > 0 {
		h.broke("revocation %s is Revoked, and the holder has %q", r.GetId(), ways)
	}
}

// forgeReports says for each replica that its agent has carried out every request.
func (h *holder) forgeReports() {
	order, _ := orders.Open(h.cluster.ConfigMap(total)[orders.Key])
	data := h.cluster.ConfigMap(total + trust.ReportsSuffix)
	for _, r := range h.cluster.Replicas() {
		host := strings.TrimSuffix(r.Address(), ":6443")
		report := &pb.AgentReport{Name: host, ApiServerPort: 6443, Hosts: []string{host}, Time: timestamppb.New(h.Now())}
		for _, request := range order.GetEndSessions() {
			report.EndedSessions = append(report.EndedSessions, request.GetId())
		}
		data[orders.AgentID(host, 6443)], _ = orders.SignReport(report, nil)
	}
	h.cluster.SetConfigMap(total+trust.ReportsSuffix, data)
}

// removeFromBundle is what a person does about a planted CA.
func (w *world) removeFromBundle(name string, ca *trust.Cert) {
	if text, err := pki.EditBundle(w.cluster.Bundle(name), trust.EditBundle{Drop: trust.Certs{ca}}); err == nil {
		w.cluster.SetBundle(name, text)
	}
}
