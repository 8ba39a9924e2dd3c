package orders_test

import (
	"crypto/ed25519"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/base64"
	"encoding/json"
	"errors"
	"math/big"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"golang.org/x/mod/sumdb/note"
	"google.golang.org/protobuf/proto"

	"github.com/purser/purser/adapters/orders"
	"github.com/purser/purser/adapters/pki"
	"github.com/purser/purser/adapters/redact"
	"github.com/purser/purser/fsm/trust"
	pb "github.com/purser/purser/proto/purser/v1"
)

func must(t testing.TB, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

// seededKey and seededCA are the same in each process, since a fuzzer's workers share their inputs.
func seededKey(t testing.TB, seed byte) key {
	private, public, err := note.GenerateKey(rand.NewChaCha8([32]byte{seed}), "purser")
	signer, signerErr := note.NewSigner(private)
	must(t, err, signerErr)
	return key{signer, public}
}

func seededCA(t testing.TB, seed byte) *trust.Cert {
	private := ed25519.NewKeyFromSeed(slices.Repeat([]byte{seed}, ed25519.SeedSize))
	template := &x509.Certificate{
		SerialNumber: big.NewInt(1), Subject: pkix.Name{CommonName: "ca"}, IsCA: true, BasicConstraintsValid: true,
	}
	der, err := x509.CreateCertificate(nil, template, template, private.Public(), private)
	ca, parseErr := trust.ParseCert(der)
	must(t, err, parseErr)
	return ca
}

func signText(t testing.TB, text string, signers ...note.Signer) string {
	signed, err := note.Sign(&note.Note{Text: text}, signers...)
	must(t, err)
	return string(signed)
}

func marshal(t testing.TB, m proto.Message) []byte {
	data, err := proto.Marshal(m)
	must(t, err)
	return data
}

// FuzzOrder offers an agent any text as its order file, and any bytes as a message that Purser's key has signed.
func FuzzOrder(f *testing.F) {
	ours, next, theirs := seededKey(f, 1), seededKey(f, 2), seededKey(f, 3)
	listed, unlisted := seededCA(f, 1), seededCA(f, 2)
	order := func(cluster string, counter uint64, named key) *pb.Order {
		return &pb.Order{
			Cluster: cluster, Counter: counter, Key: named.public, Cas: []string{listed.Fingerprint},
			EndSessions: []*pb.SessionRequest{{Id: "a"}, {Id: "b", Agent: "node.6443"}},
			Denials:     []*pb.Denial{{Block: "b", Target: &pb.BlockTarget{User: "alice"}}},
		}
	}
	first := signText(f, orders.Text(order("prod", 5, ours)), ours)
	later, handOver := order("prod", 9, ours), order("prod", 10, next)
	for _, seed := range []struct {
		order   *pb.Order
		signers []note.Signer
	}{
		{later, []note.Signer{ours}}, {handOver, []note.Signer{next, ours}}, {handOver, []note.Signer{next}},
		{order("prod", 4, ours), []note.Signer{ours}}, {order("dev", 11, ours), []note.Signer{ours}},
		{order("prod", 12, theirs), []note.Signer{theirs}}, {order("prod", 13, ours), []note.Signer{theirs}},
	} {
		file := orders.File(signText(f, orders.Text(seed.order), seed.signers...), trust.Certs{listed, unlisted})
		f.Add([]byte(file), false)
		f.Add([]byte("\uFEFF"+strings.ReplaceAll(file, "\n", "\r\n")), false)
		f.Add(marshal(f, seed.order), true)
		for _, end := range []string{"\r\n", "  \n", "\n\t"} {
			want, _ := orders.SplitFile(file)
			if signed, cas := orders.SplitFile(strings.ReplaceAll(file, "\n", end)); signed != want || len(cas) != 2 {
				f.Errorf("with lines that end in %q, the order is %q, with the CAs %s", end, signed, cas)
			}
		}
	}
	f.Fuzz(func(t *testing.T, data []byte, isMessage bool) {
		var agent orders.Follower
		must(t, agent.Offer(first, trust.Certs{listed}))
		before, genuine := agent, []*pb.Order{agent.Order(), later, handOver}
		signed, cas := orders.SplitFile(string(data))
		valid := false
		if isMessage {
			signed = signText(t, "purser order v1\n"+base64.StdEncoding.EncodeToString(data)+"\n", ours)
			message := &pb.Order{}
			valid = proto.Unmarshal(data, message) == nil && message.GetKey() == ours.public &&
				message.GetCluster() == "prod" && message.GetCounter() > 5
			genuine, cas = append(genuine, message), trust.Certs{listed, unlisted}
		}
		if err := agent.Offer(signed, cas); err != nil {
			if valid || !reflect.DeepEqual(agent, before) {
				t.Fatalf("an order is refused that is valid (%t), or that has changed the agent: %v", valid, err)
			}
			return
		}
		taken := agent.Order()
		if !slices.ContainsFunc(genuine, func(o *pb.Order) bool { return proto.Equal(o, taken) }) ||
			taken.GetCluster() != "prod" || agent.Key != taken.GetKey() || signed != first && taken.GetCounter() <= 5 {
			t.Fatalf("the agent has taken %v", taken)
		}
		trusted, damaged := pki.ParseBundle(agent.CAs)
		if damaged > 0 || slices.ContainsFunc(trusted, func(ca *trust.Cert) bool {
			return !slices.Contains(taken.GetCas(), ca.Fingerprint)
		}) {
			t.Fatal("the agent trusts a CA that the order does not list")
		}
		agent.NoteEnded(agent.Requests("node.6443"))
		var restarted orders.Follower
		saved, err := json.Marshal(agent)
		must(t, err, json.Unmarshal(saved, &restarted))
		if !reflect.DeepEqual(restarted, agent) || len(restarted.Requests("node.6443")) > 0 {
			t.Fatal("a restart changes what the agent knows, or ends sessions again")
		}
		if signed != first && agent.Offer(first, nil) == nil {
			t.Fatal("the agent takes a replay of the first order")
		}
	})
}

// FuzzReport stores any text under any id in the reports' ConfigMap, or any bytes as an unsigned report.
func FuzzReport(f *testing.F) {
	node, other := seededKey(f, 1), seededKey(f, 2)
	configured := []trust.AgentSpec{{Name: "node", Key: node.public}, {Name: "keyless"}}
	report := func(name, problem string) *pb.AgentReport {
		return &pb.AgentReport{
			Name: name, ApiServerPort: 6443, Hosts: []string{name, "192.0.2.1"}, Order: 7, Error: problem,
			EndedSessions: []string{"a"}, Rotation: &pb.RotationReport{Grant: &pb.NodeGrant{}},
		}
	}
	genuine := report("node", "")
	for _, seed := range []struct {
		report *pb.AgentReport
		signer note.Signer
	}{
		{genuine, node}, {report("node", "forged"), other}, {report("node", "unsigned"), nil},
		{report("keyless", "-----BEGIN EC PRIVATE KEY-----\n"+strings.Repeat("A", 99)), nil},
	} {
		text, err := orders.SignReport(seed.report, seed.signer)
		must(f, err)
		id := orders.AgentID(seed.report.GetName(), 6443)
		f.Add(id, []byte(text), false)
		f.Add("node.1", []byte(text), false)
		f.Add(id, marshal(f, seed.report), true)
	}
	f.Fuzz(func(t *testing.T, id string, data []byte, isMessage bool) {
		text := string(data)
		if isMessage {
			text = "purser agent report v1\n" + base64.StdEncoding.EncodeToString(data) + "\n"
		}
		stored := map[string]string{id: text}
		if own := orders.OwnReport(text, node); own != nil && !proto.Equal(own, genuine) {
			t.Fatalf("the node takes %v for its own report", own)
		}
		if orders.GrantIn(stored, "node") != nil && !strings.HasPrefix(id, "node.") {
			t.Fatalf("the report of %q counts as the node's", id)
		}
		agents := orders.ReadReports(stored, configured)
		if id == "node.6443" && len(agents) != 1 {
			t.Fatal("a configured agent's report is neither taken nor called forged")
		}
		for _, agent := range agents {
			if agent.Authenticated && (id != "node.6443" || !proto.Equal(agent.AgentReport, genuine)) {
				t.Fatalf("%q is authenticated with %v", id, agent.AgentReport)
			}
			if keyed := agent.GetName() == "node"; agent.ID != id || keyed != (agent.Authenticated != agent.Forged) {
				t.Fatalf("%q gives %+v", id, agent)
			}
			// The report goes into the event log.
			problem := agent.GetError()
			if len(marshal(t, agent.AgentReport)) > 20<<10 || !utf8.ValidString(problem) ||
				strings.Count(redact.Message(problem), "[redacted]") > strings.Count(problem, "[redacted]") {
				t.Fatalf("the report is too large, or has a secret: %q", problem)
			}
		}
	})
}
