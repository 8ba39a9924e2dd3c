package machine

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"fmt"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/purser/purser/adapters/fake"
	pb "github.com/purser/purser/proto/purser/v1"
)

func (f *fleet) issue(ttl time.Duration) (*pb.IssueCredentialResponse, error) {
	_, key, err := ed25519.GenerateKey(rand.Reader)
	f.must(err)
	csr, err := x509.CreateCertificateRequest(rand.Reader, &x509.CertificateRequest{}, key)
	f.must(err)
	return f.Credentials().IssueCredential(f.ctx, &pb.IssueCredentialRequest{Cluster: "c0", SignerClass: "ops",
		User: "alice", Ttl: durationpb.New(ttl), CertificateRequest: csr})
}

func (f *fleet) standing(der []byte, intermediates ...[]byte) string {
	found, err := f.Credentials().IdentifyCertificates(f.ctx, &pb.IdentifyCertificatesRequest{Certificates: [][]byte{der},
		Chains: []*pb.CertificateChain{{Intermediates: intermediates}}})
	f.must(err)
	var classes []string
	for _, c := range found.GetIdentifications()[0].GetClasses() {
		classes = append(classes, strings.Join(strings.Fields(fmt.Sprint(c.GetCluster(), " ", c.GetStanding(), " ",
			c.GetRevocation(), " ", c.GetCredential().GetIssuer().GetName())), " "))
	}
	return strings.Join(append(classes, found.GetIdentifications()[0].GetTrustedBy()...), ", ")
}

func TestNoCredentialIsAboutToEnd(t *testing.T) {
	f := newFleet(t, 1)
	issued, err := f.issue(1000 * time.Hour)
	f.must(err)
	expect := func(want string) {
		t.Helper()
		if got := f.standing(issued.GetCertificate()); got != want {
			t.Errorf("it is identified as %q, want %q", got, want)
		}
	}
	if expect("c0 Trusted test"); issued.GetCredential().GetNotAfter().AsTime().Sub(f.Now()).Round(
		time.Minute) != 24*time.Hour {
		t.Errorf("it is valid until %v", issued.GetCredential())
	}
	cluster := f.Cluster("c0")
	oldBundle, stale := cluster.Bundle("ca"), cluster.Replicas()[1]
	stale.SetFrozen(true)
	f.must(f.start(&pb.CampaignRequest{}))
	f.refused(errOf(f.issue(time.Hour)), "campaign x is about to end")
	f.Run(time.Minute)
	f.refused(errOf(f.issue(time.Hour)), "b:6443 does not accept the signer yet")
	expect("c0 Revoking x.c0 test")
	stale.SetFrozen(false)
	f.Run(time.Minute)
	expect("c0 Revoked x.c0 test")
	cluster.SetBundle("ca", cluster.Bundle("ca")+oldBundle)
	expect("c0 Returned x.c0 test")
	f.Run(time.Second)
	expect("c0 Revoked x.c0 test")

	// The next signer is published, and one replica does not load it.
	stale.SetFrozen(true)
	cluster.SetSecret("signer", nil)
	f.Run(time.Minute)
	f.refused(errOf(f.issue(time.Hour)), "b:6443 does not accept the signer yet")
}

func TestACredentialNeverOutlivesItsSigner(t *testing.T) {
	f := newFleet(t, 1)
	end := f.Class("c0", "ops").GetSigner().GetNotAfter().AsTime()
	f.Jump(end.Sub(f.Now()) - time.Minute)
	if issued, err := f.issue(time.Hour); err != nil || !issued.GetCredential().GetNotAfter().AsTime().Equal(end) {
		t.Errorf("it issues %v (%v), and its signer ends at %s", issued.GetCredential(), err, end)
	}
}

func TestACredentialOfAStalledRevocationOutlivesIt(t *testing.T) {
	f := newFleet(t, 1)
	dead := f.Cluster("c0").Replicas()[0]
	dead.Down = true
	f.revoke("r1", "c0", false)
	f.refused(errOf(f.issue(time.Hour)), "revocation r1 is about to end")
	f.Run(time.Minute)
	issued, err := f.issue(time.Hour)
	if f.must(err); issued.GetServer() != "https://b:6443" ||
		!strings.Contains(fmt.Sprint(issued.GetNotes()), "replica a:6443 does not answer") {
		t.Errorf("it is for %s, with the notes %q", issued.GetServer(), issued.GetNotes())
	}

	f.revoke("r2", "c0", false)
	later, err := f.issue(time.Hour)
	if f.must(err); !strings.Contains(fmt.Sprint(later.GetNotes()), "revocation r2 waits for its turn") {
		t.Errorf("it has the notes %q", later.GetNotes())
	}
	f.must(errOf(f.Revocations().CancelRevocation(f.ctx, &pb.CancelRevocationRequest{Id: "r2"})))
	dead.Down = false
	if f.Run(time.Minute); f.Revocation("r1").GetState() != "Revoked" ||
		f.standing(issued.GetCertificate()) != "c0 Trusted test" {
		t.Errorf("after the revocation it is %q", f.standing(issued.GetCertificate()))
	}
}

func TestACredentialIsIssuedWhenEveryReplicaIsSlowOnce(t *testing.T) {
	f, asked := newFleet(t, 1), map[string]bool{}
	f.Intercept = func(call fake.Call) fake.Fault {
		if strings.HasPrefix(call.Name, "probe ") && !asked[call.Name] {
			asked[call.Name] = true
			return fake.Lost
		}
		return fake.None
	}
	issued, err := f.issue(time.Hour)
	if f.must(err); len(asked) != len(f.Cluster("c0").Replicas()) || len(issued.GetNotes()) > 0 {
		t.Errorf("after losing %v, it notes %q", asked, issued.GetNotes())
	}
}
