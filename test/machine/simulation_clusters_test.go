package machine

import (
	"fmt"
	"slices"
	"strings"
	"time"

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
		if s.revoked[target.GetCertificate().GetKeyId()] == "" {
			s.Jump(time.Second)
			s.addToBundle(total, trust.ParseLogged(target.GetCertificate())[0])
		}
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
	id := pick(s, append(s.revocations, "none")...)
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
			r.SetFrozen(false)
			r.SetLag(0)
			r.Down, r.Base = false, nil
			cluster.SetRoute(r.Address(), nil)
		}
	}
	if s.unlisted {
		s.unlisted = false
		s.must(s.Reconfigure(s.config))
	}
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
		hidden.Down, s.unlisted = false, true // one that is down stops counting, as the manual says
		s.must(s.Reconfigure(strings.Replace(s.config, `,"https://c:6443"`, "", 1)))
	}
}

// plantCrossCertificate has one replica trust a CA that has cross-signed a signer.
func (s *simulation) plantCrossCertificate() {
	class, replica := s.class(), pick(s, s.cluster.Replicas()...)
	signer := s.cert(class + "-signer")
	if signer == nil || s.cluster.HideClientCAs { // with no probe either, nothing could show it
		return
	}
	root := s.newCA(fmt.Sprint("root-", len(s.crossed)))
	replica.Base = append(replica.Base, root.Cert)
	s.cluster.SetSecret(root.Cert.Subject.CommonName,
		map[string][]byte{"chain": pki.EncodeCert(s.crossSign(signer, root))})
}

// drift brings a revoked signer back. It counts as revoked again once Purser says so again.
func (s *simulation) drift() {
	class := s.class()
	for _, signer := range s.Class("prod", class).GetSigners() {
		if key := signer.GetCertificate().GetKeyId(); s.revoked[key] != "" {
			delete(s.revoked, key)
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
		if state.GetState() != string(class.Trusted) || !works || class.Exposed(state) {
			return fmt.Sprintf("it is %s, or its leaf is refused: %v %v", state.GetState(), state.GetWait(), state.GetFindings())
		}
	}
	return ""
}

func (s *simulation) signedByPruned(c *pb.Class, leaf *trust.Cert) bool {
	return slices.ContainsFunc(c.GetSigners(), func(signer *pb.ClassSigner) bool {
		ca, err := trust.ParseCert(signer.GetCertificate().GetDer())
		s.must(err)
		return class.Pruned(signer) && leaf.SignedBy(ca)
	})
}
