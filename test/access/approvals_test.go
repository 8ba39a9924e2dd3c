package access

import (
	"errors"
	"fmt"
	"os/user"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"
	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	pb "github.com/purser/purser/proto/purser/v1"
)

const (
	approvers = `access:
  - {role: operator, groups: [sre]}
  - {role: operator, users: [dana], clusterSelector: env=dev}
  - {role: operator, users: [pia], clusterSelector: env=prod}
  - {role: viewer, users: [vera]}
  - {role: member, users: [mia], classes: [sre-break-glass]}
  - {role: admin, users: [ada, abe]}
  - {role: admin, users: [devadmin], clusterSelector: env=dev}
`
)

func rule(actions, selector string) string {
	return fmt.Sprintf("approvals: [{actions: [%s], clusterSelector: %s}]\n", actions, selector)
}

// held returns the id of the approval that a call has failed for.
func (s *served) held(err error) string {
	s.t.Helper()
	for _, detail := range status.Convert(err).Details() {
		info, _ := detail.(*errdetails.ErrorInfo)
		id := info.GetMetadata()[pb.ApprovalKey]
		if status.Code(err) == codes.FailedPrecondition && info.GetReason() == "APPROVAL_REQUIRED" &&
			strings.HasSuffix(err.Error(), "purser approve "+id) {
			return id
		}
	}
	s.t.Fatalf("the call should be held, and gives %v", err)
	return ""
}

func (s *served) approve(conn *grpc.ClientConn, id string) (*pb.Approval, error) {
	return pb.NewApprovalServiceClient(conn).Approve(s.ctx, &pb.ApproveRequest{Id: id})
}

func (s *served) approval(conn *grpc.ClientConn, id string) (*pb.Approval, error) {
	return pb.NewApprovalServiceClient(conn).GetApproval(s.ctx, &pb.GetApprovalRequest{Id: id})
}

// approvalEnds approves, and checks the approval's state and message.
func (s *served) approvalEnds(conn *grpc.ClientConn, id, state, message string) {
	s.t.Helper()
	a, err := s.approve(conn, id)
	if s.must(err); a.GetState() != state || !strings.Contains(a.GetMessage(), message) {
		s.t.Fatalf("it is %s: %s, want %s: %s", a.GetState(), a.GetMessage(), state, message)
	}
}

// byPeople lists the records that people have caused, apart from denials.
func (s *served) byPeople() (lines []string) {
	records, err := s.history(s.owner, "")
	s.must(err)
	for _, r := range records {
		if r.GetActor().GetKind() != pb.Actor_KIND_SYSTEM && r.GetMachine() != "access" && r.GetEvent() != "register" {
			lines = append(lines, r.GetActor().GetName()+" "+r.GetMachine()+" "+r.GetEvent())
		}
	}
	return lines
}

func (s *served) wantByPeople(want ...string) {
	s.t.Helper()
	if got := s.byPeople(); !slices.Equal(got, want) {
		s.t.Errorf("the log has %q, want %q", got, want)
	}
}

func (s *served) campaign(conn *grpc.ClientConn, id, selector string) error {
	_, err := pb.NewCampaignServiceClient(conn).CreateCampaign(s.ctx,
		&pb.CreateCampaignRequest{Id: id, Request: &pb.CampaignRequest{Selector: selector, SignerClass: class}})
	return err
}

func (s *served) blockUser(conn *grpc.ClientConn, id, selector string, dryRun bool) error {
	_, err := pb.NewBlockServiceClient(conn).CreateBlocks(s.ctx,
		&pb.CreateBlocksRequest{Id: id, Selector: selector, User: "eve", ValidateOnly: dryRun})
	return err
}

func (s *served) rotate(conn *grpc.ClientConn, id string) error {
	_, err := pb.NewRotationServiceClient(conn).CreateRotation(s.ctx, &pb.CreateRotationRequest{Id: id, Cluster: "prod"})
	return err
}

func TestAHeldRequestRunsOnceInItsRequestersName(t *testing.T) {
	s := serve(t, "", approvers+rule("revocation", "env=prod"))
	olga := s.as("olga", "sre", "ungranted")
	id := s.held(s.revoke(olga, "r", "prod"))
	if again := s.held(s.revoke(olga, "r", "prod")); again != id {
		t.Errorf("a repeat gets the approval %s, and not %s", again, id)
	}
	s.wantByPeople("olga approval request")

	var racing errgroup.Group
	outcomes := make([]codes.Code, 8)
	for i := range outcomes {
		conn := s.as(fmt.Sprint("sre", i), "sre")
		racing.Go(func() error {
			_, err := s.approve(conn, id)
			outcomes[i] = status.Code(err)
			return nil
		})
	}
	s.must(racing.Wait())
	winner := fmt.Sprint("sre", slices.Index(outcomes, codes.OK))
	if slices.Sort(outcomes); outcomes[0] != codes.OK || outcomes[1] != codes.FailedPrecondition {
		t.Errorf("the approvers get %v", outcomes)
	}
	s.approvalEnds(s.as(winner, "sre"), id, "Done", "")
	s.must(s.revoke(olga, "r", "prod"))
	s.wantByPeople("olga approval request", winner+" approval approve", "olga class enqueue", "olga revocation request",
		"olga approval run")
	r, err := pb.NewRevocationServiceClient(olga).GetRevocation(s.ctx, &pb.GetRevocationRequest{Id: "r"})
	if s.must(err); r.GetRequester().GetName() != "olga" || r.GetConsent().GetApprover().GetName() != winner ||
		r.GetConsent().GetApproval() != id {
		t.Errorf("the revocation is %v", r)
	}
	s.must(s.revoke(olga, "d", "dev"))
	if s.held(s.revoke(olga, "second", "prod")) == id {
		t.Error("another request has the same approval")
	}
}

func TestAMadeUpIDDoesNotTellRequestsApart(t *testing.T) {
	s := serve(t, "", approvers+rule("revocation", "env=prod"))
	olga := s.as("olga", "sre")
	ask := func(id string) string {
		_, err := pb.NewRevocationServiceClient(olga).CreateRevocation(
			metadata.AppendToOutgoingContext(s.ctx, pb.AnyIDHeader, "true"),
			&pb.CreateRevocationRequest{Id: id, Cluster: "prod", SignerClass: class})
		return s.held(err)
	}
	id := ask("first")
	if ask("second") != id || s.held(s.revoke(olga, "", "prod")) != id || s.held(s.revoke(s.as("pia"), "", "prod")) == id {
		t.Error("only the same person's repeats should share an approval")
	}
	if a, err := s.approve(s.owner, id); err != nil || a.GetStream() != "revocation/first" || a.GetState() != "Done" {
		t.Errorf("it gives %v, %v", a, err)
	}
}

func TestWhoMayApprove(t *testing.T) {
	me, err := user.Current()
	if err != nil {
		t.Fatal(err)
	}
	s := serve(t, "", approvers+rule("revocation, rotation", "env=prod"))
	olga, ada := s.as("olga", "sre"), s.as("ada")
	revocation, campaign := s.held(s.revoke(olga, "r", "prod")), s.held(s.campaign(olga, "c", "env"))
	rotation, owners := s.held(s.rotate(ada, "ca")), s.held(s.revoke(s.owner, "o", "prod"))
	for _, c := range []struct {
		who, id string
		conn    *grpc.ClientConn
		code    codes.Code
		may     string
	}{
		{"the requester", revocation, olga, codes.PermissionDenied, "reject"},
		{"the requester, in capitals", revocation, s.as("Olga", "sre"), codes.PermissionDenied, "reject"},
		{"the requester, an admin", rotation, ada, codes.PermissionDenied, "reject override"},
		{"the socket's owner", owners, s.owner, codes.PermissionDenied, "reject override"},
		{"the owner's certificate", owners, s.as(me.Username, "sre"), codes.PermissionDenied, "reject"},
		{"a viewer", revocation, s.as("vera"), codes.PermissionDenied, ""},
		{"an operator, for a rotation", rotation, olga, codes.PermissionDenied, ""},
		{"a member", revocation, s.as("mia"), codes.NotFound, "hidden"},
		{"an operator of other clusters", revocation, s.as("dana"), codes.NotFound, "hidden"},
		{"an admin of other clusters", rotation, s.as("devadmin"), codes.NotFound, "hidden"},
		{"an operator of some clusters", campaign, s.as("pia"), codes.NotFound, "hidden"},
		{"an operator of the cluster", revocation, s.as("pia"), codes.OK, "approve reject"},
		{"an operator of all", campaign, s.as("otto", "sre"), codes.OK, "approve reject"},
		{"another admin", rotation, s.as("abe"), codes.OK, "approve reject override"},
	} {
		a, err := s.approval(c.conn, c.id)
		listed, listErr := pb.NewApprovalServiceClient(c.conn).ListApprovals(s.ctx, &pb.ListApprovalsRequest{})
		s.must(listErr)
		records, _ := s.history(c.conn, "") // a member may read none
		var may []string
		for i, allowed := range []bool{a.GetMayApprove(), a.GetMayReject(), a.GetMayOverride(), err != nil} {
			if allowed {
				may = append(may, []string{"approve", "reject", "override", "hidden"}[i])
			}
		}
		if seen := strings.Contains(fmt.Sprint(listed, records), c.id); strings.Join(may, " ") != c.may ||
			seen == (c.may == "hidden") {
			t.Errorf("%s may %q, and finds it in lists: %t", c.who, may, seen)
		}
		if !a.GetMayReject() {
			_, err = pb.NewApprovalServiceClient(c.conn).Reject(s.ctx, &pb.RejectRequest{Id: c.id})
			s.wantCode("the rejection by "+c.who, err, c.code)
		}
		a, err = s.approve(c.conn, c.id)
		if s.wantCode("the approval by "+c.who, err, c.code); err == nil && a.GetState() != "Done" {
			t.Errorf("after %s, it is %v", c.who, a)
		}
	}
}

func TestAnOverrideNeedsAnAdminAndAReason(t *testing.T) {
	s := serve(t, "", approvers+rule("revocation", "env=prod"))
	ada := s.as("ada")
	id := s.held(s.revoke(ada, "r", "prod"))
	override := func(conn *grpc.ClientConn, reason string) error {
		_, err := pb.NewApprovalServiceClient(conn).Approve(s.ctx, &pb.ApproveRequest{Id: id, Override: true, Reason: reason})
		return err
	}
	s.wantCode("no reason", override(ada, " "), codes.InvalidArgument)
	s.wantCode("an operator", override(s.as("olga", "sre"), "now"), codes.PermissionDenied)
	s.wantCode("an admin of other clusters", override(s.as("devadmin"), "now"), codes.NotFound)
	s.must(override(ada, "nobody answers"))
	s.wantByPeople("ada approval request", "ada approval override", "ada class enqueue", "ada revocation request",
		"ada approval run")
	r, err := pb.NewRevocationServiceClient(ada).GetRevocation(s.ctx, &pb.GetRevocationRequest{Id: "r"})
	if s.must(err); !r.GetConsent().GetOverride() || r.GetConsent().GetReason() != "nobody answers" {
		t.Errorf("its consent is %v", r.GetConsent())
	}
}

func TestARejectedRequestNeverRuns(t *testing.T) {
	s := serve(t, "", approvers+rule("revocation", "env=prod"))
	olga, pia := s.as("olga", "sre"), s.as("pia")
	id := s.held(s.revoke(olga, "r", "prod"))
	_, err := pb.NewApprovalServiceClient(pia).Reject(s.ctx, &pb.RejectRequest{Id: id, Reason: "wrong class"})
	s.must(err)
	_, err = s.approve(s.owner, id)
	if s.wantCode("approving it", err, codes.FailedPrecondition); s.held(s.revoke(olga, "r", "prod")) == id {
		t.Error("a repeat gets the rejected approval")
	}
	s.wantByPeople("olga approval request", "pia approval reject", "olga approval request")
}

func TestWhatEachRuleHolds(t *testing.T) {
	for _, c := range []struct{ action, selector, want string }{
		{"revocation", "env=prod", "revoke campaign rotate force force-campaign"},
		{"revocation", "env=dev", "campaign dev-campaign"},
		{"campaign", "env=prod", "campaign blocks force-campaign"},
		{"block", "env=prod", "block blocks"},
		{"rotation", "env=prod", "rotate"},
	} {
		t.Run(c.action, func(t *testing.T) {
			s := serve(t, "", approvers)
			s.must(errors.Join(s.revoke(s.owner, "early", "prod"), s.campaign(s.owner, "early", "env=prod")))
			s.reload(s.config(approvers+rule(c.action, c.selector)), reloaded)
			s.must(s.blockUser(s.owner, "x", "env", true))
			var held, ids []string
			try := func(name string, err error) {
				if err != nil {
					held, ids = append(held, name), append(ids, s.held(err))
				}
			}
			try("revoke", s.revoke(s.owner, "x", "prod"))
			try("campaign", s.campaign(s.owner, "x", "env"))
			try("dev-campaign", s.campaign(s.owner, "dev", "env=dev"))
			try("block", s.blockUser(s.owner, "x", "env=prod", false))
			try("blocks", s.blockUser(s.owner, "all", "env", false))
			try("rotate", s.rotate(s.owner, "x"))
			_, err := pb.NewRevocationServiceClient(s.owner).ForceRevocation(s.ctx,
				&pb.ForceRevocationRequest{Id: "early", Reason: "now"})
			try("force", err)
			_, err = pb.NewCampaignServiceClient(s.owner).ForceCampaign(s.ctx,
				&pb.ForceCampaignRequest{Id: "early", Reason: "now"})
			try("force-campaign", err)
			if got := strings.Join(held, " "); got != c.want {
				t.Errorf("a rule in %s holds %q, want %q", c.selector, got, c.want)
			}
			for _, id := range ids {
				s.approvalEnds(s.as("ada"), id, "Done", "")
			}
		})
	}
}

func TestOnlyWhatWasAskedIsApproved(t *testing.T) {
	policy := rule("revocation, block", "env=prod")
	s := serve(t, "", approvers+policy)
	olga, pia := s.as("olga", "sre"), s.as("pia")
	campaign, blocks := s.held(s.campaign(olga, "c", "env=prod")), s.held(s.blockUser(olga, "b", "env=prod", false))
	lost, narrowed := s.held(s.revoke(olga, "r", "prod")), s.held(s.revoke(pia, "p", "prod"))
	overtaken := s.held(s.revoke(s.as("ada"), "a", "prod"))

	s.reload(strings.Replace(s.config(approvers+policy), "labels: {env: dev}", "labels: {env: prod}", 1), reloaded)
	s.approvalEnds(pia, campaign, "Failed", "1 more cluster")
	s.approvalEnds(pia, blocks, "Failed", "1 more cluster")

	fewer := strings.NewReplacer("groups: [sre]", "groups: [others]", "env=prod", "env=test").Replace(approvers)
	s.reload(s.config(fewer+policy), reloaded)
	s.approvalEnds(s.owner, lost, "Failed", "grants no longer allow it")
	s.approvalEnds(s.owner, narrowed, "Failed", "grants no longer allow it")
	if ran := slices.DeleteFunc(s.byPeople(),
		func(l string) bool { return strings.Contains(l, " approval ") }); len(ran) > 0 {
		t.Errorf("the log has %q", ran)
	}

	s.reload(s.config(approvers), reloaded)
	s.must(s.revoke(s.as("ada"), "a", "prod"))
	s.approvalEnds(s.owner, overtaken, "Failed", "nothing left to do")
}

func TestABadRuleKeepsTheOldOnes(t *testing.T) {
	s := serve(t, "", approvers+rule("revocation", "env=prod"))
	for text, problem := range map[string]string{
		"[{actions: [revoke]}]":                              "close-account",
		"[{clusterSelector: env=prod}]":                      "actions is required",
		"[{actions: [block], clusterSelector: }]":            "it is empty",
		"[{actions: [block], expireAfter: 0s}]":              "must be at least 1s",
		"[{actions: [close-account], clusterSelector: a=b}]": "an account is in no cluster",
	} {
		s.reload(s.config(approvers+"approvals: "+text), problem)
		s.held(s.revoke(s.owner, "r", "prod"))
	}
}
