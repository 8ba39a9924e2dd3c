package access

import (
	"strings"
	"testing"

	"google.golang.org/grpc/codes"

	pb "github.com/purser/purser/proto/purser/v1"
	"github.com/purser/purser/test/lab"
)

func TestALoginApprovesForAnotherPersonOnly(t *testing.T) {
	issuer := startIssuer(t)
	s := serve(t, ", "+issuer.Config(),
		approvers+`  - {role: operator, groups: ["oidc:sre"]}`+"\n"+rule("revocation", "env=prod"))
	anonymous, bob := s.with(lab.Pair{}), lab.Person("bob@example.com", "sre")
	approve := func(person lab.Claims, id string) (*pb.Approval, error) {
		return pb.NewApprovalServiceClient(anonymous).Approve(s.bearing(issuer.Token(person)), &pb.ApproveRequest{Id: id})
	}
	byCertificate := s.held(s.revoke(s.as("ann", "sre"), "certificate", "prod"))
	_, err := pb.NewRevocationServiceClient(anonymous).CreateRevocation(s.bearing(issuer.Token(ann)),
		&pb.CreateRevocationRequest{Id: "login", Cluster: "prod", SignerClass: class})
	byLogin := s.held(err)

	_, err = s.approve(s.as("ann", "sre"), byLogin)
	s.wantCode("ann's certificate, for her login", err, codes.PermissionDenied)
	for revocation, id := range map[string]string{"certificate": byCertificate, "login": byLogin} {
		_, err = approve(ann, id)
		s.wantCode("ann's login, for her "+revocation, err, codes.PermissionDenied)
		_, err = approve(lab.Person("eve@example.com", "others"), id)
		s.wantCode("a login with no grant", err, codes.PermissionDenied)
		_, err = approve(bob, id)
		s.must(err)
		r, err := pb.NewRevocationServiceClient(s.owner).GetRevocation(s.ctx, &pb.GetRevocationRequest{Id: revocation})
		if s.must(err); r.GetConsent().GetApprover().GetName() != "oidc:bob@example.com" ||
			!strings.Contains(r.GetConsent().GetRequester().GetName(), "ann") {
			t.Errorf("its consent is %v", r.GetConsent())
		}
	}
	if s.stop(); issuer.Leaks(s.log.String()) {
		t.Error("the server's log has a token")
	}
}

func TestACampaignRuleHoldsAnIncidentInSeveralClusters(t *testing.T) {
	s := serve(t, "", approvers+rule("campaign", "env=prod"))
	olga := s.as("olga", "sre")
	contain := func(id string, clusters ...string) error {
		request := &pb.CreateIncidentRequest{Id: id}
		for _, cluster := range clusters {
			request.Credentials = append(request.Credentials, &pb.LeakedCredential{Kind: "token", Token: &pb.TokenClaims{
				Clusters: []string{cluster}, Namespace: "ci", ServiceAccount: "runner", Secret: id + "-" + cluster,
			}})
		}
		_, err := pb.NewIncidentServiceClient(olga).CreateIncident(s.ctx, request)
		return err
	}
	id := s.held(contain("both", "dev", "prod"))
	s.wantByPeople("olga approval request")
	_, err := s.approve(s.as("pia"), id)
	s.wantCode("an operator of one cluster", err, codes.NotFound)
	s.approvalEnds(s.as("otto", "sre"), id, "Done", "")
	blocks, err := pb.NewBlockServiceClient(olga).ListBlocks(s.ctx, &pb.ListBlocksRequest{})
	if s.must(err); len(blocks.GetBlocks()) != 2 {
		t.Errorf("the blocks are %v", blocks)
	}
	for _, b := range blocks.GetBlocks() {
		if b.GetConsent().GetApprover().GetName() != "otto" {
			t.Errorf("a block has the consent %v", b.GetConsent())
		}
	}
	s.must(contain("one", "prod"))
}

func TestAFailedApprovalTellsNothingOfOtherClusters(t *testing.T) {
	s := serve(t, "", approvers+rule("revocation, block", "env=prod"))
	olga, pia := s.as("olga", "sre"), s.as("pia")
	block := func(cluster string) error {
		_, err := pb.NewBlockServiceClient(olga).CreateBlocks(s.ctx,
			&pb.CreateBlocksRequest{Id: "b", Cluster: cluster, User: "eve"})
		return err
	}
	ids := []string{s.held(s.revoke(olga, "r", "prod")), s.held(block("prod"))}
	s.must(s.revoke(olga, "r", "dev"))
	s.must(block("dev"))
	for _, id := range ids {
		a, err := s.approve(pia, id)
		if s.must(err); a.GetState() != "Failed" || strings.Contains(a.GetMessage(), "dev") ||
			!strings.Contains(a.GetMessage(), "id") {
			t.Errorf("it is %s: %s", a.GetState(), a.GetMessage())
		}
	}
}
