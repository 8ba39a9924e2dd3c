package machine

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/mod/sumdb/note"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/purser/purser/adapters/fake"
	"github.com/purser/purser/adapters/pki"
	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/campaign"
	"github.com/purser/purser/fsm/class"
	"github.com/purser/purser/fsm/revocation"
	"github.com/purser/purser/fsm/trust"
	pb "github.com/purser/purser/proto/purser/v1"
)

// This file is the simulation's part for clusters.

const edgeCluster = `  - {name: edge, namespace: edge, apiServers: {endpoints: ["https://x:6443", "https://y:6443"]},
     signerClasses: [{name: ops, signerSecret: ops-signer, bundleConfigMap: ops-ca, leaves: [{secret: ops-leaf, commonName: ops}]}]}`

// clusterModel is what the simulation knows of the clusters, apart from Purser.
type clusterModel struct {
	// agents is how many of prod's replicas have one.
	agents int
	// endangered has, for each revocation, the signer that was in the Secret at its request.
	endangered map[string]*trust.Cert
	// returned has the revoked keys that the simulation has brought back.
	returned map[string]bool
	// stopped has the time at which each replica went down.
	stopped map[*fake.Replica]time.Time
	// probeLost says that a signer may have no probe that works.
	probeLost bool
}

// setUpCluster makes any cluster but kubeadm's: with either signing, its Secrets inside or elsewhere, and any agents.
func (s *simulation) setUpCluster(t *testing.T, seed uint64, more []string) {
	signing := signings[seed%2]
	inside := s.oneIn(4) == (signing == delegated)
	s.agents = pick(s, 0, 0, 3)
	if inside {
		s.agents = pick(s, 2, 3, 3, 3)
	}
	var keys []note.Signer
	if s.agents > 0 && s.oneIn(2) {
		var section string
		keys, section = agentKeys(t, []string{"a", "b", "c"}[:s.agents]...)
		more = append([]string{section}, more...)
	}
	s.world = newWorld(t, signing, seed, more...)
	s.moveIn(s.agents)
	for i, key := range keys {
		s.cluster.Replicas()[i].SignReports(key, nil)
	}
	// The delegated-authentication ConfigMap and the handshake each give a stale replica away, and would hide a weak
	// proof.
	hidden := !s.oneIn(4)
	s.cluster.HoldsSecrets, s.cluster.Forbidden, s.cluster.HideClientCAs = inside, hidden, hidden
	if signing == managed {
		s.powerless = pick(s, "sre", "")
	}
}

// seeRevocation does not take the revocation's word for what its targets are.
func (s *simulation) seeRevocation(state *pb.Revocation, r *pb.Record) {
	cluster := s.Cluster(state.GetCluster())
	if r.GetPrevSeq() == 0 {
		s.endangered[state.GetId()] = s.leafIn(cluster.Secret(state.GetSignerClass() + "-signer")["tls.crt"])
	}
	if r.GetToState() != string(revocation.Revoked) {
		return
	}
	if signer := s.endangered[state.GetId()]; signer != nil && !s.returned[signer.KeyID] {
		for _, replica := range cluster.Replicas() {
			if replica.Trusted().HasKey(signer.KeyID) {
				s.broke("%s is Revoked, and %s trusts the signer of its request, %s", state.GetId(), replica.Address(), signer)
			}
		}
	}
	s.checkRevoked(state)
}

// leaseLife is how long a replica that only its Lease shows goes on counting.
const leaseLife = 5 * time.Minute

func (s *simulation) stopOrStart() {
	switch r := s.replica(); {
	case !s.oneIn(4):
		r.Down = false
	case !r.Down:
		r.Stop()
		s.stopped[r] = s.Now()
	}
}

// retireVanished replaces the replica that no source shows any more with one that starts from the present bundle.
// The manual makes no promise about such a replica.
func (s *simulation) retireVanished() {
	if r := s.cluster.Replicas()[2]; s.unlisted && r.Down && s.Now().Sub(s.stopped[r]) > leaseLife-time.Minute {
		s.mend(r)
		r.Restart()
	}
}

func (s *simulation) jump() {
	by := pick(s, -time.Second, time.Minute, 2*time.Hour)
	s.Jump(by)
	s.retireVanished()
}

// loseProbe notes that a probe may be gone. With a cross-certificate, only the handshake then shows a trusted signer,
// and a real API server never hides that.
func (s *simulation) loseProbe() {
	s.probeLost = true
	s.cluster.HideClientCAs = s.cluster.HideClientCAs && len(s.crossed) == 0
}

// ambush brings trouble around the prune, where it is likeliest to cause a false Revoked.
func (s *simulation) ambush(r *pb.Record) {
	switch {
	case s.calm || s.rand.IntN(2) == 0:
	case r.GetEvent() == "intend-prune" && s.rand.IntN(2) == 0:
		s.replica().SetFrozen(true)
	case r.GetEvent() == "intend-prune":
		s.remember()
		s.replica().SetLag(2 * time.Second)
	case r.GetEvent() == "add-witness" || r.GetEvent() == "begin-recheck":
		s.replica().SetLag(2 * time.Second)
	case r.GetEvent() == "wait" && s.rand.IntN(3) == 0 && !s.nested:
		s.flicker(r)
	case r.GetEvent() == "wait" && r.GetToState() == "Pruned":
		s.Jump(pick(s, 0, time.Second, time.Second)) // so that a lagging replica has the pruned bundle for a while
		s.writeBack()
	}
}

// flicker puts a revocation's targets back and takes them out again, between two of Purser's reads.
func (s *simulation) flicker(r *pb.Record) {
	waiting, _ := s.replayed[r.GetStream()].Snapshot.(*pb.Revocation)
	if waiting.GetCluster() != "prod" || !waiting.GetPruned() {
		return
	}
	clean := s.cluster.Bundle(total)
	for _, target := range waiting.GetTargets() {
		s.Jump(time.Second)
		s.bringBack(target.GetCertificate().GetKeyId())
		s.addToBundle(total, trust.ParseLogged(target.GetCertificate())[0])
	}
	s.cluster.SetBundle(total, clean)
}

func (s *simulation) class() string { return pick(s, "ops", "ops", "sre") }

func (s *simulation) replica() *fake.Replica {
	return pick(s, pick(s, s.cluster, s.cluster, s.cluster, s.Cluster("edge")).Replicas()...)
}

func (s *simulation) requestRevocation() {
	id, class := s.newID(&s.revocations, "r"), s.class()
	if s.rand.IntN(3) == 0 {
		s.dropSigner(class)
		s.loseProbe()
	}
	request := &pb.CreateRevocationRequest{Id: id, Cluster: "prod", SignerClass: class}
	switch s.rand.IntN(8) {
	case 0, 1:
		request.Emergency = true
	case 2:
		request.Routine = true
	case 3, 4:
		request.WithClasses = []string{map[string]string{"ops": "sre", "sre": "ops"}[class]}
	}
	s.acknowledge(revocation.Machine.Stream(id))(s.Revocations().CreateRevocation(s.ctx, request))
}

func (s *simulation) intervene() {
	id := s.recent(s.revocations)
	if s.oneIn(4) { // one that an incident, a rotation or a campaign has started
		_, id = fsm.SplitStream(s.anyOf("revocation"))
	}
	if noted := s.acknowledge(revocation.Machine.Stream(id)); s.rand.IntN(2) == 0 {
		noted(s.Revocations().ForceRevocation(s.ctx, &pb.ForceRevocationRequest{Id: id, Reason: "no time"}))
	} else {
		noted(s.Revocations().CancelRevocation(s.ctx, &pb.CancelRevocationRequest{Id: id}))
	}
}

func (s *simulation) steerCampaign() {
	if len(s.campaigns) == 0 || s.rand.IntN(4) == 0 {
		id := s.newID(&s.campaigns, "x")
		s.acknowledge(campaign.Machine.Stream(id))(s.Campaigns().CreateCampaign(s.ctx,
			&pb.CreateCampaignRequest{Id: id, Request: &pb.CampaignRequest{
				Selector: "!none", SignerClass: s.class(), Canary: s.rand.Uint32N(2), Concurrency: 1 + s.rand.Uint32N(2),
				StallAfter: durationpb.New(10 * time.Second),
			}}))
		return
	}
	id := pick(s, s.campaigns...)
	switch noted := s.acknowledge(campaign.Machine.Stream(id)); s.rand.IntN(6) {
	case 0:
		noted(s.Campaigns().PauseCampaign(s.ctx, &pb.PauseCampaignRequest{Id: id}))
	case 1:
		noted(s.Campaigns().ForceCampaign(s.ctx, &pb.ForceCampaignRequest{Id: id, Reason: "no time"}))
	case 2:
		noted(s.Campaigns().CancelCampaign(s.ctx, &pb.CancelCampaignRequest{Id: id}))
	default:
		noted(s.Campaigns().ResumeCampaign(s.ctx, &pb.ResumeCampaignRequest{Id: id}))
	}
}

func (s *simulation) heal() {
	if s.faultOdds = 0; s.operator != nil {
		s.operator.down, s.operator.delay = false, 0
	}
	for _, cluster := range s.clusters {
		for _, r := range cluster.Replicas() {
			s.mend(r)
			cluster.SetRoute(r.Address(), nil)
		}
	}
	if s.unlisted {
		s.unlisted = false
		s.must(s.Reconfigure(s.config))
	}
	s.resumeBlocking()
	s.healNodes()
	s.answers = nil
}

func (s *simulation) mend(r *fake.Replica) {
	r.SetFrozen(false)
	r.SetLag(0)
	r.Down, r.Base = false, r.Base.Where(func(ca *trust.Cert) bool { return !s.strays[r].Has(ca.Fingerprint) })
	delete(s.strays, r)
}

// misroute keeps a stale replica from being asked: behind an alias or a balancer, or by leaving it out of the config.
func (s *simulation) misroute() {
	replicas := s.cluster.Replicas()
	shown, hidden, connections := replicas[s.rand.IntN(2)], replicas[2], 0
	hidden.SetFrozen(s.rand.IntN(4) != 0)
	switch s.rand.IntN(4) {
	case 0:
		s.cluster.SetRoute(hidden.Address(), func() *fake.Replica { return shown })
	case 1:
		s.cluster.SetRoute(hidden.Address(), func() *fake.Replica {
			connections++
			return []*fake.Replica{shown, hidden}[connections%2]
		})
	case 2: // it changes between rounds, and never within one
		s.cluster.SetRoute(hidden.Address(), func() *fake.Replica { return []*fake.Replica{shown, hidden}[len(s.records)%2] })
	default:
		s.unlisted = true
		unlist := strings.NewReplacer(`,"https://c:6443"`, "", `, endpoint: "https://c:6443"`, "")
		s.must(s.Reconfigure(unlist.Replace(s.config)))
		s.retireVanished()
	}
}

// plantCrossCertificate has one replica trust a CA that has cross-signed a signer.
func (s *simulation) plantCrossCertificate() {
	class, replica := s.class(), pick(s, s.cluster.Replicas()...)
	signer := s.cert(class + "-signer")
	if signer == nil {
		return
	}
	root := s.newCA(fmt.Sprint("root-", len(s.crossed)))
	replica.Base, s.strays[replica] = append(replica.Base, root.Cert), append(s.strays[replica], root.Cert)
	s.cluster.HideClientCAs = s.cluster.HideClientCAs && !s.probeLost
	s.cluster.SetSecret(root.Cert.Subject.CommonName,
		map[string][]byte{"chain": pki.EncodeCert(s.crossSign(signer, root))})
}

// bringBack must come before a key is written to a bundle. One that was revoked counts as such again once Purser says
// so again, and at the end.
func (s *simulation) bringBack(key string) {
	if s.revoked[key] != "" {
		s.returned[key] = true
		s.noteSetback()
		delete(s.revoked, key)
	}
}

// drift brings a revoked signer back.
func (s *simulation) drift() {
	class := s.class()
	for _, signer := range s.Class("prod", class).GetSigners() {
		if key := signer.GetCertificate().GetKeyId(); s.revoked[key] != "" {
			s.bringBack(key)
			s.addToBundle(map[bool]string{true: total, false: class + "-ca"}[s.operator == nil],
				trust.ParseLogged(signer.GetCertificate())[0])
			return
		}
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
		s.loseProbe()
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

// writeBack is a writer with a stale bundle: the total one or, as the platform's operator, a class's.
func (s *simulation) writeBack() {
	name, always := total, s.foreign
	if s.operator != nil {
		name, always = s.class()+"-ca", nil
	}
	old := slices.Concat(s.old[name], always).Distinct()
	if s.remember(); len(old) > len(always) {
		var text []byte
		for _, ca := range old {
			s.bringBack(ca.KeyID)
			text = append(text, pki.EncodeCert(ca)...)
		}
		s.cluster.SetBundle(name, string(text))
	}
}

// checkCampaign holds a claim of success against the revocations' own streams.
func (s *simulation) checkCampaign(c *pb.Campaign) {
	for _, m := range c.GetClusters() {
		r, _ := s.replayed[revocation.Machine.Stream(campaign.Current(m))].Snapshot.(*pb.Revocation)
		if (c.GetState() == string(campaign.Complete) || m.GetState() == campaign.ClusterRevoked) &&
			(r.GetState() != string(revocation.Revoked) || r.GetCluster() != m.GetCluster()) {
			s.broke("campaign %s has cluster %s as revoked, and its revocation is %s", c.GetId(), m.GetCluster(), r.GetState())
		}
	}
}

// clusterWorkLeft says what has not ended, or returns "".
func (s *simulation) clusterWorkLeft(stream fsm.Stream) string {
	switch state := stream.Snapshot.(type) {
	case *pb.Rotation:
		if !stream.Final && !s.isOrphaned() {
			return fmt.Sprintf("it is still %s: %v", stream.State(), stream.Wait())
		}
	case *pb.Revocation, *pb.Campaign:
		if !stream.Final {
			return fmt.Sprintf("it is still %s: %v", stream.State(), stream.Wait())
		}
	case *pb.Class:
		cluster := s.Cluster(state.GetCluster())
		leaf := cluster.Secret(state.GetName() + "-leaf")["tls.crt"]
		works := !slices.ContainsFunc(cluster.Replicas(), func(r *fake.Replica) bool { return !r.Accepts(leaf) })
		if !works && s.operator != nil && cluster == s.cluster {
			// A stale bundle may have cost the platform a signer of its own. Purser answers only for those that it pruned.
			works = !s.signedByPruned(state, s.cert(state.GetName()+"-leaf"))
		}
		if state.GetState() != string(class.Trusted) || !works || class.Exposed(state) || state.GetDrill() != nil {
			return fmt.Sprintf("it is %s, or its leaf is refused: %v %v", state.GetState(), state.GetWait(), state.GetFindings())
		}
	}
	return ""
}

func (s *simulation) checkClustersAtRest() {
	for _, r := range s.cluster.Replicas() {
		for _, ca := range r.Trusted() {
			if s.returned[ca.KeyID] && !s.isLeftToAPerson(ca) {
				s.broke("at the end, replica %s trusts %s, which was revoked and has come back", r.Address(), ca)
			}
		}
	}
	s.checkNodesAtRest()
}

// isLeftToAPerson reports whether a restore has lost a CA's revocation. With managed signing, a class must report it.
func (s *simulation) isLeftToAPerson(ca *trust.Cert) bool {
	reported := func(name string) bool {
		return strings.Contains(fmt.Sprint(replayed[*pb.Class](s, "class/prod/"+name).GetFindings()), ca.Fingerprint)
	}
	return s.isRevocationLost(ca) && (s.operator != nil || reported("ops") || reported("sre"))
}

func (s *simulation) isRevocationLost(ca *trust.Cert) bool {
	return !slices.ContainsFunc(s.records, func(r *pb.Record) bool {
		return r.GetEvent() == "prune-keys" && trust.ParseLogged(r.GetClass().GetCertificates()...).HasKey(ca.KeyID)
	})
}

func (s *simulation) signedByPruned(c *pb.Class, leaf *trust.Cert) bool {
	return slices.ContainsFunc(c.GetSigners(), func(signer *pb.ClassSigner) bool {
		ca, err := trust.ParseCert(signer.GetCertificate().GetDer())
		s.must(err)
		return class.Pruned(signer) && leaf.SignedBy(ca)
	})
}
