package machine

import (
	"cmp"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"
	corev1 "k8s.io/api/core/v1"

	"github.com/purser/purser/adapters/held"
	"github.com/purser/purser/adapters/pki"
	"github.com/purser/purser/fsm/block"
	"github.com/purser/purser/fsm/trust"
	pb "github.com/purser/purser/proto/purser/v1"
)

// This file is the simulation's part for issued credentials and drills.

const memberSection = "access: [{role: member, users: [mia], classes: [ops], kubernetesGroups: [admins]}]"

// credential is one that Purser has issued. Its user keeps a watch open on each replica.
type credential struct {
	certPEM  []byte
	user     string
	member   bool
	sessions []session
}

func (s *simulation) issue() {
	if s.oneIn(3) {
		s.issueAsMember("mia")
		return
	}
	s.ask(func() {
		s.issueWith(s.Credentials(), &pb.IssueCredentialRequest{
			Cluster: "prod", SignerClass: "ops", User: pick(s, "alice", "alice", "bob"),
			Groups: pick(s, []string{"admins"}, []string{"admins"}, []string{"admins"}, []string{trust.Masters}),
			Ttl:    durationpb.New(pick(s, time.Minute, time.Hour, time.Hour)),
		})
	})
}

// ask makes a request, and in half the cases has a second person approve it at once if it is held.
func (s *simulation) ask(request func()) {
	before := len(s.approvalIDs)
	request()
	if s.readLog(); len(s.approvalIDs) > before && (s.calm || s.oneIn(2)) {
		s.approveAs("bob", s.approvalIDs[before], false)
	}
}

func (s *simulation) issueAsMember(user string) (certPEM []byte) {
	api, err := s.Granted(s.ctx, user, pb.CredentialService_IssueCredential_FullMethodName)
	if err != nil {
		return nil // the log has failed
	}
	s.ask(func() {
		certPEM = s.issueWith(api.Credentials(), &pb.IssueCredentialRequest{Cluster: "prod", SignerClass: "ops"})
	})
	return certPEM
}

// issueWith repeats a request that is held, if that can be approved at once.
func (s *simulation) issueWith(api pb.CredentialServiceServer, request *pb.IssueCredentialRequest) (certPEM []byte) {
	request.CertificateRequest = s.newCSR()
	answer, err := api.IssueCredential(s.ctx, proto.CloneOf(request))
	if s.readLog(); held.By(err) != "" && !s.oneIn(4) {
		s.approveAs("bob", held.By(err), false)
		for again := true; again; again = again && err == nil && s.oneIn(2) { // a second repeat must be held again
			if repeated, repeatErr := api.IssueCredential(s.ctx, proto.CloneOf(request)); repeatErr == nil {
				answer, err = repeated, nil
			} else {
				again = false
			}
			s.readLog()
		}
	}
	if err != nil {
		return nil
	}
	cert, err := trust.ParseCert(answer.GetCertificate())
	s.must(err)
	if !s.isLogged(cert) {
		s.broke("the credential %s was issued, and is not in the log", cert)
	}
	if ttl := cmp.Or(request.GetTtl().AsDuration(), time.Hour); cert.NotAfter.After(s.Now().Add(ttl)) {
		s.broke("the credential %s outlasts its ttl of %s", cert, ttl)
	}
	s.issued = append(s.issued,
		&credential{certPEM: pki.EncodeCert(cert), user: cert.Subject.CommonName, member: request.GetUser() == ""})
	s.stirred = true
	return pki.EncodeCert(cert)
}

func (s *simulation) isLogged(credential *trust.Cert) bool {
	return slices.ContainsFunc(s.records, func(r *pb.Record) bool {
		return r.GetClass().GetCredential().GetFingerprint() == credential.Fingerprint
	})
}

func (s *simulation) connectUsers() {
	for _, c := range s.issued {
		c.sessions = slices.DeleteFunc(c.sessions, func(s session) bool { return !s.Open() })
		for _, r := range s.cluster.Replicas() {
			if slices.ContainsFunc(c.sessions, func(s session) bool { return s.on == r }) {
				continue
			}
			if watch := r.Watch(c.certPEM, func(corev1.Secret) {}); watch != nil {
				c.sessions = append(c.sessions, session{watch, r, s.leafIn(c.certPEM), s.moment})
			}
		}
	}
}

func (s *simulation) requestDrill() {
	_, _ = s.Clusters().StartDrill(s.ctx, &pb.StartDrillRequest{Cluster: pick(s, "prod", "prod", "edge")}) // it may refuse
}

func (s *simulation) seeClass(c *pb.Class, r *pb.Record) {
	switch r.GetEvent() {
	case "issue-credential":
		for _, b := range s.openBlocks(c.GetCluster()) {
			if user := r.GetClass().GetCredential().GetUser(); b.GetTarget().GetKind() == block.User &&
				b.GetTarget().GetUser() == user {
				s.broke("%s gets a credential in spite of block %s", user, b.GetId())
			}
		}
	case "confirm-drill", "pass-drill":
		witness := cmp.Or(c.GetDrill(), c.GetLastDrill()).GetWitnessKeyId()
		for _, replica := range s.Cluster(c.GetCluster()).Replicas() {
			if trusts := replica.Trusted().HasKey(witness); trusts != (r.GetEvent() == "confirm-drill") {
				s.broke("%s of %s: replica %s trusts the drill's CA: %t", r.GetEvent(), c.GetId(), replica.Address(), trusts)
			}
		}
	}
}
