package machine

import (
	"crypto/ed25519"
	"crypto/x509"
	"strings"
	"testing"
	"time"

	pb "github.com/purser/purser/proto/purser/v1"
)

func TestABlockedMemberDecidesOnNoOtherMembersRequest(t *testing.T) {
	w := newWorld(t, managed, 1, "access: [{role: member, users: [mia, max, eve], classes: [ops]}]")
	w.moveIn(3)
	for _, r := range w.cluster.Replicas() {
		r.SetBlocking(true)
	}
	w.run(time.Second)
	w.guard("{actions: [issue]}")
	issue := func(user string) error {
		_, key, err := ed25519.GenerateKey(w.entropy)
		w.must(err)
		csr, err := x509.CreateCertificateRequest(w.entropy, &x509.CertificateRequest{}, key)
		w.must(err)
		api, err := w.Granted(t.Context(), user, pb.CredentialService_IssueCredential_FullMethodName)
		w.must(err)
		return errOf(api.Credentials().IssueCredential(t.Context(),
			&pb.IssueCredentialRequest{Cluster: "prod", SignerClass: "ops", CertificateRequest: csr}))
	}
	approvals := func(user string) pb.ApprovalServiceServer {
		api, err := w.Granted(t.Context(), user, pb.ApprovalService_Approve_FullMethodName)
		w.must(err)
		return api.Approvals()
	}
	mias, eves := w.held(issue("mia")), w.held(issue("eve"))
	w.must(errOf(w.Blocks().CreateBlocks(t.Context(), &pb.CreateBlocksRequest{Id: "b", Cluster: "prod", User: "eve"})))
	w.run(time.Second)

	if a, err := approvals("eve").GetApproval(t.Context(), &pb.GetApprovalRequest{Id: mias}); err != nil ||
		a.GetMayApprove() || a.GetMayReject() {
		t.Errorf("eve may approve: %t, and reject: %t, with the error %v", a.GetMayApprove(), a.GetMayReject(), err)
	}
	for verb, err := range map[string]error{
		"approves": errOf(approvals("eve").Approve(t.Context(), &pb.ApproveRequest{Id: mias})),
		"rejects":  errOf(approvals("eve").Reject(t.Context(), &pb.RejectRequest{Id: mias})),
	} {
		if err == nil || !strings.Contains(err.Error(), "is blocked") {
			t.Errorf("eve %s, and gets %v", verb, err)
		}
	}
	w.must(errOf(approvals("eve").Reject(t.Context(), &pb.RejectRequest{Id: eves})))
	w.must(errOf(approvals("max").Approve(t.Context(), &pb.ApproveRequest{Id: mias})))
	w.must(issue("mia"))
}
