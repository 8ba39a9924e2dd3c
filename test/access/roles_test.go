package access

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	reflectionpb "google.golang.org/grpc/reflection/grpc_reflection_v1"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/emptypb"

	pb "github.com/purser/purser/proto/purser/v1"
	"github.com/purser/purser/test/lab"
)

// mayCall is written from the manual, not from the server's table. An admin may call all.
var mayCall = map[string]string{
	"GetIdentity": "viewer auditor operator claimant member nobody",

	"Check List Watch ServerReflectionInfo":      "viewer auditor operator claimant member",
	"GetClaim ListClaims WatchClaim ReadHistory": "viewer auditor operator claimant",

	"ListCredentials": "viewer auditor operator member",
	"IssueCredential": "member",

	"GetRevocation ListRevocations WatchRevocation GetCampaign ListCampaigns ListClasses": "viewer auditor operator",
	"GetAccount ListAccounts GetPool ListPools Validate ListHistory":                      "viewer auditor operator",

	"GetKey GetLogWitnesses GetCheckpoint ExportReceipt ExportLog ExportAccounts": "auditor",

	"IdentifyCertificates PreviewRevocation CreateRevocation ForceRevocation CancelRevocation": "operator",
	"CreateCampaign PauseCampaign ResumeCampaign ForceCampaign CancelCampaign":                 "operator",

	"GetApproval ListApprovals": "viewer auditor operator member",
	"Approve Reject":            "operator member",

	"GetCluster ListClusters": "viewer auditor operator",

	"Diagnose StartDrill CreateOrder": "operator",

	"GetBlock ListBlocks GetIncident ListIncidents GetIncidentReport":                       "viewer auditor operator",
	"CreateBlocks CreateIncident CloseIncident ListTokenKeys ListTrialServers RecordTrials": "operator",
	"LiftBlock":                              "",
	"GetRotation ListRotations":              "viewer auditor operator",
	"CreateRotation CancelRotation SkipNode": "",

	"CreateClaim ReleaseClaim ExtendClaim PreviewRelease": "claimant",

	"CreateBackup PausePool ResumePool ImportAccounts PauseAccount ResumeAccount": "",
	"RetryAccount WaiveQuota RotateAccount CloseAccount DeleteAccount":            "",
}

const everyRole = `access:
  - {role: viewer, users: [viewer]}
  - {role: auditor, users: [auditor]}
  - {role: operator, groups: [sre]}
  - {role: claimant, users: [claimant], pools: [small], namespaces: [a]}
  - {role: member, users: [member], classes: [sre-break-glass]}
  - {role: admin, users: [admin]}
`

// methods returns those of each service that the running server has.
func (s *served) methods() (all []protoreflect.MethodDescriptor) {
	reflection, err := reflectionpb.NewServerReflectionClient(s.owner).ServerReflectionInfo(s.ctx)
	s.must(err)
	s.must(reflection.Send(
		&reflectionpb.ServerReflectionRequest{MessageRequest: &reflectionpb.ServerReflectionRequest_ListServices{}}))
	listed, err := reflection.Recv()
	s.must(errors.Join(err, reflection.CloseSend()))
	for _, service := range listed.GetListServicesResponse().GetService() {
		descriptor, err := protoregistry.GlobalFiles.FindDescriptorByName(protoreflect.FullName(service.GetName()))
		s.must(err)
		methods := descriptor.(protoreflect.ServiceDescriptor).Methods()
		for i := range methods.Len() {
			all = append(all, methods.Get(i))
		}
	}
	return all
}

// call sends an empty request, and returns the code of the first answer.
func (s *served) call(conn *grpc.ClientConn, method protoreflect.MethodDescriptor) codes.Code {
	ctx, cancel := context.WithCancel(s.ctx)
	defer cancel()
	stream, err := conn.NewStream(ctx, &grpc.StreamDesc{ClientStreams: true, ServerStreams: true},
		fmt.Sprintf("/%s/%s", method.Parent().FullName(), method.Name()))
	if err == nil {
		_ = errors.Join(stream.SendMsg(&emptypb.Empty{}), stream.CloseSend()) // RecvMsg has the status
		if err = stream.RecvMsg(&emptypb.Empty{}); errors.Is(err, io.EOF) {
			err = nil
		}
	}
	return status.Code(err)
}

func TestEveryMethodAgainstEveryCaller(t *testing.T) {
	s := serve(t, "", everyRole)
	known := map[string]*grpc.ClientConn{"operator": s.as("olga", "dev", "sre")}
	for _, name := range []string{"viewer", "auditor", "claimant", "member", "admin", "nobody"} {
		known[name] = s.as(name)
	}
	known["nobody, in a group with a user's name"] = s.as("nobody", "admin")
	known["nobody, with a group's name"] = s.as("sre")
	strangers := map[string]*grpc.ClientConn{
		"no certificate":         s.with(lab.Pair{}),
		"a foreign CA":           s.with(s.pair(s.pair(lab.NewCA("operators")).Client("admin"))),
		"an expired certificate": s.with(s.pair(s.ca.Until(time.Now().Add(-time.Second), "admin"))),
		"a server's certificate": s.with(s.pair(s.ca.Server())),
		"no name":                s.as("", "sre"),
	}
	plaintext, methods := s.connect(s.address(), insecure.NewCredentials()), s.methods()
	if len(methods) < 50 {
		t.Fatalf("the server has only %d methods", len(methods))
	}
	for _, method := range methods {
		var allowed []string
		for names, roles := range mayCall {
			if slices.Contains(strings.Fields(names), string(method.Name())) {
				allowed = strings.Fields(roles + " admin")
			}
		}
		if allowed == nil {
			t.Errorf("%s is missing from the table", method.Name())
		}
		for name, conn := range known {
			role, _, _ := strings.Cut(name, ",")
			code := s.call(conn, method)
			if (code != codes.PermissionDenied) != slices.Contains(allowed, role) ||
				slices.Contains([]codes.Code{codes.Unauthenticated, codes.Unavailable, codes.Unimplemented}, code) {
				t.Errorf("%s gives %s to %s", method.Name(), code, name)
			}
		}
		for name, conn := range strangers {
			if code := s.call(conn, method); code != codes.Unauthenticated {
				t.Errorf("%s gives %s with %s", method.Name(), code, name)
			}
		}
		if code := s.call(plaintext, method); code != codes.Unavailable {
			t.Errorf("%s gives %s without TLS", method.Name(), code)
		}
	}
}

func TestALimitedGrantNeverGetsTheWholeLog(t *testing.T) {
	s := serve(t, "", "access: [{role: admin, users: [dana], clusterSelector: env=dev}]")
	dana := s.as("dana")
	var tried int
	for _, method := range s.methods() {
		whole := slices.Contains([]protoreflect.Name{"AccountService", "PoolService", "ClaimService"},
			method.Parent().Name()) || method.Name() == "ExportLog" || method.Name() == "CreateBackup"
		if whole {
			tried++
			if code := s.call(dana, method); code != codes.PermissionDenied {
				t.Errorf("%s gives %s", method.Name(), code)
			}
		}
	}
	if tried < 20 {
		t.Errorf("only %d methods were tried", tried)
	}
	s.must(errors.Join(s.revoke(s.owner, "p", "prod"), s.revoke(s.owner, "d", "dev")))
	records, err := s.history(dana, "")
	if s.must(err); len(records) == 0 {
		t.Error("she reads nothing")
	}
	for _, r := range records {
		if r.GetStream() != "revocation/d" && !strings.HasPrefix(r.GetStream(), "class/dev/") {
			t.Errorf("she reads %s", r.GetStream())
		}
	}
}

func TestAMembersGrantShowsNothingMore(t *testing.T) {
	s := serve(t, "", "access: [{role: operator, users: [dana], clusterSelector: env=dev}, "+
		"{role: member, users: [dana], classes: [sre-break-glass]}]")
	dana := s.as("dana")
	s.must(s.revoke(s.owner, "p", "prod"))
	_, err := pb.NewRevocationServiceClient(dana).GetRevocation(s.ctx, &pb.GetRevocationRequest{Id: "p"})
	s.wantCode("a revocation where she is only a member", err, codes.NotFound)
	s.wantCode("revoking there", s.revoke(dana, "x", "prod"), codes.NotFound)
	records, err := s.history(dana, "")
	if s.must(err); strings.Contains(fmt.Sprint(records), "prod") {
		t.Errorf("she reads %v", records)
	}
}

func TestClaimsAreTheirClaimantsOwn(t *testing.T) {
	s := serve(t, "", "access: [{role: claimant, users: [ann, bob], pools: [small], namespaces: [a]}, {role: claimant, "+
		"users: [ann], pools: [large], namespaces: [b]}]")
	bobs := s.as("bob")
	ann, bob := pb.NewClaimServiceClient(s.as("ann")), pb.NewClaimServiceClient(bobs)
	claim := func(as pb.ClaimServiceClient, id, pool, secret string) error {
		_, err := as.CreateClaim(s.ctx, &pb.CreateClaimRequest{Id: id, Pool: pool, LegalEntity: "e",
			Access: &pb.ClaimAccess{Secret: secret}})
		return err
	}
	reaches := func() (errs []error) {
		_, getErr := bob.GetClaim(s.ctx, &pb.GetClaimRequest{Id: "hers"})
		_, releaseErr := bob.ReleaseClaim(s.ctx, &pb.ReleaseClaimRequest{Id: "hers"})
		watch, watchErr := bob.WatchClaim(s.ctx, &pb.WatchClaimRequest{Id: "hers"})
		if watchErr == nil {
			_, watchErr = watch.Recv()
		}
		_, historyErr := s.history(bobs, "claim/hers")
		_, previewErr := bob.PreviewRelease(s.ctx, &pb.PreviewReleaseRequest{Id: "hers"})
		_, extendErr := bob.ExtendClaim(s.ctx, &pb.ExtendClaimRequest{Id: "hers", Ttl: durationpb.New(time.Hour)})
		return []error{getErr, releaseErr, watchErr, historyErr, previewErr, extendErr}
	}
	before := reaches()
	s.must(errors.Join(claim(ann, "hers", "small", "a/ann"), claim(bob, "his", "small", "a/bob")))
	for i, err := range reaches() {
		if s.wantCode("her claim", err, codes.NotFound); err.Error() != before[i].Error() {
			t.Errorf("%q has become %q", before[i], err)
		}
	}
	listed, err := bob.ListClaims(s.ctx, &pb.ListClaimsRequest{})
	records, historyErr := s.history(bobs, "")
	s.must(errors.Join(err, historyErr))
	if seen := fmt.Sprint(listed, records); len(listed.GetClaims()) != 1 || len(records) == 0 ||
		strings.Contains(seen, "hers") || strings.Contains(seen, "pool/") {
		t.Errorf("he sees %s", seen)
	}
	s.wantCode("her very request", claim(bob, "hers", "small", "a/ann"), codes.AlreadyExists)
	if err := claim(bob, "x", "small", "a/ann"); status.Code(err) != codes.FailedPrecondition ||
		strings.Contains(err.Error(), "hers") {
		t.Errorf("her Secret gives %v", err)
	}
	s.wantCode("another namespace", claim(bob, "x", "small", "b/x"), codes.PermissionDenied)
	s.wantCode("another pool", claim(bob, "x", "large", "a/x"), codes.NotFound)
	s.wantCode("the pool of one grant with the namespace of another", claim(ann, "x", "large", "a/x"),
		codes.PermissionDenied)
	_, err = bob.CreateClaim(s.ctx, &pb.CreateClaimRequest{Id: "x", LegalEntity: "e",
		Access: &pb.ClaimAccess{StsRoleArn: "arn:aws:iam::111122223333:role/r"}})
	s.wantCode("a customer's account", err, codes.PermissionDenied)

	hers, err := ann.GetClaim(s.ctx, &pb.GetClaimRequest{Id: "hers"})
	released, releaseErr := ann.ReleaseClaim(s.ctx, &pb.ReleaseClaimRequest{Id: "hers"})
	if s.must(errors.Join(err, releaseErr)); hers.GetRequester().GetName() != "ann" ||
		released.GetState() == hers.GetState() {
		t.Errorf("her claim went from %v to %v", hers, released)
	}
}

func TestTheLogHasGrantsBackupsAndDenials(t *testing.T) {
	s := serve(t, "", everyRole)
	viewer := s.as("viewer")
	for i := range 50 {
		s.wantCode("a viewer's revocation", s.revoke(viewer, fmt.Sprint(i), "prod"), codes.PermissionDenied)
	}
	backup, err := pb.NewAuditServiceClient(s.as("admin")).CreateBackup(s.ctx, &pb.CreateBackupRequest{})
	s.must(err)
	_, err = backup.Recv()
	s.must(errors.Join(err, s.revoke(s.as("olga", "sre"), "r", "prod")))
	s.reload(s.config(strings.Replace(everyRole, "users: [auditor]", "users: [aud]", 1)), "reloaded the config")
	s.stop()

	var got []string
	for _, r := range s.stored() {
		if e := r.GetAccess(); e != nil || r.GetEvent() == "backup" || r.GetEvent() == "request" {
			got = append(got, fmt.Sprintf("%s %s %s +%d -%d %s %s %d", r.GetEvent(), r.GetActor().GetKind(),
				r.GetActor().GetName(), len(e.GetAdded()), len(e.GetRemoved()), e.GetMethod(), e.GetTarget(), e.GetCount()))
		}
	}
	slices.Sort(got)
	want := []string{
		"backup KIND_CERTIFICATE admin +0 -0   0",
		"change-grants KIND_SYSTEM purser +1 -1   0",
		"change-grants KIND_SYSTEM purser +6 -0   0",
		"deny KIND_CERTIFICATE viewer +0 -0 CreateRevocation cluster prod, class sre-break-glass 0",
		"repeat-denial KIND_CERTIFICATE viewer +0 -0 CreateRevocation cluster prod, class sre-break-glass 49",
		"request KIND_CERTIFICATE olga +0 -0   0",
	}
	if !slices.Equal(got, want) {
		t.Errorf("the log has:\n%s", strings.Join(got, "\n"))
	}
}

func TestOnlyAnAdminMayHaveAnIncidentRotateACA(t *testing.T) {
	s := serve(t, "", everyRole)
	request := &pb.CreateIncidentRequest{RotateCa: true, Credentials: []*pb.LeakedCredential{{Kind: "password"}}}
	for caller, want := range map[*grpc.ClientConn]codes.Code{
		s.as("olga", "sre"): codes.PermissionDenied, s.as("admin"): codes.OK,
	} {
		if _, err := pb.NewIncidentServiceClient(caller).CreateIncident(s.ctx, request); status.Code(err) != want {
			t.Errorf("it gives %v, want %s", err, want)
		}
	}
}
