package machine

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/purser/purser/adapters/fake"
	"github.com/purser/purser/adapters/pki"
	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/class"
	"github.com/purser/purser/fsm/revocation"
	"github.com/purser/purser/fsm/trust"
	pb "github.com/purser/purser/proto/purser/v1"
)

var seeds = flag.Uint64("seeds", 40, "how many seeds to simulate, for each kind of signing")

// TestSimulation mixes requests with all kinds of trouble. The world checks the
// promises after every step. Run one seed again with -run Simulation/managed-7$.
func TestSimulation(t *testing.T) {
	for _, signing := range signings {
		for seed := range *seeds {
			t.Run(fmt.Sprint(signing, "-", seed), func(t *testing.T) {
				t.Parallel()
				newSimulation(t, signing, seed).simulate()
			})
		}
	}
}

func TestSameSeedSameRun(t *testing.T) {
	t.Parallel()
	run := func(seed uint64) []*pb.Record {
		s := newSimulation(t, signings[seed%2], seed)
		s.simulate()
		return s.records
	}
	same := func(a, b *pb.Record) bool { return proto.Equal(a, b) }
	odd, even := run(1), run(2)
	if !slices.EqualFunc(odd, run(1), same) || !slices.EqualFunc(even, run(2), same) || slices.EqualFunc(odd, run(3), same) {
		t.Error("one seed must give one log, and another seed another")
	}
}

// A replica that Purser has no way to know of makes a false Revoked. The world must see it.
func TestCheckerSeesFalseRevoked(t *testing.T) {
	w := newWorld(t, managed, 1)
	w.run(time.Second)
	w.cluster.Replicas()[2].SetFrozen(true)
	w.cluster.Forbidden = true
	w.must(w.Reconfigure(strings.Replace(twoClasses, `,"https://c:6443"`, "", 1)))
	var broken string
	w.broke = func(format string, args ...any) { broken = fmt.Sprintf(format, args...) }
	w.must(w.revoke("r1", "ops", false))
	w.run(time.Second)
	if !strings.Contains(broken, "r1 is Revoked, but replica c:6443 accepts") {
		t.Errorf("the checker said %q", broken)
	}
}

type simulation struct {
	*world
	rand *rand.Rand
	ids  []string
	// faultOdds is the chance that a call fails.
	faultOdds float64
	// old has the earlier contents of bundles.
	old map[string]trust.Certs
}

func newSimulation(t *testing.T, signing string, seed uint64) *simulation {
	s := &simulation{world: newWorld(t, signing, seed), rand: rand.New(rand.NewPCG(seed, 0)), old: map[string]trust.Certs{}}
	s.broke = func(format string, args ...any) {
		for _, r := range s.records[max(0, len(s.records)-40):] {
			t.Log(r.GetTime().AsTime().Format("15:04:05.000"), r.GetStream(), r.GetEvent(), r.GetToState(), r.GetWait().GetMessage())
		}
		t.Fatalf(format, args...)
	}
	s.Intercept = func(call fake.Call) fake.Fault {
		if call.Name == "update ConfigMap "+total && len(s.foreign) < 3 && s.rand.IntN(8) == 0 {
			s.addForeignCA() // between Purser's read and its write
		}
		if s.rand.Float64() < s.faultOdds {
			return pick(s, fake.Lost, fake.DoneButFailed)
		}
		return fake.None
	}
	s.onRecord = s.ambush
	// The delegated-authentication ConfigMap and the handshake each give a stale replica away, and would hide a weak proof.
	s.cluster.Forbidden, s.cluster.HideClientCAs = seed%4 != 0, seed%4 != 0
	return s
}

// ambush brings trouble around the prune, where it is likeliest to cause a false Revoked.
func (s *simulation) ambush(r *pb.Record) {
	switch {
	case s.Intercept == nil || s.rand.IntN(2) == 0:
	case r.GetEvent() == "intend-prune" && s.rand.IntN(2) == 0:
		s.replica().SetFrozen(true)
	case r.GetEvent() == "intend-prune":
		s.remember()
		s.replica().SetLag(2 * time.Second)
	case r.GetEvent() == "wait" && r.GetToState() == "Pruned":
		s.writeBack()
	}
}

func pick[T any](s *simulation, choices ...T) T { return choices[s.rand.IntN(len(choices))] }

func (s *simulation) class() string { return pick(s, "ops", "ops", "sre") }

func (s *simulation) replica() *fake.Replica { return pick(s, s.cluster.Replicas()...) }

func (s *simulation) simulate() {
	s.addForeignCA()
	s.run(time.Second)
	var actions []func()
	for _, a := range []struct {
		weight int
		act    func()
	}{
		{4, s.request},
		{2, s.intervene},
		{2, func() { s.must(s.Restart()) }},
		{1, func() { s.DropNotices = !s.DropNotices }},
		{2, func() { s.faultOdds = pick(s, 0, 0, 0.01, 0.05) }},
		{3, func() { s.replica().SetLag(pick(s, 0, 50*time.Millisecond, 2*time.Second, time.Minute)) }},
		{4, func() { s.replica().SetFrozen(s.rand.IntN(3) == 0) }},
		{2, func() { s.replica().Down = s.rand.IntN(4) == 0 }},
		{5, s.heal},
		{3, s.meddle},
		{2, s.troubleOperator},
		{1, func() { s.Jump(pick(s, -time.Second, time.Minute, 2*time.Hour)) }},
	} {
		actions = append(actions, slices.Repeat([]func(){a.act}, a.weight)...)
	}
	for range 40 {
		pick(s, actions...)()
		s.readLog()
		until := s.Now().Add(pick(s, 0, 100*time.Millisecond, 5*time.Second))
		for steps := s.rand.IntN(40); steps > 0 && s.step(until); {
			steps--
		}
	}
	s.checkReplay()
	s.finish()
}

// request and intervene may be refused, or fail with the log, as a client's would.
func (s *simulation) request() {
	s.ids = append(s.ids, fmt.Sprintf("r%d", len(s.ids)))
	class := s.class()
	if s.rand.IntN(3) == 0 {
		s.dropSigner(class)
	}
	_ = s.revoke(s.ids[len(s.ids)-1], class, s.rand.IntN(4) == 0)
}

func (s *simulation) intervene() {
	if len(s.ids) > 0 {
		_ = pick(s, s.force, s.cancel)(pick(s, s.ids...))
	}
}

func (s *simulation) heal() {
	if s.faultOdds = 0; s.operator != nil {
		s.operator.down, s.operator.delay = false, 0
	}
	for _, r := range s.cluster.Replicas() {
		r.SetFrozen(false)
		r.SetLag(0)
		r.Down = false
	}
}

func (s *simulation) troubleOperator() {
	if s.operator != nil {
		s.operator.down, s.operator.delay = s.rand.IntN(4) == 0, pick(s, 0, 30*time.Millisecond, time.Second)
	}
}

func (s *simulation) meddle() {
	switch class := s.class(); s.rand.IntN(6) {
	case 0, 1:
		s.dropSigner(class)
	case 2:
		s.addToBundle(class+"-ca", s.newCA("planted").Cert)
	case 3:
		s.cluster.SetSecret("copy", pick(s, nil, s.cluster.Secret(class+"-leaf")))
	default:
		s.writeBack()
	}
}

func (s *simulation) remember() {
	for _, name := range []string{total, "ops-ca", "sre-ca"} {
		s.old[name] = parse(s.cluster.Bundle(name))
	}
}

// writeBack is a writer with a stale bundle: the total one or, as the platform's
// operator, a class's. To bring back a key after its proof would be drift, which
// no proof can rule out, so it does not.
func (s *simulation) writeBack() {
	name, always := total, s.foreign
	if s.operator != nil {
		name, always = s.class()+"-ca", nil
	}
	old := slices.Concat(s.old[name], always).Where(func(ca *trust.Cert) bool { return s.revoked[ca.KeyID] == "" })
	if s.remember(); len(old) > len(always) {
		var text []byte
		for _, ca := range old {
			text = append(text, pki.EncodeCert(ca)...)
		}
		s.cluster.SetBundle(name, string(text))
	}
}

// finish stops the trouble, after which all work must end.
func (s *simulation) finish() {
	s.heal()
	s.Intercept = nil
	s.cluster.SetSecret("copy", nil)
	s.run(15 * time.Minute)
	for _, id := range s.ids {
		if r := s.Revocation(id); r != nil && !revocation.Machine.Final(fsm.State(r.GetState())) {
			s.broke("%s is still %s: %v", id, r.GetState(), r.GetWait())
		}
	}
	for _, class := range []string{"ops", "sre"} {
		c := s.Class("prod", class)
		works := s.replica().Accepts(s.cluster.Secret(class + "-leaf")["tls.crt"])
		if !works && s.operator != nil {
			// A stale bundle may have cost the platform a signer of its own. Purser answers only for those that it pruned.
			works = !s.signedByPruned(c, s.cert(class+"-leaf"))
		}
		if c.GetState() != "Trusted" || !works {
			s.broke("class %s is %s, or its leaf is refused: %v %v", class, c.GetState(), c.GetWait(), c.GetFindings())
		}
	}
	s.checkReplay()
}

func (s *simulation) signedByPruned(c *pb.Class, leaf *trust.Cert) bool {
	return slices.ContainsFunc(c.GetSigners(), func(signer *pb.ClassSigner) bool {
		ca, err := trust.ParseCert(signer.GetCertificate().GetDer())
		s.must(err)
		return class.Pruned(signer) && leaf.SignedBy(ca)
	})
}
