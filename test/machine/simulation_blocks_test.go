package machine

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/purser/purser/adapters/fake"
	"github.com/purser/purser/adapters/leak"
	"github.com/purser/purser/adapters/pki"
	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/block"
	"github.com/purser/purser/fsm/incident"
	"github.com/purser/purser/fsm/rotation"
	"github.com/purser/purser/fsm/trust"
	pb "github.com/purser/purser/proto/purser/v1"
)

// This file is the simulation's part for blocks and incidents.

type blockModel struct {
	issued []*credential
	// proven has the blocks of prod that are Blocked, and checked is the sum of the replicas' versions at their check.
	proven  map[string]*pb.Block
	checked int
	// lax is a replica that has stopped using its agent's authorization file, or nil.
	lax *fake.Replica
	// setback is the log's size when a holder was last let back in: by a lapse, a lift or drift.
	setback uint64
	// samples has a certificate for each target.
	samples map[string][]byte
}

func (s *simulation) setUpBlocks() {
	s.proven, s.samples, s.cluster.AdminGroups = map[string]*pb.Block{}, map[string][]byte{}, []string{"admins"}
	if s.powerless == "" {
		s.cluster.AdminGroups = append(s.cluster.AdminGroups, "system:authenticated")
	}
	for _, r := range s.cluster.Replicas()[:s.agents] {
		r.SetBlocking(true)
	}
	if s.oneIn(3) {
		for _, r := range s.Cluster("edge").Replicas() {
			r.StartAgent("")
			r.SetBlocking(true)
		}
	}
}

func (s *simulation) openBlocks(cluster string) (open []*pb.Block) {
	for _, name := range s.streams() {
		if b := replayed[*pb.Block](s, name); b.GetCluster() == cluster && !block.Ended(b) {
			open = append(open, b)
		}
	}
	return open
}

func (s *simulation) requestBlock() {
	request := &pb.CreateBlocksRequest{Id: s.newID(&s.blocks, "b"), Cluster: "prod", User: pick(s, "alice", "bob", "mia")}
	switch n := s.rand.IntN(6); {
	case n < 2 && len(s.issued) > 0:
		request.User, request.Credential = "", s.leafIn(pick(s, s.issued...).certPEM).Fingerprint
	case n == 2:
		request.Cluster, request.Selector = "", "!none"
	case n < 5:
		request.Until = timestamppb.New(s.Now().Add(pick(s, 10*time.Second, 5*time.Minute)))
	}
	s.ask(func() {
		answer, err := s.Blocks().CreateBlocks(s.ctx, request)
		for _, b := range answer.GetBlocks() {
			s.acknowledge(block.Machine.Stream(b.GetId()))(b, err)
		}
	})
}

func (s *simulation) steerBlock() {
	stream := s.anyOf("block")
	_, id := fsm.SplitStream(stream)
	s.acknowledge(stream)(s.Blocks().LiftBlock(s.ctx, &pb.LiftBlockRequest{Id: id, Reason: "found again"}))
}

// stopBlocking is a change to a replica's --authorization-config.
func (s *simulation) stopBlocking() {
	if s.agents > 0 && s.lax == nil && len(s.proven) > 0 {
		s.lax = pick(s, s.cluster.Replicas()[:s.agents]...)
		s.lax.SetBlocking(false)
		s.noteSetback()
	}
}

// resumeBlocking waits for Purser's next proof, since nothing can show a lapse that begins and ends between two.
func (s *simulation) resumeBlocking() {
	if s.lax != nil && s.unawareOfLapse() == nil {
		s.lax.SetBlocking(true)
		s.noteSetback()
		s.lax = nil
	}
}

// unawareOfLapse returns a block that still counts as denied by every replica, or nil.
func (s *simulation) unawareOfLapse() *pb.Block {
	for _, b := range s.openBlocks("prod") {
		if fsm.In(b, block.Enforced, block.Blocked) && b.GetTarget().GetKind() != block.Sessions {
			return b
		}
	}
	return nil
}

func matches(t *pb.BlockTarget, cert *trust.Cert) bool {
	return t.GetKind() == block.User && cert.Subject.CommonName == t.GetUser() ||
		t.GetKind() == block.Credential && slices.Contains(cert.Subject.Organization, trust.CredentialGroup+t.GetId())
}

// presenting returns a certificate that the target covers. It need not be valid to be denied.
func (s *simulation) presenting(t *pb.BlockTarget) []byte {
	key := t.GetUser() + " " + t.GetId()
	if s.samples[key] == nil {
		leaf, err := s.newCA("any").Issue(s.entropy,
			pki.Leaf{CommonName: t.GetUser(), Groups: []string{trust.CredentialGroup + t.GetId()}})
		s.must(err)
		s.samples[key] = pki.EncodeCert(leaf.Cert)
	}
	return s.samples[key]
}

func (s *simulation) allSessions() (all []session) {
	for _, l := range s.leaks {
		all = append(all, l.sessions...)
	}
	for _, c := range s.issued {
		all = append(all, c.sessions...)
	}
	return slices.DeleteFunc(all, func(s session) bool { return !s.Open() })
}

func (s *simulation) seeBlock(b *pb.Block, r *pb.Record) {
	t := b.GetTarget()
	if delete(s.proven, b.GetId()); fsm.In(b, block.Blocked) && b.GetCluster() == "prod" && t.GetKind() != block.Sessions {
		s.proven[b.GetId()] = b
	}
	switch r.GetEvent() {
	case "prove":
		s.checkDenied(b, nil)
		for _, open := range s.allSessions() {
			older := t.GetKind() == block.Sessions && open.opened < s.requested[r.GetStream()]
			// Purser rejects the block of a user in system:masters, unless a restore has lost that credential.
			unknown := slices.Contains(open.cert.Groups(), trust.Masters) && !s.isLogged(open.cert)
			if b.GetCluster() == "prod" && !s.deceived && (older || matches(t, open.cert) && !unknown) {
				s.broke("block %s is Blocked, and %s has a session on %s", b.GetId(), open.cert, open.on.Address())
			}
		}
	case "finish-kubelets":
		s.checkKubeletsRestarted(b)
	case "expire":
		if t.GetKind() != block.Sessions && (t.GetUntil() == nil || s.Now().Before(t.GetUntil().AsTime())) {
			s.broke("block %s has expired early", b.GetId())
		}
	case "lift":
		s.noteSetback()
		for _, l := range s.leaks {
			if t.GetLogin() && l.login == t.GetUser() {
				l.login = "" // the admin has secured it
			}
		}
	}
}

func (s *simulation) checkDenied(b *pb.Block, except *fake.Replica) {
	for _, r := range s.Cluster(b.GetCluster()).Replicas() {
		if r != except && b.GetTarget().GetKind() != block.Sessions && !r.Denies(s.presenting(b.GetTarget())) {
			s.broke("block %s is Blocked, and replica %s does not deny it", b.GetId(), r.Address())
		}
	}
}

// checkBlocksHold fails if an order, Purser's or a holder's, has taken a proven block away.
func (s *simulation) checkBlocksHold() {
	if s.checked != s.seen {
		s.checked = s.seen
		for _, id := range slices.Sorted(maps.Keys(s.proven)) {
			if b := replayed[*pb.Block](s, block.Machine.Stream(id)); fsm.In(b, block.Blocked) {
				s.checkDenied(b, s.lax)
			}
		}
	}
}

func (s *simulation) requestIncident() {
	if len(s.leaks) == 0 {
		return
	}
	leaks := []*leaking{pick(s, s.leaks...)}
	if s.oneIn(4) {
		leaks = s.leaks
	}
	s.containLeaks(leaks, s.oneIn(2))
}

func (s *simulation) containLeaks(leaks []*leaking, rotateCA bool) {
	request := &pb.CreateIncidentRequest{Id: s.newID(&s.incidents, "i"), RotateCa: rotateCA}
	for _, l := range leaks {
		path := s.parseOnce(l.root)
		request.Credentials = append(request.Credentials, &pb.LeakedCredential{
			Kind: string(leak.Certificate), Certificate: path[0].Proto(), Intermediates: path[1:].Protos(),
		})
	}
	s.ask(func() {
		s.acknowledge(incident.Machine.Stream(request.GetId()))(s.Incidents().CreateIncident(s.ctx, request))
	})
}

// containTheRest opens one incident about all whose holders are still in, and reports whether there were any.
func (s *simulation) containTheRest() bool {
	in := slices.DeleteFunc(slices.Clone(s.leaks), func(l *leaking) bool { return len(l.has()) == 0 })
	if len(in) > 0 {
		s.containLeaks(in, true)
	}
	return len(in) > 0
}

func (s *simulation) steerIncident() {
	id := s.recent(s.incidents)
	s.acknowledge(incident.Machine.Stream(id))(s.Incidents().CloseIncident(s.ctx,
		&pb.CloseIncidentRequest{Id: id, Reason: "by hand"}))
}

func (s *simulation) noteSetback() { s.setback = uint64(len(s.records)) + 1 }

// forgetSetback is for a restore that loses the only record that a holder was let back in.
func (s *simulation) forgetSetback() {
	for _, l := range s.leaks {
		l.forgotten = l.forgotten || s.setback > s.backup
	}
	s.setback = min(s.setback, s.backup)
}

// unawareOfDrift reports whether a revoked key has been back, and Purser has yet to see that.
func (s *simulation) unawareOfDrift() bool {
	for key := range s.returned {
		knows := func(name string) bool {
			return slices.Contains(replayed[*pb.Class](s, "class/prod/"+name).GetReturnedKeys(), key)
		}
		if s.revoked[key] == "" && !knows("ops") && !knows("sre") {
			return true
		}
	}
	return false
}

// checkContained fails if the holder of one of the incident's credentials has a way in.
func (s *simulation) checkContained(i *pb.Incident) {
	for _, l := range s.leaks {
		named := slices.ContainsFunc(i.GetCredentials(), func(c *pb.LeakedCredential) bool {
			return c.GetCertificate().GetFingerprint() == s.leafIn(l.root).Fingerprint
		})
		rotated := slices.ContainsFunc(i.GetRemedies(), func(r *pb.Remedy) bool {
			return r.GetKind() == pb.Remedy_KIND_ROTATE && l.at < s.requested[rotation.Machine.Stream(r.GetObject())]
		})
		if !named || l.forgotten || l.adopted || s.deceived || l.settledIn && !rotated {
			continue
		}
		if ways := l.has(); len(ways) > 0 {
			s.broke("incident %s is Contained, and the holder of %s has %q", i.GetId(), s.leafIn(l.root), ways)
		}
	}
}

// containmentLeft says what has not ended, or returns "".
func (s *simulation) containmentLeft(stream fsm.Stream) string {
	switch state := stream.Snapshot.(type) {
	case *pb.Block:
		until := state.GetTarget().GetUntil()
		overdue := until != nil && s.Now().Sub(until.AsTime()) > time.Minute
		if !stream.Final && (!block.Settled(state) || overdue) {
			return fmt.Sprintf("it is still %s: %v", state.GetState(), state.GetWait())
		}
	case *pb.Incident:
		orphaned := s.isOrphaned() && strings.Contains(state.GetWait().GetMessage(), "rotation ")
		if fsm.In(state, incident.Open) && state.GetWait().GetReason() != incident.NeedsPerson && !orphaned {
			return fmt.Sprintf("it is still Open: %v", state.GetWait())
		}
	case *pb.Approval:
		if !stream.Final && s.Now().Sub(state.GetCreateTime().AsTime()) > expireAfter+time.Second {
			return "it has not expired"
		}
	}
	return ""
}

// checkBlocksAtRest fails if a result has stopped being true, or if someone is denied whom no block names.
func (s *simulation) checkBlocksAtRest() {
	blind := s.cluster.Forbidden && s.unawareOfDrift()
	for _, name := range s.streams() {
		if i := replayed[*pb.Incident](s, name); fsm.In(i, incident.Contained) && !blind {
			s.checkContained(i)
		}
	}
	certs := [][]byte{s.cluster.Secret("ops-leaf")["tls.crt"], s.cluster.Secret("sre-leaf")["tls.crt"]}
	leaves, open := len(certs), s.openBlocks("prod")
	for _, c := range s.issued {
		certs = append(certs, c.certPEM)
	}
	for i, cert := range certs {
		named := slices.ContainsFunc(open, func(b *pb.Block) bool { // a leaf whose own id is blocked must be replaced
			return matches(b.GetTarget(), s.leafIn(cert)) && (i >= leaves || b.GetTarget().GetKind() == block.User)
		})
		for _, r := range s.cluster.Replicas() {
			if r.Denies(cert) && !named {
				s.broke("at the end, replica %s denies %s", r.Address(), s.leafIn(cert))
			}
		}
	}
}
